"""Finds files with the same content, reading each only as far as it matches another."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress

import xxhash

from arrowtok.errors import InputError
from arrowtok.io.filesystem.errors import storage_errors
from arrowtok.io.filesystem.listing import FileEntry, map_concurrently
from arrowtok.io.filesystem.text_stream import BLOCK_BYTES, HEAD_BYTES, TextStream

GROWTH = 32  # of the prefix that is compared, from one round to the next


def find_identical(
    entries: Sequence[FileEntry], is_compressed: Callable[[FileEntry], bool]
) -> list[list[int]]:
    """Returns the indexes of each group of equal files, comparing decompressed content."""
    is_local = all(entry.location.is_local for entry in entries)
    sizes_comparable = not any(map(is_compressed, entries))
    groups = _group_by_key(
        range(len(entries)), (sizes_comparable and entry.size for entry in entries)
    )
    complete, limit = [], HEAD_BYTES

    def digest(index: int) -> tuple[Hashable, bool]:
        with suppress(InputError):  # reading it will say what is wrong
            return _hash_start(entries[index], is_compressed(entries[index]), limit)
        return index, True

    while groups:
        indexes = [index for group in groups for index in group]
        is_brief = is_local and limit == HEAD_BYTES
        digests = dict(zip(indexes, map_concurrently(digest, indexes, is_brief), strict=True))
        groups = [
            alike for group in groups for alike in _group_by_key(group, map(digests.get, group))
        ]
        complete += [group for group in groups if digests[group[0]][1]]
        groups, limit = [group for group in groups if not digests[group[0]][1]], limit * GROWTH
    return complete


def _group_by_key(indexes: Iterable[int], keys: Iterable[Hashable]) -> list[list[int]]:
    """Groups the indexes by key, and keeps the groups of two or more."""
    groups: dict[Hashable, list[int]] = {}
    for index, key in zip(indexes, keys, strict=True):
        groups.setdefault(key, []).append(index)
    return [group for group in groups.values() if group[1:]]


def _hash_start(entry: FileEntry, is_compressed: bool, limit: int) -> tuple[bytes, bool]:
    """Returns the hash of a file's first `limit` bytes, and whether the file ends before them."""
    checksum = xxhash.xxh3_128()
    for block in read_blocks(entry, is_compressed, min(limit, BLOCK_BYTES)):
        checksum.update(block[:limit])
        if (limit := limit - len(block)) <= 0:
            break
    return checksum.digest(), limit > 0


def read_blocks(entry: FileEntry, is_compressed: bool, size: int = BLOCK_BYTES) -> Iterator[bytes]:
    """Yields a file's content in blocks, decompressed if `is_compressed`."""
    with storage_errors(f"read {entry}"), entry.open() as file:
        if is_compressed:
            yield from TextStream(entry, file, "utf-8", None).blocks(0, size)
        else:
            for start in range(0, entry.size, size):
                yield file.read_at(min(size, entry.size - start), start)
