"""SentencePiece's own normalizer: the longest rule at each place, then its handling of spaces."""

from typing import NamedTuple

from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.encode.stages import Window, rewrite
from arrowtok.kernels.memory import load, store, word_at
from arrowtok.kernels.models.trie import ABSENT, ROOT, longest_key
from arrowtok.kernels.normalize.output import NO_ROOM, finish_output, new_output
from arrowtok.kernels.runtime.decorators import inline, routine
from arrowtok.kernels.runtime.scratch import Scratch
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.utf8 import character_length, write_character

_SPACE, _MARK = ord(" "), ord("▁")
_MARK_BYTES, _MARK_WORD = 3, int.from_bytes("▁".encode(), "little")


class PrefixRules(NamedTuple):
    trie: Int32s
    begins: Int32s  # rule r writes strings[begins[r] : ends[r]]
    ends: Int32s
    strings: Bytes
    add_dummy_prefix: bool
    remove_extra_whitespaces: bool


@inline
def _write(source: Bytes, begin: int, end: int, out: Bytes, at: int) -> int:
    """Copies source[begin:end] to out[at:] with "▁" for each space. Returns the new `at`."""
    for position in range(begin, end):
        byte = load(source, position)
        if byte == _SPACE:
            at = write_character(out, at, _MARK)
        else:
            store(out, at, byte)
            at += 1
    return at


@routine
def _apply(
    text: Bytes,
    bounds: Int64s,
    out: Bytes,
    new_bounds: Int64s,
    new_origins: Int32s,
    origins: Int32s,
    rules: PrefixRules,
) -> int:
    """Normalizes every segment: all are text, since a SentencePiece model has no added tokens."""
    at, collapses_spaces = 0, rules.remove_extra_whitespaces
    for segment in range(len(bounds) - 1):
        position, last = load(bounds, segment), load(bounds, segment + 1)
        first, after_space = at, collapses_spaces
        while position < last:
            rule, following = longest_key(rules.trie, ROOT, text, position, last)
            if rule == ABSENT:
                following = position + character_length(load(text, position))
                source, begin, end = text, position, following
            else:
                source, begin, end = rules.strings, load(rules.begins, rule), load(rules.ends, rule)
            if at + _MARK_BYTES * (end - begin + 1) >= len(out):
                return NO_ROOM
            while after_space and begin < end and load(source, begin) == _SPACE:
                begin += 1
            written = at
            if at == first and rules.add_dummy_prefix and (begin < end or not collapses_spaces):
                at = write_character(out, at, _MARK)
            at = _write(source, begin, end, out, at)
            if collapses_spaces and begin < end:
                after_space = load(source, end - 1) == _SPACE
            if len(origins):
                for index in range(written, at):
                    store(new_origins, index, load(origins, position))
            position = following
        while collapses_spaces and at - first >= _MARK_BYTES:
            if word_at(out, at - _MARK_BYTES) & 0xFFFFFF != _MARK_WORD:
                break
            at -= _MARK_BYTES
        store(new_bounds, segment + 1, at)
    return at


@implements(rewrite)
def apply_longest_rules(rules: PrefixRules, scratch: Scratch, window: Window) -> Window:
    out, bounds, origins = new_output(scratch, window)
    size = _apply(window.text, window.bounds, out, bounds, origins, window.origins, rules)
    return finish_output(scratch, window, size, out, bounds, origins)
