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
from typing import Any, NamedTuple, Self

import pyarrow as pa

from arrowtok.core.columns.finder import fold_name
from arrowtok.core.columns.id_lists import is_ids
from arrowtok.core.columns.texts import is_text
from arrowtok.core.options.declaration import check_choice
from arrowtok.core.options.groups import Options, ReadOptions
from arrowtok.core.postprocess.pretokenized import is_words
from arrowtok.errors import InputError, InputTypeError
from arrowtok.io import formats, tasks
from arrowtok.io.filesystem.errors import storage_errors
from arrowtok.io.filesystem.listing import FileEntry, map_concurrently, with_states
from arrowtok.io.filesystem.location import Location
from arrowtok.io.formats.column_selection import FILTER, ColumnSelection
from arrowtok.io.formats.interfaces import BaseReader, Batch, Chunk, Extent, InferredSchema
from arrowtok.io.formats.schemas import EXTRA_COLUMN, FileSchemas, unify_schemas
from arrowtok.io.formats.text_reader import TextReader
from arrowtok.io.inputs import discovery, small_files
from arrowtok.io.tasks import FileRange, Task
from arrowtok.util.messages import option

Name = str | os.PathLike[str]
Names = Name | Iterable[Name]

DEFAULT_SCAN_BYTES = 128 << 20
SAMPLE_BYTES = 8 << 20  # shared by the files when they are too large to scan whole
SHOWN_COLUMNS = 50
SMALL_FILES_AT_ONCE = 128


class UnknownFormatError(InputError):
    """Neither the name nor the content of a file tells its format."""


class Content(NamedTuple):
    """What a column must hold."""

    name: str
    fits: Callable[[pa.DataType], bool]


TEXT = Content("text", is_text)
WORDS = Content("lists of words", is_words)
ID_LISTS = Content("lists of integers", is_ids)
ANYTHING = Content("anything", lambda data_type: True)


