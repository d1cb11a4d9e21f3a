"""The subcommand that times packing against TRL's."""

import logging
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import click
import pyarrow as pa
import pyarrow.compute as pc

import arrowtok
from benchmarks import inputs
from benchmarks.report import print_row
from benchmarks.scenarios import corpus_option, repeats_option, tokenizer_option
from benchmarks.trials import interleaved, seconds

TRL_BATCH_ROWS = 1000


@click.command("packing")
@tokenizer_option
@corpus_option
@repeats_option
@click.option("--length", default=2048)
@click.option("--megabytes", default=50.0)
@click.option("--paragraphs", is_flag=True, help="Short rows: one for each line of the text.")
@click.option("--on-disk", is_flag=True, help="Map the dataset from a file.")
@click.option("--copies", default=1, help="Repeat the rows, for a larger dataset.")
def command(
    tokenizer: Path,
    corpus: Path | None,
    repeats: int,
    length: int,
    megabytes: float,
    paragraphs: bool,
    on_disk: bool,
    copies: int,
) -> None:
    """arrowtok.pack against TRL's pack_dataset, on one Dataset. Needs: pip install trl"""
    import datasets
    from trl import pack_dataset

    datasets.disable_progress_bars()
    datasets.disable_caching()
    logging.getLogger("arrowtok").setLevel(logging.ERROR)
    texts = inputs.read_texts(inputs.main_fixture(corpus), megabytes)
    if paragraphs:
        texts = pc.split_pattern(texts, "\n").flatten()
    ids = arrowtok.load(tokenizer).encode(texts)
    table = pa.table({"input_ids": ids})
    dataset = datasets.Dataset(pa.Table.from_batches(table.to_batches(TRL_BATCH_ROWS) * copies))
    tokens = len(ids.flatten()) * copies
    print(f"{len(dataset):,} rows, {tokens:,} tokens")
    print_row(["M tokens/s"], ["arrowtok", "TRL", "ratio", "our fill %", "TRL's fill %"])
    with tempfile.TemporaryDirectory() as folder:
        if on_disk:
            dataset.save_to_disk(folder)
            dataset = datasets.load_from_disk(folder)
        for strategy in "bfd", "bfd_split", "wrapped":
            sides = [partial(f, dataset, length, strategy) for f in (arrowtok.pack, pack_dataset)]
            reference = sides[1]()
            if not sides[0](batch_size=TRL_BATCH_ROWS).data.table.equals(reference.data.table):
                raise click.ClickException(f"{strategy}: the rows differ from TRL's")
            fills = [fill_percent(packed, length) for packed in (sides[0](), reference)]
            ours, theirs = interleaved(repeats, *(partial(seconds, side) for side in sides))
            print_row(
                [strategy], [tokens / ours / 1e6, tokens / theirs / 1e6, theirs / ours, *fills]
            )


def fill_percent(packed: Any, length: int) -> str:
    tokens = len(pc.list_flatten(packed.data["input_ids"]))
    return f"{100 * tokens / (len(packed) * length):.3f}"
