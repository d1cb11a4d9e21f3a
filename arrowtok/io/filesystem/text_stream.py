"""The content of a text file as UTF-8, whatever its compression and encoding."""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from arrowtok.errors import InputError
from arrowtok.io.filesystem import compression
from arrowtok.io.filesystem.listing import FileEntry
from arrowtok.io.filesystem.ranges import RangeReader
from arrowtok.util.messages import option

DEFAULT_MAX_EXPANSION = 200
EXPANSION_FLOOR = 64 << 20  # anything may expand to this much
HEAD_BYTES = 64 << 10
BLOCK_BYTES = 4_000_000  # with the rest of a row, still one job
REMOTE_BLOCK_BYTES = 8 << 20

_BOM_ENCODINGS = "utf-8-sig", "utf-16", "utf-32"  # a byte-order mark overrides the option
_COMPRESSED = re.compile(b"|".join(start.pattern for start in compression.MAGIC.values()))
_BARE_RETURN = re.compile(rb"[^\r\n]*+\r++[^\n]")  # ends the first line
# Bytes that cannot be decoded become invalid UTF-8, so that their row is reported like any other.
_KEEP_INVALID = "arrowtok-invalid"
codecs.register_error(_KEEP_INVALID, lambda error: ("\udfff", error.end))


class TextStream:
    """Decompresses and decodes a file. Positions count UTF-8 bytes after any byte-order mark."""

    def __init__(
        self,
        entry: FileEntry,
        file: pa.NativeFile,
        encoding: str | None,
        max_expansion: int | None,
        is_table: bool = False,
    ) -> None:
        self.entry, self._file, self._max_expansion = entry, file, max_expansion
        self.bytes_read = 0  # of the file as it is stored
        self.block_bytes = BLOCK_BYTES if entry.location.is_local else REMOTE_BLOCK_BYTES
        self._compression = compression.detect_codec(file)
        if self._compression == compression.LEGACY_LZ4:
            raise InputError(f"{entry} is in the legacy format of `lz4 -l`; compress it without -l")
        with self._open_content(0, HEAD_BYTES) as (_, content):
            head = content.read(HEAD_BYTES)
        self.is_short = len(head) < HEAD_BYTES  # the head is all there is
        detected = json.detect_encoding(head)
        name = detected if detected in _BOM_ENCODINGS else codecs.lookup(encoding or detected).name
        self.encoding = name.removesuffix("-sig")
        self._is_utf8 = self.encoding == "utf-8"
        self._bom_bytes = len(codecs.BOM_UTF8) if detected == "utf-8-sig" else 0
        self.head = head[self._bom_bytes :]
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
        """Yields the text from `position` to the end, in blocks of about `size` bytes."""
        size = size or self.block_bytes
        with self.open(position, size) as extend:
            while block := extend(b"", size):
                yield block

    @contextmanager
    def open(self, position: int, block_bytes: int) -> Iterator[Callable[[bytes, int], bytes]]:
        """Yields a function that reads on from `position`.

        It takes the unused end of its last result and a size, and returns that end followed by
        at least so many more bytes, or by fewer if the text ends there.
        """
        if self.is_short:
            self.bytes_read, head = self._file.size(), io.BytesIO(self.head[position:])
            yield lambda rest, size: rest + head.read()
            return
        with self._open_content(self._bom_bytes + position, block_bytes) as (source, content):
            text, expanded = io.TextIOWrapper(content, self.encoding, _KEEP_INVALID, newline=""), 0

            def read(size: int) -> bytes:
                block = content.read(size) if self._is_utf8 else _utf8(text.read(size))
                self.bytes_read = source.tell()
                return block if self._line_break == b"\n" else block.replace(b"\r", b"\n")

            def extend(rest: bytes, size: int) -> bytes:
                nonlocal expanded
                if self.is_seekable and self.entry.location.is_local:
                    source.seek(-len(rest), io.SEEK_CUR)  # a join would copy the new bytes again
                    return read(len(rest) + size)
                blocks = [rest] if rest else []
                while size > 0 and (block := read(min(size, block_bytes))):
                    blocks.append(block)
                    size, expanded = size - len(block), expanded + len(block)
                    check_expansion(self.entry, self.bytes_read, expanded, self._max_expansion)
                return b"".join(blocks)

            yield extend

    def length(self) -> int:
        """Returns the text's length, which is estimated unless the stream is seekable."""
        if self.is_seekable:
            return self._file.size() - self._bom_bytes
        length = 0
        for block in self.blocks():
            length += len(block)
            if self.bytes_read > 4 * self.block_bytes or length > 32 * self.block_bytes:
                break
        return length * self._file.size() // max(self.bytes_read, 1)

    @contextmanager
    def _open_content(self, offset: int, size: int) -> Iterator[tuple[Any, Any]]:
        """Yields the stored bytes and the decompressed ones, as two files with own positions."""
        source = RangeReader(
            self._file.read_at, self._file.size(), 0 if self._compression else offset
        )
        if not self._compression:
            yield source, source
            return
        stored = io.BufferedReader(source, HEAD_BYTES if self.entry.location.is_local else size)
        with compression.open_decompressed(stored, self._compression) as content:
            content.read(offset)
            yield stored, content


def is_plain_utf8(content: bytes) -> bool:
    """Whether a TextStream would give these bytes unchanged, and no line ends in a bare CR."""
    if _COMPRESSED.match(content) or json.detect_encoding(content) != "utf-8":
        return False
    return content.count(b"\r") == content.count(b"\r\n")


def check_expansion(
    entry: FileEntry,
    stored: int,
    expanded: int,
    max_expansion: int | None,
    floor: int = EXPANSION_FLOOR,
) -> None:
    """Raises if `stored` bytes expand to more than `floor`, and by more than the allowed ratio."""
    ratio = max_expansion or DEFAULT_MAX_EXPANSION
    if expanded > max(floor, stored * ratio):
        raise InputError(
            f"{entry} looks like a decompression bomb: {stored:,} bytes expand to {expanded:,}, "
            f"over {ratio} times as many; if that is expected, raise {option('max_expansion')}"
        )


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
