"""Turns character spans into labels: which tokens of a text are trained on."""

from arrowtok.kernels.arrays import Bytes, Int32Matrix, Int32s, Int64Matrix, Int64s
from arrowtok.kernels.memory import count_bits, load, shift_right, store, word_at
from arrowtok.kernels.models.pieces import Pieces
from arrowtok.kernels.runtime.decorators import inline, kernel
from arrowtok.kernels.utf8 import is_continuation

IGNORE_INDEX = -100  # what PyTorch's loss leaves out
_ONES = 0x0101010101010101  # the lowest bit of each byte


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
        position, stop, characters = text_offsets[row], text_offsets[row + 1], 0
        span, last_span = span_offsets[row], span_offsets[row + 1]
        token, last_token = id_offsets[row], id_offsets[row + 1]
        for index in range(token, last_token):
            store(labels, index, IGNORE_INDEX)
        token += opening
        difference = 0
        while token < last_token and position < stop and difference == 0:
            id = load(ids, token)
            begin, end = load(token_bytes.begins, id), load(token_bytes.ends, id)
            if end == begin or end - begin > stop - position:
                break
            first = characters - is_continuation(load(text, position))
            while begin < end:
                size = min(end - begin, 8)
                mask = shift_right(-1, 64 - 8 * size)
                word = word_at(text, position) & mask
                difference |= word ^ (word_at(token_bytes.text, begin) & mask)
                continuations = shift_right(word, 7) & ~shift_right(word, 6) & _ONES
                characters += size - count_bits(continuations)
                begin, position = begin + size, position + size
            span = _first_unfinished(spans, span, last_span, first)
            if span < last_span and characters > spans[span, 0]:
                store(labels, token, id)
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
            span = _first_unfinished(spans, span, last_span, offsets[place, 0])
            is_trained_on = span < last_span and offsets[place, 1] > spans[span, 0]
            labels[token] = ids[token] if is_trained_on else IGNORE_INDEX
            place += 1


@inline
def _first_unfinished(spans: Int64Matrix, span: int, last_span: int, character: int) -> int:
    while span < last_span and spans[span, 1] <= character:
        span += 1
    return span
