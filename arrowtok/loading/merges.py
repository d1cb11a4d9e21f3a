"""Merge lists for tiktoken and SentencePiece, which rank tokens and not pairs.

Both join any two neighbours that make a token, the best token first and then the leftmost. So
every way of cutting a token in two is a merge. The order among one token's merges cannot matter:
within the token's span, merging always takes the course that it takes on that text alone, and so
only one of them ever occurs.
"""

from collections.abc import Container
from typing import Any

from arrowtok.errors import TokenizerError
from arrowtok.loading.spec import MAX_MERGES

MAX_TOKEN_LENGTH = 4096  # trying every cut takes time in proportion to its square


def cuts(token: str, tokens: Container[str]) -> list[tuple[str, str]]:
    if len(token) > MAX_TOKEN_LENGTH:
        raise TokenizerError(f"a token is longer than {MAX_TOKEN_LENGTH:,}, the limit")
    return [
        (token[:at], token[at:])
        for at in range(1, len(token))
        if token[:at] in tokens and token[at:] in tokens
    ]


def merges_for(best_first: list[str]) -> list[Any]:
    tokens = set(best_first)
    merges: list[tuple[str, str]] = []
    for token in best_first:
        merges += cuts(token, tokens)
        if len(merges) > MAX_MERGES:
            raise TokenizerError(f"the model has over {MAX_MERGES:,} merges, the limit")
    return merges
