"""Post-processing of bare ids: special tokens, truncation, padding, masks and offsets."""
