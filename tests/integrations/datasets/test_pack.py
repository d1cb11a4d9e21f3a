import subprocess
import sys

import datasets
import numpy as np
import pyarrow as pa
import pytest

from arrowtok import pack
from arrowtok.errors import InputError, RowError
from arrowtok.integrations.datasets import packing as integration
from arrowtok.transforms.packing.tables import Packing
from tests.transforms.packing.oracle import numbered_rows, packed_columns

ROWS = numbered_rows([None, *np.random.default_rng(0).integers(0, 24, 60).tolist()])
each_strategy = pytest.mark.parametrize("strategy", ["bfd", "bfd_split", "wrapped"])


@pytest.fixture(params=["in memory", "small on disk", "large on disk"])
def stored(request, tmp_path, monkeypatch):
    def make(columns, features=None):
        dataset = datasets.Dataset.from_dict(columns, features)
        if request.param == "in memory":
            return dataset
        if request.param == "large on disk":
            monkeypatch.setattr(integration, "MEMORY_TOKENS", 0)
        dataset.save_to_disk(tmp_path / "data")
        return datasets.load_from_disk(tmp_path / "data")

    return make


def in_batches(rows, size, length, strategy):
    spans = [rows[start : start + size] for start in range(0, len(rows), size)]
    parts = [packed_columns({"input_ids": span}, length, strategy) for span in spans]
    return {name: [row for part in parts for row in part[name]] for name in parts[0]}


@each_strategy
def test_packs_the_visible_rows_in_their_order(stored, strategy):
    dataset = stored({"input_ids": ROWS, "number": range(len(ROWS))})
    dataset = dataset.shuffle(seed=1).filter(lambda row: row["number"] % 3)
    rows = dataset.to_dict()["input_ids"]
    packed, report = pack(dataset, 16, strategy, return_report=True)
    assert packed.to_dict() == packed_columns({"input_ids": rows}, 16, strategy)
    assert report.tokens + report.tokens_dropped == sum(map(len, rows))
    assert pack(dataset, 16, strategy, batch_size=7).to_dict() == in_batches(rows, 7, 16, strategy)
    assert bool(packed.cache_files) == (integration.MEMORY_TOKENS == 0)


@each_strategy
@pytest.mark.parametrize("kept", [[], [0], [0, 0, 1, 2]])
def test_batches_without_tokens(stored, strategy, kept):
    packed = pack(stored({"input_ids": ROWS}).select(kept), 16, strategy, batch_size=2)
    assert packed.to_dict() == packed_columns({"input_ids": [ROWS[i] for i in kept]}, 16, strategy)


def test_memory_is_bounded_by_tokens(stored, monkeypatch):
    sizes, apply = [], Packing.apply

    def measured(packing, table):
        sizes.append(sum(len(row or ()) for row in table["input_ids"].to_pylist()))
        return apply(packing, table)

    monkeypatch.setattr(integration, "BATCH_TOKENS", 100)
    monkeypatch.setattr(Packing, "apply", measured)
    rows = sorted(ROWS[1:], key=len)
    packed = pack(stored({"input_ids": rows}), 16, "bfd_split")
    assert 50 < max(sizes) <= 100
    assert sum(map(sum, packed["seq_lengths"])) == sum(map(len, rows))


def test_keeps_the_format_and_the_features_of_items(stored):
    tag = datasets.ClassLabel(names=["other", "name"])
    features = {"input_ids": datasets.Value("uint16"), "tags": tag}
    features = datasets.Features({k: datasets.Sequence(v, length=2) for k, v in features.items()})
    dataset = stored({"input_ids": [[5, 6], [7, 8]], "tags": [[0, 1], [1, 1]]}, features)
    packed = pack(dataset.with_format("numpy", columns=["input_ids"]), 4)
    assert {name: row.tolist() for name, row in packed[0].items()} == {
        "input_ids": [5, 6, 7, 8],
        "seq_lengths": [2, 2],
    }
    assert packed.features["tags"] == datasets.Sequence(tag)
    assert pack(dataset, 4)[0]["tags"] == [0, 1, 1, 1]


def test_fingerprints_follow_the_settings(stored):
    dataset = stored({"input_ids": ROWS})
    settings = [(16, None, None), (17, "bfd", None), (16, "bfd", None), (16, "bfd", 5)] * 2
    found = [pack(dataset, *chosen, batch_size=size)._fingerprint for *chosen, size in settings]
    assert found[:4] == found[4:]
    assert len(set(found)) == 4


