"""Kernels that train a BPE vocabulary: counting pieces, and choosing merges."""
