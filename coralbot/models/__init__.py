"""Inference, in NumPy. Nothing here imports torch."""
