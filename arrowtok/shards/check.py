"""Checks a finished folder against its manifest, reading every byte."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from arrowtok.core.columns.tables import IDS
from arrowtok.core.jobs.cores import usable_cores
from arrowtok.errors import InputError, StorageError
from arrowtok.io import formats
from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.location import Location
from arrowtok.shards.folder import MANIFEST, PLAN, Folder, complete_task
from arrowtok.shards.id_file import IdFile
from arrowtok.shards.manifest import Manifest, Plan, Shard, StoredFile
from arrowtok.shards.metadata import MalformedError
from arrowtok.shards.pinned import has_checksum
from arrowtok.shards.summary import Totals, progress_bar
from arrowtok.util.executor import Executor
from arrowtok.util.messages import plural

DATASET_CARD = "README.md"


class Problem(msgspec.Struct, frozen=True):
    file: str
    problem: str


class CheckResult(msgspec.Struct, frozen=True):
    """The result of `arrowtok check`."""

    ok: bool
    problems: list[Problem]
    shards: int = 0
    rows: int = 0
    tokens: int = 0
    rows_rejected: int = 0


def check_folder(name: str, location: Location, progress: bool) -> CheckResult:
    """Checks a folder's manifest, and the checksums, rows and tokens of each shard."""
    folder = Folder(location)
    with storage_errors(f"read {quoted(name)}"):
        try:
            manifest = folder.manifest()
        except MalformedError:
            return CheckResult(False, [Problem(MANIFEST, "is damaged")])
        if manifest is None:
            return CheckResult(False, [_describe_unfinished(folder, name)])
        if not _agrees_with_plan(manifest, folder):
            return CheckResult(False, [Problem(MANIFEST, f"does not agree with {PLAN}")])
        sizes = folder.sizes()
    _require_known_format(manifest)
    format, shards = manifest.format, manifest.shards
    column = manifest.options.get("output_column") or IDS
    if problems := list(check_manifest(manifest)):
        return CheckResult(False, problems)
    with (
        Executor(usable_cores(), "arrowtok-check") as threads,
        progress_bar(manifest.rows, 0, progress) as report,
    ):
        faults = threads.map(
            lambda shard: _check_shard(folder, shard, format, sizes, column), shards
        )
        for shard, found in zip(shards, faults, strict=True):
            problems += found
            report(Totals(rows=shard.rows, tokens=shard.tokens))
    listed = {file.name for shard in shards for file in shard.files}
    problems += [
        Problem(name, "is not in the manifest, but readers may take it for data")
        for name in sorted(sizes.keys() - listed)
        if name != DATASET_CARD and not name.startswith((".", "_"))
    ]
    count = sum(bool(shard.files) for shard in shards)
    totals = manifest.rows, manifest.tokens, manifest.rows_rejected
    return CheckResult(not problems, problems, count, *totals)


def _describe_unfinished(folder: Folder, name: str) -> Problem:
    plan = folder.plan()
    if plan is None:
        raise InputError(
            f"{quoted(name)} is not a folder of shards: it has no {MANIFEST}"
            if folder.location.exists()
            else f"there is no folder {quoted(name)}"
        )
    finished = folder.finished_tasks(plan)
    left = [n for n in range(len(plan.tasks)) if n not in finished]
    first = f", the first being task {left[0]}" if left else ""
    return Problem(
        MANIFEST, f"is missing: {len(left):,} of {plural(len(plan.tasks), 'task')} left{first}"
    )


def _require_known_format(plan: Plan) -> None:
    try:
        formats.writer_class(plan.format)(**plan.format_settings)
    except (InputError, TypeError):
        raise InputError(
            f"the format {plan.format!r:.60} with {plan.format_settings!r:.200} is unknown; "
            "upgrade with: pip install --upgrade arrowtok"
        ) from None


def _agrees_with_plan(manifest: Manifest, folder: Folder) -> bool:
    """Whether the manifest repeats the plan. A finished folder needs no readable plan."""
    with suppress(MalformedError):
        if plan := folder.plan():
            return all(getattr(manifest, n) == getattr(plan, n) for n in Plan.__struct_fields__)
    return True


def check_manifest(manifest: Manifest) -> Iterator[Problem]:
    """Yields each way in which a manifest contradicts itself. It reads no file."""
    by_task: dict[int, list[Shard]] = {}
    for shard in manifest.shards:
        by_task.setdefault(shard.task, []).append(shard)
        name = manifest.shard_stem(shard.task, shard.part)
        suffixes = formats.FORMATS[manifest.format].writes
        files = [name + suffix for suffix in suffixes if shard.files or shard.rows]
        if [file.name for file in shard.files] != files:
            yield Problem(MANIFEST, f"names the wrong files for {name}")
    places = [(shard.task, shard.part) for shard in manifest.shards]
    if places != sorted(set(places)):
        yield Problem(MANIFEST, "lists shards twice or out of order")
    for number in range(len(manifest.tasks)):
        if not complete_task(by_task.get(number, [])):
            yield Problem(MANIFEST, f"lacks shards of task {number}")
    if Manifest.of(manifest, manifest.shards) != manifest:
        yield Problem(MANIFEST, "has totals that are not the sums of its shards")


def _check_shard(
    folder: Folder, shard: Shard, format: str, sizes: dict[str, int], column: str
) -> list[Problem]:
    faults = ((file.name, _check_file(folder, file, sizes)) for file in shard.all_files)
    if (problems := [Problem(name, fault) for name, fault in faults if fault]) or not shard.files:
        return problems
    try:
        file = IdFile(folder.location / shard.files[0].name, format, column)
        has_ids = column in file.stored_schema.names  # a folder of text has none
        rows, tokens = int(file.first_rows[-1]), int(file.first_tokens[-1]) if has_ids else 0
    except (InputError, StorageError) as error:
        return [Problem(shard.files[0].name, f"is damaged: {error}")]
    if (rows, tokens) == (shard.rows, shard.tokens):
        return []
    found = f"has {plural(rows, 'row')} and {plural(tokens, 'token')}"
    return [Problem(shard.files[0].name, f"{found}, not {shard.rows:,} and {shard.tokens:,}")]


def _check_file(
    folder: Folder, file: StoredFile, sizes: dict[str, int], is_quick: bool = False
) -> str | None:
    if file.name not in sizes:  # so a name that leads out of the folder is never opened
        return "is missing"
    if sizes[file.name] != file.size:
        return f"has {plural(sizes[file.name], 'byte')}, not {file.size:,}"
    is_same = has_checksum(folder.location / file.name, file, is_quick)
    return None if is_same else "has the wrong checksum"


def find_damaged_files(folder: Folder, manifest: Manifest) -> list[Problem]:
    """Checks only the sizes and the quickest checksums of a folder's shards."""
    files, sizes = [file for shard in manifest.shards for file in shard.files], folder.sizes()
    with Executor(usable_cores(), "arrowtok-check") as threads:
        faults = list(threads.map(lambda file: _check_file(folder, file, sizes, True), files))
    return [Problem(file.name, fault) for file, fault in zip(files, faults, strict=True) if fault]
