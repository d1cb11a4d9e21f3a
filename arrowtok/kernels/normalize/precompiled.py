"""SentencePiece's character map, as the reference applies it.

A grapheme under six bytes that begins with a key is replaced whole by the shortest such key's
string, so what follows the key is lost. Anything else is looked up character by character.
"""

from typing import NamedTuple

from arrowtok.kernels.arrays import Bitmap, Bytes, Int32s, Int64s, UInt16s
from arrowtok.kernels.bitmaps import next_bit
from arrowtok.kernels.encode.stages import Window
from arrowtok.kernels.memory import choose, copy, load, store
from arrowtok.kernels.normalize.alignment import new_counting_output, realign
from arrowtok.kernels.normalize.graphemes import is_joined
from arrowtok.kernels.normalize.output import NO_ROOM, copy_rest
from arrowtok.kernels.normalize.quick_check import rewrite_hits
from arrowtok.kernels.runtime.decorators import inline, routine
from arrowtok.kernels.runtime.scratch import Scratch
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.utf8 import character_length, character_start, is_continuation

MAX_KEY_BYTES = 5
_NO_RULE = -1


class Rules(NamedTuple):
    """The rules of a character map. There is at least one, and no key begins with another."""

    keys: Int64s  # rising; big-endian, padded with zeros to MAX_KEY_BYTES bytes
    key_lengths: Int32s
    begins: Int32s  # rule r writes strings[begins[r] : ends[r]]
    ends: Int32s
    strings: Bytes
    grapheme_classes: UInt16s


@routine
def _find_rule(rules: Rules, text: Bytes, begin: int, end: int) -> int:
    """Finds the rule whose key is a prefix of text[begin:end], by binary search."""
    wanted = 0
    for index in range(end - begin):
        wanted |= load(text, begin + index) << 8 * (MAX_KEY_BYTES - 1 - index)
    rule, count = 0, len(rules.keys)
    while count > 1:
        half = count >> 1
        rule = choose(load(rules.keys, rule + half) <= wanted, rule + half, rule)
        count -= half
    padding = 8 * (MAX_KEY_BYTES - load(rules.key_lengths, rule))
    return _NO_RULE if (load(rules.keys, rule) ^ wanted) >> padding else rule


@inline
def _match(rules: Rules, text: Bytes, first: int, last: int, hit: int) -> tuple[int, int, int]:
    """Returns (rule, begin, end) for the grapheme around a hit, or else for its character alone."""
    classes = rules.grapheme_classes
    after = hit + character_length(load(text, hit))
    begin, end = hit, after
    while begin > first and end - begin <= MAX_KEY_BYTES and is_joined(classes, text, first, begin):
        begin = character_start(text, begin - 1)
    while end < last and end - begin <= MAX_KEY_BYTES and is_joined(classes, text, first, end):
        end += character_length(load(text, end))
    if after - hit < end - begin <= MAX_KEY_BYTES:
        rule = _find_rule(rules, text, begin, end)
        if rule != _NO_RULE:
            return rule, begin, end
    return _find_rule(rules, text, hit, after), hit, after


@routine
def _write_counts(
    text: Bytes, begin: int, end: int, out: Bytes, first: int, at: int, stop: int, counts: Int32s
) -> None:
    """Pairs the characters of text[begin:end] with those of out[at:stop], one for one.

    Old ones left over go to the last new character of the segment, which starts at out[first].
    If it has none yet they are forgotten, and all later offsets lag, as the reference's do.
    """
    spare = 0
    for position in range(begin, end):
        spare += not is_continuation(load(text, position))
    while at < stop:
        store(counts, at, min(spare, 1))
        spare = max(spare - 1, 0)
        at += character_length(load(out, at))
    if stop > first:
        last_character = character_start(out, stop - 1)
        store(counts, last_character, load(counts, last_character) + spare)


@routine
def _apply(
    text: Bytes,
    bounds: Int64s,
    out: Bytes,
    new_bounds: Int64s,
    counts: Int32s,
    rules: Rules,
    hits: Bitmap,
) -> int:
    copied, shift, hit = 0, 0, next_bit(hits, 0)
    for segment in range(len(bounds) - 1):
        first, last = load(bounds, segment), load(bounds, segment + 1)
        while hit < last:
            rule, begin, end = _match(rules, text, first, last, hit)
            hit = next_bit(hits, end)
            if rule == _NO_RULE:
                continue
            at, string = begin + shift, load(rules.begins, rule)
            stop = at + load(rules.ends, rule) - string
            if stop > len(out):
                return NO_ROOM
            copy(out, copied + shift, text, copied, begin - copied)
            copy(out, at, rules.strings, string, stop - at)
            if len(counts):
                _write_counts(text, begin, end, out, load(new_bounds, segment), at, stop, counts)
            copied, shift = end, stop - end
        store(new_bounds, segment + 1, last + shift)
    return copy_rest(text, copied, out, shift)


@implements(rewrite_hits)
def apply_rules(rules: Rules, scratch: Scratch, window: Window, hits: Bitmap) -> Window:
    """Applies the character map at each hit."""
    out, bounds, counts = new_counting_output(scratch, window)
    size = _apply(window.text, window.bounds, out, bounds, counts, rules, hits)
    return realign(scratch, window, size, out, bounds, counts)
