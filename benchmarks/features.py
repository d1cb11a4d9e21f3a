"""What each feature costs, as its time over that of a bare `tok.encode` on the same bytes."""

import contextlib
import gc
import logging
import math
import multiprocessing
import os
import re
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import arrowtok
from benchmarks import inputs, pages
from benchmarks.report import print_row
from benchmarks.scenarios import corpus_option, repeats_option
from benchmarks.worker import WARM_UP, megabytes_of

IDS, BARE = "input_ids", "encode"
TURNS, BATCH, MAX_LENGTH, CHUNK_TOKENS, SAMPLE_TOKENS = 6, 32, 128, 512, 2048


class Feature(NamedTuple):
    """Of its steps, only `run` is timed."""

    run: Callable[[Any, Any], Any]  # takes the tokenizer, and what `prepare` gave
    prepare: Callable[[Any, pa.Array], Any] = lambda tok, rows: rows
    check: Callable[[Any, pa.Array, Any], bool] | None = None  # of the rows and the result
    cut: Callable[[str], list[str]] | None = None  # divides the text anew into rows
    megabytes: float = math.inf  # a slow feature gets no more


def split_sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?])(?=\s)", text)


def split_every(characters: int, text: str) -> list[str]:
    return [text[at : at + characters] for at in range(0, len(text), characters)]


def batched(rows: list[Any], size: int) -> list[list[Any]]:
    return [rows[at : at + size] for at in range(0, len(rows), size)]


def shuffled(count: int) -> list[int]:
    return np.random.default_rng(0).permutation(count).tolist()


