"""GitHub: its webhooks into events, and its REST API as a Forge."""
