import gzip
import io
import pickle
import struct

import pyarrow as pa
import pytest

from arrowtok.errors import InputError
from arrowtok.io.formats import FLAT_FORMATS, FORMATS, bin, writer_class
from arrowtok.io.formats.bin import Writer as Bin
from arrowtok.io.formats.datatrove import Writer as Datatrove
from arrowtok.io.formats.megatron import Writer as Megatron
from arrowtok.io.formats.olmo import Writer as Olmo


def suffixes(format):
    return next(FORMATS[name].writes for name in FLAT_FORMATS if writer_class(name) is type(format))


def written(format, *batches):
    sinks = [io.BytesIO() for _ in suffixes(format)]
    schema = pa.schema([("input_ids", pa.list_(pa.int64()))])
    tables = (pa.table({"input_ids": [[9], *rows]}, schema)[1:] for rows in batches)
    pickle.loads(pickle.dumps(format)).write(tables, sinks, schema, schema.names)
    return [sink.getvalue() for sink in sinks]


def test_megatron_byte_for_byte():
    ids, index = written(Megatron("uint16"), [[1, 2, 65535]], [[4, 258]])
    assert ids == bytes.fromhex("0100 0200 ffff 0400 0201")
    assert index == b"MMIDIDX\0\0" + bytes.fromhex(
        "0100000000000000 08 0200000000000000 0300000000000000"
        "03000000 02000000"
        "0000000000000000 0600000000000000"
        "0000000000000000 0100000000000000 0200000000000000"
    )


def test_megatron_gives_an_empty_or_null_row_a_boundary_and_no_sequence():
    ids, index = written(Megatron("int32"), [[], [70000, 2], None], [], [[3], []])
    assert ids == struct.pack("<3i", 70000, 2, 3)
    assert struct.unpack("<QBQQ2i2q6q", index[9:]) == (1, 4, 2, 6, 2, 1, 0, 8, 0, 0, 1, 1, 2, 2)


def test_bin_byte_for_byte():
    ids, ends = written(Bin("uint16"), [[1, 2, 65535], None], [[], [4, 258]])
    assert ids == bytes.fromhex("0100 0200 ffff 0400 0201")
    assert ends == struct.pack("<4Q", 3, 3, 3, 5)


@pytest.mark.parametrize(
    ("dtype", "magic", "version", "code"),
    [("uint16", 20240520, 1, "H"), ("uint32", 20240801, 7, "I")],
)
def test_llmc_byte_for_byte(dtype, magic, version, code):
    format = Bin(dtype, llmc_header=True, eos_first=True)
    ids, ends = written(format, [[1, 2, 99], [99], None], [], [[3, 99]])
    assert ids[:1024] == struct.pack("<256i", magic, version, 6, *[0] * 253)
    assert ids[1024:] == struct.pack(f"<6{code}", 99, 1, 2, 99, 99, 3)
    assert ends == struct.pack("<4Q", 3, 4, 4, 6)


def test_llmc_refuses_more_ids_than_its_header_counts(monkeypatch):
    monkeypatch.setattr(bin, "MAX_HEADER_IDS", 3)
    with pytest.raises(InputError, match="smaller shards"):
        written(Bin("uint16", llmc_header=True), [[1, 2]], [[3, 4]])


def test_datatrove_byte_for_byte():
    ids, index, ends, metadata = written(Datatrove("uint32"), [[1, 70000], None], [[], [4], []])
    assert ids == struct.pack("<3I", 1, 70000, 4)
    assert index == struct.pack("<2Q", 2, 3)
    assert ends == struct.pack("<5Q", 2, 2, 2, 3, 3)
    assert metadata.splitlines()[:2] == [b"Unknown Tokenizer|4", b"3"]


def test_olmo_byte_for_byte():
    ids, index, ends = written(Olmo("uint16"), [[1, 65535], None], [[], [4], []])
    assert ids == struct.pack("<3H", 1, 65535, 4)
    assert gzip.decompress(index) == b"0,2\n2,3\n"
    assert ends == struct.pack("<5Q", 2, 2, 2, 3, 3)


@pytest.mark.parametrize(
    ("format", "id"),
    [
        (Megatron("uint16"), 65536),
        (Megatron("int32"), 2**31),
        (Bin("uint16"), 65536),
        (Bin("uint32"), -100),
        (Bin("uint32"), None),
    ],
)
def test_no_id_wraps_around(format, id):
    with pytest.raises(InputError, match=str(id or "null")):
        written(format, [[1, 2]], [[3, id, 4]])


@pytest.mark.parametrize("odd", [65_535, 65_536, -1])
@pytest.mark.parametrize("at", [0, 70, 99])
def test_ids_are_narrowed_only_if_they_fit(odd, at):
    ids = [*range(at), odd, *range(at + 1, 100)]
    table = pa.table({"input_ids": pa.array([ids], pa.list_(pa.int32()))})
    writer = Bin("uint16")
    if odd == 65_535:
        assert writer.flatten_ids(table)[0].tolist() == ids
    else:
        with pytest.raises(InputError, match=f"id {odd} does not fit"):
            writer.flatten_ids(table)
