"""Chooses where to cut texts into chunks, by where their tokens begin.

Positions count characters through all the texts. A chunk's own tokens can differ a little from
those that it has within its text, so these cuts are proposals, which chunking.py checks.
"""

from typing import NamedTuple

from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.memory import load, store
from arrowtok.kernels.runtime.jit import inline, kernel, routine
from arrowtok.kernels.utf8 import read_character

# Kinds of characters. A wide stop or comma needs no space after it. A mark joins what precedes it.
OTHER, STOP, WIDE_STOP, WIDE_COMMA, CLOSER, MARK, JOINER, SPACE, LINE_BREAK, PARAGRAPH_BREAK = (
    range(10)
)
# How good a place is for a cut.
IN_GRAPHEME, IN_WORD, WORD, LINE, SENTENCE, SENTENCE_AND_LINE, PARAGRAPH = range(7)
FIRST_FLAG_HALF, LAST_FLAG_HALF = 0x1F1E6, 0x1F1FF  # the second of a pair is a mark
MOST_CLOSERS = 4
FIELDS = 5  # of a proposal
MOST_MARGIN, ROOM_PER_MARGIN = 2, 24  # tokens that a proposal leaves free, so that most pass


class Traced(NamedTuple):
    kinds: Bytes  # of each character
    rows: Int64s  # where each row's characters begin
    firsts: Int64s  # where each row's tokens begin
    spans: Int32s  # flat pairs, counted from the start of the row


class Progress(NamedTuple):
    """Of each row."""

    start: Int64s  # of the next chunk
    covered: Int64s  # where the last chunk ended
    cap: Int64s  # the next chunk ends here at the latest
    quota: Int64s  # how many chunks to propose


@kernel
def classify(text: Bytes, table: Bytes, kinds: Bytes, places: Int64s) -> int:
    """Gives each character its kind and its first byte. Returns how many there are."""
    position = count = halves = 0
    while position < len(text):
        code, length = load(text, position), 1
        if code >= 0x80:
            code, length = read_character(text, position)
        halves = halves + 1 if FIRST_FLAG_HALF <= code <= LAST_FLAG_HALF else 0
        store(kinds, count, MARK if halves and not halves & 1 else load(table, code))
        store(places, count, position)
        position, count = position + length, count + 1
    store(places, count, position)
    return count


@inline
def _past_spaces(kinds: Bytes, position: int, end: int) -> int:
    while position < end and load(kinds, position) >= SPACE:
        position += 1
    return position


@inline
def _before_spaces(kinds: Bytes, start: int, position: int) -> int:
    while position > start and load(kinds, position - 1) >= SPACE:
        position -= 1
    return position


@inline
def _chunk_start(traced: Traced, row: int, position: int) -> int:
    """The next character that is no space, or the start of its line if that lies on the way."""
    kinds = traced.kinds
    start = text = _past_spaces(kinds, position, load(traced.rows, row + 1))
    while start > position and load(kinds, start - 1) == SPACE:
        start -= 1
    return start if start == load(traced.rows, row) or load(kinds, start - 1) > SPACE else text


@inline
def _joins(previous: int, kind: int) -> bool:
    return (kind == MARK) | (kind == JOINER) | (previous == JOINER)


@inline
def _merit(kinds: Bytes, start: int, position: int, end: int) -> int:
    """Of a cut before `position`, which follows a character that is no space."""
    kind, previous, back = load(kinds, position), load(kinds, position - 1), position - 1
    if kind == OTHER and previous == OTHER:
        return IN_WORD
    while back > max(start, position - MOST_CLOSERS) and load(kinds, back) == CLOSER:
        back -= 1
    ending = load(kinds, back)
    if kind < SPACE:
        if _joins(previous, kind):
            return IN_GRAPHEME
        if kind == OTHER and ending == WIDE_STOP:
            return SENTENCE
        return WORD if kind == OTHER and ending == WIDE_COMMA else IN_WORD
    breaks = 0
    while position < end and load(kinds, position) >= SPACE and breaks < 2:
        breaks += load(kinds, position) - SPACE
        position += 1
    if breaks > 1:
        return PARAGRAPH
    return (SENTENCE if (ending == STOP) | (ending == WIDE_STOP) else WORD) + breaks


@routine
def _token_at(traced: Traced, row: int, position: int) -> int:
    """The first of the row's tokens that ends after `position`."""
    low, high = load(traced.firsts, row), load(traced.firsts, row + 1)
    position -= load(traced.rows, row)
    while low < high:
        middle = (low + high) >> 1
        if load(traced.spans, 2 * middle + 1) > position:
            high = middle
        else:
            low = middle + 1
    return low


