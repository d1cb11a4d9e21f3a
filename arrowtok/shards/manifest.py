"""The plan and the manifest of a folder of shards. docs/formats.md describes each field."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, ClassVar, Generic, Self, TypeVar

import msgspec
import xxhash
from msgspec.structs import replace

from arrowtok.io.filesystem.errors import storage_errors
from arrowtok.io.filesystem.listing import FileEntry, map_concurrently
from arrowtok.io.formats import detect_by_name
from arrowtok.io.shard_names import PLAN_ID_DIGITS
from arrowtok.io.tasks import Task
from arrowtok.shards import metadata
from arrowtok.shards.metadata import Record, TokenizerChoice
from arrowtok.shards.summary import Share, Totals
from arrowtok.shards.tokenizer_hash import Identity
from arrowtok.util import early_checksums
from arrowtok.version import __version__

# Version 2 is version 1 after an append: its shards have several ids. Both record SHA-256, and
# such a folder keeps doing so, for the releases that can read it. Version 3 records only XXH3.
FIRST_VERSION, APPENDED_VERSION, FORMAT_VERSION = 1, 2, 3
RULES = 3  # raised when a release gives other rows for the same plan
BAD_ROW_OPTIONS = "on_error", "max_row_bytes"
CHECKED_BYTES = 8 << 30  # of local files, read whole in a few seconds
END_BYTES = 64 << 10
BLOCK_BYTES = 1 << 20


class InputFile(msgspec.Struct, frozen=True, omit_defaults=True):
    """The fingerprint by which a rerun recognizes an input file."""

    unit: ClassVar[str] = "bytes"

    name: str  # without credentials, and only for messages: inputs may move between runs
    size: int
    stamp: str  # a checksum of both ends
    checksum: str | None = None  # of the whole file, if it was read whole
    revision: str | None = None  # otherwise, the store's ETag or time of change

    @property
    def identity(self) -> tuple[int, str, str | None]:
        return self.size, self.stamp, self.checksum or self.revision


class MixtureInput(msgspec.Struct, frozen=True, omit_defaults=True):
    """The fingerprint by which a rerun recognizes a source of a mixture."""

    unit: ClassVar[str] = "tokens"

    name: str
    tokens: int = msgspec.field(name="size")
    short_checksum: str = msgspec.field(name="stamp")
    checksum: str | None = None

    @property
    def identity(self) -> tuple[int, str, str | None]:
        return self.tokens, self.short_checksum, self.checksum


Input = TypeVar("Input", bound=InputFile | MixtureInput)


class EarlierPlan(msgspec.Struct, frozen=True):
    """A plan as it was before an append."""

    id: str
    inputs: int
    tasks: int
    input_counts: dict[str, int]
    columns: dict[str, str] = {}


class OriginRange(msgspec.Struct, frozen=True, array_like=True):
    """Consecutive rows of one input file. What 0.1.0 did not record is None."""

    file: str | None
    first_row: int | None
    rows: int


class Plan(msgspec.Struct, Generic[Input], frozen=True, kw_only=True):
    """All that decides a folder's content. A rerun follows the stored plan."""

    format_version: int = FORMAT_VERSION
    id: str = ""  # a digest of the rest, and a part of every shard's name
    arrowtok_version: str = __version__
    tokenizer: TokenizerChoice
    tokenizer_hash: str
    tokenizer_identity: Identity | None = None
    format: str
    format_settings: dict[str, Any]
    options: dict[str, Any]  # an option that a later release adds must be null or false by default
    columns: dict[str, str]
    inputs: list[Input]
    task_bytes: int
    tasks: list[Task]
    eos_token_id: int | None = None
    rules: int = 1
    input_counts: dict[str, int] = {}
    earlier: list[EarlierPlan] = []
    sources: list[Share] = []  # only in a mixture
    origin_files: list[OriginRange] = []  # only in a mixture

    @property
    def ids(self) -> set[str]:
        """The ids that the folder's shards may have: this plan's, and those before appends."""
        return {self.id, *(earlier.id for earlier in self.earlier)}

    @property
    def latest_tasks(self) -> range:
        """The numbers of the tasks that the last append added, or of all if there was none."""
        return range(self.earlier[-1].tasks if self.earlier else 0, len(self.tasks))

    @property
    def settings(self) -> dict[str, Any]:
        return {"format": self.format} | self.format_settings | self.options

    def shard_stem(self, task: int, part: int) -> str:
        """A shard's name without its suffix. Names sort in the order of the rows."""
        digits = max(len(str(len(self.tasks))), 5)
        id = next((earlier.id for earlier in self.earlier if task < earlier.tasks), self.id)
        return f"part-{task:0{digits}}-{part:05}-{id}"

    def before_last_append(self) -> Self:
        *earlier, last = self.earlier
        was_first = self.format_version == APPENDED_VERSION and not earlier
        return replace(
            self,
            format_version=FIRST_VERSION if was_first else self.format_version,
            id=last.id,
            earlier=earlier,
            inputs=self.inputs[: last.inputs],
            tasks=self.tasks[: last.tasks],
            input_counts=last.input_counts,
            columns=last.columns or self.columns,
        )

    def is_outdated(self, finished: Sequence[list["Shard"]]) -> bool:
        """Whether an earlier release began the folder, and may have given other rows.

        `finished` has the shards of each task that has any.
        """
        if self.rules == RULES:
            return False
        if self.sources:  # earlier releases drew a mixture's rows in another way
            return True
        if not finished:
            return False
        formats = {
            self.options.get("input_format") or detect_by_name(file.name) for file in self.inputs
        }
        counts = sum_shards(itertools.chain(*finished)).counts
        return bool(
            self.options.get("chat")
            or (counts["null_rows"] and not formats <= {"parquet", "arrow"})  # perhaps with no key
            or counts["rows_within_quotes"] + counts["rows_like_header"]
            # The rest of a task is found by counting its rows.
            or (formats & {"csv", "tsv"} and not all(shards[-1].is_last for shards in finished))
        )

    def record(self) -> Record:
        """The metadata that each of the folder's shards carries."""
        fields = {name: getattr(self, name) for name in Record.__struct_fields__}
        return replace(Record(**fields), format_version=metadata.FORMAT_VERSION)

    def with_id(self) -> Self:
        """A copy whose id is the digest of all that decides its shards."""
        inputs = [file.identity for file in self.inputs]
        # A shard that was finished without a failure is the one that skipping would give.
        settings = self.settings | {"on_error": self.options["on_error"] == "null"}
        deciding = self.tokenizer_hash, settings, self.columns, inputs, self.tasks
        digest = hashlib.sha256(msgspec.json.encode(deciding, order="deterministic"))
        return replace(self, id=digest.hexdigest()[:PLAN_ID_DIGITS])

    def relaxed_for(self, new: "Plan") -> Self:
        """A copy with the new plan's rules for bad rows, if no shard can have met such a row."""
        if self.options.get("on_error") != "fail":
            return self
        rules = {name: value for name, value in new.options.items() if name in BAD_ROW_OPTIONS}
        return replace(self, options=self.options | rules)


