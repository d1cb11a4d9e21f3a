import json
import os
import shutil
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pytest

import arrowtok
from arrowtok import ArrowtokError, mix
from arrowtok.kernels.tokens.shuffling import shuffle
from tests.cli.running import run, start
from tests.loaded import ours
from tests.pipeline.folders import (
    contents,
    encode,
    is_whole,
    jsonl,
    manifest_of,
    shards_in,
    table_in,
)
from tests.pipeline.mix.sources import FORMATS, rows_in, source
from tests.support import ROOT, tokenizer_file

CHAT = {"chat": True, "tokenizer": "smollm2", "shard_bytes": 3000}


@pytest.mark.parametrize("written", FORMATS)
def test_every_format_merges_into_every_other(written):
    rows = [row for format in FORMATS for row in source(format, 150, format=format)]
    summary = mix(FORMATS, "out", format=written, shuffle=False, shard_tokens=3000)
    assert rows_in("out") == rows and is_whole()
    assert (summary.rows_out, summary.tokens) == (len(rows), sum(map(len, rows)))
    mix(FORMATS, "shuffled", format=written)
    assert rows != rows_in("shuffled") and sorted(rows) == sorted(rows_in("shuffled"))


def test_the_end_of_text_moves_with_the_format():
    rows = source("a", format="bin", eos_first=True, llmc_header=True)
    mix("a", "last", format="megatron", shuffle=False)
    mix("last", "first", format="bin", eos_first=True, llmc_header=True, shuffle=False)
    assert rows_in("last") == rows
    assert rows_in("first") == rows_in("a") == [row[-1:] + row[:-1] for row in rows]


def test_shares_and_epochs():
    sources = {"a": source("a", 6000), "b": source("b", 300), "c": source("c", 50)}
    summary = mix(list(sources), "out", weights=[3, 1, 0], tokens="0.1M", format="bin")
    found = Counter(rows_in("out"))
    recorded = manifest_of()["sources"]
    for (name, rows), share, weight in zip(sources.items(), recorded, [0.75, 0.25, 0], strict=True):
        tokens = sum(found[row] * len(row) for row in rows)
        epochs = tokens / sum(map(len, rows))
        assert tokens == pytest.approx(100_000 * weight, rel=0.01)
        assert {found[row] for row in rows} <= {int(epochs), int(epochs) + 1}
        assert share == {
            "name": name,
            "rows": sum(found[row] for row in rows),
            "tokens": tokens,
            "share": pytest.approx(tokens / summary.tokens),
            "epochs": pytest.approx(epochs),
        }
    assert recorded[0]["epochs"] < 1 < 2 < recorded[1]["epochs"]
    preview = mix(list(sources), "no", weights=[3, 1, 0], tokens=100_000, dry_run=True)
    assert preview.sources == summary.sources and not Path("no").exists()


def test_with_no_budget_the_scarcest_source_sets_it():
    source("a", 2000), source("b", 100)
    for epochs in None, 2.5:
        a, b = mix(["a", "b"], f"out{epochs}", weights=[1, 1], max_epochs=epochs).sources
        assert b.epochs == pytest.approx(epochs or 1, rel=0.02)
        assert a.share == pytest.approx(0.5, abs=0.01)


def test_a_budget_that_cannot_be_met():
    source("a")
    short = 50_000 - 2 * sum(map(len, source("b", 100)))
    with pytest.raises(ArrowtokError, match=f"'b' is {short:,} tokens short.*max_epochs"):
        mix(["a", "b"], "out", weights=[1, 1], tokens=100_000, max_epochs=2)
    assert not Path("out").exists()


def test_less_than_an_epoch():
    source("a")
    assert mix("a", "out", max_epochs=0.5).sources[0].epochs == pytest.approx(0.5, abs=0.01)
    with pytest.raises(ArrowtokError, match="'none' would get no rows"):
        mix("a", "none", tokens=1)


def test_no_order_is_left():
    rows = source("a", 3000) + source("b", 3000)
    mix(["a", "b"], "out", shard_tokens=20_000)
    places = {row: place for place, row in enumerate(rows)}
    order = np.array([places[row] for row in rows_in("out")])
    assert abs(np.corrcoef(order, np.arange(6000))[0, 1]) < 0.05
    assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.05
    assert (np.abs(np.diff(order)) == 1).sum() < 10
    assert all(0.43 < (own < 3000).mean() < 0.57 for own in np.split(order, 6))


def test_the_shuffle_is_uniform_and_fixed():
    orders = Counter()
    for seed in range(12_000):
        shuffle(items := np.arange(4), seed)
        orders[tuple(items.tolist())] += 1
    assert len(orders) == 24 and all(420 < count < 580 for count in orders.values())
    shuffle(items := np.arange(8), 0)
    assert items.tolist() == [5, 6, 0, 1, 2, 3, 4, 7], "stored plans depend on this order"


