"""Every form of the same data gives the same statistics."""

import gzip
import json
import sys
import types

import datasets
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import arrowtok
from arrowtok.reports.batches import ColumnNames, read_batches
from tests.reports.naive import SAMPLE, TABLE, load

WITH_NULLS = pa.concat_tables(
    [TABLE, pa.table([[98, 99], [None, "eng_Latn"], ["no language", None]], TABLE.schema)]
)
ROWS = WITH_NULLS.to_pylist()


def groups(data, **options):
    return arrowtok.stats(data, load("gpt2"), **{"group_by": "language"} | options).groups


def retyped(kind):
    columns = {name: WITH_NULLS[name].cast(kind) for name in ("text", "language")}
    return pa.table(columns)


def polars_frame():
    return pytest.importorskip("polars").from_arrow(WITH_NULLS)


TABLES = {
    "batch": lambda: WITH_NULLS.combine_chunks().to_batches()[0],
    "batches": lambda: iter(WITH_NULLS.to_batches(4)),
    "frames": lambda: (batch.to_pandas() for batch in WITH_NULLS.to_batches(9)),
    "struct": lambda: WITH_NULLS.to_struct_array(),
    "views": lambda: retyped(pa.string_view()),
    "binary": lambda: retyped(pa.large_binary()),
    "dictionary": lambda: retyped(pa.dictionary(pa.int8(), pa.string())),
    "dict": WITH_NULLS.to_pydict,
    "rows": lambda: iter(ROWS),
    "arrow dataset": lambda: pyarrow.dataset.dataset(WITH_NULLS),
    "dataset": lambda: datasets.Dataset(WITH_NULLS).with_format("numpy", ["id"]),
    "shuffled": lambda: datasets.Dataset(WITH_NULLS).shuffle(0),
    "stream": lambda: datasets.Dataset(WITH_NULLS).to_iterable_dataset(),
    "untyped stream": lambda: datasets.Dataset(WITH_NULLS).to_iterable_dataset().map(dict),
    "pandas": WITH_NULLS.to_pandas,
    "pandas categories": lambda: WITH_NULLS.to_pandas().astype({"language": "category"}),
    "polars": polars_frame,
    "lazy polars": lambda: polars_frame().lazy(),
    "polars categories": lambda: polars_frame().cast(
        {"language": pytest.importorskip("polars").Categorical}
    ),
    "duckdb": lambda: pytest.importorskip("duckdb").from_arrow(WITH_NULLS),
}
COLUMNS = {
    "chunked": lambda: WITH_NULLS["text"],
    "list": WITH_NULLS["text"].to_pylist,
    "generator": lambda: (row["text"] for row in ROWS),
    "numpy": WITH_NULLS["text"].to_numpy,
    "dataset": lambda: datasets.Dataset(WITH_NULLS)["text"],
    "pandas": WITH_NULLS["text"].to_pandas,
    "polars": lambda: polars_frame()["text"],
}


@pytest.mark.parametrize("form", TABLES)
def test_tables(form):
    assert groups(TABLES[form]()) == groups(WITH_NULLS)


@pytest.mark.parametrize("form", COLUMNS)
def test_columns(form):
    tok = load("gpt2")
    assert arrowtok.stats(COLUMNS[form](), tok).summary == arrowtok.stats(WITH_NULLS, tok).summary
    with pytest.raises(arrowtok.ArrowtokError, match=r"group_by=\.\.\. needs a table"):
        groups(COLUMNS[form]())


def test_splits_are_groups_unless_a_column_is():
    parts = {"train": datasets.Dataset(TABLE[:30]), "test": datasets.Dataset(TABLE[30:])}
    splits = datasets.DatasetDict(parts)
    by_split = groups(splits, group_by=None).select(["group", "rows"]).to_pydict()
    assert by_split == {"group": ["train", "test"], "rows": [30, len(TABLE) - 30]}
    assert groups(splits) == groups(TABLE)
    assert groups(parts, group_by=None) == groups(splits, group_by=None)


def test_a_module_of_the_users_may_be_called_datasets(monkeypatch):
    expected = groups(WITH_NULLS)
    monkeypatch.setitem(sys.modules, "datasets", types.ModuleType("datasets"))
    assert groups(ROWS) == expected


def test_an_arrow_dataset_is_not_read_ahead(tmp_path):
    file, part = tmp_path / "a.parquet", pa.table({"text": ["word " * 100] * 20_000})
    table = pa.concat_tables([part] * 20)
    pq.write_table(table, file, row_group_size=20_000)
    before = pa.total_allocated_bytes()
    stream = read_batches(pyarrow.dataset.dataset(file), ColumnNames("text", None))
    assert max(pa.total_allocated_bytes() for _ in stream) - before < 5 * part.nbytes


