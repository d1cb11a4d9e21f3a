"""Lays out each token's decoded bytes for kernels.decode."""

from itertools import chain

import numpy as np

from arrowtok.kernels.arrays import Bytes, as_bytes, frozen
from arrowtok.kernels.tokens.decode import LONG, MIDDLE, PARTIAL, SLOT, DecodeTable
from arrowtok.loading.spec import StripDecoder

Text = bytes | int  # an integer is a fallback byte


def build(
    texts: list[list[Text]], places: list[int], flags: Bytes, strip: StripDecoder
) -> DecodeTable:
    """texts[places[where a token stands]][id] is its text; `flags` has SPECIAL and MISSING."""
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
