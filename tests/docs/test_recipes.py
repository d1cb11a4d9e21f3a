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

OPENING = ""  # the text above a page's first section
SAMPLE = pq.read_table(ROOT / "data/sample.parquet").to_pylist()


@pytest.fixture
def run_recipe(clone, monkeypatch):
    """Runs the examples in sections of a page, and returns the names that they define."""
    monkeypatch.chdir(clone)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", clone / "cache")

    def run(page, *headings):
        opening, *rest = (ROOT / "docs" / page).read_text(encoding="utf-8").split("\n## ")
        sections = {OPENING: opening} | {text.partition("\n")[0]: text for text in rest}
        names = {"arrowtok": arrowtok}  # the opening of a page imports it
        for example in examples("\n".join(sections[heading] for heading in headings)):
            if example.language == "python":
                exec(example.code, names)
            else:
                subprocess.run(["bash", "-ec", example.code], check=True)
        return names

    return run


def test_pre_training_shards(run_recipe):
    run_recipe("trainers.md", OPENING, "Megatron", "nanoGPT")
    run_recipe("mixing.md", OPENING)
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


def test_filtering(run_recipe):
    run_recipe("corpora.md", "Filtering rows")
    data = arrowtok.read("clean")
    kept = [row["id"] for row in SAMPLE if row["id"] not in (3, 17) and row["language"] != "emoji"]
    assert [data.origin(row).row for row in range(len(data))] == kept


def test_fine_tuning_data(run_recipe):
    train = run_recipe("chat.md", OPENING)["train"]
    assert train.column_names == ["input_ids", "labels", "seq_lengths"]
    trained_on = []
    for row in train:
        ids, labels = np.array(row["input_ids"]), np.array(row["labels"])
        assert len(ids) == sum(row["seq_lengths"]) <= 512
        assert ((labels == ids) | (labels == -100)).all()
        for segment in np.split(labels, np.cumsum(row["seq_lengths"])[:-1]):
            kept = segment[segment >= 0].tolist()
            trained_on.append(reference("smollm2").decode(kept, skip_special_tokens=False))
    assert len(train) < len(trained_on) == len((ROOT / "data/chat.jsonl").read_bytes().splitlines())
    assert "Lisbon.<|im_end|>" in map(str.strip, trained_on)
    assert not any("capital of Portugal" in text for text in trained_on)


def test_chunks(run_recipe):
    names, bert = run_recipe("python.md", "Chunks for retrieval"), reference("bert-base-uncased")
    texts, chunks = {row["id"]: row["text"] for row in SAMPLE}, names["chunks"].to_pylist()
    assert len(chunks) > len(SAMPLE)
    for chunk, padded in zip(chunks, names["batch"]["input_ids"], strict=True):
        assert chunk["text"] == texts[chunk["id"]][chunk["start"] : chunk["end"]]
        assert padded[padded > 0].tolist() == bert.encode(chunk["text"]).ids and len(padded) <= 64
    assert pq.read_table("chunks.parquet").num_rows > len(SAMPLE)
