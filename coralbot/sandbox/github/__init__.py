"""A stateful GitHub on loopback, which PyGithub talks to and which sends signed webhooks."""