def to_conversations(tok: Any, rows: pa.Array) -> pa.Array:
    roles = ("user", "assistant")
    turns = [{"role": roles[n % 2], "content": text} for n, text in enumerate(rows.to_pylist())]
    return pa.array(batched(turns[: len(turns) // 2 * 2], TURNS))


def to_dataset(tok: Any, rows: pa.Array) -> Any:
    import datasets

    datasets.disable_progress_bars()
    return datasets.Dataset(pa.table({"text": rows}), fingerprint="text")


def write_with_metadata(name: str, tok: Any, rows: pa.Array) -> str:
    """Writes the rows with four more columns, which JSON Lines has in a nested object."""
    records = [
        {"id": f"<urn:{n:032x}>", "url": f"https://example.org/{n}", "score": n / 7, "year": n % 30}
        for n in range(len(rows))
    ]
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(records).append_column("text", rows), name)
        return name
    lines = [{"text": t, "metadata": r} for t, r in zip(rows.to_pylist(), records, strict=True)]
    with pa.output_stream(name) as stream:  # it may compress
        stream.write(msgspec.json.Encoder().encode_lines(lines))
    return name


def write_ids(format: str, tok: Any, rows: pa.Array) -> str:
    pq.write_table(pa.table({"text": rows}), "text.parquet")
    arrowtok.encode_files("text.parquet", "ids", tok, format=format)
    return "ids"


def read_rows(tok: Any, folder: str) -> dict[int, np.ndarray]:
    data = arrowtok.read(folder)
    return {row: data[row] for row in shuffled(len(data))}


def read_samples(tok: Any, folder: str) -> None:
    samples = arrowtok.read(folder).samples(SAMPLE_TOKENS)
    for batch in batched(shuffled(len(samples)), BATCH):
        samples[batch]


def map_ids(tok: Any, dataset: Any, **settings: Any) -> Any:
    # With a fingerprint given, hashing the tokenizer is left out.
    return dataset.map(tok.encode_batch, new_fingerprint="ids", **settings).data[IDS]


def has_ids(tok: Any, rows: pa.Array, ids: Any, kept: int | None = None) -> bool:
    """Whether the ids are those of the bare `encode`, or the first `kept` of each row are."""
    columns = tok.encode(rows), pa.array(ids) if isinstance(ids, list) else ids
    wanted, found = (pa.chunked_array(c).cast(pa.list_(pa.int32())) for c in columns)
    if kept:
        wanted, found = (pc.list_slice(column, 0, kept) for column in (wanted, found))
    return wanted.equals(found)


def has_padded_ids(tok: Any, rows: pa.Array, batches: Iterable[Any]) -> bool:
    pairs = (pair for b in batches for pair in zip(b[IDS], b["attention_mask"], strict=True))
    return has_ids(tok, rows, [np.compress(mask, ids) for ids, mask in pairs])


def chat_feature(characters: int) -> Feature:
    cut = partial(split_every, characters)
    return Feature(lambda tok, messages: tok.encode_chat(messages), to_conversations, cut=cut)


def file_feature(name: str) -> Feature:
    return Feature(
        lambda tok, file: arrowtok.encode_files(file, "ids.parquet", tok),
        partial(write_with_metadata, name),
        lambda tok, rows, _: has_ids(tok, rows, pq.read_table("ids.parquet")[IDS]),
    )


FEATURES = {
    BARE: Feature(lambda tok, rows: tok.encode(rows)),
    "count": Feature(
        lambda tok, rows: tok.count(rows),
        check=lambda tok, rows, counts: np.array_equal(counts, tok.encode(rows).value_lengths()),
    ),
    "offsets": Feature(
        lambda tok, table: tok.encode_batch(table, return_offsets_mapping=True)[IDS],
        lambda tok, rows: pa.table({"text": rows}),
        has_ids,
    ),
    "truncation": Feature(
        lambda tok, rows: tok.encode(rows, max_length=MAX_LENGTH),
        check=partial(has_ids, kept=MAX_LENGTH - 1),  # the last may be a special token
        cut=partial(split_every, 5000),
    ),
    "call-sentence": Feature(
        lambda tok, texts: [tok(text)[IDS] for text in texts],
        lambda tok, rows: rows.to_pylist(),
        has_ids,
        split_sentences,
        megabytes=4,
    ),
    "call-32-padded": Feature(
        lambda tok, batches: [dict(tok(texts, padding=True, pad_token=0)) for texts in batches],
        lambda tok, rows: batched(rows.to_pylist(), BATCH),
        has_padded_ids,
        split_sentences,
        megabytes=8,
    ),
    "decode": Feature(lambda tok, ids: tok.decode(ids), lambda tok, rows: tok.encode(rows)),
    "decode-sentence": Feature(
        lambda tok, rows: [tok.decode(ids, clean_up_tokenization_spaces=False) for ids in rows],
        lambda tok, rows: tok.encode(rows).to_pylist(),
        lambda tok, rows, texts: texts == tok.decode(tok.encode(rows)).to_pylist(),
        split_sentences,
        megabytes=4,
    ),
    "chat-100": chat_feature(100),
    "chat-1000": chat_feature(1000),
    "map-rows": Feature(map_ids, to_dataset, has_ids),
    "map-batched": Feature(partial(map_ids, batched=True), to_dataset, has_ids),
    "map-streaming": Feature(
        lambda tok, stream: [row[IDS] for row in stream.map(tok.encode_batch, batched=True)],
        lambda tok, rows: to_dataset(tok, rows).to_iterable_dataset(),
        has_ids,
    ),
    "chunk": Feature(lambda tok, rows: tok.chunk(rows, max_tokens=CHUNK_TOKENS)),
    "stats": Feature(
        lambda tok, table: arrowtok.stats(table, tok), lambda tok, rows: pa.table({"text": rows})
    ),
    "pack": Feature(
        lambda tok, table: arrowtok.pack(table, SAMPLE_TOKENS, "bfd_split"),
        lambda tok, rows: pa.table({IDS: tok.encode(rows)}),
    ),
    "read-parquet": Feature(
        read_rows,
        partial(write_ids, "parquet"),
        lambda tok, rows, found: has_ids(tok, rows, [found[row] for row in sorted(found)]),
    ),
    "samples": Feature(read_samples, partial(write_ids, "bin")),
    "file-parquet": file_feature("text.parquet"),
    "file-jsonl": file_feature("text.jsonl"),
    "file-jsonl.gz": file_feature("text.jsonl.gz"),
}


def time_feature(name: str, tok: Any, texts: pa.Array) -> float:
    feature = FEATURES[name]
    rows = pa.array(feature.cut("".join(texts.to_pylist()))) if feature.cut else texts
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        prepared = feature.prepare(tok, rows)
        gc.freeze()  # or collections would scan whatever has been imported
        start = time.perf_counter()
        result = feature.run(tok, prepared)
        seconds = time.perf_counter() - start
        if feature.check and not feature.check(tok, rows, result):
            raise click.ClickException(f"{name} differs from the bare encode")
    return seconds


def run_in_fork(function: Callable[[], float]) -> float:
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(function()))
    child.start()
    child.join()
    if child.exitcode:
        raise click.ClickException("a measurement failed")
    return receiver.recv()


@click.command("features")
@click.argument("names", nargs=-1)
@click.option("-t", "--tokenizer", help="A name, folder or Hub id.  [default: qwen3]")
@corpus_option
@repeats_option
@click.option("--megabytes", "sizes", multiple=True, default=[1.0, 48.0], help="Of each input.")
def command(
    names: tuple[str, ...],
    tokenizer: str | None,
    corpus: Path | None,
    repeats: int,
    sizes: tuple[float, ...],
) -> None:
    """Each feature's time over that of tok.encode, on one core, the worst first.

    NAMES chooses the features whose names begin so, such as `map` or `chat-100`.
    """
    if unknown := [name for name in names if not any(f.startswith(name) for f in FEATURES)]:
        raise click.UsageError(f"no feature {', '.join(unknown)}; there are {', '.join(FEATURES)}")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    logging.getLogger("arrowtok").setLevel(logging.ERROR)
    texts = inputs.read_texts(inputs.main_fixture(corpus), max(sizes))
    warm_up, before = pa.array([" ".join(WARM_UP) * 5] * 100), pages.resident()
    tokenizer = tokenizer or ("qwen3" if inputs.SHARED.is_dir() else "smollm2")
    tok = arrowtok.load(inputs.tokenizer_source(tokenizer))
    chosen = [name for name in FEATURES if name.startswith(names or "")]
    chosen = [name for name in chosen if tok.chat_template or not name.startswith("chat")]
    time_feature(BARE, tok, warm_up)
    filled = pages.filled_since(before)
    for name in chosen:  # so that no child has to import
        time_feature(name, tok, warm_up)

    def time_cold(name: str, texts: pa.Array) -> float:
        pages.make_private(filled)
        time_feature(name, tok, warm_up)
        return time_feature(name, tok, texts)

    # A bare encode follows each measurement. The median of all those of one size is the divisor.
    seconds, found = defaultdict(list), defaultdict(list)
    cells = [(name, min(size, FEATURES[name].megabytes)) for size in sizes for name in chosen]
    for name, size in cells * repeats:
        for each in name, BARE:
            own = inputs.first_megabytes(texts, size)
            seconds[each, size].append(run_in_fork(partial(time_cold, each, own)))
    for name, size in cells:
        taken, bare = (statistics.median(seconds[each, size]) for each in (name, BARE))
        found[name] += [megabytes_of(inputs.first_megabytes(texts, size)) / taken, taken / bare]
    print_row([""], [head for size in sizes for head in (f"{size:g} MB: MB/s", "times encode")])
    for name in sorted(found, key=lambda name: -found[name][-1]):
        print_row([name], found[name])
