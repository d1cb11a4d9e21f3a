"""The validation set, stages, dedup and true shares."""

import random
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import arrowtok
from arrowtok import ArrowtokError, mix
from arrowtok.kernels.tokens.documents import add_hashes
from tests.loaded import ours
from tests.pipeline.folders import contents, encode, jsonl, manifest_of, table_in
from tests.pipeline.mix.sources import EOS, FORMATS, rows_in, source, texts_of
from tests.support import tokenizer_file

END = 50256


def held(name, fraction=0.2):
    return {"holdout": fraction, "holdout_output": name}


def documents_in(output):
    """However they are packed, wherever the end token stands."""
    ids = np.concatenate(list(arrowtok.read(output)))
    if manifest_of(output)["format_settings"].get("eos_first"):
        ids = np.roll(ids, -1)
    return [tuple(each.tolist()) for each in np.split(ids, np.flatnonzero(ids == END)[:-1] + 1)]


def written(name, texts, chance):
    """In any format, in one run or by an append."""
    format, cut = chance.choice(FORMATS), chance.randrange(20, len(texts) + 60)
    settings = EOS | {"format": format, "eos_first": format == "bin" and chance.random() < 0.5}
    for number, part in enumerate(filter(None, [texts[:cut], texts[cut:]])):
        rows = [{"text": text} for text in part]
        encode(jsonl(f"{name}-{number}.jsonl", rows), name, append=True, **settings)
    return {*map(tuple, ours("gpt2").encode(texts, **EOS).to_pylist())}


@pytest.mark.parametrize("seed", range(8))
def test_validation_stages_and_shares(seed):
    chance, texts = random.Random(seed), texts_of("all", 900)
    written("all", texts, chance)
    mix("all", "rest", **held("reference"))
    reference = set(documents_in("reference"))
    assert 0.15 < len(reference) / 900 < 0.25

    chance.shuffle(texts)
    count = chance.randint(1, 3)
    sources = {f"s{n}": written(f"s{n}", texts[n::count], chance) for n in range(count)}
    weights = {name: chance.uniform(1, 4) for name in sources}
    seen, stages = Counter(), []
    for stage, fraction in enumerate([0.2, chance.choice([0.1, 0.2]), None]):
        packing = chance.choice([{}, {"pack": 512}, {"pack": 64, "pack_strategy": "wrapped"}])
        summary = mix(
            chance.sample(list(sources), count),
            name := f"stage{stage}",
            weights,
            tokens := chance.choice([5000, 9000, 30_000]),
            after=stages,
            seed=chance.randrange(3),
            format=chance.choice(FORMATS),
            **packing | (held(f"valid{stage}", fraction) if fraction else {}),
        )
        if fraction:
            valid = set(documents_in(f"valid{stage}"))
            assert valid == reference if fraction == 0.2 else valid < reference
        found = Counter(documents_in(name))
        assert not reference & found.keys()
        seen.update(found), stages.append(name)
        assert summary.tokens == arrowtok.read(name).tokens
        for share in summary.sources:
            own = sources[share.name] - reference
            assert share.tokens == sum(found[row] * len(row) for row in own)
            assert share.tokens == pytest.approx(
                tokens * weights[share.name] / sum(weights.values()), abs=100
            )
            uses = [seen[row] for row in own]
            assert max(uses) - min(uses) <= 1, "repeats come only when the source is used up"
            assert share.epochs == pytest.approx(
                sum(seen[row] * len(row) for row in own) / sum(map(len, own))
            )


def test_the_hash_of_a_document_never_changes():
    ids, sums = np.array([7, 15496, 995, 50256], np.int32), np.zeros(2, np.int64)
    add_hashes(ids, *(np.array(each) for each in ([1, 0], [3, 0], [0, 0])), sums)
    assert sums.tolist() == [-4786997679249490226, 0]


