"""Streams files through a tokenizer in bounded memory. Knows nothing of terminals."""
