"""Which of the files in a folder or a glob are the corpus. docs/inputs.md has the rules."""

import os
import re
from collections.abc import Callable, Iterable, Sequence

from arrowtok.core.options.groups import ReadOptions
from arrowtok.errors import InputError
from arrowtok.io import formats
from arrowtok.io.filesystem import duplicates
from arrowtok.io.filesystem.listing import (
    FileEntry,
    describe_entries,
    expand_paths,
    map_concurrently,
    with_states,
)
from arrowtok.io.filesystem.location import Location
from arrowtok.io.inputs import splits
from arrowtok.io.shard_names import SHARD_NAME
from arrowtok.util.logging import warn
from arrowtok.util.messages import option

FormatSniffer = Callable[[FileEntry], str | None]


def format_advice() -> str:
    """The end of a message about a file in no known format."""
    choices = ", ".join(formats.CHOICES["input_format"])
    return f"name the format with {option('input_format')} from: {choices}"


def list_files(
    names: Sequence[str | os.PathLike[str]],
    options: ReadOptions,
    exclude: Location | None,
    sniff_format: FormatSniffer,
) -> tuple[list[FileEntry], int]:
    """Lists the files to read, and counts those skipped. A file that is named is always read."""
    found, split, config = expand_paths(names, exclude), options["split"], options["config"]
    if (split or config) and not any(root.is_folder for root, *_ in found):
        raise InputError(
            f"{option('split')} and {option('config')} choose within a folder; "
            "name the dataset's folder"
        )
    file_formats: dict[FileEntry, str | None] = {}
    selected, in_no_split = [], []
    for root, files, _, described in found:
        if not root.is_named:
            file_formats |= _detect_formats(files, options, sniff_format)
            if not (files := [file for file in files if file_formats[file]]):
                raise InputError(f"{root} has no file in a known format; {format_advice()}")
            if root.is_folder:
                splits.refuse_nested_datasets(root, [d for d in described if d != root], files)
                files, others = splits.select_split(root, files, split, config)
                in_no_split += others
            _require_one_version(root, files)
        selected.append(files)
    listed = [file for files in selected for file in files]
    entries = with_states(listed)
    repeats = _find_copies(entries)
    kept = {file for index, file in enumerate(listed) if index not in repeats}
    for (root, *_), files in zip(found, selected, strict=True):
        _require_one_format(root, {file: file_formats.get(file) for file in files if file in kept})
    copied = [listed[index] for index in sorted(repeats) if listed[index].size]
    underscored = [file for match in found for file in match.underscored]
    skipped = {
        "in no data format": [file for file, format in file_formats.items() if not format],
        "named with a leading _": _not_among(underscored, kept),
        "in no split": in_no_split,
        "the same as another input": _not_among(copied, kept),
    }
    if reasons := [
        f"{describe_entries(files)} ({reason})" for reason, files in skipped.items() if files
    ]:
        warn(f"skipping {', '.join(reasons)}")
    entries = [entry for index, entry in enumerate(entries) if index not in repeats]
    return entries, sum(map(len, skipped.values()))


def _detect_formats(
    files: list[FileEntry], options: ReadOptions, sniff_format: FormatSniffer
) -> dict[FileEntry, str | None]:
    """The format of each file, or None if it is not data. Only one may be read at a time."""

    def detect(file: FileEntry) -> str | None:
        format = options["input_format"] or formats.detect_by_name(file.name)
        if not format and (format := sniff_format(file)):
            # Nothing tells whether a.jsonl.old is a part of the corpus, so it counts as a format.
            format = formats.split_file_name(file.name)[1] or format
        return "json" if format == "jsonl" else format

    return dict(
        zip(files, map_concurrently(detect, files, files[0].location.is_local), strict=True)
    )


def _require_one_version(root: FileEntry, files: list[FileEntry]) -> None:
    """Refuses names that differ only in their format or compression."""
    first: dict[tuple[str, ...], FileEntry] = {}
    for file in files:
        stem, ending, outer = formats.split_file_name(file.name)
        stem += "" if formats.detect_by_name(file.name) else ending
        if (other := first.setdefault((stem, *re.findall(r"\.\d+", outer)), file)) != file:
            raise InputError(
                f"{root} has {other} beside {file}, which may hold the same rows; choose with a "
                f"glob: {_globs([other], files)} or {_globs([file], files)}"
            )


def _require_one_format(root: FileEntry, file_formats: dict[FileEntry, str | None]) -> None:
    by_format: dict[str | None, list[FileEntry]] = {}
    for file, format in file_formats.items():
        by_format.setdefault(format, []).append(file)
    if len(by_format) > 1:
        globs = " or ".join(_globs(files, list(file_formats)) for files in by_format.values())
        raise InputError(
            f"{root} has files in {len(by_format)} formats; choose with a glob, or give several: "
            + globs
        )


def _globs(files: list[FileEntry], among: list[FileEntry]) -> str:
    """A glob for each ending that the files have."""
    folder = os.path.commonprefix([file.name for file in among])  # noqa: RUF071 (cut below)
    globs: dict[str, None] = {}
    for file in files:
        stem, ending, outer = formats.split_file_name(file.location.name)
        pattern = "*" + ending + re.sub(r"\.\d+", ".[0-9]*", outer)
        pattern = pattern if ending else re.sub(r"\d+", "*", stem + outer)
        globs[repr(f"{folder[: folder.rfind('/') + 1]}**/{pattern}")] = None
    return " ".join(globs)


def _find_copies(entries: list[FileEntry]) -> set[int]:
    """The indexes of files in folders or globs whose content is read under another name."""
    if all(entry.is_named for entry in entries):
        return set()
    repeats = set()
    for group in duplicates.find_identical(
        entries, lambda entry: formats.is_compressed(entry.name)
    ):
        group.sort(
            key=lambda i: (not entries[i].is_named, not formats.detect_by_name(entries[i].name))
        )
        seen = set()
        for index in group:
            name = entries[index].location.name
            shard = (
                name if SHARD_NAME.fullmatch(name) else ""
            )  # two shards of one output may be equal
            if shard in seen and not entries[index].is_named:
                repeats.add(index)
            seen.add(shard)
    return repeats


def _not_among(files: Iterable[FileEntry], kept: set[FileEntry]) -> list[FileEntry]:
    """The files that no other input names or covers."""
    by_path = {os.path.normpath(file.location.address): file for file in files}
    for file in kept if by_path else ():
        by_path.pop(os.path.normpath(file.location.address), None)
    return list(by_path.values())
