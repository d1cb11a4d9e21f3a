"""The `transformers` integration: a real tokenizer whose batches go through our engine.

subclassing.py intercepts its calls, encoding.py and decoding.py answer them, and sync.py keeps an
Encoder equal to its backend.
"""
