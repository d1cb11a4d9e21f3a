"""The files and folders that 0.1.0 wrote are opened, checked and resumed."""

import json
import shutil
from pathlib import Path

import datasets
import pytest

import arrowtok
from tests.released.running import run
from tests.released.stored import (
    COMMANDS,
    DONE,
    FILES,
    FOLDERS,
    MANIFEST,
    PLAN,
    STOPPED,
    content,
    cut_to,
    document,
    files_in,
    identities,
    shards_in,
    table_in,
)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "folder"


# What the changelog tells such commands to do.
OLD_PACKING = ["megatron-wide", "chat-packed", "packed.parquet"]
CHATS = [name for name in FOLDERS if name.startswith("chat")]
RERUN = [name for name in FOLDERS if name != "directory"]  # which has two formats


def rerun(name, output, *more, status=0):
    words = [*COMMANDS[name], *["--pack-strategy=bfd"] * (name in OLD_PACKING), *more]
    words[words.index("-o") + 1] = output
    return run(*words, "--json", status=status)


def finished_files(folder):
    records = (json.loads(path.read_bytes()) for path in Path(folder, DONE).glob("*.json"))
    return [Path(folder, file["name"]) for record in records for file in record["files"]]


def keep_every_second_shard(name, folder, first):
    shutil.copytree(name, folder)
    Path(folder, MANIFEST).unlink()
    for record in sorted(Path(folder, DONE).glob("*.json"))[1 - first :: 2]:
        for path in list(folder.rglob(f"{record.stem}.*")):
            path.unlink()


def figures(summary):
    return {key: value for key, value in summary.items() if key not in ("output", "rejected")}


def manifest_of(folder):
    """Without what depends on the writer's version."""
    manifest = document(folder, MANIFEST)
    del manifest["arrowtok_version"]
    for shard in manifest["shards"]:
        shard["files"] = [file["name"] for file in shard["files"]]
    return manifest


def assert_same_output(folder, name, is_new=False):
    run("check", folder)
    old, new = files_in(name), files_in(folder)
    assert new.keys() >= old.keys()
    assert [path.name for path in shards_in(folder)] == [path.name for path in shards_in(name)]
    for file, path in old.items():
        assert path.suffix == ".json" or content(new[file]) == content(path), file
    expected = manifest_of(name)
    if is_new:  # its version records no SHA-256
        expected = without_sha256(expected) | {"format_version": 3}
    assert cut_to(expected, manifest_of(folder)) == expected


def without_sha256(value):
    if isinstance(value, dict):
        return {key: without_sha256(item) for key, item in value.items() if key != "sha256"}
    return list(map(without_sha256, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("name", FOLDERS)
def test_a_finished_folder_is_whole_and_needs_no_work(name, folder, answers):
    said = answers["check"][name]
    assert cut_to(said, run("check", name, "--json").json()) == said
    shutil.copytree(name, folder)
    before = identities(files_in(folder).values())
    if name in RERUN:
        summary = rerun(name, folder).json()
        assert summary["shards_kept"] == summary["shards"]
    assert identities(files_in(folder).values()) == before


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("name", [name for name in RERUN if name not in CHATS])
def test_a_half_finished_folder_is_resumed(name, first, folder, answers):
    keep_every_second_shard(name, folder, first)
    kept, done = identities(finished_files(folder)), len(list(Path(folder, DONE).iterdir()))
    said = figures(answers["summary"][name]) | {"shards_kept": done}
    assert cut_to(said, rerun(name, folder).json()) == said
    assert identities(kept) == kept
    assert_same_output(folder, name)


@pytest.mark.parametrize("name", CHATS)
def test_half_finished_conversations_are_begun_again(name, folder):
    keep_every_second_shard(name, folder, 0)
    assert "--overwrite" in rerun(name, folder, status=2).stderr
    date = document(name, PLAN)["options"]["template_date"]
    rerun(name, folder, "--overwrite", *["--template-date", date] * bool(date))
    assert [*map(content, shards_in(folder))] == [*map(content, shards_in(name))]


def test_the_old_default_of_packing_is_not_asked_for_where_it_cut_nothing(folder):
    words = [*COMMANDS["megatron-wide"]]
    words[words.index("-o") + 1] = shutil.copytree("megatron-wide", folder)
    assert run(*words, "--json").json()["shards_kept"]


@pytest.mark.parametrize(("stopped", "name"), [s for s in STOPPED.items() if s[1] not in CHATS])
def test_a_stopped_run_is_finished(stopped, name, folder):
    shutil.copytree(f"stopped/{stopped}", folder)
    kept = identities(finished_files(folder))
    has_plan = Path(folder, "__arrowtok__/plan.json").exists()
    rerun(name, folder)
    assert identities(kept) == kept
    assert_same_output(folder, name, is_new=not has_plan)


@pytest.mark.parametrize(
    ("name", "inputs", "keywords"),
    [
        ("tsv-no-quoting", "stray.tsv", {"shard_bytes": 300, "quoting": False}),
        ("megatron", "rows.jsonl", {"shard_bytes": 400, "format": "megatron", "append_eos": True}),
    ],
)
def test_python_resumes_what_the_command_began(name, inputs, keywords, folder):
    keep_every_second_shard(name, folder, 0)
    kept = identities(finished_files(folder))
    arrowtok.encode_files(inputs, folder, arrowtok.load("tok"), **keywords)
    assert kept and identities(kept) == kept
    assert_same_output(folder, name)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("tsv", ["--no-quoting"]),
        ("text-lines", ["--document-per", "paragraph"]),
        ("parquet-plain", ["--append-eos"]),
        ("parquet-plain", ["-t", "pieces.model"]),
        ("packed-split", ["--pack", 32]),
        ("chat-packed", ["--template-date", "2025-02-01"]),
    ],
)
def test_another_command_does_not_continue_a_folder(name, change, folder):
    keep_every_second_shard(name, folder, 0)
    before = identities(files_in(folder).values())
    assert "--overwrite" in rerun(name, folder, *change, status=2).stderr
    assert identities(files_in(folder).values()) == before


