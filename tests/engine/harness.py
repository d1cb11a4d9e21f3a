"""Runs the engine on Python strings, below the Arrow layer."""

import functools
import itertools
import pickle
import random

import numpy as np

from arrowtok.engine.interfaces import Texts
from arrowtok.engine.table_cache import load_engine
from arrowtok.engine.worker import Operation
from arrowtok.kernels.arrays import as_bytes
from arrowtok.loading import load_source
from tests.support import tokenizer_file

# One or two of each class that a split pattern or a normalizer tells apart.
AWKWARD = [
    *"aZsſ1٣²'’!/_-( \t\n\r\x0b\x1c\x00\x04\x85\xa0\u3000\u200d\u0301\u093e\ufe0f",
    *"éÉǅʰ中あдД😀€▁\U00010940",
    *["'s", "'LL", "'re", "  ", "\r\n", "1234", "the", "The", " word"],
]


class GrowingBuffer:
    def __init__(self):
        self.array, self.used = np.empty(0, np.int32), 0

    def grow(self, at_least, bytes_left):
        self.array = np.resize(self.array, at_least)


@functools.cache
def cached_engine(name):
    return load_engine(load_source(tokenizer_file(name)))


def with_fresh_caches(name):
    return pickle.loads(pickle.dumps(cached_engine(name)))


def as_texts(rows):
    encoded = [row.encode() if isinstance(row, str) else row for row in rows]
    return Texts(as_bytes(b"".join(encoded)), np.cumsum([0, *map(len, encoded)]))


def by_row(values, counts):
    values, ends = values.tolist(), np.cumsum([0, *counts]).tolist()
    return [values[begin:end] for begin, end in itertools.pairwise(ends)]


def starts_of(current):
    return np.flatnonzero(np.unpackbits(current.starts.view(np.uint8), bitorder="little"))


def encode(engine, rows, **options):
    out = GrowingBuffer()
    counts = engine.run(Operation("encode", **options), as_texts(rows), out)
    return by_row(out.array[: out.used], counts)


def assert_rows_equal(rows, ours, theirs):
    for row, mine, expected in zip(rows, ours, theirs, strict=True):
        if mine != expected:
            raise AssertionError(
                f"{row!a:.300}\n  ours {mine!s:.300}\n  reference {expected!s:.300}"
            )


def assert_same_ids(engine, reference, rows):
    expected = reference.encode_batch_fast(rows, add_special_tokens=False)
    assert_rows_equal(rows, encode(engine, rows), [encoding.ids for encoding in expected])


def assert_same_offsets(engine, reference, rows):
    """Compares ids, offsets and word numbers. The reference must not trim offsets."""
    result = engine.encode_with_offsets(as_texts(rows))
    fields = (by_row(field, result.counts) for field in (result.ids, result.spans, result.words))
    expected = reference.encode_batch(rows, add_special_tokens=False)
    theirs = [(e.ids, [list(span) for span in e.offsets], e.word_ids) for e in expected]
    assert_rows_equal(rows, zip(*fields, strict=True), theirs)


def random_rows(seed, count, parts=AWKWARD, longest=40):
    """Each row draws on only a few parts, so that runs and repeats are common."""
    rng = random.Random(seed)
    return [
        "".join(rng.choices(rng.sample(parts, rng.randint(1, 7)), k=rng.randint(0, longest)))
        for _ in range(count)
    ]
