"""Kernels that read file formats."""
