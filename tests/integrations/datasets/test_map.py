import subprocess
import sys

import datasets
import pyarrow as pa
import pytest

import arrowtok
from arrowtok.util import logging
from tests.support import reference, reference_ids, tokenizer_file

TEXTS = [None, "Hello world", "", "naïve 漢字 🙂", "one two three four five six seven", "it's"]
IDS = reference_ids("gpt2", TEXTS)
FORMATS = [None, "arrow", "numpy", "pandas", "polars"]
OVERFLOW = {"truncation": True, "max_length": 3, "return_overflowing_tokens": True}
IS_OLD = datasets.__version__.startswith("2.")
both_modes = pytest.mark.parametrize("batched", [False, True])


def dataset(format=None, streaming=False, columns=None):
    if format == "polars":
        pytest.importorskip("polars")
    if IS_OLD and (format == "polars" or (format == "pandas" and streaming)):
        pytest.skip("datasets 2 cannot map this format")
    made = datasets.Dataset.from_dict(columns or {"n": list(range(len(TEXTS))), "text": TEXTS})
    return (made.to_iterable_dataset() if streaming else made).with_format(format)


def size(batched, rows=1000):
    """datasets 2 maps a stream of tables row by row only with a batch size of one."""
    return {"batch_size": 1 if IS_OLD and not batched else rows}


def column(mapped, name="input_ids"):
    return [row[name] for row in mapped.with_format(None)]


@pytest.fixture
def run(tok):
    def run(data, options=None, **settings):
        keywords = {"tokenizer": tok, **(options or {})}
        return data.map(arrowtok.encode_batch, fn_kwargs=keywords, **settings)

    return run


def test_the_bare_map_uses_gpt2_and_says_so_once(caplog):
    logging.warn_once.cache_clear()
    assert column(dataset().map(arrowtok.encode_batch)) == IDS
    said = [record.getMessage() for record in caplog.records if record.name == "arrowtok"]
    assert len(said) == 2
    assert "openai-community/gpt2" in said[0] and "batched=True" in said[1]


@both_modes
@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_every_format_with_remove_columns(run, format, streaming, batched):
    mapped = run(
        dataset(format, streaming), batched=batched, remove_columns="text", **size(batched, 4)
    )
    rows = list(mapped.with_format(None))
    assert [list(row) for row in rows] == [["n", "input_ids"]] * len(TEXTS)
    assert [row["input_ids"] for row in rows] == IDS
    if not streaming:
        assert mapped.features["input_ids"].feature.dtype == "int32"


@both_modes
@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_the_method_of_a_tokenizer(tok, format, streaming, batched):
    mapped = dataset(format, streaming).map(tok.encode_batch, batched=batched, **size(batched))
    assert column(mapped) == IDS


@both_modes
def test_a_first_batch_of_nulls_does_not_decide_the_type(run, batched):
    assert column(run(dataset(), batched=batched, batch_size=1, writer_batch_size=1)) == IDS


@both_modes
def test_shuffled_and_filtered(run, batched):
    mapped = run(dataset().shuffle(seed=1).filter(lambda row: row["n"] != 1), batched=batched)
    assert column(mapped) == [IDS[n] for n in column(mapped, "n")]


@both_modes
def test_worker_processes_and_a_dataset_dict(run, batched):
    mapped = run(datasets.DatasetDict(train=dataset()), batched=batched, num_proc=2)
    assert column(mapped["train"]) == IDS


@both_modes
@pytest.mark.parametrize("input_columns", [None, ["a", "b"]])
def test_pairs_with_indices(run, batched, input_columns):
    data = datasets.Dataset.from_dict({"a": ["left side", "x"], "b": ["right", "y z"]})
    options = {"column": "a", "pair_column": "b", "return_token_type_ids": True}
    mapped = run(data, options, batched=batched, input_columns=input_columns, with_indices=True)
    expected = [reference("gpt2").encode(row["a"], row["b"]) for row in data]
    assert column(mapped) == [encoding.ids for encoding in expected]
    assert column(mapped, "token_type_ids") == [encoding.type_ids for encoding in expected]


@both_modes
@pytest.mark.parametrize("format", FORMATS)
def test_one_input_column(run, format, batched):
    assert column(run(dataset(format), batched=batched, input_columns="text")) == IDS


@pytest.mark.parametrize("removed", [[], ["text"]])
@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_overflow_adds_rows(run, format, streaming, removed):
    data = dataset(format, streaming)
    mapped = run(data, OVERFLOW, batched=True, batch_size=4, remove_columns=removed)
    rows = list(mapped.with_format(None))
    assert len(rows) > len(TEXTS)
    assert ("text" in rows[0]) == (not removed)
    for n, ids in enumerate(IDS):
        assert [id for row in rows if row["n"] == n for id in row["input_ids"] or []] == (ids or [])


