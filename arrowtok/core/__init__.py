"""One tokenizer at work on Arrow columns: options, jobs, the encoder and post-processing."""
