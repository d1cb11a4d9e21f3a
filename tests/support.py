"""Tokenizers and text for tests, and the reference's answers."""

import functools
import os
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import tokenizers
from huggingface_hub import hf_hub_download, try_to_load_from_cache

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("ARROWTOK_TEST_DATA", ROOT.parent / "shared"))
THOROUGH = bool(os.environ.get("ARROWTOK_TEST_THOROUGH"))  # more text, and more examples
HUB = {
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "bert-base-uncased": "google-bert/bert-base-uncased",
    "t5-base": "google-t5/t5-small",
    "roberta": "FacebookAI/roberta-base",
    "xlm-roberta": "FacebookAI/xlm-roberta-base",
}
BYTE_LEVEL = ["gpt2", "smollm2", "llama-3", "qwen3", "gpt-oss", "deepseek-v4"]
BYTE_LEVEL += ["mistral-small-4", "glm-5.2"]
OTHER_FAMILIES = ["llama-2", "gemma-4", "bert-base-uncased", "t5-base", "xlm-roberta"]


def shared(relative):
    """A path in the optional data folder. Without the folder, the test is skipped."""
    if not SHARED.is_dir():
        pytest.skip("needs the optional test data (see CONTRIBUTING.md)")
    return SHARED / relative


@functools.cache
def tokenizer_file(name):
    if name in HUB and not (SHARED / "tokenizers" / name).is_dir():
        cached = try_to_load_from_cache(HUB[name], "tokenizer.json")
        return Path(cached or hf_hub_download(HUB[name], "tokenizer.json"))
    return shared(f"tokenizers/{name}/tokenizer.json")


@functools.cache
def reference(name):
    tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_file(name)))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def reference_ids(tokenizer, texts, **options):
    """The reference's ids as lists, None for None. `tokenizer` is a name or a reference object."""
    if isinstance(tokenizer, str):
        tokenizer = reference(tokenizer)
    encoded = iter(tokenizer.encode_batch_fast([t for t in texts if t is not None], **options))
    return [None if text is None else next(encoded).ids for text in texts]


@functools.cache
def corpus_sample(rows_each):
    """The first rows of every fixture."""
    files = sorted(shared("corpus").glob("*.parquet"))
    batches = (next(pq.ParquetFile(file).iter_batches(rows_each)) for file in files)
    return [text for batch in batches for text in batch["text"].to_pylist()]
