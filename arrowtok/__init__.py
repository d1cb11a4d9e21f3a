"""Exact, fast tokenization of Arrow text columns."""

from arrowtok.errors import ArrowtokError

__all__ = ["ArrowtokError"]
