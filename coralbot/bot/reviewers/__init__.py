"""Choosing reviewers. `finder` fetches and `suggester` applies; the other modules only decide."""
