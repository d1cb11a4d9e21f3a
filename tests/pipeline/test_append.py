import contextlib
import itertools
import os
import shutil
import signal
import threading
from pathlib import Path

import fsspec
import pytest

import arrowtok
from arrowtok import ArrowtokError
from arrowtok.io.filesystem.location import Location
from tests.cli.running import start
from tests.loaded import ours
from tests.pipeline.folders import (
    contents,
    encode,
    identities,
    is_whole,
    jsonl,
    manifest_of,
    shards_in,
    table_in,
)
from tests.pipeline.mix.sources import FORMATS, rows_in, text_at, texts_of
from tests.support import tokenizer_file

TEXTS = {name: texts_of(name, 300) for name in "mab"}


@pytest.fixture(autouse=True)
def inputs(in_empty_folder):
    for name, texts in TEXTS.items():
        jsonl(f"{name}.jsonl", [{"text": text} for text in texts])


def expected(names):
    texts = [text for name in names for text in TEXTS[name]]
    return list(map(tuple, ours("gpt2").encode(texts).to_pylist()))


@pytest.mark.parametrize("format", FORMATS)
def test_new_inputs_come_last_and_old_shards_stay(format):
    encode("m.jsonl", format=format, append=True)
    before = {path: id for path, id in identities().items() if path.name.startswith("part-")}
    assert manifest_of()["format_version"] == 3
    encode("a.jsonl", format=format, append=True)
    summary = encode("*.jsonl", format=format, append=True)
    assert rows_in("out") == expected("mab") and is_whole() and summary.rows_out == 900
    assert before.items() <= identities().items() and manifest_of()["format_version"] == 3
    data = arrowtok.read("out")
    assert [text_at(data.origin(row)) for row in (0, 301, 899)] == [
        TEXTS["m"][0],
        TEXTS["a"][1],
        TEXTS["b"][-1],
    ]
    if format in ("parquet", "arrow"):
        assert list(map(tuple, table_in(format=format)["input_ids"].to_pylist())) == expected("mab")


def test_repeating_adds_nothing(caplog):
    encode("m.jsonl"), encode("a.jsonl", append=True)
    whole = contents()
    shutil.copy("a.jsonl", "renamed.jsonl")
    for names in "a.jsonl", ["a.jsonl", "m.jsonl"], "m.jsonl", "renamed.jsonl":
        encode(names, append=True)
        assert contents() == whole
    assert not caplog.text


def test_shares_and_a_lost_shard():
    encode("m.jsonl", "whole"), encode("a.jsonl", "whole", append=True), encode("m.jsonl")
    for share in 1, 0:
        encode("a.jsonl", append=True, shard=(share, 2))
    assert contents() == contents("whole")
    shards_in()[0].unlink()
    with pytest.raises(ArrowtokError, match="lost shards"):
        encode("b.jsonl", append=True)
    encode("m.jsonl", append=True)
    assert contents() == contents("whole")


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("a.jsonl", {"max_length": 5}, "max_length"),
        ("a.jsonl", {"tokenizer": "smollm2"}, "tokenizer"),
        ("a.jsonl", {"format": "bin"}, "format"),
        ("a.jsonl", {"overwrite": True}, "only one"),
        ("a.jsonl", {"append": False}, "append"),
        ("m.jsonl", {}, "has grown"),
        ("./m.jsonl", {}, "has grown"),
    ],
)
def test_refusals_change_nothing(name, keywords, message):
    encode("m.jsonl")
    before = contents()
    with Path("m.jsonl").open("a") as file:
        file.write('{"text": "more"}\n')
    with pytest.raises(ArrowtokError, match=message):
        encode(name, **{"append": True} | keywords)
    assert contents() == before


@pytest.mark.parametrize("name", ["new.jsonl", "memory://appended.jsonl"])
def test_other_rows_under_a_known_name_are_added(name):
    for letter, repeats in ("m", 12), ("a", 20):
        with fsspec.open(name, "wb") as file:
            file.write(Path(f"{letter}.jsonl").read_bytes() * repeats)
        encode(name, append=True)
    assert rows_in("out") == expected("m" * 12 + "a" * 20)


