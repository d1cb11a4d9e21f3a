"""One parser for each format of tokenizer file. Each turns the file's bytes into a Spec."""
