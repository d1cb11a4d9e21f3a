"""Merge lists for tiktoken and SentencePiece, which rank tokens and not pairs.

Both join any two neighbours that make a token, the best token first and then the leftmost. So
every way of cutting a token in two is a merge. The order among one token's merges cannot matter:
within the token's span, merging always takes the course that it takes on that text alone, and so
only one of them ever occurs.
"""

from collections.abc import Container
from typing import Any

from arrowtok.errors import TokenizerError
from arrowtok.loading.errors import check_merge_count

MAX_TOKEN_LENGTH = 4096  # trying every cut takes time in proportion to its square


def find_splits(token: str, tokens: Container[str]) -> list[tuple[str, str]]:
    """Lists every way to split a token into two of `tokens`."""
    if len(token) > MAX_TOKEN_LENGTH:
        raise TokenizerError(f"a token is longer than {MAX_TOKEN_LENGTH:,}, the limit")
    return [
        (token[:at], token[at:])
        for at in range(1, len(token))
        if token[:at] in tokens and token[at:] in tokens
    ]


def derive_merges(best_first: list[str]) -> list[Any]:
    """Derives the merges of a BPE model from its tokens, which are ordered by priority."""
    tokens = set(best_first)
    merges: list[tuple[str, str]] = []
    for token in best_first:
        merges += find_splits(token, tokens)
        check_merge_count(len(merges))
    return merges
