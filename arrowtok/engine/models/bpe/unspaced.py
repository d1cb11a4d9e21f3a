"""Records where some token spans the gap between two characters of three bytes."""

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Bytes, Int64s, frozen
from arrowtok.kernels.bpe import unspaced
from arrowtok.kernels.bpe.unspaced import HEAD_BITS, PIN_BITS, GapFilter
from arrowtok.kernels.models.pieces import Pieces

_CONTINUATIONS = np.arange(0x80, 0xC0)
_ABSENT = 0  # stands for a byte beyond the token's ends


def _is_lead(byte: Int64s) -> Int64s:
    return byte >> 4 == 0xE


def _around_leads(tokens: Pieces) -> Int64s:
    """Returns six rows: the three bytes before each lead byte in a token, and three from it on."""
    lengths = tokens.ends - tokens.begins
    begins, ends = np.repeat(tokens.begins, lengths), np.repeat(tokens.ends, lengths)
    places = begins + np.arange(len(begins)) - np.repeat(lengths.cumsum() - lengths, lengths)
    inner = _is_lead(tokens.text[places]) & (places > begins)
    around = places[inner] + np.arange(-3, 3)[:, None]
    inside = (around >= begins[inner]) & (around < ends[inner])
    return np.where(inside, tokens.text.take(around, mode="clip"), _ABSENT).astype(np.int64)


def _with_second_bytes(around: Int64s) -> Int64s:
    """Repeats each token that ends with a lead byte once for every possible second byte."""
    lone = around[4] == _ABSENT
    completed = np.repeat(around[:, lone], len(_CONTINUATIONS), axis=1)
    completed[4] = np.tile(_CONTINUATIONS, np.count_nonzero(lone))
    return np.hstack([around[:, ~lone], completed])


def _bitmap(size: int, words: Int64s, bits: Int64s) -> Bitmap:
    bitmap = np.zeros(size, np.int64)
    np.bitwise_or.at(bitmap, words, bits)
    return frozen(bitmap)


def _pins(tokens: Pieces) -> Bytes:
    pins, text = np.zeros(PIN_BITS + 1, np.uint8), tokens.text
    sides = {unspaced.PINNED_BEFORE: tokens.begins, unspaced.PINNED_AFTER: tokens.ends - 3}
    for side, leads in sides.items():
        leads = leads[tokens.ends - tokens.begins >= 3]
        leads = leads[_is_lead(text[leads])]
        pins[(text[leads + 1] | text[leads + 2].astype(np.int64) << 8) & PIN_BITS] |= side
    return frozen(pins if pins.any() else pins[:0])


def build_gap_filter(tokens: Pieces, unreachable: Pieces) -> GapFilter:
    """Builds the filter of `cut_unspaced` from the vocabulary's tokens.

    No cut may leave an `unreachable` token as a piece: `ignore_merges` would take it whole.
    """
    around = _with_second_bytes(_around_leads(tokens))
    whole = around[:, _is_lead(around[0])]
    keys = (whole[:5] << 8 * np.arange(5)[:, None]).sum(axis=0).view(np.uint64)
    words = keys * np.uint64(unspaced.FACTOR) >> np.uint64(64 - unspaced.PAIR_BITS)
    bits = np.where(whole[5] == _ABSENT, -1, 1 << (whole[5] & 63))
    partial = around[:, (around[0] == _ABSENT) & (around[1] < 0xC0) & (around[2] >= 0x80)]
    heads = (partial[3] | partial[4] << 8) & HEAD_BITS
    return GapFilter(
        pairs=_bitmap(1 << unspaced.PAIR_BITS, words.view(np.int64), bits),
        tails=_bitmap(HEAD_BITS + 1, heads, 1 << (partial[2] & 63)),
        pins=_pins(unreachable),
    )
