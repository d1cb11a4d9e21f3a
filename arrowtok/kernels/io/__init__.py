"""Kernels that read and write file formats."""
