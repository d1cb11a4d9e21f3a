"""What a folder of shards says about itself. docs/formats.md describes each field."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import xxhash

from arrowtok.io.filesystem.errors import storage_errors
from arrowtok.io.filesystem.listing import Entry, each
from arrowtok.io.formats import by_name
from arrowtok.io.tasks import Task
from arrowtok.shards.metadata import Record, TokenizerChoice
from arrowtok.shards.summary import Share, Totals
from arrowtok.shards.tokenizer_hash import Identity
from arrowtok.version import __version__

FORMAT_VERSION = 1
APPENDED_VERSION = (
    2  # its shards have several ids, which a reader of version 1 would take for strays
)
RULES = 3  # raised when a release gives other rows for the same plan
ID_DIGITS = 8
SHOWN_CHANGES = 5
BAD_ROW_RULES = "on_error", "max_row_bytes"
CHECKED_BYTES = 8 << 30  # of local files, read whole in a few seconds
END_BYTES = 64 << 10
BLOCK_BYTES = 1 << 20


class File(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a rerun knows an input. Which values are present depends on the other inputs."""

    name: str  # without credentials, and only for messages: inputs may move between runs
    size: int
    stamp: str  # a checksum of both ends
    checksum: str | None = None  # of all of it
    revision: str | None = None  # in place of that, the store's ETag or time of change

    @property
    def identity(self) -> tuple[int, str, str | None]:
        return self.size, self.stamp, self.checksum or self.revision


class Earlier(msgspec.Struct, frozen=True):
    """A plan as it was before an append."""

    id: str
    inputs: int
    tasks: int
    input_counts: dict[str, int]
    columns: dict[str, str] = {}


class Stretch(msgspec.Struct, frozen=True, array_like=True):
    """Consecutive rows of one input file. What 0.1.0 did not record is None."""

    file: str | None
    first_row: int | None
    rows: int


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    """All that decides a folder's content. A rerun follows the stored one."""

    format_version: int = FORMAT_VERSION
    id: str = ""  # a digest of the rest, and a part of every shard's name
    arrowtok_version: str = __version__
    tokenizer: TokenizerChoice
    tokenizer_hash: str
    tokenizer_identity: Identity | None = None
    format: str
    format_settings: dict[str, Any]
    options: dict[str, Any]  # a later release's own must be null or false by default
    columns: dict[str, str]
    inputs: list[File]
    task_bytes: int
    tasks: list[Task]
    eos_token_id: int | None = None
    rules: int = 1
    input_counts: dict[str, int] = {}
    earlier: list[Earlier] = []
    sources: list[Share] = []  # this and the next are those of a mixture
    origin_files: list[Stretch] = []

    @property
    def ids(self) -> set[str]:
        return {self.id, *(each.id for each in self.earlier)}

    @property
    def own_tasks(self) -> range:
        """Those of the last append, or else all."""
        return range(self.earlier[-1].tasks if self.earlier else 0, len(self.tasks))

    def id_of(self, task: int) -> str:
        return next((each.id for each in self.earlier if task < each.tasks), self.id)

    def before_last_append(self) -> "Plan":
        *earlier, last = self.earlier
        return msgspec.structs.replace(
            self,
            format_version=APPENDED_VERSION if earlier else FORMAT_VERSION,
            id=last.id,
            earlier=earlier,
            inputs=self.inputs[: last.inputs],
            tasks=self.tasks[: last.tasks],
            input_counts=last.input_counts,
            columns=last.columns or self.columns,
        )

    def is_outdated(self, finished: Sequence[list["Shard"]]) -> bool:
        """Whether an earlier release began it, and may have given other rows than this one does.

        `finished` has the shards of each task that has any.
        """
        if self.rules == RULES or self.sources or not finished:
            return self.rules != RULES and bool(self.sources)  # whose rows are drawn otherwise
        kinds = {self.options.get("input_format") or by_name(file.name) for file in self.inputs}
        counts = totals_of(shard for shards in finished for shard in shards).counts
        return bool(
            self.options.get("chat")
            or (counts["null_rows"] and not kinds <= {"parquet", "arrow"})  # perhaps with no key
            or counts["rows_within_quotes"] + counts["rows_like_header"]
            # The rest of a task is found by counting its rows.
            or (kinds & {"csv", "tsv"} and not all(shards[-1].is_last for shards in finished))
        )

    def record(self) -> Record:
        known = {name: getattr(self, name) for name in Record.__struct_fields__}
        return msgspec.structs.replace(Record(**known), format_version=FORMAT_VERSION)

    def identified(self) -> "Plan":
        stamps = [file.identity for file in self.inputs]
        # A shard that was finished without a failure is the one that skipping would give.
        settings = self._settings() | {"on_error": self.options["on_error"] == "null"}
        deciding = self.tokenizer_hash, settings, self.columns, stamps, self.tasks
        digest = hashlib.sha256(msgspec.json.encode(deciding, order="deterministic"))
        return msgspec.structs.replace(self, id=digest.hexdigest()[:ID_DIGITS])

    def relaxed_for(self, new: "Plan") -> "Plan":
        """Under on_error="fail", no shard has met a bad row, so a rerun may skip such rows."""
        if self.options.get("on_error") != "fail":
            return self
        rules = {name: value for name, value in new.options.items() if name in BAD_ROW_RULES}
        return msgspec.structs.replace(self, options=self.options | rules)

    def changes_since(self, old: "Plan") -> list[str]:
        """Why this plan cannot continue the old one."""
        changes = []
        if self.tokenizer_hash != old.tokenizer_hash:
            names = (f"{p.tokenizer.name!r} (hash {p.tokenizer_hash[:12]})" for p in (old, self))
            changes.append("the tokenizer was " + " and is now ".join(names))
        if self.format != old.format:
            return [*changes, f"the format was {old.format} and is now {self.format}"]
        was, now = old._settings(), self._settings()
        if self.eos_token_id == old.eos_token_id is not None and "eos_token" in was:
            now["eos_token"] = was["eos_token"]  # one token, however it is named
        if "return_token_type_ids" in was:  # whose default depends on the tokenizer
            for settings, plan in (was, old), (now, self):
                settings["return_token_type_ids"] = "token_type_ids" in plan.columns
        changes += _changed("option", was, now)
        changes += _changed_inputs(old.inputs, self.inputs, "tokens" if old.sources else "bytes")
        changes = changes or _changed("column", old.columns, self.columns)
        if len(changes) > SHOWN_CHANGES:
            changes[SHOWN_CHANGES:] = [f"and {len(changes) - SHOWN_CHANGES} more"]
        return changes

    def _settings(self) -> dict[str, Any]:
        return {"format": self.format} | self.format_settings | self.options