class Inputs:
    """The listed input files, with their common schema. It plans tasks and reads their rows.

    It holds nothing open, so there may be many thousands of files. Workers get its pickle.
    """

    def __init__(
        self,
        names: Names,
        wanted: Mapping[str, str],
        options: Options,
        exclude: Location | None = None,
        filtered: Sequence[str] = (),
        **selection: Any,
    ) -> None:
        """Lists the files and infers their schema.

        `wanted` maps an option to the column that it chose, as in {"column": "meta.text"}. Such a
        column is null where it is missing, unless it is then required. `exclude` is the output,
        `filtered` has the columns that filter rows, and other keywords are fields of a Selection.
        """
        _check_read_options(options)
        self.selection = self._base_selection = ColumnSelection(options, {}, **selection)
        self.entries, skipped = discovery.list_files(
            _parse_names(names), options, exclude, self._sniff_format
        )
        self.size = sum(entry.size for entry in self.entries)
        self.counts = +Counter(files_skipped=skipped)  # about whole files
        self._filter_columns = filtered
        self.select(wanted)

    def select(self, wanted: Mapping[str, str], scans_all: bool = False) -> None:
        """Selects the wanted columns, and infers the common schema of the files."""
        self._wanted = wanted
        names = {name: key for key, name in wanted.items()}
        names |= {name: FILTER for name in self._filter_columns if name not in names}
        self.selection = replace(self._base_selection, wanted=names)
        file_schemas = self._infer_schemas(self.entries, scans_all)
        self._rows, self._file_schemas = (
            [inferred.rows for _, inferred in file_schemas],
            _distinct_schemas(file_schemas),
        )
        self.rows = None if None in self._rows else sum(filter(None, self._rows))
        self._unmerged, self.selection = (
            self.selection,
            unify_schemas(self.selection, self._file_schemas),
        )
        self.schema: pa.Schema = self.selection.schema
        for name in self._unmerged.removed:
            self._check_removed(name)

    def merge_schema(self, output: FileEntry, stored: pa.Schema) -> None:
        """Widens the schema by the columns that earlier inputs gave the output."""
        names = {name for _, inferred in self._file_schemas for name in inferred.schema.names}
        has_extra = EXTRA_COLUMN in stored.names and EXTRA_COLUMN not in names
        if has_extra:
            stored = stored.remove(stored.get_field_index(EXTRA_COLUMN))
        elif self._unmerged.is_passthrough(EXTRA_COLUMN) and not self._is_complete:
            self.select(self._wanted, scans_all=True)  # so that it needs no such column
        columns = tuple((field.name, str(field.type)) for field in stored)
        earlier = output, InferredSchema(stored, columns, is_complete=not has_extra)
        self.selection = unify_schemas(self._unmerged, [earlier, *self._file_schemas])
        self.schema = self.selection.schema

    @property
    def _is_complete(self) -> bool:
        return all(inferred.is_complete for _, inferred in self._file_schemas)

    @property
    def metadata(self) -> list[tuple[str, dict[bytes, bytes]]]:
        """Each distinct schema metadata of the files, with the first file that has it."""
        return [
            (entry.name, inferred.schema.metadata or {}) for entry, inferred in self._file_schemas
        ]

    def has(self, option_name: str) -> bool:
        """Whether any file was seen to hold the column that this option chose."""
        name = self._wanted[option_name]
        return any(name in inferred.schema.names for _, inferred in self._file_schemas)

    def is_nested(self, name: str) -> bool:
        """Whether a selected name is a field within a column, rather than a column."""
        return fold_name(name).strip('"') not in self._folded_names()

    def require(self, option_name: str, content: Content, name: str | None = None) -> None:
        """Raises unless every file has the column that an option chose, with that content."""
        name = name or self._wanted[option_name]
        for entry, inferred in self._file_schemas:
            if not inferred.columns:  # its rows are all bad, and will be reported one by one
                continue
            if name not in inferred.schema.names:
                error: type[Exception] = InputError
                problem = f"there is no column {name!r}"
            elif not content.fits(inferred.schema.field(name).type):
                error, problem = InputTypeError, f"column {name!r} does not hold {content.name}"
            else:
                continue
            raise error(
                f"{entry}: {problem}; choose one with {option(option_name)} from: "
                f"{_format_columns(inferred)}{inferred.advice}"
            )

    def read_only_wanted(self) -> None:
        """Stops reading passthrough columns, for a run that turns out to keep none."""
        schema = pa.schema(field for field in self.schema if field.name in self.selection.wanted)
        self.selection = replace(self.selection, passthrough=False, schema=schema, extra=None)

    def enlarge_batches(self) -> None:
        """Doubles the batches, which halves the time for which a run holds the GIL."""
        self.selection = replace(self.selection, batch_scale=2)

    def subset(self, indexes: list[int]) -> Self:
        """A copy that has only the files with these indexes."""
        subset = copy.copy(self)
        # The files are renumbered, so nothing that is cached by number may be reused.
        subset.entries = with_states([self.entries[index] for index in indexes])
        subset._rows = [self._rows[index] for index in indexes]
        return subset

    def single_task(self) -> Task:
        """One task that covers all the files."""
        return self.plan(self.size)[0]

    def plan(self, task_bytes: int) -> list[Task]:
        """Divides the files into tasks of about `task_bytes` each."""
        large = [entry for entry in self.entries if entry.size > task_bytes]
        is_local = all(entry.location.is_local for entry in large)
        extents = dict(zip(large, map_concurrently(self._extents, large, is_local), strict=True))
        sizes = [
            (entry.size, extents[entry] if entry.size > task_bytes else [])
            for entry in self.entries
        ]
        return tasks.plan_tasks(sizes, self._rows, task_bytes)

    def batches(
        self, task: Task | None = None, added_row_bytes: int = 0
    ) -> Generator[Batch, None, None]:
        """Yields the rows of a task, or of all the files."""
        task = task or self.single_task()
        return tasks.read_batches(
            task, self._read_ranges(task), added_row_bytes, self.selection.batch_scale
        )

    def require_unchanged(self, task: Task) -> None:
        """Raises if one of the task's files has changed since it was listed."""
        entries = [self.entries[file] for file in {file_range.file for file_range in task.parts}]
        map_concurrently(
            FileEntry.require_unchanged, entries, all(entry.location.is_local for entry in entries)
        )

    def _read_ranges(self, task: Task) -> Iterator[tuple[FileRange, Iterator[Chunk]]]:
        """Yields each range of a task with its chunks. Adjacent small files become one range."""

        def format_if_small(file_range: FileRange) -> str | None:
            is_whole = file_range.start == 0 and file_range.stop is None
            return (
                small_files.format_of(self.entries[file_range.file], self.selection)
                if is_whole
                else None
            )

        for format, group in itertools.groupby(task.parts, format_if_small):
            while ranges := list(itertools.islice(group, SMALL_FILES_AT_ONCE)):
                if format and ranges[1:] and (chunk := self._read_together(ranges)):
                    yield FileRange(ranges[0].file, chunk.size), iter([chunk])
                    continue
                for file_range in ranges:
                    yield (
                        file_range,
                        tasks.read_chunks(file_range, self._chunks, self.entries[0].search),
                    )

    def _read_together(self, ranges: list[FileRange]) -> Chunk | None:
        entries = [self.entries[file_range.file] for file_range in ranges]
        with self._open(entries[0]) as reader:
            if not isinstance(reader, TextReader):
                return None
            return small_files.read_together(reader, entries, lambda i: self._chunks(ranges[i]))

    def _chunks(self, file_range: FileRange) -> Iterator[Chunk]:
        with self._open(self.entries[file_range.file]) as reader:
            yield from reader.chunks(file_range.origin, file_range.stop)

    def _extents(self, entry: FileEntry) -> list[Extent]:
        with self._open(entry) as reader:
            return reader.extents()

    @contextmanager
    def _open(self, entry: FileEntry) -> Iterator[BaseReader]:
        """Opens a file with its format's reader. Errors within the block name the file."""
        with storage_errors(f"read {entry}"), entry.open() as file:
            format = _detect_format(entry, file, self.selection)
            reader = formats.load_module(format or "json").Reader(
                entry, file, self.selection, format
            )
            with storage_errors(f"read {entry}", reader.damaged):
                if not format and not reader.is_recognized():
                    raise UnknownFormatError(
                        f"cannot tell the format of {entry}; {discovery.format_advice()}"
                    )
                yield reader

    def _sniff_format(self, entry: FileEntry) -> str | None:
        """Detects a file's format by its content. None if it is in no known format."""
        with suppress(UnknownFormatError), self._open(entry) as reader:
            return reader.format or "json"
        return None

    def _infer_schemas(self, entries: list[FileEntry], scans_all: bool) -> FileSchemas:
        total, options = sum(entry.size for entry in entries), self.selection.options
        budget = options["scan_bytes"] or DEFAULT_SCAN_BYTES
        # By format: the schema of the last small file that differed, and a test for a match.
        latest: dict[str | None, tuple[InferredSchema, Callable[[bytes], bool]]] = {}

        def infer(entry: FileEntry) -> InferredSchema:
            if (format := small_files.format_of(entry, self.selection)) in latest:
                previous, matches = latest[format]
                if (content := small_files.read_plain(entry)) and matches(content):
                    return previous
            share = budget * entry.size // max(total, 1)
            if not self.selection.passthrough or total > budget:
                share = min(budget, SAMPLE_BYTES) // len(entries)
            with self._open(entry) as reader:
                found = reader.infer_schema(sys.maxsize if scans_all else share)
                if format and isinstance(reader, TextReader) and entries[1:]:
                    latest[format] = found, reader.schema_matcher(found)
                return found

        is_local = all(entry.location.is_local for entry in entries)
        return list(zip(entries, map_concurrently(infer, entries, is_local), strict=True))

    def _folded_names(self) -> set[str]:
        return {
            fold_name(name) for _, inferred in self._file_schemas for name, _ in inferred.columns
        }

    def _check_removed(self, removed: str) -> None:
        is_known = removed in self._wanted.values() or fold_name(removed) in self._folded_names()
        if self._file_schemas and self._is_complete and not is_known:
            entry, inferred = self._file_schemas[0]
            raise InputError(
                f"{entry} has no column {removed!r} to remove; it has {_format_columns(inferred)}"
            )


