"""GitLab: its webhooks into events, and its API as a Forge."""
