"""Reads a corpus as a caller does."""

import pickle
from typing import NamedTuple

import pyarrow as pa

from arrowtok.core.columns.tables import make_empty_table
from arrowtok.core.options.groups import ReadOptions
from arrowtok.core.options.values import parse_options
from arrowtok.io.inputs.corpus import TEXT, Inputs
from arrowtok.shards.manifest import fingerprint_files

TEXTS = ["007", "NA", 'she said "hi", twice', "naïve; 日本語 🙂", "two\nlines", " padded ", "null"]


class Read(NamedTuple):
    table: pa.Table
    places: list
    rejected: list  # of (the rows before it, Rejection)

    @property
    def texts(self):
        return self.table["text"].to_pylist()

    @property
    def rows(self):
        return self.table.to_pylist()

    @property
    def bad_lines(self):
        return [rejection.place.line for _, rejection in self.rejected]


def opened(
    *names, column="text", wanted=None, exclude=None, removed=(), passthrough=True, **options
):
    corpus = Inputs(
        names,
        wanted or {"column": column},
        parse_options(ReadOptions, options),
        exclude=exclude,
        removed=removed,
        passthrough=passthrough,
    )
    if wanted is None:
        corpus.require("column", TEXT)
    return corpus


def stamps(*names):
    return fingerprint_files(opened(*names).entries)


def read(*names, task_bytes=1 << 30, **keywords):
    corpus = opened(*names, **keywords)
    tasks = corpus.plan(task_bytes)
    assert sum(task.size for task in tasks) == corpus.size
    tables, places, rejected = [make_empty_table(corpus.schema)], [], []
    for task in tasks:
        for batch in pickle.loads(pickle.dumps(corpus)).batches(task):
            assert batch.table.schema == corpus.schema
            rejected += [(len(places) + row, rejection) for row, rejection in batch.unreadable]
            places += map(batch.place, range(len(batch.table)))
            tables.append(batch.table)
    return Read(pa.concat_tables(tables), places, rejected)