class StoredFile(msgspec.Struct, frozen=True):
    name: str  # relative to the folder
    size: int
    sha256: str
    xxh3: str | None = None  # ten times as fast to check. 0.1.0 did not record it.


class Shard(msgspec.Struct, frozen=True, kw_only=True):
    """The record of a finished shard. A task gives one or more, its parts."""

    task: int
    part: int
    first_row: int  # in the task
    is_last: bool  # of the task
    files: list[StoredFile]  # none if it has no rows
    rows: int = 0
    tokens: int = 0
    rejected: StoredFile | None = None
    rows_in: int = 0
    rows_rejected: int = 0
    text_bytes: int = 0
    tokens_in: int = 0  # before padding and packing
    counts: dict[str, int] = {}
    origins: StoredFile | None = None  # unless its rows are those of the input, one for one
    hashes: StoredFile | None = None  # of the input rows, in a folder that can be appended to
    file_rows: list[tuple[int, int]] = []  # in a task's last shard: its inputs, with their rows

    @property
    def all_files(self) -> list[StoredFile]:
        return [*self.files, *filter(None, [self.rejected, self.origins, self.hashes])]


class Manifest(Plan, frozen=True, kw_only=True):
    """The plan of a finished folder, and what came of it."""

    rows: int
    tokens: int
    rows_in: int
    rows_rejected: int
    counts: dict[str, int | float]
    shards: list[Shard]

    @classmethod
    def of(cls, plan: Plan, shards: list[Shard]) -> "Manifest":
        totals = totals_of(shards)
        return cls(
            **{name: getattr(plan, name) for name in Plan.__struct_fields__},
            rows=totals.rows_written,
            tokens=sum(shard.tokens for shard in shards),
            rows_in=totals.rows,
            rows_rejected=totals.rows_rejected,
            counts=plan.input_counts | totals.figures(plan.options),
            shards=shards,
        )


