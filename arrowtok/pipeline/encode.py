"""Encoding and counting files, from the keywords to the summary."""

import dataclasses
import functools
import os
import re
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import msgspec
import numpy as np

from arrowtok.core import load
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.declaration import documented
from arrowtok.core.options.groups import ChunkFileOptions, FileOptions, Options, SourceOptions
from arrowtok.core.options.values import (
    DEFAULTS,
    has_labels,
    padding_strategy,
    parse_options,
    required_columns,
    select,
)
from arrowtok.core.vocabulary import Vocabulary
from arrowtok.engine.table_cache import parsing_once
from arrowtok.errors import InputError, InputTypeError
from arrowtok.io import formats
from arrowtok.io.filesystem.location import Location, is_url
from arrowtok.io.inputs.corpus import ANYTHING, TEXT, WORDS, Inputs, Name, Names
from arrowtok.kernels.arrays import Int64s
from arrowtok.pipeline import row_hashes
from arrowtok.pipeline.conversions import Chunking, Counting, Encoding, Labelling
from arrowtok.pipeline.dry_run import preview
from arrowtok.pipeline.outputs import Output, SingleFile
from arrowtok.pipeline.run import Run
from arrowtok.pipeline.workers import Assignment, spread
from arrowtok.shards.metadata import TokenizerChoice
from arrowtok.shards.summary import Preview, Report, Summary, Totals, progress_bar
from arrowtok.shards.writer import Shards
from arrowtok.transforms.chat.options import (
    MESSAGES,
    SHAREGPT_COLUMN,
    USUAL_COLUMNS,
    dated,
    options_of,
)
from arrowtok.util.logging import inform, warn

if TYPE_CHECKING:
    from arrowtok.pipeline.filters import Filter

_ENDS_A_TEXT = re.compile(
    r"end.?of.?(text|sentence|doc)|^</s>$|^\W+eos(_token)?\W+$", re.IGNORECASE
)


@documented(FileOptions, formats.CHOICES)
def encode_files(
    inputs: Names, output: Name, tokenizer: Any = None, **options: Unpack[FileOptions]
) -> Summary | Preview:
    """Encodes files, folders, globs or URLs into one .parquet file, or into a folder of shards.

    Called again with the same arguments, it finishes a folder that an earlier call began.
    `tokenizer` is anything that `arrowtok.load` takes. A dry run gives a Preview.
    """
    checked = checked_options(options)
    target = output_at(output, checked)
    if has_labels(checked) and not checked["template_date"] and isinstance(target, Shards):
        checked = checked | {"template_date": target.first_date()}
    is_file = isinstance(target, SingleFile)
    files, filter = _filtered(
        inputs,
        checked,
        _excluded(target),
        removed=checked["remove_columns"],
        trusts_parquet=is_file,
    )
    target.check(files.entries)
    run = _run(Encoding, files, tokenizer, checked, filter)
    if isinstance(target, Shards) and target.is_begun():  # and so its end token is chosen
        run = target.continuing(run)
    elif checked["append_eos"] and checked["eos_token"] is None and not has_labels(checked):
        _require_end_of_text(run.conversion.encoder, checked)
    return preview(run, files, target) if checked["dry_run"] else execute(run, target)


def chunk_files(
    inputs: Names, output: Name, tokenizer: Any = None, progress: bool = False, **options: Any
) -> Summary:
    checked = parse_options(ChunkFileOptions, options) | {"progress": progress}
    target = output_at(output, checked)
    files = _listed(inputs, checked, _excluded(target), removed=checked["remove_columns"])
    target.check(files.entries)
    return execute(_run(Chunking, files, tokenizer, checked), target)


def _excluded(target: SingleFile | Shards) -> Location | None:
    return None if isinstance(target, SingleFile) and not target.is_ours() else target.location


def count_files(inputs: Names, tokenizer: Any = None, **options: Any) -> Summary:
    checked = checked_options(options)
    files, filter = _filtered(inputs, checked, None, passing=False)
    return execute(_run(Counting, files, tokenizer, checked, filter), Output())


