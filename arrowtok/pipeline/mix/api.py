"""`arrowtok.mix`: open the sources, choose the rows, and hand them to an ordinary Run."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from arrowtok.core import load
from arrowtok.core.columns.results import MAX_ITEMS
from arrowtok.core.columns.tables import IDS, stored_ids
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.declaration import documented
from arrowtok.core.options.groups import MixFileOptions, MixOptions, Options
from arrowtok.core.options.values import parse_options, select
from arrowtok.errors import InputError
from arrowtok.io import formats
from arrowtok.io.filesystem.errors import quoted
from arrowtok.io.inputs.corpus import Name
from arrowtok.pipeline.conversions import Conversion, Converted
from arrowtok.pipeline.dry_run import first_row, size_per_token
from arrowtok.pipeline.encode import execute, output_at, require_fitting_output
from arrowtok.pipeline.mix import documents, endings, pools, selection, sources, stages
from arrowtok.pipeline.mix.mapped import Mapped
from arrowtok.pipeline.mix.mixture import Mixture
from arrowtok.pipeline.mix.seeds import seed_of
from arrowtok.pipeline.mix.selection import Selection
from arrowtok.pipeline.mix.spool import spool_for
from arrowtok.pipeline.outputs import SingleFile
from arrowtok.pipeline.run import Run
from arrowtok.shards.metadata import Record, TokenizerChoice
from arrowtok.shards.reader import Stored
from arrowtok.shards.summary import Preview, Summary, Totals
from arrowtok.shards.tokenizer_hash import identity_of
from arrowtok.shards.writer import Shards
from arrowtok.transforms.packing.report import labels_learned
from arrowtok.transforms.packing.tables import SEQ_LENGTHS

NARROW_IDS = 1 << 16


@dataclass(frozen=True)
class Copying(Conversion):
    """The rows are ids already."""

    encoder: Encoder | None  # type: ignore[assignment]
    agreed: Record
    id_limit: int

    @property
    def columns(self) -> list[str]:
        return [IDS, *(name for name in self.schema.names if name in sources.TOKEN_COLUMNS)]

    @property
    def vocab_size(self) -> int:
        return self.id_limit

    def record(self, tokenizer: TokenizerChoice) -> Record:
        own = select(self.options, MixOptions)
        del own["holdout_output"], own["after"]
        return msgspec.structs.replace(self.agreed, options=self.agreed.options | own)

    def made(self, empty: pa.Table) -> list[pa.Field]:
        return list(empty.schema)

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        counts = +Counter(tokens_learned=labels_learned(table))
        totals = Totals(len(table), len(table), tokens=stored_ids(table), counts=counts)
        return Converted(table, totals)


@documented(MixFileOptions, formats.CHOICES)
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
    arguments, it finishes a folder that an earlier call began. `tokenizer` vouches for
    inputs that record none.
    """
    checked = _checked({**options, "weights": weights, "tokens": tokens})
    targets = [
        output_at(name, checked) for name in (output, checked["holdout_output"]) if name is not None
    ]
    with spool_for(targets[0], checked) as spool:
        stored = sources.opened(inputs, spool, tokenizer)
        after = sources.opened(list(checked["after"]), spool) if checked["after"] else []
        _require_apart([*stored, *after], targets, spool)
        checked = checked | {"weights": sources.weights_for(stored, checked["weights"])}
        runs = _runs(stored, after, tokenizer, spool, checked)
        for run, target in zip(runs, targets, strict=True):
            if not run.inputs.rows:
                raise InputError(
                    f"{quoted(target.name)} would get no rows; give more inputs, or ask for more"
                )
        if checked["dry_run"]:
            previews = map(_preview, runs, targets)
            return msgspec.structs.replace(next(previews), holdout=next(previews, None))
        for run, target in zip(runs, targets, strict=True):
            target.planned(run)  # so that neither is written if the other is refused
        *held, summary = [_executed(*each) for each in zip(runs[::-1], targets[::-1], strict=True)]
    seconds = summary.seconds + sum(each.seconds for each in held)
    return msgspec.structs.replace(summary, holdout=next(iter(held), None), seconds=seconds)


def _executed(run: Run, target: SingleFile | Shards) -> Summary:
    summary = execute(run, target)
    shares = summary.sources or run.inputs.described()["sources"]
    tokens = summary.tokens if run.options["shard"] else sum(share.tokens for share in shares)
    return msgspec.structs.replace(summary, sources=shares, tokens=tokens)


def _checked(keywords: dict[str, Any]) -> Options:
    options = parse_options(MixFileOptions, keywords)
    if (options["holdout"] is None) != (options["holdout_output"] is None):
        raise InputError("holdout=... and holdout_output=... go together; pass both")
    if options["holdout_by"] is not None and not options["holdout"]:
        raise InputError("holdout_by=... needs holdout=...")
    return options | {
        "holdout_by": (options["holdout_by"] or IDS) if options["holdout"] else None,
        "backend": options["backend"].replace("auto", "threads"),
    }


