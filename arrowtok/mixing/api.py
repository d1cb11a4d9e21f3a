"""`arrowtok.mix`: open the sources, choose the rows, and hand them to an ordinary Run."""

import dataclasses
import secrets
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from arrowtok import formats, loading
from arrowtok.columns.results import MAX_ITEMS
from arrowtok.columns.tables import IDS, stored_ids
from arrowtok.corpus.api import execute, output_at, require_fitting_output
from arrowtok.corpus.conversions import Conversion, Converted
from arrowtok.corpus.folder import BOOKS, MANIFEST
from arrowtok.corpus.inputs import Name
from arrowtok.corpus.outputs import SingleFile
from arrowtok.corpus.preview import first_row, size_per_token
from arrowtok.corpus.record import Record, TokenizerChoice
from arrowtok.corpus.run import Run
from arrowtok.corpus.shards import Shards
from arrowtok.corpus.summary import Preview, Summary, Totals
from arrowtok.declarations import documented
from arrowtok.encoder import Encoder
from arrowtok.errors import InputError
from arrowtok.mixing import sources
from arrowtok.mixing.mixture import Mixture
from arrowtok.mixing.stored import Stored
from arrowtok.options import MixFileOptions, MixOptions, Options
from arrowtok.packing.report import labels_learned
from arrowtok.packing.tables import SEQ_LENGTHS
from arrowtok.storage.failures import quoted

SPOOL = "spool-"
NARROW_IDS = 1 << 16


@dataclass(frozen=True)
class Copying(Conversion):
    """The rows are ids already."""

    encoder: Encoder | None  # type: ignore[assignment]
    agreed: Record
    id_limit: int
    is_holdout: bool = False

    @property
    def columns(self) -> list[str]:
        return [IDS, *(name for name in self.schema.names if name in sources.TOKEN_COLUMNS)]

    @property
    def vocab_size(self) -> int:
        return self.id_limit

    def record(self, tokenizer: TokenizerChoice) -> Record:
        own = self.options.among(MixOptions) | {"is_holdout": self.is_holdout}
        del own["holdout_output"]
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
    weights: Sequence[float] | None = None,
    tokens: int | str | None = None,
    *,
    tokenizer: Any = None,
    **options: Any,
) -> Summary | Preview:
    """Shuffles the rows of finished outputs, tokenized datasets or tables into even shards.

    With neither `weights` nor `tokens` it takes every row once. Called again with the same
    arguments, it finishes a folder that an earlier call began. `tokenizer` is for inputs that
    record none.
    """
    checked = _checked({**options, "weights": weights, "tokens": tokens})
    targets = [
        output_at(name, checked) for name in (output, checked.holdout_output) if name is not None
    ]
    with _spool(targets[0], checked) as spool:
        stored = sources.opened(inputs, spool)
        _require_apart(stored, targets, spool)
        runs = _runs(stored, tokenizer, spool, checked)
        for run, target in zip(runs, targets, strict=True):
            if not run.inputs.rows:
                raise InputError(
                    f"{quoted(target.name)} would get no rows; give more inputs, or ask for more"
                )
        if checked.dry_run:
            previews = map(_preview, runs, targets)
            return msgspec.structs.replace(next(previews), holdout=next(previews, None))
        for run, target in zip(runs, targets, strict=True):
            target.planned(run)  # so that neither is written if the other is refused
        *held, summary = [_executed(*each) for each in zip(runs[::-1], targets[::-1], strict=True)]
    seconds = summary.seconds + sum(each.seconds for each in held)
    return msgspec.structs.replace(summary, holdout=next(iter(held), None), seconds=seconds)


def _executed(run: Run, target: SingleFile | Shards) -> Summary:
    return msgspec.structs.replace(execute(run, target), sources=run.inputs.described()["sources"])


