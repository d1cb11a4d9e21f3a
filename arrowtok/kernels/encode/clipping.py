"""Finds where many rows can be split, and gathers the parts that truncation needs."""

from arrowtok.kernels.arrays import ByteMatrix, Bytes, Int32s, Int64s, Text
from arrowtok.kernels.memory import copy, load, store
from arrowtok.kernels.runtime.decorators import kernel
from arrowtok.kernels.utf8 import VALID, find_invalid, read_character

# What is known of the boundary between a character and a separator after it.
UNPROVED, SAFE, UNSAFE = 0, 1, 2


@kernel
def find_separators(
    data: Text,
    separators: Int32s,
    verdicts: ByteMatrix,
    stops: Int64s,
    resumes: Int64s,
    ends: Int64s,
    first: int,
) -> tuple[int, int, int]:
    """Searches data[resumes[i] : stops[i]] for a character that is safe before a separator.

    It sets resumes[i] and ends[i] to that character's range, or leaves ends[i] alone. It starts at
    search `first`, and returns len(stops), or the search that needs verdicts[separator, character].
    """
    for search in range(first, len(stops)):
        text, at = data[: load(stops, search)], load(resumes, search)
        left, size = read_character(text, at)
        while at + size < len(text):
            right, right_size = read_character(text, at + size)
            verdict = UNSAFE
            for separator in range(len(separators)):
                if (
                    right == load(separators, separator)
                    and left < verdicts.shape[1]
                    and find_invalid(text[at : at + size + right_size], stops[:0]) == VALID
                ):
                    verdict = verdicts[separator, left]
                    if verdict == UNPROVED:
                        store(resumes, search, at)
                        return search, separator, left
            if verdict == SAFE:
                store(resumes, search, at)
                store(ends, search, at + size)
                break
            at, left, size = at + size, right, right_size
    return len(stops), 0, 0


@kernel
def empty_invalid_ranges(data: Text, begins: Int64s, ends: Int64s, max_bytes: int) -> None:
    """Sets ends[i] to begins[i] for each range of at most `max_bytes` that is not UTF-8."""
    for index in range(len(begins)):
        text = data[load(begins, index) : load(ends, index)]
        if len(text) <= max_bytes and find_invalid(text, begins[:0]) != VALID:
            store(ends, index, load(begins, index))


@kernel
def gather_text(data: Text, begins: Int64s, offsets: Int64s, target: Bytes) -> None:
    """Fills target[offsets[i] : offsets[i + 1]] from data[begins[i]:], for each i."""
    for row in range(len(begins)):
        place = load(offsets, row)
        copy(target, place, data, load(begins, row), load(offsets, row + 1) - place)
