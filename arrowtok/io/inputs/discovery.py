"""Which of the files in a folder or a glob are the corpus. docs/inputs.md has the rules."""

import os
import re
from collections.abc import Callable, Iterable, Sequence

from arrowtok.core.options.groups import Options
from arrowtok.errors import InputError
from arrowtok.io import formats
from arrowtok.io.filesystem import duplicates
from arrowtok.io.filesystem.listing import Entry, each, find, some, with_states
from arrowtok.io.filesystem.location import Location
from arrowtok.io.inputs import splits
from arrowtok.shards.folder import OURS
from arrowtok.util.logging import warn

FormatOf = Callable[[Entry], str | None]


def corpus(
    names: Sequence[str | os.PathLike[str]],
    options: Options,
    exclude: Location | None,
    by_content: FormatOf,
) -> tuple[list[Entry], int]:
    """The files to read, and how many were skipped. A file that is named is always read."""
    found = find(names, exclude)
    if (options["split"] or options["config"]) and not any(given.is_folder for given, *_ in found):
        raise InputError("split=... and config=... choose within a folder; name the dataset's own")
    kinds: dict[Entry, str | None] = {}
    chosen, in_no_split = [], []
    for given, files, _, described in found:
        if not given.is_named:
            kinds |= _kinds(files, options, by_content)
            if not (files := [file for file in files if kinds[file]]):
                raise InputError(
                    f"{given} has no file in a known format; name one with input_format= from: "
                    + ", ".join(formats.CHOICES["input_format"])
                )
            if given.is_folder:
                splits.require_none_below(given, [d for d in described if d != given], files)
                files, others = splits.chosen(given, files, options["split"], options["config"])
                in_no_split += others
            _require_one_version(given, files)
        chosen.append(files)
    listed = [file for files in chosen for file in files]
    entries = with_states(listed)
    repeats = _repeats(entries)
    kept = {file for index, file in enumerate(listed) if index not in repeats}
    for (given, *_), files in zip(found, chosen, strict=True):
        _require_one_format(given, {file: kinds.get(file) for file in files if file in kept})
    copied = [listed[index] for index in sorted(repeats) if listed[index].size]
    skipped = {
        "in no data format": [file for file, kind in kinds.items() if not kind],
        "named with a leading _": _outside([f for own in found for f in own.underscored], kept),
        "in no split": in_no_split,
        "the same as another input": _outside(copied, kept),
    }
    if reasons := [f"{some(files)} ({reason})" for reason, files in skipped.items() if files]:
        warn(f"skipping {', '.join(reasons)}")
    entries = [entry for index, entry in enumerate(entries) if index not in repeats]
    return entries, sum(map(len, skipped.values()))


def _kinds(files: list[Entry], options: Options, by_content: FormatOf) -> dict[Entry, str | None]:
    """Files of one kind may be read together. One that is not data has none."""

    def kind(file: Entry) -> str | None:
        format = options["input_format"] or formats.by_name(file.name)
        if not format and (format := by_content(file)):
            # Nothing tells whether a.jsonl.old is a part of the corpus, so it is a kind apart.
            format = formats.name_parts(file.name)[1] or format
        return "json" if format == "jsonl" else format

    return dict(zip(files, each(kind, files, files[0].location.is_local), strict=True))


def _require_one_version(given: Entry, files: list[Entry]) -> None:
    """Refuses names that differ only in their format or compression."""
    first: dict[tuple[str, ...], Entry] = {}
    for file in files:
        stem, ending, outer = formats.name_parts(file.name)
        stem += "" if formats.by_name(file.name) else ending
        if (other := first.setdefault((stem, *re.findall(r"\.\d+", outer)), file)) != file:
            raise InputError(
                f"{given} has {other} beside {file}, which may hold the same rows; choose with a "
                f"glob: {_globs([other], files)} or {_globs([file], files)}"
            )


def _require_one_format(given: Entry, kinds: dict[Entry, str | None]) -> None:
    by_kind: dict[str | None, list[Entry]] = {}
    for file, kind in kinds.items():
        by_kind.setdefault(kind, []).append(file)
    if len(by_kind) > 1:
        globs = " or ".join(_globs(files, list(kinds)) for files in by_kind.values())
        raise InputError(
            f"{given} has files in {len(by_kind)} formats; choose with a glob, or give several: "
            + globs
        )


def _globs(files: list[Entry], among: list[Entry]) -> str:
    """A glob for each ending that the files have."""
    folder = os.path.commonprefix([file.name for file in among])  # noqa: RUF071 (cut below)
    globs: dict[str, None] = {}
    for file in files:
        stem, ending, outer = formats.name_parts(file.location.name)
        pattern = "*" + ending + re.sub(r"\.\d+", ".[0-9]*", outer)
        pattern = pattern if ending else re.sub(r"\d+", "*", stem + outer)
        globs[repr(f"{folder[: folder.rfind('/') + 1]}**/{pattern}")] = None
    return " ".join(globs)


def _repeats(entries: list[Entry]) -> set[int]:
    """The indexes of the files that were found, and whose content is read under another name."""
    if all(entry.is_named for entry in entries):
        return set()
    repeats = set()
    for group in duplicates.identical(entries, lambda entry: formats.is_compressed(entry.name)):
        group.sort(key=lambda i: (not entries[i].is_named, not formats.by_name(entries[i].name)))
        seen = set()
        for index in group:
            name = entries[index].location.name
            shard = name if OURS.fullmatch(name) else ""  # two shards of one output may be equal
            if shard in seen and not entries[index].is_named:
                repeats.add(index)
            seen.add(shard)
    return repeats


def _outside(files: Iterable[Entry], kept: set[Entry]) -> list[Entry]:
    """Without those that another input names or covers."""
    by_path = {os.path.normpath(file.location.address): file for file in files}
    for file in kept if by_path else ():
        by_path.pop(os.path.normpath(file.location.address), None)
    return list(by_path.values())