def execute(run: Run, output: Output) -> Summary:
    """A whole run over the listed inputs, whether it encodes, decodes or counts."""
    started = time.perf_counter()
    # Plan the tasks, and leave out those that an earlier run finished.
    with output.claimed(run) as tasks:
        size = sum(task.size for task in tasks.values())
        rows = run.inputs.rows if size == run.inputs.size else None
        with progress_bar(rows, size, run.options["progress"]) as report:
            # Each task, on a worker: read, convert, write, record.
            totals = spread(functools.partial(_do_task, output), run, tasks, report)
    # Add up the records, and write the manifest.
    summary = output.finish(run, totals)
    if summary.rows_rejected:
        listed = f"; they are listed in {summary.rejected}" if summary.rejected else ""
        warn(f"{summary.rows_rejected:,} of {summary.rows_in:,} rows were rejected{listed}")
    if unlabeled := summary.counts.get("rows_without_labels"):
        warn(f"{unlabeled:,} of {summary.rows_in:,} rows have nothing to learn")
    return msgspec.structs.replace(
        summary,
        counts=dict(run.inputs.counts) | summary.counts,
        seconds=time.perf_counter() - started,
        eos_token_id=run.record.eos_token_id,
    )


def _do_task(output: Output, run: Run, report: Report, assignment: Assignment) -> Totals:
    run = run.with_options(n_jobs=assignment.n_jobs, backend=assignment.backend)
    with run.rows(assignment.task) as rows:
        return output.write(run, assignment.number, rows, report)


def checked_options(keywords: Any) -> Options:
    """Needs no file and no tokenizer, so it can come first."""
    options = options_of(FileOptions, keywords)
    is_padded = padding_strategy(options) != "do_not_pad"
    require_fitting_output(
        options, options["append_eos"] and not (has_labels(options) or is_padded)
    )
    return options


def require_fitting_output(options: Options, ends_in_eos: bool) -> None:
    """`ends_in_eos` says so of every row, before any packing."""
    format, pack, dtype = options["format"], options["pack"], options["dtype"]
    types, is_padded = (
        formats.writer_class(format).id_types,
        padding_strategy(options) != "do_not_pad",
    )
    faults = {
        "padding to the longest row would depend on how files are read; "
        "pass padding='max_length' and max_length=...": padding_strategy(options) == "longest",
        "pack_strategy=... needs pack=...": options["pack_strategy"] and not pack,
        "pack=... fills rows with text, so it cannot go with padding=...": pack and is_padded,
        "dtype=... and ids_only=True need a trainer's format, such as format=bin": (
            (dtype or options["ids_only"]) and not types
        ),
        "llmc_header=True and eos_first=True need format=bin": (
            (options["llmc_header"] or options["eos_first"]) and format != "bin"
        ),
        f"format={format} takes a dtype=... of {' or '.join(types)}, not {dtype!r}": (
            dtype and dtype not in types
        ),
        "llm.c's header allows dtype=uint16 or dtype=uint32": (
            options["llmc_header"] and dtype == "int32"
        ),
        "eos_first=True needs append_eos=True, and rows that are neither packed nor padded": (
            options["eos_first"] and (pack or not ends_in_eos)
        ),
        "pack=... and a trainer's format take neither output_column=... nor target_column=...": (
            (options["output_column"] or options["target_column"]) and (pack or types)
        ),
        "keep_text=True has no place beside pack=... or a trainer's format": (
            options["keep_text"] and (pack or types)
        ),
    }
    for message in filter(faults.get, faults):
        raise InputError(message)


def located(output: Name) -> tuple[str, Location]:
    """With its name for messages: as it was given, but without credentials."""
    if not isinstance(output, str | os.PathLike):
        raise InputTypeError(f"the output must be a path or a URL, not {output!r:.60}")
    if not os.fspath(output):
        raise InputError("the output's name is empty; name a folder or a .parquet file")
    location = Location.of(output)
    return str(location if is_url(output) else Path(output)), location


def output_at(output: Name, options: Options) -> SingleFile | Shards:
    name, location = located(output)
    is_file = location.name.lower().endswith(".parquet")
    return SingleFile(name, location, options) if is_file else Shards(name, location, options)


