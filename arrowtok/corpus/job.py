"""What is done with the rows of a corpus, wherever they are written."""

import json
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple, Protocol

import msgspec
import pyarrow as pa

from arrowtok.corpus.conversion import Converter, Report, Totals, stored_ids
from arrowtok.corpus.inputs import Batch, Rejection, Task
from arrowtok.corpus.overlap import running_ahead
from arrowtok.corpus.shard_formats import TableWriter
from arrowtok.corpus.sifting import OnError, Sifted, sift
from arrowtok.corpus.spans import Cutter, Span
from arrowtok.options import Backend
from arrowtok.training.packing.stream import packed
from arrowtok.training.packing.tables import Packing

# The input from which a job earns back the two seconds that a pool needs to start. The more of
# its work holds the GIL, the sooner it does.
POOL_BYTES_FOR_PARQUET = 1 << 30
POOL_BYTES_FOR_PARSING = 256 << 20
POOL_BYTES_FOR_PYTHON = 4 << 20


class ConverterMaker(Protocol):
    def __call__(self, *, n_jobs: int | None, backend: Backend) -> Converter: ...


class BatchReader(Protocol):
    def batches(self, task: Task, *, added_row_bytes: int = 0) -> Iterator[Batch]: ...


class Written(NamedTuple):
    totals: Totals
    ids: int


@dataclass(frozen=True)
class Job:
    """It is pickled for workers."""

    reader: BatchReader
    make_converter: ConverterMaker
    schema: pa.Schema  # of the converted rows
    on_error: OnError = "fail"
    packing: Packing | None = None  # within each shard or file
    pool_bytes: int = POOL_BYTES_FOR_PARQUET
    numbers_rows: bool = False  # whether the converter needs `rows_before`

    @contextmanager
    def cutter(
        self, tasks: Sequence[Task], added_row_bytes: int = 0, rows_before: int = 0
    ) -> Iterator[Cutter]:
        def batches() -> Generator[Batch, None, None]:
            for task in tasks:
                yield from self.reader.batches(task, added_row_bytes=added_row_bytes)

        with closing(batches()) as stream:
            yield Cutter(stream, rows_before)

    def sample(self, tasks: Sequence[Task], size: int) -> list[Sifted]:
        """The first rows, to about that many bytes, converted."""
        converter = self.make_converter(n_jobs=1, backend="threads")
        with self.cutter(tasks, converter.added_row_bytes) as cutter:
            spans = cutter.take(size=size, added_row_bytes=converter.added_row_bytes)
            return [sift(span, converter, self.schema, self.on_error) for span in spans]

    def write(
        self,
        spans: Iterator[Span],
        converter: Converter,
        writer: TableWriter,
        *,
        open_rejected: Callable[[], BinaryIO],
        report: Report,
        overlap: bool,
    ) -> Written:
        """With `overlap`, reading and converting take a thread each.

        `open_rejected` is called at the first bad row.
        """
        totals, ids = Totals(), 0

        def tables(results: Iterator[Sifted]) -> Iterator[pa.Table]:
            rejected = None
            for table, done, rejections in results:
                if rejections:
                    rejected = rejected or open_rejected()
                    rejected.writelines(map(_line, rejections))
                done.rows_written = 0  # rows are counted as they are written, after packing
                totals.add(done)
                report(done)
                yield table

        ahead: Callable[..., AbstractContextManager[Iterator]]
        ahead = running_ahead if overlap else nullcontext
        with ExitStack() as threads:
            read = threads.enter_context(ahead(spans))
            sifted = (sift(span, converter, self.schema, self.on_error) for span in read)
            converted = tables(threads.enter_context(ahead(sifted)))
            if self.packing:
                converted = packed(converted, self.packing, totals.counts)
            for table in converted:
                if len(table):  # `datasets` cannot read past an empty row group
                    writer.write_table(table)
                    totals.rows_written += len(table)
                    ids += stored_ids(table)
        return Written(totals, ids)


def _line(rejection: Rejection) -> bytes:
    fields = msgspec.to_builtins(rejection.place) | {"problem": rejection.problem}
    return json.dumps(fields).encode() + b"\n"
