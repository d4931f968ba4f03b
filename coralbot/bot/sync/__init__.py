"""Keeping up with the forges: which repositories are served, their past, and what webhooks missed."""
