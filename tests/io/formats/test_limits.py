import gzip
import io
import itertools
import lzma
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrowtok.errors import InputError, StorageError
from arrowtok.io.formats import parquet, tables
from arrowtok.io.formats.interfaces import BATCH_BYTES
from tests.io.formats.reading import opened, read

LONG = "x" * 1000


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.txt", f"a\n{LONG}\nb\n{LONG}", {}),
        ("a.txt", f"a--\n{LONG}--\nb--\n{LONG}", {"separator": "--\n"}),
        ("a.jsonl", "\n".join(f'{{"text": "{text}"}}' for text in ("a", LONG, "b", LONG)), {}),
    ],
    ids=["lines", "separated", "jsonl"],
)
@pytest.mark.parametrize("task_bytes", [150, 10_000])
def test_a_long_row_is_a_bad_row(name, content, options, task_bytes, saved, small_blocks):
    result = read(saved(name, content), task_bytes=task_bytes, max_row_bytes=200, **options)
    assert result.texts == ["a", "b"] and result.bad_lines == [2, 4]
    assert "limit of 200 bytes; raise max_row_bytes=" in result.rejected[0][1].problem
    assert read(name, max_row_bytes=2000, **options).texts == ["a", LONG, "b", LONG]


def test_a_long_row_is_reported_before_its_end_is_read(saved, small_blocks):
    corpus = opened(saved("a.txt.gz", gzip.compress(b"x" * 10**6)[:-20]), max_row_bytes=200)
    assert next(corpus.batches(*corpus.plan(1 << 20))).unreadable


@pytest.mark.parametrize(
    ("name", "start"), [("a.csv", 'text\na\n"'), ("a.json", '[\n\n{"text": "')]
)
def test_a_row_whose_end_cannot_be_found_stops_the_file(name, start, saved, small_blocks):
    with pytest.raises(InputError, match=r"line \d: .*max_row_bytes="):
        read(saved(name, start + LONG), max_row_bytes=200)


def test_a_compressed_bomb(saved):
    saved("a.txt.zst", pa.compress(b"x" * ((1 << 20) - 1) + b"\n", "zstd", asbytes=True) * 10_000)
    corpus = opened("a.txt.zst")
    batches = corpus.batches(*corpus.plan(1 << 30))
    with pytest.raises(InputError, match=r"decompression bomb.*max_expansion="):
        sum(1 for _ in itertools.islice(batches, 20))


def test_xz_streams_may_be_padded(saved):
    content = lzma.compress(b"a\n") + bytes(100_000) + lzma.compress(b"b\n") + bytes(4)
    assert read(saved("a.txt.xz", content)).texts == ["a", "b"]


@pytest.mark.parametrize("size", [5, 50_000])
def test_a_damaged_later_xz_stream_is_not_skipped(size, saved):
    later = lzma.compress(random.Random(0).randbytes(size))
    with pytest.raises(StorageError, match="damaged"):
        read(saved("a.txt.xz", lzma.compress(b"a\n") + b"?" + later[1:]))


def written(table, kind):
    sink = io.BytesIO()
    if kind == "parquet":
        pq.write_table(table, sink, compression="zstd")
    else:
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_file(sink, table.schema, options=options) as file:
            file.write_table(table)
    return sink.getvalue()


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_declared_sizes_are_checked_first(kind, saved, monkeypatch):
    name = saved(f"a.{kind}", written(pa.table({"text": ["x" * 5_000_000]}), kind))
    with pytest.raises(InputError, match="max_row_bytes="):
        read(name, max_row_bytes=1000)
    monkeypatch.setattr(tables, "EXPANSION_FLOOR", 1 << 20)
    with pytest.raises(InputError, match="decompression bomb"):
        read(name)
    assert len(read(name, max_expansion=10**6).table) == 1


def repeated(rows, shape="flat"):
    """Short rows, and then rows that each take 1 MB from a dictionary of mostly short texts."""
    values = ["x" * 10**6, *map(str, range(999))]
    column = pa.DictionaryArray.from_arrays(pa.array([*range(1, 1000)] + [0] * rows), values)
    if shape == "flat":
        return pa.table({"text": column})
    if shape == "struct":
        return pa.table(
            {"text": ["a"] * len(column), "more": pa.StructArray.from_arrays([column], "k")}
        )
    return pa.table(
        {"text": ["a", "b"], "more": pa.ListArray.from_arrays([0, 1, len(column)], column)}
    )


@pytest.mark.parametrize("shape", ["flat", "struct", "list"])
@pytest.mark.parametrize("settings", [{}, {"store_schema": False}, {"compression": "gzip"}, None])
def test_a_dictionary_that_expands_hugely_is_refused_before_any_row(shape, settings, saved):
    if settings is None:
        saved("a", written(repeated(10_000, shape), "arrow"))
    else:
        pq.write_table(repeated(10_000, shape), "a", **settings)
    with pytest.raises(InputError, match=r"decompression bomb.*max_expansion="):
        next(opened("a").batches())


