"""The second half of the vector splitter: where pieces start, as shifts and ANDs of class bitmaps.

Each rule is one pass that ORs into the START row; a pattern is a list of rules. Rules decide only
the common cases. Where the answer would take backtracking (a contraction, a line of nothing but
spaces) they set an AMBIGUOUS bit, and `resolve_ambiguous` splits that short range again with the
pattern's own automaton.
"""

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Bitmaps, Int64s, Text
from arrowtok.kernels.bitmaps import fill_bits, next_bit, previous_bit, set_bit, spread
from arrowtok.kernels.memory import (
    between,
    block_at,
    clear_lowest_bit,
    copy,
    load,
    lowest_bit,
    shift_right,
)
from arrowtok.kernels.runtime.decorators import inline
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import implements, interface
from arrowtok.kernels.split.automaton import Automaton, match_end
from arrowtok.kernels.split.classes import (
    AMBIGUOUS,
    ANCHOR,
    APOSTROPHE,
    BARRIER,
    BLANK,
    CONTINUATION,
    DIGIT,
    LETTER,
    LOWER,
    MARK,
    NEWLINE,
    OTHER,
    ROWS,
    SPACE,
    START,
    UPPER,
    ClassTable,
    after,
    classify,
    following,
    run_starts,
)
from arrowtok.kernels.split.edges import mark_runs
from arrowtok.kernels.split.matches import mark_matches
from arrowtok.kernels.split.sets import SCRATCH_BYTES
from arrowtok.kernels.utf8 import character_length


@interface
def apply_rule(step: int, scratch: Scratch, text: Text, classes: Bitmaps) -> None:
    """Interface: ORs one rule's results into the START and AMBIGUOUS rows of `classes`."""
    raise NotImplementedError


@implements(mark_matches)
def mark_by_rules(
    table: ClassTable,
    rules: Int64s,
    scratch: Scratch,
    text: Text,
    barriers: Bitmap,
    edges: Bitmap,
    inside: Bitmap,
) -> None:
    """Classifies the text and applies the rules. It marks only edges, as Isolated needs."""
    classes = empty(scratch, (ROWS, len(barriers)), np.int64)
    classify(text, barriers, table, empty(scratch, SCRATCH_BYTES, np.uint8), classes)
    for index in range(len(rules)):
        apply_rule(load(rules, index), scratch, text, classes)
    copy(edges, 0, classes[START], 0, len(barriers))


@inline
def _start_one_back(classes: Bitmaps, index: int, word: int) -> None:
    classes[START, index] |= shift_right(word, 1)
    classes[START, index - 1] |= word << 63


@implements(apply_rule)
def plain_runs(scratch: Scratch, text: Text, classes: Bitmaps) -> None:
    r"""Splits as GPT-2 does: ` ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`."""
    for index in range(classes.shape[1]):
        runs = run_starts(classes, index, LETTER) | run_starts(classes, index, DIGIT)
        runs |= run_starts(classes, index, OTHER)
        classes[START, index] |= runs & ~after(classes, index, SPACE)
        classes[START, index] |= run_starts(classes, index, BLANK)
        _start_one_back(classes, index, runs & after(classes, index, BLANK))


@implements(apply_rule)
def lines_and_symbols(scratch: Scratch, text: Text, classes: Bitmaps) -> None:
    r"""` ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`, and the start of each number."""
    tail = indent = 0
    for index in range(classes.shape[1]):
        blank, newline = classes[BLANK, index], classes[NEWLINE, index]
        no_barrier, earlier_tail, earlier_indent = ~classes[BARRIER, index], tail, indent
        after_newline = after(classes, index, NEWLINE)
        # Newlines right after symbols belong to them, and whitespace starts afresh behind those.
        tail = spread(newline & after(classes, index, OTHER), newline & no_barrier, earlier_tail)
        fresh = ~after(classes, index, BLANK) | following(classes, index, tail, earlier_tail)
        indents = blank & ~newline & after_newline
        symbols = run_starts(classes, index, OTHER) & ~after(classes, index, SPACE)
        classes[START, index] |= blank & ~tail & fresh | indents | symbols
        classes[START, index] |= run_starts(classes, index, DIGIT)
        _start_one_back(classes, index, ~blank & after(classes, index, BLANK) & ~after_newline)
        # An indent is no piece of its own if another newline follows it.
        indent = spread(indents, blank & ~newline & no_barrier, earlier_indent)
        classes[AMBIGUOUS, index] |= newline & following(classes, index, indent, earlier_indent)


@implements(apply_rule)
def prefixed_words(scratch: Scratch, text: Text, classes: Bitmaps) -> None:
    r"""`[^\r\n\p{L}\p{N}]?\p{L}+`: letters join the character before, if a piece starts there."""
    prefix = 0
    for index in range(classes.shape[1]):
        earlier = prefix
        free = classes[OTHER, index] | classes[BLANK, index] & ~classes[NEWLINE, index]
        prefix = spread(free & classes[START, index], classes[CONTINUATION, index], earlier)
        joined = following(classes, index, prefix, earlier)
        classes[START, index] |= run_starts(classes, index, LETTER) & ~joined


