import io
import json
import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrowtok.errors import InputError, InputTypeError
from arrowtok.io.formats import json as json_reader
from arrowtok.io.formats import json_values
from arrowtok.io.formats import text_reader as records
from arrowtok.io.inputs.corpus import ID_LISTS
from arrowtok.io.tasks import FileRange
from tests.io.formats.reading import opened, read

ROWS = [{"text": f"row {row}", "n": row, "meta": {"x": 0.5}} for row in range(20)]


def lines(rows):
    return "".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows)


@pytest.fixture
def small_scans(small_blocks, monkeypatch):
    monkeypatch.setattr(json_reader, "HEAD_BYTES", 128)
    monkeypatch.setattr(json_reader, "SCAN_BLOCK_BYTES", 128)


def test_keys_come_and_go(saved):
    rows = [
        {"text": "a", "day": "2024-01-02"},
        {"n": 1, "text": "b"},
        {"text": None, "meta": {"k": [1]}},
    ]
    assert read(saved("a.jsonl", lines(rows))).rows == [
        dict.fromkeys(["text", "day", "n", "meta"]) | row for row in rows
    ]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1", "2.5"], [1.0, 2.5]),
        (["7", '"007"', "1.10", "true", "null"], ["7", "007", "1.10", "true", None]),
        (["true", "1"], ["true", "1"]),
        (["123456789012345678901234567890"], ["123456789012345678901234567890"]),
        (["9007199254740993", "0.5"], ["9007199254740993", "0.5"]),
        (['{"a": 1}', '{"b": [2]}'], [{"a": 1, "b": None}, {"a": None, "b": [2]}]),
        (['{"a": 1}', '{"a": "x"}'], ['{"a": 1}', '{"a": "x"}']),
        (['[1, "a"]', "[]"], ['[1, "a"]', "[]"]),
        (["[]", "[null]"], [[], [None]]),
        (["{}", '{"a": {}}'], ["{}", '{"a": {}}']),
        (["[" * 40 + "]" * 40], ["[" * 40 + "]" * 40]),
        (["Infinity", "1"], [math.inf, 1.0]),
    ],
)
@pytest.mark.parametrize("copies", [1, 10])
def test_no_value_changes(values, expected, copies, saved):
    rows = [f'{{"text": "a", "v": {value}}}' for value in values] * copies
    result = read(saved("a.jsonl", lines(rows)))
    assert result.table["v"].to_pylist() == expected * copies
    pq.write_table(result.table, io.BytesIO())


def test_a_late_key_or_type_within_the_scan_gets_its_column(saved, small_scans):
    rows = [*ROWS, {"text": "z", "late": 1}, *ROWS, {"text": "z", "n": "x"}]
    rows += [*ROWS, {"text": "z", "meta": {"y": True}}]
    result = read(saved("a.jsonl", lines(rows)), task_bytes=500)
    assert result.table.column_names == ["text", "n", "meta", "late"]
    assert result.rows[20]["late"] == 1 and result.rows[41]["n"] == "x"
    assert result.rows[-1]["meta"] == {"x": None, "y": True}


def test_what_comes_after_the_scan_is_kept_as_json(saved, small_scans):
    late = [{"late": [1]}, {"n": "x"}, {"n": 1.5}, {"meta": {"y": 1}}, {"extra_json": 1}]
    rows = ROWS + [{"text": "z"} | row for row in late]
    result = read(saved("a.jsonl", lines(rows)), scan_bytes=100)
    extra = result.table["extra_json"].to_pylist()
    assert extra[:20] == [None] * 20 and list(map(json.loads, extra[20:])) == late
    assert not result.rejected
    assert len(read("a.jsonl", scan_bytes=100, removed=["extra_json"]).rejected) == 4


@pytest.mark.parametrize("per_file", [3000, 600, 100], ids="{} rows a file".format)
def test_endless_keys_are_kept_as_json(per_file, saved):
    rows = [{"text": "a", "id": row, f"k{row}": row} for row in range(3000)]
    for start in range(0, len(rows), per_file):
        saved(f"in/{start}.jsonl", lines(rows[start : start + per_file]))
    result = read("in")
    assert result.table.column_names[:3] == ["text", "id", "k0"]
    assert result.table.num_columns == (4 if per_file == 3000 else per_file + 3)
    for found, row in zip(result.rows[::97], rows[::97], strict=True):
        extra = json.loads(found.pop("extra_json") or "{}")
        assert {key: value for key, value in found.items() if value is not None} | extra == row


