"""Integrations with Hugging Face's `datasets` and `transformers`."""