class StoredFile(msgspec.Struct, frozen=True, omit_defaults=True):
    """A file of the folder, with its checksums."""

    name: str  # relative to the folder
    size: int
    sha256: str | None = None  # only before version 3
    xxh3: str | None = None  # 0.1.0 did not record it

    def __post_init__(self) -> None:
        if self.sha256 is None and self.xxh3 is None:
            raise ValueError(f"{self.name!r:.100} has no checksum")

    def choose_checksum(self, is_quick: bool) -> tuple[Any, str | None]:
        """Returns a new hash object, and the digest that the file must give it."""
        if self.sha256 is None or (is_quick and self.xxh3):
            return xxhash.xxh3_64(), self.xxh3
        return hashlib.sha256(), self.sha256


class Shard(msgspec.Struct, frozen=True, kw_only=True):
    """The record of a finished shard. A task gives one or more shards, numbered by `part`."""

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


class Manifest(Plan[Input], frozen=True, kw_only=True):
    """The plan of a finished folder, with its shards and their totals."""

    rows: int
    tokens: int
    rows_in: int
    rows_rejected: int
    counts: dict[str, int | float]
    shards: list[Shard]

    @classmethod
    def of(cls, plan: Plan[Input], shards: list[Shard]) -> Self:
        totals = sum_shards(shards)
        return cls(
            **{name: getattr(plan, name) for name in Plan.__struct_fields__},
            rows=totals.rows_written,
            tokens=sum(shard.tokens for shard in shards),
            rows_in=totals.rows,
            rows_rejected=totals.rows_rejected,
            counts=plan.input_counts | totals.figures(plan.options),
            shards=shards,
        )


