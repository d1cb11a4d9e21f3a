"""`arrowtok.mix`: opens the sources, selects the rows, and hands them to an ordinary Run."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from arrowtok.core.columns.results import MAX_ITEMS
from arrowtok.core.columns.tables import IDS, count_table_ids
from arrowtok.core.options.declaration import document_options
from arrowtok.core.options.groups import MixFileOptions, MixOptions, Options
from arrowtok.core.options.values import parse_options, select, updated
from arrowtok.errors import InputError
from arrowtok.io import formats
from arrowtok.io.filesystem.errors import quoted
from arrowtok.io.inputs.corpus import Name
from arrowtok.pipeline.conversions import Conversion, Converted
from arrowtok.pipeline.dry_run import estimate_bytes_per_token, preview_first_row
from arrowtok.pipeline.encode import open_output
from arrowtok.pipeline.mix import documents, selection, sources, stages
from arrowtok.pipeline.mix.mapped import MappedRows
from arrowtok.pipeline.mix.mixture import Mixture
from arrowtok.pipeline.mix.partition import partition_rows
from arrowtok.pipeline.mix.record import describe_rows, resolve_tokenizer
from arrowtok.pipeline.mix.seeds import derive_seed
from arrowtok.pipeline.mix.selection import Selection
from arrowtok.pipeline.mix.spool import open_spool
from arrowtok.pipeline.outputs.base import StoredOutput
from arrowtok.pipeline.prepare import check_output_options, prepare_run
from arrowtok.pipeline.run import Run, execute
from arrowtok.shards.reader import StoredIds
from arrowtok.shards.summary import Preview, Summary, Totals
from arrowtok.transforms.packing.report import count_trained_tokens
from arrowtok.transforms.packing.tables import SEQ_LENGTHS
from arrowtok.util.messages import option

UINT16_IDS = 1 << 16


@dataclass(frozen=True)
class Copying(Conversion):
    """Passes on rows that are ids already."""

    id_limit: int

    @property
    def columns(self) -> list[str]:
        return [IDS, *(name for name in self.schema.names if name in sources.TOKEN_COLUMNS)]

    @property
    def vocab_size(self) -> int:
        return self.id_limit

    def new_fields(self, empty: pa.Table) -> list[pa.Field]:
        return list(empty.schema)

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        counts = +Counter(tokens_learned=count_trained_tokens(table))
        return Converted(table, Totals(len(table), tokens=count_table_ids(table), counts=counts))


MixRun = Run[Mixture, Copying]


@document_options(MixFileOptions, formats.CHOICES)
def mix(
    inputs: Any,
    output: Name,
    weights: Sequence[float] | Mapping[str, float] | None = None,
    tokens: int | str | None = None,
    *,
    tokenizer: Any = None,
    **options: Any,
) -> Summary | Preview:
    """Shuffles the rows of finished outputs, tokenized datasets or tables into even shards.

    With neither `weights` nor `tokens` it takes every row once. Called again with the same
    arguments, it finishes a folder that an earlier call began. `tokenizer` names the tokenizer of
    inputs that record none.
    """
    parsed = _parse_options({**options, "weights": weights, "tokens": tokens})
    names = output, parsed["holdout_output"]
    targets = [open_output(name, parsed) for name in names if name is not None]
    with open_spool(targets[0], parsed) as spool:
        stored = sources.open_sources(inputs, spool, tokenizer)
        after = sources.open_sources(parsed["after"], spool) if parsed["after"] else []
        _require_no_overlap([*stored, *after], targets, spool)
        parsed = parsed | {"weights": sources.order_weights(stored, parsed["weights"])}
        runs = _prepare_runs(stored, after, tokenizer, spool, parsed)
        pairs = list(zip(runs, targets, strict=True))
        for run, target in pairs:
            if not run.inputs.rows:
                raise InputError(
                    f"{quoted(target.name)} would get no rows; give more inputs, or ask for more"
                )
        if parsed["dry_run"]:
            previews = map(_preview, runs, targets)
            return replace(next(previews), holdout=next(previews, None))
        for run, target in pairs:
            target.count_tasks(run)  # so that neither is written if the other is refused
        holdout = _execute(*pairs[1]) if parsed["holdout"] else None
        summary = _execute(*pairs[0])
    if holdout:
        return replace(summary, holdout=holdout, seconds=summary.seconds + holdout.seconds)
    return summary


def _parse_options(keywords: dict[str, Any]) -> Options:
    options = parse_options(MixFileOptions, keywords)
    if (options["holdout"] is None) != (options["holdout_output"] is None):
        raise InputError(
            f"{option('holdout')} and {option('holdout_output')} go together; pass both"
        )
    if options["holdout_by"] is not None and not options["holdout"]:
        raise InputError(f"{option('holdout_by')} needs {option('holdout')}")
    holdout_by = (options["holdout_by"] or IDS) if options["holdout"] else None
    backend = options["backend"].replace("auto", "threads")
    return updated(options, {"holdout_by": holdout_by, "backend": backend})


def _require_no_overlap(stored: list[StoredIds], targets: list[StoredOutput], spool: Path) -> None:
    """Raises if an output lies within an input or the other output, or contains one."""
    outputs = [(f"{target.location.resolved()}/", target.name) for target in targets]
    inputs = [
        (f"{location.resolved()}/", source.name)
        for source in stored
        if Path(source.location.address).parent != spool  # the spooled copy of a table
        for location in (source.location, *(part.file.location for part in source.parts))
    ]
    for index, (path, name) in enumerate(outputs):
        for other_path, other_name in [*inputs, *outputs[:index]]:
            if path.startswith(other_path) or other_path.startswith(path):
                raise InputError(f"the output {name!r} and {other_name!r} overlap; choose another")
    for target in targets:
        target.check_writable([])


def _prepare_runs(
    stored: list[StoredIds], after: list[StoredIds], tokenizer: Any, spool: Path, options: Options
) -> list[MixRun]:
    """Selects the rows, and returns the run of the output and then that of any holdout."""
    record, encoder = resolve_tokenizer(stored, after, tokenizer)
    schema = sources.common_schema(stored, options)
    _check_packing(stored, schema, options)
    for source in () if options["dry_run"] else [*stored, *after]:
        source.verify_checksums()

    holds_only_ids = bool(formats.writer_class(options["format"]).id_types)
    others = [] if holds_only_ids else [name for name in schema.names if name != IDS]
    if options["pack"]:
        others = [name for name in others if name in sources.TOKEN_COLUMNS]
    earlier_holdouts = stages.holdout_rules(after)
    keys = [options["holdout_by"] or IDS, *(rule.column for rule in earlier_holdouts)]
    read = list(dict.fromkeys([*others, *documents.columns_to_read(keys)]))
    rows = MappedRows(stored, sources.make_mappable(stored, read, spool, options))
    is_uint16 = all(
        s.manifest and s.manifest.format_settings.get("dtype") == "uint16" for s in stored
    )
    limit = encoder.engine.vocab_size if encoder else UINT16_IDS if is_uint16 else 0
    largest = rows.largest_id(limit or MAX_ITEMS, trusts_records=bool(limit))
    limit = limit or largest + 1

    record = describe_rows(record, rows, encoder, options)
    check_output_options(options, ends_in_eos=record.options["append_eos"])
    checksums = [source.checksum() for source in stored]
    partition = partition_rows(rows, checksums, after, encoder, options)

    def prepare(selected: Selection, options: Options, facts: dict[str, Any]) -> MixRun:
        fields = pa.schema(map(schema.field, [*others, IDS]))
        stays_uint16 = is_uint16 and holds_only_ids and not options["pack"]
        shard_tokens = int(options["shard_tokens"] or 0)
        mixture = Mixture(rows, checksums, selected, fields, shard_tokens, stays_uint16)
        settings = select(options, MixOptions)
        del settings["holdout_output"], settings["after"]
        run_record = replace(record, options=record.options | facts | settings)
        run = prepare_run(mixture, Copying(encoder, options, schema, limit), run_record)
        if run.packing and options["shuffle"]:
            seed = derive_seed(options["seed"], "packed rows")
            return dataclasses.replace(run, packing=dataclasses.replace(run.packing, seed=seed))
        return run

    holdout = []
    if options["holdout"]:
        fixed = _holdout_options(options)
        selected = selection.select_holdout(rows, partition, fixed)
        holdout = [prepare(selected, fixed, {"is_holdout": True})]
    facts: dict[str, Any] = {"is_holdout": False}
    if after:
        facts["after"] = sorted(stage.checksum()[:16] for stage in after)
        facts["earlier_holdouts"] = earlier_holdouts
    return [prepare(selection.select_training(rows, partition, options), options, facts), *holdout]


def _check_packing(stored: list[StoredIds], schema: pa.Schema, options: MixFileOptions) -> None:
    """Refuses packed sources where the output would pack them again, or lose their boundaries."""
    if options["pack"] and SEQ_LENGTHS in schema.names:
        raise InputError(f"the inputs are packed already; mix them without {option('pack')}")
    if formats.writer_class(options["format"]).indexes_documents:
        for source in stored:
            if source.is_packed:
                raise InputError(
                    f"{source} is packed, and {option('format', options['format'])} would take "
                    "each row for one document; mix the rows from before packing"
                )


def _holdout_options(options: Options) -> Options:
    """Resets all that a later stage may change, so that the stages can share one holdout."""
    is_taken = tuple(float(weight > 0) for weight in sources.weights_of(options))
    weights = None if all(is_taken) else is_taken
    return options | {"weights": weights, "tokens": None, "max_epochs": None, "seed": 0}


def _execute(run: MixRun, target: StoredOutput) -> Summary:
    summary = execute(run, target)
    shares = summary.sources or run.inputs.selection.shares
    tokens = summary.tokens if run.options["shard"] else sum(share.tokens for share in shares)
    return replace(summary, sources=shares, tokens=tokens)


def _preview(run: MixRun, target: StoredOutput) -> Preview:
    (tasks, tasks_done), shares = target.count_tasks(run), run.inputs.selection.shares
    ids, tokens = preview_first_row(run)
    return Preview(
        output=target.name,
        inputs=len(shares),
        input_bytes=0,
        rows_in=run.inputs.rows,
        tasks=tasks,
        tasks_done=tasks_done,
        columns=run.columns,
        first_ids=ids,
        first_tokens=tokens,
        estimated_tokens=sum(share.tokens for share in shares),
        estimated_bytes=round(run.inputs.size * estimate_bytes_per_token(run)),
        sources=shares,
    )
