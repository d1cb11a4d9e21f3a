"""What a format must offer for shards to be written in it, and the two formats for tables."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from arrowtok.corpus.conversion import stored_ids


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


@dataclass(frozen=True)
class Parquet:
    """With an encoding that suits token ids."""

    token_columns: tuple[str, ...] = ()  # they hold a number or two for each token
    plain: bool = False  # only encodings that every Parquet reader knows
    suffixes = (".parquet",)

    @property
    def settings(self) -> dict[str, Any]:
        return {"parquet_encoding": "plain" if self.plain else "fast"}

    @contextmanager
    def writer(self, sinks: Sequence[BinaryIO], schema: pa.Schema) -> Iterator[TableWriter]:
        writer = pq.ParquetWriter(sinks[0], schema, **self._encodings(schema))
        try:
            yield writer
            writer.close()
        finally:
            # After a failure the first error is the one to report, and the draft is dropped.
            with suppress(OSError, pa.ArrowException):
                writer.close()
            writer.is_open = False  # or its finalizer tries again

    def count(self, files: Sequence[pa.NativeFile]) -> tuple[int, int]:
        file = pq.ParquetFile(files[0])
        groups = (file.read_row_group(i, ["input_ids"]) for i in range(file.num_row_groups))
        return file.metadata.num_rows, sum(map(stored_ids, groups))

    def _encodings(self, schema: pa.Schema) -> dict[str, Any]:
        # Dictionaries and statistics take most of the time of writing ids, and serve no reader.
        # Split into byte planes, the ids' high bytes are nearly constant and compress quickly.
        tokens = _leaves([field for field in schema if field.name in self.token_columns])
        others = _leaves([field for field in schema if field.name not in self.token_columns])
        token_codec = "snappy" if self.plain else "lz4"
        return {
            "use_dictionary": others,
            "write_statistics": others,
            "use_byte_stream_split": False if self.plain else tokens,
            "compression": dict.fromkeys(others, "snappy") | dict.fromkeys(tokens, token_codec),
            "data_page_version": "1.0",
        }


def _leaves(fields: list[pa.Field]) -> list[str]:
    """The writer's names for these columns, such as input_ids.list.element."""
    footers: list[pq.FileMetaData] = []
    pq.ParquetWriter(pa.MockOutputStream(), pa.schema(fields), metadata_collector=footers).close()
    return [column.path for column in footers[0].schema]


class Arrow:
    """Arrow's IPC file format, uncompressed so that it can be mapped into memory."""

    suffixes = (".arrow",)

    @property
    def settings(self) -> dict[str, Any]:
        return {}

    @contextmanager
    def writer(self, sinks: Sequence[BinaryIO], schema: pa.Schema) -> Iterator[TableWriter]:
        # The format allows a column one dictionary, and each batch of the input has its own.
        stored = pa.schema(map(_spelled_out, schema), schema.metadata)
        writer = pa.ipc.new_file(sinks[0], stored)
        yield _Casting(writer, stored)
        writer.close()

    def count(self, files: Sequence[pa.NativeFile]) -> tuple[int, int]:
        file = pa.ipc.open_file(files[0])
        batches = map(file.get_batch, range(file.num_record_batches))
        sizes = [(len(batch), stored_ids(batch)) for batch in batches]
        return sum(rows for rows, _ in sizes), sum(ids for _, ids in sizes)


@dataclass(frozen=True)
class _Casting:
    writer: TableWriter
    schema: pa.Schema

    def write_table(self, table: pa.Table) -> None:
        self.writer.write_table(table if table.schema == self.schema else table.cast(self.schema))


def _spelled_out(field: pa.Field) -> pa.Field:
    """The field with its dictionaries, at any depth, replaced by their values."""
    kind = field.type
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    elif pa.types.is_struct(kind):
        kind = pa.struct(map(_spelled_out, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(_spelled_out(kind.key_field), _spelled_out(kind.item_field))
    elif pa.types.is_large_list(kind):
        kind = pa.large_list(_spelled_out(kind.value_field))
    elif pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        kind = pa.list_(_spelled_out(kind.value_field), getattr(kind, "list_size", -1))
    return field.with_type(kind)
