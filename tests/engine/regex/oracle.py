"""Patterns of published tokenizers, and the reference's matches for any pattern."""

import itertools

import numpy as np
from tokenizers import Regex, normalizers, pre_tokenizers

from arrowtok.engine.scratch import call
from arrowtok.kernels.arrays import as_bytes

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}", r"\p{Ll}\p{Lm}\p{Lo}\p{M}"


def cased_words(upper, lower, suffix):
    prefix = r"[^\r\n\p{L}\p{N}]?"
    return f"{prefix}[{upper}]*[{lower}]+{suffix}|{prefix}[{upper}]+[{lower}]*{suffix}"


PUBLISHED = {
    "gpt2": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "r50k": r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s",
    "cl100k": r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
    "llama-3": CONTRACTIONS
    + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|"
    + SPACES,
    "qwen3.5": CONTRACTIONS
    + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|"
    + SPACES,
    "o200k": cased_words(UPPER, LOWER, CONTRACTIONS + "?")
    + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|"
    + SPACES,
    "tekken": cased_words(UPPER, LOWER, "") + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + SPACES,
    "kimi": r"[\p{Han}]+|"
    + cased_words(UPPER + r"&&[^\p{Han}]", LOWER + r"&&[^\p{Han}]", CONTRACTIONS + "?")
    + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|"
    + SPACES,
    "deepseek-digits": r"\p{N}{1,3}",
    "deepseek-cjk": "[一-龥぀-ゟ゠-ヿ]+",
    "deepseek-words": r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
    r"|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|" + SPACES,
    "deepseek-v2-marks": r"\s?[!-/:-~！-／：-～‘-‟　-。]+",
    "deepseek-v2-trailing": r"\s+$",
    "bloom": " ?[^(\\s|[.,!?…。，、।۔،])]+",
    "falcon": "[0-9][0-9][0-9]",
    "clip": r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d"
    r"|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+",
    "space": " ",
    "spaces": " {2,}",
}
OPEN = "\U000f0000"  # in no test's text


def reference_spans(source, text):
    """Matches as byte offsets. Split shows those that hold text, and Replace the empty ones."""
    pieces = pre_tokenizers.Split(Regex(source), "removed", invert=True).pre_tokenize_str(text)
    ends = dict(span for _, span in pieces)
    position, spans = 0, []
    for character in normalizers.Replace(Regex(source), OPEN).normalize_str(text):
        end = position + 1
        if character == OPEN:
            # At one place there is either an empty match or a longer one, never both.
            end = ends.get(position, position)
            spans.append((position, end))
        position = end
    places = [0, *itertools.accumulate(len(character.encode()) for character in text)]
    return [(places[begin], places[end]) for begin, end in spans]


def joined(segments):
    encoded = [segment.encode() for segment in segments]
    return as_bytes(b"".join(encoded)), np.cumsum([0, *map(len, encoded)])


def spans_found(matcher, segments):
    text, bounds = joined(segments)
    begins, ends, first = call(matcher.finder(), text, bounds)
    spans = np.stack([begins[: first[-1]], ends[: first[-1]]], axis=1)
    return [
        list(map(tuple, (spans[low:high] - bound).tolist()))
        for bound, low, high in zip(bounds[:-1], first[:-1], first[1:], strict=True)
    ]


def bits_of(bitmap):
    return set(np.flatnonzero(np.unpackbits(bitmap.view(np.uint8), bitorder="little")).tolist())


def check_matches(pattern, source, segments):
    """Both `find` and `mark` agree with the reference."""
    expected = [reference_spans(source, segment) for segment in segments]
    for segment, ours, theirs in zip(
        segments, spans_found(pattern, segments), expected, strict=True
    ):
        assert ours == theirs, (source, segment)
    text, bounds = joined(segments)
    barriers, edges, inside = np.zeros((3, len(text) // 64 + 2), np.int64)
    np.bitwise_or.at(barriers, bounds >> 6, 1 << (bounds & 63))
    call(pattern.marker(), text, barriers, edges, inside)
    spans = [
        (bound + begin, bound + end)
        for bound, matches in zip(bounds[:-1].tolist(), expected, strict=True)
        for begin, end in matches
    ]
    assert bits_of(edges) == set(itertools.chain(*spans))
    assert bits_of(inside) == {byte for span in spans for byte in range(*span)}
    return expected
