"""Megatron and flat files as the input of `decode`."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from arrowtok.corpus.inputs import Batch, File, Place, Task
from arrowtok.corpus.inputs.listing import Entry
from arrowtok.corpus.inputs.planning import Part
from arrowtok.corpus.inputs.stamps import stamped
from arrowtok.corpus.storage import Location
from arrowtok.tokenizer import Tokenizer
from arrowtok.training.files.reading import SCHEMA, IdFile


class IdFiles:
    """Inputs, with a task for each file."""

    def __init__(self, locations: list[Location], dtype: str | None) -> None:
        self.locations, self._dtype = locations, dtype
        self._sizes = [IdFile.open(location, dtype).size for location in locations]
        self.schema, self.size = SCHEMA, sum(self._sizes)
        self.rows: int | None = None

    @property
    def files(self) -> list[File]:
        return stamped(list(map(Entry, map(str, self.locations), self.locations, self._sizes)))

    def plan(self, task_bytes: int) -> list[Task]:
        return [Task((Part(file, size),), size) for file, size in enumerate(self._sizes)]

    def reader(self, tok: Tokenizer) -> "_Reader":
        return _Reader(self.locations, self._dtype, tok)


@dataclass(frozen=True)
class _Reader:
    locations: list[Location]
    dtype: str | None
    tok: Tokenizer

    def batches(self, task: Task, *, added_row_bytes: int = 0) -> Iterator[Batch]:
        location, rows = self.locations[task.parts[0].file], 0
        for table in IdFile.open(location, self.dtype).tables(self.tok):
            place = functools.partial(_place, str(location), rows)
            # A file's size counts as read with its first rows.
            yield Batch(table, place, input_bytes=0 if rows else task.size)
            rows += len(table)


def _place(file: str, rows_before: int, row: int) -> Place:
    return Place(file, rows_before + row)
