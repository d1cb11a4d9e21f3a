"""Marks functions for the build, loads their machine code and calls it."""
