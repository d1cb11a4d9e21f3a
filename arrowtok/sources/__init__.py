"""Where tokenizers come from, each read into one typed spec."""
