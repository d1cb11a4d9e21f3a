"""Caches the tables that are built from a tokenizer, in the process and on disk.

On disk an entry is a pickle whose arrays lie outside it, aligned, so that they are used where they
are read. The entry's name holds the tokenizer's digest and a digest of all of arrowtok's sources,
so a stale entry is never found.
"""

import contextlib
import contextvars
import functools
import pickle
import struct
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from arrowtok.engine.engine import Engine
from arrowtok.errors import TokenizerError
from arrowtok.kernels.runtime.library import hash_sources
from arrowtok.loading import Source
from arrowtok.loading.spec import Spec
from arrowtok.util import disk_cache

Tables = TypeVar("Tables")

KEPT_IN_PROCESS = 16
KEPT_ON_DISK_BYTES = 1 << 30
_parse = contextvars.ContextVar[Callable[[Source], Spec]]("parse")
_ALIGNMENT = 64
_LENGTH = struct.Struct("<q")


@functools.cache
def _version() -> str:
    sources = hash_sources(Path(__file__).parents[1])
    return f"{sources}-{sys.implementation.cache_tag}-{np.__version__}"


def _serialize(tables: object) -> list[bytes | memoryview]:
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(tables, protocol=5, buffer_callback=buffers.append)
    parts: list[bytes | memoryview] = []
    for part in (memoryview(pickled), *(buffer.raw() for buffer in buffers)):
        header = _LENGTH.pack(len(part)).ljust(_ALIGNMENT, b"\0")
        parts += header, part, bytes(-len(part) % _ALIGNMENT)
    return parts


def _deserialize(stored: memoryview) -> Any:
    parts, position = [], 0
    while position < len(stored):
        (length,) = _LENGTH.unpack_from(stored, position)
        parts.append(stored[position + _ALIGNMENT : position + _ALIGNMENT + length])
        position += _ALIGNMENT + length + -length % _ALIGNMENT
    return pickle.loads(parts[0], buffers=parts[1:])


@contextlib.contextmanager
def parse_once() -> Iterator[None]:
    """Parses each tokenizer at most once inside the block, however many tables are built.

    A parsed tokenizer is too large to keep for longer.
    """
    token = _parse.set(functools.cache(Source.spec))
    try:
        yield
    finally:
        _parse.reset(token)


def load_tables(source: Source, build: Callable[[Spec], Tables]) -> Tables:
    """Returns `build(source.spec())`, from the cache if it is there. The result must pickle."""
    return _load_tables(source, build)


@functools.lru_cache(KEPT_IN_PROCESS)
def _load_tables(source: Source, build: Callable[[Spec], Any]) -> Any:
    name = f"tables/{source.digest[:32]}-{build.__module__}.{build.__qualname__}-{_version()}"
    if stored := disk_cache.read(name):
        return _deserialize(stored)
    tokenizer = _parse.get(Source.spec)(source)
    try:
        parts = _serialize(build(tokenizer))
    except TokenizerError as error:
        raise TokenizerError(f"{source.name}: {error}") from None
    disk_cache.write(name, parts)
    disk_cache.trim("tables", KEPT_ON_DISK_BYTES)
    return _deserialize(disk_cache.read(name) or memoryview(b"".join(parts)))


def load_engine(source: Source) -> Engine:
    """Returns the tokenizer's engine, from the cache if it is there."""
    return _load_tables(source, Engine)
