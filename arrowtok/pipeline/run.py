"""All that a run is to do, settled before it writes anything, and how it fills a file."""

import functools
import json
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, BinaryIO, Protocol, Self

import msgspec
import pyarrow as pa

from arrowtok.core.columns.tables import IDS, SOURCE_ROW, no_rows, stored_ids
from arrowtok.core.jobs.threads import running_ahead, share_of_turns, turn
from arrowtok.core.options.groups import Options, ReadOptions
from arrowtok.core.options.values import ids_column, select, truncation_strategy, updated
from arrowtok.errors import ArrowtokError, InputError
from arrowtok.io import formats
from arrowtok.io.formats.base import BaseWriter, Batch
from arrowtok.io.formats.schemas import agreed_metadata
from arrowtok.io.inputs.corpus import Inputs
from arrowtok.io.tasks import Task
from arrowtok.kernels.arrays import Int64s
from arrowtok.pipeline.conversions import Chunking, Conversion, Decoding
from arrowtok.pipeline.rows import RowRange, Rows, Sifted, sift
from arrowtok.shards.manifest import RULES, Plan
from arrowtok.shards.metadata import Record, TokenizerChoice
from arrowtok.shards.origins import Origins, Trail
from arrowtok.shards.summary import Report, Totals
from arrowtok.transforms.packing.stream import packed
from arrowtok.transforms.packing.tables import Packing, token_counts

# Unless the user gives a size, it depends on the inputs alone, so that any machine plans alike.
USUAL_TASKS = 64
LEAST_TASK_BYTES = 16 << 20
MOST_TASK_BYTES = 256 << 20


class RowSource(Protocol):
    """Where a run's rows come from: files, or a mixture of finished outputs."""

    @property
    def size(self) -> int: ...
    @property
    def rows(self) -> int | None: ...
    @property
    def counts(self) -> Counter[str]: ...
    def described(self) -> dict[str, Any]: ...
    def plan(self, task_bytes: int) -> list[Task]: ...
    def whole(self) -> Task: ...
    def batches(self, task: Task, added_row_bytes: int) -> Generator[Batch, None, None]: ...
    def require_unchanged(self, task: Task) -> None: ...
    def origins(self, numbers: Int64s, first: int) -> Origins: ...


