"""The stages of a tokenizer: each holds its tables and calls its kernels on a window of text."""
