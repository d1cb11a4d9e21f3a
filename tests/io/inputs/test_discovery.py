"""Which files of a folder are the corpus."""

import ast
import bz2
import gzip
import json
import os
import re
from pathlib import Path

import datasets
import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrowtok.errors import InputError
from arrowtok.io.inputs import splits
from tests.cli.running import run, start
from tests.io.formats.reading import opened, read
from tests.pipeline.folders import encode, table_in
from tests.support import tokenizer_file

BOILERPLATE = [f"All rights reserved, clause {i}." for i in range(3000)]  # over 64 KiB


def write(name, texts=None):
    """By default, its one row is its name."""
    texts, path = texts or [name], Path("in", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if ".parquet" in name:
        return pq.write_table(pa.table({"text": texts}), path)
    if ".csv" in name or ".txt" in name or ".md" in name:
        lines = ["text"] * (".csv" in name) + texts
    else:
        lines = [json.dumps({"text": text}) for text in texts]
    compress = {".gz": gzip.compress, ".bz2": bz2.compress}.get(path.suffix, bytes)
    return path.write_bytes(compress("".join(f"{line}\n" for line in lines).encode()))


@pytest.mark.parametrize(
    "names",
    [
        ["a.jsonl", "a-2.jsonl.gz", "a copy.jsonl", "b.json", "part-00000"],
        ["a.jsonl", "a.jsonl.1", "a.jsonl.2.gz", "backup/a.jsonl"],
        ["a.csv", "a.csv.1", "a.old.csv"],
        ["terms.txt", "terms.2024.txt", "notice.txt", "license.txt", "changelog.md"],
        ["a.log", "b.log"],
        ["contest.jsonl", "latest.jsonl", "trains/a.jsonl"],
        ["train-1.jsonl", "train-2.jsonl"],
    ],
)
def test_files_that_begin_alike_are_all_read_with_no_notice(names, caplog):
    for name in names:
        write(name, [*BOILERPLATE, name])
    for name in "README.md", "LICENSE.txt", ".gitattributes", "_SUCCESS", ".git/a.jsonl":
        write(name)
    assert sorted(read("in").texts) == sorted(BOILERPLATE * len(names) + names)
    assert not caplog.text


def test_what_is_skipped_is_listed_in_one_line(caplog):
    write("a.jsonl"), write("_b.jsonl"), write("copy.jsonl", ["a.jsonl"])
    Path("in/logo.png").write_bytes(b"\x89PNG\0\0\0\r"), Path("in/test.py").write_text("pass")
    assert encode("in").counts == {"files_skipped": 4} and len(table_in()) == 1
    (line,) = caplog.messages
    assert all(name in line for name in ("'in/logo.png' and 1 more", "_b.jsonl", "copy.jsonl"))


@pytest.mark.parametrize("texts", [["short"], BOILERPLATE])
@pytest.mark.parametrize("copy", ["b.jsonl", "old/a.jsonl", "a.jsonl.bak", "b.jsonl.bz2", "0"])
def test_identical_content_is_read_once(copy, texts):
    write("a.jsonl", texts), write(copy, texts)
    Path("in/link.jsonl").symlink_to("a.jsonl"), os.link("in/a.jsonl", "in/other-link.jsonl")
    assert [entry.name for entry in opened("in").entries] == ["in/a.jsonl"]
    assert read("in/*", "in/a.jsonl").texts == texts


def test_equal_shards_of_one_output_are_all_decoded():
    write("a.jsonl")
    assert encode(["in/a.jsonl"] * 3, shard_bytes=25).shards == 3
    assert run("decode", "out", "-o", "text.parquet").exit_code == 0
    assert len(pq.read_table("text.parquet")) == 3


@pytest.mark.parametrize(
    "names",
    [
        ["a.jsonl", "b.parquet"],
        ["a.jsonl", "sub/notes.txt"],
        ["a.jsonl", "a.jsonl.gz"],
        ["a.jsonl.bz2", "a.jsonl.gz"],
        ["a.json", "a.jsonl"],
        ["a.jsonl", "a.jsonl.bak"],
        ["a.csv", "part-00000"],
    ],
)
@pytest.mark.parametrize("given", ["in", "in/*"])
def test_two_formats_or_versions_are_refused_with_a_glob_for_each(names, given):
    for name in names:
        write(name)
    with pytest.raises(InputError, match="glob") as refusal:
        read(given)
    globs = list(map(ast.literal_eval, re.findall(r"'[^']*\*\*[^']*'", str(refusal.value))))
    assert [read(glob).texts for glob in globs] == [[name] for name in names]
    assert read(*globs).texts == names


CARD = """---
configs:
- config_name: en
  {default}
  data_files:
  - split: train
    path: [en/b-*, en/a.jsonl]
  - split: held
    path: en/c.jsonl
- config_name: de
  data_dir: de
---
# A card
"""
CONFIGS = ["en/a.jsonl", "en/b-1.jsonl", "en/c.jsonl", "de/x.jsonl", "sample/a.jsonl"]
SHARDED = ["data/train-00000-of-00002.parquet", "data/train-00001-of-00002.parquet"]


def dataset(names, card=None):
    for name in names:
        write(name)
    Path("in/README.md").write_text(card or "---\nlicense: mit\n---\n")


@pytest.mark.parametrize(
    ("names", "card", "choice"),
    [
        ([*SHARDED, "sample/train-00000-of-00001.parquet"], None, {}),
        ([*SHARDED, "data/extra-00000-of-00001.parquet"], None, {"split": "extra"}),
        (["train/a.jsonl", "train/b.jsonl", "dev/a.jsonl"], None, {"split": "validation"}),
        (["wiki.train.jsonl", "wiki.test.jsonl", "more.jsonl"], None, {"split": "train"}),
        (["a.jsonl", "b.jsonl"], None, {"split": "train", "config": "default"}),
        (CONFIGS, CARD.format(default="default: true"), {"split": "train"}),
        (CONFIGS, CARD.format(default=""), {"config": "en", "split": "held"}),
        (CONFIGS, CARD.format(default=""), {"config": "de"}),
    ],
)
def test_a_layout_gives_the_files_that_datasets_would(names, card, choice, tmp_path):
    dataset(names, card)
    split, cache = choice.get("split", "train"), str(tmp_path / "cache")
    folder = str(Path("in").absolute())
    builder = datasets.load_dataset_builder(folder, choice.get("config"), cache_dir=cache)
    expected = [os.path.relpath(path, folder) for path in builder.config.data_files[split]]
    assert read("in", **choice).texts == expected
    fsspec.filesystem("memory").put("in", remote := f"memory://{tmp_path.name}", recursive=True)
    assert read(remote, **choice).texts == expected


@pytest.mark.parametrize(
    ("names", "card", "choice", "words"),
    [
        (
            [*SHARDED, "data/test-00000-of-00001.parquet"],
            None,
            {},
            "split=... from: 'train', 'test'",
        ),
        (["x/train.jsonl", "x/eval_set.jsonl"], None, {}, "split=... from"),
        (["a.txt", "b.txt", "test-drive.txt"], None, {}, "'in/a.txt' is in none"),
        (["a.jsonl"], None, {"split": "test"}, "no split 'test'"),
        (["a.jsonl"], None, {"config": "en"}, "no config 'en'"),
        (CONFIGS, CARD.format(default=""), {}, "config=... from: 'en', 'de'"),
        (CONFIGS[1:], CARD.format(default=""), {"config": "en", "split": "train"}, "lacks data"),
        (["a.jsonl"], "---\nconfigs: [\n---\n", {}, "cannot tell the splits"),
        (["a.jsonl"], "---\nconfigs:\n- {config_name: a, data_files: ../*}\n---\n", {}, "outside"),
    ],
)
def test_a_choice_is_left_to_the_user(names, card, choice, words):
    dataset(names, card)
    with pytest.raises(InputError, match=words):
        read("in", **choice)
    assert sorted(read("in/**").texts) == sorted(names)


def test_a_split_is_not_ignored_where_there_is_no_folder():
    write("train.jsonl")
    with pytest.raises(InputError, match="within a folder"):
        read("in/*", split="test")


def test_every_word_that_datasets_knows_for_a_split_is_noticed():
    for words in datasets.data_files.SPLIT_KEYWORDS.values():
        for word in words:
            for path in f"{word}/a.txt", f"x/{word}.txt", f"a_{word}2.txt", f"my-{word}/a.txt":
                assert word in splits.split_words(path)


@pytest.mark.slow
@pytest.mark.parametrize(("other", "flags"), [("train-2.jsonl", []), ("test.jsonl", ["test"])])
def test_the_command_imports_datasets_only_for_a_layout(other, flags):
    dataset(["train.jsonl", other])
    flags = [f"--split={split}" for split in flags]
    after = "print('datasets' in sys.modules)"
    process = start("count", "in", "-t", tokenizer_file("gpt2"), *flags, after=after)
    printed, _ = process.communicate()
    assert printed.startswith("1 row," if flags else "2 rows")
    assert printed.split()[-1] == str(bool(flags))


def test_partitions_by_split():
    dataset(["split=train/a.parquet", "split=test/a.parquet"])
    with pytest.raises(InputError, match="2 splits"):
        read("in")
    assert read("in", split="test").texts == ["split=test/a.parquet"]


def test_a_dataset_within_the_folder_is_not_read_whole():
    write("x/data/a.jsonl"), write("y/b.jsonl")
    Path("in/x/README.md").write_text("---\nconfigs:\n- {config_name: a, data_dir: data}\n---\n")
    assert len(read("in").texts) == 2
    write("x/sample/a.jsonl")
    with pytest.raises(InputError, match="'in/x' is a dataset"):
        read("in")
