"""The Flask app: verify, store, acknowledge."""
