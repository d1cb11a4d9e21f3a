"""Single measurements for the subcommands. `fresh` runs each in a new process."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import arrowtok
from benchmarks import inputs
from benchmarks.worker import BATCH_ROWS, ROOT, WARM_UP, megabytes_of, peak_megabytes

POOL_WARM_UP = WARM_UP * 300  # enough to start every worker, with only a few distinct words


def python(*arguments: str, cores: int | None = None, **variables: str) -> str:
    """What a new interpreter prints, when it has this many cores."""
    allowed = sorted(os.sched_getaffinity(0), reverse=True)[:cores]
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | {"PYTHONPATH": str(ROOT)} | variables,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout


def fresh(function: Callable[..., Any], *arguments: Any, cores: int = 1) -> Any:
    given = json.loads(json.dumps(arguments, default=str))
    module, name = function.__module__, function.__name__
    script = f"import json, {module}; print(json.dumps({module}.{name}(*{given!r})))"
    return json.loads(python("-c", script, cores=cores).splitlines()[-1])


def interleaved(repeats: int, *measurements: Callable[[], float]) -> list[float]:
    measurements[0]()  # so that the tables are in the cache
    rounds = [[measure() for measure in measurements] for _ in range(repeats)]
    return [statistics.median(values) for values in zip(*rounds, strict=True)]


def seconds(call: Callable[..., object], *arguments: Any, **keywords: Any) -> float:
    start = time.perf_counter()
    call(*arguments, **keywords)
    return time.perf_counter() - start


def map_speed(engine: str, tokenizer: str, fixture: str, megabytes: float, batched: bool) -> float:
    import datasets

    datasets.disable_progress_bars()
    function: Callable[..., Any] = arrowtok.encode_batch
    keywords = {"tokenizer": tokenizer}
    if engine == "transformers":
        import transformers

        peer = transformers.PreTrainedTokenizerFast(tokenizer_file=tokenizer)
        function, keywords = lambda batch: peer(batch["text"], return_attention_mask=False), {}
    texts = inputs.read_texts(Path(fixture), megabytes)
    warm_up, dataset = (datasets.Dataset(pa.table({"text": rows})) for rows in (WARM_UP, texts))
    # With a fingerprint given, neither side is charged for hashing its tokenizer.
    settings = {"batched": batched, "fn_kwargs": keywords, "new_fingerprint": "benchmark"}
    warm_up.map(function, **settings)
    return megabytes_of(texts) / seconds(dataset.map, function, **settings)


def call_speed(engine: str, tokenizer: str, fixture: str, megabytes: float) -> float:
    import datasets

    datasets.disable_progress_bars()
    if engine == "transformers":
        import transformers

        tok = transformers.AutoTokenizer.from_pretrained(tokenizer)
    else:
        tok = arrowtok.load(tokenizer)

    def mapped(dataset: Any) -> None:
        dataset.map(lambda b: tok(b["text"], truncation=True), batched=True, new_fingerprint="b")

    texts = inputs.read_texts(Path(fixture), megabytes)
    warm_up, dataset = (
        datasets.Dataset(pa.table({"text": rows})) for rows in (POOL_WARM_UP, texts)
    )
    mapped(warm_up)
    return megabytes_of(texts) / seconds(mapped, dataset)


def batch_speed(
    tokenizer: str, fixture: str, rows: int, row_megabytes: float, jobs: int, backend: Any
) -> float:
    """One pass in batches of rows, or one row of `row_megabytes` if that is not zero."""
    texts = inputs.read_texts(Path(fixture), row_megabytes or 100)
    if row_megabytes:
        joined = "\n".join(texts.to_pylist()).encode()
        row = np.resize(np.frombuffer(joined, np.uint8), int(row_megabytes * 1e6))
        texts = pa.array([row.tobytes().decode(errors="ignore")])
    encode = arrowtok.load(tokenizer).encode
    for _ in range(3):
        encode(POOL_WARM_UP, n_jobs=jobs, backend=backend)
    batches = (texts[first : first + rows] for first in range(0, len(texts), rows))
    taken = sum(seconds(encode, batch, n_jobs=jobs, backend=backend) for batch in batches)
    return megabytes_of(texts) / taken


def encode_file(source: str | Path, target: Path, *options: str) -> None:
    from arrowtok.cli import main

    sys.argv = ["arrowtok", "encode", str(source), "-o", str(target), *options]
    try:
        main()
    except SystemExit as ending:
        if ending.code:
            raise


def text_megabytes(fixture: str) -> float:
    return (
        sum(batch.nbytes for batch in pq.ParquetFile(fixture).iter_batches(columns=["text"])) / 1e6
    )


def file_speed(tokenizer: str, fixture: str, jobs: int, backend: str) -> float:
    """The command line's route, after a first file has paid for start-up."""
    options = "--tokenizer", tokenizer, "--jobs", str(jobs), "--backend", backend
    with tempfile.TemporaryDirectory() as folder:
        warm_up = Path(folder, "warm-up.parquet")
        pq.write_table(pa.table({"text": POOL_WARM_UP * 8}), warm_up)
        encode_file(warm_up, Path(folder, "first.parquet"), *options)
        taken = seconds(encode_file, fixture, Path(folder, "ids.parquet"), *options)
    return text_megabytes(fixture) / taken


def repeated_seconds(tokenizer: str, character: str, megabytes: float) -> float:
    encode = arrowtok.load(tokenizer).encode
    encode([*WARM_UP, character * 1000])
    row = pa.array([character * int(megabytes * 1e6 / len(character.encode()))])
    return seconds(encode, row, n_jobs=1)


def memory_growth(tokenizer: str, megabytes: float) -> list[float]:
    """Peak memory after loading, and after each quarter of a stream of random 11-letter words."""
    encode, random = arrowtok.load(tokenizer).encode, np.random.default_rng(0)
    encode(WARM_UP)
    row_bytes, peaks = 4800, [peak_megabytes()]
    offsets = pa.py_buffer(np.arange(BATCH_ROWS + 1, dtype=np.int32) * row_bytes)
    for _ in range(4):
        for _ in range(max(1, round(megabytes * 1e6 / 4 / (BATCH_ROWS * row_bytes)))):
            letters = random.integers(ord("a"), ord("z") + 1, BATCH_ROWS * row_bytes, np.uint8)
            letters[::12] = ord(" ")
            encode(
                pa.StringArray.from_buffers(BATCH_ROWS, offsets, pa.py_buffer(letters)), n_jobs=1
            )
        peaks.append(peak_megabytes())
    return peaks
