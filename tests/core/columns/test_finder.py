"""A column's name means the same in memory as in files."""

import functools

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arrowtok
from tests.loaded import ours

TEXTS = ["Hello world", None, "Again"]
NAMED = {
    "Text": pa.table({"text": TEXTS}),
    "text": pa.table({" TEXT": TEXTS}),
    "meta.text": pa.table({"meta": [{"text": text} for text in TEXTS]}),
    "META.Text": pa.table({"meta": [{"text": text} for text in TEXTS]}),
    '"a.b"': pa.table({"a.b": TEXTS, "a": [{"b": "other"}] * 3}),
    '"a"."b"': pa.table({"a.b": ["other"] * 3, "a": [{"b": text} for text in TEXTS]}),
}


def through_files(table, tok, column, folder):
    pq.write_table(table, folder / "in.parquet")
    arrowtok.encode_files(folder / "in.parquet", folder / "out.parquet", tok, column=column)
    return pq.read_table(folder / "out.parquet")


def mapped(table, tok, column, batched):
    keywords = {"column": column}
    return datasets.Dataset(table).map(tok.encode_batch, batched=batched, fn_kwargs=keywords).data


ROUTES = {
    "table": lambda table, tok, column, _: tok.encode_batch(table, column=column),
    "dict": lambda table, tok, column, _: tok.encode_batch(table.to_pydict(), column=column),
    "frame": lambda table, tok, column, _: tok.encode_batch(table.to_pandas(), column=column),
    "batched map": lambda table, tok, column, _: mapped(table, tok, column, True),
    "bare map": lambda table, tok, column, _: mapped(table, tok, column, False),
    "tokenize": lambda table, tok, column, _: (
        arrowtok.tokenize(datasets.Dataset(table), tok, column=column).data
    ),
    "files": through_files,
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("column", NAMED)
def test_every_route_finds_the_column(column, route, tmp_path):
    tok = ours("gpt2")
    ids = ROUTES[route](NAMED[column], tok, column, tmp_path)["input_ids"]
    assert pa.table({"ids": ids})["ids"].to_pylist() == tok.encode(TEXTS).to_pylist()


@pytest.mark.parametrize("column", NAMED)
def test_stats_finds_the_column(column):
    summary = arrowtok.stats(NAMED[column], ours("gpt2"), column=column).summary
    assert summary["tokens"].to_pylist() == [3]


def test_completions_are_found_alike():
    tok, plain = ours("gpt2"), pa.table({"prompt": ["A"], "completion": [" b"]})
    nested = pa.table({"Row": plain.to_struct_array()})
    encode = functools.partial(tok.encode_batch, append_eos=False)
    found = encode(nested, prompt_column="row.prompt", completion_column="row.Completion")
    wanted = encode(plain, prompt_column="prompt", completion_column="completion")
    assert found["labels"] == wanted["labels"]


@pytest.mark.parametrize("route", ROUTES)
def test_an_ambiguous_name_is_refused_with_the_choices(route, tmp_path):
    table = pa.table({"Text": TEXTS, "TEXT": TEXTS})
    with pytest.raises(arrowtok.InputError, match="column='Text' or column='TEXT'"):
        ROUTES[route](table, ours("gpt2"), "text", tmp_path)
