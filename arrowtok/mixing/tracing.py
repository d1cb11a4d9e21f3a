"""`arrowtok show`: the text at a row or a token of an output, and where it came from."""

from typing import Any

import msgspec

from arrowtok.errors import InputError
from arrowtok.mixing.reading import TokenData
from arrowtok.mixing.stored import Stored

CONTEXT_TOKENS = 128


class Shown(msgspec.Struct, frozen=True):
    row: int  # of the output
    token: int  # of the output: the one that was asked for, or the row's first
    source_file: str | None
    source_row: int | None
    why_unknown: str | None
    before: str  # the text on either side of that token's start, within its row
    text: str


def shown(name: str, row: int | None, token: int | None, tokenizer: Any) -> Shown:
    data = TokenData(stored := Stored(name))
    row = data._row_of_token(token) if token is not None else row or 0
    ids, first = data[row], data._first_token(row)
    own = 0 if token is None else token - first
    sides = (
        [ids[:0], ids]
        if token is None
        else [ids[:own][-CONTEXT_TOKENS:], ids[own:][:CONTEXT_TOKENS]]
    )
    before, text = stored.encoder(tokenizer).decode([side.tolist() for side in sides]).to_pylist()
    try:
        origin = data.origin(row) if token is None else data._origin_of_token(token)
    except InputError as error:
        return Shown(row, first + own, None, None, str(error), before, text)
    return Shown(row, first + own, *origin, None, before, text)
