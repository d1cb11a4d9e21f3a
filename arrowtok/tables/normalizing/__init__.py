"""Tables for the kernels that rewrite text."""
