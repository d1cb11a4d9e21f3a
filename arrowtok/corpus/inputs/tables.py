"""What the formats that declare their columns have in common."""

from collections.abc import Callable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.corpus.inputs.batch import BATCH_BYTES, Batch, Place
from arrowtok.corpus.inputs.selection import Path
from arrowtok.corpus.inputs.source import (
    Chunk,
    Positions,
    Source,
    Survey,
    check_expansion,
    too_long,
)
from arrowtok.errors import InputError

# Columns of repeated values compress very well, so they get more room than text does.
EXPANSION_FLOOR = 512 << 20


class TableSource(Source):
    def _survey(self, schema: pa.Schema, rows: int | None = None) -> Survey:
        fields = []
        for name, (top, *nested) in self.selection.paths(self.entry, schema).items():
            field = schema.field(top)
            for key in nested:
                field = field.type.field(key).with_nullable(True)
            fields.append(field.with_name(name))
        columns = tuple((field.name, str(field.type)) for field in schema)
        return Survey(pa.schema(fields, schema.metadata), columns, rows)

    def _table_chunk(
        self,
        table: pa.Table,
        paths: Mapping[str, Path],
        positions: Positions,
        end: int,
        size: int,
        place: Callable[[int], Place],
    ) -> Chunk:
        def load(start: int, stop: int) -> Batch:
            rows = table.slice(start, stop - start)
            columns = {
                name: pc.struct_field(rows[top], nested) if nested else rows[top]
                for name, (top, *nested) in paths.items()
            }
            conformed = self.selection.conformed(self.entry, columns, stop - start)
            return Batch(conformed, lambda row: place(start + row))

        return Chunk(positions, end, size, load)

    def _check_size(
        self, where: str, rows: int | None, stored: int, size: int, has_defaults: bool = True
    ) -> None:
        """By what the file declares, before any of it is decompressed."""
        options = self.options
        if has_defaults or options.max_expansion:
            check_expansion(self.entry, stored, size, options, EXPANSION_FLOOR)
        is_long = rows and size > rows * options.row_limit + BATCH_BYTES
        if is_long and (has_defaults or options.max_row_bytes):
            raise InputError(f"{self.entry}: in {where}, a row is {too_long(options)}")