def sum_shards(shards: Iterable[Shard]) -> Totals:
    """Adds up the figures in the records of shards."""
    totals = Totals()
    for shard in shards:
        amounts = shard.rows_in, shard.rows, shard.text_bytes, shard.tokens_in
        totals.add(Totals(*amounts, Counter(shard.counts), shard.rows_rejected))
    return totals


def fingerprint_files(entries: Sequence[FileEntry]) -> list[InputFile]:
    """Fingerprints the input files.

    Local files are read whole, in order, as long as they fit into CHECKED_BYTES. So is a file
    whose store gives no ETag or time of change.
    """
    budget, whole = CHECKED_BYTES, set()
    for entry in entries:
        if entry.location.is_local and entry.size <= budget:
            whole.add(entry)
            budget -= entry.size
    is_brief = all(entry.location.is_local and entry.size <= BLOCK_BYTES for entry in entries)
    files = map_concurrently(lambda entry: _fingerprint(entry, entry in whole), entries, is_brief)
    early_checksums.stop()  # whatever is left is no input
    return files


def match_fingerprints(
    entries: Sequence[FileEntry], files: list[InputFile], stored: list[InputFile]
) -> list[InputFile]:
    """Gives each file that equals a stored input the stored fingerprint, which may be weaker."""
    by_ends: dict[tuple[int, str], list[InputFile]] = {}
    for old in stored:
        by_ends.setdefault(old.identity[:2], []).append(old)

    def match(entry: FileEntry, file: InputFile, at_same_index: InputFile | None) -> InputFile:
        candidates = by_ends.get(file.identity[:2], [])
        # Two copies of one file may have been recorded in different ways.
        candidates = sorted(candidates, key=lambda old: old is not at_same_index)
        if not file.checksum and any(old.checksum for old in candidates):
            file = _fingerprint(entry, is_whole=True)
        revisions = None, entry.state and entry.state.revision
        for old in candidates:
            if old.checksum == file.checksum if old.checksum else old.revision in revisions:
                return replace(old, name=file.name)
        return file

    return list(map(match, entries, files, itertools.chain(stored, itertools.repeat(None))))


def _fingerprint(entry: FileEntry, is_whole: bool) -> InputFile:
    def of_content(content: bytes) -> InputFile:
        checksum = xxhash.xxh3_64_hexdigest(content)
        return InputFile(entry.name, len(content), checksum, checksum)

    if entry.location.is_local and entry.size <= 2 * END_BYTES:
        with suppress(OSError):
            if len(content := entry.location.read_start(entry.size + 1)) == entry.size:
                return of_content(content)
    with storage_errors(f"read {entry}"), entry.open() as file:
        if (size := file.size()) <= 2 * END_BYTES:
            return of_content(file.read())
        ends = file.read_at(END_BYTES, 0) + file.read_at(END_BYTES, size - END_BYTES)
        of_ends = xxhash.xxh3_64_hexdigest(ends)
        if not is_whole and entry.state and entry.state.revision:
            return InputFile(entry.name, size, of_ends, revision=entry.state.revision)
        if not (checksum := entry.state and early_checksums.take((entry.inode, *entry.state))):
            file.seek(0)
            checksum = early_checksums.compute_checksum(file, memoryview(bytearray(BLOCK_BYTES)))
        return InputFile(entry.name, size, of_ends, checksum)