@pytest.mark.parametrize("shard_tokens", [2000, 7000, "1T"])
def test_shards_are_even(shard_tokens):
    rows = source("a", 1000)
    mix("a", "out", shard_tokens=shard_tokens, format="megatron")
    sizes = [shard["tokens"] for shard in manifest_of()["shards"]]
    assert len(sizes) == (1 if shard_tokens == "1T" else round(sum(sizes) / shard_tokens))
    assert max(sizes) - min(sizes) <= 2 * max(map(len, rows))


MIXED = ["a", "b"], "out", [2, 1], 40_000
FLAGS = "a", "b", "-o", "out", "--weights", "2,1", "--tokens", "40k", "--shard-tokens", 5000


@pytest.fixture
def whole():
    source("a", 900), source("b", 200, format="megatron")
    mix(*MIXED, shard_tokens=5000, n_jobs=1)
    files = contents()
    shutil.rmtree("out")
    return files


def test_the_seed_alone_decides_the_bytes(whole):
    assert run("mix", *FLAGS, "-j", 2).exit_code == 0 and contents() == whole
    shutil.rmtree("out")
    for share in 2, 0, 1:
        assert not is_whole()
        mix(*MIXED, shard_tokens=5000, shard=(share, 3))
    assert contents() == whole
    with pytest.raises(ArrowtokError, match="seed"):
        mix(*MIXED, shard_tokens=5000, seed=1)
    before = rows_in("out")
    mix(*MIXED, shard_tokens=5000, seed=1, overwrite=True)
    assert rows_in("out") != before and is_whole()


@pytest.mark.slow
def test_processes_give_the_same_bytes(whole):
    mix(*MIXED, shard_tokens=5000, n_jobs=2, backend="processes")
    assert contents() == whole


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("sync", [1, 4, 9, 30])
def test_sigkill(whole, sync):
    before = f"""
import itertools, os
syncs = itertools.count(1)
os.fsync = lambda _: next(syncs) == {sync} and os.kill(os.getpid(), 9)
"""
    process = start("mix", *FLAGS, before=before)
    process.communicate()
    assert process.returncode == -signal.SIGKILL and not is_whole()
    assert run("mix", *FLAGS).exit_code == 0 and contents() == whole


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_labels_travel_with_their_ids(format):
    encode(ROOT / "data/chat.jsonl", "chat", format=format, **CHAT)

    def pairs(table):
        return [*zip(*table.select(["input_ids", "labels"]).to_pydict().values(), strict=True)]

    before = pairs(table_in("chat", format))
    mix("chat", "out")
    assert pairs(table_in()) != before and sorted(pairs(table_in())) == sorted(before)
    learned = mix("chat", "short", pack=64, pack_strategy="bfd").counts["tokens_learned"]
    assert learned == sum(label != -100 for _, row in pairs(table_in("short")) for label in row)
    wide = pa.table({"input_ids": [[1]], "labels": [[1]]})
    assert (
        mix(["chat", wide], "both", tokenizer=tokenizer_file("smollm2")).rows_out == len(before) + 1
    )
    mix("chat", "packed", pack=1024)
    expected = arrowtok.pack(table_in().select(["input_ids", "labels"]), 1024)
    assert sorted(pairs(table_in("packed"))) == sorted(pairs(expected))
    with pytest.raises(ArrowtokError, match=r"labels.*ids_only"):
        mix("chat", "flat", format="bin")


def test_short_rows_are_dropped_and_counted():
    rows = source("a")
    result = run("mix", "a", "-o", "out", "--min-tokens", 10, "--no-shuffle", "--quiet")
    long = [row for row in rows if len(row) >= 10]
    assert rows_in("out") == long and not result.stderr
    assert manifest_of()["counts"] == {"rows_too_short": 400 - len(long)}


def test_tables_datasets_and_single_files():
    rows = [row[:-1] for row in source("a", 50)]
    encode("a.jsonl", "a.parquet")
    table = pa.table({"input_ids": [[1, 2], [3]], "note": ["x", "y"]})
    data = datasets.Dataset(table).select([1, 0])
    mix([table, "a.parquet", data], "out.parquet", shuffle=False, tokenizer=tokenizer_file("gpt2"))
    assert rows_in("out.parquet") == [(1, 2), (3,), *rows, (3,), (1, 2)]
    mix(data, "out", format="bin")
    assert sorted(rows_in("out")) == [(1, 2), (3,)] and is_whole()
    assert not list(Path("out").rglob("spool*"))


