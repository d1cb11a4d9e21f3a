"""Tells a file's format from its first bytes and its name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyarrow as pa

from arrowtok.corpus.failures import storage_errors
from arrowtok.corpus.inputs.delimited import DelimitedSource
from arrowtok.corpus.inputs.ipc import IpcSource
from arrowtok.corpus.inputs.json_rows import JsonSource
from arrowtok.corpus.inputs.listing import Entry
from arrowtok.corpus.inputs.options import FORMATS, ReadOptions
from arrowtok.corpus.inputs.parquet import ParquetSource
from arrowtok.corpus.inputs.plain import PlainSource
from arrowtok.corpus.inputs.selection import Selection
from arrowtok.corpus.inputs.source import Source
from arrowtok.corpus.inputs.streams import Stream
from arrowtok.errors import InputError

SUFFIXES = {
    **dict.fromkeys(["parquet", "parq", "pq"], "parquet"),
    **dict.fromkeys(["arrow", "arrows", "feather", "ipc"], "arrow"),
    **dict.fromkeys(["jsonl", "ndjson", "jsonlines"], "jsonl"),
    **dict.fromkeys(["txt", "text", "md"], "text"),
    **dict.fromkeys(["tsv", "tab"], "tsv"),
    "json": "json",
    "csv": "csv",
}
COMPRESSED_SUFFIXES = ("gz", "gzip", "zst", "zstd", "bz2", "xz", "lz4")
_MAGIC = {b"PAR1": "parquet", b"ARROW1\0\0": "arrow", b"\xff\xff\xff\xff": "arrow"}
_TABLES = {"parquet": (ParquetSource, "a Parquet"), "arrow": (IpcSource, "an Arrow")}
_TEXTS: dict[str, Callable[[Stream, str, Selection], Source]] = {
    "jsonl": JsonSource,
    "json": JsonSource,
    "csv": DelimitedSource,
    "tsv": DelimitedSource,
    "text": PlainSource,
}
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class UnknownFormatError(InputError):
    """Neither the name nor the content tells what the file is."""


@contextmanager
def opened(entry: Entry, options: ReadOptions, selection: Selection) -> Iterator[Source]:
    """Whatever goes wrong within is given the name of the file."""
    with storage_errors(f"read {entry}"), entry.location.open() as file:
        start = file.read_at(len(_LFS_POINTER), 0) if file.size() else b""
        if start == _LFS_POINTER:
            raise InputError(f"{entry} is only a Git LFS pointer; fetch it with: git lfs pull")
        kind = options.input_format or _by_content(file, start) or format_by_name(entry)
        if kind in _TABLES:
            source, name = _TABLES[kind]
            advice = f"it is not {name} file, or is cut off or damaged"
            with storage_errors(f"read {entry}", advice):
                yield source(entry, file, options, selection)
            return
        with storage_errors(f"read {entry}", "it is cut off or damaged"):
            stream = Stream(entry, file, options, start, is_table=kind in ("csv", "tsv"))
            if kind is None and not stream.head.lstrip(b"[ \t\r\n").startswith((b'{"', b"{\n")):
                raise UnknownFormatError(
                    f"cannot tell the format of {entry}; "
                    f"name it with input_format= from: {', '.join(FORMATS)}"
                )
            yield _TEXTS[kind or "json"](stream, kind or "json", selection)


def _by_content(file: pa.NativeFile, start: bytes) -> str | None:
    kind = next((kind for magic, kind in _MAGIC.items() if start.startswith(magic)), None)
    # Text may begin with these letters. Parquet goes on with a page, or at least ends with them.
    is_doubtful = kind == "parquet" and not start.startswith(b"PAR1\x15")
    if is_doubtful and file.read_at(4, file.size() - 4) != b"PAR1":
        return None
    return kind


def format_by_name(entry: Entry) -> str | None:
    _, *suffixes = entry.location.name.lower().split(".")
    if suffixes and suffixes[-1] in COMPRESSED_SUFFIXES:
        suffixes.pop()
    return SUFFIXES.get(suffixes[-1]) if suffixes else None
