"""History files, git clones, questions and glossaries, read into values."""
