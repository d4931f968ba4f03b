"""Ranking reviewers: evidence from the graph, the network that scores it, and reasons."""
