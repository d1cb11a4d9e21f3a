"""What an engine's hook costs on top of `tok.encode`."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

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
    trial = partial(trials.fresh, speed, tokenizer, inputs.main_fixture(corpus), megabytes)
    speeds = trials.interleaved(repeats, *(partial(trial, route) for route in ROUTES))
    print_row([""], ["MB/s", "time ratio"])
    for route, own in zip(ROUTES, speeds, strict=True):
        print_row([route], [own, speeds[0] / own])


def speed(tokenizer: str, fixture: str, megabytes: float, route: str) -> float:
    """One pass over unseen text that the engine already holds. The ids are checked afterwards."""
    sys.path.insert(0, str(ROOT / "udfs"))  # the working tree is what is measured
    tok, texts = arrowtok.load(tokenizer), inputs.read_texts(Path(fixture), megabytes)
    _query(route, tok, pa.table({"text": WARM_UP}))()
    query, results = _query(route, tok, pa.table({"text": texts})), []
    taken = trials.seconds(lambda: results.append(query()))
    ids = pa.chunked_array(results[0]).cast(pa.list_(pa.int32()))
    if ids != pa.chunked_array(tok.encode(texts)):
        raise click.ClickException(f"{route} gives other ids")
    return megabytes_of(texts) / taken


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

    connection = duckdb.connect(config={"threads": 1})
    connection.from_arrow(table).create("documents")
    register(tok, "tok", connection)
    return lambda: connection.sql("SELECT tok_encode(text) FROM documents").to_arrow_table()[0]
