"""The worker, and all that it decides and writes. `pull_requests` handles one event from start to end."""