def interrupt_an_append(good_rows):
    jsonl("bad.jsonl", [*({"text": text} for text in TEXTS["a"][:good_rows]), "{"])
    with pytest.raises(ArrowtokError, match=r"bad\.jsonl"):
        encode("bad.jsonl", append=True, n_jobs=1)


def test_an_append_that_finishes_nothing_leaves_the_folder_as_it_was():
    encode("m.jsonl")
    before = contents()
    interrupt_an_append(1)
    assert contents() == before


@pytest.mark.parametrize(("name", "result"), [("b.jsonl", "mb"), ("m.jsonl", "m")])
def test_an_interrupted_append_is_dropped_only_on_request(name, result):
    encode("m.jsonl")
    interrupt_an_append(300)
    before = contents()
    with pytest.raises(ArrowtokError, match="overwrite=True with append=True"):
        encode(name, append=True)
    assert contents() == before
    encode(name, append=True, overwrite=True)
    assert rows_in("out") == expected(result) and is_whole()
    encode("a.jsonl", append=True)
    assert rows_in("out") == expected(result + "a") and is_whole()


@pytest.mark.slow
@pytest.mark.parametrize("paused", ["a", "m"], ids=["new-input", "known-input"])
@pytest.mark.parametrize("others", ["b", "ab"])
def test_appends_at_once_lose_nothing_wherever_one_is_paused(paused, others, monkeypatch):
    """Before each look at the folder or change to it, in turn, the other appends run whole."""

    def append(name):
        with contextlib.suppress(ArrowtokError):
            encode(f"{name}.jsonl", append=True, n_jobs=1, shard_bytes=None)
            succeeded.add(name)

    def pausing(function):
        def call(*arguments):
            if threading.current_thread() is threading.main_thread() and next(steps) == pause:
                thread = threading.Thread(target=lambda: [*map(append, others)])
                thread.start(), thread.join()
            return function(*arguments)

        return call

    encode("m.jsonl", "first", shard_bytes=None)
    for owner, name in (Location, "content"), (Location, "remove"), (os, "link"), (os, "replace"):
        monkeypatch.setattr(owner, name, pausing(getattr(owner, name)))
    for step in itertools.count():
        shutil.rmtree("out", ignore_errors=True), shutil.copytree("first", "out")
        steps, pause, succeeded = itertools.count(), step, {"m"}
        append(paused)
        if next(steps) <= step:
            break
        pause = -1
        stored = {tuple(row) for row in table_in()["input_ids"].to_pylist()}
        assert stored >= {*expected(succeeded)}, step
        with contextlib.suppress(ArrowtokError):  # as the refusal advises
            encode("m.jsonl", append=True, overwrite=True, shard_bytes=None)
        assert {*map(tuple, table_in()["input_ids"].to_pylist())} >= {*expected(succeeded)}, step
        for name in 2 * (others + paused):  # the same commands finish the folder
            append(name)
        assert sorted(rows_in("out")) == sorted(expected({"m", paused, *others})), step
        assert is_whole(), step
    assert step > 5


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("sync", [1, 2, 3, 6, 9])
def test_sigkill(sync):
    encode("m.jsonl", "whole"), encode("a.jsonl", "whole", append=True), encode("m.jsonl")
    before = f"""
import itertools, os
syncs = itertools.count(1)
os.fsync = lambda _: next(syncs) == {sync} and os.kill(os.getpid(), 9)
"""
    flags = "-o", "out", "-t", tokenizer_file("gpt2"), "--append", "-j", 1
    process = start("encode", "a.jsonl", *flags, before=before)
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert not is_whole() or rows_in("out") == expected("m")
    encode("a.jsonl", append=True)
    assert contents() == contents("whole")
