"""Holds a reader to the file that it opened, whatever is written under that name later."""

import hashlib
import os
from typing import Any

import xxhash

from arrowtok.errors import InputError
from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.location import Location
from arrowtok.shards.manifest import StoredFile

READ_BYTES = 1 << 20


class PinnedFile:
    """A file that has been written to is still the same if it has the `recorded` checksum."""

    def __init__(self, location: Location, recorded: StoredFile | None = None) -> None:
        self.location, self.recorded = location, recorded
        self.fingerprint = self._fingerprint()
        self._inodes = {self.fingerprint[0]}  # those that may be mapped

    def require_unchanged(self) -> None:
        if (now := self._fingerprint()) != self.fingerprint:
            self._accept(now)

    def require_mapping_unchanged(self) -> None:
        """A mapping outlives its file's name, but shows whatever is written in place."""
        now = self._fingerprint()
        if now != self.fingerprint and now[0] in self._inodes:
            self._accept(now)

    def distrust(self) -> None:
        """Have the next use compare the checksum."""
        self.fingerprint = (None,)

    def _accept(self, fingerprint: tuple[Any, ...]) -> None:
        is_there = fingerprint[-1] is not None or self.location.exists()
        if not (is_there and self.recorded and has_checksum(self.location, self.recorded)):
            raise changed(quoted(self.location))
        self.fingerprint = fingerprint
        self._inodes.add(fingerprint[0])

    def _fingerprint(self) -> tuple[Any, ...]:
        """The inode if there is one, and what changes with every write."""
        if self.location.is_local:
            try:
                status = os.stat(self.location.address)  # noqa: PTH116 (pathlib's is slow)
                return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            except OSError:
                pass  # the slower way tells a file that is gone from a failure
        with storage_errors(f"read {quoted(self.location)}"):
            return None, self.location.state()


def changed(name: object) -> InputError:
    return InputError(f"{name} has changed since it was opened; read it again")


def has_checksum(location: Location, file: StoredFile, is_quick: bool = True) -> bool:
    is_quick = is_quick and file.xxh3 is not None
    kind, recorded = (xxhash.xxh3_64, file.xxh3) if is_quick else (hashlib.sha256, file.sha256)
    with storage_errors(f"read {quoted(location)}"):
        return checksum_of(location, kind()) == recorded


def checksum_of(location: Location, checksum: Any) -> str:
    block = memoryview(bytearray(READ_BYTES))
    with location.open() as content:
        while count := content.readinto(block):
            checksum.update(block[:count])
    return checksum.hexdigest()
