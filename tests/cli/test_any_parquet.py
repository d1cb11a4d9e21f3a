"""Odd Parquet files that encode, decode and verify take with no flags."""

import json
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrowtok.io.filesystem import text_stream
from arrowtok.io.formats import interfaces as base
from arrowtok.io.formats import tables
from tests.cli.running import OUT, encode, parquet, run, written
from tests.support import tokenizer_file


def decode(*names):
    return written(run("decode", *names, "-o", OUT, "-t", tokenizer_file("gpt2")))["text"]


@pytest.mark.parametrize(
    ("default", "flag"),
    [("DEFAULT_MAX_ROW_BYTES", "--max-row-bytes"), ("DEFAULT_MAX_EXPANSION", "--max-expansion")],
)
@pytest.mark.parametrize(
    "command",
    [["encode", "-o", OUT], ["decode", "-o", OUT, "--output-column", "again"], ["verify"]],
    ids=lambda command: command[0],
)
def test_a_limit_applies_only_if_it_is_given(command, default, flag, monkeypatch):
    monkeypatch.setattr(base if "ROW" in default else text_stream, default, 1)
    monkeypatch.setattr(tables, "EXPANSION_FLOOR", 0)
    monkeypatch.setattr(tables, "BATCH_BYTES", 0)
    ids = {"input_ids": [[64]]} if command[0] == "decode" else {}
    given = parquet(text=["a " * 1000], **ids), "-t", tokenizer_file("gpt2")
    assert flag in run(*command, *given, flag, 1).stderr
    assert run(*command, *given).exit_code == 0
    assert flag in run("count", *given).stderr


@pytest.mark.parametrize("name", ['"a"', '"\n', "a.b"])
def test_a_columns_own_name_wins(name):
    columns = {"a": [{"b": "b"}], name: ["a"]}
    assert written(encode(parquet(**columns), "--column", name))["input_ids"].to_pylist() == [[64]]


@pytest.mark.parametrize(
    "name", ["a.bin", "a.idx", *["\udcff.parquet"] * (sys.platform == "linux")]
)
def test_ids_under_any_name_are_decoded(name):
    Path(parquet(input_ids=[[64]])).rename(name)
    assert decode(name).to_pylist() == ["a"]


@pytest.mark.skipif(pa.cpp_version_info < (22,), reason="it cannot write list views to Parquet")
def test_list_views_are_decoded_beside_lists():
    views = pa.array([[65, 66], None, [], [67]], pa.list_view(pa.int32()))
    names = parquet("a.parquet", input_ids=[[64]]), parquet("b.parquet", input_ids=views)
    assert decode(*names).to_pylist() == ["a", "bc", None, "", "d"]


def test_only_passthrough_columns_keep_their_features():
    features = {"text": {"_type": "Value"}, "label": {"_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table({"text": ["a"], "label": [0]}, metadata=metadata), "in.parquet")
    kept = json.loads(written(encode("in.parquet")).schema.metadata[b"huggingface"])
    assert list(kept["info"]["features"]) == ["label"]