@pytest.mark.parametrize("files", [1, 4])
@pytest.mark.parametrize(
    "value",
    [lambda n: {f"k{n}": 1}, lambda n: [{f"k{n}": 1}], lambda n: {f"a{n % 50}": {f"b{n}": 1}}],
)
def test_endless_nested_keys_make_their_column_text(value, files, saved):
    rows = [{"text": "a" * 300, "meta": {"n": 1}, "map": value(row)} for row in range(1200)]
    for file, part in enumerate(np.array_split(rows, files)):
        saved(f"in/{file}.jsonl", lines(part))
    found = read("in").rows
    assert [row | {"map": json.loads(row["map"])} for row in found] == rows


def test_the_limit_on_nested_keys_is_for_all_columns_together(saved):
    rows = [{"text": "a", f"c{row % 4}": {f"k{row}": 1}} for row in range(3000)]
    types = opened(saved("a.jsonl", lines(rows))).schema.types
    assert sum(map(pa.types.is_struct, types)) == 1


def test_rows_with_few_of_many_keys_are_parsed_a_few_at_a_time(saved, monkeypatch):
    monkeypatch.setattr(records, "MAX_CELLS", 1000)
    rows = [{"text": str(row), f"k{row % 49}": 1} for row in range(300)]
    corpus = opened(saved("a.json", json.dumps(rows)))
    assert {len(chunk.positions) for chunk in corpus._chunks(FileRange(0, 0))} == {20}
    result = read("a.json", task_bytes=500)
    assert result.texts == [row["text"] for row in rows]
    assert [place.row for place in result.places] == list(range(300))