def totals_of(shards: Iterable[Shard]) -> Totals:
    totals = Totals()
    for shard in shards:
        amounts = shard.rows_in, shard.rows, shard.text_bytes, shard.tokens_in
        totals.add(Totals(*amounts, Counter(shard.counts), shard.rows_rejected))
    return totals


def stamped(entries: Sequence[Entry]) -> list[File]:
    """Local files are read whole, in order, as long as they fit into CHECKED_BYTES.

    So is a file whose store gives no ETag or time of change.
    """
    left, whole = CHECKED_BYTES, set()
    for entry in entries:
        if entry.location.is_local and entry.size <= left:
            whole.add(entry)
            left -= entry.size
    is_brief = all(entry.location.is_local and entry.size <= BLOCK_BYTES for entry in entries)
    return each(lambda entry: _stamped(entry, entry in whole), entries, is_brief)


def as_recorded(entries: Sequence[Entry], files: list[File], earlier: list[File]) -> list[File]:
    """Gives each file that equals an earlier one the identity of that one."""
    alike: dict[tuple[int, str], list[File]] = {}
    for old in earlier:
        alike.setdefault((old.size, old.stamp), []).append(old)

    def recorded(entry: Entry, file: File, in_its_place: File | None) -> File:
        candidates = alike.get((file.size, file.stamp), [])
        # Two copies of one file may have been recorded in different ways.
        candidates = sorted(candidates, key=lambda old: old is not in_its_place)
        if not file.checksum and any(old.checksum for old in candidates):
            file = _stamped(entry, is_whole=True)
        revisions = None, entry.state and entry.state.revision
        for old in candidates:
            if old.checksum == file.checksum if old.checksum else old.revision in revisions:
                return msgspec.structs.replace(old, name=file.name)
        return file

    return list(map(recorded, entries, files, itertools.chain(earlier, itertools.repeat(None))))


def _stamped(entry: Entry, is_whole: bool) -> File:
    def small(content: bytes) -> File:
        stamp = xxhash.xxh3_64_hexdigest(content)
        return File(entry.name, len(content), stamp, stamp)

    if entry.location.is_local and entry.size <= 2 * END_BYTES:
        with suppress(OSError):
            if len(content := entry.location.start(entry.size + 1)) == entry.size:
                return small(content)
    with storage_errors(f"read {entry}"), entry.open() as file:
        if (size := file.size()) <= 2 * END_BYTES:
            return small(file.read())
        ends = file.read_at(END_BYTES, 0) + file.read_at(END_BYTES, size - END_BYTES)
        stamp = xxhash.xxh3_64_hexdigest(ends)
        if not is_whole and entry.state and entry.state.revision:
            return File(entry.name, size, stamp, revision=entry.state.revision)
        checksum, block = xxhash.xxh3_64(), memoryview(bytearray(BLOCK_BYTES))
        file.seek(0)
        while count := file.readinto(block):
            checksum.update(block[:count])
        return File(entry.name, size, stamp, checksum.hexdigest())


def _changed(kind: str, old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [
        f"{kind} {name} was {old.get(name)!r:.100} and is now {new.get(name)!r:.100}"
        for name in old | new
        if old.get(name) != new.get(name) and (name in old or new[name] is not False)
    ]


def _changed_inputs(old: list[File], new: list[File], unit: str) -> list[str]:
    was, now = ([(file.size, file.stamp) for file in files] for files in (old, new))
    if was == now:
        return [
            f"input {file.name!r} has "
            + ("other content" if before.checksum else "another ETag or modification time")
            for file, before in zip(new, old, strict=True)
            if file.identity != before.identity
        ]
    if sorted(was) == sorted(now):
        return ["the inputs come in another order"]
    gone, come = _unmatched(old, Counter(now)), _unmatched(new, Counter(was))
    changes = []
    for name, size in come.items():
        if name not in gone:
            changes.append(f"input {name!r} is new")
        elif size == gone[name]:
            changes.append(f"input {name!r} has other content")
        else:
            changes.append(f"input {name!r} had {gone[name]:,} {unit} and has {size:,}")
    return changes + [f"input {name!r} is missing" for name in gone if name not in come]


def _unmatched(files: list[File], others: Counter[tuple[int, str]]) -> dict[str, int]:
    sizes = {}
    for file in files:
        others[file.size, file.stamp] -= 1
        if others[file.size, file.stamp] < 0:
            sizes[file.name] = file.size
    return sizes
