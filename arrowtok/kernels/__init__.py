"""Numba kernels: arrays in, arrays out. Nothing here knows of Arrow, files or pools."""
