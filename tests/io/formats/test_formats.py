"""Every format gives the same rows, however it is saved and however it is divided."""

import bz2
import csv
import gzip
import io
import itertools
import json
import lzma
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrowtok.errors import ArrowtokError
from arrowtok.io.filesystem import compression
from tests.io.formats.reading import TEXTS, opened, read

ROWS = [
    {"id": f"{row:03}", "text": text}
    for row, text in enumerate([*TEXTS, "a\\", '\\"]},', "x" * 400] * 3)
]
TABLE = pa.Table.from_pylist(ROWS)


def parquet(table=TABLE, **settings):
    pq.write_table(table, sink := io.BytesIO(), **settings)
    return sink.getvalue()


def ipc(new=pa.ipc.new_file, rows=7, table=TABLE, **options):
    with new(sink := io.BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as file:
        file.write_table(table, rows)
    return sink.getvalue()


def delimited(delimiter=",", **settings):
    writer = csv.DictWriter(sink := io.StringIO(), ["id", "text"], delimiter=delimiter, **settings)
    writer.writeheader()
    writer.writerows(ROWS)
    return sink.getvalue()


JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
CSV = delimited(lineterminator="\n")
FILES = {
    "one-group.parquet": parquet(),
    "groups.parquet": parquet(row_group_size=7),
    "parquet.csv": parquet(),
    "parquet": parquet(),
    "file.arrow": ipc(),
    "one-batch.arrow": ipc(rows=None),
    "stream.bin": ipc(pa.ipc.new_stream),
    "zstd.feather": ipc(compression="zstd"),
    "dictionary.arrow": ipc(table=TABLE.set_column(1, "text", TABLE[1].dictionary_encode())),
    "views.arrow": ipc(table=TABLE.set_column(1, "text", TABLE[1].cast(pa.string_view()))),
    "view-dictionary.arrow": ipc(
        table=TABLE.set_column(1, "text", TABLE[1].cast(pa.string_view()).dictionary_encode())
    ),
    "plain.jsonl": JSONL,
    "lines.json": JSONL,
    "lines": JSONL,
    "UPPER.NDJSON": JSONL,
    "mark.jsonl": JSONL.encode("utf-8-sig"),
    "wide.jsonl": JSONL.encode("utf-16"),
    "wider.jsonl": JSONL.encode("utf-32"),
    "crlf.jsonl": JSONL.replace("\n", "\r\n"),
    "cr.jsonl": JSONL.replace("\n", "\r"),
    "blank.jsonl": "\n" + JSONL.replace("\n", "\n \t\n\n"),
    "unended.jsonl": JSONL[:-1],
    "case.jsonl": JSONL.replace('"text"', '" Text"'),
    "a.jsonl.gz": gzip.compress(JSONL.encode()),
    "members.jsonl.gz": b"".join(gzip.compress(part.encode()) for part in (JSONL[:99], JSONL[99:])),
    "a.jsonl.zst": b"".join(pa.compress(p.encode(), "zstd") for p in (JSONL[:99], JSONL[99:])),
    "a.jsonl.bz2": bz2.compress(JSONL.encode()),
    "a.jsonl.xz": lzma.compress(JSONL.encode()),
    "wide.json.gz": gzip.compress(JSONL.encode("utf-16")),
    "array.json": json.dumps(ROWS),
    "array.jsonl": json.dumps(ROWS),
    "indented.json": json.dumps(ROWS, indent=2).replace("\n", "\r\n").encode("utf-16"),
    "objects.json": "\n".join(json.dumps(row, indent=1) for row in ROWS),
    "plain.csv": CSV,
    "crlf.csv": delimited(),
    "mac.csv": delimited().replace("\r\n", "\r"),
    "unended.csv": CSV[:-1],
    "quoted.csv": delimited(quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "semicolons.csv": delimited(";"),
    "hint.csv": "sep=;\r\n" + delimited(";"),
    "title.csv": "My export\nMarch, 2024\n\n" + CSV + ",\n\n",
    "padded-title.csv": "My export,\n,\n" + CSV,
    "header.csv": CSV.replace("id,text", " id , TEXT ", 1),
    "excel.tsv": delimited("\t").encode("utf-16"),
    "a.csv.gz": gzip.compress(CSV.encode()),
}


@pytest.mark.parametrize("name", FILES)
def test_the_same_rows(name, saved):
    result = read(saved(name, FILES[name]))
    assert result.rows == ROWS and not result.rejected


@pytest.mark.parametrize("name", FILES)
def test_tasks_lose_and_double_nothing(name, saved, small_blocks):
    whole = read(saved(name, FILES[name]))
    for task_bytes in (97, 200):
        assert len(opened(name).plan(task_bytes)) > 1
        divided = read(name, task_bytes=task_bytes)
        assert divided.rows == ROWS and divided.places == whole.places


@pytest.mark.parametrize("name", ["one-group.parquet", "a.jsonl.gz", "plain.csv", "file.arrow"])
def test_tasks_may_run_in_any_order(name, saved, small_blocks):
    corpus = opened(saved(name, FILES[name]))
    tasks = list(enumerate(corpus.plan(100)))
    random.Random(1).shuffle(tasks)
    batches = {index: list(corpus.batches(task)) for index, task in tasks}
    assert [r for i in sorted(batches) for b in batches[i] for r in b.table.to_pylist()] == ROWS


def test_formats_mix(saved):
    names = [saved(name, content) for name, content in FILES.items()]
    assert read(*names).rows == ROWS * len(names)


CUT = [name for name in FILES if name.endswith(("parquet", "arrow", "bin", "gz", "zst", "2", "xz"))]


@pytest.mark.parametrize("name", [*CUT, "array.json", "objects.json"])
def test_a_file_that_is_cut_off_is_refused(name, saved):
    with pytest.raises(ArrowtokError, match=f"'{name}'.*cut off"):
        read(saved(name, FILES[name][:-20]))


@pytest.mark.parametrize("codec", ["uncompressed", "zstd"])
@pytest.mark.parametrize("write", ["write_ipc", "write_ipc_stream"])
def test_what_polars_writes(write, codec):
    polars = pytest.importorskip("polars")
    tags = polars.Series([[row["id"]] for row in ROWS], dtype=polars.List(polars.Categorical))
    frame = polars.DataFrame(ROWS)
    for own in frame, frame.cast({"text": polars.Categorical}).with_columns(tags=tags):
        getattr(own, write)("a.arrow", compression=codec)
        result = read("a.arrow", task_bytes=200)
        assert result.rows == own.to_dicts()
    pq.write_table(result.table.drop_columns("id"), io.BytesIO())


def test_a_gzip_header_may_lie_across_two_reads(saved, monkeypatch):
    header = b"\x1f\x8b\x08" + bytes([4 | 8 | 16, 0, 0, 0, 0, 0, 255]) + b"\2\0xya.txt\0a note\0"
    saved("a.txt.gz", (header + gzip.compress(b"a\n")[10:]) * 3)
    for step in range(1, 80):
        monkeypatch.setattr(compression, "STEP_BYTES", step)
        assert read("a.txt.gz").texts == ["a"] * 3


PARTS = {
    "parquet": [
        parquet(),
        parquet(row_group_size=7, write_page_index=True),
        parquet(TABLE[:1]),
        parquet(TABLE[:0]),
    ],
    "arrow": [
        ipc(),
        ipc(table=TABLE[:1]),
        ipc(table=TABLE[:0]),
        FILES["dictionary.arrow"],
        FILES["stream.bin"],
        FILES["stream.bin"][:-8],
    ],
}


@pytest.mark.parametrize("kind", PARTS)
def test_files_joined_with_cat_are_refused(kind, saved):
    for first, second in itertools.product(PARTS[kind], repeat=2):
        with pytest.raises(ArrowtokError, match=r"joined|cut off") as refusal:
            read(saved(f"a.{kind}", first + second))
        assert first != second or "joined" in str(refusal.value) or first == PARTS[kind][-1]


def test_a_parquet_file_may_hold_what_looks_like_a_seam(saved):
    table = pa.table({"text": ["PAR1PAR1"] * 300})
    settings = {"compression": "none", "row_group_size": 1, "write_page_index": True}
    assert read(saved("a.parquet", parquet(table, **settings))).table == table


def test_an_arrow_stream_that_is_cut_between_batches_is_refused(saved):
    with pytest.raises(ArrowtokError, match="end marker"):
        read(saved("a.arrows", FILES["stream.bin"][:-8]))


@pytest.mark.parametrize(
    "name",
    ["groups.parquet", "file.arrow", "zstd.feather", "array.json", "plain.csv", "a.jsonl.gz"],
)
def test_damage_anywhere_gives_rows_or_a_message(name, saved):
    content = FILES[name] if isinstance(FILES[name], bytes) else FILES[name].encode()
    choices, noticed = random.Random(2), 0
    for _ in range(25):
        damaged = bytearray(content)
        for _ in range(3):
            damaged[choices.randrange(len(content))] = choices.choice(b'\x00\x7f\xff",[\n')
        try:
            noticed += bool(read(saved(name, bytes(damaged))).rejected)
        except ArrowtokError as error:
            noticed += name in str(error)
    assert noticed > 2
