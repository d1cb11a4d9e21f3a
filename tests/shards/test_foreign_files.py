"""Files in the layouts that other programs write, in `read`, `mix` and `decode`."""

import gzip
import itertools
import pickle
import struct
from pathlib import Path

import fsspec
import numpy as np
import pyarrow.parquet as pq
import pytest

from arrowtok import ArrowtokError, InputError, mix, read
from tests.cli.running import run
from tests.loaded import ours
from tests.pipeline.mix.sources import rows_in
from tests.shards.test_samples import assert_samples
from tests.support import tokenizer_file

EOS = 50256
ROWS = [(1, 2, EOS), (3, EOS, 4, EOS), (5, EOS)]


def joined(rows, dtype="<u2"):
    return np.array([*itertools.chain(*rows)], dtype).tobytes()


def ends_of(rows):
    return [*itertools.accumulate(map(len, rows))]


def datatrove(stem, rows, dtype="<u2"):
    Path(f"{stem}.ds").write_bytes(joined(rows, dtype))
    Path(f"{stem}.ds.index").write_bytes(joined([ends_of(rows)], "<u8"))
    Path(stem).with_name("merged.ds.metadata").write_text("gpt2|2\n9\n9 T")


def olmo(stem, rows, dtype="<u4"):
    Path(f"{stem}.npy").write_bytes(joined(rows, dtype))
    pairs = itertools.pairwise([0, *ends_of(rows)])
    lines = "".join(f'{start},{end},"a,\nb",s3://a/b.gz,{end}\r\n' for start, end in pairs)
    Path(f"{stem}.csv.gz").write_bytes(gzip.compress(lines.encode()))


def megatron(stem, rows):
    count, starts = len(rows), [4 * end for end in [0, *ends_of(rows)[:-1]]]
    header = struct.pack("<9sQBQQ", b"MMIDIDX", 1, 4, count, count + 1)
    index = joined([map(len, rows)], "<i4") + joined([starts, range(count + 1)], "<i8")
    Path(f"{stem}.bin").write_bytes(joined(rows, "<i4"))
    Path(f"{stem}.idx").write_bytes(header + index)


def llmc(stem, ids, start=(20240520, 1), dtype="<u2"):
    header = struct.pack("<3i1012x", *start, len(ids))
    Path(f"{stem}.bin").write_bytes(header + joined([ids], dtype))


@pytest.fixture(autouse=True)
def folder(in_empty_folder):
    Path("in").mkdir()


@pytest.mark.parametrize("write", [datatrove, olmo, megatron])
def test_a_file_a_prefix_a_folder_or_a_glob(write, tmp_path):
    write("in/p2", ROWS), write("in/p10", ROWS[:1])
    Path("in/notes.csv.gz").touch()
    rows = [*ROWS, ROWS[0]]
    assert rows_in("in") == rows_in("in/p*") == rows
    assert all(rows_in(name) == ROWS for name in ["in/p2", *Path("in").glob("p2.*")])
    assert pickle.loads(pickle.dumps(read("in")))[1].tolist() == list(ROWS[1])
    assert_samples("in", rows, lengths=[5])
    store, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    store.put("in", url, recursive=True)
    mix(url, "out", shuffle=False, format="olmo")
    store.rm(url, recursive=True)
    assert rows_in("out") == rows
    assert run("decode", "in", "-o", "text.parquet", "-t", tokenizer_file("gpt2")).exit_code == 0
    assert pq.read_table("text.parquet")["text"].to_pylist() == [*map(ours("gpt2").decode, rows)]


def test_datatroves_loss_mask_is_honoured():
    datatrove("in/a", ROWS, "<u4")
    Path("in/a.ds.loss").write_bytes(bytes([1, 0, 1, 1, 1, 0, 1, 1, 1]))
    mix("in", "out", shuffle=False)
    for output in "in", "out":
        assert_samples(output, ROWS, [1, -100, EOS, 3, EOS, -100, EOS, 5, EOS], lengths=[9])
    with pytest.raises(InputError, match="would be lost"):
        mix("in", "flat", format="bin")


def test_llmc_documents_run_across_shards():
    llmc("in/a_train_1", [EOS, 1, 2, EOS, 3]), llmc("in/a_train_2", [4, 5, EOS, 6])
    assert rows_in("in") == [(EOS, 1, 2), (EOS, 3), (4, 5), (EOS, 6)]
    assert read("in").windows(4)[1].tolist() == [3, 4, 5, EOS]
    mix("in", "out", shuffle=False)
    assert rows_in("out") == [(1, 2, EOS), (3, EOS), (4, 5), (6, EOS)]
    with pytest.raises(InputError, match="does not store where documents begin"):
        read("in").samples(4)
    llmc("in/a_val_0", [EOS, 7])
    with pytest.raises(InputError, match="several splits"):
        read("in")
    assert len(read("in/*train*")) == 4


def test_llmc_shards_of_llama_3():
    llmc("a", [9, 128000, 1, 128000, 100000], (20240801, 7), "<u4")
    mix("a.bin", "out", shuffle=False)
    assert rows_in("a.bin") == rows_in("out") == [(9,), (128000, 1), (128000, 100000)]


@pytest.mark.parametrize("ids", [[0, 1, 0, 2], [60000, EOS, 1, 60000]])
def test_llmc_shards_of_another_tokenizer_have_windows_but_no_rows(ids):
    llmc("a", ids)
    assert read("a.bin").windows(4)[0].tolist() == ids
    with pytest.raises(InputError, match="rows are unknown"):
        mix("a.bin", "out")


@pytest.mark.parametrize("name", ["a.bin", "a.ds", "a.npy"])
def test_a_bare_file_needs_its_width_or_its_tokenizer(name):
    Path(name).write_bytes(joined(ROWS))
    with pytest.raises(InputError, match="no index and no header"):
        read(name)
    assert read(name, dtype="uint16").windows(3)[0].tolist() == list(ROWS[0])
    tokenizer = "openai-community/gpt2"
    data = pickle.loads(pickle.dumps(read(name, tokenizer=tokenizer)))
    mix(name, "out", shuffle=False, tokenizer=tokenizer)
    assert [tuple(row) for row in data] == rows_in("out") == [ROWS[0], (3, EOS), (4, EOS), ROWS[2]]


def test_a_numpy_header_is_not_read_as_ids():
    olmo("a", ROWS)
    np.save("a.npy", np.frombuffer(joined(ROWS), "<u2").astype(np.int32))
    assert rows_in("a.npy") == ROWS
    np.save("a.npy", np.zeros((3, 3), np.float32))
    with pytest.raises(ArrowtokError, match="not one row of integers"):
        read("a.npy")


def test_half_an_index_does_not_double_the_width():
    datatrove("a", [(1, 2), (3, 4)])
    Path("a.ds.metadata").write_text("gpt2|2\n4\n4 T")
    Path("a.ds.index").write_bytes(struct.pack("<Q", 2))
    with pytest.raises(ArrowtokError, match="is damaged"):
        read("a.ds")


def test_a_folder_of_two_formats_is_refused():
    olmo("in/a", ROWS), datatrove("in/b", ROWS)
    with pytest.raises(InputError, match="choose one with a glob"):
        read("in")