def test_small_row_groups_do_not_hide_what_a_dictionary_expands_to(monkeypatch):
    monkeypatch.setattr(tables, "EXPANSION_FLOOR", 4 << 20)
    pq.write_table(pa.table({"text": ["x" * 10_000] * 1000}), "a.parquet", 100)
    with pytest.raises(InputError, match="decompression bomb"):
        read("a.parquet")


@pytest.mark.parametrize("store_schema", [True, False])
def test_long_rows_from_a_dictionary_are_read_a_few_at_a_time(store_schema, monkeypatch):
    monkeypatch.setattr(parquet, "STEP_DICTIONARY_BYTES", 2 << 20)
    pq.write_table(repeated(40), "a.parquet", store_schema=store_schema, compression="gzip")
    sizes = [b.table["text"].cast(pa.string()).nbytes for b in opened("a.parquet").batches()]
    assert sum(sizes) > 40 * 10**6 and max(sizes) < 2 * BATCH_BYTES


def test_a_constant_column_is_judged_with_the_rest_of_its_file(monkeypatch):
    monkeypatch.setattr(tables, "EXPANSION_FLOOR", 0)
    texts = [random.Random(row).randbytes(50).hex() for row in range(3000)]
    pq.write_table(pa.table({"text": texts, "prompt": ["x" * 5000] * 3000}), "a.parquet")
    assert read("a.parquet").texts == texts


def test_distinct_texts_are_not_read_twice_to_measure_them(monkeypatch):
    monkeypatch.setattr(parquet.Reader, "_measure_dictionary", None)
    pq.write_table(pa.table({"text": [f"{row:2000}" for row in range(5000)]}), "a.parquet", 3000)
    assert len(read("a.parquet").table) == 5000


@pytest.mark.slow
@pytest.mark.parametrize(
    "texts",
    [
        lambda: pa.array([f"{row:100}" for row in range(1000)] * 120),
        lambda: pa.array([f"{row:100000}" for row in range(120)]),
        lambda: pa.array(["a dictionary counts this once" * 300] * 1500).dictionary_encode(),
    ],
    ids=["short", "long", "dictionary"],
)
@pytest.mark.parametrize("kind", ["parquet", "arrow", "txt"])
def test_batches_are_of_even_size(texts, kind, saved):
    column = texts()
    content = (
        "\n".join(column.to_pylist())
        if kind == "txt"
        else written(pa.table({"text": column}), kind)
    )
    corpus = opened(saved(f"a.{kind}", content))
    batches = list(corpus.batches(*corpus.plan(1 << 30)))
    *sizes, _ = (batch.table["text"].cast(pa.string()).nbytes for batch in batches)
    assert min(sizes) > 0.7 * BATCH_BYTES and max(sizes) < 1.4 * BATCH_BYTES
    assert 0.8 * corpus.size <= sum(batch.input_bytes for batch in batches) <= corpus.size


def test_padding_counts_towards_a_batch(saved):
    corpus = opened(saved("a.txt", "a\n" * 100))
    batches = corpus.batches(*corpus.plan(1000), added_row_bytes=BATCH_BYTES // 10)
    assert max(len(batch.table) for batch in batches) <= 11


def test_one_row_group_is_neither_held_in_memory_nor_read_twice(monkeypatch):
    texts = pa.table({"text": [f"{row:1000}" for row in range(40_000)]})
    pq.write_table(texts, "a.parquet", compression="none")
    starts, steps = [], parquet.Reader._steps
    monkeypatch.setattr(
        parquet.Reader, "_steps", lambda *given: starts.append(given) or steps(*given)
    )
    corpus, before = opened("a.parquet"), pa.total_allocated_bytes()
    tasks = corpus.plan(corpus.size // 4 + 1)
    batches = (batch for task in tasks for batch in corpus.batches(task))
    assert max(pa.total_allocated_bytes() - before for _ in batches) < texts.nbytes / 2
    assert [task.first_row for task in tasks] == [0, 10_000, 20_000, 30_000] and len(starts) == 1


def test_tiny_files_share_tasks_and_batches(saved):
    for number in range(100):
        saved(f"d/{number}.txt", f"{number:9}\n")
    corpus = opened("d")
    tasks = corpus.plan(250)
    assert [task.size for task in tasks] == [250] * 4
    [batch] = corpus.batches(tasks[1])
    assert str(batch.place(3)) == "'d/28.txt', line 1" and batch.table["text"].num_chunks == 1


@pytest.mark.parametrize(
    "options",
    [
        {"input_format": "xml"},
        {"encoding": "base64"},
        {"delimiter": "::"},
        {"separator": ""},
        {"separator": "-", "document_per": "line"},
        {"header_line": 0},
        {"max_row_bytes": -1},
    ],
)
def test_bad_options(options, saved):
    with pytest.raises(InputError, match=f"{next(iter(options))}="):
        opened(saved("a.txt", "a"), **options)
