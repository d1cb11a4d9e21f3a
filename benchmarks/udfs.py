"""What an engine's hook costs on top of `tok.encode`."""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random
from statistics import median

import click
import pyarrow as pa

import arrowtok
from benchmarks import inputs, trials
from benchmarks.report import print_row
from benchmarks.scenarios import corpus_option, repeats_option, tokenizer_option
from benchmarks.worker import ROOT, WARM_UP, megabytes_of

ROUTES = ["tok.encode", "pyarrow", "pyarrow scan", "polars", "polars streaming", "duckdb"]


@click.command("udfs")
@tokenizer_option
@corpus_option
@repeats_option
@click.option("--megabytes", default=50.0)
def command(tokenizer: Path, corpus: Path | None, repeats: int, megabytes: float) -> None:
    """The PyArrow, Polars and DuckDB hooks against tok.encode, on one core."""
    fixture = inputs.main_fixture(corpus)
    rounds = [trials.fresh(speeds, tokenizer, fixture, megabytes) for _ in range(repeats)]
    print_row([""], ["MB/s", "time ratio"])
    for route in ROUTES:
        ratio = median(each["tok.encode"] / each[route] for each in rounds)
        print_row([route], [median(each[route] for each in rounds), ratio])


def speeds(tokenizer: str, fixture: str, megabytes: float) -> dict[str, float]:
    """One pass over unseen text that the engine already holds. Routes take turns on each part."""
    sys.path.insert(0, str(ROOT / "udfs"))  # the working tree is what is measured
    tokenizers = {route: _copy(Path(tokenizer), number) for number, route in enumerate(ROUTES)}
    for route, tok in tokenizers.items():
        _query(route, tok, pa.table({"text": WARM_UP}))()
    texts, seconds = inputs.read_texts(Path(fixture), megabytes), dict.fromkeys(ROUTES, 0.0)
    untimed = _copy(Path(tokenizer), len(ROUTES))
    parts = pa.table({"text": texts}).to_batches(len(texts) // len(ROUTES) + 1)
    for turn, part in enumerate(parts):
        expected = pa.chunked_array(untimed.encode(part["text"]))  # and rare kernels get loaded
        # A route is slowed by the memory that the one before it gave back, so the order varies.
        for route in Random(turn).sample(ROUTES, len(ROUTES)):
            seconds[route] += _seconds(route, tokenizers[route], pa.table(part), expected)
    return {route: megabytes_of(texts) / taken for route, taken in seconds.items()}


def _seconds(
    route: str, tok: arrowtok.Tokenizer, table: pa.Table, expected: pa.ChunkedArray
) -> float:
    query = _query(route, tok, table)
    start = time.perf_counter()
    ids = query()
    taken = time.perf_counter() - start
    if pa.chunked_array(ids).cast(expected.type) != expected:
        raise click.ClickException(f"{route} gives other ids")
    return taken


def _copy(tokenizer: Path, number: int) -> arrowtok.Tokenizer:
    """Other bytes make it another tokenizer, whose cache no other route has filled."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, tokenizer.name)
        file.write_bytes(tokenizer.read_bytes() + b" " * number)
        return arrowtok.load(file)


def _query(route: str, tok: arrowtok.Tokenizer, table: pa.Table) -> Callable[[], object]:
    if route == "tok.encode":
        return partial(tok.encode, table["text"])
    if route.startswith("pyarrow"):
        import pyarrow.compute as pc
        import pyarrow.dataset as ds

        from arrowtok_udfs import compute

        if route == "pyarrow scan":
            scanner = ds.dataset(table).scanner(columns={"ids": compute.encode(tok)})
            return lambda: scanner.to_table()["ids"]
        compute.register(tok, "tok")
        return partial(pc.call_function, "tok_encode", [table["text"]])
    if route.startswith("polars"):
        import polars as pl

        from arrowtok_udfs.polars import encode

        query = pl.DataFrame(table).lazy().select(encode(tok))
        return lambda: query.collect(engine="in-memory" if route == "polars" else "streaming")[
            "text"
        ]
    import duckdb

    from arrowtok_udfs.duckdb import register

    # One connection serves every part, as it would serve a whole corpus.
    duckdb.execute("SET threads = 1; DROP TABLE IF EXISTS documents")
    duckdb.from_arrow(table).create("documents")
    register(tok, "tok")
    return lambda: duckdb.sql("SELECT tok_encode(text) FROM documents").to_arrow_table()[0]
