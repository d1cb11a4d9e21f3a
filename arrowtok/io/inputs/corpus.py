"""The inputs of a run: ordinary files as one stream of tables. docs/inputs.md has the rules."""

import codecs
import copy
import itertools
import os
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from arrowtok.core.columns.finder import folded
from arrowtok.core.columns.id_lists import is_ids
from arrowtok.core.columns.texts import is_text
from arrowtok.core.options.declaration import one_of
from arrowtok.core.options.groups import Options
from arrowtok.core.postprocess.pretokenized import is_words
from arrowtok.errors import InputError, InputTypeError
from arrowtok.io import formats, tasks
from arrowtok.io.filesystem.errors import storage_errors
from arrowtok.io.filesystem.listing import Entry, each, with_states
from arrowtok.io.filesystem.location import Location
from arrowtok.io.formats.base import BaseReader, Batch, Chunk, Extent, Survey
from arrowtok.io.formats.records import TextReader
from arrowtok.io.formats.schemas import EXTRA_COLUMN, Surveys, unified
from arrowtok.io.formats.selection import FILTER, Selection
from arrowtok.io.inputs import discovery, small_files
from arrowtok.io.tasks import Part, Task
from arrowtok.kernels.arrays import Int64s
from arrowtok.shards.manifest import stamped
from arrowtok.shards.origins import Origins

Name = str | os.PathLike[str]
Names = Name | Iterable[Name]

USUAL_SCAN_BYTES = 128 << 20
SAMPLE_BYTES = 8 << 20  # shared by the files when they are too large to scan whole
SHOWN_COLUMNS = 50
SMALL_FILES_AT_ONCE = 128


class UnknownFormatError(InputError):
    """Neither the name nor the content tells what the file is."""


class Content(NamedTuple):
    """What a column must hold."""

    name: str
    fits: Callable[[pa.DataType], bool]


TEXT = Content("text", is_text)
WORDS = Content("lists of words", is_words)
ID_LISTS = Content("lists of integers", is_ids)
ANYTHING = Content("anything", lambda kind: True)


