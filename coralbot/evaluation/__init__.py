"""Replaying a history: rankers, metrics and the report."""