def chosen(tokenizer: Any, options: Options) -> tuple[Encoder, TokenizerChoice]:
    """With the way that it was named, for the output to record."""
    if tokenizer is None:
        tokenizer = load.DEFAULT_TOKENIZER
        inform(f"using {tokenizer}; choose another tokenizer with --tokenizer")
    encoder = load.encoder_for(tokenizer, **select(options, SourceOptions))
    name = os.fspath(tokenizer) if isinstance(tokenizer, str | os.PathLike) else encoder.source.name
    return encoder, TokenizerChoice(
        name, options["revision"], options["pattern"], options["subfolder"]
    )


def _listed(names: Names, options: Options, exclude: Location | None, **selection: Any) -> Inputs:
    usual = USUAL_COLUMNS if has_labels(options) else {}
    inputs = Inputs(names, usual | required_columns(options), options, exclude, **selection)
    if options["messages_column"] == MESSAGES and not inputs.has("messages_column"):
        inputs.select(usual | required_columns(options) | {"messages_column": SHAREGPT_COLUMN})
        if inputs.has("messages_column"):
            return inputs
        inputs.select(usual | required_columns(options))
    for option in required_columns(options):
        is_split = options["is_split_into_words"] and option != "target_column"
        content = WORDS if is_split else TEXT
        inputs.require(
            option, ANYTHING if has_labels(options) else content
        )  # chat looks for itself
    return inputs


def _filtered(
    names: Names, options: Options, output: Location | None, **selection: Any
) -> tuple[Inputs, "Filter | None"]:
    if not options["where"] and options["exclude"] is None:
        return _listed(names, options, output, **selection), None
    from arrowtok.pipeline.filters import Condition, Filter  # pyarrow.compute is slow to import

    filter = Filter(tuple(map(Condition.of, options["where"])), *_excluded_keys(options["exclude"]))
    inputs = _listed(names, options, output, filtered=filter.columns, **selection)
    for name in filter.columns:
        inputs.require("exclude" if name == filter.key_column else "where", ANYTHING, name)
    own = (name for name in filter.columns if name not in required_columns(options).values())
    return inputs, dataclasses.replace(filter, nested=tuple(n for n in own if inputs.is_nested(n)))


def _excluded_keys(file: Name | None) -> tuple[str | None, Int64s]:
    """The name of the file's one column, and the hashes of its values in order."""
    if file is None:
        return None, row_hashes.joined([])
    keys, hashes = Inputs(file, {}, (DEFAULTS | {"scan_bytes": sys.maxsize})), []
    if len(names := keys.schema.names) > 1:
        raise InputError(
            f"exclude=... takes a file with one column, and {keys.entries[0]} has {len(names)}: "
            f"{', '.join(map(repr, names)):.200}; save the key alone"
        )
    for batch in keys.batches() if names else ():
        for _, rejection in batch.unreadable:
            raise InputError(f"{rejection}; correct the file of exclude=...")
        hashes.append(row_hashes.of_keys(batch.table.column(0), names[0]))
    distinct = np.unique(row_hashes.joined(hashes))
    return next(iter(names), None), distinct[distinct != 0]


@parsing_once()
def _run(
    for_text: type[Encoding],
    inputs: Inputs,
    tokenizer: Any,
    options: Options,
    filter: "Filter | None" = None,
) -> Run:
    encoder, choice = chosen(tokenizer, options)
    kind, options = (Labelling, dated(options)) if has_labels(options) else (for_text, options)
    return Run.of(inputs, kind(encoder, options, inputs.schema, filter=filter), choice)


def ends_of_text(vocabulary: Vocabulary) -> list[str]:
    return [token for token in vocabulary.special_tokens if _ENDS_A_TEXT.search(token)]


def _require_end_of_text(encoder: Encoder, options: Options) -> None:
    """An instruct model's EOS ends a turn, and its base model ended documents with another."""
    vocabulary = Vocabulary.of(encoder.source)
    token = vocabulary.token(encoder.eos_id(options))
    others = ends_of_text(vocabulary)
    if others and token not in others:
        choices = " or ".join(f"eos_token={other!r}" for other in others)
        raise InputError(
            f"the tokenizer's EOS, {token!r}, ends the turns of a chat; to end documents as in "
            f"pre-training, pass {choices}, or else eos_token={token!r}"
        )
