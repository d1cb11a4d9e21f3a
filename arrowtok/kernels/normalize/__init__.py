"""Kernels of the normalizers. output.py has the calling convention that they share."""
