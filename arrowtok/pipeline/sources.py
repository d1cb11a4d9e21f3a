"""Where a run's rows come from, and the listing of its input files."""

import dataclasses
import sys
from collections import Counter
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from arrowtok.core.options.groups import Options
from arrowtok.core.options.values import DEFAULTS, has_labels, required_columns
from arrowtok.errors import InputError
from arrowtok.io.filesystem.location import Location
from arrowtok.io.formats.interfaces import Batch
from arrowtok.io.inputs.corpus import ANYTHING, TEXT, WORDS, Inputs, Name, Names
from arrowtok.io.tasks import Task
from arrowtok.kernels.arrays import Int64s
from arrowtok.pipeline import row_hashes
from arrowtok.shards.manifest import InputFile, Plan, fingerprint_files, match_fingerprints
from arrowtok.shards.origins import Origins
from arrowtok.transforms.chat.options import MESSAGES_COLUMN, OPTIONAL_COLUMNS, SHAREGPT_COLUMN
from arrowtok.util.messages import option

if TYPE_CHECKING:
    from arrowtok.pipeline.filters import Filter


class RowSource(Protocol):
    """The rows that a run reads: those of files, or those of a mixture of finished outputs."""

    can_skip_rows: ClassVar[bool]  # its command takes on_error
    is_in_input_order: ClassVar[bool]  # so a row's number is its origin
    is_one_shard_per_task: ClassVar[bool]  # its tasks are sized as the shards should be

    @property
    def size(self) -> int:
        """The amount of work, in the unit of its tasks' sizes."""

    @property
    def rows(self) -> int | None:
        """The number of rows, if it is known before they are read."""

    @property
    def counts(self) -> Counter[str]:
        """Figures for the summary that belong to no task, such as skipped files."""

    def plan(self, task_bytes: int) -> list[Task]:
        """Divides the rows into tasks."""

    def single_task(self) -> Task:
        """One task that covers all the rows."""

    def batches(self, task: Task, added_row_bytes: int) -> Generator[Batch, None, None]:
        """Yields the rows of a task."""

    def require_unchanged(self, task: Task) -> None:
        """Raises if what a task reads has changed since the run began."""

    def origins(self, numbers: Int64s, first: int) -> Origins:
        """The origins to store for these row numbers, in a shard that starts at row `first`."""

    def plan_fields(self) -> dict[str, Any]:
        """The fields of a Plan that describe the inputs."""

    def match_inputs(self, plan: Plan, stored: Plan) -> list[Any]:
        """The inputs of `plan`, with the fingerprints that `stored` has for the same content."""


class FileSource(Inputs):
    """Input files as the rows of a run."""

    can_skip_rows: ClassVar[bool] = True
    is_in_input_order: ClassVar[bool] = True
    is_one_shard_per_task: ClassVar[bool] = False

    def origins(self, numbers: Int64s, first: int) -> Origins:
        return Origins(numbers - first)

    def plan_fields(self) -> dict[str, Any]:
        return {"inputs": fingerprint_files(self.entries)}

    def match_inputs(self, plan: Plan, stored: Plan) -> list[InputFile]:
        return match_fingerprints(self.entries, plan.inputs, stored.inputs)


def list_inputs(
    names: Names, options: Options, output: Location | None = None, **selection: Any
) -> tuple[FileSource, "Filter | None"]:
    """Lists the input files, checks their columns, and builds the filter of `where` and `exclude`.

    Files within `output` are not inputs. Other keywords are fields of a Selection.
    """
    if not options["where"] and options["exclude"] is None:
        return _list_files(names, options, output, **selection), None
    from arrowtok.pipeline.filters import Condition, Filter  # pyarrow.compute is slow to import

    conditions = tuple(map(Condition.parse, options["where"]))
    filter = Filter(conditions, *_read_excluded_keys(options["exclude"]))
    inputs = _list_files(names, options, output, filtered=filter.columns, **selection)
    for name in filter.columns:
        inputs.require("exclude" if name == filter.key_column else "where", ANYTHING, name)
    filter_only = [n for n in filter.columns if n not in required_columns(options).values()]
    nested = tuple(name for name in filter_only if inputs.is_nested(name))
    return inputs, dataclasses.replace(filter, nested=nested)


def _list_files(
    names: Names, options: Options, output: Location | None, **selection: Any
) -> FileSource:
    wanted = (OPTIONAL_COLUMNS if has_labels(options) else {}) | required_columns(options)
    inputs = FileSource(names, wanted, options, output, **selection)
    if options["messages_column"] == MESSAGES_COLUMN and not inputs.has("messages_column"):
        inputs.select(wanted | {"messages_column": SHAREGPT_COLUMN})
        if inputs.has("messages_column"):
            return inputs
        inputs.select(wanted)
    for option_name in required_columns(options):
        if has_labels(options):  # the chat transform checks its own types
            inputs.require(option_name, ANYTHING)
        elif options["is_split_into_words"] and option_name != "target_column":
            inputs.require(option_name, WORDS)
        else:
            inputs.require(option_name, TEXT)
    return inputs


def _read_excluded_keys(file: Name | None) -> tuple[str | None, Int64s]:
    """Reads the file of `exclude`: the name of its one column, and its values' sorted hashes."""
    if file is None:
        return None, row_hashes.concat([])
    keys, hashes = Inputs(file, {}, DEFAULTS | {"scan_bytes": sys.maxsize}), []
    if len(names := keys.schema.names) > 1:
        raise InputError(
            f"{option('exclude')} takes a file with one column, and {keys.entries[0]} has "
            f"{len(names)}: {', '.join(map(repr, names)):.200}; save the key alone"
        )
    for batch in keys.batches() if names else ():
        if batch.unreadable:
            raise InputError(f"{batch.unreadable[0][1]}; correct the file of {option('exclude')}")
        hashes.append(row_hashes.hash_keys(batch.table.column(0), names[0]))
    distinct = np.unique(row_hashes.concat(hashes))
    return next(iter(names), None), distinct[distinct != 0]
