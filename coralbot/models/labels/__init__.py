"""KP-PCR: the tags and the necessity of a request."""
