"""Detects that a stored file has changed since it was opened, by its fingerprint or checksum."""

import os
from typing import Any

from arrowtok.errors import InputError
from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.location import Location
from arrowtok.shards.manifest import StoredFile

READ_BYTES = 1 << 20


class PinnedFile:
    """A file as it was when opened. If rewritten, it passes only with the `recorded` checksum."""

    def __init__(self, location: Location, recorded: StoredFile | None = None) -> None:
        self.location, self.recorded = location, recorded
        self.fingerprint = self._fingerprint()
        self._inodes = {self.fingerprint[0]}  # those that may be mapped

    def require_unchanged(self) -> None:
        """Raises if the file at this location has changed or is gone."""
        if (now := self._fingerprint()) != self.fingerprint:
            self._verify(now)

    def require_mapping_unchanged(self) -> None:
        """Raises if the file was written in place. A memory map survives a rename or removal."""
        now = self._fingerprint()
        if now != self.fingerprint and now[0] in self._inodes:
            self._verify(now)

    def discard_fingerprint(self) -> None:
        """Discards the fingerprint, so that the next use compares the checksum."""
        self.fingerprint = (None,)

    def _verify(self, fingerprint: tuple[Any, ...]) -> None:
        """Accepts a new fingerprint if the checksum still matches, and raises otherwise."""
        exists = fingerprint[-1] is not None or self.location.exists()
        if not (exists and self.recorded and has_checksum(self.location, self.recorded)):
            raise changed_error(quoted(self.location))
        self.fingerprint = fingerprint
        self._inodes.add(fingerprint[0])

    def _fingerprint(self) -> tuple[Any, ...]:
        """Returns the inode, or None, followed by values that change with every write."""
        if self.location.is_local:
            try:
                status = os.stat(self.location.address)  # noqa: PTH116 (pathlib's is slow)
                return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            except OSError:
                pass  # the slower way tells a file that is gone from a failure
        with storage_errors(f"read {quoted(self.location)}"):
            return None, self.location.state()


def changed_error(name: object) -> InputError:
    """Builds the error for a file or folder that changed after it was opened."""
    return InputError(f"{name} has changed since it was opened; read it again")


def has_checksum(location: Location, file: StoredFile, is_quick: bool = True) -> bool:
    """Whether a file has the recorded checksum: of two, the quicker if `is_quick`."""
    checksum, recorded = file.choose_checksum(is_quick)
    with storage_errors(f"read {quoted(location)}"):
        return compute_checksum(location, checksum) == recorded


def compute_checksum(location: Location, checksum: Any) -> str:
    """Feeds a file's content into the hash object `checksum`, and returns the hex digest."""
    block = memoryview(bytearray(READ_BYTES))
    with location.open() as content:
        while count := content.readinto(block):
            checksum.update(block[:count])
    return checksum.hexdigest()
