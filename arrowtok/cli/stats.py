"""`arrowtok stats`."""

import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from arrowtok.cli import flags, terminal
from arrowtok.core.options.declaration import get_declarations
from arrowtok.core.options.groups import SourceOptions, StatsOptions
from arrowtok.core.options.values import DEFAULT_TOKENIZER, DEFAULTS, parse_options, updated
from arrowtok.errors import StorageError
from arrowtok.util.logging import warn
from arrowtok.util.messages import plural

if TYPE_CHECKING:
    from arrowtok.reports.batches import TextBatch
    from arrowtok.reports.files import FileReader


@flags.command(SourceOptions, StatsOptions)
@flags.inputs
@click.option(
    "-t",
    "--tokenizer",
    "tokenizers",
    metavar="NAME",
    multiple=True,
    help=f"A Hub id, a folder or a file. Repeat it to compare.  [default: {DEFAULT_TOKENIZER}]",
)
@flags.as_json
@click.option("--html", metavar="FILE", help="Also write the report as one self-contained page.")
@click.option("-q", "--quiet", is_flag=True, help="Show no progress or notices.")
def stats(
    paths: tuple[str, ...],
    tokenizers: tuple[str, ...],
    as_json: bool,
    html: str | None,
    quiet: bool,
    **keywords: Any,
) -> None:
    """Report lengths, common tokens and the cost of each max-length."""
    from arrowtok.pipeline.encode import load_tokenizer
    from arrowtok.reports import api, naming
    from arrowtok.reports.files import FileReader
    from arrowtok.shards.detect import open_stored_ids

    source = updated(
        DEFAULTS, {name: keywords.pop(name, None) for name in get_declarations(SourceOptions)}
    )
    options = parse_options(StatsOptions, keywords)
    if outputs := open_stored_ids(paths, options["column"]):
        measure = partial(
            api.compare_stored_ids,
            outputs,
            [load_tokenizer(name, source)[0] for name in tokenizers] or [None],
        )
    else:
        files = FileReader(paths, options)
        named = naming.load_by_name(
            [load_tokenizer(name, source)[0] for name in tokenizers or [None]]
        )
        measure = partial(api.compare_batches, _with_progress(files, quiet), files.name, named)
    with _open_html(html) if html else nullcontext() as page:  # so that a bad path fails early
        compared = measure(options)
        report = compared if tokenizers[1:] else compared[next(iter(compared))]
        if page:
            page.write(report.to_html().encode())
    if rejected := report.summary["rejected_rows"][0].as_py():
        warn(f"{plural(rejected, 'bad row')} skipped")
    _print_report(report.to_json() if as_json else report.to_text())


@contextmanager
def _open_html(name: str) -> Iterator[BinaryIO]:
    from arrowtok.io.filesystem.atomic import atomic_file
    from arrowtok.io.filesystem.errors import quoted, storage_errors
    from arrowtok.io.filesystem.location import Location

    target = Location.of(name)
    with storage_errors(f"write {quoted(target)}"):
        # As in `stats --html a.parquet b.parquet`, which would otherwise destroy an input.
        if not target.name.lower().endswith((".html", ".htm")) and target.exists():
            raise StorageError(
                f"{quoted(target)} exists and is not an .html file; choose another name"
            )
        with atomic_file(target) as file:
            yield file


def _with_progress(files: "FileReader", quiet: bool) -> Generator["TextBatch", None, None]:
    from tqdm import tqdm

    # The bar shows only on a terminal, and leaves it to the report.
    settings: dict[str, Any] = {"disable": quiet or None, "leave": False, "delay": 0.5}
    with tqdm(total=files.inputs.size, unit="B", unit_scale=True, **settings) as bar:
        for batch in files.batches():
            yield batch
            bar.update(batch.input_bytes)


def _print_report(text: str) -> None:
    if "\x1b" in text:  # our own colours, which `terminal.print_line` would spell out
        click.echo(text.encode(sys.stdout.encoding, "replace"))
    else:
        for line in text.split("\n"):
            terminal.print_line(line)
