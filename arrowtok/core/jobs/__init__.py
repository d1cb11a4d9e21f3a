"""Divides a column into jobs of equal bytes, and runs them inline, on threads or on processes."""
