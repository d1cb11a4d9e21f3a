"""where= and exclude=."""

import csv
import datetime
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arrowtok
from arrowtok import ArrowtokError
from arrowtok.pipeline.encode import count_files
from tests.cli.running import run
from tests.loaded import ours
from tests.pipeline.folders import encode, is_whole, jsonl, table_in
from tests.support import tokenizer_file

ROWS = [
    {
        "id": n,
        "score": None if n % 7 == 0 else n % 50 / 10,
        "lang": ["en", "de", "old norse"][n % 3],
        "safe": n % 2 == 0,
        "text": f"The ferry leaves pier {n} at nine, or later.",
    }
    for n in range(600)
]


def saved(name, rows=ROWS):
    if name.endswith(".jsonl"):
        return jsonl(name, rows)
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), name)
        return name
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader(), writer.writerows(rows)
    return name


@pytest.mark.parametrize("name", ["in.parquet", "in.jsonl", "in.csv"])
@pytest.mark.parametrize(
    ("where", "test"),
    [
        ("score >= 3", lambda row: (row["score"] or 0) >= 3),
        (["Score<0.3", "lang != en"], lambda r: r["score"] in (0, 0.1, 0.2) and r["id"] % 3),
        ("lang = 'old norse'", lambda row: row["lang"] == "old norse"),
        ("score == null", lambda row: row["score"] is None),
        (["safe == true", "id > 100.5"], lambda row: row["safe"] and row["id"] > 100),
        ("id == 70", lambda row: row["id"] == 70),
    ],
)  # fmt: skip
def test_where(name, where, test):
    kept = list(filter(test, ROWS))
    for output, format in ("out", "parquet"), ("flat", "bin"):
        summary = encode(saved(name), output, where=where, format=format)
        assert (summary.rows_in, summary.rows_out) == (600, len(kept)) and is_whole(output)
        assert summary.counts["rows_filtered"] == 600 - len(kept)
        data = arrowtok.read(output)
        assert [data.origin(row) for row in range(len(data))] == [(name, r["id"]) for r in kept]
    assert [column.lower() for column in table_in().column_names] == [*[*ROWS[0]][:-1], "input_ids"]
    expected = ours("gpt2").encode([row["text"] for row in kept]).to_pylist()
    assert table_in()["input_ids"].to_pylist() == expected
    assert count_files(name, tokenizer_file("gpt2"), where=where).tokens == sum(map(len, expected))


@pytest.mark.parametrize("name", ["in.parquet", "in.jsonl"])
def test_a_nested_or_removed_column_is_only_looked_at(name):
    rows = [{"meta": {"stars": n}, "id": n, "text": "a b c d"} for n in range(300)]
    windows = {"max_length": 3, "return_overflowing_tokens": True}
    where = ["meta.stars >= 297", "id != 298"]
    encode(saved(name, rows), where=where, remove_columns="id", **windows)
    assert table_in().column_names == ["meta", "input_ids", "overflow_to_sample_mapping"]
    assert table_in()["overflow_to_sample_mapping"].to_pylist() == [297, 297, 299, 299]


def test_values_are_compared_in_the_type_of_their_column():
    days = [datetime.date(2024, 1, day) for day in (1, 2, 3)]
    scores = pa.array([0.1, 0.7, 0.9], pa.float32())
    pq.write_table(pa.table({"day": days, "score": scores, "text": [*"abc"]}), "in.parquet")
    encode("in.parquet", where=["day < 2024-01-03", "score >= 0.7"])
    assert table_in()["day"].to_pylist() == days[1:2]


@pytest.mark.parametrize("name", ["in.parquet", "in.jsonl", "in.csv"])
@pytest.mark.parametrize("file", ["drop.parquet", "drop.jsonl", "drop.csv"])
@pytest.mark.parametrize("key", ["id", "text"])
def test_exclude(name, file, key):
    saved(file, [{key: row[key]} for row in ROWS[5:]] * 2)
    summary = encode(saved(name), exclude=file, where="id > 0")
    assert summary.rows_out == 4 and [*map(int, table_in()["id"].to_pylist())] == [1, 2, 3, 4]
    saved(file, [{key: ROWS[0][key]}])
    with pytest.raises(ArrowtokError, match="option exclude was"):
        encode(name, exclude=file, where="id>0")


def test_a_bad_row_is_named_by_its_own_line():
    Path("in.csv").write_text("score,text\n1,a\nhigh,b\n5,c\n")
    with pytest.raises(ArrowtokError, match="column 'score', line 3: 'high' is not a number"):
        encode("in.csv", where="score > 2")
    summary = encode("in.csv", where="score > 2", on_error="skip")
    assert (summary.rows_out, summary.rows_rejected, summary.counts["rows_filtered"]) == (1, 1, 1)
    turns = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    rows = [{"ok": n > 0, "messages": [{}] if n != 1 else turns} for n in range(3)]
    with pytest.raises(ArrowtokError, match="line 3"):
        encode(jsonl(rows=rows), "chat", "smollm2", chat=True, where="ok == true")


def test_a_value_that_the_sample_did_not_foresee_is_not_dropped():
    rows = [{"score": 3, "text": "a" * 999}] * 200 + [{"score": 3.5, "text": "b"}]
    with pytest.raises(ArrowtokError, match="line 201"):
        encode(jsonl(rows=rows), where="score > 3", scan_bytes=1000)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"where": "score"}, "not one COLUMN OP VALUE"),
        ({"where": "score > 1 and lang == en"}, "each condition on its own"),
        ({"where": "score => 1"}, "not one COLUMN OP VALUE"),
        ({"where": "stars > 1"}, "no column 'stars'"),
        ({"where": "score > high"}, "is double, so where=... cannot compare it with 'high'"),
        ({"where": "safe > true"}, "needs == or !="),
        ({"where": 3}, "not a str"),
        ({"exclude": "in.parquet"}, "one column"),
        ({"exclude": "urls.jsonl"}, "no column 'url'"),
        ({"exclude": "none.csv"}, "No such file"),
    ],
)
def test_refusals(keywords, message):
    Path("urls.jsonl").write_text(json.dumps({"url": "a"}))
    with pytest.raises(ArrowtokError, match=message):
        encode(saved("in.parquet"), **keywords)
    assert not list(Path().glob("out/part*"))


def test_the_flag_may_be_repeated():
    conditions = ["--where", "id >= 10", "--where", "id < 13"]
    result = run("encode", saved("a.jsonl"), "-o", "out", "-t", tokenizer_file("gpt2"), *conditions)
    assert result.exit_code == 0 and table_in("out")["id"].to_pylist() == [10, 11, 12]
