"""History files and git clones, read into values."""