def _detect_format(entry: FileEntry, file: pa.NativeFile, selection: ColumnSelection) -> str | None:
    start = file.read_at(len(formats.LFS_POINTER), 0) if file.size() else b""
    if start == formats.LFS_POINTER:
        raise InputError(f"{entry} is only a Git LFS pointer; fetch it with: git lfs pull")
    if selection.format_of:
        return selection.format_of(entry.location)
    by_content = formats.detect_by_content(file)
    return (
        selection.options["input_format"]
        or by_content
        or formats.detect_by_name(entry.location.name)
    )


def _parse_names(inputs: Names) -> list[Name]:
    if isinstance(inputs, str | os.PathLike):
        return [inputs]
    names = list(inputs) if isinstance(inputs, Iterable) else []
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise InputTypeError(f"inputs must be one or more paths or URLs, not {inputs!r:.60}")
    return names


def _check_read_options(options: ReadOptions) -> None:
    if options["input_format"] is not None:
        check_choice("input_format", options["input_format"], formats.CHOICES["input_format"])
    mark = options["delimiter"]
    if mark is not None and (len(mark.encode()) != 1 or mark in '"\r\n\0'):
        raise InputError(
            f"{option('delimiter', mark)} must be one ASCII character, "
            "and not a quote or a line break"
        )
    if options["separator"] == "":
        raise InputError(
            f"{option('separator', '')} divides nothing; give the text between documents"
        )
    if options["separator"] and options["document_per"]:
        raise InputError(f"pass only one of {option('separator')} and {option('document_per')}")
    try:
        if (name := options["encoding"]) is not None:
            "a".encode(name)  # unlike a look-up, this refuses codecs such as base64
            codecs.getincrementaldecoder(name)
    except (LookupError, ValueError):
        raise InputError(
            f"{option('encoding', name)} is unknown; use a name such as utf-8, cp1252 or shift_jis"
        ) from None


def _distinct_schemas(file_schemas: FileSchemas) -> FileSchemas:
    """The first file with each schema. A file with no columns is empty, and agrees with any."""
    first_files: dict[object, tuple[FileEntry, InferredSchema]] = {}
    for _, alike in itertools.groupby(
        file_schemas, lambda pair: id(pair[1])
    ):  # small files share one
        entry, inferred = next(alike)
        if inferred.columns or not inferred.is_complete:
            schema = inferred.schema
            metadata = tuple((schema.metadata or {}).items())
            key = tuple(schema), metadata, inferred._replace(schema=None, rows=None)
            first_files.setdefault(key, (entry, inferred))
    return list(first_files.values())


def _format_columns(inferred: InferredSchema) -> str:
    shown = [
        f"{name!r} ({type_:.200})" if type_ else repr(name) for name, type_ in inferred.columns
    ]
    if len(shown) > SHOWN_COLUMNS:
        shown[SHOWN_COLUMNS:] = ["..."]
    return ", ".join(shown)
