"""If one of these fails, `datasets` has changed and the hook has become slower."""

import datasets
import pyarrow as pa
import pytest

from arrowtok.hook import undocumented

DATA = datasets.Dataset.from_dict({"text": ["a", "b"], "n": [0, 1]})


@pytest.mark.parametrize("batched", [False, True])
def test_lazy_inputs_lend_their_table_until_a_column_is_touched(batched):
    def look(batch):
        assert undocumented.is_lazy_row(batch) != batched
        lent = undocumented.arrow_column(batch, "text").chunk(0)
        assert lent.buffers()[2].address == DATA.data["text"].chunk(0).buffers()[2].address
        batch["text"] = None
        assert undocumented.arrow_column(batch, "text") is None

    DATA.map(look, batched=batched)


@pytest.mark.parametrize("data", [DATA, DATA.with_format("numpy"), DATA.to_iterable_dataset()])
def test_each_map_is_one_run(data):
    runs = []
    for _ in range(2):
        list(data.map(lambda row: runs.append(undocumented.run_of(row)) or {}))
    assert runs[0] is runs[1] is not runs[2] is runs[3] is not None


@pytest.mark.parametrize("batched", [False, True])
def test_arrow_columns_reach_the_writer_unconverted(batched):
    def constant(batch):
        column = pa.array([[7]] * (2 if batched else 1), pa.list_(pa.uint16()))
        return undocumented.Columns({"new": column}, is_row=not batched)

    mapped = DATA.map(constant, batched=batched, remove_columns="text")
    assert mapped.to_dict() == {"n": [0, 1], "new": [[7], [7]]}
    assert mapped.features["new"].feature.dtype == "uint16"  # lists would have given int64


@pytest.mark.parametrize("data", [DATA, DATA.to_iterable_dataset()])
def test_remove_columns_can_be_seen(data):
    seen = data.map(lambda _: {"seen": undocumented.running_map().removed}, remove_columns="n")
    assert next(iter(seen))["seen"] == ["n"]


def test_the_format_of_a_stream_can_be_seen():
    assert undocumented.streaming_format(DATA.to_iterable_dataset().with_format("np")) == "numpy"


def test_without_these_facts_the_public_route_gives_the_same(tok, monkeypatch):
    expected = DATA.map(tok.encode_batch, batched=True).to_dict()
    monkeypatch.setattr(undocumented, "_MAP", "moved")
    monkeypatch.setattr(undocumented, "arrow_column", lambda batch, name: None)
    monkeypatch.setattr(undocumented, "is_lazy_row", lambda batch: False)
    for batched in False, True:
        assert DATA.map(tok.encode_batch, batched=batched).to_dict() == expected
