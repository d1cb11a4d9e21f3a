"""How a rerun tells whether its inputs are the same."""

from collections.abc import Sequence

import msgspec
import xxhash

from arrowtok.corpus.failures import storage_errors
from arrowtok.corpus.inputs.listing import Entry, each

CHECKED_BYTES = 8 << 30  # of local files, read whole in a few seconds
END_BYTES = 64 << 10
BLOCK_BYTES = 1 << 20


class File(msgspec.Struct, frozen=True, omit_defaults=True):
    """Plans store these. No value depends on the other inputs, but which are present does."""

    name: str  # without credentials, and only for messages: inputs may move between runs
    size: int
    stamp: str  # a checksum of both ends
    checksum: str | None = None  # of all of it
    revision: str | None = None  # in place of that, the store's ETag or time of change

    def was_edited(self, old: "File") -> bool:
        """For a file with the same size and stamp as the old one."""
        return bool(self.checksum and old.checksum) and self.checksum != old.checksum

    def may_be_edited(self, old: "File") -> bool:
        """A copy has another revision too, so this is no proof."""
        return not (self.checksum and old.checksum) and self.revision != old.revision


def stamped(entries: Sequence[Entry]) -> list[File]:
    """Local files are read whole, in order, as long as they fit into CHECKED_BYTES."""
    left, whole = CHECKED_BYTES, set()
    for entry in entries:
        if entry.location.is_local and (size := entry.size or 0) <= left:
            whole.add(entry)
            left -= size
    return list(each(lambda entry: _stamped(entry, entry in whole), entries))


def _stamped(entry: Entry, is_whole: bool) -> File:
    with storage_errors(f"read {entry}"), entry.location.open() as file:
        size = file.size()
        if size <= 2 * END_BYTES:
            stamp = xxhash.xxh3_64_hexdigest(file.read())
            return File(entry.name, size, stamp, stamp)
        ends = file.read_at(END_BYTES, 0) + file.read_at(END_BYTES, size - END_BYTES)
        stamp = xxhash.xxh3_64_hexdigest(ends)
        if not is_whole:
            return File(entry.name, size, stamp, revision=entry.location.revision())
        checksum, block = xxhash.xxh3_64(), memoryview(bytearray(BLOCK_BYTES))
        file.seek(0)
        while count := file.readinto(block):
            checksum.update(block[:count])
        return File(entry.name, size, stamp, checksum.hexdigest())
