"""Finds a tokenizer, wherever and in whatever form it is kept, and reads it into a Spec."""

from arrowtok.sources.locating import locate
from arrowtok.sources.source import Source

__all__ = ["Source", "locate"]