@pytest.mark.parametrize(
    ("output", "keywords"),
    [
        ("cut.parquet", {"max_length": 12, "stride": 3, "return_overflowing_tokens": True}),
        ("cut", {"max_length": 9, "return_overflowing_tokens": True, "format": "bin"}),
        ("cut", {"max_length": 400, "padding": "max_length", "padding_side": "left"}),
    ],
)
@pytest.mark.parametrize(("tokenizer", "end"), [("gpt2", EOS), ("bert-base-uncased", {})])
def test_overflow_rows_and_padding_leave_a_document_on_its_side(output, keywords, tokenizer, end):
    jsonl("a.jsonl", [{"id": row, "text": text} for row, text in enumerate(texts_of("a", 200))])
    encode("a.jsonl", "whole", tokenizer, **end)
    keywords = keywords | {"pad_token": 0} if "padding" in keywords else keywords
    encode("a.jsonl", output, tokenizer, **end, **keywords)
    mix("whole", "rest", **held("reference"))
    mix(output, "train", **held("valid"))

    def rows_of(name):
        if "id" in (table := table_in(name)).column_names:
            return set(table["id"].to_pylist())
        data = arrowtok.read(name)
        return {data.origin(row).row for row in range(len(data))}

    assert rows_of("valid") == rows_of("reference") and rows_of("train") == rows_of("rest")


@pytest.mark.parametrize("keywords", [held("valid"), {"dedup": True}])
@pytest.mark.parametrize("format", ["parquet", "bin"])
@pytest.mark.parametrize("is_mixed", [False, True])
def test_documents_that_cannot_be_told_apart_are_refused(keywords, format, is_mixed):
    source("a", format=format, pack=64, pack_strategy="wrapped")
    if is_mixed:
        source("b", format=format, max_length=8, return_overflowing_tokens=True)
        mix("a", "mixed-a", format=format), mix("b", "mixed-b", format=format)
    for name in ["mixed-a", "mixed-b"] if is_mixed else ["a"]:
        with pytest.raises(ArrowtokError, match="cannot be told apart"):
            mix(name, "out", **keywords)


def test_a_key_keeps_its_rows_together():
    texts = texts_of("a", 400)
    for name, kind in ("a", int), ("b", str):
        rows = [{"site": kind(n % 40), "text": f"{name} {t}"} for n, t in enumerate(texts)]
        encode(jsonl(f"{name}.jsonl", rows), name)
    mix("a", "train-a", holdout_by="site", **held("valid-a"))
    mix("b", "train-b", holdout_by="site", **held("valid-b"))
    valid, same, train = (
        {*map(str, table_in(name)["site"].to_pylist())}
        for name in ("valid-a", "valid-b", "train-a")
    )
    assert valid == same and not valid & train and len(valid | train) == 40
    mix("a", "later", after="train-a", max_epochs=2, format="bin")
    assert sorted(rows_in("later")) == sorted(rows_in("train-a"))
    with pytest.raises(ArrowtokError, match="no column 'url' to hold out by, only 'site'"):
        mix("a", "out", holdout_by="url", **held("valid"))


def test_stages_share_one_validation_folder_and_never_train_on_it():
    rows = source("a") + source("b")
    mix(["a", "b"], "one", [3, 1], 3000, **held("valid"))
    before = contents("valid")
    mix(["a", "b"], "two", [1, 2], 3000, after="one", seed=5, **held("valid"))
    assert contents("valid") == before
    mix(["a", "b"], "three", after=["one", "two"])
    assert sorted(rows) == sorted(
        r for name in ("one", "two", "three", "valid") for r in rows_in(name)
    )
    mix(["a", "b"], "four", after="three", max_epochs=2)
    assert not {*rows_in("four")} & {*rows_in("valid")}
    with pytest.raises(ArrowtokError, match=r"no tokens left.*max_epochs"):
        mix(["a", "b"], "five", after=["one", "two", "three"])
    with pytest.raises(ArrowtokError, match="has trained on"):
        mix(["a", "b"], "five", after="one", max_epochs=2, **held("larger", 0.5))
    with pytest.raises(ArrowtokError, match="overlap"):
        mix(["a", "b"], "one", after="one", overwrite=True)


