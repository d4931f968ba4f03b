"""The web server: webhooks, health, metrics, the status pages and the setup pages."""
