import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from arrowtok import ArrowtokError
from arrowtok.pipeline.conversions import Encoding
from arrowtok.shards import manifest
from arrowtok.shards.folder import DONE, MANIFEST, METADATA_DIR, PLAN, Folder
from tests.pipeline.folders import (
    ROWS,
    contents,
    encode,
    identities,
    is_whole,
    jsonl,
    manifest_of,
    shards_in,
    table_in,
)


@pytest.fixture
def converted(monkeypatch):
    """The number of rows of each table that is encoded."""
    rows, convert = [], Encoding.convert

    def counting(self, table, rows_before):
        rows.append(len(table))
        return convert(self, table, rows_before)

    monkeypatch.setattr(Encoding, "convert", counting)
    return rows


def before_write(monkeypatch, number, action):
    """Acts just before that record, plan or manifest is written."""
    write, written = Folder.write_json, []

    def interrupted(*arguments, **keywords):
        written.append(arguments)
        if len(written) == number:
            action()
        write(*arguments, **keywords)

    monkeypatch.setattr(Folder, "write_json", interrupted)


def press_control_c():
    raise KeyboardInterrupt


def test_a_finished_folder_is_not_touched(converted):
    first, before = encode(jsonl()), identities()
    converted.clear()
    again = encode()
    assert identities() == before and sum(converted) == 0
    assert (again.tokens, again.shards_kept) == (first.tokens, first.shards)


@pytest.mark.parametrize("name", ["in.jsonl", "in.jsonl.gz"])
@pytest.mark.parametrize("options", [{}, {"pack": 50, "pack_strategy": "wrapped"}], ids=str)
def test_a_run_stopped_at_any_write_converts_only_the_rest(name, options, monkeypatch, converted):
    options = options | {"n_jobs": 1, "shard_bytes": 10_000}
    encode(jsonl(name), "whole", **options)
    shards = manifest_of("whole")["shards"]
    for write in range(1, len(shards) + 3):
        shutil.rmtree("out", ignore_errors=True)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            before_write(patch, write, press_control_c)
            encode(name, **options)
        assert not is_whole()
        converted.clear()
        encode(name, **options)
        assert contents() == contents("whole")
        assert sum(converted) == sum(shard["rows_in"] for shard in shards[max(write - 2, 0) :])


@pytest.mark.parametrize("name", ["in.jsonl", "in.jsonl.gz"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda shard: shard.unlink(),
        lambda shard: shard.write_bytes(b"PAR1"),
        lambda shard: Path("out", DONE, f"{shard.stem}.json").write_text("{"),
    ],
)
def test_a_missing_or_damaged_shard_is_redone_alone(name, damage, converted):
    encode(jsonl(name), shard_bytes=10_000)
    whole, rows = contents(), manifest_of()["shards"][0]["rows"]
    damage(shards_in()[0])
    Path("out", METADATA_DIR, ".arrowtok-0123456789abcdef.tmp").write_text("left by a killed run")
    converted.clear()
    encode(name, shard_bytes=10_000, n_jobs=1)
    assert contents() == whole and sum(converted) == rows


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"tokenizer": "roberta"}, "the tokenizer was '.*' .hash .* and is now"),
        ({"max_length": 7}, "option max_length was None and is now 7"),
        ({"keep_text": True}, "option keep_text was False"),
        ({"pack": 8}, "option pack was None and is now 8"),
        ({"shard_bytes": 5000}, "option shard_bytes was 12000 and is now 5000"),
        ({"encoding": "cp1252"}, "option encoding was None"),
        ({"quoting": False}, "option no_quoting was None and is now True"),
        ({"format": "arrow"}, "the format was parquet and is now arrow"),
        ({"inputs": ["b.jsonl", "a.jsonl"]}, "another order"),
        ({"inputs": ["a.jsonl"]}, "input 'b.jsonl' is missing"),
        ({"inputs": ["a.jsonl", "b.jsonl", "c.jsonl"]}, "input 'c.jsonl' is new"),
    ],
)
def test_a_changed_command_is_refused(keywords, words):
    inputs = [jsonl(f"{name}.jsonl", ROWS[i : i + 9]) for i, name in enumerate("abc")][:2]
    encode(inputs)
    before = identities()
    with pytest.raises(ArrowtokError, match=words):
        encode(**{"inputs": inputs} | keywords)
    assert identities() == before


@pytest.mark.parametrize("on_error", ["skip", "null"])
def test_a_run_that_met_a_bad_row_goes_on_as_its_message_advises(on_error):
    with pytest.raises(ArrowtokError, match="on_error='skip'"):
        encode(jsonl(rows=[*ROWS, "{broken"]), n_jobs=1)
    assert encode(on_error=on_error).shards_kept and is_whole()
    encode(output="fresh", on_error=on_error)
    assert table_in().equals(table_in("fresh"))
    assert on_error == "null" or contents() == contents("fresh")
    with pytest.raises(ArrowtokError, match=f"on_error was '{on_error}' and is now 'fail'"):
        encode()


