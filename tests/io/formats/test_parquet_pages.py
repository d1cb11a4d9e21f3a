"""Pages that arrowtok reads or writes itself hold what PyArrow finds in them."""

import io
import itertools
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrowtok.errors import ArrowtokError
from arrowtok.io.formats import parquet, parquet_ids, parquet_texts, thrift
from arrowtok.kernels.io import snappy
from tests.io.formats.reading import read
from tests.loaded import prose

TEXTS = [prose(row % 50, row) + str(row) for row in range(400)]
COLUMNS = {
    "distinct": pa.array(TEXTS),
    "with nulls": pa.array([None if row % 7 < 2 else text for row, text in enumerate(TEXTS)]),
    "repeated": pa.array([TEXTS[row % 5] * (row % 2) for row in range(400)], pa.large_string()),
    "one value": pa.array(["a"] * 380 + [None] * 20),
}


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(parquet, "MIN_TEXT_BYTES", 0)
    monkeypatch.setattr(parquet, "TEXT_STEP_BYTES", 3000)
    monkeypatch.setattr(parquet_ids, "MIN_IDS", 1)
    monkeypatch.setattr(parquet_ids, "PAGE_IDS", 500)


def decompressed(stored, size):
    stored = stored[len(thrift.varint(size)) :]
    memory = np.frombuffer(bytearray(size + snappy.SPARE) + stored + bytes(snappy.SPARE), np.uint8)
    return memory[:size].tobytes() if snappy.decompress(memory, size) else None


def test_snappy_agrees_with_arrow_on_valid_and_damaged_input():
    choose = random.Random(0)
    for _ in range(1500):
        parts = [choose.randbytes(choose.choice([1, 3, 70, 300])) for _ in range(4)]
        data = b"".join(choose.choice(parts) * choose.choice([1, 1, 40]) for _ in range(9))
        stored = bytearray(pa.compress(data, "snappy", True))
        assert decompressed(stored, len(data)) == data
        stored[choose.randrange(3, len(stored))] = choose.randrange(256)
        stored = stored[: choose.choice([None, None, -1])]
        try:
            expected = pa.decompress(stored, len(data), "snappy", True)
        except (OSError, pa.ArrowException):
            expected = None
        assert decompressed(stored, len(data)) == expected


def test_snappy_takes_four_bytes_of_distance():
    assert decompressed(b"\x05\x04ab\x0b\x02\0\0\0", 5) == b"ababa"


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_text_is_read_from_its_pages(column, version, monkeypatch):
    table = pa.table({"id": range(400), "text": COLUMNS[column], "tags": [["a"]] * 400})
    if not table["text"].null_count:
        table = table.cast(table.schema.set(1, table.field(1).with_nullable(version == "1.0")))
    steps = parquet._pyarrow_steps

    def without_text(file, group, leaves, max_rows):
        assert 1 not in leaves
        return steps(file, group, leaves, max_rows)

    monkeypatch.setattr(parquet, "_pyarrow_steps", without_text)
    for codec, limit in itertools.product(["snappy", "zstd", "none"], [0, 2000, 1 << 20]):
        settings = {"use_dictionary": limit > 0, "dictionary_pagesize_limit": limit or None}
        settings |= {"data_page_size": 5000, "write_batch_size": 16, "write_page_checksum": True}
        pq.write_table(
            table, "a.parquet", 150, compression=codec, data_page_version=version, **settings
        )
        assert read("a.parquet", task_bytes=3000).table == table
        assert read("a.parquet", passthrough=False).table == table.select(["text"])


def test_pyarrow_takes_over_where_a_page_is_unsupported(monkeypatch):
    table, texts = pa.table({"id": range(400), "text": TEXTS}), parquet_texts.read_texts

    def giving_up(*arguments):
        yield from itertools.islice(texts(*arguments), 3)
        raise parquet_texts.UnsupportedPageError

    pq.write_table(
        table, "a.parquet", use_dictionary=False, column_encoding={"text": "DELTA_BYTE_ARRAY"}
    )
    assert read("a.parquet").table == table
    pq.write_table(table, "a.parquet")
    monkeypatch.setattr(parquet_texts, "read_texts", giving_up)
    assert read("a.parquet").table == table


