"""Decompresses a file of any number of streams, with any padding of zeros between them.

Arrow refuses padding, empty streams and long Zstandard windows. `lzma.open` and `bz2.open`
silently skip a damaged stream after the first, and all that follows it.
"""

import bz2
import io
import itertools
import lzma
import re
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import pyarrow as pa
from isal import igzip, igzip_lib

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_SKIPPABLE = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")  # a frame that Zstandard and LZ4 both have
LEGACY_LZ4 = "legacy LZ4"
MAGIC = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|" + _SKIPPABLE.pattern),
    "bz2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P)"),
    "lz4": re.compile(rb"\x04\x22\x4d\x18"),
    LEGACY_LZ4: re.compile(rb"\x02\x21\x4c\x18"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
}
STEP_BYTES = 64 << 10  # of the stored file
MAX_LZ4_BLOCK_BYTES = 4 << 20
_WINDOW_LOG_MAX = zstd.DecompressionParameter.window_log_max
_DECODERS: dict[str, Callable[[], Any]] = {
    "zstd": lambda: zstd.ZstdDecompressor(options={_WINDOW_LOG_MAX: _WINDOW_LOG_MAX.bounds()[1]}),
    "bz2": bz2.BZ2Decompressor,
    "xz": lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ),
}
_DECODE_ERRORS: Any = lzma.LZMAError, zstd.ZstdError, igzip_lib.IsalError, EOFError


def detect_codec(file: pa.NativeFile) -> str | None:
    """Names a file's compression by its first bytes, or returns None if it has none."""
    at, start = 0, file.read_at(16, 0) if file.size() else b""
    while _SKIPPABLE.match(start) and (at := at + 8 + _little_endian(start[4:8])) < file.size():
        start = file.read_at(16, at)
    codecs = (name for name, magic in MAGIC.items() if magic.match(start))
    return next(codecs, "zstd" if at else None)


def open_decompressed(stored: Any, codec: str) -> Any:
    """Wraps a compressed file in one that reads its content. Damage raises OSError."""
    if codec == "lz4":
        return pa.CompressedInputStream(_Lz4Frames(stored), codec)
    return _Gzip(stored) if codec == "gzip" else _Streams(stored, _DECODERS[codec])


def _little_endian(data: bytes) -> int:
    return int.from_bytes(data, "little")


class _Readable(io.RawIOBase):
    def readable(self) -> bool:
        return True


class _Gzip(_Readable):
    """Reads gzip by ISA-L's file reader, as its bare decoder fails on a header that is split."""

    def __init__(self, stored: io.BufferedReader) -> None:
        # In steps, so that the position in the stored file tells how much has been used.
        steps: Any = SimpleNamespace(
            read=stored.read, readinto=lambda buffer: stored.readinto(buffer[:STEP_BYTES])
        )
        self._file = igzip.GzipFile(mode="rb", fileobj=steps)

    def read(self, size: int = -1) -> bytes:
        blocks = []
        try:
            while size and (block := self._file.read1(size)):  # which does not read ahead
                blocks.append(block)
                size -= len(block)
        except _DECODE_ERRORS as error:
            raise OSError(str(error)) from None
        return b"".join(blocks)


class _Lz4Frames(_Readable):
    """Filters an LZ4 file down to its frames that hold data, which is all that Arrow takes."""

    def __init__(self, stored: io.BufferedReader) -> None:
        self._stored, self._rest = stored, io.BytesIO()
        self._blocks = self._frames()

    def read(self, size: int = -1) -> bytes:
        if not (data := self._rest.read(size)):
            self._rest = io.BytesIO(next(self._blocks, b""))
        return data or self._rest.read(size)

    def _frames(self) -> Iterator[bytes]:
        while ahead := self._stored.peek(1):
            if zeros := len(ahead) - len(ahead.lstrip(b"\0")):
                self._take(zeros)
            elif _SKIPPABLE.match(magic := self._take(4)):
                for left in range(_little_endian(self._take(4)), 0, -STEP_BYTES):
                    self._take(min(left, STEP_BYTES))
            elif MAGIC["lz4"].match(magic):
                yield from self._frame(magic + self._take(1))
            else:
                raise OSError("what follows a frame is not LZ4")

    def _frame(self, head: bytes) -> Iterator[bytes]:
        has_block_sums, has_size, has_sum, has_dictionary = (
            bool(head[4] & bit) for bit in (16, 8, 4, 1)
        )
        head += self._take(2 + 8 * has_size + 4 * has_dictionary)
        while _little_endian(word := self._take(4)):
            if (size := _little_endian(word) & 0x7FFFFFFF) > MAX_LZ4_BLOCK_BYTES:
                raise OSError("a block is too long")
            yield head + word + self._take(size + 4 * has_block_sums)
            head = b""
        end = word + self._take(4 * has_sum)
        if not head:
            yield end

    def _take(self, size: int) -> bytes:
        if len(data := self._stored.read(size)) < size:
            raise OSError("it ends within a stream")
        return data


class _Streams(_Readable):
    """Decompresses consecutive streams, with a new decoder for each."""

    def __init__(self, stored: Any, new_decoder: Callable[[], Any]) -> None:
        self._blocks = iter(lambda: stored.read(STEP_BYTES), b"")
        self._new_decoder, self._decoder = new_decoder, new_decoder()

    def read(self, size: int = -1) -> bytes:
        """Reads `size` bytes, or fewer at the end of the file."""
        blocks = []
        while size and (data := self._next_input()) is not None:
            try:
                blocks.append(self._decoder.decompress(data, size))
            except _DECODE_ERRORS as error:
                raise OSError(str(error)) from None
            size -= len(blocks[-1])
        return b"".join(blocks)

    def _next_input(self) -> bytes | None:
        """Returns the next bytes to feed the decoder, or None at the end of the file."""
        if self._decoder.eof:
            rest = itertools.chain([self._decoder.unused_data], self._blocks)
            if data := next(filter(None, (block.lstrip(b"\0") for block in rest)), None):
                self._decoder = self._new_decoder()
            return data
        if not self._decoder.needs_input:
            return b""
        if data := next(self._blocks, None):
            return data
        raise OSError("it ends within a stream")
