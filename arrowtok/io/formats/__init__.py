"""The registry of file formats. A format is one module here, and one entry in FORMATS.

What the module defines depends on what the format is for:
- an input: a `Reader`;
- shards that are tables: a `Reader`, a `Writer`, and a `BlockReader` for random access;
- shards of flat ids, for trainers: a `Reader` and a `Writer`, from `flat_reader` and `flat_writer`.

The modules are imported on demand, so that the help can list the formats without them.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any, NamedTuple

from arrowtok.core.options.declaration import check_choice

if TYPE_CHECKING:
    import pyarrow as pa


class Format(NamedTuple):
    module: str
    reads: tuple[str, ...] = ()  # the suffixes of input files in this format
    writes: tuple[str, ...] = ()  # the suffix of each file of a shard
    magic: tuple[bytes, ...] = ()  # a file's first bytes, which override its name
    is_flat: bool = False  # its first file holds ids back to back, and its second is their index
    loss_mask: str = ""  # the suffix of an optional file with a byte for each id


FORMATS = {
    "parquet": Format("parquet", (".parquet", ".parq", ".pq"), (".parquet",), (b"PAR1",)),
    "arrow": Format(
        "arrow",
        (".arrow", ".arrows", ".feather", ".ipc"),
        (".arrow",),
        (b"ARROW1\0\0", b"\xff" * 4),
    ),
    "jsonl": Format("json", (".jsonl", ".ndjson", ".jsonlines")),
    "json": Format("json", (".json",)),
    "csv": Format("csv", (".csv",)),
    "tsv": Format("csv", (".tsv", ".tab")),
    "text": Format("text", (".txt", ".text", ".md")),
    "megatron": Format("megatron", writes=(".bin", ".idx"), is_flat=True),
    "bin": Format("bin", writes=(".bin", ".ends"), is_flat=True),
    "datatrove": Format(
        "datatrove",
        writes=(".ds", ".ds.index", ".ds.ends", ".ds.metadata"),
        is_flat=True,
        loss_mask=".ds.loss",
    ),
    "olmo": Format("olmo", writes=(".npy", ".csv.gz", ".npy.ends"), is_flat=True),
}
# The choices of the options that name a format.
CHOICES = {
    "input_format": [name for name, format in FORMATS.items() if format.reads],
    "format": [name for name, format in FORMATS.items() if format.writes],
}
# Every output format is one or the other.
FLAT_FORMATS = {name: FORMATS[name] for name in CHOICES["format"] if FORMATS[name].is_flat}
TABLE_FORMATS = {name: FORMATS[name] for name in CHOICES["format"] if name not in FLAT_FORMATS}

COMPRESSION_SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz", ".lz4")
LFS_POINTER = b"version https://git-lfs.github.com/spec/"  # stands in for a file of any format
MAGIC_BYTES = 64  # no format's magic is longer
_BY_SUFFIX = {suffix: name for name, format in FORMATS.items() for suffix in format.reads}


def load_module(name: str) -> Any:
    """Imports the module that implements a format."""
    return importlib.import_module(f"{__name__}.{FORMATS[name].module}")


def writer_class(name: str) -> Any:
    """Returns the Writer of an output format, and raises if there is no such format."""
    return load_module(check_choice("format", name, CHOICES["format"])).Writer


def is_mappable(name: str) -> bool:
    """Whether a local file in this output format can be memory-mapped, and so read row by row."""
    return name in FLAT_FORMATS or load_module(name).BlockReader.is_mappable


def detect_by_name(file_name: str) -> str | None:
    """Returns the input format that a file's suffix stands for, if any."""
    return _BY_SUFFIX.get(split_file_name(file_name)[1].lower())


def detect_by_content(file: "pa.NativeFile") -> str | None:
    """Returns the format whose magic bytes the file starts with, if any."""
    start = file.read_at(MAGIC_BYTES, 0) if file.size() else b""
    # Text may start with Parquet's letters. Parquet goes on with a page, or at least ends in them.
    if start[:4] == b"PAR1" and start[4:5] != b"\x15":
        return "parquet" if file.read_at(4, file.size() - 4) == b"PAR1" else None
    return next((name for name, format in FORMATS.items() if start.startswith(format.magic)), None)


def detect_table_format(file: "pa.NativeFile", file_name: str) -> str:
    """Returns the format of a file that must be a table. An unknown file is tried as Parquet."""
    name = detect_by_content(file) or detect_by_name(file_name)
    return name if name in TABLE_FORMATS else "parquet"


def is_compressed(file_name: str) -> bool:
    """Whether the name ends in a suffix of compression."""
    return file_name.lower().endswith(COMPRESSION_SUFFIXES)


def split_file_name(file_name: str) -> tuple[str, str, str]:
    """Splits a name into its stem, its format's suffix, and any of compression or of a number.

    For example, "a.jsonl.1.gz" gives ("a", ".jsonl", ".1.gz").
    """
    stem, outer = file_name, ""
    while (suffix := _suffix(stem)).lower() in COMPRESSION_SUFFIXES or suffix[1:].isdecimal():
        stem, outer = stem.removesuffix(suffix), suffix + outer
    return stem.removesuffix(suffix), suffix, outer


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1]  # noqa: PTH122 (pathlib's is slow)
