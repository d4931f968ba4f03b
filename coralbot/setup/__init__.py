"""Connecting a new installation to its forge."""
