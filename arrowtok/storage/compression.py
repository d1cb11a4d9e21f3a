"""Decompresses a file of any number of streams, with any padding of zeros between them.

Arrow refuses padding, empty streams and long Zstandard windows. `lzma.open` and `bz2.open` pass
over a damaged stream after the first, and over all that follows.
"""

import bz2
import io
import itertools
import lzma
import re
import sys
from collections.abc import Callable
from typing import Any

import pyarrow as pa
from isal import igzip_lib

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STARTS = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    "bz2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P)"),
    "lz4": re.compile(rb"\x04\x22\x4d\x18"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
}
STEP_BYTES = 64 << 10  # of the stored file
_WINDOW = zstd.DecompressionParameter.window_log_max
_DECODERS: dict[str, Callable[[], Any]] = {
    "gzip": lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP),
    "zstd": lambda: zstd.ZstdDecompressor(options={_WINDOW: _WINDOW.bounds()[1]}),
    "bz2": bz2.BZ2Decompressor,
    "xz": lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ),
}
_DAMAGE: Any = lzma.LZMAError, zstd.ZstdError, igzip_lib.IsalError


def decompressed(stored: Any, codec: str) -> Any:
    """A file to read. Damage raises OSError."""
    if codec not in _DECODERS:
        return pa.CompressedInputStream(stored, codec)
    return _Streams(stored, _DECODERS[codec])


class _Streams(io.RawIOBase):
    def __init__(self, stored: Any, new_decoder: Callable[[], Any]) -> None:
        self._blocks = iter(lambda: stored.read(STEP_BYTES), b"")
        self._new_decoder, self._decoder = new_decoder, new_decoder()

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        """Only the end of the file makes it short."""
        blocks = []
        while size and (data := self._input()) is not None:
            try:
                blocks.append(self._decoder.decompress(data, size))
            except _DAMAGE as error:
                raise OSError(str(error)) from None
            size -= len(blocks[-1])
        return b"".join(blocks)

    def _input(self) -> bytes | None:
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