def test_other_columns_keep_their_types_and_features():
    views = pa.table({"input_ids": [[1], [2], [3]], "note": pa.array([*"abc"], pa.string_view())})
    mix(views, "views", format="arrow")
    assert table_in("views", "arrow").to_pylist() != views.to_pylist()
    assert sorted(table_in("views", "arrow").to_pylist(), key=str) == views.to_pylist()
    data = datasets.Dataset.from_dict({"input_ids": [[1], [2]], "kind": ["x", "y"]})
    mix(data.class_encode_column("kind"), "out.parquet")
    assert datasets.Dataset.from_parquet("out.parquet").features["kind"].names == ["x", "y"]


def test_a_shard_that_is_named_alone_has_its_folders_settings():
    rows = source("a", 50, format="bin", eos_first=True)
    source("b", 50, tokenizer="smollm2")
    (shard,) = Path("a").glob("*.bin")
    with pytest.raises(ArrowtokError, match="one tokenizer"):
        mix([shard, "b"], "out")
    mix(shard, "out", shuffle=False)
    assert rows_in("out") == rows


def test_ids_without_a_tokenizer_are_doubted():
    source("a", 50)
    with pytest.raises(ArrowtokError, match=r"'input 1' has.*not below 50,257"):
        mix(["a", pa.table({"input_ids": [[50_257]]})], "out", tokenizer=tokenizer_file("gpt2"))
    with pytest.raises(ArrowtokError, match=r"'input 1' records no tokenizer.*tokenizer="):
        mix(["a", pa.table({"input_ids": [[1]]})], "out")


def damaged():
    content = bytearray(shards_in("b")[0].read_bytes())
    content[len(content) // 2] ^= 1
    shards_in("b")[0].write_bytes(content)


@pytest.mark.parametrize(
    ("spoil", "keywords", "message"),
    [
        (
            lambda: source("b", tokenizer="smollm2", overwrite=True),
            {},
            "'a' and 'b' were.*one tokenizer",
        ),
        (lambda: Path("b/__arrowtok__/manifest.json").unlink(), {}, "'b' is unfinished"),
        (lambda: shards_in("b")[0].unlink(), {}, "'b' is damaged: 'part-0.*missing"),
        (damaged, {}, "'b' is damaged: 'part-0.*checksum"),
        (lambda: shutil.rmtree("b"), {}, "'b'"),
        (int, {"weights": [1]}, "2 inputs and 1 weight;"),
        (int, {"weights": [1, -1]}, "weights"),
        (int, {"tokens": "many"}, "not a number of tokens"),
        (int, {"tokens": "900T"}, "tokens"),
        (int, {"holdout": 0.1}, "holdout_output"),
        (int, {"holdout": 0.1, "holdout_output": "a/held"}, "overlap"),
        (int, {"min_tokens": 10_000}, "min_tokens"),
        (int, {"remove_columns": "nope"}, "no input has a column 'nope'"),
        (int, {"wieghts": [1, 1]}, "weights"),
    ],
)
def test_refusals_write_nothing(spoil, keywords, message):
    source("a", 50), source("b", 50)
    spoil()
    with pytest.raises(ArrowtokError, match=message):
        mix(["a", "b"], "out", **keywords)
    assert not Path("out").exists()


def test_null_and_empty_rows_stay_as_they_are():
    encode(jsonl("a.jsonl", [{"text": "a"}, {"text": None}, {"text": ""}]), "a")
    mix("a", "out", shuffle=False)
    assert table_in()["input_ids"].to_pylist() == [[64], None, []]


def test_a_mixture_decodes_without_its_sources():
    shutil.copy(tokenizer_file("gpt2"), "own.json")
    arrowtok.encode_files(jsonl("a.jsonl", [{"text": "Hello"}]), "a", "own.json")
    Path("own.json").unlink()
    summary = json.loads(run("mix", "a", "-o", "out", "--format", "bin", "--json").stdout)
    shutil.rmtree("a")
    assert summary["sources"][0]["tokens"] == ours("gpt2").count("Hello")
    assert run("decode", "out", "-o", "text.parquet").exit_code == 0
    assert table_in("text.parquet")["text"].to_pylist() == ["Hello"]


@pytest.mark.parametrize("folder", ["plain", "spool-1", "__arrowtok__/spool-0123456789abcdef"])
@pytest.mark.parametrize("name", ["ids", "links"])
def test_an_input_is_never_the_output(folder, name):
    encode(jsonl(), output := f"{folder}/ids")
    shutil.copytree(Path(output).absolute(), f"{folder}/links", copy_function=os.symlink)
    before = contents(output)
    with pytest.raises(ArrowtokError, match="overlap"):
        arrowtok.mix(f"{folder}/{name}", output, overwrite=True)
    assert contents(output) == before


@pytest.mark.parametrize(
    "weights", [{"b": 1, "in/a": 3}, {Path("in/b"): 1, "./in/a/": 3}, ["a=3", "b=1"]]
)
def test_weights_by_name(weights):
    Path("in").mkdir(), source("in/a"), source("in/b")
    a, b = mix(["in/a", "in/b"], "out", weights, 4000).sources
    assert (a.share, b.share) == pytest.approx((0.75, 0.25), abs=0.02)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"weights": {"a": 1}}, "none for 'b'"),
        ({"weights": {"a": 1, "c": 1}}, "'c', which is no input"),
        ({"weights": ["a=1", "b=1", "./a=2"]}, "2 inputs and 3 weights"),
        ({"weights": ["a=1", "2"]}, "each with a name or none"),
        ({"weights": [1, 10_000], "tokens": 1000}, "'a' would get no rows"),
        *(({"tokens": count}, "not a number") for count in ["1,5k", "1,500k", "1 5", "1,50"]),
        ({"holdout": 1e-9, "holdout_output": "held"}, "sets no document aside"),
        ({"holdout_by": "url"}, "needs holdout"),
    ],
)
def test_requests_that_cannot_be_met(keywords, message):
    source("a", 50), source("b", 50)
    with pytest.raises(ArrowtokError, match=message):
        mix(["a", "b"], "out", **keywords)
    assert not Path("out").exists() and not Path("held").exists()


