"""A remote file as one that can be read at any position, by a request for each range."""

import io
from collections.abc import Callable
from typing import Any

import pyarrow as pa

READ_AHEAD_BYTES = 1 << 20
PARTIAL_CONTENT = 206

Fetch = Callable[[int, int], bytes]  # a start and a size to exactly those bytes


def ranged_file(fetch: Fetch, size: int) -> pa.NativeFile:
    return pa.PythonFile(io.BufferedReader(_Ranges(fetch, size), READ_AHEAD_BYTES), "r")


def range_header(start: int, size: int) -> dict[str, str]:
    return {"Range": f"bytes={start}-{start + size - 1}"}


class _Ranges(io.RawIOBase):
    def __init__(self, fetch: Fetch, size: int) -> None:
        self._fetch, self._size, self._position = fetch, size, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        block = self._read(len(buffer))
        buffer[: len(block)] = block
        return len(block)

    def readall(self) -> bytes:
        """The inherited one would make a request for every 8 KiB."""
        return self._read(self._size)

    def _read(self, most: int) -> bytes:
        if (size := min(most, self._size - self._position)) <= 0:
            return b""
        if len(block := self._fetch(self._position, size)) != size:
            raise OSError(f"{len(block):,} bytes came of the {size:,} at byte {self._position:,}")
        self._position += size
        return block
