"""The file formats: a module for each, with its `Reader`, its `Writer` or both, and this registry.

The registry imports none of them until it is asked, so that help can list them at once.
"""

import importlib
import os
from typing import Any, NamedTuple

from arrowtok.core.options.declaration import one_of


class Format(NamedTuple):
    module: str
    reads: tuple[str, ...] = ()  # the endings of names that stand for it
    writes: tuple[str, ...] = ()  # the ending of each file of a shard
    magic: tuple[bytes, ...] = ()  # first bytes, which count for more than a name
    is_flat: bool = False  # its first file holds ids back to back, and its second is their index
    loss_mask: str = ""  # the ending of an optional file with a byte for each id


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
    "bin": Format("flat", writes=(".bin", ".ends"), is_flat=True),
    "datatrove": Format(
        "datatrove",
        writes=(".ds", ".ds.index", ".ds.ends", ".ds.metadata"),
        is_flat=True,
        loss_mask=".ds.loss",
    ),
    "olmo": Format("olmo", writes=(".npy", ".csv.gz", ".npy.ends"), is_flat=True),
}
COMPRESSED = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz", ".lz4")
LFS_POINTER = b"version https://git-lfs.github.com/spec/"  # stands in for a file of any format
_BY_ENDING = {ending: name for name, format in FORMATS.items() for ending in format.reads}
# What the options that name a format take.
CHOICES = {
    "input_format": [name for name, format in FORMATS.items() if format.reads],
    "format": [name for name, format in FORMATS.items() if format.writes],
}


def module_of(name: str) -> Any:
    return importlib.import_module(f"{__name__}.{FORMATS[name].module}")


def writer_class(name: str) -> Any:
    return module_of(one_of("format", name, CHOICES["format"])).Writer


def by_name(file_name: str) -> str | None:
    return _BY_ENDING.get(name_parts(file_name)[1].lower())


def is_compressed(file_name: str) -> bool:
    return file_name.lower().endswith(COMPRESSED)


def name_parts(file_name: str) -> tuple[str, str, str]:
    """The stem, the ending that may tell the format, and any of compression or of a number."""
    stem, outer = file_name, ""
    while (ending := _ending(stem)).lower() in COMPRESSED or ending[1:].isdecimal():
        stem, outer = stem.removesuffix(ending), ending + outer
    return stem.removesuffix(ending), ending, outer


def _ending(name: str) -> str:
    return os.path.splitext(name)[1]  # noqa: PTH122 (pathlib's is slow)
