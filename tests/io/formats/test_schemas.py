import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrowtok.errors import InputError
from tests.io.formats.reading import read


def parquet(name, **columns):
    pq.write_table(pa.table(columns), name)
    return name


@pytest.fixture(params=["parquet", "jsonl"])
def written(request, saved):
    def write(rows):
        if request.param == "jsonl":
            return saved("a.jsonl", "\n".join(map(json.dumps, rows)))
        pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
        return "a.parquet"

    return write


def test_a_nested_column(written):
    rows = [{"Meta": {"doc": {"text": "a"}}, "id": 1}, {"Meta": None, "id": 2}]
    assert read(written(rows), column="meta.doc.text").rows == [
        row | {"meta.doc.text": text} for row, text in zip(rows, ["a", None], strict=True)
    ]
    result = read(written(rows), column="meta.doc.text", removed=["meta"])
    assert result.table.column_names == ["meta.doc.text", "id"]
    usual = written([{"meta": {"text": text}} for text in "ab"])
    assert read(usual, column="meta.text", passthrough=False).table[0].to_pylist() == ["a", "b"]


def test_a_dotted_name_may_be_literal(written):
    assert read(written([{"a.b": "x", "a": 1}]), column="a.b").rows == [{"a.b": "x", "a": 1}]


def test_quotes_settle_a_dotted_name(written):
    name = written([{"a.b": "literal", "a": {"b": "nested"}}])
    if name.endswith(".parquet"):
        assert read(name, column="a.b").rows == [{"a.b": "literal", "a": {"b": "nested"}}]
    else:
        with pytest.raises(InputError, match=r"""column='"a\.b"' or column='"a"\."b"'"""):
            read(name, column="a.b")
    for column, text in [('"a.b"', "literal"), ('"a"."b"', "nested")]:
        assert read(name, column=column, passthrough=False).rows == [{column: text}]


def test_an_exact_name_wins(written):
    assert read(written([{"Text": "a", "text": "b"}])).rows == [{"Text": "a", "text": "b"}]


def test_only_what_is_wanted_is_read(written):
    name = written([{"id": 1, "text": "a", "url": "b"}])
    assert read(name, passthrough=False).rows == [{"text": "a"}]
    assert read(name, removed=["id", "text"]).rows == [{"text": "a", "url": "b"}]
    with pytest.raises(InputError, match="no column 'ids' to remove"):
        read(name, removed=["ids"])


def test_other_spellings_are_removed_unless_a_file_has_both():
    lower, upper = (
        parquet("a.parquet", text=["a"], id=[1]),
        parquet("b.parquet", text=["b"], ID=[2]),
    )
    assert read(lower, upper, removed=["id"]).table.column_names == ["text"]
    both = parquet("c.parquet", text=["c"], id=[3], ID=[4])
    assert read(both, upper, removed=["id"]).table["ID"].to_pylist() == [4, 2]


def test_json_rows_may_spell_the_text_key_in_turns(saved, small_blocks):
    rows = [{key: str(row)} for row, key in enumerate(["Text", "text", " TEXT"] * 30)]
    result = read(saved("a.jsonl", "\n".join(map(json.dumps, rows))), task_bytes=50)
    assert result.rows == [{"text": str(row)} for row in range(90)]


def test_schemas_that_differ():
    first = parquet("a.parquet", text=["a"], n=pa.array([1], pa.int8()), meta=[{"x": 1}], u=[None])
    second = parquet(
        "b.parquet",
        meta=[{"y": "z"}],
        N=[2.5],
        TEXT=pa.array(["b"], pa.large_string()).dictionary_encode(),
        new=[True],
        u=["c"],
    )
    assert read(first, second).rows == [
        {"text": "a", "n": 1, "meta": {"x": 1, "y": None}, "u": None, "new": None},
        {"text": "b", "n": 2.5, "meta": {"x": None, "y": "z"}, "u": "c", "new": True},
    ]


def test_declared_types_that_conflict_are_refused():
    names = parquet("a.parquet", text=["a"], id=[1]), parquet("b.parquet", text=["b"], id=["2"])
    with pytest.raises(InputError, match=r"'id' is int64 in 'a\.parquet' but string in 'b\.parq"):
        read(*names)
    assert read(*names, removed=["id"]).texts == ["a", "b"]


def test_a_number_is_not_rounded_to_fit():
    names = (
        parquet("a.parquet", text=["a"], n=[2**60 + 1]),
        parquet("b.parquet", text=["b"], n=[0.5]),
    )
    with pytest.raises(InputError, match="remove_columns='n'"):
        read(*names)


def test_text_files_make_a_column_text(saved):
    names = parquet("a.parquet", text=["a"], id=[1]), saved("b.csv", "ID,text\n007,b\n")
    assert read(*names).table["id"].to_pylist() == ["1", "007"]
