"""Networks and their fits, in torch."""
