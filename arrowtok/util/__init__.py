"""Logging, retries, the disk cache and other plumbing that knows nothing of tokenizers."""
