"""A real `transformers` tokenizer whose batches go through our engine. docs/transformers.md."""
