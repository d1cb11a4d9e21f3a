"""Everything that a run is to do, settled before it writes anything."""

import functools
import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec
import pyarrow as pa

from arrowtok.corpus.conversion import Converter
from arrowtok.corpus.inputs import File, ReadOptions, Task
from arrowtok.corpus.inputs.unifying import agreed_metadata
from arrowtok.corpus.job import Job
from arrowtok.corpus.manifest import Plan
from arrowtok.corpus.record import Record
from arrowtok.corpus.shard_formats import Arrow, Parquet, ShardFormat
from arrowtok.corpus.sifting import OnError
from arrowtok.corpus.storage import Location
from arrowtok.errors import InputError

# Unless the user gives a size, it depends on the inputs alone, so that any machine plans alike.
USUAL_TASKS = 64
LEAST_TASK_BYTES = 16 << 20
MOST_TASK_BYTES = 256 << 20


class Inputs(Protocol):
    """A Corpus, or a trainer's files that are read as one."""

    schema: pa.Schema
    rows: int | None
    size: int
    locations: list[Location]

    @property
    def files(self) -> list[File]: ...

    def plan(self, task_bytes: int) -> list[Task]: ...


@dataclass(frozen=True)
class Order:
    corpus: Inputs
    job: Job
    format_name: str
    format: ShardFormat
    schema: pa.Schema  # of the output
    record: Record
    settings: dict[str, Any]  # that decide the output, besides those of the record and the format
    shard_bytes: int | None = None
    holds_ids: bool = True

    @functools.cached_property
    def tasks(self) -> list[Task]:
        return self.corpus.plan(self.task_bytes)

    @property
    def task_bytes(self) -> int:
        return self.shard_bytes or usual_task_bytes(self.corpus)

    @property
    def columns(self) -> dict[str, str]:
        return {f.name: f"{f.type}{'' if f.nullable else ' not null'}" for f in self.schema}

    def labelled_schema(self, record: Record) -> pa.Schema:
        if not self.holds_ids:
            return self.schema
        return self.schema.with_metadata((self.schema.metadata or {}) | record.as_metadata())

    def plan(self) -> Plan:
        options = self.record.options | self.settings | {"shard_bytes": self.shard_bytes}
        return Plan(
            tokenizer=self.record.tokenizer,
            tokenizer_hash=self.record.tokenizer_hash,
            format=self.format_name,
            format_settings=self.format.settings,
            options=json.loads(json.dumps(options)),  # as a stored plan has them
            columns=self.columns,
            inputs=self.corpus.files,
            task_bytes=self.task_bytes,
            tasks=self.tasks,
        ).identified()


def usual_task_bytes(corpus: Inputs) -> int:
    return min(max(corpus.size // USUAL_TASKS, LEAST_TASK_BYTES), MOST_TASK_BYTES)


def reading_settings(reading: ReadOptions, on_error: OnError) -> dict[str, Any]:
    """Those that are not the default. A limit that can only end a run may change between runs."""
    usual, given = msgspec.structs.asdict(ReadOptions()), msgspec.structs.asdict(reading)
    free = {"max_expansion", "max_row_bytes"} if on_error == "fail" else {"max_expansion"}
    changed = {name: value for name, value in given.items() if value != usual[name]}
    if not changed.pop("quoting", True):  # a plan takes a missing option for a false one
        changed["no_quoting"] = True
    return {"on_error": on_error} | {k: value for k, value in changed.items() if k not in free}


def table_format(name: str, schema: pa.Schema, made: Collection[str], plain: bool) -> ShardFormat:
    if name == "arrow":
        return Arrow()
    lists = (field.name for field in schema if pa.types.is_nested(field.type))
    return Parquet(tuple(name for name in lists if name in made), plain)


def no_rows(schema: pa.Schema) -> pa.Table:
    """Unlike `schema.empty_table()`, it works for every type."""
    return pa.Table.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def added_fields(corpus: Inputs, converter: Converter) -> list[pa.Field]:
    """Converts a table of no rows, which also finds bad options before the slow work."""
    empty = no_rows(pa.schema(map(corpus.schema.field, converter.columns)))
    schema = converter.convert(empty, 0).table.schema
    return [field for field in schema if field not in list(empty.schema)]


def converted_schema(
    corpus: Inputs, left_out: Collection[str], added: list[pa.Field], nullable: bool
) -> pa.Schema:
    """The columns that pass through, and then the new ones."""
    passing = [field for field in corpus.schema if field.name not in left_out]
    for name in {field.name for field in added} & {field.name for field in passing}:
        raise InputError(
            f"the input already has a column {name!r}; to replace it, pass remove_columns={name!r}"
        )
    fields = [field.with_nullable(nullable or field.nullable) for field in passing + added]
    return pa.schema(fields, agreed_metadata([field.name for field in passing], [corpus.schema]))
