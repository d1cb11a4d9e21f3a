"""What the recipes produce. test_pages.py checks only that examples run."""

import subprocess

import numpy as np
import pyarrow.parquet as pq
import pytest
import tokenizers

from tests.corpus.test_trainer_files import EOS, megatron_documents
from tests.docs.examples import examples
from tests.support import ROOT, reference, reference_ids, tokenizer_file

pytestmark = pytest.mark.slow

SAMPLE = pq.read_table(ROOT / "data/sample.parquet").to_pylist()


@pytest.fixture
def cook(clone, monkeypatch):
    """Runs the examples under one heading, and gives the names that they define."""
    monkeypatch.chdir(clone)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", clone / "cache")

    def run(heading):
        sections = (ROOT / "docs/recipes.md").read_text(encoding="utf-8").split("\n## ")
        names = {}
        for example in examples(next(text for text in sections if text.startswith(heading))):
            if example.language == "python":
                exec(example.code, names)
            else:
                subprocess.run(["bash", "-ec", example.code], check=True)
        return names

    return run


def test_pre_training_shards(cook):
    assert cook("Pre-training")["prefixes"]
    plain = tokenizers.Tokenizer.from_file(str(tokenizer_file("gpt2")))
    plain.encode_special_tokens = True
    expected = reference_ids(plain, [row["text"] for row in SAMPLE])
    assert megatron_documents("pretraining") == [[*ids, EOS] for ids in expected]


def test_fine_tuning_data(cook):
    train = cook("Fine-tuning")["train"]
    assert train.column_names == ["input_ids", "labels", "seq_lengths"]
    learned = []
    for row in train:
        ids, labels = np.array(row["input_ids"]), np.array(row["labels"])
        assert len(ids) == sum(row["seq_lengths"]) <= 512
        assert ((labels == ids) | (labels == -100)).all()
        for piece in np.split(labels, np.cumsum(row["seq_lengths"])[:-1]):
            kept = piece[piece >= 0].tolist()
            learned.append(reference("smollm2").decode(kept, skip_special_tokens=False))
    assert len(train) < len(learned) == len((ROOT / "data/chat.jsonl").read_bytes().splitlines())
    assert "Lisbon.<|im_end|>" in map(str.strip, learned)
    assert not any("capital of Portugal" in text for text in learned)


def test_embedding_windows(cook):
    names = cook("Embedding")
    bert = tokenizers.Tokenizer.from_file(str(tokenizer_file("bert-base-uncased")))
    bert.enable_truncation(64, stride=16)
    bert.enable_padding(length=64)
    encodings = [(row, bert.encode(row["text"])) for row in SAMPLE]
    windows = [(row, window) for row, first in encodings for window in [first, *first.overflowing]]
    assert len(windows) > len(SAMPLE)
    assert names["input_ids"].tolist() == [window.ids for _, window in windows]
    assert names["windows"]["id"].to_pylist() == [row["id"] for row, _ in windows]
    assert names["passages"] == [
        row["text"][window.offsets[1][0] : max(end for _, end in window.offsets)]
        for row, window in windows
    ]
