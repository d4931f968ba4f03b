"""Networks and data, written to files."""
