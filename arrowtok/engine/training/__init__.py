"""Trains a BPE vocabulary: count the distinct pieces, then choose merges."""
