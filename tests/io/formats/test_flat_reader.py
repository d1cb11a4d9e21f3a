import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import arrowtok
from arrowtok.core.options.values import DEFAULTS
from arrowtok.errors import ArrowtokError, InputError, StorageError
from arrowtok.io.filesystem.location import Location
from arrowtok.io.formats import flat_reader
from arrowtok.io.formats.bin import Writer as Bin
from arrowtok.io.formats.datatrove import Writer as Datatrove
from arrowtok.io.formats.flat_files import detect_flat_format, find_flat_files
from arrowtok.io.formats.megatron import Writer as Megatron
from arrowtok.io.formats.olmo import Writer as Olmo
from arrowtok.io.inputs.corpus import Inputs
from tests import support
from tests.io.formats.test_flat_writer import suffixes, written

EOS = 50256
ROWS = [[1, 2, 3], [], [40000], [5] * 9, [6, 7]]
FORMATS = [
    Megatron("uint16"),
    Megatron("int32"),
    Bin("uint16"),
    Bin("int32"),
    Bin("uint16", True),
    Datatrove("uint16"),
    Olmo("uint32"),
]


@pytest.fixture(scope="module")
def tok():
    return arrowtok.load(support.tokenizer_file("gpt2"), eos_token="<|endoftext|>")


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(flat_reader, "CHUNK_IDS", 4)


def save(prefix, format, rows):
    for suffix, content in zip(suffixes(format), written(format, rows), strict=True):
        prefix.with_name(prefix.name + suffix).write_bytes(content)
    return prefix.with_name(prefix.name + suffixes(format)[0])


def read(path, tok, dtype=None):
    how = {"format_of": detect_flat_format, "encoder": tok._encoder}
    inputs = Inputs(str(path), {"column": "input_ids"}, (DEFAULTS | {"dtype": dtype}), **how)
    tables = (batch.table for batch in inputs.batches())
    return [row for table in tables for row in table["input_ids"].to_pylist()]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("rows", [ROWS, [], [[]]])
def test_round_trip(tmp_path, tok, format, rows):
    assert read(save(tmp_path / "a", format, rows), tok) == rows


def test_a_file_a_prefix_or_a_folder(tmp_path):
    second = save(tmp_path / "b.v1", Megatron("uint16"), ROWS)
    first = save(tmp_path / "a", Bin("uint16"), ROWS)
    (tmp_path / "notes.txt").touch()
    (tmp_path / "._a.bin").touch()

    def found(name):
        return [file.name for file in find_flat_files(Location.of(tmp_path / name))]

    assert found("") == [first.name, second.name]
    assert found("b.v1") == found("b.v1.idx") == found("b.v1.bin") == [second.name]
    assert found("a.ends") == [first.name]
    assert found("notes.txt") == found("absent") == []
    (tmp_path / "ids.parquet").touch()
    assert found("") == []


@pytest.mark.parametrize(
    ("boundaries", "modes", "expected"),
    [
        ([0, 2, 2, 3], b"", [[1, 2, 3], [], [4]]),
        ([0, 1, 2, 3], b"\0\0\0", [[1, 2], [3], [4]]),
        ([0], b"", [[1, 2], [3], [4]]),
    ],
)
def test_megatron_files_of_others(tmp_path, tok, boundaries, modes, expected):
    header = struct.pack("<9sQBQQ", b"MMIDIDX", 1, 5, 3, len(boundaries))
    arrays = struct.pack(f"<3i3q{len(boundaries)}q", 2, 1, 1, 0, 16, 24, *boundaries)
    (tmp_path / "a.idx").write_bytes(header + arrays + modes)
    (tmp_path / "a.bin").write_bytes(struct.pack("<4q", 1, 2, 3, 4))
    assert read(tmp_path / "a.bin", tok) == expected


def test_a_bare_file_divides_after_each_end_of_text(tmp_path, tok):
    rows = [[1, EOS], [EOS], [*range(2, 12), EOS], [3, 4]]
    np.concatenate(rows).astype("<u2").tofile(tmp_path / "train.bin")
    assert read(tmp_path / "train.bin", tok) == rows


def test_a_bare_llmc_file_divides_before_it(tmp_path, tok):
    rows = [[EOS, 1, 2, 3], [EOS], [EOS, *range(2, 12)]]
    path = save(tmp_path / "a", Bin("uint32", llmc_header=True), rows)
    (tmp_path / "a.ends").unlink()
    assert read(path, tok) == rows


def test_an_endless_document_is_refused(tmp_path, tok, monkeypatch):
    monkeypatch.setattr(flat_reader, "MAX_ROW_IDS", 8)
    np.arange(1, 11, dtype="<u2").tofile(tmp_path / "a.bin")
    with pytest.raises(InputError, match=r"no end-of-text token in 8 ids.*tokenizer="):
        read(tmp_path / "a.bin", tok)


def test_the_width_of_a_bare_file_is_not_misread(tmp_path, tok):
    np.array([1, 2, 3], "<u4").tofile(tmp_path / "a.bin")
    with pytest.raises(InputError, match="dtype='uint32'"):
        read(tmp_path / "a.bin", tok)
    assert read(tmp_path / "a.bin", tok, "uint32") == [[1, 2, 3]]
    with pytest.raises(InputError, match="holds uint16"):
        read(save(tmp_path / "b", Bin("uint16"), ROWS), tok, "uint32")
    (tmp_path / "a.bin").write_bytes(b"abc")
    with pytest.raises(StorageError, match="whole number"):
        read(tmp_path / "a.bin", tok)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize("change", [lambda b: b[:-2], lambda b: b[:-8], lambda b: b + b"\1\1"])
def test_a_file_of_the_wrong_size_is_refused(tmp_path, tok, format, which, change):
    path = save(tmp_path / "a", format, ROWS)
    damaged = path.with_suffix(suffixes(format)[which])
    damaged.write_bytes(change(damaged.read_bytes()))
    with pytest.raises(StorageError, match=r"a\.\w+' is damaged"):
        read(path, tok)


def test_an_index_without_its_ids_is_refused(tmp_path, tok):
    save(tmp_path / "a", Megatron("uint16"), ROWS).unlink()
    (found,) = find_flat_files(Location.of(tmp_path))
    with pytest.raises(StorageError, match=r"a\.bin"):
        read(found, tok)


@given(format=st.sampled_from(FORMATS), place=st.integers(0, 200), byte=st.integers(0, 255))
def test_a_changed_index_never_loses_or_invents_ids(tmp_path, tok, format, place, byte):
    path = save(tmp_path / type(format).__name__, format, ROWS)
    index = path.with_suffix(suffixes(format)[1])
    content = bytearray(index.read_bytes())
    content[place % len(content)] = byte
    index.write_bytes(content)
    try:
        rows = read(path, tok)
    except ArrowtokError as error:
        assert "is damaged" in str(error)
    else:
        assert [id for row in rows for id in row] == [id for row in ROWS for id in row]
