"""`arrowtok stats`."""

import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from arrowtok.cli import flags, input_flags, terminal
from arrowtok.cli.shaping_flags import _text_or_id
from arrowtok.errors import StorageError
from arrowtok.notices import DEFAULT_TOKENIZER

if TYPE_CHECKING:
    from arrowtok.explore.batches import Batch
    from arrowtok.explore.files import Files


@click.command()
@input_flags.inputs
@click.option(
    "-t",
    "--tokenizer",
    "tokenizers",
    metavar="NAME",
    multiple=True,
    help=f"A Hub id, a folder or a file. Repeat it to compare.  [default: {DEFAULT_TOKENIZER}]",
)
@click.option("--revision", metavar="REF", help="A branch, tag or commit on the Hub.")
@click.option("--pattern", metavar="REGEX", help="The split pattern of a tiktoken file.")
@flags.column("text", holding="text")
@click.option(
    "--group-by", metavar="NAME", help="Also give the figures for each value of a column."
)
@click.option("--max-groups", metavar="N", default=500, help="Later values share one group.")
@click.option(
    "--max-length",
    "max_lengths",
    metavar="N",
    type=int,
    multiple=True,
    help="Show what this length cuts and pads. May be repeated.  [default: powers of two]",
)
@flags.special_tokens
@click.option("--append-eos", is_flag=True, help="End each row with the end-of-text token.")
@click.option("--eos-token", type=_text_or_id, metavar="TOKEN", help="Its text or id.")
@click.option(
    "--on-error",
    type=click.Choice(["fail", "skip"]),
    default="fail",
    help="What to do with a bad row. With skip, each is counted.",
)
@click.option(
    "-j", "--jobs", "n_jobs", type=int, metavar="N", help="Workers.  [default: one a core]"
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@click.option("--html", metavar="FILE", help="Also write the report as one self-contained page.")
@click.option("-q", "--quiet", is_flag=True, help="Show no progress or notices.")
def stats(
    paths: tuple[str, ...],
    tokenizers: tuple[str, ...],
    revision: str | None,
    pattern: str | None,
    column: str,
    group_by: str | None,
    max_groups: int,
    max_lengths: tuple[int, ...],
    on_error: str,
    as_json: bool,
    html: str | None,
    quiet: bool,
    **options: Any,
) -> None:
    """Report lengths, common tokens and the cost of each max-length."""
    from arrowtok.corpus.record import chosen
    from arrowtok.explore import api, naming
    from arrowtok.explore.batches import Wanted
    from arrowtok.explore.files import Files
    from arrowtok.explore.sections import Subject
    from arrowtok.tokenizer import Tokenizer

    if options["eos_token"] is not None and not options["append_eos"]:
        raise click.UsageError("--eos-token needs --append-eos")
    terminal.show_notices(quiet)
    files = Files(paths, Wanted(column, group_by), input_flags.read_options(options), on_error)
    options["add_special_tokens"] = not options.pop("no_special_tokens")
    options["split_special_tokens"] = options["split_special_tokens"] or None
    choices = [chosen(name, revision, pattern) for name in tokenizers or [None]]
    named = naming.named([Tokenizer(choice.locate()) for choice in choices])
    with _page(html) if html else nullcontext() as page:  # so that a bad path fails early
        batches, subject = _with_progress(files, quiet), Subject(files.name, group_by)
        compared = api.measure(batches, subject, named, max_lengths or None, max_groups, options)
        report = compared if len(named) > 1 else compared[next(iter(named))]
        if page:
            page.write(report.to_html().encode())
    if rejected := report.summary["rejected_rows"][0].as_py():
        terminal.tell(f"warning: {naming.amount(rejected, 'bad row')} left out")
    _show(report.to_json() if as_json else report.to_text())


@contextmanager
def _page(name: str) -> Iterator[BinaryIO]:
    from arrowtok.corpus.atomic import atomic_file
    from arrowtok.corpus.failures import quoted, storage_errors
    from arrowtok.corpus.storage import Location
    from arrowtok.corpus.stored import exists

    target = Location.of(name)
    with storage_errors(f"write {quoted(target)}"):
        # As in `stats --html a.parquet b.parquet`, which would otherwise destroy an input.
        if not target.name.lower().endswith((".html", ".htm")) and exists(target):
            raise StorageError(f"{quoted(target)} exists and is no .html file; name a new page")
        with atomic_file(target) as file:
            yield file


def _with_progress(files: "Files", quiet: bool) -> Generator["Batch", None, None]:
    from tqdm import tqdm

    # The bar shows only on a terminal, and leaves it to the report.
    settings: dict[str, Any] = {"disable": quiet or None, "leave": False, "delay": 0.5}
    with tqdm(total=files.corpus.size, unit="B", unit_scale=True, **settings) as bar:
        for batch in files.batches():
            yield batch
            bar.update(batch.input_bytes)


def _show(text: str) -> None:
    if "\x1b" in text:  # our own colours, which `terminal.show` would spell out
        click.echo(text.encode(sys.stdout.encoding, "replace"))
    else:
        for line in text.split("\n"):
            terminal.show(line)