def test_a_failure_before_any_shard_does_not_bind_the_folder():
    with pytest.raises(ArrowtokError, match="line 2"):
        encode(jsonl(rows=[ROWS[0], "{broken"]))
    assert contents() == {}
    assert encode(jsonl()).rows_out == len(ROWS)


def test_an_edited_input_is_refused_and_a_moved_one_is_not():
    encode(jsonl(), shard=(0, 2))
    shutil.copy("in.jsonl", "moved.jsonl")
    Path("in.jsonl").write_text(Path("in.jsonl").read_text().replace('"id": 77', '"id": 78'))
    with pytest.raises(ArrowtokError, match=r"input 'in\.jsonl' has other content"):
        encode()
    assert encode("moved.jsonl").shards_kept and is_whole()


def edit_the_middle():
    Path("in.jsonl").write_text(Path("in.jsonl").read_text().replace('"id": 77', '"id": 78'))
    os.utime("in.jsonl", (1, 1))


def test_an_edit_between_the_fingerprinted_ends_is_refused(monkeypatch):
    monkeypatch.setattr(manifest, "END_BYTES", 10)
    encode(jsonl(), shard=(0, 2))
    edit_the_middle()
    with pytest.raises(ArrowtokError, match=r"input 'in\.jsonl' has other content"):
        encode()


def test_beyond_the_checked_bytes_such_an_edit_is_seen_by_its_time(monkeypatch, caplog):
    inputs = [jsonl("first.jsonl"), jsonl()]
    monkeypatch.setattr(manifest, "END_BYTES", 10)
    monkeypatch.setattr(manifest, "CHECKED_BYTES", Path("first.jsonl").stat().st_size)
    encode(inputs, shard=(0, 3))
    os.utime("first.jsonl", (1, 1))
    encode(inputs, shard=(1, 3))
    assert not caplog.text
    with pytest.raises(ArrowtokError, match=r"changed \(input 'new\.jsonl' is new\)\. "):
        encode([jsonl("new.jsonl", ROWS[:5]), *inputs])
    edit_the_middle()
    with pytest.raises(ArrowtokError, match=r"'in\.jsonl' has another ETag or modification time"):
        encode(inputs)


def test_runs_of_one_command_at_once_give_one_dataset():
    encode(jsonl(), "alone")
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: encode(), range(3)))
    assert contents() == contents("alone")


def test_of_two_commands_that_start_at_once_one_is_refused(monkeypatch):
    encode(jsonl(), "alone", max_length=5)
    before_write(monkeypatch, 1, lambda: encode(max_length=5))
    with pytest.raises(ArrowtokError, match="max_length was 5"):
        encode()
    assert contents() == contents("alone")


def test_a_run_that_is_overwritten_stops_and_leaves_no_trace(monkeypatch):
    writes = encode(jsonl(), "alone", max_length=5).shards + 2
    for write in 2, writes - 1, writes:
        shutil.rmtree("out", ignore_errors=True)
        with monkeypatch.context() as patch, pytest.raises(ArrowtokError, match="overwritten"):
            before_write(patch, write, lambda: encode(max_length=5, overwrite=True))
            encode(n_jobs=1)
        encode(max_length=5)
        assert contents() == contents("alone")


def test_a_newer_format_is_refused_and_a_damaged_manifest_is_written_again():
    encode(jsonl())
    whole = contents()
    Path("out", MANIFEST).write_text("{")
    encode()
    assert contents() == whole
    Path("out", PLAN).write_text('{"format_version": 4}')
    with pytest.raises(ArrowtokError, match=r"format version 4.*upgrade"):
        encode()


def test_a_share_leaves_a_fresh_temp_file_whose_lock_it_may_not_see():
    encode(jsonl(), shard=(0, 3))
    fresh, old = (Path("out", METADATA_DIR, f".arrowtok-{digit * 16}.tmp") for digit in "01")
    for file in fresh, old:
        file.touch()
    os.utime(old, (0, 0))
    encode(shard=(1, 3))
    assert fresh.exists() and not old.exists()
    encode(shard=(2, 3))
    assert not fresh.exists()


def test_an_input_that_grows_during_the_run_leaves_the_folder_unfinished(monkeypatch):
    before_write(monkeypatch, 2, lambda: jsonl(rows=ROWS * 2))
    with pytest.raises(ArrowtokError, match="bytes during the run"):
        encode(jsonl(), n_jobs=1)
    assert not is_whole()
