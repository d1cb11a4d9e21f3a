"""A folder of shards: its layout, its metadata directory, and who may write to it.

Runs share a folder without locks. Those with the same plan write the same bytes to the same names.
Those with different plans write to different names, as each name holds the plan's id, and a run
that finds its plan replaced removes what it has just written, and stops. Of the appends that
start from one plan, only the one that creates that plan's marker may replace it.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import msgspec

from arrowtok.errors import AlreadyExistsError, InputError, StorageError
from arrowtok.io.filesystem.atomic import atomic_file, remove_stale_temp_files
from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.listing import map_concurrently
from arrowtok.io.filesystem.location import FileInfo, Location
from arrowtok.io.shard_names import SHARD_NAME, STEM_PATTERN, SUFFIX_PATTERN
from arrowtok.shards.manifest import (
    FORMAT_VERSION,
    InputFile,
    Manifest,
    MixtureInput,
    Plan,
    Shard,
    StoredFile,
)
from arrowtok.shards.metadata import parse_versioned
from arrowtok.shards.plan_changes import describe_changes
from arrowtok.util.messages import option

# `datasets` skips a folder whose name starts with two underscores. Arrow and Spark do too.
METADATA_DIR = "__arrowtok__"
PLAN, MANIFEST = f"{METADATA_DIR}/plan.json", f"{METADATA_DIR}/manifest.json"
DONE = f"{METADATA_DIR}/done"  # the record of each finished shard
REJECTED = f"{METADATA_DIR}/rejected"
ORIGINS = f"{METADATA_DIR}/origins"
HASHES = f"{METADATA_DIR}/hashes"
APPENDS = f"{METADATA_DIR}/appends"  # under the id of each plan that was extended, what was added
CARD = ".huggingface.yaml"  # only where an append has added columns
PLAN_HEAD_BYTES = 100  # they hold its id

# A shard's file, or one of the files about it in the metadata directory.
_SHARD_PATH = re.compile(
    rf"(?P<metadata>{METADATA_DIR}/\w+/)?{STEM_PATTERN}"
    rf"(?(metadata)\.(?:jsonl?|runs|hashes)|(?:{SUFFIX_PATTERN}))"
)
_APPENDED_FIELDS = "inputs", "tasks", "earlier"  # of a plan


@dataclass(frozen=True)
class Folder:
    """Reads and changes the files of a folder of shards. It keeps no state but the location."""

    location: Location

    def __str__(self) -> str:
        return str(self.location)

    # Reading

    def plan(self) -> Plan | None:
        """Reads the stored plan. None if no run has begun the folder."""
        return self._read_plan(PLAN, Plan)

    def manifest(self) -> Manifest | None:
        """Reads the manifest. None unless the folder is finished."""
        return self._read_plan(MANIFEST, Manifest)

    def sizes(self) -> dict[str, int]:
        """The size of each shard's file, and of each other file that a record may name."""
        return {name: info.size for name, info in self._list(["", REJECTED, ORIGINS, HASHES])}

    def read_verified(self, file: StoredFile) -> bytes:
        """Reads a file of the folder, and raises unless it has the recorded checksum."""
        with storage_errors(f"read {quoted(self)}"):
            content = (self.location / file.name).content() or b""
        checksum, recorded = file.choose_checksum(is_quick=True)
        checksum.update(content)
        if checksum.hexdigest() != recorded:
            raise StorageError(
                f"{quoted(self)} is damaged: {file.name!r} is missing or has the wrong checksum; "
                "see arrowtok check"
            )
        return content

    def read_record(self, stem: str) -> Shard | None:
        """Reads a shard's record. A damaged one counts as missing, so the shard is redone."""
        with suppress(ValueError, RecursionError, msgspec.ValidationError):
            if content := (self.location / record_path(stem)).content():
                return msgspec.convert(json.loads(content), Shard)
        return None

    def finished_shards(self, plan: Plan) -> dict[int, list[Shard]]:
        """The recorded shards whose files are there with the recorded sizes, by task."""
        records = (self.location / DONE).children()
        endings = tuple(f"{id}.json" for id in plan.ids)
        stems = sorted(name.removesuffix(".json") for name in records if name.endswith(endings))
        sizes = self.sizes()
        shards: dict[int, list[Shard]] = {}
        for shard in filter(
            None, map_concurrently(self.read_record, stems, self.location.is_local)
        ):
            if all(sizes.get(file.name) == file.size for file in shard.all_files):
                shards.setdefault(shard.task, []).append(shard)
        return shards

    def finished_tasks(self, plan: Plan) -> dict[int, list[Shard]]:
        """The shards of each task that has all of its shards, in the order of the tasks."""
        finished = sorted(self.finished_shards(plan).items())
        return {task: shards for task, found in finished if (shards := complete_task(found))}

    # Writing

    def create(self, name: str, overwrite: bool = True) -> AbstractContextManager[BinaryIO]:
        """Opens a temp file, which is renamed to `name` if the block ends without an error."""
        temp_dir = self.location / METADATA_DIR
        return atomic_file(self.location / name, overwrite=overwrite, temp_dir=temp_dir)

    def write_json(self, name: str, content: msgspec.Struct, overwrite: bool = True) -> None:
        fields = msgspec.to_builtins(content)
        with self.create(name, overwrite) as file:
            try:
                text = msgspec.json.format(json.dumps(fields).encode(), indent=1)
            except msgspec.DecodeError:  # Python indents slowly, but takes names that are not UTF-8
                text = json.dumps(fields, indent=1).encode()
            file.write(text + b"\n")

    def remove_temp_files(self, is_shared: bool = False) -> None:
        """Removes the temp files of killed runs. `is_shared` if other machines may be writing."""
        remove_stale_temp_files(self.location / METADATA_DIR, is_shared)

    def remove_shards(self, plan: Plan, is_unwanted: Callable[[re.Match[str]], bool]) -> None:
        """Removes the unwanted files among those with names of shards, records last."""
        names = [name for name, _ in self._list(["", REJECTED, ORIGINS, HASHES, DONE])]
        self.require_plan(plan)  # after the listing, so that no later owner's file is in it
        for name in names:
            if (match := _SHARD_PATH.fullmatch(name)) and is_unwanted(match):
                (self.location / name).remove()

    # Ownership

    def choose_plan(self, plan: Plan, overwrite: bool) -> Plan:
        """The stored plan if `plan` continues it, or else `plan`. Raises if neither will do."""
        if self.location.info().kind not in ("folder", "missing"):
            raise StorageError(f"{quoted(self)} is a file; name a folder, or end it in .parquet")
        names = [name for name in self.location.children() if not name.startswith((".", "_"))]
        if not (self.location / PLAN).exists():
            if foreign := [n for n in names if not (overwrite and SHARD_NAME.fullmatch(n))]:
                raise StorageError(
                    f"{quoted(self)} holds other files, such as {min(foreign)!r}, which readers "
                    "would mix with the shards; choose a new or empty folder"
                )
            return plan
        stored = None if overwrite else self.plan()
        return self.require_resumable(plan, stored or plan)

    def require_resumable(self, plan: Plan, stored: Plan) -> Plan:
        """Raises unless `plan` continues the stored plan. Returns the plan to follow."""
        stored = stored.relaxed_for(plan)
        if changes := describe_changes(stored, plan):
            ways = "Pass the inputs and options as they were, "
            if not plan.sources and plan.inputs != stored.inputs:
                ways += f"pass {option('append', True)}, "
            raise InputError(
                f"cannot resume {quoted(self)}: the settings changed ({'; '.join(changes)}). "
                f"{ways}choose another output, or start again with {option('overwrite', True)}"
            )
        return stored

    def claim(self, plan: Plan, overwrite: bool, drops_append: bool = False) -> Plan:
        """Stores the plan, or joins the runs that follow an equal one. Returns the plan to follow.

        `plan` has been through `choose_plan` or `replace_plan`.
        """
        for folder in DONE, REJECTED:
            (self.location / folder).make_folder()
        if overwrite and (markers := (self.location / APPENDS).children()):
            for name in CARD, *(f"{APPENDS}/{marker}" for marker in markers):
                (self.location / name).remove()
        if overwrite or self.plan() != plan:
            if replaces := overwrite or self._has_plan(plan):
                (self.location / MANIFEST).remove()
            try:
                self.write_json(PLAN, plan, replaces)
            except AlreadyExistsError:  # another run was quicker
                return self.choose_plan(plan, overwrite)
        # A shard of another plan with no record here was brought by the user.
        others = self._recorded_ids() - plan.ids
        if self._read_marker(plan) or (others and plan.earlier and not drops_append):
            raise self.unfinished_append_error()
        self.remove_shards(
            plan, lambda name: name["id"] not in plan.ids and (overwrite or name["id"] in others)
        )
        return plan

    def release_if_unused(self, plan: Plan) -> bool:
        """Withdraws a plan with no finished shard, so a corrected command need not overwrite."""
        if not self._has_plan(plan) or plan.id in self._recorded_ids():
            return False
        if plan.earlier:
            self.replace_plan(plan, base := plan.before_last_append(), base, drops_append=True)
            self._restore_manifest(base)
        else:
            self.remove_shards(plan, lambda name: name["id"] == plan.id)
            (self.location / PLAN).remove()
        return True

    def require_plan(self, plan: Plan, written: Collection[str] = ()) -> None:
        """Raises, and removes the `written` files, if another run has taken the folder over."""
        if self._has_plan(plan):
            return
        if (stored := self.plan()) and plan.id in stored.ids:  # an append, which keeps our shards
            if MANIFEST in written:
                (self.location / MANIFEST).remove()
            self._restore_manifest(stored)
        else:
            for name in written:
                match = _SHARD_PATH.fullmatch(name)
                if not (stored and match and match["id"] in stored.ids):
                    (self.location / name).remove()
        raise StorageError(
            f"{quoted(self)} no longer holds this run's plan: it was deleted, or another run has "
            "overwritten it or appended to it meanwhile; to go on, run the same command again"
        )

    # Ownership during appends

    def latest_plan(self, plan: Plan) -> Plan:
        """Follows the append markers from a plan. A paused run may have stored an outdated one."""
        while plan.earlier and (other := self._read_marker(base := plan.before_last_append())):
            if other.id == plan.id:
                break
            plan = base
        while added := self._read_marker(plan):
            joined = {name: getattr(plan, name) + getattr(added, name) for name in _APPENDED_FIELDS}
            plan = msgspec.structs.replace(added, **joined)
        return plan

    def replace_plan(self, stored: Plan, base: Plan, plan: Plan, drops_append: bool) -> None:
        """Begins the append that extends `base` to `plan`, or goes back to `base` if they are one.

        `stored` is the plan that the run read.
        """
        marker, dropped = f"{APPENDS}/{base.id}", self._read_marker(base)
        if not self._has_plan(plan):  # another share of the same append may have stored it
            self.require_plan(stored)
        if (manifest := self.manifest()) and manifest.id not in plan.ids:  # it has just finished
            raise self.unfinished_append_error()
        if plan.id != base.id:
            (self.location / APPENDS).make_folder()
            added = {n: getattr(plan, n)[len(getattr(base, n)) :] for n in _APPENDED_FIELDS}
            with suppress(AlreadyExistsError):
                self.write_json(marker, msgspec.structs.replace(plan, **added), drops_append)
        elif drops_append:
            (self.location / marker).remove()
        if self.latest_plan(plan).id != plan.id:
            raise self.unfinished_append_error()
        (self.location / MANIFEST).remove()
        self.write_json(PLAN, plan)
        if (latest := self.latest_plan(plan)).id != plan.id:
            self.write_json(PLAN, latest)
            self._restore_manifest(latest)
            raise self.unfinished_append_error()
        if drops_append:
            dropped_ids = {stored.id, dropped.id if dropped else ""} - plan.ids
            self.remove_shards(plan, lambda name: name["id"] in dropped_ids)

    def unfinished_append_error(self) -> StorageError:
        return StorageError(
            f"another append to {quoted(self)} is running, or was interrupted; let it end or run "
            f"its command again, or drop it by passing {option('overwrite', True)} with "
            f"{option('append', True)}"
        )

    def _read_marker(self, plan: Plan) -> Plan | None:
        """Reads what an append has added to this plan. None if none has begun."""
        return self._read_plan(f"{APPENDS}/{plan.id}", Plan)

    def _has_plan(self, plan: Plan) -> bool:
        return plan.id.encode() in ((self.location / PLAN).content(PLAN_HEAD_BYTES) or b"")

    def _restore_manifest(self, plan: Plan) -> None:
        finished = self.finished_tasks(plan)
        shards = [shard for task in finished.values() for shard in task]
        if len(finished) == len(plan.tasks) and any(shard.files for shard in shards):
            self.write_json(MANIFEST, Manifest.of(plan, shards))

    def _recorded_ids(self) -> set[str]:
        records = (_SHARD_PATH.fullmatch(name) for name, _ in self._list([DONE]))
        return {record["id"] for record in records if record}

    def _list(self, folders: list[str]) -> Iterator[tuple[str, FileInfo]]:
        for folder in folders:
            location = self.location / folder if folder else self.location
            for name, info in location.children().items():
                yield f"{folder}/{name}".removeprefix("/"), info

    def _read_plan(self, name: str, struct: Any) -> Any:
        def choose_type(fields: dict[str, Any]) -> Any:
            return struct[MixtureInput if fields.get("sources") else InputFile]

        location = self.location / name
        with storage_errors(f"read {quoted(location)}"):
            if (content := location.content()) is None:
                return None
        return parse_versioned(content, choose_type, FORMAT_VERSION, location)


def record_path(stem: str) -> str:
    return f"{DONE}/{stem}.json"


def complete_task(shards: list[Shard]) -> list[Shard] | None:
    """A task's shards in order, or None unless they cover all its rows."""
    row = 0
    for part, shard in enumerate(shards):
        if (shard.part, shard.first_row) != (part, row):
            break
        if shard.is_last:
            return shards[: part + 1]
        row += shard.rows_in
    return None


def plan_of_shard(file: Location) -> Plan | None:
    """The plan of the folder that a file is a shard of. None for any other file."""
    if name := SHARD_NAME.fullmatch(file.name):
        plan = Folder(file.ancestor(1)).plan()
        if plan and name["id"] in plan.ids:
            return plan
    return None
