"""`arrowtok.stats` and `arrowtok.compare`."""

from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any, Unpack

from arrowtok.core.encoder import Encoder
from arrowtok.core.jobs.cores import worker_count
from arrowtok.core.options.declaration import MAX_INT32, document_options, get_declarations
from arrowtok.core.options.groups import BatchOptions, Options, StatsOptions
from arrowtok.core.options.values import parse_options
from arrowtok.errors import InputError, InputTypeError
from arrowtok.io import formats
from arrowtok.reports import files, ids, metrics, naming
from arrowtok.reports.batches import STEP_BYTES, ColumnNames, TextBatch, read_batches
from arrowtok.reports.corpus_counts import CorpusCounts
from arrowtok.reports.results import Comparison, Stats
from arrowtok.reports.stats_report import DataLabel
from arrowtok.reports.token_counts import TokenCounts
from arrowtok.shards.reader import StoredIds
from arrowtok.util.messages import option

_WORKER_BYTES = 4 << 20


@document_options(StatsOptions, formats.CHOICES)
def stats(data: Any, tokenizer: Any = None, **options: Unpack[StatsOptions]) -> Stats:
    """Computes statistics on how a tokenizer encodes a corpus, in one pass and bounded memory.

    `data` is a column or list of texts, a table, a data frame, a dataset, a stream, the path
    of files, or an output of ids.
    """
    comparison = compare(data, [tokenizer], **options)
    return comparison[next(iter(comparison))]


@document_options(StatsOptions, formats.CHOICES)
def compare(data: Any, tokenizers: Any, **options: Unpack[StatsOptions]) -> Comparison:
    """Computes `stats` for a list of tokenizers, or a dict by name. It reads `data` once."""
    if (
        unused := options.keys()
        & get_declarations(BatchOptions).keys() - get_declarations(StatsOptions).keys()
    ):
        raise InputTypeError(
            f"{option(min(unused))} does not apply: statistics cover whole rows, and "
            f"{option('max_lengths', [512, 2048])} shows what truncation and padding would do"
        )
    checked = parse_options(StatsOptions, options)
    if outputs := ids.find_outputs(data, checked):
        return compare_stored_ids(outputs, tokenizers, checked)
    if reader := files.open_files(data, checked):
        return compare_batches(
            reader.batches(), reader.name, naming.load_by_name(tokenizers), checked
        )
    return compare_batches(
        read_batches(data, ColumnNames.of(checked)), None, naming.load_by_name(tokenizers), checked
    )


def compare_stored_ids(outputs: list[StoredIds], tokenizers: Any, options: Options) -> Comparison:
    """Computes the statistics of stored ids, whose tokenizer `tokenizers` may name again."""
    encoders = ids.match_encoders(outputs, tokenizers)
    stream = ids.read_batches(outputs, next(iter(encoders.values())), options["group_by"])
    return compare_batches(stream, outputs[0].name, encoders, options)


def compare_batches(
    stream: Generator[TextBatch, None, None],
    name: str | None,
    encoders: Mapping[str, Encoder],
    options: Options,
) -> Comparison:
    """Computes each encoder's statistics in one pass over the batches of the data called `name`."""
    counts = [TokenCounts(encoder, options) for encoder in encoders.values()]
    # Truncation keeps the template's tokens, so no shorter limit can be met.
    least = max(1, *(len(tokens.template_ids) for tokens in counts))
    for limit in options["max_lengths"] or ():
        if not least <= limit <= MAX_INT32:
            raise InputError(
                f"{option('max_lengths', limit)} is not between {least} and {MAX_INT32}"
            )
    step_bytes = max(STEP_BYTES, worker_count(options["n_jobs"]) * _WORKER_BYTES)
    corpus = CorpusCounts(counts, options["max_groups"], step_bytes)
    with closing(stream):
        for batch in stream:
            corpus.add(batch)
    tables = metrics.compute_tables(corpus, options["max_lengths"])
    return Comparison(
        DataLabel(name, options["group_by"]), dict(zip(encoders, tables, strict=True))
    )