@both_modes
def test_a_wrapper_sees_plain_lists_and_its_own_changes(tok, batched):
    def wrapper(batch):
        batch["text"] = ["new"] * len(batch["text"]) if batched else "new"
        encoded = tok.encode_batch(batch)
        assert type(encoded["input_ids"]) is list
        return {**encoded, "labels": encoded["input_ids"].copy()}

    mapped = dataset().map(wrapper, batched=batched)
    assert column(mapped) == column(mapped, "labels") == reference_ids("gpt2", ["new"] * len(TEXTS))


def test_a_wrapper_keeps_the_columns_that_map_will_remove(tok):
    def wrapper(table):
        return arrowtok.encode_batch(table, tokenizer=tok).select(["text", "input_ids"])

    assert column(dataset("arrow").map(wrapper, batched=True, remove_columns="text")) == IDS


def test_direct_calls(tok):
    assert arrowtok.encode_batch({"text": TEXTS}, tokenizer=tok) == {"input_ids": IDS}
    assert type(tok.encode_batch({"text": TEXTS[1]})) is dict
    assert tok.encode_batch({"text": []}) == {"input_ids": []}
    for kind in pa.table, pa.record_batch:
        result = arrowtok.encode_batch(kind({"text": TEXTS}), tokenizer=tok)
        assert result.equals(
            kind({"text": TEXTS, "input_ids": pa.array(IDS, pa.list_(pa.int32()))})
        )


@pytest.mark.parametrize(
    ("options", "settings", "message"),
    [
        ({"column": "body"}, {}, "body.*'n', 'text'"),
        ({"column": "n"}, {}, "column 'n'"),
        ({"column": "n"}, {"batched": True}, "column 'n'"),
        ({"max_lenght": 3}, {}, "max_lenght"),
        (OVERFLOW, {}, "batched=True"),
        ({"pair_column": "n"}, {"input_columns": "text"}, "input_columns"),
    ],
)
def test_mistakes_are_explained(run, options, settings, message):
    with pytest.raises(arrowtok.ArrowtokError, match=message):
        run(dataset(), options, **settings)


def test_datasets_is_not_imported_until_needed():
    script = (
        "import sys, arrowtok; arrowtok.tokenize;"
        "arrowtok.encode_batch({'text': ['a']}, tokenizer=sys.argv[1]);"
        "assert 'datasets' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tokenizer_file("gpt2")], check=True)


def test_overflow_rows_repeat_a_column_of_string_views(tok):
    notes = pa.array(["first", "second"], pa.string_view())
    batch = {"note": notes, "text": ["one two three four", "five"]}
    assert list(tok.encode_batch(batch, **OVERFLOW)["note"]) == ["first", "first", "second"]


@pytest.mark.parametrize("settings", [{}, {"batched": True}, {"input_columns": "text"}])
def test_numpy_format_does_not_lose_a_trailing_nul(run, settings):
    data = datasets.Dataset.from_dict({"text": ["a\0"]}).with_format("numpy")
    assert column(run(data, **settings)) == reference_ids("gpt2", ["a\0"])


def test_overflow_rows_repeat_stored_values_not_formatted_ones(run):
    others = {"int": [16777217, None], "float": [0.1, 0.2], "struct": [{"a": 1}, {"a": 2}]}
    data = datasets.Dataset.from_dict({"text": ["one two three four", "five"], **others})
    mapped = run(data.with_format("numpy"), OVERFLOW, batched=True)
    for name, (first, second) in others.items():
        assert column(mapped, name) == [first, first, second]


@pytest.mark.parametrize("settings", [{}, {"input_columns": "text"}])
@pytest.mark.parametrize("format", [None, "numpy"])
@pytest.mark.parametrize("streaming", [False, True])
def test_a_row_that_is_a_list_of_texts_is_not_taken_for_a_batch(run, settings, format, streaming):
    data = datasets.Dataset.from_dict({"text": [["a", "b"]]})
    data = data.to_iterable_dataset() if streaming else data
    with pytest.raises(arrowtok.ArrowtokError, match=r"text|str"):
        column(run(data.with_format(format), **settings))


@both_modes
@pytest.mark.parametrize("how", ["stored", "streaming", "num_proc"])
def test_an_error_counts_rows_through_the_dataset(run, batched, how):
    data = datasets.Dataset.from_dict({"text": [b"ok"] * 7 + [b"\xff"]})
    data = data.to_iterable_dataset() if how == "streaming" else data
    settings = {"num_proc": 2} if how == "num_proc" else {}
    with pytest.raises(arrowtok.ArrowtokError, match="row 7:"):
        column(run(data, batched=batched, batch_size=3, **settings))


def test_a_transform_decides_the_text(run):
    data = dataset().select([1]).with_transform(lambda rows: {"text": [rows["text"][0].upper()]})
    assert column(run(data, batched=True)) == reference_ids("gpt2", ["HELLO WORLD"])