def _checked(keywords: dict[str, Any]) -> Options:
    options = Options.of(MixFileOptions, keywords)
    if (options.holdout is None) != (options.holdout_output is None):
        raise InputError("holdout=... and holdout_output=... go together; pass both")
    # Copying holds no GIL, and threads share one order of the rows.
    return options.replace(backend=options.backend.replace("auto", "threads"))


@contextmanager
def _spool(target: SingleFile | Shards, options: Options) -> Iterator[Path]:
    """A folder for this run alone, made when needed. Within the output, Ray's nodes see it."""
    is_inside = isinstance(target, Shards) and target.location.is_local and not options.dry_run
    parent = Path(target.location.path, BOOKS) if is_inside else Path(tempfile.gettempdir())
    is_new, spool = (
        is_inside and not parent.parent.exists(),
        parent / f"{SPOOL}{secrets.token_hex(8)}",
    )
    try:
        yield spool
    finally:
        is_finished = is_inside and (parent.parent / MANIFEST).exists() and not options.shard
        for folder in (
            parent.glob(f"{SPOOL}*") if is_finished else [spool]
        ):  # those of killed runs too
            shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            for folder in [parent, parent.parent] * is_new:
                folder.rmdir()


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


def _runs(stored: list[Stored], tokenizer: Any, spool: Path, options: Options) -> list[Run]:
    """That of the output, and then perhaps that of the rows that are held out."""
    record = sources.agreed_record(stored, is_vouched=tokenizer is not None)
    schema = sources.agreed_schema(stored, options)
    require_fitting_output(options, ends_in_eos=bool(record.options.get("append_eos")))
    if options.pack and SEQ_LENGTHS in schema.names:
        raise InputError("the inputs are packed already; mix them without pack=...")
    found = (
        loading.remembered(tokenizer).source
        if tokenizer is not None
        else next(filter(None, (s.source() for s in stored)), None)
    )
    if found and record.tokenizer_hash not in ("", found.digest):
        raise InputError(
            f"the inputs were encoded with {record.tokenizer.name!r}; leave out tokenizer=..."
        )
    if found and not record.tokenizer_hash:
        record = msgspec.structs.replace(
            record, tokenizer=TokenizerChoice(found.name), tokenizer_hash=found.digest
        )
    for source in () if options.dry_run else stored:
        source.require_whole()

    holds_only_ids = bool(formats.writer_class(options.format).id_types)
    wanted = [
        n for n in schema.names if n != IDS and (n in sources.TOKEN_COLUMNS or not options.pack)
    ]
    others = [] if holds_only_ids else wanted
    copies = iter(
        sources.mappable([part.file for s in stored for part in s.parts], others, spool, options)
    )
    is_narrow = all(
        s.manifest and s.manifest.format_settings.get("dtype") == "uint16" for s in stored
    )
    mixture = Mixture(
        stored,
        [source.checksum() for source in stored],
        [[next(copies) for _ in source.parts] for source in stored],
        pa.schema(map(schema.field, [*others, IDS])),
        options,
        is_narrow=is_narrow and holds_only_ids and not options.pack,
    )
    encoder = Encoder(found) if found else None
    limit = encoder.pipeline.vocab_size if encoder else NARROW_IDS if is_narrow else 0
    mixture.require_ids(limit or MAX_ITEMS)
    limit = limit or mixture.largest_id() + 1
    conversion = Copying(encoder, options, schema, record, limit)
    run = Run.of_rows(mixture, conversion, record.tokenizer)
    if options.holdout is None:
        return [run]
    held = dataclasses.replace(conversion, is_holdout=True)
    own = dataclasses.replace(
        run, inputs=dataclasses.replace(mixture, is_holdout=True), conversion=held
    )
    return [
        run,
        dataclasses.replace(
            own,
            record=msgspec.structs.replace(
                run.record, options=run.record.options | {"is_holdout": True}
            ),
        ),
    ]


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
        estimated_tokens=mixture.size,
        estimated_bytes=round(mixture.size * size_per_token(run)),
        sources=shares,
    )
