"""A folder of shards: its names, its bookkeeping, and who may write to it.

Runs share a folder without locks. Those with the same plan write the same bytes to the same names.
Those with different plans write to different names, as each name holds the plan's id, and a run
that finds its plan replaced takes back what it has just written, and stops. Of the appends that
start from one plan, only the one that creates that plan's marker may replace it.
"""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import BinaryIO, TypeVar

import msgspec

from arrowtok.errors import AlreadyExistsError, InputError, StorageError
from arrowtok.io.filesystem.atomic import atomic_file
from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.listing import each
from arrowtok.io.filesystem.location import Info, Location
from arrowtok.io.formats import FORMATS
from arrowtok.shards.manifest import (
    APPENDED_VERSION,
    ID_DIGITS,
    Manifest,
    Plan,
    Shard,
    StoredFile,
)
from arrowtok.shards.metadata import parsed

Document = TypeVar("Document", bound=Plan)

# `datasets` skips a folder whose name starts with two underscores. Arrow and Spark do too.
BOOKS = "__arrowtok__"
PLAN, MANIFEST = f"{BOOKS}/plan.json", f"{BOOKS}/manifest.json"
DONE, REJECTED, ORIGINS = f"{BOOKS}/done", f"{BOOKS}/rejected", f"{BOOKS}/origins"
CARD = ".huggingface.yaml"  # only where an append has added columns
HASHES = f"{BOOKS}/hashes"
APPENDS = f"{BOOKS}/appends"  # under the id of each plan that was extended, what the next adds
MOST_SORTED_TASKS = 99_999  # with more, names get a sixth digit
_ENDINGS = [ending for format in FORMATS.values() for ending in format.writes]
OURS = re.compile(
    rf"(?P<books>{BOOKS}/\w+/)?part-(?P<task>\d{{5,}})-\d{{5,}}-(?P<id>[0-9a-f]{{{ID_DIGITS}}})"
    rf"(?(books)\.(?:jsonl?|runs|hashes)|({'|'.join(map(re.escape, _ENDINGS))}))"
)
_APPENDED = "inputs", "tasks", "earlier"  # the fields of a plan that an append adds to
PLAN_HEAD_BYTES = 100  # they hold its id


def stem(plan: Plan, task: int, part: int) -> str:
    """Names sort in the order of the rows."""
    digits = max(len(str(len(plan.tasks))), 5)
    return f"part-{task:0{digits}}-{part:05}-{plan.id_of(task)}"


