"""The content of a text file as UTF-8, whatever its compression and encoding."""

import codecs
import io
import lzma
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from arrowtok.corpus.inputs.listing import Entry
from arrowtok.corpus.inputs.options import ReadOptions
from arrowtok.corpus.inputs.source import check_expansion
from arrowtok.errors import InputError

HEAD_BYTES = 64 << 10
BLOCK_BYTES = 1 << 20
REMOTE_BLOCK_BYTES = 8 << 20

_COMPRESSIONS = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    "bz2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P)"),
    "lz4": re.compile(rb"\x04\x22\x4d\x18"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_BARE_RETURN = re.compile(rb"[^\r\n]*+\r++[^\n]")  # ends the first line
# Bytes that cannot be decoded become invalid UTF-8, so that their row is reported like any other.
_KEEP_INVALID = "arrowtok-invalid"
codecs.register_error(_KEEP_INVALID, lambda error: ("\udfff", error.end))


class Stream:
    """Positions count the bytes of UTF-8 that follow any byte-order mark."""

    def __init__(
        self,
        entry: Entry,
        file: pa.NativeFile,
        options: ReadOptions,
        start: bytes,
        is_table: bool = False,
    ) -> None:
        """`start` is the first few bytes of the file."""
        self.entry, self.file, self.options = entry, file, options
        self.stored = 0  # how far the file has been read
        self._compression = next((n for n, m in _COMPRESSIONS.items() if m.match(start)), None)
        self._block_bytes = BLOCK_BYTES if entry.location.is_local else REMOTE_BLOCK_BYTES
        head = next(self._stored_blocks(0, HEAD_BYTES), b"")
        mark = next((mark for mark in _MARKS if head.startswith(mark)), b"")
        self._mark_bytes = len(mark)
        self.encoding = _MARKS.get(mark) or codecs.lookup(options.encoding or "utf-8").name
        self._is_utf8 = self.encoding in ("utf-8", "utf-8-sig")
        self.is_short = len(head) < HEAD_BYTES  # the head is all there is
        self._has_bare_returns = False
        self.head = b"".join(self._decoded(iter([head[len(mark) :]]), self.is_short))
        # Old Mac programs, Excel among them, end lines with a carriage return alone.
        # The cells of such a table may still hold line feeds.
        if _BARE_RETURN.match(self.head) and (is_table or b"\n" not in self.head):
            self._has_bare_returns, self.head = True, self.head.replace(b"\r", b"\n")
        if self._is_utf8 and not options.encoding:
            self._refuse_wide_characters()

    @property
    def is_seekable(self) -> bool:
        return self._is_utf8 and not self._compression

    def blocks(self, position: int = 0, size: int | None = None) -> Iterator[bytes]:
        if self.is_short:
            self.stored = self.file.size()
            return iter([self.head[position:]])
        stored = self._stored_blocks(self._mark_bytes + position, size or self._block_bytes)
        return self._decoded(stored, True)

    def length(self) -> int:
        """Estimated from the first blocks, unless the stream is seekable."""
        if self.is_seekable:
            return self.file.size() - self._mark_bytes
        length = 0
        for block in self.blocks():
            length += len(block)
            if self.stored > 4 * self._block_bytes or length > 32 * self._block_bytes:
                break
        return length * self.file.size() // max(self.stored, 1)

    def _stored_blocks(self, offset: int, size: int) -> Iterator[bytes]:
        if not self._compression:
            while block := _read(self.file, size, offset):
                self.stored = offset = offset + len(block)
                yield block
            return
        source = io.BufferedReader(
            _View(self.file), HEAD_BYTES if self.entry.location.is_local else size
        )
        codec = self._compression
        try:
            with (
                lzma.open(source)
                if codec == "xz"
                else pa.CompressedInputStream(source, codec) as content
            ):
                expanded = len(content.read(offset))
                while block := content.read(size):
                    self.stored, expanded = source.tell(), expanded + len(block)
                    check_expansion(self.entry, self.stored, expanded, self.options)
                    if codec == "xz" and not content.peek(1) and source.read(size).strip(b"\0"):
                        raise OSError("its later streams cannot be read")  # lzma passes over them
                    yield block
        except (EOFError, lzma.LZMAError) as error:
            raise OSError(str(error)) from None

    def _decoded(self, blocks: Iterator[bytes], is_whole: bool) -> Iterator[bytes]:
        decoder = codecs.getincrementaldecoder(self.encoding)(_KEEP_INVALID)
        for block in blocks:
            if not self._is_utf8:
                block = decoder.decode(block).encode(errors="surrogatepass")
            yield block.replace(b"\r", b"\n") if self._has_bare_returns else block
        if is_whole and (rest := decoder.decode(b"", final=True)):
            yield rest.encode(errors="surrogatepass")

    def _refuse_wide_characters(self) -> None:
        """UTF-16 with no mark can be valid UTF-8, with a zero beside each letter."""
        start = self.head[:1024]
        odd, even = start[1::2].count(0), start[::2].count(0)
        if max(odd, even) > max(len(start) // 16, 1, 4 * min(odd, even)):
            raise InputError(
                f"{self.entry} looks like UTF-16 with no byte-order mark; "
                f"pass encoding=utf-16-{'le' if odd > even else 'be'}, or encoding=utf-8 if not"
            )


class _View(io.RawIOBase):
    """A view of a file with a position of its own. Closing it leaves the file open."""

    def __init__(self, file: pa.NativeFile) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        block = _read(self._file, len(buffer), self._position)
        buffer[: len(block)] = block
        self._position += len(block)
        return len(block)


def _read(file: pa.NativeFile, size: int, offset: int) -> bytes:
    """Only the end of the file may make a block short."""
    size = max(min(size, file.size() - offset), 0)
    block = file.read_at(size, offset) if size else b""
    if len(block) != size:
        raise OSError(f"{len(block):,} bytes came of the {size:,} at byte {offset:,}")
    return block