@inline
def _token_start(traced: Traced, row: int, token: int) -> int:
    if token >= load(traced.firsts, row + 1):
        return load(traced.rows, row + 1)
    return load(traced.rows, row) + load(traced.spans, 2 * max(token, load(traced.firsts, row)))


@inline
def _reach(traced: Traced, row: int, start: int, tokens: int) -> int:
    """Where that many tokens from `start` end."""
    return _token_start(traced, row, _token_at(traced, row, start) + tokens)


@routine
def _cut(traced: Traced, row: int, start: int, least: int, reach: int, room: int) -> int:
    """The best place in the last half of the reach, and of those the last.

    `room` is what the next chunk has for new text.
    """
    kinds, end = traced.kinds, load(traced.rows, row + 1)
    best, best_merit, half = _before_spaces(kinds, start, reach), -1, (start + reach) >> 1
    for position in range(best, least - 1, -1):
        if position < half and best_merit >= WORD:
            return best
        if load(kinds, position - 1) >= SPACE:
            continue
        merit = _merit(kinds, start, position, end)
        if position < half and merit >= WORD:
            # An early cut is better than one in a word, if the next chunk can hold that word.
            far = _reach(traced, row, position, room)
            for after in range(reach, min(far + 1, end)):
                if load(kinds, after) >= SPACE:
                    return position
            return position if far == end else best
        if merit > best_merit and (position >= half or best_merit == IN_GRAPHEME):
            best, best_merit = position, merit
            if merit == PARAGRAPH:
                break
    return best


@routine
def _overlap_start(traced: Traced, row: int, start: int, stop: int, overlap: int) -> int:
    """Within that many tokens before `stop`; at a word, if that keeps most of them.

    It lies after the first character from `start` that is no space, and before any indent.
    """
    kinds, token = traced.kinds, _token_at(traced, row, stop)
    start = _past_spaces(kinds, start, stop)
    first = word = min(max(_token_start(traced, row, token - overlap), start + 1), stop)
    while word < stop and not load(kinds, word - 1) >= SPACE > load(kinds, word):
        word += 1
    if 2 * (token - _token_at(traced, row, word)) > overlap:
        first = word
    else:
        while first < stop and _joins(load(kinds, first - 1), load(kinds, first)):
            first += 1
    return _before_spaces(kinds, start, first)


@kernel
def propose(
    traced: Traced,
    progress: Progress,
    rows: Int64s,
    room: int,
    overlap: int,
    is_prefix: bool,
    found: Int64s,
) -> int:
    """Lists (row, start, start of the new text, stop, the next start), and returns how many.

    A prefix begins with its row, keeps its spaces, and is cut as late as possible.
    """
    kinds, count = traced.kinds, 0
    budget = room if is_prefix else room - min(room // ROOM_PER_MARGIN, MOST_MARGIN)
    for row in rows:
        start, covered = load(progress.start, row), load(progress.covered, row)
        end, cap = load(traced.rows, row + 1), load(progress.cap, row)
        last = end if is_prefix else _before_spaces(kinds, covered, end)
        for _ in range(load(progress.quota, row)):
            if covered >= last or FIELDS * count == len(found):
                break
            news = covered if is_prefix else _past_spaces(kinds, covered, end)
            start = start if is_prefix else _chunk_start(traced, row, start)
            # To leave room for new text, the overlap yields an eighth at a time, then the indent.
            while start < news and min(_reach(traced, row, start, budget), cap) <= news:
                later, cap = start + (covered - start) // 8, end
                if start < covered:
                    later = _overlap_start(traced, row, later, covered, overlap)
                start = _chunk_start(traced, row, later) if start < covered else news
            stop = max(min(_reach(traced, row, start, budget), cap), news + 1)
            if min(_reach(traced, row, start, room), cap) >= last:
                stop = last
            elif not is_prefix and stop < last:
                # A chunk must be long enough to share the overlap, and yet have a choice of cuts.
                shared = _reach(traced, row, start, min(overlap, 3 * room // 4)) if overlap else 0
                stop = _cut(traced, row, start, max(news, shared) + 1, stop, room - overlap)
            following = _overlap_start(traced, row, start, stop, overlap) if overlap else stop
            store(found, FIELDS * count, row)
            store(found, FIELDS * count + 1, start)
            store(found, FIELDS * count + 2, news)
            store(found, FIELDS * count + 3, stop)
            store(found, FIELDS * count + 4, following)
            count, start, covered, cap = count + 1, following, stop, end
    return count
