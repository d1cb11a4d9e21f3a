import datasets
import numpy as np
import pyarrow as pa
import pytest

import arrowtok
from tests.support import reference_ids

TEXTS = ["Hello world", None, "", "one two three four five"]
IDS = reference_ids("gpt2", TEXTS)
LABEL = datasets.ClassLabel(names=["no", "yes"])
DATA = datasets.Dataset.from_dict({"text": TEXTS, "label": [0, 1, 1, 0]}).cast_column(
    "label", LABEL
)


@pytest.mark.parametrize("data", [DATA, DATA.select([]), DATA.to_iterable_dataset()])
def test_rows_and_features(tok, data):
    result = arrowtok.tokenize(data, tok, remove_columns=["text"], return_attention_mask=True)
    assert type(result) is type(data)
    assert [row["input_ids"] for row in result] == IDS[: len(list(data))]
    assert list(result.features) == ["label", "input_ids", "attention_mask"]
    assert result.features["label"] == LABEL
    assert result.features["attention_mask"].feature.dtype == "int8"


def test_a_stream_of_unknown_features(tok):
    stream = datasets.IterableDataset.from_generator(lambda: ({"text": text} for text in TEXTS))
    result = arrowtok.tokenize(datasets.IterableDatasetDict(train=stream), tok)
    assert [row["input_ids"] for row in result["train"]] == IDS
    options = {"max_length": 3, "return_overflowing_tokens": True, "remove_columns": "text"}
    assert list(arrowtok.tokenize(stream, tok, **options))[-1] == {
        "input_ids": IDS[3][3:],
        "overflow_to_sample_mapping": 3,
    }


def test_the_format_is_kept(tok):
    result = arrowtok.tokenize(datasets.DatasetDict(a=DATA.with_format("numpy", ["label"])), tok)
    assert list(result["a"][0]) == ["label", "input_ids"]
    assert isinstance(result["a"][0]["input_ids"], np.ndarray)
    stream = arrowtok.tokenize(DATA.to_iterable_dataset().with_format("numpy"), tok)
    assert isinstance(next(iter(stream))["input_ids"], np.ndarray)
    assert arrowtok.tokenize(DATA.with_transform(lambda b: {"x": b["input_ids"]}), tok)[0] == {
        "x": IDS[0]
    }


def test_a_second_call_reads_the_cache(tok, tmp_path):
    DATA.save_to_disk(tmp_path)
    first = arrowtok.tokenize(datasets.load_from_disk(tmp_path).shuffle(seed=0), tok)
    written = {file: file.stat().st_mtime_ns for file in tmp_path.iterdir()}
    second = arrowtok.tokenize(datasets.load_from_disk(tmp_path).shuffle(seed=0), tok, n_jobs=1)
    assert first.cache_files and second.cache_files == first.cache_files
    assert written == {file: file.stat().st_mtime_ns for file in tmp_path.iterdir()}
    assert list(second["input_ids"]) == reference_ids("gpt2", list(second["text"]))


def test_rows_are_counted_in_the_dataset(tok, monkeypatch):
    monkeypatch.setattr("arrowtok.integrations.datasets.tokenize.MAX_BATCH_ROWS", 2)
    result = arrowtok.tokenize(
        DATA, tok, truncation=True, max_length=3, return_overflowing_tokens=True
    )
    assert list(result["overflow_to_sample_mapping"]) == [0, 1, 2, 3, 3]
    with pytest.raises(arrowtok.ArrowtokError, match="row 3"):
        arrowtok.tokenize(datasets.Dataset.from_dict({"text": [b"a", b"b", b"c", b"\xff"]}), tok)


def test_mistakes_are_explained(tok):
    with pytest.raises(arrowtok.ArrowtokError, match="encode_batch"):
        arrowtok.tokenize(pa.table({"text": TEXTS}), tok)
    with pytest.raises(arrowtok.ArrowtokError, match=r"body.*label"):
        arrowtok.tokenize(DATA, tok, remove_columns="body")


@pytest.mark.parametrize("features", [None, datasets.Features(text=datasets.Value("string"))])
def test_overflow_rows_of_a_stream_name_their_rows(tok, features):
    rows = [{"text": "a b c"}] * 1500  # over one batch
    stream = datasets.IterableDataset.from_generator(lambda: iter(rows), features)
    options = {"max_length": 2, "return_overflowing_tokens": True}
    result = list(arrowtok.tokenize(stream, tok, remove_columns="text", **options))
    assert [row["overflow_to_sample_mapping"] for row in result] == sorted([*range(1500)] * 2)
    assert set(result[0]) == {"input_ids", "overflow_to_sample_mapping"}