@implements(apply_rule)
def ascii_prefixed_words(scratch: Scratch, text: Text, classes: Bitmaps) -> None:
    r"""DeepSeek: `[[:punct:]][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+`, ASCII punctuation."""
    prefix = word = 0
    for index in range(classes.shape[1]):
        block, earlier_prefix, earlier_word = block_at(text, index << 6), prefix, word
        printable, letter = between(block, 0x20, 0x7E), classes[LETTER, index]
        prefix = classes[OTHER, index] & classes[START, index] & printable
        joined = letter & printable & following(classes, index, prefix, earlier_prefix)
        spaced = after(classes, index, BLANK) & ~after(classes, index, NEWLINE)
        classes[START, index] |= run_starts(classes, index, LETTER) & ~joined & ~spaced
        # Such a word stops at its first letter beyond ASCII; digits and controls match nothing.
        word = spread(joined, letter & printable & ~classes[BARRIER, index], earlier_word)
        stopped = letter & ~printable & following(classes, index, word, earlier_word)
        controls = between(block, 0, 0x7F) & ~printable & classes[OTHER, index]
        classes[AMBIGUOUS, index] |= stopped | controls | letter & after(classes, index, DIGIT)


@implements(apply_rule)
def case_changes(scratch: Scratch, text: Text, classes: Bitmaps) -> None:
    """o200k: a capital after a small letter starts a piece; slashes join a symbol's newline."""
    small = caseless = 0
    for index in range(classes.shape[1]):
        upper, lower = classes[UPPER, index], classes[LOWER, index]
        earlier_small, earlier_caseless = small, caseless
        caseless = classes[LETTER, index] & ~upper & ~lower
        small = spread(lower, caseless & ~classes[BARRIER, index], earlier_small)
        classes[START, index] |= upper & following(classes, index, small, earlier_small)
        slash = between(block_at(text, index << 6), 0x2F, 0x2F)
        ambiguous = upper & following(classes, index, caseless, earlier_caseless)
        ambiguous |= classes[MARK, index] & after(classes, index, OTHER)  # a mark is a symbol too
        classes[AMBIGUOUS, index] |= ambiguous | slash & after(classes, index, NEWLINE)


@implements(apply_rule)
def contractions(scratch: Scratch, text: Text, classes: Bitmaps) -> None:
    """`'s|'t|'re|...`: possible wherever a letter follows an apostrophe that starts a piece."""
    opening = 0
    for index in range(classes.shape[1]):
        earlier, opening = opening, classes[APOSTROPHE, index] & classes[START, index]
        classes[AMBIGUOUS, index] |= classes[LETTER, index] & following(
            classes, index, opening, earlier
        )


@implements(apply_rule)
def short_numbers(digits: int, scratch: Scratch, text: Text, classes: Bitmaps) -> None:
    r"""Splits runs of digits as `\p{N}{1,digits}` does."""
    mark_runs(text, classes[DIGIT], classes[BARRIER], digits, classes[START])


@implements(apply_rule)
def resolve_ambiguous(automaton: Automaton, scratch: Scratch, text: Text, classes: Bitmaps) -> None:
    """Splits the text again with the automaton, between the anchors around each ambiguous place.

    An anchor is a place where all these patterns start a piece, whatever came before: a barrier,
    the end of a word, or a space after something visible.
    """
    for index in range(classes.shape[1]):
        word_end = after(classes, index, LETTER) & ~after(classes, index, MARK)
        word_end &= ~classes[LETTER, index] & ~classes[APOSTROPHE, index]
        first_space = classes[SPACE, index] & ~after(classes, index, BLANK)
        classes[ANCHOR, index] = classes[BARRIER, index] | word_end | first_space
    starts, anchors, barriers = classes[START], classes[ANCHOR], classes[BARRIER]
    end = barrier = 0
    for index in range(classes.shape[1]):
        pending = classes[AMBIGUOUS, index]
        while pending:
            ambiguous = (index << 6) + lowest_bit(pending)
            pending = clear_lowest_bit(pending)
            if not end <= ambiguous < len(text):
                continue
            position, end = previous_bit(anchors, ambiguous), next_bit(anchors, ambiguous + 1)
            if barrier < end:
                barrier = next_bit(barriers, end)
            fill_bits(starts, position + 1, end, 0)
            while position < end:
                stop = match_end(automaton, text, position, barrier)
                if stop < 0:
                    position += character_length(text[position])
                else:
                    set_bit(starts, position)
                    set_bit(starts, stop)
                    position = stop
