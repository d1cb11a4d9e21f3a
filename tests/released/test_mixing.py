"""What 0.1.0 wrote can be read, traced, mixed and appended to."""

import shutil

import pytest

import arrowtok
from tests.released.running import run
from tests.released.stored import COMMANDS, FOLDERS, MANIFEST, document

OF_IDS = [name for name in FOLDERS if COMMANDS[name][0] == "encode"]


@pytest.mark.parametrize("name", OF_IDS)
def test_read_and_mix(name, tmp_path):
    data, shards = arrowtok.read(name), document(name, MANIFEST)["shards"]
    assert len(data) == sum(shard["rows"] for shard in shards)
    assert data.tokens == sum(map(len, data))
    arrowtok.mix(name, tmp_path / "out")
    found = arrowtok.read(tmp_path / "out")
    assert sorted(sorted(row.tolist()) for row in found) == sorted(
        sorted(row.tolist()) for row in data
    )
    run("check", tmp_path / "out")
    run("show", tmp_path / "out", "--token", 5)


def test_origins_where_they_are_known():
    data = arrowtok.read("megatron")
    assert [data.origin(row) for row in range(len(data))] == [
        ("rows.jsonl", row) for row in range(len(data))
    ]
    with pytest.raises(arrowtok.ArrowtokError, match=r"no record of this origin.*0\.1\.0"):
        arrowtok.read("packed-wrapped").origin(0)


def test_append(tmp_path):
    folder, before = shutil.copytree("megatron", tmp_path / "out"), arrowtok.read("megatron")
    (tmp_path / "new.jsonl").write_text('{"id": 1, "text": "more"}\n')
    arrowtok.encode_files(
        ["rows.jsonl", tmp_path / "new.jsonl"],
        folder,
        "tok",
        format="megatron",
        append_eos=True,
        append=True,
    )
    more = arrowtok.load("tok").encode("more", append_eos=True)
    assert [row.tolist() for row in arrowtok.read(folder)] == [
        *(row.tolist() for row in before),
        more,
    ]
    run("check", folder)
