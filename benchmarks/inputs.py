"""Tokenizers and text to measure, and the folder where what is derived from them is kept."""

import functools
import hashlib
import itertools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.worker import BATCH_ROWS, ROOT

SHARED = Path(os.environ.get("ARROWTOK_TEST_DATA", ROOT.parent / "shared"))
PUBLISHED = [
    *("gpt2", "llama-3", "qwen3", "gpt-oss", "deepseek-v4", "mistral-small-4", "glm-5.2"),
    *("llama-2", "gemma-4", "bert-base-uncased", "t5-base"),
]
HUB = {
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "bert-base-uncased": "google-bert/bert-base-uncased",
    "t5-base": "google-t5/t5-small",  # the same vocabulary
}
SPARSE_SPECIAL, SPARSE_NORMALIZED = "sparse_special", "sparse_normalized"
SPARSE_MEGABYTES, SPARSE_GAP = 4, 2000
NORMALIZED_TOKENS = [f"Widget{number}Marker" for number in range(16)]


class Cell(NamedTuple):
    tokenizer: str
    fixture: str
    tokenizer_file: Path
    texts: pa.StringArray


def cache() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    (home / "arrowtok-benchmarks").mkdir(parents=True, exist_ok=True)
    return home / "arrowtok-benchmarks"


@functools.cache
def digest_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16]


def default_tokenizers() -> list[str]:
    return PUBLISHED if SHARED.is_dir() else list(HUB)


def tokenizer_file(name: str) -> Path:
    """`name` is a tokenizer.json, its folder, a name in the shared folder, or a Hub id."""
    for file in (
        Path(name),
        Path(name, "tokenizer.json"),
        SHARED / f"tokenizers/{name}/tokenizer.json",
    ):
        if file.is_file():
            return file.absolute()
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(HUB.get(name, name), "tokenizer.json"))


def tokenizer_source(name: str) -> str:
    """What `arrowtok.load` takes to find the tokenizer's config and chat template too."""
    folder = SHARED / "tokenizers" / name
    return str(folder) if folder.is_dir() else HUB.get(name, name)


def fixture_files(folder: Path | None) -> dict[str, Path]:
    folder = folder or (SHARED / "corpus" if SHARED.is_dir() else ROOT / "data")
    if not (files := sorted(folder.glob("*.parquet"))):
        raise click.UsageError(f"{folder} holds no Parquet files; name a folder with --corpus")
    return {file.stem: file for file in files}


def main_fixture(folder: Path | None) -> Path:
    files = fixture_files(folder)
    return files.get("eng_Latn", next(iter(files.values())))


def first_megabytes(texts: pa.StringArray, megabytes: float) -> pa.StringArray:
    """Whole rows, at least one."""
    ends = np.cumsum(pc.binary_length(texts).to_numpy())
    return texts[: max(1, int(np.searchsorted(ends, megabytes * 1e6, side="right")))]


def read_texts(file: Path, megabytes: float) -> pa.StringArray:
    batches, size = [], 0
    for batch in pq.ParquetFile(file).iter_batches(BATCH_ROWS, columns=["text"]):
        batches.append(batch["text"].drop_null().cast(pa.string()))
        if (size := size + batch.nbytes) > megabytes * 1e6:
            break
    return first_megabytes(pa.concat_arrays(batches), megabytes)


def stored(texts: pa.StringArray) -> Path:
    """An Arrow file of the texts in batches, named by its content."""
    table, sink = pa.table({"text": texts}), pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table, BATCH_ROWS)
    content = sink.getvalue()
    file = cache() / f"{hashlib.sha256(content).hexdigest()[:16]}.arrow"
    if not file.exists() or file.stat().st_size != len(content):
        file.write_bytes(content)
    return file


def sprinkled(texts: pa.StringArray, tokens: Sequence[str]) -> pa.StringArray:
    """The texts with one of the tokens after every SPARSE_GAP characters and at each end."""
    supply = itertools.cycle(tokens)
    return pa.array(
        "".join(
            f"{text[at : at + SPARSE_GAP]} {next(supply)} "
            for at in range(0, len(text), SPARSE_GAP)
        )
        for text in texts.to_pylist()
    )


def special_tokens(file: Path) -> list[str]:
    added = json.loads(file.read_bytes())["added_tokens"]
    return [token["content"] for token in added if token["special"]][:16]


def with_normalized_tokens(file: Path) -> Path:
    variant = cache() / f"{digest_of(file)}-normalized.json"
    if not variant.exists():
        import tokenizers

        tokenizer = tokenizers.Tokenizer.from_file(str(file))
        tokenizer.add_tokens([tokenizers.AddedToken(t, normalized=True) for t in NORMALIZED_TOKENS])
        tokenizer.save(str(variant), pretty=False)
    return variant


def cells(
    tokenizers: Sequence[str], fixtures: Sequence[str], folder: Path | None, megabytes: float
) -> Iterator[Cell]:
    files = fixture_files(folder)
    known = [*files, SPARSE_SPECIAL, SPARSE_NORMALIZED]
    if unknown := set(fixtures) - set(known):
        raise click.UsageError(f"no fixture {', '.join(unknown)}; there are {', '.join(known)}")
    fixtures = fixtures or known
    texts = {name: read_texts(file, megabytes) for name, file in files.items() if name in fixtures}
    plain = read_texts(main_fixture(folder), min(megabytes, SPARSE_MEGABYTES))
    for name in tokenizers or default_tokenizers():
        file = tokenizer_file(name)
        yield from (Cell(name, fixture, file, texts[fixture]) for fixture in texts)
        if SPARSE_SPECIAL in fixtures and (special := special_tokens(file)):
            yield Cell(name, SPARSE_SPECIAL, file, sprinkled(plain, special))
        if SPARSE_NORMALIZED in fixtures:
            variant = with_normalized_tokens(file)
            yield Cell(name, SPARSE_NORMALIZED, variant, sprinkled(plain, NORMALIZED_TOKENS))
