import json
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrowtok.errors import ArrowtokError, InputError, StorageError
from arrowtok.io.filesystem.location import Location
from tests.io.formats.reading import opened, read, stamps

DATA = ["d/a/part-2.txt", "d/a/part-10.txt", "d/b.txt", "d/c/deep/license_plates.txt"]
OTHERS = [
    "d/README.md",
    "d/.gitattributes",
    "d/.git/x.txt",
    "d/_SUCCESS",
    "d/__arrowtok__/plan.json",
]


@pytest.fixture
def tree(saved):
    for name in reversed(DATA + OTHERS):
        saved(name, name)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["d"], DATA),
        (["d/"], DATA),
        (["d/*"], DATA),
        (["d/**"], DATA),
        (["**/*.txt"], DATA),
        (["d/*/part-?.txt"], DATA[:1]),
        (["d/[ab]*"], DATA[:3]),
        (["d/*/../b.txt"], DATA[2:3]),
        (["d/.git/*.txt"], ["d/.git/x.txt"]),
        (["d/README.md"], ["d/README.md"]),
        (["d/a/*", "d/*/part-1*", "./d"], DATA),
        (["d", "d/b.txt"], [*DATA[:2], DATA[3], DATA[2]]),
        (["d/b.txt", "d/b.txt"], ["d/b.txt"] * 2),
    ],
)
def test_what_is_read_and_in_what_order(names, expected, tree):
    assert read(*names).texts == expected


def test_absolute_globs_and_file_urls(tree):
    assert read(f"{Path.cwd()}/d/a/*", Path("d/b.txt").absolute().as_uri()).texts == DATA[:3]


def test_a_literal_name_wins_over_a_glob(saved):
    saved("a1.txt", "glob"), saved("set[1]/x.txt", "folder")
    assert read(saved("a[1].txt", "literal"), "set[1]/*.txt").texts == ["literal", "folder"]


def test_the_output_is_not_an_input(tree):
    Path("d/link").symlink_to("a")
    assert read("d", exclude=Location.of("d/a")).texts == DATA[2:]
    assert read("d/**/part*.txt", exclude=Location.of(DATA[0])).texts == DATA[1:2]


def test_links(tree):
    Path("d/a/up").symlink_to("..")
    assert read("d").texts == DATA
    Path("d/gone.txt").symlink_to("nowhere")
    with pytest.raises(StorageError, match=r"'d/gone\.txt': No such file"):
        read("d")


def test_a_name_that_is_not_utf8(saved):
    saved(os.fsdecode(b"d/caf\xe9.txt"), "a")
    assert read("d").texts == ["a"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("nothing.txt", "No such file"),
        ("d/*.csv", "matches no data files"),
        ("empty", "holds no data files"),
        ("pipe", "not a regular file"),
        ("odd.xyz", "input_format="),
        ("large.parquet", "git lfs pull"),
    ],
)
def test_refusals(name, words, tree, saved):
    saved("empty/README.md", "a"), saved("odd.xyz", "a"), os.mkfifo("pipe")
    saved("large.parquet", "version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ArrowtokError, match=words):
        read(name)


@pytest.mark.slow
def test_saved_datasets():
    import datasets

    labels = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=["no", "yes"])
    )
    train, test = (
        datasets.Dataset.from_dict({"text": list(texts), "label": [0, 1]}, labels)
        for texts in ("ab", "cd")
    )
    datasets.DatasetDict(train=train, test=test).save_to_disk("d", num_shards={"train": 2})
    datasets.load_from_disk("d/train").map(lambda row: {"text": "cached"})
    with pytest.raises(InputError, match=r"split=... from: 'train', 'test'"):
        read("d")
    assert read("d", split="test").texts == ["c", "d"] and read("d/**").texts == list("abcd")
    assert read("d/train/*.arrow").texts == ["a", "b"]
    assert datasets.Features.from_arrow_schema(opened("d", split="train").schema) == labels

    state = json.loads(Path("d/train/state.json").read_text())
    state["_data_files"].reverse()
    Path("d/train/state.json").write_text(json.dumps(state))
    assert read("d/train").texts == ["b", "a"]


def test_fingerprints_follow_the_content_alone(saved):
    same, copy, other = stamps(saved("a.txt", "x"), saved("b.txt", "x"), saved("c.txt", "y"))
    assert same.stamp == copy.stamp != other.stamp


def test_a_missing_column_names_its_file(saved):
    pq.write_table(pa.table({"body": ["a"]}), "b.parquet")
    with pytest.raises(InputError, match=r"'b\.parquet': there is no column 'text'"):
        read(saved("a.txt", "a"), "b.parquet")


def test_an_empty_name_does_not_mean_the_current_folder(tree):
    with pytest.raises(InputError, match="a path is empty"):
        opened("")


@pytest.mark.parametrize("option", ["encoding", "delimiter", "separator"])
def test_an_option_of_the_wrong_type_is_named(tree, option):
    with pytest.raises(InputError, match=f"{option}=5 is not a str"):
        opened("d", **{option: 5})
