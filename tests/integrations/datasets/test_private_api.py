"""If one of these fails, `datasets` has changed and the integration has become slower."""

import datasets
import pyarrow as pa
import pytest

from arrowtok.integrations.datasets import private_api, private_hashing

DATA = datasets.Dataset.from_dict({"text": ["a", "b"], "n": [0, 1]})


@pytest.mark.parametrize("batched", [False, True])
def test_lazy_inputs_lend_their_table_until_a_column_is_touched(batched):
    def look(batch):
        assert private_api.is_lazy_row(batch) != batched
        lent = private_api.arrow_column(batch, "text").chunk(0)
        assert lent.buffers()[2].address == DATA.data["text"].chunk(0).buffers()[2].address
        batch["text"] = None
        assert private_api.arrow_column(batch, "text") is None

    DATA.map(look, batched=batched)


@pytest.mark.parametrize("data", [DATA, DATA.with_format("numpy"), DATA.to_iterable_dataset()])
def test_each_map_is_one_run(data):
    runs = []
    for _ in range(2):
        list(data.map(lambda row: runs.append(private_api.run_key(row)) or {}))
    assert runs[0] is runs[1] is not runs[2] is runs[3] is not None


@pytest.mark.parametrize("batched", [False, True])
def test_arrow_columns_reach_the_writer_unconverted(batched):
    def constant(batch):
        column = pa.array([[7]] * (2 if batched else 1), pa.list_(pa.uint16()))
        return private_api.LazyColumns({"new": column}, is_row=not batched)

    mapped = DATA.map(constant, batched=batched, remove_columns="text")
    assert mapped.to_dict() == {"n": [0, 1], "new": [[7], [7]]}
    assert mapped.features["new"].feature.dtype == "uint16"  # lists would have given int64


@pytest.mark.parametrize("data", [DATA, DATA.to_iterable_dataset()])
def test_remove_columns_can_be_seen(data):
    seen = data.map(lambda _: {"seen": private_api.running_map().removed}, remove_columns="n")
    assert next(iter(seen))["seen"] == ["n"]


def test_the_format_of_a_stream_can_be_seen():
    assert private_api.streaming_format(DATA.to_iterable_dataset().with_format("np")) == "numpy"


def test_a_stream_of_tables_can_be_told_from_one_of_objects():
    assert private_api.streams_tables(DATA.to_iterable_dataset())
    assert not private_api.streams_tables(datasets.IterableDataset.from_generator(lambda: iter(())))


def test_without_the_private_api_the_public_route_gives_the_same(tok, monkeypatch):
    expected = DATA.map(tok.encode_batch, batched=True).to_dict()
    monkeypatch.setattr(private_api, "_MAP", "moved")
    monkeypatch.setattr(private_api, "arrow_column", lambda batch, name: None)
    monkeypatch.setattr(private_api, "is_lazy_row", lambda batch: False)
    for batched in False, True:
        assert DATA.map(tok.encode_batch, batched=batched).to_dict() == expected


def test_the_checks_at_run_time_pass():
    assert private_api.passes_check(private_api._map_takes_arrow)
    assert private_api.passes_check(private_hashing._hashes_are_visible)


def test_a_map_that_refuses_arrow_columns_gets_lists(tok, monkeypatch):
    expected = DATA.map(tok.encode_batch, batched=True).to_dict()
    monkeypatch.setattr(private_api, "values_for_map", lambda columns: columns.values())
    monkeypatch.setattr(private_api, "_check_results", {})
    assert DATA.map(tok.encode_batch, batched=True).to_dict() == expected
    assert not private_api.passes_check(private_api._map_takes_arrow)


@pytest.mark.parametrize("format", ["arrow", "pandas"])
def test_without_the_writer_columns_are_removed_at_once(tok, monkeypatch, format):
    monkeypatch.setattr(private_api, "_STACK", "moved")
    mapped = DATA.with_format(format).map(lambda b: tok.encode_batch(b), remove_columns="text")
    assert mapped.to_dict() == DATA.map(tok.encode_batch, remove_columns="text").to_dict()


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("format", [None, "arrow", "numpy", "pandas"])
def test_when_the_frames_of_map_change_the_ids_stay(tok, monkeypatch, format, batched):
    expected = DATA.map(tok.encode_batch).to_dict()
    monkeypatch.setattr(private_api, "_read_map_call", lambda *_: {}["renamed"])
    for function in tok.encode_batch, lambda batch: tok.encode_batch(batch):
        assert DATA.with_format(format).map(function, batched=batched).to_dict() == expected


def test_without_the_order_of_rows_they_are_read():
    class Public:
        def __getattr__(self, name):
            return getattr(None if name.startswith("_") else data, name)

    data = DATA.select([1, 0])
    table, order = private_api.stored_rows(data)
    assert order.tolist() == [1, 0]
    assert private_api.stored_rows(Public()) == (table.take(order), None)
    assert isinstance(private_api.fingerprint(data), str)
