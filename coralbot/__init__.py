"""A self-hosted bot that suggests reviewers for pull requests."""