@pytest.mark.parametrize("format", ["parquet", "ipc"])
def test_an_arrow_dataset_keeps_its_partitions_and_filter(tmp_path, format):
    layout = {"format": format, "partitioning": ["language"]}
    pyarrow.dataset.write_dataset(TABLE, tmp_path, **layout)
    dataset, condition = pyarrow.dataset.dataset(tmp_path, **layout), pc.field("id") > 9
    assert groups(dataset) == groups(TABLE)
    assert groups(dataset.filter(condition)) == groups(TABLE.filter(condition))


def test_class_labels_are_named():
    label = datasets.ClassLabel(names=["no", "yes"])
    features = datasets.Features({"text": datasets.Value("string"), "label": label})
    dataset = datasets.Dataset.from_dict({"text": ["a", "bb", "c"], "label": [0, 1, -1]}, features)
    assert groups(dataset, group_by="label")["group"].to_pylist() == ["yes", "no", None]


def test_nested_columns(tmp_path):
    nested = pa.table({"row": WITH_NULLS.to_struct_array()})
    pq.write_table(nested, tmp_path / "nested.parquet")
    for data in nested, tmp_path / "nested.parquet":
        assert groups(data, column="row.text", group_by="row.language") == groups(WITH_NULLS)
    with pytest.raises(arrowtok.ArrowtokError, match="cannot group by"):
        groups(nested, column="row.text", group_by="row")


def test_files(tmp_path):
    lines = "".join(f"{json.dumps(row)}\n" for row in ROWS[10:])
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    pq.write_table(WITH_NULLS[:10], tmp_path / "a.parquet")
    files = sorted(tmp_path.iterdir())
    for data in files, list(map(str, files)):
        assert groups(data) == groups(WITH_NULLS)
    files[1].unlink(), pq.write_table(WITH_NULLS[10:], tmp_path / "b.parquet")
    for data in tmp_path, str(tmp_path), f"{tmp_path}/*":
        assert groups(data) == groups(WITH_NULLS)
    with pytest.raises(arrowtok.ArrowtokError, match=r"no column 'lang'.*'language'"):
        groups(SAMPLE, group_by="lang")


def test_options_for_reading(tmp_path):
    (tmp_path / "a.txt").write_text("one\ntwo\n\nthree\n")
    report = arrowtok.stats(tmp_path / "a.txt", load("gpt2"), document_per="paragraph")
    assert report.summary["rows"].to_pylist() == [2]


def test_texts_that_only_look_like_files_are_texts():
    texts = ["absent.txt", "https://example.invalid/a.csv"]
    assert arrowtok.stats(texts, load("gpt2")).summary["rows"].to_pylist() == [2]


def test_bad_rows_are_named_or_counted(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "a"}\n{"text": \n{"text": "b"}\n')
    pq.write_table(pa.table({"text": [b"a", None, b"\xff"]}), tmp_path / "b.parquet")
    for name, place in ("a.jsonl", "line 2"), ("b.parquet", "row 2"):
        with pytest.raises(arrowtok.ArrowtokError, match=f"{name}', {place}"):
            arrowtok.stats(tmp_path / name, load("gpt2"))
        summary = arrowtok.stats(tmp_path / name, load("gpt2"), on_error="skip").to_dict()[
            "summary"
        ]
        assert (summary["rows"], summary["rejected_rows"]) == (2, 1)


@pytest.mark.parametrize(
    "data", [None, 5, b"text", {"text": "a"}, [1, 2], pa.array([1]), {"text": [1, "a"]}]
)
def test_other_data_is_refused(data):
    with pytest.raises(arrowtok.ArrowtokError, match=r"expected|cannot hold"):
        arrowtok.stats(data, load("gpt2"))


def test_columns_that_arrow_cannot_take_are_refused():
    with pytest.raises(arrowtok.ArrowtokError, match="more than one column 'text'"):
        groups(pa.table([["a"], ["b"]], ["text", "text"]).to_pandas())
    with pytest.raises(arrowtok.ArrowtokError, match="cannot hold"):
        groups({"text": ["a"], "language": [1 << 70]})


def test_stored_ids_take_tokenizers_in_the_same_forms(tmp_path):
    tok, output = load("gpt2"), tmp_path / "ids"
    arrowtok.encode_files(SAMPLE, output, tok)
    assert arrowtok.compare(output, iter([tok])).summary == arrowtok.compare(output, [tok]).summary
    with pytest.raises(arrowtok.InputTypeError, match="list of tokenizers"):
        arrowtok.compare(output, None)