@pytest.mark.parametrize("has_checksums", [True, False])
def test_a_damaged_file_gives_no_other_rows_than_pyarrow(has_checksums, saved, monkeypatch):
    def outcome(least):
        monkeypatch.setattr(parquet, "MIN_TEXT_BYTES", least)
        try:
            return read("a.parquet").table["text"].cast(pa.binary()).to_pylist()
        except ArrowtokError:
            return None

    choose, table = random.Random(1), pa.table({"text": COLUMNS["with nulls"][:12]})
    pq.write_table(
        table, sound := io.BytesIO(), write_page_checksum=has_checksums, write_statistics=False
    )
    size, refused = pq.read_metadata(sound).row_group(0).column(0).total_compressed_size, 0
    for at in range(4, 4 + size):
        content = bytearray(sound.getvalue())
        content[at] ^= 1 << choose.randrange(8)
        saved("a.parquet", content)
        ours = outcome(0)
        refused += ours is None
        assert ours in (outcome(1 << 30), table["text"].cast(pa.binary()).to_pylist()), at
    assert refused > 20


def ids_table(seed, longest, values):
    choose = random.Random(seed)
    rows = [choose.choices(values, k=choose.randrange(longest)) for _ in range(300)]
    rows[3], rows[7], rows[8], rows[-1] = None, [], None, []
    masks = [row and [1] * len(row) for row in rows]
    return pa.table(
        {
            "name": [f"row {row}" for row in range(300)],
            "input_ids": pa.array(rows, pa.list_(pa.int32())),
            "meta": [{"score": row / 2, "tags": ["a"]} for row in range(300)],
            "attention_mask": pa.array(masks, pa.list_(pa.int8())),
        }
    )


def written(tables, schema, encoding="fast"):
    with open("ids.parquet", "wb") as file:  # noqa: PTH123
        parquet.Writer(encoding).write(tables, [file], schema, ["input_ids", "attention_mask"])
    return "ids.parquet"


READERS = {
    "pyarrow": lambda name: pq.read_table(name),
    "duckdb": lambda name: pa.table(pytest.importorskip("duckdb").read_parquet(name)),
    "polars": lambda name: pytest.importorskip("polars").read_parquet(name).to_arrow(),
}


@pytest.mark.parametrize("reader", READERS)
def test_ids_are_written_as_every_reader_expects(reader):
    tables = [
        ids_table(0, 4, range(200)),
        ids_table(1, 200, [-100, *range(5000)]),
        ids_table(2, 900, range(250_000)),
        ids_table(3, 90, [7, 8] + [50_256] * 99),
        ids_table(4, 9, [-(1 << 31), (1 << 31) - 1]),
        ids_table(5, 1, [0]),
    ]
    name = written(tables, tables[0].schema)
    assert READERS[reader](name).to_pylist() == pa.concat_tables(tables).to_pylist()
    groups = map(pq.read_metadata(name).row_group, range(len(tables)))
    columns = [group.column(1) for group in groups]
    assert [column.has_dictionary_page for column in columns] == [True] * 4 + [False] * 2
    assert {column.compression for column in columns[:4]} >= {"UNCOMPRESSED", "ZSTD"}
    assert not any("BYTE_STREAM_SPLIT" in column.encodings for column in columns)


def test_lists_that_cannot_be_null_and_files_of_no_rows():
    schema = pa.schema([pa.field("input_ids", pa.list_(pa.int32()), False)], {"key": "value"})
    table = pa.table([[[1, 2], [], [3]]], schema=schema)
    for tables, encoding in itertools.product([[table], []], ["fast", "plain"]):
        found = pq.read_table(written(tables, schema, encoding))
        assert found == table[: 3 * len(tables)] and found.schema.metadata == schema.metadata


def test_a_footer_is_written_back_as_it_was_read():
    pq.write_table(pa.table({f"c{n}": [n / 2] for n in range(20)}), file := io.BytesIO())
    content = file.getvalue()
    footer = content[-8 - int.from_bytes(content[-8:-4], "little") : -8]
    assert thrift.encode(thrift.decode(footer)[0]) == footer


@pytest.mark.parametrize("level", [0, 2])
def test_a_damaged_level_does_not_turn_a_page_into_nulls(level, saved):
    settings = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.table({"text": TEXTS}), file := io.BytesIO(), **settings)
    run = thrift.varint(len(TEXTS) << 1) + b"\1" + len(TEXTS[0]).to_bytes(4, "little")
    assert file.getvalue().count(run) == 1
    saved("a.parquet", file.getvalue().replace(run, run[:2] + bytes([level]) + run[3:]))
    chunk = pq.read_metadata("a.parquet").row_group(0).column(0)
    with pytest.raises(parquet_texts.UnsupportedPageError):
        list(parquet_texts.read_texts(pa.OSFile("a.parquet"), chunk, True, 1000))
