"""`map` gives the same result however `encode_batch` is wrapped."""

import functools
import sys

import pytest

import arrowtok
from tests.integrations.datasets.test_map import FORMATS, OVERFLOW, both_modes, dataset, size
from tests.support import reference_ids

TEXTS = ["a\0", "one two three four five\0\0", "", "naïve"]
COLUMNS = {
    "text": TEXTS,
    "int": [16777217, None, 2, 3],
    "float": [0.1, 0.2, 0.3, 0.4],
    "struct": [{"a": [n] * n} for n in range(4)],
}


def wrappers(tok, **options):
    """Each function, with its fn_kwargs."""
    partial = functools.partial(arrowtok.encode_batch, tokenizer=tok, **options)

    def inner(*batch):
        result = partial(*batch)
        assert len(result)
        return result

    def outer(*batch):
        return inner(*batch)

    yield arrowtok.encode_batch, {"tokenizer": tok, **options}
    for function in partial, lambda *batch: tok.encode_batch(*batch, **options), inner, outer:
        yield function, {}


def agreed(data, tok, options, **settings):
    """The rows that every wrapper gives."""
    results = []
    for function, keywords in wrappers(tok, **options):
        mapped = data.map(function, fn_kwargs=keywords, **settings).with_format(None)
        results.append((mapped.features, list(mapped)))
    assert all(repr(result) == repr(results[0]) for result in results)  # NaN, and column order
    return results[0][1]


@both_modes
@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("input_columns", [None, "text"])
@pytest.mark.parametrize("format", FORMATS)
def test_removed_columns_and_trailing_nuls(tok, format, input_columns, streaming, batched):
    settings = {"batched": batched, "input_columns": input_columns, **size(batched, 3)}
    data = dataset(format, streaming, {"n": [0, 1, 2, 3], "text": TEXTS})
    rows = agreed(data, tok, {"return_attention_mask": True}, remove_columns="text", **settings)
    assert "text" not in rows[0]
    if not (streaming and format == "numpy"):  # which has lost its NULs before `map` sees them
        assert [row["input_ids"] for row in rows] == reference_ids("gpt2", TEXTS)


@pytest.mark.parametrize("removed", [[], ["text"]])
@pytest.mark.parametrize("format", FORMATS)
def test_overflow_rows(tok, format, removed):
    agreed(
        dataset(format, columns=COLUMNS),
        tok,
        OVERFLOW,
        batched=True,
        batch_size=3,
        remove_columns=removed,
    )


def test_overflow_rows_repeat_the_columns_that_a_format_hides(tok):
    rows = agreed(
        dataset(None, columns=COLUMNS).with_format("numpy", ["text"]), tok, OVERFLOW, batched=True
    )
    assert [row["int"] for row in rows[:3]] == [16777217, None, None]


@pytest.mark.parametrize("format", FORMATS)
def test_new_ids_replace_removed_ones(tok, format):
    data = dataset(format, columns={"text": ["a"], "input_ids": [[0]]})
    rows = agreed(data, tok, {}, batched=True, remove_columns=data.column_names)
    assert rows == [{"input_ids": reference_ids("gpt2", ["a"])[0]}]


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="dill cannot pickle a lambda there")
def test_worker_processes(tok):
    mapped = dataset("arrow", columns=COLUMNS).map(
        lambda batch: tok.encode_batch(batch), batched=True, remove_columns="text", num_proc=2
    )
    assert mapped.column_names == ["int", "float", "struct", "input_ids"]


@both_modes
@pytest.mark.parametrize("format", FORMATS)
def test_errors_count_rows_alike(tok, format, batched):
    data = dataset(format, columns={"text": [b"ok"] * 7 + [b"\xff"]})
    for function, keywords in wrappers(tok):
        with pytest.raises(arrowtok.ArrowtokError, match="row 7:"):
            data.map(function, fn_kwargs=keywords, batched=batched, batch_size=3)


@pytest.mark.parametrize("input_columns", [None, "text"])
@pytest.mark.parametrize("format", [None, "numpy"])
def test_a_row_of_texts_is_never_a_batch(tok, format, input_columns):
    data = dataset(format, columns={"text": [["a", "b"]]})
    for function, keywords in wrappers(tok):
        with pytest.raises(arrowtok.ArrowtokError, match=r"text|str"):
            data.map(function, fn_kwargs=keywords, input_columns=input_columns)


def test_what_a_wrapper_changes_in_place_is_encoded_and_repeated(tok):
    def wrapper(batch):
        batch["text"][0] = "b"
        batch["float"][0] = 7
        return tok.encode_batch(batch, **OVERFLOW)

    row = dataset("numpy", columns=COLUMNS).map(wrapper, batched=True).with_format(None)[0]
    assert (row["float"], row["int"]) == (7, 16777217)
    assert [row["input_ids"]] == reference_ids("gpt2", ["b"])


def test_a_table_that_a_wrapper_builds_is_written_whole(tok):
    data = dataset("arrow", columns=COLUMNS)
    mapped = data.map(
        lambda batch: tok.encode_batch(batch).select(["int", "input_ids"]),
        batched=True,
        remove_columns=data.column_names,
    )
    assert mapped.column_names == ["int", "input_ids"]