@pytest.mark.parametrize("name", ["arrow", "megatron", "bin", "chat-packed"])
def test_check_names_a_damaged_shard(name, folder):
    shard = shards_in(shutil.copytree(name, folder))[0]
    shard.write_bytes(shard.read_bytes()[::-1])
    assert shard.name in "".join(run("check", folder, status=1))


@pytest.mark.parametrize("name", FILES)
def test_a_single_file_is_written_alike(name, tmp_path):
    rerun(name, tmp_path / name)
    assert content(tmp_path / name) == content(Path(name))
    old, new = (
        json.loads(table_in(p).schema.metadata[b"arrowtok"]) for p in (name, tmp_path / name)
    )
    del old["arrowtok_version"]
    assert cut_to(old, new) == old
    for rejected in Path().glob(f"_{name}.rejected.jsonl"):
        assert (tmp_path / rejected).read_bytes() == rejected.read_bytes()


def test_every_output_is_decoded(answers, tmp_path):
    for number, (arguments, rows) in enumerate(answers["decode"].items()):
        output = tmp_path / f"{number}.parquet"
        result = run("decode", *arguments.split(), "-o", output, "--output-column", "decoded")
        assert table_in(output).to_pylist() == rows, arguments
        assert "warning" not in result.stderr, arguments


@pytest.mark.parametrize("name", ["arrow", "parquet-plain", "packed-split"])
def test_old_and_new_shards_are_read_as_one_dataset(name, folder, tmp_path, answers):
    keep_every_second_shard(name, folder, 0)
    rerun(name, folder)
    if name == "arrow":
        dataset = datasets.concatenate_datasets(
            [datasets.Dataset(table_in(path)) for path in shards_in(folder)]
        )
    else:
        dataset = datasets.Dataset.from_parquet(f"{folder}/*.parquet", cache_dir=str(tmp_path))
    texts = arrowtok.load("tok").decode(dataset.data["input_ids"])
    assert texts.to_pylist() == [row["decoded"] for row in answers["decode"][name]]


def test_the_fixtures_have_several_shards():
    single = [name for name in FOLDERS if len(document(name, MANIFEST)["shards"]) < 2]
    assert single == ["decoded-parquet"]  # `decode` has no --shard-size


@pytest.mark.parametrize("name", ["csv-quoted", "tsv-no-quoting", "text-lines", "arrow-file"])
def test_the_fixture_has_positions_inside_a_file(name):
    starts = [start for task in document(name, PLAN)["tasks"] for *_, start, _ in task["parts"]]
    assert max(starts) > 0
