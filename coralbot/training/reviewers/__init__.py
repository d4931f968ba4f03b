"""Training the reviewer model: Coral and the head."""
