"""The inputs of one run."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from arrowtok.columns.texts import is_text
from arrowtok.corpus.inputs import planning
from arrowtok.corpus.inputs.finding import find
from arrowtok.corpus.inputs.formats import UnknownFormatError, format_by_name, opened
from arrowtok.corpus.inputs.listing import Entry, each, some
from arrowtok.corpus.inputs.options import ReadOptions
from arrowtok.corpus.inputs.reader import Reader
from arrowtok.corpus.inputs.selection import Selection, folded
from arrowtok.corpus.inputs.source import Span, Survey
from arrowtok.corpus.inputs.stamps import File, stamped
from arrowtok.corpus.inputs.unifying import Surveys, unified
from arrowtok.corpus.storage import Location
from arrowtok.errors import ArrowtokError, InputError, InputTypeError
from arrowtok.notices import say_once

SAMPLE_BYTES = 8 << 20  # shared by the files when they are too large to scan whole
SHOWN_COLUMNS = 50


class Content(NamedTuple):
    """What a column must hold."""

    name: str
    fits: Callable[[pa.DataType], bool]


def _is_ids(kind: pa.DataType) -> bool:
    is_list = pa.types.is_nested(kind) and hasattr(kind, "value_type")
    return is_list and (pa.types.is_integer(kind.value_type) or pa.types.is_null(kind.value_type))


TEXT = Content("text", is_text)
IDS = Content("lists of integers", _is_ids)


class Corpus:
    """It holds nothing open, so there may be many thousands of files."""

    def __init__(
        self, surveys: Surveys, wanted: Mapping[str, str], options: ReadOptions, chosen: Selection
    ) -> None:
        self._entries = [entry for entry, _ in surveys]
        self._rows = [survey.rows for _, survey in surveys]
        self._surveys = _distinct(surveys)
        self._wanted, self._options = wanted, options
        self._selection = unified(chosen, self._surveys)
        self.schema: pa.Schema = self._selection.schema
        self.size = sum(entry.size or 0 for entry in self._entries)
        self.rows = None if None in self._rows else sum(filter(None, self._rows))
        self.locations = [entry.location for entry in self._entries]

    @classmethod
    def open(
        cls,
        names: Sequence[str | os.PathLike[str]],
        wanted: Mapping[str, str],
        options: ReadOptions,
        *,
        exclude: Location | None = None,
        removed: Sequence[str] = (),
        passing: bool = True,
        trusts_parquet: bool = False,
    ) -> "Corpus":
        """`wanted` maps an option to the column that it chose, as in {"column": "meta.text"}.

        A wanted column is null where it is missing, unless `require` is called. `exclude` is the
        output. With `passing=False`, only the wanted columns are read. With `trusts_parquet`,
        Parquet files meet only the limits that the user gave.
        """
        chosen = Selection({name: option for option, name in wanted.items()}, removed, passing)
        entries = [entry._replace(is_trusted=trusts_parquet) for entry in find(names, exclude)]
        surveys = _surveys(entries, options, chosen)
        corpus = cls(surveys, wanted, options, chosen)
        for name in removed:
            corpus._require_removed(name)
        return corpus

    @functools.cached_property
    def files(self) -> list[File]:
        return stamped(self._entries)

    @property
    def metadata(self) -> list[tuple[str, dict[bytes, bytes]]]:
        """What the files say of themselves. Of files that say the same, the first is named."""
        return [(entry.name, survey.schema.metadata or {}) for entry, survey in self._surveys]

    def has(self, option: str) -> bool:
        """Whether any file was seen to hold the column that this option chose."""
        return any(self._wanted[option] in survey.schema.names for _, survey in self._surveys)

    def require(self, option: str, content: Content) -> None:
        name = self._wanted[option]
        for entry, survey in self._surveys:
            if not survey.columns:  # its rows are all bad, and will be reported one by one
                continue
            if name not in survey.schema.names:
                error: type[ArrowtokError] = InputError
                problem = f"there is no column {name!r}"
            elif not content.fits(survey.schema.field(name).type):
                error, problem = InputTypeError, f"column {name!r} does not hold {content.name}"
            else:
                continue
            raise error(
                f"{entry}: {problem}; choose one with {option}= from: "
                f"{_listed(survey)}{survey.advice}"
            )

    def plan(self, task_bytes: int) -> list[planning.Task]:
        sizes = [entry.size or 0 for entry in self._entries]
        large = [entry for entry in self._entries if (entry.size or 0) > task_bytes]
        spans = dict(zip(large, each(self._spans, large), strict=True))
        return planning.plan(sizes, self._rows, lambda file: spans[self._entries[file]], task_bytes)

    def reader(self) -> Reader:
        return Reader(self._entries, self._options, self._selection)

    def _spans(self, entry: Entry) -> list[Span]:
        with opened(entry, self._options, self._selection) as source:
            return source.spans()

    def _require_removed(self, removed: str) -> None:
        names = {folded(name) for _, survey in self._surveys for name, _ in survey.columns}
        is_complete = all(survey.is_complete for _, survey in self._surveys)
        is_known = removed in self._wanted.values() or folded(removed) in names
        if self._surveys and is_complete and not is_known:
            entry, survey = self._surveys[0]
            raise InputError(
                f"{entry} has no column {removed!r} to remove; it has {_listed(survey)}"
            )


def _surveys(entries: Sequence[Entry], options: ReadOptions, selection: Selection) -> Surveys:
    total = sum(entry.size or 0 for entry in entries)

    def survey(entry: Entry) -> Survey | UnknownFormatError:
        share = options.scan_limit * (entry.size or 0) // max(total, 1)
        if not selection.passing or total > options.scan_limit:
            share = min(options.scan_limit, SAMPLE_BYTES) // len(entries)
        try:
            with opened(entry, options, selection) as source:
                return source.survey(share)
        except UnknownFormatError as error:
            if entry.is_named:
                raise
            return error

    results = list(zip(entries, each(survey, entries), strict=True))
    surveys = [(entry, result) for entry, result in results if isinstance(result, Survey)]
    unknown = {entry: result for entry, result in results if not isinstance(result, Survey)}
    if not surveys:
        raise next(iter(unknown.values()))
    if unknown:
        say_once(f"skipping {some(list(unknown))}, in no known format (see --input-format)")
    found = [entry for entry, _ in surveys if not entry.is_named and not options.input_format]
    plain = [entry for entry in found if format_by_name(entry) == "text"]
    if 0 < len(plain) < len(found):  # they may be notes about the data
        say_once(f"reading {some(plain)} as data too; a glob such as '*.parquet' leaves it out")
    return surveys


def _distinct(surveys: Surveys) -> Surveys:
    """The first file of each kind. One with no columns is empty, and agrees with any."""
    kinds: dict[object, tuple[Entry, Survey]] = {}
    for entry, survey in surveys:
        if survey.columns or not survey.is_complete:
            schema = survey.schema
            metadata = tuple((schema.metadata or {}).items())
            kind = tuple(schema), metadata, survey._replace(schema=None, rows=None)
            kinds.setdefault(kind, (entry, survey))
    return list(kinds.values())


def _listed(survey: Survey) -> str:
    shown = [f"{name!r} ({kind:.200})" if kind else repr(name) for name, kind in survey.columns]
    return ", ".join(shown[:SHOWN_COLUMNS] + ["..."] * (len(shown) > SHOWN_COLUMNS))
