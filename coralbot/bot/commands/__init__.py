"""The `/suggest-reviewers` commands. `table` declares each one; start there to add a command."""