@dataclass(frozen=True)
class Run:
    """Workers get its pickle."""

    inputs: RowSource
    conversion: Conversion
    converted: pa.Schema  # of the rows, before any packing
    passing: list[str]  # those of its columns that come from the inputs
    made: list[str]  # the conversion's own columns, whether or not they are written
    packing: Packing | None
    writer: BaseWriter
    record: Record

    @classmethod
    def of(cls, inputs: Inputs, conversion: Conversion, tokenizer: TokenizerChoice) -> Self:
        run = cls.of_rows(inputs, conversion, tokenizer, writes=inputs.selection.passing)
        if not run.passing:
            inputs.read_only_wanted()
        return run

    @classmethod
    def of_rows(
        cls,
        inputs: RowSource,
        conversion: Conversion,
        tokenizer: TokenizerChoice,
        writes: bool = True,
    ) -> Self:
        options, record, packing = conversion.options, conversion.record(tokenizer), None
        if options["pack"]:
            packing = Packing(options["pack"], options["pack_strategy"])
            strategy = options["pack_strategy"] or _default_strategy(conversion)
            record.options.update(pack=packing.length, pack_strategy=strategy)
            # If truncation was asked for, a conversation is cut to fit instead of being refused.
            if strategy is None and truncation_strategy(options) != "do_not_truncate":
                conversion = replace(
                    conversion, options=(options | {"max_length": options["pack"]})
                )
        writer = formats.writer_class(options["format"]).of(options, conversion.vocab_size)
        # Converting no rows also finds bad options, before the slow work.
        made = conversion.made(no_rows(pa.schema(map(conversion.schema.field, conversion.columns))))
        schema, passing = _columns(conversion, made) if writes else (pa.schema([]), [])
        names = [field.name for field in made]
        return cls(inputs, conversion, schema, passing, names, packing, writer, record)

    @property
    def options(self) -> Options:
        return self.conversion.options

    @property
    def schema(self) -> pa.Schema:
        """Of the output. One of ids says how it was made."""
        schema = self.packing.schema(self.converted) if self.packing else self.converted
        if isinstance(self.conversion, Decoding | Chunking):
            return schema
        return schema.with_metadata((schema.metadata or {}) | self.record.as_metadata())

    @property
    def columns(self) -> dict[str, str]:
        return {f.name: f"{f.type}{'' if f.nullable else ' not null'}" for f in self.schema}

    @property
    def task_bytes(self) -> int:
        usual = min(max(self.inputs.size // USUAL_TASKS, LEAST_TASK_BYTES), MOST_TASK_BYTES)
        return self.options["shard_bytes"] or usual

    def plan(self) -> Plan:
        options = self.options
        own = {
            "keep_text": options["keep_text"],
            "remove_columns": sorted(set(options["remove_columns"])),
        }
        if isinstance(self.conversion, Decoding):
            own = {"dtype": options["dtype"]}
        settings = self.record.options | own | _reading_settings(options)
        return Plan(
            tokenizer=self.record.tokenizer,
            tokenizer_hash=self.record.tokenizer_hash,
            tokenizer_identity=self.record.tokenizer_identity,
            eos_token_id=self.record.eos_token_id,
            rules=RULES,
            input_counts=dict(sorted(self.inputs.counts.items())),
            format=options["format"],
            format_settings=vars(self.writer),
            options=json.loads(json.dumps(settings | {"shard_bytes": options["shard_bytes"]})),
            columns=self.columns,
            task_bytes=self.task_bytes,
            tasks=self.inputs.plan(self.task_bytes),
            **self.inputs.described(),
        ).identified()

    def with_options(self, **values: Any) -> Self:
        conversion = replace(self.conversion, options=updated(self.options, values))
        return replace(self, conversion=conversion)

    def numbered(self, tasks: list[Task]) -> list[Task]:
        """With `first_row` if the output needs it. Inputs that do not state their rows are read."""
        if not self.conversion.numbers_rows or tasks[0].first_row is not None:
            return tasks

        def count(task: Task) -> int:
            with self.rows(task) as rows:
                count = sum(taken.rows for taken in rows.take())
                rows.settled()
                return count

        firsts = accumulate(map(count, tasks[:-1]), initial=0)
        return [Task(t.parts, t.size, first) for t, first in zip(tasks, firsts, strict=True)]

    @contextmanager
    def rows(self, task: Task | None) -> Iterator[Rows]:
        added_row_bytes = self.conversion.added_row_bytes
        task = task or self.inputs.whole()
        confirm = functools.partial(self.inputs.require_unchanged, task)
        with closing(self.inputs.batches(task, added_row_bytes)) as batches:
            try:
                yield Rows(batches, task.first_row or 0, added_row_bytes, confirm)
            except ArrowtokError:
                confirm()  # a file that changes looks damaged
                raise

    def convert(self, rows: RowRange) -> Sifted:
        share = share_of_turns()
        run = self.with_options(n_jobs=share) if share > 1 and self.options["n_jobs"] == 1 else self
        can_skip = isinstance(self.inputs, Inputs)  # a mixture takes no on_error
        return sift(rows, run.conversion, self.converted, self._misfits, can_skip)

    def _misfits(self, table: pa.Table) -> dict[int, str]:
        return self.packing.misfits(table, self.made, "pack_strategy") if self.packing else {}

    def write(
        self,
        rows: Iterator[RowRange],
        sinks: Sequence[BinaryIO],
        open_rejected: Callable[[], BinaryIO],
        report: Report,
        overlaps: bool,
        trail: Trail | None = None,
    ) -> Totals:
        """Reads, converts, packs and writes. If it `overlaps`, the first two take a thread each.

        `open_rejected` is called at the first bad row.
        """
        totals, follows, trail = Totals(), trail is not None, trail or Trail()

        def recorded(results: Iterator[Sifted]) -> Iterator[pa.Table]:
            rejected = None
            for table, done, rejections, numbers in results:
                if follows:
                    trail.numbers += numbers
                    trail.lengths += [token_counts(table)] if self.packing else []
                for rejection in rejections:
                    rejected = rejected or open_rejected()
                    fields = msgspec.to_builtins(rejection.place) | {"problem": rejection.problem}
                    rejected.write(json.dumps(fields).encode() + b"\n")
                done.rows_written = 0  # rows are counted as they are written, after packing
                totals.add(done)
                report(done)
                yield table

        def counted(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
            for table in filter(len, tables):  # `datasets` cannot read past an empty row group
                totals.add(
                    Totals(rows_written=len(table), ids=stored_ids(table, ids_column(self.options)))
                )
                yield table

        ahead: Any = running_ahead if overlaps else nullcontext
        with turn(), ExitStack() as threads:
            read = threads.enter_context(ahead(rows))
            tables = recorded(threads.enter_context(ahead(map(self.convert, read))))
            if self.packing:
                tables = packed(tables, self.packing, totals.counts, trail.pieces)
            schema = self.schema
            self.writer.write(counted(tables), sinks, schema, {*schema.names} - {*self.passing})
        return totals


def _reading_settings(options: Options) -> dict[str, Any]:
    """Those that are not the default. A limit that can only end a run may change between runs."""
    free = (
        {"max_expansion", "max_row_bytes"} if options["on_error"] == "fail" else {"max_expansion"}
    )
    given = select(options, ReadOptions)
    del given["split"], given["config"]  # the inputs show what they chose
    given["no_quoting"] = given.pop("quoting") is False or None  # a missing one counts as false
    changed = {name: v for name, v in given.items() if v is not None and name not in free}
    return {"on_error": options["on_error"]} | changed


def _default_strategy(conversion: Conversion) -> str | None:
    """The strategy whose rows the default gives, for the plan. None if it may refuse a row."""
    options = conversion.options
    if truncation_strategy(options) != "do_not_truncate":
        usual = conversion.encoder.pipeline.settings.model_max_length
        limit = usual if options["max_length"] is None else options["max_length"]
        if limit is not None and limit <= options["pack"]:  # every row fits
            return "bfd"
    return None if conversion.has_labels else "bfd_split"


def _columns(conversion: Conversion, made: list[pa.Field]) -> tuple[pa.Schema, list[str]]:
    """The columns that pass through and then the new ones, and the names of the former."""
    options, schema = conversion.options, conversion.schema
    left_out = [*options["remove_columns"], *([] if options["keep_text"] else conversion.columns)]
    left_out += conversion.filter.nested if conversion.filter else ()
    passing = [name for name in schema.names if name not in left_out]
    for name in {field.name for field in made}.intersection(passing):
        raise InputError(
            f"the input already has a column {name!r}; to replace it, pass remove_columns={name!r}"
        )
    kept = written_columns(options, passing, [field.name for field in made])
    passing = [name for name in passing if name in kept]
    fields = [*map(schema.field, passing), *(field for field in made if field.name in kept)]
    fields = [
        field.with_nullable(field.nullable or options["on_error"] == "null") for field in fields
    ]
    return pa.schema(fields, agreed_metadata(passing, [schema])), passing


def written_columns(options: Options, passing: list[str], made: list[str]) -> list[str]:
    """Packed rows and trainers' files hold only tokens. To lose a new column must be agreed to."""
    format, holds_only_ids = options["format"], formats.writer_class(options["format"]).id_types
    if not holds_only_ids and not options["pack"]:
        return [*passing, *made]
    kept = [name for name in made if name != SOURCE_ROW]
    if not holds_only_ids:
        return kept
    if (extra := [name for name in kept if name != IDS]) and not options["ids_only"]:
        raise InputError(
            f"format={format} holds only {IDS}, so {', '.join(map(repr, extra))} would be "
            "lost; pass format=parquet to keep all, or ids_only=True to write the ids alone"
        )
    return [IDS]
