"""Kernels that find added tokens and pre-tokenize text into pieces."""
