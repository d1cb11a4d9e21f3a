"""An append never adds the rows of an earlier input again, and takes ordinary new ones."""

import json
import os
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arrowtok
from arrowtok import ArrowtokError
from arrowtok.kernels.arrays import as_bytes
from arrowtok.kernels.io.row_hashes import hash_rows
from arrowtok.shards import manifest
from tests.io.inputs.test_discovery import write
from tests.pipeline.folders import contents, encode, is_whole, jsonl, table_in

LINES = [f"The ferry leaves pier {i} at nine." for i in range(900)]
NEW = [f"The train leaves track {i} at ten." for i in range(900)]
WAYS = [{}, {"format": "bin"}, {"pack": 64, "n_jobs": 2}]


def appended(name, texts, earlier=LINES, **keywords):
    write("a.jsonl", earlier)
    encode("in", **keywords)
    Path("in/a.jsonl").unlink()
    write(name, texts)
    return encode("in", append=True, **keywords)


@pytest.mark.parametrize("keywords", WAYS)
@pytest.mark.parametrize("name", ["a.jsonl.gz", "b.parquet", "b.csv", "b.txt.bz2"])
def test_the_same_rows_in_another_form_are_skipped(name, keywords):
    assert appended(name, LINES, **keywords).rows_in == len(LINES) and is_whole()


@pytest.mark.parametrize("name", ["a.jsonl", "b.jsonl.gz", "b.parquet"])
@pytest.mark.parametrize(
    "texts",
    [
        LINES + NEW + NEW[:1],
        NEW + LINES,
        ["corrected", *LINES[1:]],
        [*LINES[:500], "corrected", *LINES[501:]],
        LINES[::-1],
        LINES[:3],
        LINES[800:],
    ],
    ids=["grown", "joined", "first-row", "middle-row", "reordered", "head", "tail"],
)
def test_an_input_that_repeats_rows_is_refused(name, texts):
    with pytest.raises(ArrowtokError, match=r"in/a\.jsonl.*encoded"):
        appended(name, texts)
    assert len(arrowtok.read("out")) == len(LINES) and is_whole()


def test_a_file_whose_last_row_was_corrected_is_refused():
    with pytest.raises(ArrowtokError, match="changed since"):
        appended("a.jsonl", [*LINES[:-1], "corrected"])


@pytest.mark.parametrize(
    ("earlier", "texts"),
    [
        ([*LINES, "one"], [*LINES, "two"]),
        (LINES + ["N/A"] * 2000, NEW + ["N/A"] * 2000),
        (["", "one", None], ["", None, "two", None]),
        (LINES, NEW + LINES[5:50]),
        (["[deleted]"], [*NEW, "[deleted]"]),
    ],
    ids=["licence", "filler", "blanks", "some-duplicates", "one-row"],
)
def test_inputs_that_only_share_boilerplate_are_added(earlier, texts):
    assert appended("b.jsonl", texts, earlier).rows_in == len(earlier + texts)


def test_a_daily_file_may_keep_its_name_and_its_boilerplate():
    assert appended("a.jsonl", LINES[:3] + NEW).rows_in == 3 + len(LINES + NEW)


@pytest.mark.parametrize(("name", "keywords"), [("b.txt", {}), ("a.txt", {"document_per": "file"})])
def test_a_text_whose_last_row_has_grown_is_refused(name, keywords):
    Path("a.txt").write_text(text := "\n".join(LINES)[:-9])
    encode("a.txt", **keywords)
    Path(name).write_text(text + "\n".join(NEW))
    with pytest.raises(ArrowtokError, match=r"repeats rows of 'a\.txt'"):
        encode(name, append=True, **keywords)


def test_conversations_count_by_their_values():
    turns = [
        [{"role": "user", "content": text}, {"role": "assistant", "content": "Sí."}]
        for text in LINES[:20]
    ]
    chat = {"chat": True, "tokenizer": "smollm2", "append": True}
    encode(jsonl("a.jsonl", [{"messages": row} for row in turns]), **chat)
    other = [[{"name": None, **dict(reversed(turn.items()))} for turn in row] for row in turns]
    jsonl("b.jsonl", [json.dumps({"messages": row}, separators=",:") for row in other])
    pq.write_table(pa.table({"messages": other}), "c.parquet")
    for name in "b.jsonl", "c.parquet":
        assert encode(name, **chat).rows_in == 20


