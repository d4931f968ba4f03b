"""Training the reviewer model: the ranking network, and the paper's published model."""
