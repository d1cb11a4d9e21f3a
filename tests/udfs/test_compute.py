import subprocess
import sys

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest

import arrowtok
from arrowtok_udfs import compute
from tests.support import reference_ids, tokenizer_file

TEXTS = ["Hello world", None, "", "naïve 漢字<|endoftext|>"]
IDS = reference_ids("gpt2", TEXTS)
COUNTS = [None if ids is None else len(ids) for ids in IDS]
ABANDONED_SCAN = """
import sys, pyarrow as pa, pyarrow.dataset as ds
from arrowtok_udfs import compute
batch = pa.record_batch({"text": ["some words to encode " * 2000] * 100})
scanner = ds.dataset([batch] * 2000).scanner(columns={"ids": compute.encode(sys.argv[1])})
"""


@pytest.fixture(scope="module")
def tok():
    tok = arrowtok.load(tokenizer_file("gpt2"))
    compute.register(tok, "gpt2")
    return tok


@pytest.mark.parametrize(
    ("suffix", "type"),
    [("", pa.string()), ("_large", pa.large_string()), ("_view", pa.string_view())],
)
def test_call_function(tok, suffix, type):
    texts = pa.chunked_array([TEXTS[:1], [], TEXTS[1:]], type)
    ids = pc.call_function(f"gpt2_encode{suffix}", [texts])
    assert ids.to_pylist() == IDS
    assert pc.call_function(f"gpt2_count{suffix}", [texts]).to_pylist() == COUNTS
    assert pc.call_function("gpt2_decode", [ids]).to_pylist() == TEXTS
    assert pc.call_function(f"gpt2_encode{suffix}", [texts[0]]).as_py() == IDS[0]


def test_a_scan_of_the_null_type(tok):
    columns = {"ids": compute.encode(tok), "count": compute.count(tok)}
    columns["text"] = compute.decode(tok, "text")
    table = ds.dataset(pa.table({"text": pa.nulls(2)})).to_table(columns=columns)
    assert table.to_pylist() == [dict.fromkeys(columns)] * 2


def test_registering_again(tok):
    compute.register(tokenizer_file("gpt2"), "gpt2")
    with pytest.raises(arrowtok.ArrowtokError, match=r"gpt2_count.*another name"):
        compute.register(tok, "gpt2", split_special_tokens=True)
    with pytest.raises(arrowtok.ArrowtokError, match="dictionary_"):
        compute.register(tok, "dictionary")
    assert "dictionary_count" not in pc.list_functions()
    assert pc.call_function("gpt2_encode", [pa.array(TEXTS)]).to_pylist() == IDS


@pytest.mark.parametrize(
    "type",
    [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())],
)
def test_expressions_in_a_threaded_scan(tok, type):
    data = ds.dataset([pa.record_batch({"text": pa.array(TEXTS, type)})] * 20)
    ids = compute.encode(tok)
    columns = {"ids": ids, "text": compute.decode(tok, ids, skip_special_tokens=True)}
    assert data.to_table(columns=columns)["ids"].to_pylist() == IDS * 20
    if type != pa.string_view():  # which PyArrow cannot filter
        found = data.to_table(columns=columns, filter=compute.count(tok) > 2)
        assert found.to_pylist() == [{"ids": IDS[3], "text": "naïve 漢字"}] * 20


def test_mistakes(tok):
    with pytest.raises(arrowtok.ArrowtokError, match="max_lenght"):
        compute.encode(tok, max_lenght=3)
    with pytest.raises(arrowtok.ArrowtokError, match="UTF-8"):
        ds.dataset(pa.table({"text": [b"\xff"]})).to_table(columns={"n": compute.count(tok)})
    with pytest.raises(pa.ArrowNotImplementedError):
        ds.dataset(pa.table({"text": [1]})).to_table(columns={"n": compute.count(tok)})


@pytest.mark.parametrize("use", ["scanner.head(1)", "reader = scanner.to_reader(); next(reader)"])
def test_an_abandoned_scan_lets_python_exit(use):
    command = [sys.executable, "-c", ABANDONED_SCAN + use, tokenizer_file("gpt2")]
    done = subprocess.run(command, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")
