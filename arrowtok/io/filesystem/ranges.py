"""Reads a file by byte ranges, as from a server."""

import io
from collections.abc import Callable
from typing import Any

import pyarrow as pa

READ_AHEAD_BYTES = 1 << 20
PARTIAL_CONTENT = 206

Fetch = Callable[[int, int], bytes]  # takes a size and a start, like Arrow's `read_at`


def ranged_file(fetch: Fetch, size: int) -> pa.NativeFile:
    """Opens a buffered Arrow file of `size` bytes that reads through `fetch`."""
    return pa.PythonFile(io.BufferedReader(RangeReader(fetch, size), READ_AHEAD_BYTES), "r")


def range_header(start: int, size: int) -> dict[str, str]:
    return {"Range": f"bytes={start}-{start + size - 1}"}


def read_exactly(fetch: Fetch, size: int, start: int) -> bytes:
    """Fetches a range, and raises OSError if it comes back short."""
    block = fetch(size, start) if size else b""
    if len(block) != size:
        raise OSError(f"received {len(block):,} of {size:,} bytes at byte {start:,}")
    return block


class RangeReader(io.RawIOBase):
    """A file with a position of its own, whose every read is one call of `fetch`."""

    def __init__(self, fetch: Fetch, size: int, position: int = 0) -> None:
        self._fetch, self._size, self._position = fetch, size, position

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        """Reads `size` bytes, or fewer at the end of the file."""
        left = max(self._size - self._position, 0)
        size = left if size < 0 else min(size, left)
        block = read_exactly(self._fetch, size, self._position)
        self._position += size
        return block

    def readall(self) -> bytes:
        return self.read()  # the inherited method would make a request for every 8 KiB

    def readinto(self, buffer: Any) -> int:
        block = self.read(len(buffer))
        buffer[: len(block)] = block
        return len(block)
