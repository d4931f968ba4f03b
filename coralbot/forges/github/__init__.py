"""GitHub: its webhooks into events, its REST API as a Forge, and its GraphQL API for history."""
