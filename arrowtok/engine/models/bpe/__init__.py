"""Byte-pair encoding: the model, its tables, and the proofs of its shortcuts."""