@pytest.mark.parametrize("count", ["2,000", "2 000", "2_000", "2k", "2 K", "2e3", 2000.0])
def test_ways_to_write_a_count(count):
    source("a")
    assert mix("a", "out", tokens=count, dry_run=True).estimated_tokens == pytest.approx(2000, 0.02)


@pytest.mark.parametrize("format", ["parquet", "bin"])
@pytest.mark.parametrize("other", [{}, {"append_eos": True, "eos_token": "!"}])
def test_sources_must_end_alike(format, other):
    source("a", 50, format=format)
    encode("a.jsonl", "b", format=format, **other)
    with pytest.raises(ArrowtokError, match=r"'a' end in '<\|endoftext\|>', and those of 'b' in"):
        mix(["a", "b"], "out")


def test_the_end_token_of_a_table_is_read_from_its_rows():
    source("a", 50)
    vouched = {"tokenizer": tokenizer_file("gpt2")}
    assert mix(["a", pa.table({"input_ids": [[5, 50256]]})], "out", **vouched).rows_out == 51
    with pytest.raises(ArrowtokError, match="no end token"):
        mix(["a", pa.table({"input_ids": [[5, 6]]})], "other", **vouched)


@pytest.mark.parametrize("format", ["parquet", "megatron"])
def test_a_shard_is_not_taken_twice_nor_from_an_unfinished_folder(format):
    source("a", format=format)
    with pytest.raises(ArrowtokError, match="named twice"):
        mix(["a", shards_in("a")[0]], "out")
    Path("a/__arrowtok__/manifest.json").unlink()
    with pytest.raises(ArrowtokError, match="unfinished folder"):
        mix(shards_in("a")[0], "out")


def test_identical_runs_at_once_all_succeed(whole):
    with ThreadPoolExecutor(4) as threads:
        runs = [threads.submit(mix, *MIXED, shard_tokens=5000) for _ in range(6)]
    assert len({run.result().tokens for run in runs}) == 1 and contents() == whole


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("output", [["out.parquet"], ["out", "--shard", "0/1"]])
def test_a_killed_run_leaves_no_copy_after_a_rerun(output, tmp_path, monkeypatch):
    source("a"), Path("temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", temporary := str(tmp_path / "temporary"))
    before = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9)"
    start("mix", "a", "-o", *output, before=before, TMPDIR=temporary).communicate()
    assert list(Path().rglob("spool*"))
    assert run("mix", "a", "-o", *output).exit_code == 0 and not list(Path().rglob("spool*"))


def test_the_plan_knows_a_source_by_its_tokens():
    tokens = sum(map(len, source("a", 50)))
    mix("a", "out")
    (stored,) = manifest_of()["inputs"]
    assert list(stored) == ["name", "size", "stamp", "checksum"] and stored["size"] == tokens
    source("a", 60, overwrite=True)
    with pytest.raises(ArrowtokError, match=f"input 'a' had {tokens:,} tokens and has"):
        mix("a", "out")


def test_mix_and_encode_do_not_resume_each_other():
    source("a", 50), source("b", 50), mix("a", "out")
    for append in False, True:
        with pytest.raises(ArrowtokError, match=r"cannot resume '.*out'"):
            encode("a.jsonl", append=append)
    with pytest.raises(ArrowtokError, match=r"cannot resume '.*b'"):
        mix("a", "b")
