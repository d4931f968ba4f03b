"""A GitLab that holds state, served under a sub-path."""