class Inputs:
    """It holds nothing open, so there may be many thousands of files. Workers get its pickle."""

    def __init__(
        self,
        names: Names,
        wanted: Mapping[str, str],
        options: Options,
        exclude: Location | None = None,
        filtered: Sequence[str] = (),
        **selection: Any,
    ) -> None:
        """`wanted` maps an option to the column that it chose, as in {"column": "meta.text"}.

        Such a column is null where it is missing, unless it is then required. `exclude` is the
        output, `filtered` has the columns that choose rows, and the other keywords are fields of a
        Selection.
        """
        _check_reading(options)
        self.selection = self._unsurveyed = Selection(options, {}, **selection)
        self.entries, skipped = discovery.corpus(
            _listed_names(names), options, exclude, self._format
        )
        self.size = sum(entry.size for entry in self.entries)
        self.counts = +Counter(files_skipped=skipped)  # about whole files
        self._filtered = filtered
        self.select(wanted)

    def select(self, wanted: Mapping[str, str], scans_all: bool = False) -> None:
        """Looks into the files for these columns, and finds the schema of the corpus."""
        self._wanted = wanted
        names = {name: option for option, name in wanted.items()}
        names |= {name: FILTER for name in self._filtered if name not in names}
        self.selection = replace(self._unsurveyed, wanted=names)
        surveys = self._surveyed(self.entries, scans_all)
        self._rows, self._surveys = [survey.rows for _, survey in surveys], _distinct(surveys)
        self.rows = None if None in self._rows else sum(filter(None, self._rows))
        self._unmerged, self.selection = self.selection, unified(self.selection, self._surveys)
        self.schema: pa.Schema = self.selection.schema
        for name in self._unmerged.removed:
            self._require_removed(name)

    def fit(self, output: Entry, stored: pa.Schema) -> None:
        """Takes in the columns that earlier inputs gave the output, as if they were read too."""
        names = {name for _, survey in self._surveys for name in survey.schema.names}
        has_extra = EXTRA_COLUMN in stored.names and EXTRA_COLUMN not in names
        if has_extra:
            stored = stored.remove(stored.get_field_index(EXTRA_COLUMN))
        elif self._unmerged.passes(EXTRA_COLUMN) and not self._is_complete:
            self.select(self._wanted, scans_all=True)  # so that it needs no such column
        columns = tuple((field.name, str(field.type)) for field in stored)
        earlier = output, Survey(stored, columns, is_complete=not has_extra)
        self.selection = unified(self._unmerged, [earlier, *self._surveys])
        self.schema = self.selection.schema

    @property
    def _is_complete(self) -> bool:
        return all(survey.is_complete for _, survey in self._surveys)

    @property
    def metadata(self) -> list[tuple[str, dict[bytes, bytes]]]:
        """What the files say of themselves. Of files that say the same, the first is named."""
        return [(entry.name, survey.schema.metadata or {}) for entry, survey in self._surveys]

    def has(self, option: str) -> bool:
        """Whether any file was seen to hold the column that this option chose."""
        return any(self._wanted[option] in survey.schema.names for _, survey in self._surveys)

    def is_nested(self, name: str) -> bool:
        tops = (top for _, survey in self._surveys for top, _ in survey.columns)
        return folded(name).strip('"') not in map(folded, tops)

    def require(self, option: str, content: Content, name: str | None = None) -> None:
        name = name or self._wanted[option]
        for entry, survey in self._surveys:
            if not survey.columns:  # its rows are all bad, and will be reported one by one
                continue
            if name not in survey.schema.names:
                error: type[Exception] = InputError
                problem = f"there is no column {name!r}"
            elif not content.fits(survey.schema.field(name).type):
                error, problem = InputTypeError, f"column {name!r} does not hold {content.name}"
            else:
                continue
            raise error(
                f"{entry}: {problem}; choose one with {option}= from: "
                f"{_listed(survey)}{survey.advice}"
            )

    def read_only_wanted(self) -> None:
        """For a run that turns out to keep no other column."""
        schema = pa.schema(field for field in self.schema if field.name in self.selection.wanted)
        self.selection = replace(self.selection, passing=False, schema=schema, extra=None)

    def described(self) -> dict[str, Any]:
        """Its fields of a Plan."""
        return {"inputs": stamped(self.entries)}

    def origins(self, numbers: Int64s, first: int) -> Origins:
        """Of the rows with these numbers, counted from a shard's `first`."""
        return Origins(numbers - first)

    def only(self, kept: list[int]) -> "Inputs":
        own = copy.copy(self)
        # They are numbered anew, so nothing that is cached of the others may serve.
        own.entries = with_states([self.entries[index] for index in kept])
        own._rows = [self._rows[index] for index in kept]
        return own

    def whole(self) -> Task:
        return self.plan(self.size)[0]

    def plan(self, task_bytes: int) -> list[Task]:
        large = [entry for entry in self.entries if entry.size > task_bytes]
        is_local = all(entry.location.is_local for entry in large)
        extents = dict(zip(large, each(self._extents, large, is_local), strict=True))
        sizes = [
            (entry.size, extents[entry] if entry.size > task_bytes else [])
            for entry in self.entries
        ]
        return tasks.plan(sizes, self._rows, task_bytes)

    def batches(
        self, task: Task | None = None, added_row_bytes: int = 0
    ) -> Generator[Batch, None, None]:
        """The rows of a task, or all of them."""
        task = task or self.whole()
        return tasks.batches(task, self._parts(task), added_row_bytes)

    def require_unchanged(self, task: Task) -> None:
        """What was read of the task's files counts only if nobody wrote to them meanwhile."""
        entries = [self.entries[file] for file in {part.file for part in task.parts}]
        each(Entry.require_unchanged, entries, all(entry.location.is_local for entry in entries))

    def _parts(self, task: Task) -> Iterator[tuple[Part, Iterator[Chunk]]]:
        def format_if_small(part: Part) -> str | None:
            is_whole = part.start == 0 and part.stop is None
            return (
                small_files.format_of(self.entries[part.file], self.selection) if is_whole else None
            )

        for format, run in itertools.groupby(task.parts, format_if_small):
            while parts := list(itertools.islice(run, SMALL_FILES_AT_ONCE)):
                if format and parts[1:] and (chunk := self._together(parts)):
                    yield Part(parts[0].file, chunk.size), iter([chunk])
                    continue
                for part in parts:
                    yield part, tasks.chunks(part, self._chunks, self.entries[0].search)

    def _together(self, parts: list[Part]) -> Chunk | None:
        entries = [self.entries[part.file] for part in parts]
        with self._opened(entries[0]) as reader:
            if not isinstance(reader, TextReader):
                return None
            return small_files.together(reader, entries, lambda i: self._chunks(parts[i].file, 0))

    def _chunks(self, file: int, origin: int) -> Iterator[Chunk]:
        with self._opened(self.entries[file]) as reader:
            yield from reader.chunks(origin)

    def _extents(self, entry: Entry) -> list[Extent]:
        with self._opened(entry) as reader:
            return reader.extents()

    @contextmanager
    def _opened(self, entry: Entry) -> Iterator[BaseReader]:
        """Whatever goes wrong within is given the name of the file."""
        with storage_errors(f"read {entry}"), entry.open() as file:
            format = _format_of(entry, file, self.selection)
            reader = formats.module_of(format or "json").Reader(entry, file, self.selection, format)
            with storage_errors(f"read {entry}", reader.damaged):
                if not format and not reader.is_recognized():
                    raise UnknownFormatError(
                        f"cannot tell the format of {entry}; name it with input_format= from: "
                        + ", ".join(formats.CHOICES["input_format"])
                    )
                yield reader

    def _format(self, entry: Entry) -> str | None:
        """By its content, for a file whose name does not tell."""
        with suppress(UnknownFormatError), self._opened(entry) as reader:
            return reader.format or "json"
        return None

    def _surveyed(self, entries: list[Entry], scans_all: bool) -> Surveys:
        total, options = sum(entry.size for entry in entries), self.selection.options
        budget = options["scan_bytes"] or USUAL_SCAN_BYTES
        # By format: the survey of the last small file that was new, and a test for its like.
        latest: dict[str | None, tuple[Survey, Callable[[bytes], bool]]] = {}

        def survey(entry: Entry) -> Survey:
            if (format := small_files.format_of(entry, self.selection)) in latest:
                like, is_like = latest[format]
                if (content := small_files.plain_content(entry)) and is_like(content):
                    return like
            share = budget * entry.size // max(total, 1)
            if not self.selection.passing or total > budget:
                share = min(budget, SAMPLE_BYTES) // len(entries)
            with self._opened(entry) as reader:
                found = reader.survey(sys.maxsize if scans_all else share)
                if format and isinstance(reader, TextReader) and entries[1:]:
                    latest[format] = found, reader.is_like(found)
                return found

        is_local = all(entry.location.is_local for entry in entries)
        return list(zip(entries, each(survey, entries, is_local), strict=True))

    def _require_removed(self, removed: str) -> None:
        names = {folded(name) for _, survey in self._surveys for name, _ in survey.columns}
        is_known = removed in self._wanted.values() or folded(removed) in names
        if self._surveys and self._is_complete and not is_known:
            entry, survey = self._surveys[0]
            raise InputError(
                f"{entry} has no column {removed!r} to remove; it has {_listed(survey)}"
            )


