import numpy as np
import pyarrow as pa
import pytest

import arrowtok
from arrowtok.core.columns import id_buffer, results, texts
from arrowtok.errors import InputTypeError, RowError
from tests.loaded import ours, prose
from tests.support import reference_ids

ROWS = ["Hello world", None, "", "a text of more than twelve bytes", "漢字 🙂", None, "Hello world"]
TYPES = [pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.binary_view()]
KINDS = {str(kind): pa.array(ROWS, kind) for kind in TYPES} | {
    "dictionary": pa.array(ROWS).dictionary_encode(),
    "dictionary with a null value": pa.array(ROWS).dictionary_encode(null_encoding="encode"),
    "dictionary of views": pa.DictionaryArray.from_arrays(
        pa.array(range(len(ROWS)), pa.uint8()), pa.array(ROWS, pa.string_view())
    ),
    "extension": pa.ExtensionArray.from_storage(pa.json_(), pa.array(ROWS)),
}


def strings(offsets, data, validity=None):
    """Built valid and then overwritten, since Arrow's constructor refuses some corruption."""
    stored = np.zeros(len(offsets), np.int32)
    buffers = [validity and pa.py_buffer(validity), pa.py_buffer(stored), pa.py_buffer(data)]
    array = pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)
    stored[:] = offsets
    return array


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("copy_bytes", [16, texts.COPY_BYTES])
def test_every_layout_whole_sliced_and_chunked(kind, copy_bytes, monkeypatch):
    monkeypatch.setattr(texts, "COPY_BYTES", copy_bytes)
    tok, array, expected = ours("gpt2"), KINDS[kind], reference_ids("gpt2", ROWS)
    for start, stop in [(0, 7), (1, 2), (2, 5), (3, 3), (3, 7)]:
        ids = tok.encode(array[start:stop])
        ids.validate(full=True)
        assert isinstance(ids, pa.ListArray) and ids.type == pa.list_(pa.int32())
        assert ids.to_pylist() == expected[start:stop]
    for chunks in [[array[i : i + 1] for i in range(7)], [array[:0], array[:3], array[3:]]]:
        ids = tok.encode(pa.chunked_array(chunks))
        assert isinstance(ids, pa.ChunkedArray) and ids.to_pylist() == expected
    assert tok.encode(pa.chunked_array([], array.type)).to_pylist() == []
    assert tok.count(array).to_pylist() == [None if row is None else len(row) for row in expected]


def test_python_and_capsule_inputs():
    class Capsule:
        __arrow_c_array__ = pa.array(ROWS).__arrow_c_array__

    class Stream:
        __arrow_c_stream__ = pa.chunked_array([ROWS[:2], ROWS[2:]]).__arrow_c_stream__

    for given in (ROWS, tuple(ROWS), iter(ROWS), np.array(ROWS, object), Capsule(), Stream()):
        assert ours("gpt2").encode(given).to_pylist() == reference_ids("gpt2", ROWS)


def test_nothing_but_nulls():
    empty_dictionary = pa.array([None, None], pa.string()).dictionary_encode()
    for given in (pa.nulls(2), [None, None], pa.array([None] * 2, pa.string()), empty_dictionary):
        assert ours("gpt2").encode(given).to_pylist() == [None, None]
        assert ours("gpt2").encode(given, max_length=3).to_pylist() == [None, None]
    assert ours("gpt2").encode([]).to_pylist() == []


def test_a_null_may_cover_garbage():
    array = strings([0, 2, 4, 6], b"hi\xff\xfeyo", validity=bytes([0b101]))
    assert ours("gpt2").encode(array).to_pylist() == reference_ids("gpt2", ["hi", None, "yo"])


def test_plain_strings_are_read_in_place():
    array = pa.array(ROWS)[2:]
    assert texts.read(array).blocks[0].load().data.ctypes.data == array.buffers()[2].address


def test_small_chunks_are_joined():
    for kind in ("string", "string_view", "dictionary"):
        column = pa.chunked_array([KINDS[kind][i % 7 : i % 7 + 1] for i in range(500)])
        assert len(texts.read(column).blocks) == 1


@pytest.mark.parametrize(
    ("offsets", "row"),
    [([0, 2, 1, 4], 1), ([0, 1, 2, 99], 2), ([0, 1, 1 << 30, 4], 1), ([-5, 1, 2, 4], 0)],
)
def test_corrupt_offsets_name_the_row(offsets, row):
    with pytest.raises(RowError, match=f"^row {row}: .*corrupt"):
        ours("gpt2").encode(strings(offsets, b"abcd"))
    with pytest.raises(RowError, match=f"^row {row + 2}: .*corrupt"):
        ours("gpt2").encode(pa.chunked_array([pa.array(["a", None]), strings(offsets, b"abcd")]))


