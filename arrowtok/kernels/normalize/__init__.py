"""Kernels that rewrite text. `output` has the convention that they share."""