def _format_of(entry: Entry, file: pa.NativeFile, selection: Selection) -> str | None:
    start = file.read_at(len(formats.LFS_POINTER), 0) if file.size() else b""
    if start == formats.LFS_POINTER:
        raise InputError(f"{entry} is only a Git LFS pointer; fetch it with: git lfs pull")
    if selection.format_of:
        return selection.format_of(entry.location)
    known = (name for name, format in formats.FORMATS.items() if start.startswith(format.magic))
    by_content = next(known, None)
    # Text may begin with these letters. Parquet goes on with a page, or at least ends with them.
    is_doubtful = by_content == "parquet" and not start.startswith(b"PAR1\x15")
    if is_doubtful and file.read_at(4, file.size() - 4) != b"PAR1":
        by_content = None
    return selection.options["input_format"] or by_content or formats.by_name(entry.location.name)


def _listed_names(inputs: Names) -> list[Name]:
    is_one = isinstance(inputs, str | os.PathLike) or not isinstance(inputs, Iterable)
    names: list[Any] = [inputs] if is_one else list(inputs)  # type: ignore[arg-type]
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise InputTypeError(f"inputs must be one or more paths or URLs, not {inputs!r:.60}")
    return names


def _check_reading(options: Options) -> None:
    if options["input_format"] is not None:
        one_of("input_format", options["input_format"], formats.CHOICES["input_format"])
    if (mark := options["delimiter"]) is not None and (
        len(mark.encode()) != 1 or mark in '"\r\n\0'
    ):
        raise InputError(
            f"delimiter={mark!r} must be one ASCII character, and not a quote or a line break"
        )
    if options["separator"] == "":
        raise InputError("separator='' cannot divide anything; give the text between documents")
    if options["separator"] and options["document_per"]:
        raise InputError("pass only one of separator= and document_per=")
    try:
        if (name := options["encoding"]) is not None:
            "a".encode(name)  # unlike a look-up, this refuses codecs such as base64
            codecs.getincrementaldecoder(name)
    except (LookupError, ValueError):
        raise InputError(
            f"encoding={name!r} is unknown; use a name such as utf-8, cp1252 or shift_jis"
        ) from None


def _distinct(surveys: Surveys) -> Surveys:
    """The first file of each kind. One with no columns is empty, and agrees with any."""
    kinds: dict[object, tuple[Entry, Survey]] = {}
    for _, alike in itertools.groupby(surveys, lambda pair: id(pair[1])):  # small files share one
        entry, survey = next(alike)
        if survey.columns or not survey.is_complete:
            schema = survey.schema
            metadata = tuple((schema.metadata or {}).items())
            kind = tuple(schema), metadata, survey._replace(schema=None, rows=None)
            kinds.setdefault(kind, (entry, survey))
    return list(kinds.values())


def _listed(survey: Survey) -> str:
    shown = [f"{name!r} ({kind:.200})" if kind else repr(name) for name, kind in survey.columns]
    return ", ".join(shown[:SHOWN_COLUMNS] + ["..."] * (len(shown) > SHOWN_COLUMNS))