def test_corrupt_dictionaries_and_views():
    wild = pa.DictionaryArray.from_arrays(pa.array([0, 7]), pa.array(["a"]), safe=False)
    with pytest.raises(RowError, match=r"^row 1: .*corrupt"):
        ours("gpt2").encode(wild)
    values = strings([0, 1 << 30, 2], b"ab")
    with pytest.raises(RowError, match="in its dictionary"):
        ours("gpt2").encode(pa.DictionaryArray.from_arrays(pa.array([0]), values, safe=False))
    views = pa.array(["short", "a text of more than twelve bytes"], pa.string_view())
    np.frombuffer(views.buffers()[1], np.int32)[7] = 1 << 30
    for column in (views, pa.chunked_array([views[:1], views[1:]])):
        with pytest.raises(RowError, match=r"^row 1: .*corrupt"):
            ours("gpt2").encode(column)


@pytest.mark.parametrize("backend", ["threads", "processes"])
def test_invalid_utf8_is_counted_as_the_user_counts(backend):
    rows = [None, *[prose(200).encode()] * 150, None, b"ok\xe2\x82", b"\xff"]
    table = pa.table({"body": pa.chunked_array([rows[:90], rows[90:]], pa.binary())})
    with pytest.raises(RowError, match=r"^column 'body', row 152: .*UTF-8"):
        ours("gpt2").encode_batch(table, column="body", n_jobs=2, backend=backend)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (["a", "b\ud800"], RowError, "row 1: character 1 is a lone surrogate"),
        (["a", 5], InputTypeError, "row 1: expected a str"),
        (np.array("hello"), InputTypeError, r"\[text\]"),
        (None, InputTypeError, "list of str"),
        ({"text": ["a"]}, InputTypeError, "not dict"),
        (pa.array([1]), InputTypeError, "int64"),
        (pa.table({"text": ["a"]}), InputTypeError, "one column"),
    ],
)
def test_wrong_input(given, error, message):
    with pytest.raises(error, match=message):
        ours("gpt2").encode(given)


def test_too_many_ids_for_one_array(monkeypatch):
    monkeypatch.setattr(results, "MAX_ITEMS", 9)
    ids = ours("gpt2").encode(pa.array(ROWS))
    assert isinstance(ids, pa.ChunkedArray) and ids.type == pa.list_(pa.int32())
    assert ids.to_pylist() == reference_ids("gpt2", ROWS)
    assert max(len(chunk.values) for chunk in ids.chunks) <= 9
    with pytest.raises(RowError, match=r"row 1: .*split the row"):
        ours("gpt2").encode(["a", prose(20)])
    with pytest.raises(arrowtok.ArrowtokError, match="pass a Table"):
        ours("gpt2").encode_batch(pa.record_batch({"text": ROWS}))


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_wrong_estimates_neither_overflow_nor_pin(n_jobs, monkeypatch):
    finish, finished = id_buffer.IdBuffer.finish, []
    monkeypatch.setattr(
        id_buffer.IdBuffer, "finish", lambda self: finished.append(finish(self)) or finished[-1]
    )
    monkeypatch.setattr("arrowtok.engine.worker.WINDOW_BYTES", 20_000)
    dense, sparse = ["🙂\x01" * 500] * 100, ["-" * 3200] * 100
    for rows in (sparse, dense, sparse + dense, dense + sparse, ["a"]):
        ids = ours("gpt2").encode(rows, n_jobs=n_jobs)
        assert ids.values.buffers()[1].address == finished[-1].ctypes.data
        assert (
            len(finished[-1] if finished[-1].base is None else finished[-1].base)
            <= len(ids.values) * id_buffer.MAX_OVERALLOCATION
        )
        assert ids.to_pylist() == reference_ids("gpt2", rows)


@pytest.mark.parametrize("name", ["gpt2", "bert-base-uncased"])
@pytest.mark.parametrize("rows", [[], [""], ["One.", "", "Twö 漢字"], ["a", None], [b"a", "b"]])
def test_a_short_list_gives_what_its_arrow_column_does(name, rows):
    tok, column = ours(name), pa.array(rows, pa.string())
    for method in (tok.encode, tok.count):
        result = method(rows)
        result.validate(full=True)
        assert result.equals(method(column))
