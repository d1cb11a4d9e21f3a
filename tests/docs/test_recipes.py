"""What the recipes produce. test_pages.py checks only that examples run."""

import subprocess

import numpy as np
import pyarrow.parquet as pq
import pytest
import tokenizers

import arrowtok
from tests.docs.examples import examples
from tests.pipeline.test_trainer_files import EOS, megatron_documents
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
        names = {"arrowtok": arrowtok, "pq": pq}  # earlier sections import these
        for example in examples(next(text for text in sections if text.startswith(heading))):
            if example.language == "python":
                exec(example.code, names)
            else:
                subprocess.run(["bash", "-ec", example.code], check=True)
        return names

    return run


def test_pre_training_shards(cook):
    cook("Pre-training")
    plain = tokenizers.Tokenizer.from_file(str(tokenizer_file("gpt2")))
    plain.encode_special_tokens = True
    expected = {(*ids, EOS) for ids in reference_ids(plain, [row["text"] for row in SAMPLE])}
    trained, held = (megatron_documents(name) for name in ("megatron", "megatron-valid"))
    assert held and {*map(tuple, trained + held)} == expected
    assert sum(map(len, trained)) == pytest.approx(3e6, rel=0.001)
    one, two, valid = (
        {tuple(row.tolist()) for row in arrowtok.read(name)}
        for name in ("stage-1", "stage-2", "valid")
    )
    assert valid == {*map(tuple, held)} and not valid & (one | two) and two - one
    for file, documents in ("train.bin", trained), ("val.bin", held):
        assert np.array_equal(np.fromfile(file, np.uint16), np.concatenate(documents))


def test_a_verdict(cook):
    cook("Another tool")
    data = arrowtok.read("clean")
    kept = [row["id"] for row in SAMPLE if row["id"] not in (3, 17) and row["language"] != "emoji"]
    assert [data.origin(row).row for row in range(len(data))] == kept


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


def test_chunks(cook):
    names, bert = cook("Chunks"), reference("bert-base-uncased")
    texts, chunks = {row["id"]: row["text"] for row in SAMPLE}, names["chunks"].to_pylist()
    assert len(chunks) > len(SAMPLE)
    for chunk, padded in zip(chunks, names["batch"]["input_ids"], strict=True):
        assert chunk["text"] == texts[chunk["id"]][chunk["start"] : chunk["end"]]
        assert padded[padded > 0].tolist() == bert.encode(chunk["text"]).ids and len(padded) <= 64
    assert pq.read_table("chunks.parquet").num_rows > len(SAMPLE)
