"""The worker, its decisions and its messages."""
