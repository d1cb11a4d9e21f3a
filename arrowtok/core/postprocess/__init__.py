"""From bare ids to what a model takes: special tokens, truncation, padding, masks and offsets."""
