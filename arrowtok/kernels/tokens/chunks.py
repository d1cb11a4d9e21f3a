"""Chooses where to cut texts into chunks, by where their tokens begin.

Positions count characters through all the texts. A chunk's own tokens can differ a little from
those that it has within its text, so these cuts are proposals, which transforms/chunking.py checks.
"""

from typing import NamedTuple

from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.memory import load, store
from arrowtok.kernels.runtime.decorators import inline, kernel, routine
from arrowtok.kernels.utf8 import read_character

# Character classes. A wide stop or comma needs no space after it. A mark joins what precedes it.
OTHER, STOP, WIDE_STOP, WIDE_COMMA, CLOSER, MARK, JOINER, SPACE, LINE_BREAK, PARAGRAPH_BREAK = (
    range(10)
)
# The scores of a cut, from worst to best.
IN_GRAPHEME, IN_WORD, WORD, LINE, SENTENCE, SENTENCE_AND_LINE, PARAGRAPH = range(7)
FIRST_FLAG_HALF, LAST_FLAG_HALF = 0x1F1E6, 0x1F1FF  # the second of a pair is a mark
MAX_CLOSERS = 4
FIELDS = 5  # of a proposal
MAX_MARGIN, ROOM_PER_MARGIN = 2, 24  # tokens that a proposal leaves free, so that most pass


class TokenizedTexts(NamedTuple):
    """Texts with the class of each character and the offsets of each token."""

    classes: Bytes  # of each character
    rows: Int64s  # where each row's characters begin
    firsts: Int64s  # where each row's tokens begin
    spans: Int32s  # flat pairs, counted from the start of the row


class Progress(NamedTuple):
    """How far each row has been chunked."""

    start: Int64s  # of the next chunk
    covered: Int64s  # where the last chunk ended
    cap: Int64s  # the next chunk ends here at the latest
    quota: Int64s  # how many chunks to propose


@kernel
def classify_characters(
    text: Bytes, offsets: Int64s, table: Bytes, classes: Bytes, rows: Int64s, continued: Int64s
) -> int:
    """Stores each character's class, and where each row's characters begin.

    `continued` gets the character of each continuation byte. Returns how many of those there are.
    """
    position = count = flag_halves = 0
    for row in range(len(offsets)):
        end = load(offsets, row)
        while position < end:
            code = load(text, position)
            if code < 0x80:
                store(classes, count, load(table, code))
                position, count, flag_halves = position + 1, count + 1, 0
                continue
            code, length = read_character(text, position)
            flag_halves = flag_halves + 1 if FIRST_FLAG_HALF <= code <= LAST_FLAG_HALF else 0
            store(
                classes, count, MARK if flag_halves and not flag_halves & 1 else load(table, code)
            )
            for byte in range(length - 1):
                store(continued, position - count + byte, count)
            position, count = position + length, count + 1
        store(rows, row, count)
    return position - count


@inline
def _skip_spaces(classes: Bytes, position: int, end: int) -> int:
    while position < end and load(classes, position) >= SPACE:
        position += 1
    return position


@inline
def _skip_spaces_back(classes: Bytes, start: int, position: int) -> int:
    while position > start and load(classes, position - 1) >= SPACE:
        position -= 1
    return position


@inline
def _chunk_start(texts: TokenizedTexts, row: int, position: int) -> int:
    """Returns the next non-space character, or the start of its line if that lies on the way."""
    classes = texts.classes
    start = text = _skip_spaces(classes, position, load(texts.rows, row + 1))
    while start > position and load(classes, start - 1) == SPACE:
        start -= 1
    return start if start == load(texts.rows, row) or load(classes, start - 1) > SPACE else text


@inline
def _joins(previous: int, char_class: int) -> bool:
    return (char_class == MARK) | (char_class == JOINER) | (previous == JOINER)


@inline
def _score_cut(classes: Bytes, start: int, position: int, end: int) -> int:
    """Scores a cut before `position`, which follows a character that is not a space."""
    char_class, previous, back = load(classes, position), load(classes, position - 1), position - 1
    if char_class == OTHER and previous == OTHER:
        return IN_WORD
    while back > max(start, position - MAX_CLOSERS) and load(classes, back) == CLOSER:
        back -= 1
    ending = load(classes, back)
    if char_class < SPACE:
        if _joins(previous, char_class):
            return IN_GRAPHEME
        if char_class == OTHER and ending == WIDE_STOP:
            return SENTENCE
        return WORD if char_class == OTHER and ending == WIDE_COMMA else IN_WORD
    breaks = 0
    while position < end and load(classes, position) >= SPACE and breaks < 2:
        breaks += load(classes, position) - SPACE
        position += 1
    if breaks > 1:
        return PARAGRAPH
    return (SENTENCE if (ending == STOP) | (ending == WIDE_STOP) else WORD) + breaks


