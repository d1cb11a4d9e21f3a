"""`arrowtok.stats` and `arrowtok.compare`."""

from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any, Unpack

from arrowtok.core.encoder import Encoder
from arrowtok.core.jobs.cores import worker_count
from arrowtok.core.options.declaration import LARGEST, declared, documented
from arrowtok.core.options.groups import BatchOptions, Options, StatsOptions
from arrowtok.core.options.values import parse_options
from arrowtok.errors import InputError, InputTypeError
from arrowtok.io import formats
from arrowtok.reports import batches, figures, files, ids, naming
from arrowtok.reports.batches import STEP_BYTES, Batch, Wanted
from arrowtok.reports.reports import Comparison, Stats
from arrowtok.reports.sections import Subject
from arrowtok.reports.survey import Survey
from arrowtok.reports.tally import Tally
from arrowtok.shards.reader import Stored

_WORKER_BYTES = 4 << 20


@documented(StatsOptions, formats.CHOICES)
def stats(data: Any, tokenizer: Any = None, **options: Unpack[StatsOptions]) -> Stats:
    """Figures on how a tokenizer encodes a corpus, from one pass in bounded memory.

    `data` is a column or list of texts, a table, a data frame, a dataset, a stream, the path
    of files, or an output of ids.
    """
    comparison = compare(data, [tokenizer], **options)
    return comparison[next(iter(comparison))]


@documented(StatsOptions, formats.CHOICES)
def compare(data: Any, tokenizers: Any, **options: Unpack[StatsOptions]) -> Comparison:
    """The figures of `stats` for a list of tokenizers, or a dict by name. It reads `data` once."""
    for name in options.keys() & declared(BatchOptions).keys() - declared(StatsOptions).keys():
        raise InputTypeError(
            f"{name} does not apply: the figures are of whole rows, and "
            "max_lengths=[512, 2048] shows what truncation and padding would do"
        )
    checked = parse_options(StatsOptions, options)
    if outputs := ids.outputs_in(data, checked):
        return of_ids(outputs, tokenizers, checked)
    read = files.opened(data, checked)
    stream = read.batches() if read else batches.batches(data, Wanted.of(checked))
    return measure(stream, read.name if read else None, naming.named(tokenizers), checked)


def of_ids(outputs: list[Stored], tokenizers: Any, options: Options) -> Comparison:
    encoders = ids.encoders_for(outputs, tokenizers)
    stream = ids.batches(outputs, next(iter(encoders.values())), options)
    return measure(stream, outputs[0].name, encoders, options)


def measure(
    stream: Generator[Batch, None, None],
    name: str | None,
    encoders: Mapping[str, Encoder],
    options: Options,
) -> Comparison:
    tallies = [Tally(encoder, options) for encoder in encoders.values()]
    # Truncation keeps the template's tokens, so no shorter limit can be met.
    least = max(1, *(len(tally.template) for tally in tallies))
    for limit in options["max_lengths"] or ():
        if not least <= limit <= LARGEST:
            raise InputError(f"max_lengths={limit} is not between {least} and {LARGEST}")
    step_bytes = max(STEP_BYTES, worker_count(options["n_jobs"]) * _WORKER_BYTES)
    survey = Survey(tallies, options["max_groups"], step_bytes)
    with closing(stream):
        for batch in stream:
            survey.add(batch)
    tables = figures.tables(survey, tallies, options["max_lengths"])
    return Comparison(Subject(name, options["group_by"]), dict(zip(encoders, tables, strict=True)))
