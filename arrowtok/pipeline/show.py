"""`arrowtok show`: the text at a row or a token of an output, and where it came from."""

from typing import Any

import msgspec
import numpy as np

from arrowtok.core.encoder import Encoder
from arrowtok.errors import InputError
from arrowtok.kernels.arrays import Int64s
from arrowtok.shards.reader import StoredIds
from arrowtok.shards.token_data import TokenData

CONTEXT_TOKENS = 128
CHARACTER_BYTES = 4  # at most


class TracedText(msgspec.Struct, frozen=True):
    """The text at a place in an output, and the input row that it came from."""

    row: int  # of the output
    token: int  # of the output: the one that was asked for, or the row's first
    source_file: str | None
    source_row: int | None
    why_unknown: str | None
    before: str  # the text on either side of that token's first character, within its row
    text: str


def trace_text(name: str, row: int | None, token: int | None, tokenizer: Any) -> TracedText:
    """Decodes a row of an output, or the text around one token, and traces its origin."""
    data = TokenData(stored := StoredIds(name, tokenizer))
    row = data._row_of_token(token) if token is not None else row or 0
    ids, first = data[row], data._first_token(row)
    offset = 0 if token is None else token - first
    encoder = stored.encoder(tokenizer)
    (whole,) = encoder.decode([ids.tolist()]).to_pylist()
    cuts = (
        (0, 0, len(ids))
        if token is None
        else (offset - CONTEXT_TOKENS, offset, offset + CONTEXT_TOKENS)
    )
    start, middle, stop = (_text_offset(encoder, ids, whole, cut) for cut in cuts)
    before, text = whole[start:middle], whole[middle:stop]
    try:
        origin = data.origin(row) if token is None else data._origin_of_token(token)
    except InputError as error:
        return TracedText(row, first + offset, None, None, str(error), before, text)
    return TracedText(row, first + offset, *origin, None, before, text)


def _text_offset(encoder: Encoder, ids: Int64s, text: str, token: int) -> int:
    """How many characters of the row's `text` are complete before this token."""
    if not 0 < token < len(ids):
        return len(text) if token > 0 else 0
    # Byte fallback garbles a whole run of bytes that ends within a character, so step back too.
    stops = range(max(token - CHARACTER_BYTES, 0) + 1, token + 1)
    prefixes = encoder.decode([ids[:stop].tolist() for stop in stops]).to_pylist()
    return max(_common_length(prefix, text) for prefix in prefixes)


def _common_length(one: str, other: str) -> int:
    length = min(len(one), len(other))
    left, right = (np.frombuffer(t[:length].encode("utf-32-le"), "<u4") for t in (one, other))
    return int(np.append(left != right, True).argmax())