@routine
def _token_at(texts: TokenizedTexts, row: int, position: int) -> int:
    """Returns the first of the row's tokens that ends after `position`."""
    low, high = load(texts.firsts, row), load(texts.firsts, row + 1)
    position -= load(texts.rows, row)
    while low < high:
        middle = (low + high) >> 1
        if load(texts.spans, 2 * middle + 1) > position:
            high = middle
        else:
            low = middle + 1
    return low


@inline
def _token_start(texts: TokenizedTexts, row: int, token: int) -> int:
    if token >= load(texts.firsts, row + 1):
        return load(texts.rows, row + 1)
    return load(texts.rows, row) + load(texts.spans, 2 * max(token, load(texts.firsts, row)))


@inline
def _reach(texts: TokenizedTexts, row: int, start: int, tokens: int) -> int:
    """Returns the position that lies `tokens` tokens after `start`."""
    return _token_start(texts, row, _token_at(texts, row, start) + tokens)


@routine
def _choose_cut(
    texts: TokenizedTexts, row: int, start: int, earliest: int, reach: int, room: int
) -> int:
    """Returns the best-scoring cut in the second half of the reach, and the last one on a tie.

    `room` is what the next chunk has for new text.
    """
    classes, end = texts.classes, load(texts.rows, row + 1)
    best, best_score, half = _skip_spaces_back(classes, start, reach), -1, (start + reach) >> 1
    for position in range(best, earliest - 1, -1):
        if position < half and best_score >= WORD:
            return best
        if load(classes, position - 1) >= SPACE:
            continue
        score = _score_cut(classes, start, position, end)
        if position < half and score >= WORD:
            # An early cut is better than one in a word, if the next chunk can hold that word.
            far = _reach(texts, row, position, room)
            for after in range(reach, min(far + 1, end)):
                if load(classes, after) >= SPACE:
                    return position
            return position if far == end else best
        if score > best_score and (position >= half or best_score == IN_GRAPHEME):
            best, best_score = position, score
            if score == PARAGRAPH:
                break
    return best


@routine
def _overlap_start(texts: TokenizedTexts, row: int, start: int, stop: int, overlap: int) -> int:
    """Returns where the next chunk starts, at most `overlap` tokens before `stop`.

    It starts at a word, if that keeps most of the overlap. It lies after the first non-space
    character from `start`, and before any indent.
    """
    classes, token = texts.classes, _token_at(texts, row, stop)
    start = _skip_spaces(classes, start, stop)
    first = word = min(max(_token_start(texts, row, token - overlap), start + 1), stop)
    while word < stop and not load(classes, word - 1) >= SPACE > load(classes, word):
        word += 1
    if 2 * (token - _token_at(texts, row, word)) > overlap:
        first = word
    else:
        while first < stop and _joins(load(classes, first - 1), load(classes, first)):
            first += 1
    return _skip_spaces_back(classes, start, first)


@kernel
def propose_chunks(
    texts: TokenizedTexts,
    progress: Progress,
    rows: Int64s,
    room: int,
    overlap: int,
    is_prefix: bool,
    found: Int64s,
) -> int:
    """Proposes the next chunks of each of `rows`, and returns how many.

    Each is (row, start, start of the new text, stop, the next start).

    A prefix begins with its row, keeps its spaces, and is cut as late as possible.
    """
    classes, count = texts.classes, 0
    budget = room if is_prefix else room - min(room // ROOM_PER_MARGIN, MAX_MARGIN)
    for row in rows:
        start, covered = load(progress.start, row), load(progress.covered, row)
        end, cap = load(texts.rows, row + 1), load(progress.cap, row)
        last = end if is_prefix else _skip_spaces_back(classes, covered, end)
        for _ in range(load(progress.quota, row)):
            if covered >= last or FIELDS * count == len(found):
                break
            new_start = covered if is_prefix else _skip_spaces(classes, covered, end)
            start = start if is_prefix else _chunk_start(texts, row, start)
            # To leave room for new text, the overlap yields an eighth at a time, then the indent.
            while start < new_start and min(_reach(texts, row, start, budget), cap) <= new_start:
                later, cap = start + (covered - start) // 8, end
                if start < covered:
                    later = _overlap_start(texts, row, later, covered, overlap)
                start = _chunk_start(texts, row, later) if start < covered else new_start
            stop = max(min(_reach(texts, row, start, budget), cap), new_start + 1)
            if min(_reach(texts, row, start, room), cap) >= last:
                stop = last
            elif not is_prefix and stop < last:
                # A chunk must be long enough to share the overlap, and yet have a choice of cuts.
                shared = _reach(texts, row, start, min(overlap, 3 * room // 4)) if overlap else 0
                stop = _choose_cut(
                    texts, row, start, max(new_start, shared) + 1, stop, room - overlap
                )
            following = _overlap_start(texts, row, start, stop, overlap) if overlap else stop
            store(found, FIELDS * count, row)
            store(found, FIELDS * count + 1, start)
            store(found, FIELDS * count + 2, new_start)
            store(found, FIELDS * count + 3, stop)
            store(found, FIELDS * count + 4, following)
            count, start, covered, cap = count + 1, following, stop, end
    return count