LAYOUTS = {
    "lines": lambda rows: {"a.jsonl": lines(rows)},
    "array": lambda rows: {"a.json": json.dumps(rows, indent=1)},
    "small files": lambda rows: {f"{n}.jsonl": lines(rows[n : n + 10]) for n in (0, 10, 20)},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("passthrough", [True, False])
@pytest.mark.parametrize(
    ("wanted", "usual", "null", "missing"),
    [
        ({"column": "text"}, {"text": "a"}, {"text": None}, {"content": "a"}),
        ({"column": "text"}, {"text": "a"}, {"Text": None}, {}),
        ({"column": "m.text"}, {"m": {"text": "a"}}, {"m": {"text": None}}, {"m": {"n": 1}}),
        ({"column": "m.n.t"}, {"m": {"n": {"t": "a"}}}, {"m": {"n": None}}, {"other": None}),
        ({"column": "m.text"}, {"m": {"text": "a"}}, {"m": None}, {"m": "a"}),
        ({"pair_column": "b", "column": "a"}, {"a": "", "b": ""}, {"a": "", "b": None}, {"a": ""}),
        (
            {"messages_column": "messages", "tools_column": "tools"},
            {"messages": []},
            {"messages": None, "tools": []},
            {"tools": []},
        ),
    ],
)
def test_a_missing_key_is_a_bad_row(
    wanted, usual, null, missing, layout, passthrough, saved, monkeypatch
):
    monkeypatch.setattr(json_values, "MIN_KERNEL_BYTES", 0)
    name = next(iter(wanted.values()))
    for odd, nulls, bad in (null, 1, []), (missing, 0, [15]):
        files = LAYOUTS[layout]([usual] * 15 + [odd] + [usual] * 14)
        result = read(*map(saved, files, files.values()), wanted=wanted, passthrough=passthrough)
        assert result.table[name].null_count == nulls
        assert [row for row, _ in result.rejected] == bad
    assert f"no key {name!r}" in result.rejected[0][1].problem


def test_a_whole_task_without_the_key(saved, small_blocks):
    result = read(saved("a.jsonl", lines(ROWS + [{"body": "b"}] * 99)), task_bytes=200)
    assert len(result.table) == 20 and len(result.rejected) == 99
    assert "its keys: 'body'" in result.rejected[-1][1].problem


BAD = {
    '{"text": 7}': "holds '7', which is not text",
    '{"text": ["a"]}': "which is not text",
    '{"text": "\\ud83d"}': "half a surrogate pair",
    '{"text": "\\ude42"}': "half a surrogate pair",
    '{"text": "cut': "not valid JSON",
    '{"text": "a"} {"text": "b"}': "extra data at character 15",
    "null": "must be a JSON object",
    "[1]": "must be a JSON object",
    '{"text": ' + "[" * 300_000: "nested too deeply",
}


@pytest.mark.parametrize("line", BAD, ids=lambda line: line[:20])
@pytest.mark.parametrize("passthrough", [True, False])
def test_a_bad_line_is_the_only_one_lost(line, passthrough, saved):
    result = read(saved("a.jsonl", lines([line, *ROWS, "", line, *ROWS])), passthrough=passthrough)
    assert result.texts == [row["text"] for row in ROWS] * 2
    assert [row for row, _ in result.rejected] == [0, 20] and result.bad_lines == [1, 23]
    assert all(BAD[line] in rejection.problem for _, rejection in result.rejected)


def test_lines_are_numbered_in_a_task_that_starts_midway(saved, small_blocks):
    rows = [row if index % 7 else "oops" for index, row in enumerate(ROWS * 3)]
    result = read(saved("a.jsonl", lines(rows).encode("utf-8-sig")), task_bytes=200)
    assert result.bad_lines == list(range(1, 61, 7))
    assert [place.line for place in result.places] == [n for n in range(1, 61) if n % 7 != 1]
    assert str(result.rejected[1][1].place) == "'a.jsonl', line 8"


def test_a_bad_element_of_an_array_is_named_by_line_and_row(saved):
    result = read(saved("a.json", '[\n{"text": "a"},\n{"text": oops}, {"text": "b"}\n]'))
    assert result.texts == ["a", "b"]
    assert str(result.rejected[0][1].place) == "'a.json', line 3, row 1"
    with pytest.raises(InputError, match="line 3: the JSON is cut off"):
        read(saved("b.json", '[\n{"text": "a"},\n{"text": "b},\n{"text": "c"}\n]'))


def test_a_legacy_encoding_is_named_not_guessed(saved):
    saved("a.jsonl", '{"text": "tea"}\n{"text": "café"}\n'.encode("cp1252"))
    assert "encoding='cp1252'" in read("a.jsonl").rejected[0][1].problem
    assert read("a.jsonl", encoding="cp1252").texts == ["tea", "café"]


@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-16-le", "utf-32-be", "utf-32-le"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_wide_characters(encoding, mark, saved, small_blocks):
    saved("a.jsonl", (mark + lines(ROWS)).encode(encoding))
    assert read("a.jsonl").rows == ROWS
    assert read("a.jsonl", encoding="cp1252" if mark else encoding).rows == ROWS


def test_files_joined_with_their_marks(saved):
    assert read(saved("a.jsonl", lines(ROWS).encode("utf-8-sig") * 2)).rows == ROWS * 2


def test_rows_may_spell_the_key_differently(saved):
    rows = [*ROWS, {"Text": "late"}]
    assert read(saved("a.jsonl", lines(rows)), passthrough=False).texts[-1] == "late"


def test_a_column_of_numbers_is_not_text(saved):
    with pytest.raises(InputTypeError, match=r"'text' does not hold text.*'body' \(string\)"):
        read(saved("a.jsonl", lines([{"text": 1, "body": "a"}])))


def test_chats_arrive_as_they_were_written(saved):
    chats = ['[{"role": "user", "arguments": {"z": 1.0, "a": 1}}]', '[{"content":"2024-01-02"}]']
    rows = [f'{{"messages": {chat}, "prompt": "hi"}}' for chat in chats] * 10
    wanted = {"messages_column": "messages", "tools_column": "tools", "prompt_column": "prompt"}
    result = read(saved("a.jsonl", lines(rows)), wanted=wanted)
    assert result.table.schema == pa.schema({"messages": pa.json_(), "prompt": pa.string()})
    assert result.table["messages"].to_pylist() == chats * 10


def test_an_optional_column_may_first_appear_after_the_scan(saved, small_scans):
    saved("a.jsonl", lines([*ROWS, {"tools": [{"b": 1}]}]))
    result = read("a.jsonl", wanted={"tools_column": "tools"}, scan_bytes=100)
    assert result.table["tools"].to_pylist() == [None] * 20 + ['[{"b": 1}]']


def test_ids_are_read_as_lists(saved):
    saved("a.jsonl", lines([{"ids": [1, 2]}, {"ids": []}]))
    opened("a.jsonl", wanted={"column": "ids"}).require("column", ID_LISTS)
    assert read("a.jsonl", wanted={"column": "ids"}).rows == [{"ids": [1, 2]}, {"ids": []}]


@pytest.mark.parametrize("content", [lines(ROWS), json.dumps(ROWS, indent=1)])
def test_plain_rows_take_the_fast_paths(content, saved, monkeypatch):
    corpus = opened(saved("a.json", content))
    monkeypatch.setattr(json_reader, "parse_rows", None)
    [batch] = corpus.batches(*corpus.plan(1 << 20))
    assert batch.table.to_pylist() == ROWS
    assert json_values.matches_types(b'{"n": 1}{"n":\n2}', {"n": pa.int64()})
