"""The content of a text file as UTF-8, whatever its compression and encoding."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from arrowtok.errors import InputError
from arrowtok.io.filesystem import compression
from arrowtok.io.filesystem.listing import Entry

USUAL_EXPANSION = 200
EXPANSION_FLOOR = 64 << 20  # anything may expand to this much
HEAD_BYTES = 64 << 10
BLOCK_BYTES = 4_000_000  # with the rest of a row, still one job
REMOTE_BLOCK_BYTES = 8 << 20

_MARKED = "utf-8-sig", "utf-16", "utf-32"  # a byte-order mark counts for more than the option
_COMPRESSED = re.compile(b"|".join(start.pattern for start in compression.STARTS.values()))
_BARE_RETURN = re.compile(rb"[^\r\n]*+\r++[^\n]")  # ends the first line
# Bytes that cannot be decoded become invalid UTF-8, so that their row is reported like any other.
_KEEP_INVALID = "arrowtok-invalid"
codecs.register_error(_KEEP_INVALID, lambda error: ("\udfff", error.end))


class TextStream:
    """Positions count the bytes of UTF-8 that follow any byte-order mark."""

    def __init__(
        self,
        entry: Entry,
        file: pa.NativeFile,
        encoding: str | None,
        max_expansion: int | None,
        is_table: bool = False,
    ) -> None:
        self.entry, self._file, self._max_expansion = entry, file, max_expansion
        self.stored = 0  # how far the file has been read
        self._block_bytes = BLOCK_BYTES if entry.location.is_local else REMOTE_BLOCK_BYTES
        self._compression = compression.codec_of(file)
        if self._compression == compression.OLD_LZ4:
            raise InputError(f"{entry} is in the legacy format of `lz4 -l`; compress it without -l")
        with self._content(0, HEAD_BYTES) as (_, content):
            head = content.read(HEAD_BYTES)
        self.is_short = len(head) < HEAD_BYTES  # the head is all there is
        found = json.detect_encoding(head)
        name = found if found in _MARKED else codecs.lookup(encoding or found).name
        self.encoding = name.removesuffix("-sig")
        self._is_utf8 = self.encoding == "utf-8"
        self._mark_bytes = len(codecs.BOM_UTF8) if found == "utf-8-sig" else 0
        self.head = head[self._mark_bytes :]
        if not self._is_utf8:
            self.head = _utf8(self.head.decode(self.encoding, _KEEP_INVALID))
        # Old Mac programs, Excel among them, end lines with a carriage return alone.
        # The cells of such a table may still hold line feeds.
        is_bare = _BARE_RETURN.match(self.head) and (is_table or b"\n" not in self.head)
        self._line_break = b"\r" if is_bare else b"\n"
        self.head = self.head.replace(self._line_break, b"\n")

    @property
    def is_seekable(self) -> bool:
        return self._is_utf8 and not self._compression

    def blocks(self, position: int = 0, size: int | None = None) -> Iterator[bytes]:
        if self.is_short:
            self.stored = self._file.size()
            yield self.head[position:]
            return
        size, offset, expanded = size or self._block_bytes, self._mark_bytes + position, 0
        with self._content(offset, size) as (source, content):
            text = io.TextIOWrapper(content, self.encoding, _KEEP_INVALID, newline="")
            while block := content.read(size) if self._is_utf8 else _utf8(text.read(size)):
                self.stored, expanded = source.tell(), expanded + len(block)
                check_expansion(self.entry, self.stored, expanded, self._max_expansion)
                yield block if self._line_break == b"\n" else block.replace(b"\r", b"\n")

    def length(self) -> int:
        """Estimated from the first blocks, unless the stream is seekable."""
        if self.is_seekable:
            return self._file.size() - self._mark_bytes
        length = 0
        for block in self.blocks():
            length += len(block)
            if self.stored > 4 * self._block_bytes or length > 32 * self._block_bytes:
                break
        return length * self._file.size() // max(self.stored, 1)

    @contextmanager
    def _content(self, offset: int, size: int) -> Iterator[tuple[Any, Any]]:
        """The stored bytes and the decompressed ones, each with a position of its own."""
        source = _View(self._file, 0 if self._compression else offset)
        if not self._compression:
            yield source, source
            return
        stored = io.BufferedReader(source, HEAD_BYTES if self.entry.location.is_local else size)
        with compression.decompressed(stored, self._compression) as content:
            content.read(offset)
            yield stored, content


class _View(io.RawIOBase):
    """A view of a file with a position of its own. Closing it leaves the file open."""

    def __init__(self, file: pa.NativeFile, position: int) -> None:
        self._file, self._position = file, position

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def read(self, size: int = -1) -> bytes:
        """Only the end of the file may make a block short."""
        size = max(min(size, self._file.size() - self._position), 0)
        block = self._file.read_at(size, self._position) if size else b""
        if len(block) != size:
            raise OSError(f"{len(block):,} bytes came of the {size:,} at byte {self._position:,}")
        self._position += size
        return block

    def readinto(self, buffer: Any) -> int:
        block = self.read(len(buffer))
        buffer[: len(block)] = block
        return len(block)


def is_plain(content: bytes) -> bool:
    """Whether a TextStream would give these very bytes, and every line ends in a line feed."""
    if _COMPRESSED.match(content) or json.detect_encoding(content) != "utf-8":
        return False
    return content.count(b"\r") == content.count(b"\r\n")


def check_expansion(
    entry: Entry, stored: int, expanded: int, most: int | None, floor: int = EXPANSION_FLOOR
) -> None:
    if expanded > max(floor, stored * (most := most or USUAL_EXPANSION)):
        raise InputError(
            f"{entry} looks like a decompression bomb: {stored:,} bytes expand to {expanded:,}, "
            f"over {most} times as many; if it is sound, raise max_expansion="
        )


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
