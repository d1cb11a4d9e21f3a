"""Folds a chain of decoders into the kernel's table, if the chain has this form:

any TOKENWISE steps; ByteLevel or ByteFallback; Fuse; a Strip of the whole row

Each part is optional. Llama 2 has all four.
"""

from itertools import chain, takewhile

import numpy as np

from arrowtok.engine.decoders import steps
from arrowtok.kernels.arrays import Bytes, as_bytes, frozen
from arrowtok.kernels.tokens.decode import (
    FIRST,
    LAST,
    LONG,
    MIDDLE,
    MISSING,
    PARTIAL,
    SLOT,
    DecodeTable,
)
from arrowtok.loading import spec
from arrowtok.loading.spec import StripDecoder

_NO_STRIP = spec.StripDecoder(" ", 0, 0)
Text = bytes | int  # an integer is a fallback byte


def build_table(chain: list[spec.Decoder], tokens: list[str], flags: Bytes) -> DecodeTable | None:
    """Builds the kernel's table for a chain of decoders, or returns None if it has another form."""
    tokenwise = list(takewhile(lambda step: isinstance(step, steps.TOKENWISE), chain))
    rest = chain[len(tokenwise) :]
    to_bytes = (
        rest.pop(0) if rest and type(rest[0]) in (spec.ByteLevel, spec.ByteFallback) else None
    )
    is_fused = isinstance(to_bytes, spec.ByteLevel) or rest[:1] == [spec.Fuse()]
    match [step for step in rest if step != spec.Fuse()]:
        case []:
            strip = _NO_STRIP
        case [spec.StripDecoder() as strip] if is_fused and strip.content.isascii():
            pass
        case _:
            return None

    step_types = {type(step) for step in tokenwise}
    relevant_places = FIRST * bool(step_types & {spec.Metaspace, spec.WordPieceDecoder})
    relevant_places |= LAST * (spec.BPEDecoder in step_types)
    places = [place & relevant_places for place in range((FIRST | LAST) + 1)]
    distinct = sorted(set(places))
    texts = [_decode_vocabulary(tokenwise, to_bytes, tokens, place) for place in distinct]
    if isinstance(to_bytes, spec.ByteFallback) and any(_has_empty(t, flags) for t in texts):
        return None  # an empty token ends a run of bytes, and validating the row would miss that
    return _lay_out_table(texts, [distinct.index(place) for place in places], flags, strip)


def _decode_vocabulary(
    tokenwise: list[spec.Decoder], to_bytes: spec.Decoder | None, tokens: list[str], place: int
) -> list[Text]:
    for step in tokenwise:
        tokens = steps.rewrite(step, tokens, bool(place & FIRST), bool(place & LAST))
    if isinstance(to_bytes, spec.ByteLevel):
        return [steps.byte_level_text(token) for token in tokens]
    if isinstance(to_bytes, spec.ByteFallback):
        return [t.encode() if (byte := steps.fallback_byte(t)) is None else byte for t in tokens]
    return [token.encode() for token in tokens]


def _has_empty(texts: list[Text], flags: Bytes) -> bool:
    return any(text == b"" and not flags[id] & MISSING for id, text in enumerate(texts))


def _lay_out_table(
    texts: list[list[Text]], places: list[int], flags: Bytes, strip: StripDecoder
) -> DecodeTable:
    """Lays out each token's decoded bytes for kernels/tokens/decode.py.

    texts[places[where a token stands]][id] is its text. `flags` has SPECIAL and MISSING.
    """
    count = len(flags)
    is_byte = np.array([isinstance(text, int) for text in chain(*texts)], np.uint8)
    entries = [bytes([text]) if isinstance(text, int) else text for text in chain(*texts)]
    lengths = np.fromiter(map(len, entries), np.int64, len(entries))
    partial = np.fromiter(map(_is_partial, entries), bool, len(entries))

    middle = slice(places[MIDDLE] * count, (places[MIDDLE] + 1) * count)
    slots = np.array(entries[middle], f"S{SLOT}").view(np.uint8).reshape(count, SLOT)
    slots[:, -1] = (
        flags
        | np.where(lengths[middle] < SLOT, lengths[middle], LONG)
        | PARTIAL * partial.reshape(-1, count).any(axis=0)
    )
    return DecodeTable(
        slots=frozen(slots.reshape(-1)),
        places=frozen(np.array(places, np.int64) * count),
        starts=frozen(np.concatenate([[0], lengths.cumsum()])),
        is_byte=frozen(is_byte),
        texts=as_bytes(b"".join(entries)),
        repairs_runs=bool(is_byte.any()),
        strip_byte=ord(strip.content),
        strip_start=strip.start,
        strip_stop=strip.stop,
    )


def _is_partial(text: bytes) -> bool:
    return not text.isascii() and text.decode(errors="ignore").encode() != text
