import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrowtok import InputError, mix, read
from arrowtok.io import formats
from tests.pipeline.folders import encode, jsonl, shards_in
from tests.pipeline.mix.sources import EOS, source

FORMATS = formats.CHOICES["format"]
PADDED = {"padding": "max_length", "max_length": 8, "pad_token": 50256}


def assert_samples(output, documents, labels=None, lengths=(1, 7, 300)):
    """Compares every sample with what a loop over the tokens gives."""
    ids = [id for document in documents for id in document]
    is_first = [index == 0 for document in documents for index in range(len(document))]
    for length in lengths:
        expected = {"input_ids": [], "labels": [], "position_ids": []}
        for token in range(len(ids) // length * length):
            restarts = is_first[token] or token % length == 0
            expected["input_ids"].append(ids[token])
            expected["labels"].append(-100 if restarts else (labels or ids)[token])
            expected["position_ids"].append(0 if restarts else expected["position_ids"][-1] + 1)
        samples = read(output).samples(length)
        batch = samples[list(range(len(samples)))]
        assert {name: values.ravel().tolist() for name, values in batch.items()} == expected


def segments_of(output):
    """The runs of tokens that have one origin and lie in one row."""
    data, segments, token = read(output), [], 0
    for row in data:
        last = None
        for id in row.tolist():
            if (origin := data._origin_of_token(token)) != last:
                segments.append([])
            segments[-1].append(id)
            last, token = origin, token + 1
    return segments


@pytest.mark.parametrize("format", FORMATS)
def test_rows_are_documents_whatever_tokens_they_hold(format):
    texts = [None, "a b<|endoftext|>c", "", None, "d " * 30, "e", "", None] * 12
    jsonl("in.jsonl", [{"text": text} for text in texts])
    encode(format=format, shard_bytes=500)
    rows = [row.tolist() for row in read("out")]
    assert [bool(row) for row in rows] == list(map(bool, texts)) and 50256 in rows[1]
    assert_samples("out", rows)


def test_one_sample_a_list_and_a_batch_agree():
    source("a", 60, format="bin")
    samples, windows = pickle.loads(pickle.dumps(read("a").samples(16))), read("a").windows(16)
    indexes = [5, -1, np.int64(0), 5]
    assert len(samples) == len(windows) == len(list(samples))
    for place, sample in enumerate(samples.__getitems__(indexes)):
        assert sample["input_ids"].tolist() == windows[indexes[place]].tolist()
        for name, values in samples[indexes[place]].items():
            assert values.dtype == np.int64 and values.flags.writeable
            assert values.tolist() == sample[name].tolist()
            assert values.tolist() == samples[np.array(indexes)][name][place].tolist()
    with pytest.raises(IndexError, match="no sample"):
        samples[len(samples)]


def test_eos_first():
    rows = source("a", 60, format="bin", eos_first=True, llmc_header=True)
    assert_samples("a", [[row[-1], *row[:-1]] for row in rows])


@pytest.mark.parametrize("format", FORMATS)
def test_packed_rows(format):
    source("a", 40, pack=48)
    encode("a.jsonl", "b", pack=48, format=format, **EOS)
    table = pq.read_table("a")
    ids, lengths = (np.concatenate(table[name].to_pylist()) for name in table.column_names)
    assert len(lengths) > len(table)
    assert_samples("b", np.split(ids, lengths.cumsum()[:-1]))


@pytest.mark.parametrize("format", ["parquet", "megatron"])
def test_wrapped_rows_are_not_documents(format):
    rows = source("a", 40, pack=16, pack_strategy="wrapped", format=format, shard_bytes=900)
    assert_samples("a", rows)
    mix("a", "mixed", format="bin")
    assert_samples("mixed", segments_of("mixed"))


def test_a_document_runs_on_into_the_next_block(monkeypatch):
    monkeypatch.setattr("arrowtok.transforms.packing.stream.TABLE_TOKENS", 32)
    rows = source("a", 40, pack=16, pack_strategy="wrapped", format="arrow")
    assert len(read("a")._stored.parts[0].file.first_rows) > 3
    assert_samples("a", rows)


def test_seq_lengths_outlast_a_mixture_into_a_flat_format():
    table = pa.table({"input_ids": [[1, 2, 3], None, [4, 5]], "seq_lengths": [[1, 2], None, [2]]})
    pq.write_table(table, "packed.parquet")
    mix("packed.parquet", "flat", format="bin", shuffle=False)
    mix("flat", "again", format="megatron", shuffle=False)
    for output in "packed.parquet", "flat", "again":
        assert_samples(output, [[1], [2, 3], [4, 5]], lengths=[5])
    with pytest.raises(InputError, match="is packed"):
        mix("again", "ds", format="datatrove")


def test_packed_rows_without_boundaries_are_refused():
    source("a", 20, pack=16, format="bin")
    encode("a.jsonl", "wrapped.parquet", pack=16, pack_strategy="wrapped", **EOS)
    mix("wrapped.parquet", "mixed")
    mix("mixed", "twice", format="bin")
    for output in shards_in("a")[0], "wrapped.parquet", "mixed", "twice":
        with pytest.raises(InputError, match="does not store where their documents begin"):
            read(output).samples(4)
    with pytest.raises(InputError, match="stores where documents end"):
        encode("a.jsonl", "ds", pack=16, pack_strategy="wrapped", format="olmo")
    assert not Path("ds").exists()


@pytest.mark.parametrize(
    ("columns", "labels"),
    [
        ({"labels": [[-100, -100, 9], [4, 8]]}, [0, -100, 9, 0, 8]),
        ({"assistant_masks": [[0, 0, 1], [1, 1]]}, [0, -100, 3, 0, 5]),
        ({"completion_mask": [[True, True, False], [True, True]]}, [0, 2, -100, 0, 5]),
        (
            {"labels": [[1, 2, 3], [4, 5]], "attention_mask": [[1, 1, 0], [1, 1]]},
            [0, 2, -100, 0, 5],
        ),
        ({"labels": [0, 1]}, None),
    ],
)
def test_stored_labels_and_masks(columns, labels):
    pq.write_table(pa.table({"input_ids": [[1, 2, 3], [4, 5]]} | columns), "a.parquet", 1)
    assert_samples("a.parquet", [[1, 2, 3], [4, 5]], labels, lengths=[2, 5])


@pytest.mark.parametrize(
    "columns", [{"labels": [[1, 2], [3, 4, 5]]}, {"seq_lengths": [[2], [1, 2]]}]
)
def test_columns_that_do_not_fit_the_ids_are_refused(columns):
    pq.write_table(pa.table({"input_ids": [[1, 2, 3], [4, 5]]} | columns), "a.parquet")
    with pytest.raises(InputError, match=next(iter(columns))):
        read("a.parquet").samples(2)[0]


@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_is_not_trained_on(side):
    encode(jsonl(rows=[{"text": "a b c"}]), padding_side=side, format="arrow", **PADDED)
    sample = read("out").samples(8)[0]
    is_real = sample["input_ids"] != 50256
    assert sample["labels"][is_real].tolist() == [-100, *sample["input_ids"][is_real][1:]]
    assert sample["labels"][~is_real].tolist() == [-100] * 5
    assert sample["position_ids"][is_real].tolist() == [0, 1, 2]


def test_padding_without_its_mask_is_refused():
    encode(jsonl(rows=[{"text": "a b c"}]), **PADDED)
    encode(output="flat", format="bin", ids_only=True, **PADDED)
    mix("out", "mixed", format="bin", ids_only=True)
    for output in "flat", "mixed":
        with pytest.raises(InputError, match="padding would be trained on"):
            read(output).samples(8)
