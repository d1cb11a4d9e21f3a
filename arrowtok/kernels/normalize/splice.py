"""Puts one string in the place of given spans: for Replace, Prepend and Strip."""

from arrowtok.kernels.arrays import Bytes, Int32s, Int64s, Text
from arrowtok.kernels.encode.stages import Window, rewrite
from arrowtok.kernels.memory import copy, load, store
from arrowtok.kernels.normalize.output import NO_ROOM, copy_rest, finish_output, new_output
from arrowtok.kernels.runtime.decorators import inline, routine
from arrowtok.kernels.runtime.scratch import Scratch
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.split.matches import Spans, allocate_spans, find_spans
from arrowtok.kernels.utf8 import character_length, character_start, read_character

# The byte whose origin the new string takes, counted from the end of its span.
BYTE_BEFORE, BYTE_AFTER = -1, 0


@routine
def _splice(
    text: Bytes,
    bounds: Int64s,
    tokens: Int32s,
    out: Bytes,
    new_bounds: Int64s,
    new_origins: Int32s,
    origins: Int32s,
    spans: Spans,
    string: Bytes,
    anchor: int,
) -> int:
    copied, shift = 0, 0
    for segment in range(len(tokens)):
        first, last = load(bounds, segment), load(bounds, segment + 1)
        if load(tokens, segment) < 0 and first < last:
            for span in range(load(spans.first, segment), load(spans.first, segment + 1)):
                begin, end = load(spans.begins, span), load(spans.ends, span)
                if begin == end and not len(string):
                    continue
                at = begin + shift
                if at + len(string) > len(out):
                    return NO_ROOM
                copy(out, copied + shift, text, copied, begin - copied)
                copy(out, at, string, 0, len(string))
                if len(origins):
                    copy(new_origins, copied + shift, origins, copied, begin - copied)
                    origin = load(origins, max(end + anchor, first))
                    if end + anchor < first and origin >= 0:
                        origin = ~origin
                    for index in range(at, at + len(string)):
                        store(new_origins, index, origin)
                copied, shift = end, at + len(string) - end
        store(new_bounds, segment + 1, last + shift)
    size = copy_rest(text, copied, out, shift)
    if size > 0 and len(origins):
        copy(new_origins, copied + shift, origins, copied, len(text) - copied)
    return size


@implements(rewrite)
def splice(finder: int, string: Text, anchor: int, scratch: Scratch, window: Window) -> Window:
    """Replaces each span that `finder` gives with `string`, except in empty segments."""
    text, old_bounds, tokens, _, old_origins = window
    spans = find_spans(finder, scratch, text, old_bounds)
    out, bounds, origins = new_output(scratch, window)
    size = _splice(
        text, old_bounds, tokens, out, bounds, origins, old_origins, spans, string, anchor
    )
    return finish_output(scratch, window, size, out, bounds, origins)


@implements(find_spans)
def find_starts(scratch: Scratch, text: Text, bounds: Int64s) -> Spans:
    """Finds an empty span at the start of each segment."""
    begins, _, first = allocate_spans(scratch, len(bounds), bounds)
    for segment in range(len(bounds)):
        store(begins, segment, load(bounds, segment))
        store(first, segment, segment)
    return Spans(begins, begins, first)


@inline
def _is_among(members: Bytes, text: Bytes, position: int) -> bool:
    code = read_character(text, position)[0]
    return code < len(members) and load(members, code) != 0


@implements(find_spans)
def find_margins(left: Bytes, right: Bytes, scratch: Scratch, text: Text, bounds: Int64s) -> Spans:
    """Finds each segment's leading characters in `left` and its trailing ones in `right`.

    `left` and `right` are tables by code point, which may stop after their last member.
    """
    spans = allocate_spans(scratch, 2 * len(bounds), bounds)
    store(spans.first, 0, 0)
    for segment in range(len(bounds) - 1):
        first, last = load(bounds, segment), load(bounds, segment + 1)
        begin, end = first, last
        while begin < end and _is_among(left, text, begin):
            begin += character_length(load(text, begin))
        while begin < end and _is_among(right, text, character_start(text, end - 1)):
            end = character_start(text, end - 1)
        store(spans.begins, 2 * segment, first)
        store(spans.ends, 2 * segment, begin)
        store(spans.begins, 2 * segment + 1, end)
        store(spans.ends, 2 * segment + 1, last)
        store(spans.first, segment + 1, 2 * segment + 2)
    return spans
