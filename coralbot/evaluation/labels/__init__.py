"""Measuring the label model, beside guessing and TF-IDF."""
