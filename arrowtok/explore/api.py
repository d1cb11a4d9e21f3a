"""`arrowtok.stats` and `arrowtok.compare`."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from numbers import Integral
from typing import Any

from arrowtok.errors import InputError, InputTypeError
from arrowtok.explore import batches, figures, files, naming
from arrowtok.explore.batches import STEP_BYTES, Batch, Wanted
from arrowtok.explore.reports import Comparison, Stats
from arrowtok.explore.sections import Subject
from arrowtok.explore.survey import Survey
from arrowtok.explore.tally import Tally
from arrowtok.jobs.cores import worker_count
from arrowtok.options import Options
from arrowtok.tokenizer import Tokenizer

MAX_GROUPS = 500
_LARGEST = (1 << 31) - 1
_WORKER_BYTES = 4 << 20
_OPTIONS = {
    "add_special_tokens",
    "split_special_tokens",
    "append_eos",
    "eos_token",
    "n_jobs",
    "backend",
}


def stats(
    data: Any,
    tokenizer: Any = None,
    *,
    column: str = "text",
    group_by: str | None = None,
    max_lengths: Sequence[int] | None = None,
    max_groups: int = MAX_GROUPS,
    **options: Any,
) -> Stats:
    """Figures on how a tokenizer encodes a corpus, from one pass in bounded memory.

    `data` is a column or list of texts, a table, a data frame, a dataset, a stream, or the path
    of files. `group_by` names a column; its values after the first `max_groups` share one group.
    `max_lengths` are the lengths at which to price truncation and padding.
    `options` are those of `encode` that do not cut or pad, and those for reading files.
    """
    comparison = compare(
        data,
        [tokenizer],
        column=column,
        group_by=group_by,
        max_lengths=max_lengths,
        max_groups=max_groups,
        **options,
    )
    return comparison[next(iter(comparison))]


def compare(
    data: Any,
    tokenizers: Any,
    *,
    column: str = "text",
    group_by: str | None = None,
    max_lengths: Sequence[int] | None = None,
    max_groups: int = MAX_GROUPS,
    **options: Any,
) -> Comparison:
    """The figures of `stats` for a list of tokenizers, or a dict by name. It reads `data` once."""
    if not isinstance(column, str) or not isinstance(group_by, str | None):
        raise InputTypeError("column and group_by each take the name of one column")
    wanted = Wanted(column, group_by)
    read = files.opened(data, wanted, options)
    subject, named = Subject(read.name if read else None, group_by), naming.named(tokenizers)
    stream = read.batches() if read else batches.batches(data, wanted)
    return measure(stream, subject, named, max_lengths, max_groups, options)


def measure(
    stream: Generator[Batch, None, None],
    subject: Subject,
    tokenizers: dict[str, Tokenizer],
    max_lengths: Sequence[int] | None,
    max_groups: int,
    options: dict[str, Any],
) -> Comparison:
    workers = worker_count(_checked(options).n_jobs)
    tallies = [Tally(tok, options) for tok in tokenizers.values()]
    limits = _limits(max_lengths, max(len(tally.template) for tally in tallies))
    step_bytes = max(STEP_BYTES, workers * _WORKER_BYTES)
    survey = Survey(tallies, _whole_number("max_groups", max_groups, 1), step_bytes)
    with closing(stream):
        for batch in stream:
            survey.add(batch)
    tables = figures.tables(survey, tallies, limits)
    return Comparison(subject, dict(zip(tokenizers, tables, strict=True)))


def _checked(options: dict[str, Any]) -> Options:
    checked = Options.of(**options)
    if refused := sorted(options.keys() - _OPTIONS):
        raise InputTypeError(
            f"{refused[0]} does not apply: the figures are of whole rows, and "
            "max_lengths=[512, 2048] shows what truncation and padding would do"
        )
    return checked


def _limits(max_lengths: Any, template_tokens: int) -> list[int] | None:
    if max_lengths is None:
        return None
    given = max_lengths if isinstance(max_lengths, Iterable) else [max_lengths]
    # Truncation keeps the template's tokens, so no shorter limit can be met.
    return sorted({_whole_number("max_lengths", limit, max(template_tokens, 1)) for limit in given})


def _whole_number(option: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputTypeError(f"{option} takes whole numbers, not {value!r:.60}")
    if not least <= int(value) <= _LARGEST:
        raise InputError(f"{option}={value} is not between {least} and {_LARGEST}")
    return int(value)
