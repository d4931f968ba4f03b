"""Ranking reviewers: evidence from the graph, Coral's score, the head, and reasons."""
