"""The life of a model: scheduling its training, running it, and the gate that decides whether it serves."""
