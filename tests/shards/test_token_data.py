import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import arrowtok
from arrowtok import ArrowtokError, mix, read
from arrowtok.io import formats
from arrowtok.pipeline import show as tracing
from arrowtok.shards import token_data
from tests.cli.running import run
from tests.loaded import ours
from tests.pipeline.folders import encode, jsonl, shards_in
from tests.pipeline.mix.sources import EOS, rows_in, source, text_at, texts_of
from tests.support import tokenizer_file

FORMATS = formats.CHOICES["format"]


@pytest.mark.parametrize("format", FORMATS)
def test_rows_and_windows(format):
    rows = source("a", format=format)
    ids = np.concatenate(rows)
    for data in read("a"), pickle.loads(pickle.dumps(read("a"))):
        assert (len(data), data.tokens) == (len(rows), len(ids))
        assert [tuple(data[row].tolist()) for row in (399, 0, -1, np.int64(7))] == [
            rows[i] for i in (399, 0, -1, 7)
        ]
        for length in 7, 3000, len(ids) + 1:
            windows = pickle.loads(pickle.dumps(data.windows(length)))
            whole = ids[: len(ids) // length * length].reshape(-1, length)
            assert [window.tolist() for window in windows] == whole.tolist()
    assert len(pickle.dumps(data)) < 1000
    with pytest.raises(IndexError, match="no row 400"):
        data[400]
    assert run("check", "a").exit_code == 0
    first = rows_in(shards_in("a")[0])
    assert first and first == rows[: len(first)]


@pytest.mark.parametrize("fits", [False, True])
def test_decoded_blocks_are_all_kept_only_if_they_fit(fits, monkeypatch):
    rows = source("a", format="parquet")
    monkeypatch.setattr(token_data, "CACHED_BLOCKS", 0)
    monkeypatch.setattr(token_data, "CACHED_TOKENS", sum(map(len, rows)) - (not fits))
    data = read("a")
    assert [tuple(row.tolist()) for row in data] == rows
    assert bool(data._block.cache_info().currsize) == fits


@pytest.mark.torch
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_data_loader_with_workers(start):
    from torch.utils.data import DataLoader

    ids = np.concatenate(source("a", format="megatron"))
    loader = DataLoader(read("a").windows(64), 8, num_workers=2, multiprocessing_context=start)
    found = np.concatenate([batch.numpy().ravel() for batch in loader])
    assert found.tolist() == ids[: len(ids) // 64 * 64].tolist()


@pytest.mark.slow
def test_reading_imports_no_torch():
    source("a", 5)
    program = (
        "import arrowtok, sys; arrowtok.read('a').samples(2)[0]; list(arrowtok.BatchSampler(4, 2));"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.parametrize("format", FORMATS)
def test_count_and_stats_take_ids(format):
    rows = source("a", format=format)
    counted = json.loads(run("count", "a", "--json").stdout)
    assert (counted["rows_in"], counted["tokens"]) == (400, sum(map(len, rows)))
    expected = arrowtok.stats(texts_of("a", 400), ours("gpt2"), **EOS)
    for found in arrowtok.stats("a"), arrowtok.stats(read("a")):
        assert found.lengths == expected.lengths and found.tokens == expected.tokens
        assert found.summary["bytes"] == expected.summary["bytes"]
    assert f"{counted['tokens']:,}" in run("stats", "a").stdout


def assert_every_row_is_traced(output):
    data = read(output)
    assert len(data)
    for row in range(len(data)):
        assert text_at(data.origin(row)) == ours("gpt2").decode(data[row], skip_special_tokens=True)


def test_origins_through_skipped_rows_small_files_and_two_mixtures():
    rows = [{"text": text} for text in texts_of("a", 600)]
    rows[5::37] = ["{broken"] * len(rows[5::37])
    names = [jsonl("in/large.jsonl", rows[:500])]
    names += [jsonl(f"in/{first}.jsonl", rows[first : first + 10]) for first in range(500, 600, 10)]
    encode(names, "a", on_error="skip", shard_bytes=7000, **EOS)
    source("b", 100, format="bin")
    mix(["a", "b"], "once", [1, 1], 20_000, min_tokens=6, holdout=0.1, holdout_output="held")
    mix(["b", "once", "held"], "twice", format="megatron", shard_tokens=4000)
    for output in "a", "b", "once", "held", "twice":
        assert_every_row_is_traced(output)


@pytest.mark.parametrize("strategy", ["bfd", "bfd_split", "wrapped"])
@pytest.mark.parametrize("packer", ["encode", "mix"])
def test_every_token_is_traced_through_packing(strategy, packer):
    packing = {"pack": 32, "pack_strategy": strategy}
    rows = source("a", 120, **packing if packer == "encode" else {})
    mix("a", "out", shard_tokens=900, **packing if packer == "mix" else {})
    data, by_row = read("out"), {}
    for token, id in enumerate(np.concatenate(list(data)).tolist()):
        by_row.setdefault(data._origin_of_token(token), []).append(id)
    kept = 32 if strategy == "bfd" else None
    assert {origin: sorted(ids) for origin, ids in by_row.items()} == {
        ("a.jsonl", row): sorted(ids[:kept]) for row, ids in enumerate(rows)
    }


def test_overflow_rows_of_a_text_have_its_origin():
    source("a", 30, max_length=8, return_overflowing_tokens=True)
    data = read("a")
    rows = [data.origin(row).row for row in range(len(data))]
    assert len(rows) > 30 and rows == sorted(rows) and set(rows) == set(range(30))


def test_show():
    encode(
        jsonl("a.jsonl", [{"text": "one two"}, "{", {"text": "three \x1b[31mfour"}]),
        "a",
        on_error="skip",
    )
    assert (
        run("show", "a", "--row", 0).stdout == "row 0, token 0, from 'a.jsonl', row 0\n  one two\n"
    )
    shown = run("show", "a", "--token", 3).stdout
    assert (
        shown.startswith("row 1, token 3, from 'a.jsonl', row 2\n  three >>> ")
        and "\x1b" not in shown
    )
    result = run("show", "a", "--token", 99)
    assert result.exit_code == 2 and "no token 99" in result.stderr


@pytest.mark.parametrize("tokenizer", ["gpt2", "llama-2"])
def test_show_keeps_characters_whole(tokenizer, monkeypatch):
    monkeypatch.setattr(tracing, "CONTEXT_TOKENS", 5)
    text = "a😀🦩𠜎 b 🦩c"
    encode(jsonl("a.jsonl", [{"text": text}]), "a", tokenizer, add_special_tokens=False)
    shown = [tracing.trace_text("a", None, token, None) for token in range(read("a").tokens)]
    assert len(shown) > len(text)
    assert all(each.text and each.before + each.text in text for each in shown)
    assert {each.text[0] for each in shown} >= set("a😀🦩𠜎c")


def test_a_single_file_says_that_it_has_no_origins():
    arrowtok.encode_files(jsonl("a.jsonl", [{"text": "one"}]), "a.parquet", tokenizer_file("gpt2"))
    assert "origin unknown" in run("show", "a.parquet", "--row", 0).stdout
    with pytest.raises(ArrowtokError, match="no record of this origin"):
        read("a.parquet").origin(0)


def test_the_record_of_origins_is_small():
    source("a", 5000)
    mix("a", "out", format="bin")
    assert not Path("a/__arrowtok__/origins").exists()
    assert 0 < sum(file.stat().st_size for file in Path("out").rglob("*.runs")) < 3 * 5000


def test_a_pickle_does_not_open_another_mixture():
    source("a", 50)
    mix("a", "out")
    kept = pickle.dumps(read("out"))
    mix("a", "out", seed=1, overwrite=True)
    with pytest.raises(ArrowtokError, match="has changed"):
        pickle.loads(kept)


def test_what_has_no_answer_says_why():
    source("packed", 50, format="bin", pack=64)
    encode(jsonl("a.jsonl", [{"text": None}, {"text": "y"}]), "a", format="bin", **EOS)
    mix(["packed", "a"], "out", shuffle=False)
    assert read("out").origin(-1) == ("a.jsonl", 1)
    with pytest.raises(ArrowtokError, match="is empty"):
        read("out").origin(-2)
    with pytest.raises(ArrowtokError, match="one integer"):
        read("out")[:2]
    shown = run("show", "out", "--row", 0, "-t", tokenizer_file("smollm2"))
    assert "another tokenizer" in shown.stderr


def test_counting_one_arrow_file():
    rows = source("a", 50, format="arrow")
    result = run("count", *Path("a").glob("*.arrow"), "--json")
    assert json.loads(result.stdout)["tokens"] == sum(map(len, rows))
