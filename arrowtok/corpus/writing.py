"""Writes one Parquet file, with an encoding that suits token ids."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from arrowtok.corpus.atomic import atomic_file, check_target
from arrowtok.corpus.failures import quoted, storage_errors
from arrowtok.corpus.reading import Input
from arrowtok.errors import InputError


@dataclass(frozen=True)
class Output:
    path: Path
    overwrite: bool = False
    plain: bool = False  # only encodings that every Parquet reader knows

    def check(self, inputs: Collection[Input]) -> None:
        if self.path.suffix.lower() != ".parquet":
            raise InputError(
                f"cannot write {quoted(self.path)}: the output must be one file, "
                "with a name that ends in .parquet"
            )
        check_target(self.path, (source.path for source in inputs), self.overwrite)

    @contextmanager
    def writer(
        self, schema: pa.Schema, token_columns: Collection[str]
    ) -> Iterator[pq.ParquetWriter]:
        """`token_columns` hold a number or two for each token."""
        with (
            storage_errors(f"write {quoted(self.path)}", "Parquet cannot store this data"),
            atomic_file(self.path, self.overwrite) as draft,
            pa.OSFile(os.fsencode(draft), "wb") as sink,
        ):
            writer = pq.ParquetWriter(sink, schema, **self._settings(schema, token_columns))
            try:
                yield writer
                writer.close()
            finally:
                # After a failure the first error is the one to report, and the draft is dropped.
                with suppress(OSError, pa.ArrowException):
                    writer.close()
                writer.is_open = False  # or its finalizer tries again

    def _settings(self, schema: pa.Schema, token_columns: Collection[str]) -> dict[str, Any]:
        # Dictionaries and statistics take most of the time of writing ids, and serve no reader.
        # Split into byte planes, the ids' high bytes are nearly constant and compress quickly.
        tokens = _leaves([field for field in schema if field.name in token_columns])
        others = _leaves([field for field in schema if field.name not in token_columns])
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
