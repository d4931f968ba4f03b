"""Code hosts behind one small protocol."""