def test_the_stored_hash_never_changes():
    hashes, data = np.zeros(4, np.int64), b"aHello, world! Hello, world!a"
    hash_rows(as_bytes(data), np.array([0, 1, 1, 28, 29]), hashes)
    assert hashes.tolist() == [7216918139629192047, 0, -7275865787130586897, 7216918139629192047]


def test_rows_hash_together_as_they_do_alone():
    choose = np.random.default_rng(0)
    offsets = np.append(3, 3 + choose.choice([0, 1, 15, 16, 17, 40, 300], 200).cumsum())
    data, before = as_bytes(choose.bytes(offsets[-1])), choose.integers(0, 9, 200)
    together, alone = before.copy(), before.copy()
    hash_rows(data, offsets, together)
    for row in range(200):
        hash_rows(data, offsets[row : row + 2], alone[row : row + 1])
    assert together.tolist() == alone.tolist()


ABSENT = object()
VALUES = ["x", 7, ["x"], {"a": 1}]


@pytest.mark.parametrize("format", ["parquet", "arrow"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        *((value, none) for value in VALUES for none in (None, ABSENT)),
        (None, ABSENT),
        (None, "x"),
        ([], ["x"]),
        ({"a": None}, {"a": "x"}),
        (1.5, 2),
    ],
)
def test_an_optional_key_keeps_one_schema(first, second, format, tmp_path):
    for name, value in ("a", first), ("b", second):
        row = {"text": name} | ({} if value is ABSENT else {"key": value})
        encode(jsonl(f"{name}.jsonl", [row]), format=format, append=True)
    expected = [first, None if second is ABSENT else second]
    assert table_in(format=format)["key"].to_pylist() == expected
    before = contents()
    encode(["a.jsonl", "b.jsonl"], format=format)
    assert contents() == before and is_whole()


@pytest.mark.skipif(datasets.__version__.startswith("2."), reason="it fills no missing column")
@pytest.mark.parametrize("value", [None, *VALUES])
def test_a_key_may_first_appear_in_an_append(value, tmp_path):
    encode(jsonl("a.jsonl", [{"id": 1, "text": "a"}]))
    encode(jsonl("b.jsonl", [{"key": value, "text": "b", "id": 2}]), append=True)
    encode(jsonl("c.jsonl", [{"text": "c", "id": 3}]), append=True)
    dataset = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))
    assert list(dataset["train"]["key"]) == [None, value, None] and is_whole()
    assert arrowtok.mix("out", "mixed").rows_out == 3


def test_a_column_may_not_change_its_type():
    encode(jsonl("a.jsonl", [{"id": 1, "text": "a"}]))
    with pytest.raises(ArrowtokError, match="column id was 'int64'"):
        encode(jsonl("b.jsonl", [{"id": "two", "text": "b"}]), append=True)


@pytest.mark.parametrize("order", [("small", "large"), ("large", "small")])
def test_json_on_either_side_of_scan_bytes(order, tmp_path):
    jsonl("small.jsonl", [{"text": "small", "id": 0}])
    jsonl("large.jsonl", [{"text": text * 9, "id": 1} for text in LINES])
    for name in order:
        encode(f"{name}.jsonl", append=True, scan_bytes=1000, shard_bytes=None)
    dataset = datasets.Dataset.from_parquet("out/*.parquet", cache_dir=str(tmp_path / "cache"))
    assert sum(dataset["id"]) == len(dataset) - 1 == len(LINES)


@pytest.mark.parametrize("has_checksum", [False, True])
def test_a_new_modification_time_is_a_change_unless_a_checksum_says_otherwise(
    has_checksum, monkeypatch
):
    write("a.jsonl", LINES * 4)
    monkeypatch.setattr(manifest, "CHECKED_BYTES", has_checksum << 30)
    encode("in", shard_bytes=None)
    monkeypatch.setattr(manifest, "CHECKED_BYTES", (not has_checksum) << 30)
    assert encode("in", shard_bytes=None).shards_kept == 1
    os.utime("in/a.jsonl", (1, 1))
    if has_checksum:
        assert encode("in", shard_bytes=None).shards_kept == 1
    else:
        with pytest.raises(ArrowtokError, match="another ETag or modification time"):
            encode("in", shard_bytes=None)
    assert encode("in", append=True, shard_bytes=None).rows_in == 4 * len(LINES)
