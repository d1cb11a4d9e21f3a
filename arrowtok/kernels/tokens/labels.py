"""Turns character spans into labels: which tokens of a text are trained on."""

from arrowtok.kernels.arrays import Bytes, Int32Matrix, Int32s, Int64Matrix, Int64s
from arrowtok.kernels.memory import (
    BLOCK,
    CHUNK,
    between,
    block_at,
    choose,
    clear_lowest_bit,
    count_bits,
    differences,
    load,
    lowest_bit,
    prefetch,
    store,
)
from arrowtok.kernels.models.pieces import Pieces
from arrowtok.kernels.runtime.decorators import inline, kernel

IGNORE_INDEX = -100  # what PyTorch's loss leaves out
_AHEAD = 16  # tokens; their bytes are prefetched, since rendering has evicted them


@kernel
def label_by_token_bytes(
    token_bytes: Pieces,
    ids: Int32s,
    id_offsets: Int64s,
    opening: int,
    closing: int,
    text: Bytes,
    text_offsets: Int64s,
    spans: Int64Matrix,
    span_offsets: Int64s,
    labels: Int32s,
    is_aligned: Bytes,
) -> None:
    """Labels each token that has a character in one of its row's spans, without needing offsets.

    Where the tokens' own bytes, end to end, are the row's text, they show where each token lies.
    Other rows get a zero in `is_aligned`, and their labels mean nothing. A row's first `opening`
    ids stand for no text, and neither need its last `closing`.
    """
    for row in range(len(id_offsets) - 1):
        start, stop = text_offsets[row], text_offsets[row + 1]
        span, last_span = span_offsets[row], span_offsets[row + 1]
        token, last_token = id_offsets[row], id_offsets[row + 1]
        for index in range(token, last_token):
            store(labels, index, IGNORE_INDEX)
        token += opening
        position, difference = start, 0
        span_start, span_end, character = start, start, 0  # `character` is at the byte `span_end`
        while token < last_token and position < stop:
            while span_end <= position:
                if span == last_span:
                    span_start, span_end = stop, stop
                    break
                first, last = spans[span, 0], spans[span, 1]
                if first < character:  # spans may overlap
                    span_end, character = start, 0
                span_start = _skip_characters(text, span_end, stop, first - character)
                span_end = _skip_characters(text, span_start, stop, last - first)
                span, character = span + 1, last
            prefetch(token_bytes.begins, load(ids, min(token + 2 * _AHEAD, len(ids) - 1)))
            ahead = load(ids, min(token + _AHEAD, len(ids) - 1))
            prefetch(token_bytes.text, load(token_bytes.begins, ahead))
            id = load(ids, token)
            begin, end = load(token_bytes.begins, id), load(token_bytes.ends, id)
            if end == begin or end - begin > stop - position:
                break
            while begin < end:
                size = min(end - begin, CHUNK)
                different = differences(text, position, token_bytes.text, begin)
                difference |= different & ((1 << size) - 1)
                begin, position = begin + size, position + size
            store(labels, token, choose(position > span_start, id, IGNORE_INDEX))
            token += 1
        is_aligned[row] = difference == 0 and position == stop and last_token - token <= closing


@kernel
def label_by_offsets(
    rows: Int64s,
    offsets: Int32Matrix,
    ids: Int32s,
    id_offsets: Int64s,
    spans: Int64Matrix,
    span_offsets: Int64s,
    labels: Int32s,
) -> None:
    """Labels each token of `rows` that has a character in one of its row's spans.

    `offsets` has the characters (start, end) of each of those rows' tokens in turn.
    """
    place = 0
    for row in rows:
        span, last_span = span_offsets[row], span_offsets[row + 1]
        for token in range(id_offsets[row], id_offsets[row + 1]):
            while span < last_span and spans[span, 1] <= offsets[place, 0]:
                span += 1
            is_trained_on = span < last_span and offsets[place, 1] > spans[span, 0]
            labels[token] = ids[token] if is_trained_on else IGNORE_INDEX
            place += 1


@inline
def _skip_characters(text: Bytes, position: int, stop: int, count: int) -> int:
    """Returns the byte that is `count` characters after `position`, or `stop` if that is less."""
    while position < stop:
        starts = ~between(block_at(text, position), 0x80, 0xBF)
        if count < count_bits(starts):
            for _ in range(count):
                starts = clear_lowest_bit(starts)
            return min(position + lowest_bit(starts), stop)
        position, count = position + BLOCK, count - count_bits(starts)
    return stop
