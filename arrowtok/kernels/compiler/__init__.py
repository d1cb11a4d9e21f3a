"""Compiles the kernels to shared libraries. Only the build imports it, and only it needs Numba."""
