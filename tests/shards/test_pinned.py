"""`read` gives the ids that it opened, or an error."""

import pickle
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pytest

from arrowtok import InputError, read
from arrowtok.io import formats
from tests.pipeline.folders import encode, jsonl, shards_in

USES = [
    lambda data: data[0],
    lambda data: data.windows(2)[0],
    lambda data: data.samples(2)[0]["input_ids"],
]


def two_folders(format):
    """Their files have equal sizes."""
    for name, text in ("old", "one two"), ("new", "red blue"):
        encode(jsonl(f"{name}.jsonl", [{"text": text}] * 20), name, format=format)
    ending = formats.FORMATS[format].writes[0]
    return [next(Path(name).glob(f"*{ending}")) for name in ("old", "new")]


def renamed(new, old):
    Path(shutil.copy2(new, "temporary")).replace(old)


@pytest.mark.parametrize("replace", [renamed, shutil.copy2], ids=["renamed", "in place"])
@pytest.mark.parametrize("format", formats.CHOICES["format"])
def test_a_replaced_file_is_never_served(format, replace):
    old, new = two_folders(format)
    own = read("old")[0].tolist()
    unused, used = ([read("old"), read(old)] for _ in range(2))
    samples = [data.samples(2) for data in used]
    for data, kept in zip(used, samples, strict=True):
        assert [use(data).tolist() for use in USES] + [kept[0]["input_ids"].tolist()] == [own] * 4
    pickles = [pickle.dumps(data) for data in used]
    replace(new, old)
    for use in USES:
        for data in unused:
            with pytest.raises(InputError, match="has changed"):
                use(data)
        for kept in pickles:
            with pytest.raises(InputError, match="has changed"):
                use(pickle.loads(kept))
    calls = [(use, data) for use in USES for data in used]
    for use, data in [*calls, *((lambda kept: kept[0]["input_ids"], kept) for kept in samples)]:
        try:
            assert use(data).tolist() == own
        except InputError as error:
            assert "has changed" in str(error)


def test_a_replaced_index_is_not_used():
    old, _ = two_folders("bin")
    opened = read("old"), read(old)
    ends = np.fromfile(old.with_suffix(".ends"), "<u8")
    ends[0] += 1
    ends.tofile(old.with_suffix(".ends"))
    for data in opened:
        with pytest.raises(InputError, match="has changed"):
            data.samples(4)[0]


def test_a_folder_whose_files_are_written_again_alike_is_the_same():
    two_folders("megatron")
    used, unused, kept = read("old"), read("old"), pickle.dumps(read("old"))
    own = used[0].tolist()
    for file in shards_in("old"):
        file.chmod(0o444)
    assert used[0].tolist() == own
    for file in shards_in("old"):
        renamed(file, file)
    assert used[0].tolist() == unused[0].tolist() == pickle.loads(kept)[0].tolist() == own


def test_a_remote_file(tmp_path):
    old, new = two_folders("parquet")
    store, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}/ids.parquet"
    store.pipe(url, old.read_bytes())
    data = read(url)
    store.pipe(url, new.read_bytes())
    with pytest.raises(InputError, match="has changed"):
        data[0]
    store.rm(url)
