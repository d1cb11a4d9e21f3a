"""Appended folders, mixtures and origins, as the release ae4d516 wrote them."""

import gzip
import hashlib
import json
import shlex
import tarfile
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arrowtok
from tests.released.make_version_2 import COMMANDS, OUTPUTS, answers_of, rows_of
from tests.released.running import run
from tests.released.stored import HERE, MANIFEST, document, identities, shards_in


@pytest.fixture(autouse=True)
def among_the_files(tmp_path, monkeypatch):
    with tarfile.open(HERE / "kept-version-2.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def command_of(name):
    return [shlex.split(line) for line in COMMANDS if f" -o {name} " in line][-1]


@pytest.mark.parametrize("name", OUTPUTS)
def test_rows_and_origins(name):
    run("check", name)
    assert answers_of(arrowtok.read(name)) == document(".", "answers.json")[name]


@pytest.mark.parametrize("name", ["appended", "flat", "packed", "windows", "chat"])
def test_the_last_command_has_nothing_to_do(name):
    before = identities(shards_in(name))
    run(*command_of(name))
    assert identities(shards_in(name)) == before


@pytest.mark.parametrize("name", ["appended", "flat", "packed", "windows"])
def test_append(name):
    Path("c.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows_of("c", 5)))
    _, _, *flags = command_of(name)
    run("encode", "c.jsonl", *flags, "--append")
    run("check", name)
    old, new = document(".", "answers.json")[name], answers_of(arrowtok.read(name))
    assert {key: new[key][: len(old[key])] for key in new} == old
    assert new["origins"][-1][0] == "c.jsonl"


@pytest.mark.parametrize("name", ["a.jsonl", "c.jsonl", "c.jsonl.gz"])
@pytest.mark.parametrize("more", [0, 3])
def test_an_earlier_input_is_not_appended_again(name, more):
    content = Path("a.jsonl").read_bytes() + b'{"text": "more"}\n' * more
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    _, _, *flags = command_of("appended")
    run("encode", name, *flags, status=2 if more or name.endswith(".gz") else 0)
    assert len(arrowtok.read("appended")) == 32


@pytest.mark.parametrize(("name", "status"), [("appended", 0), ("windows", 0), ("chat", 2)])
def test_an_unfinished_run_resumes_unless_its_kind_has_changed(name, status):
    Path(name, MANIFEST).unlink(), shards_in(name)[-1].unlink()
    result = run(*command_of(name), status=status)
    if status:
        assert "--overwrite" in result.stderr
        run(*command_of(name), "--overwrite")
    assert answers_of(arrowtok.read(name)) == document(".", "answers.json")[name]


def test_a_later_stage_takes_what_an_old_mixture_left(tmp_path):
    """Its validation set was drawn by position, and is not trained on either."""
    every, valid = ({*map(bytes, arrowtok.read(name))} for name in ("flat", "valid"))
    used = Counter(map(bytes, arrowtok.read("mixture")))
    for output, after in ("one", "mixture"), ("two", ["mixture", "valid"]):
        arrowtok.mix("flat", output, max_epochs=3, after=after)
        assert used + Counter(map(bytes, arrowtok.read(output))) == dict.fromkeys(every - valid, 3)
    with pytest.raises(arrowtok.ArrowtokError, match="no tokens left"):
        arrowtok.mix("windows", "three", after="mixture-packed")


def test_an_old_mixture_is_not_continued_with_other_rows():
    command = command_of("mixture-packed")
    Path("mixture-packed", MANIFEST).unlink(), shards_in("mixture-packed")[-1].unlink()
    for words in command, command_of("mixture"):
        assert "--overwrite" in run(*words, status=2).stderr


def test_an_earlier_input_in_another_format_is_not_appended_again():
    pq.write_table(pa.Table.from_pylist(rows_of("a", 16)), "a.parquet")
    _, _, *flags = command_of("flat")
    assert "repeat rows" in run("encode", "a.parquet", *flags, status=2).stderr


def test_an_older_folder_keeps_its_version_and_its_sha256():
    Path("c.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows_of("c", 5)))
    _, _, *flags = command_of("appended")
    run("encode", "c.jsonl", *flags)
    manifest = document("appended", MANIFEST)
    assert manifest["format_version"] == 2
    for file in manifest["shards"][-1]["files"]:
        content = Path("appended", file["name"]).read_bytes()
        assert file["sha256"] == hashlib.sha256(content).hexdigest()