def test_a_cached_result_is_reused_and_still_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(integration, "MEMORY_TOKENS", 0)
    datasets.Dataset.from_dict({"input_ids": ROWS}).save_to_disk(tmp_path)
    first, report = pack(datasets.load_from_disk(tmp_path), 16, "bfd", return_report=True)
    monkeypatch.setattr(Packing, "apply", None)
    again, same = pack(datasets.load_from_disk(tmp_path), 16, "bfd", return_report=True)
    assert (again.cache_files, same) == (first.cache_files, report)
    assert report.tokens_dropped > 0


def test_a_bad_row_is_counted_through_all_batches(stored):
    dataset = stored({"input_ids": [[1]] * 6, "labels": [[1]] * 5 + [[]]})
    with pytest.raises(RowError, match="row 5"):
        pack(dataset, 4, batch_size=2)


def test_a_dict_of_datasets():
    splits = {"train": ROWS[:40], "test": ROWS[40:]}
    data = {name: datasets.Dataset.from_dict({"input_ids": rows}) for name, rows in splits.items()}
    packed, reports = pack(datasets.DatasetDict(data), 16, return_report=True)
    assert isinstance(packed, datasets.DatasetDict)
    for name, rows in splits.items():
        assert packed[name].to_dict() == packed_columns({"input_ids": rows}, 16, "bfd_split")
        assert reports[name].rows == len(rows)


def test_by_default_text_is_divided_and_a_long_conversation_is_refused(stored):
    rows = numbered_rows([3, 4, 2, 1, 4, 9, 2])
    chats = stored({"input_ids": rows, "labels": rows})
    untyped = datasets.IterableDataset.from_generator(lambda: iter(chats.to_list()))
    for data in chats, chats.to_iterable_dataset(), untyped:
        with pytest.raises(RowError, match=r"row 5: .*do not fit"):
            list(pack(data, 4, batch_size=2))
        packed = pack(data.remove_columns("labels"), 4)
        assert sorted(id for row in packed for id in row["input_ids"]) == list(range(25))
    with pytest.raises(RowError, match="split 'test', row 5"):
        pack(datasets.DatasetDict(train=chats.select([0]), test=chats), 4)


@each_strategy
@pytest.mark.parametrize("has_features", [True, False])
def test_a_stream(strategy, has_features, caplog):
    rows = [*[[]] * 7, *[None] * 7, *ROWS]
    records = [{"input_ids": row, "url": "x"} for row in rows]
    if has_features:
        stream = datasets.Dataset.from_list(records).to_iterable_dataset()
    else:
        stream = datasets.IterableDataset.from_generator(lambda: iter(records))
    packed = pack(stream, 16, strategy, batch_size=7)
    assert isinstance(packed, datasets.IterableDataset)
    assert pa.Table.from_pylist(list(packed)).to_pydict() == in_batches(rows, 7, 16, strategy)
    assert not caplog.text
    with pytest.raises(InputError, match="return_report"):
        pack(stream, 16, return_report=True)


@each_strategy
@pytest.mark.parametrize("rows", [[], [[]], [None, [], None], [[1], [], None, [2, 3]]])
@pytest.mark.parametrize("has_features", [True, False])
def test_a_generated_stream_with_few_or_no_tokens(strategy, rows, has_features):
    features = datasets.Features(input_ids=datasets.Sequence(datasets.Value("int32")))
    stream = datasets.IterableDataset.from_generator(
        lambda: ({"input_ids": row} for row in rows), features if has_features else None
    )
    packed = pack(stream, 16, strategy)
    assert list(packed) == pa.table(packed_columns({"input_ids": rows}, 16, strategy)).to_pylist()
    assert bool(packed.features) == has_features


def test_a_mapped_stream_keeps_its_first_row():
    stream = datasets.Dataset.from_dict({"n": [1, 2]}).to_iterable_dataset()
    packed = pack(stream.map(lambda row: {"input_ids": [row["n"]]}), 4, "wrapped")
    assert list(packed) == [{"input_ids": [1, 2]}]


def test_packing_of_files_does_not_import_datasets():
    script = (
        "import sys; from arrowtok.transforms.packing import stream;"
        "assert not {'arrowtok.integrations.datasets', 'datasets'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