def _require_apart(stored: list[Stored], targets: list[SingleFile | Shards], spool: Path) -> None:
    outputs = [(f"{target.location.resolved()}/", target.name) for target in targets]
    inputs = [
        (f"{location.resolved()}/", source.name)
        for source in stored
        if Path(source.location.address).parent != spool  # our own copy of a table
        for location in (source.location, *(part.file.location for part in source.parts))
    ]
    for index, (place, name) in enumerate(outputs):
        for other, its_name in [*inputs, *outputs[:index]]:
            if place.startswith(other) or other.startswith(place):
                raise InputError(f"the output {name!r} and {its_name!r} overlap; choose another")
    for target in targets:
        target.check([])


def _runs(
    stored: list[Stored], after: list[Stored], tokenizer: Any, spool: Path, options: Options
) -> list[Run]:
    """That of the output, and then perhaps that of the rows that are held out."""
    recorded = [stage for stage in after if stage.tokenizer_hash]
    record = sources.agreed_record([*stored, *recorded], is_vouched=tokenizer is not None)
    schema = sources.agreed_schema(stored, options)
    if options["pack"] and SEQ_LENGTHS in schema.names:
        raise InputError("the inputs are packed already; mix them without pack=...")
    if formats.writer_class(options["format"]).indexes_documents:
        for source in (source for source in stored if source.is_packed):
            raise InputError(
                f"{source} is packed, and format={options['format']} would take each row for one "
                "document; mix the rows from before packing"
            )
    found = (
        load.remembered(tokenizer).source
        if tokenizer is not None
        else next(filter(None, (s.recorded.source() for s in stored)), None)
    )
    first = next((s for s in stored if s.tokenizer_hash), stored[0])
    if found and not (found := first.recorded.matching(found)):
        raise InputError(
            f"the inputs were encoded with {record.tokenizer.name!r}; leave out tokenizer=..."
        )
    if found and not record.tokenizer_hash:
        record = msgspec.structs.replace(
            record, tokenizer=TokenizerChoice(found.name), tokenizer_hash=found.digest
        )
    if found and not record.tokenizer_identity:
        record = msgspec.structs.replace(record, tokenizer_identity=identity_of(found))
    for source in () if options["dry_run"] else [*stored, *after]:
        source.require_whole()
    encoder = Encoder(found) if found else None

    holds_only_ids = bool(formats.writer_class(options["format"]).id_types)
    wanted = [
        n for n in schema.names if n != IDS and (n in sources.TOKEN_COLUMNS or not options["pack"])
    ]
    written = [] if holds_only_ids else wanted
    earlier_holdouts = stages.holdouts_of(after)
    keys = [options["holdout_by"] or IDS, *(rule.column for rule in earlier_holdouts)]
    read = list(dict.fromkeys([*written, *documents.wanted_columns(keys)]))
    copies = iter(sources.mappable([p.file for s in stored for p in s.parts], read, spool, options))
    rows = Mapped(stored, [[next(copies) for _ in source.parts] for source in stored])
    is_narrow = all(
        s.manifest and s.manifest.format_settings.get("dtype") == "uint16" for s in stored
    )
    limit = encoder.pipeline.vocab_size if encoder else NARROW_IDS if is_narrow else 0
    largest = rows.largest_id(limit or MAX_ITEMS, trusts_records=bool(limit))
    limit = limit or largest + 1

    record = endings.described(record, rows, encoder, options)
    require_fitting_output(options, ends_in_eos=record.options["append_eos"])
    checksums = [source.checksum() for source in stored]
    divided = pools.pools(rows, checksums, after, encoder, options)

    def run(chosen: Selection, options: Options, more: dict[str, Any]) -> Run:
        fields = pa.schema(map(schema.field, [*written, IDS]))
        stays_narrow = is_narrow and holds_only_ids and not options["pack"]
        mixture = Mixture(rows, checksums, chosen, fields, options, stays_narrow)
        own = msgspec.structs.replace(record, options=record.options | more)
        made = Run.of_rows(mixture, Copying(encoder, options, schema, own, limit), own.tokenizer)
        if made.packing and options["shuffle"]:
            seed = seed_of(options["seed"], "packed rows")
            return dataclasses.replace(made, packing=dataclasses.replace(made.packing, seed=seed))
        return made

    held = []
    if options["holdout"]:
        # Nothing that a later stage may change is a part of it, so the stages can share it.
        weights = options["weights"] and tuple(float(weight > 0) for weight in options["weights"])
        weights = None if not weights or all(weights) else weights
        fixed = options | {"weights": weights, "tokens": None, "max_epochs": None, "seed": 0}
        held = [run(selection.validation(rows, divided, fixed), fixed, {"is_holdout": True})]
    history = {
        "after": sorted(s.checksum()[:16] for s in after),
        "earlier_holdouts": earlier_holdouts,
    }
    chosen = selection.training(rows, divided, options)
    return [run(chosen, options, {"is_holdout": False} | (history if after else {})), *held]


def _preview(run: Run, target: SingleFile | Shards) -> Preview:
    (tasks, tasks_done), mixture = target.planned(run), run.inputs
    ids, tokens = first_row(run)
    return Preview(
        output=target.name,
        inputs=len(shares := mixture.described()["sources"]),
        input_bytes=0,
        rows_in=mixture.rows,
        tasks=tasks,
        tasks_done=tasks_done,
        columns=run.columns,
        first_ids=ids,
        first_tokens=tokens,
        estimated_tokens=sum(share.tokens for share in shares),
        estimated_bytes=round(mixture.size * size_per_token(run)),
        sources=shares,
    )
