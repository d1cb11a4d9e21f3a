"""Kernels over rows of ids: decoding, chunking, labels, packing, mixing and counts."""
