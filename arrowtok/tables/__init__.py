"""Flat NumPy tables built from a spec, and proofs of the shortcuts that it allows."""