@pytest.mark.parametrize("strategy", ["bfd", "bfd_split"])
@pytest.mark.parametrize("output", ["one", "one.parquet"])
def test_a_document_that_packing_divided_counts_as_used(strategy, output):
    rows = source("a")
    first = mix("a", output, max_epochs=0.5, pack=16, pack_strategy=strategy).sources[0]
    assert first.tokens == arrowtok.read(output).tokens
    mix("a", "two", after=output)
    starts = {row[:16] for row in rows_in("two")}
    assert len(starts) == len(rows) - first.rows
    assert not any(row[:16] in starts for row in rows_in(output))


def test_appended_documents_come_before_any_repeat():
    source("a")
    mix("a", "one", max_epochs=3)
    new = [{"text": text} for text in texts_of("new", 100)]
    encode(jsonl("new.jsonl", new), "a", append=True, shard_bytes=9000, **EOS)
    mix("a", "two", after="one")
    assert sorted(rows_in("two")) == sorted(rows_in("a")[400:])


def test_max_epochs_without_weights():
    rows = source("a", 100) + source("b", 300)
    shares = mix(["a", "b"], "out", max_epochs=2.5).sources
    assert [share.epochs for share in shares] == pytest.approx([2.5, 2.5], abs=0.02)
    assert set(Counter(rows_in("out")).values()) == {2, 3} and {*rows_in("out")} == {*rows}


@pytest.mark.parametrize("windows", [{}, {"max_length": 4, "return_overflowing_tokens": True}])
def test_dedup_takes_each_document_once(windows):
    texts = [f"The same long opening, and then {n}" for n in range(60)]
    for name, own in ("a", texts[:40] * 2), ("b", texts[20:]), ("all", texts):
        encode(jsonl(f"{name}.jsonl", [{"text": text} for text in own]), name, **windows)
    summary = mix(["a", "b"], "out", dedup=True, shuffle=False)
    assert rows_in("out") == rows_in("all")
    assert summary.counts["rows_duplicate"] == len(rows_in("all"))
    assert mix(["a", "b"], "b-alone", [0, 1], dedup=True).rows_out == len(rows_in("b"))


def test_padding_is_not_tokens():
    source("a", padding="max_length", max_length=300, pad_token=0)
    source("b", return_attention_mask=True)
    summary = mix(["a", "b"], "out", [1, 1])
    assert summary.tokens == pc.sum(pc.list_flatten(table_in()["attention_mask"])).as_py()
    assert summary.sources[0].share == pytest.approx(0.5, abs=0.01)
    source("c", padding="max_length", max_length=300, pad_token=0, return_attention_mask=False)
    with pytest.raises(ArrowtokError, match="'c' is padded"):
        mix("c", "other", tokens=1000)


def test_packed_rows_are_shuffled():
    lengths = [64] * 200 + [4] * 3200
    table = pa.table({"input_ids": [[length] * length for length in lengths]})
    mix(table, "out", pack=64, tokenizer=tokenizer_file("gpt2"))
    is_long = np.array([row[0] == 64 for row in rows_in("out")])
    assert all(0.3 < quarter.mean() < 0.7 for quarter in np.split(is_long, 4))
    assert not list(Path("out").rglob("spool*"))


def test_a_named_tokenizer_must_be_that_of_the_earlier_stage():
    source("a", 50), mix("a", "first")
    table = pa.table({"input_ids": [[1, 2]]})
    with pytest.raises(ArrowtokError, match=r"'first' was encoded with .*name the one"):
        mix(table, "second", after="first", tokenizer=tokenizer_file("smollm2"))
