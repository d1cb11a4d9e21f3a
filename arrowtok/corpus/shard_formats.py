"""What a format must offer for shards to be written in it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, BinaryIO, Protocol

import pyarrow as pa


class TableWriter(Protocol):
    def write_table(self, table: pa.Table) -> None: ...


class ShardFormat(Protocol):
    """It is pickled for workers. The same tables must always give the same bytes."""

    @property
    def suffixes(self) -> tuple[str, ...]:
        """One for each file of a shard, such as (".bin", ".idx")."""

    @property
    def settings(self) -> dict[str, Any]:
        """JSON for the manifest: all that decides the bytes."""

    def writer(
        self, sinks: Sequence[BinaryIO], schema: pa.Schema
    ) -> AbstractContextManager[TableWriter]:
        """`sinks` has an empty, seekable file for each suffix, which the caller closes."""

    def count(self, files: Sequence[pa.NativeFile]) -> tuple[int, int]:
        """The rows and the stored ids of a shard, given an open file for each suffix."""
