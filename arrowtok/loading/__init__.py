"""Finds a tokenizer, wherever and in whatever form it is kept, and reads it into a Spec."""

from arrowtok.loading.locate import locate
from arrowtok.loading.source import Source

__all__ = ["Source", "locate"]