@dataclass(frozen=True)
class Folder:
    location: Location

    def __str__(self) -> str:
        return str(self.location)

    def plan(self) -> Plan | None:
        return self._document(PLAN, Plan)

    def manifest(self) -> Manifest | None:
        return self._document(MANIFEST, Manifest)

    def file(self, name: str, overwrite: bool = True) -> AbstractContextManager[BinaryIO]:
        return atomic_file(self.location / name, overwrite=overwrite, drafts=self.location / BOOKS)

    def write(self, name: str, content: msgspec.Struct, overwrite: bool = True) -> None:
        fields = msgspec.to_builtins(content)
        with self.file(name, overwrite) as file:
            try:
                text = msgspec.json.format(json.dumps(fields).encode(), indent=1)
            except msgspec.DecodeError:  # Python indents slowly, but takes names that are not UTF-8
                text = json.dumps(fields, indent=1).encode()
            file.write(text + b"\n")

    def plan_to_follow(self, plan: Plan, overwrite: bool) -> Plan:
        """The stored plan if `plan` continues it. Writes nothing, and raises if it may not."""
        if self.location.info().kind not in ("folder", "missing"):
            raise StorageError(f"{quoted(self)} is a file; name a folder, or end it in .parquet")
        names = [name for name in self.location.children() if not name.startswith((".", "_"))]
        if not (self.location / PLAN).exists():
            if foreign := sorted(n for n in names if not (overwrite and OURS.fullmatch(n))):
                raise StorageError(
                    f"{quoted(self)} holds other files, such as {foreign[0]!r}, which readers "
                    "would mix with the shards; choose a new or empty folder"
                )
            return plan
        begun = None if overwrite else self.plan()
        return self.require_continued(plan, begun or plan)

    def require_continued(self, plan: Plan, begun: Plan) -> Plan:
        old = begun.relaxed_for(plan)
        if changes := plan.changes_since(old):
            adding = "" if plan.sources or plan.inputs == old.inputs else "pass append=True, "
            raise InputError(
                f"{quoted(self)} was begun differently: {'; '.join(changes)}. Pass the inputs and "
                f"options as they were, {adding}"
                "choose another output, or start again with overwrite=True"
            )
        return old

    def claim(self, plan: Plan, overwrite: bool, drops_append: bool = False) -> Plan:
        """Makes the folder ours, or joins those who follow the same plan. Gives that plan.

        `plan` has been through `plan_to_follow` or `replace_plan`.
        """
        for folder in DONE, REJECTED:
            (self.location / folder).make_folder()
        if overwrite and (markers := (self.location / APPENDS).children()):
            for name in CARD, *(f"{APPENDS}/{marker}" for marker in markers):
                (self.location / name).remove()
        if overwrite or self.plan() != plan:
            if replaces := overwrite or self.follows(plan):
                (self.location / MANIFEST).remove()
            try:
                self.write(PLAN, plan, replaces)
            except AlreadyExistsError:  # another run was quicker
                return self.plan_to_follow(plan, overwrite)
        # A shard of another plan with no record here was brought by the user.
        others = self._recorded_ids() - plan.ids
        if self._addition(plan) or (others and plan.earlier and not drops_append):
            raise self.unfinished_append()
        self.sweep(
            plan, lambda name: name["id"] not in plan.ids and (overwrite or name["id"] in others)
        )
        return plan

    def latest(self, plan: Plan) -> Plan:
        """The plan that the markers lead to. A run that was paused may have stored an older one."""
        while plan.earlier and (other := self._addition(base := plan.before_last_append())):
            if other.id == plan.id:
                break
            plan = base
        while added := self._addition(plan):
            joined = {name: getattr(plan, name) + getattr(added, name) for name in _APPENDED}
            plan = msgspec.structs.replace(added, **joined)
        return plan

    def replace_plan(self, stored: Plan, base: Plan, plan: Plan, drops_append: bool) -> None:
        """Begins the append that extends `base` to `plan`, or goes back to `base` if they are one.

        `stored` is the plan that the run read.
        """
        marker, dropped = f"{APPENDS}/{base.id}", self._addition(base)
        if not self.follows(plan):  # as it may, for a fellow share
            self.confirm(stored)
        if (manifest := self.manifest()) and manifest.id not in plan.ids:  # it has just finished
            raise self.unfinished_append()
        if plan.id != base.id:
            (self.location / APPENDS).make_folder()
            added = {name: getattr(plan, name)[len(getattr(base, name)) :] for name in _APPENDED}
            with suppress(AlreadyExistsError):
                self.write(marker, msgspec.structs.replace(plan, **added), drops_append)
        elif drops_append:
            (self.location / marker).remove()
        if self.latest(plan).id != plan.id:
            raise self.unfinished_append()
        (self.location / MANIFEST).remove()
        self.write(PLAN, plan)
        if (latest := self.latest(plan)).id != plan.id:
            self.write(PLAN, latest)
            self._restore_manifest(latest)
            raise self.unfinished_append()
        if drops_append:
            gone = {stored.id, dropped.id if dropped else ""} - plan.ids
            self.sweep(plan, lambda name: name["id"] in gone)

    def _addition(self, plan: Plan) -> Plan | None:
        return self._document(f"{APPENDS}/{plan.id}", Plan)

    def unfinished_append(self) -> StorageError:
        return StorageError(
            f"another append to {quoted(self)} is at work, or was interrupted; let it end or run "
            "its command again, or drop it by passing overwrite=True with append=True"
        )

    def release_if_unused(self, plan: Plan) -> bool:
        """After a failure with nothing finished, a corrected command need not overwrite."""
        if not self.follows(plan) or plan.id in self._recorded_ids():
            return False
        if plan.earlier:
            self.replace_plan(plan, base := plan.before_last_append(), base, drops_append=True)
            self._restore_manifest(base)
        else:
            self.sweep(plan, lambda name: name["id"] == plan.id)
            (self.location / PLAN).remove()
        return True

    def follows(self, plan: Plan) -> bool:
        return plan.id.encode() in ((self.location / PLAN).content(PLAN_HEAD_BYTES) or b"")

    def confirm(self, plan: Plan, written: Collection[str] = ()) -> None:
        """Raises, and removes what was `written`, if another run has taken the folder over."""
        if self.follows(plan):
            return
        if (stored := self.plan()) and plan.id in stored.ids:  # an append, which keeps our shards
            if MANIFEST in written:
                (self.location / MANIFEST).remove()
            self._restore_manifest(stored)
        else:
            for name in written:
                if not (stored and (match := OURS.fullmatch(name)) and match["id"] in stored.ids):
                    (self.location / name).remove()
        raise StorageError(
            f"{quoted(self)} no longer holds this run's plan: it was deleted, or another run has "
            "overwritten it or appended to it meanwhile; to go on, run the same command again"
        )

    def _restore_manifest(self, plan: Plan) -> None:
        whole = self.whole_tasks(plan)
        shards = [shard for number in sorted(whole) for shard in whole[number]]
        if len(whole) == len(plan.tasks) and any(shard.files for shard in shards):
            self.write(MANIFEST, Manifest.of(plan, shards))

    def _recorded_ids(self) -> set[str]:
        records = (OURS.fullmatch(name) for name, _ in self._entries([DONE]))
        return {record["id"] for record in records if record}

    def sweep(self, plan: Plan, is_unwanted: Callable[[re.Match[str]], bool]) -> None:
        """Removes files with names of our making, records last. All others stay."""
        names = [name for name, _ in self._entries(["", REJECTED, ORIGINS, HASHES, DONE])]
        self.confirm(plan)  # after the listing, so that no later owner's file is in it
        for name in names:
            if (match := OURS.fullmatch(name)) and is_unwanted(match):
                (self.location / name).remove()

    def sizes(self) -> dict[str, int]:
        """Of the shards, and of the other files that their records name."""
        return {name: entry.size for name, entry in self._entries(["", REJECTED, ORIGINS, HASHES])}

    def content_of(self, file: StoredFile) -> bytes:
        with storage_errors(f"read {quoted(self)}"):
            content = (self.location / file.name).content() or b""
        if hashlib.sha256(content).hexdigest() != file.sha256:
            raise StorageError(
                f"{quoted(self)} is damaged: {file.name!r} is missing or has the wrong checksum; "
                "see arrowtok check"
            )
        return content

    def record(self, name: str) -> Shard | None:
        """One that is damaged counts as missing, so its shard is written again."""
        with suppress(ValueError, RecursionError, msgspec.ValidationError):
            if content := (self.location / f"{DONE}/{name}.json").content():
                return msgspec.convert(json.loads(content), Shard)
        return None

    def finished_shards(self, plan: Plan) -> dict[int, list[Shard]]:
        """For each task that has any: those whose files are there, with the recorded sizes."""
        records = (self.location / DONE).children()
        endings = tuple(f"{id}.json" for id in plan.ids)
        names = sorted(name.removesuffix(".json") for name in records if name.endswith(endings))
        sizes = self.sizes()
        shards: dict[int, list[Shard]] = {}
        for shard in filter(None, each(self.record, names, self.location.is_local)):
            if all(sizes.get(file.name) == file.size for file in shard.all_files):
                shards.setdefault(shard.task, []).append(shard)
        return shards

    def whole_tasks(self, plan: Plan) -> dict[int, list[Shard]]:
        finished = self.finished_shards(plan).items()
        return {number: whole for number, shards in finished if (whole := whole_task(shards))}

    def _entries(self, folders: list[str]) -> Iterator[tuple[str, Info]]:
        for folder in folders:
            location = self.location / folder if folder else self.location
            for name, entry in location.children().items():
                yield f"{folder}/{name}".removeprefix("/"), entry

    def _document(self, name: str, kind: type[Document]) -> Document | None:
        location = self.location / name
        with storage_errors(f"read {quoted(location)}"):
            content = location.content()
        return None if content is None else parsed(content, kind, APPENDED_VERSION, location)


def whole_task(shards: list[Shard]) -> list[Shard] | None:
    """A task's shards in order, if they cover all its rows."""
    row = 0
    for part, shard in enumerate(shards):
        if (shard.part, shard.first_row) != (part, row):
            break
        if shard.is_last:
            return shards[: part + 1]
        row += shard.rows_in
    return None
