"""The ways of a `transformers` tokenizer, as thin faces over the one Encoder."""
