"""Checks the options of an output, and settles a Run: its columns, its packing and its writer."""

from dataclasses import replace

import pyarrow as pa

from arrowtok.core.columns.tables import IDS, SOURCE_ROW, make_empty_table
from arrowtok.core.options.groups import Options
from arrowtok.core.options.values import padding_strategy, truncation_strategy
from arrowtok.errors import InputError
from arrowtok.io import formats
from arrowtok.io.formats.schemas import common_metadata
from arrowtok.pipeline.conversions import Conversion, TokenizerConversion
from arrowtok.pipeline.run import ConversionT, FileRun, Run, SourceT
from arrowtok.pipeline.sources import FileSource
from arrowtok.shards.metadata import Record, TokenizerChoice
from arrowtok.transforms.packing.tables import Packing
from arrowtok.util.messages import option


def prepare_file_run(
    inputs: FileSource, conversion: TokenizerConversion, tokenizer: TokenizerChoice
) -> FileRun:
    """Settles a run over files, which then read no column that the run does not need."""
    run = prepare_run(
        inputs, conversion, conversion.record(tokenizer), inputs.selection.passthrough
    )
    if not run.passthrough:
        inputs.read_only_wanted()
    # Elsewhere a batch becomes a row group, is packed, or takes much memory as Python objects.
    if run.writer.id_types and not (run.packing or conversion.has_labels):
        inputs.enlarge_batches()
    return run


def prepare_run(
    inputs: SourceT, conversion: ConversionT, record: Record, has_output: bool = True
) -> Run[SourceT, ConversionT]:
    """Settles a run over any source of rows. It adds the packing to the options of `record`."""
    options, packing = conversion.options, None
    if length := options["pack"]:
        packing = Packing(length, options["pack_strategy"])
        strategy = options["pack_strategy"] or _default_strategy(conversion, length)
        record.options.update(pack=packing.length, pack_strategy=strategy)
        # If truncation was asked for, a conversation is cut to fit instead of being refused.
        if strategy is None and truncation_strategy(options) != "do_not_truncate":
            conversion = replace(conversion, options=options | {"max_length": length})
    writer = formats.writer_class(options["format"]).of(options, conversion.vocab_size)
    # Converting no rows also finds bad options, before the slow work.
    empty = make_empty_table(pa.schema(map(conversion.schema.field, conversion.columns)))
    new = conversion.new_fields(empty)
    schema, passthrough = _row_schema(conversion, new) if has_output else (pa.schema([]), [])
    names = [field.name for field in new]
    return Run(inputs, conversion, schema, passthrough, names, packing, writer, record)


def check_output_options(options: Options, ends_in_eos: bool) -> None:
    """Refuses options that the format or packing cannot honour.

    `ends_in_eos` says that every row ends in the end token, before any packing.
    """
    format, pack, dtype = options["format"], options["pack"], options["dtype"]
    id_types, padding = formats.writer_class(format).id_types, padding_strategy(options)
    if padding == "longest":
        raise InputError(
            "padding to the longest row would depend on how files are read; "
            f"pass {option('padding', 'max_length')} and {option('max_length')}"
        )
    if options["pack_strategy"] and not pack:
        raise InputError(f"{option('pack_strategy')} needs {option('pack')}")
    if pack and padding != "do_not_pad":
        raise InputError(
            f"{option('pack')} fills rows with text, so it cannot go with {option('padding')}"
        )
    if (dtype or options["ids_only"]) and not id_types:
        raise InputError(
            f"{option('dtype')} and {option('ids_only', True)} need a trainer's format, "
            f"such as {option('format', 'bin')}"
        )
    if (options["llmc_header"] or options["eos_first"]) and format != "bin":
        raise InputError(
            f"{option('llmc_header', True)} and {option('eos_first', True)} need "
            f"{option('format', 'bin')}"
        )
    if dtype and dtype not in id_types:
        raise InputError(
            f"{option('format', format)} takes a {option('dtype')} of {' or '.join(id_types)}, "
            f"not {dtype!r}"
        )
    if options["llmc_header"] and dtype == "int32":
        raise InputError(
            f"llm.c's header allows {option('dtype', 'uint16')} or {option('dtype', 'uint32')}"
        )
    if options["eos_first"] and (pack or not ends_in_eos):
        raise InputError(
            f"{option('eos_first', True)} needs {option('append_eos', True)}, "
            "and rows that are neither packed nor padded"
        )
    if (pack or id_types) and (options["output_column"] or options["target_column"]):
        raise InputError(
            f"{option('pack')} and a trainer's format take neither {option('output_column')} nor "
            f"{option('target_column')}"
        )
    if (pack or id_types) and options["keep_text"]:
        raise InputError(
            f"{option('keep_text', True)} cannot go with {option('pack')} or a trainer's format"
        )


def written_columns(options: Options, passthrough: list[str], new: list[str]) -> list[str]:
    """The columns that reach the output. Packed rows and trainers' files hold only tokens.

    Raises if a new column would be lost, unless the user agreed to that.
    """
    format, holds_only_ids = options["format"], formats.writer_class(options["format"]).id_types
    if not holds_only_ids and not options["pack"]:
        return [*passthrough, *new]
    kept = [name for name in new if name != SOURCE_ROW]
    if not holds_only_ids:
        return kept
    if (lost := [name for name in kept if name != IDS]) and not options["ids_only"]:
        raise InputError(
            f"{option('format', format)} holds only {IDS}, so {', '.join(map(repr, lost))} would "
            f"be lost; pass {option('format', 'parquet')} to keep all, or "
            f"{option('ids_only', True)} to write the ids alone"
        )
    return [IDS]


def _default_strategy(conversion: Conversion, length: int) -> str | None:
    """The named strategy that gives the rows of the default. None if that may refuse a row."""
    if (limit := conversion.truncation_length) is not None and limit <= length:  # every row fits
        return "bfd"
    return None if conversion.has_labels else "bfd_split"


def _row_schema(conversion: Conversion, new: list[pa.Field]) -> tuple[pa.Schema, list[str]]:
    """The schema of the passthrough columns and then the new ones, and the former's names."""
    options, schema = conversion.options, conversion.schema
    dropped = [*options["remove_columns"], *([] if options["keep_text"] else conversion.columns)]
    dropped += conversion.filter.nested if conversion.filter else ()
    passthrough = [name for name in schema.names if name not in dropped]
    for field in new:
        if field.name in passthrough:
            raise InputError(
                f"the input already has a column {field.name!r}; to replace it, pass "
                f"{option('remove_columns', field.name)}"
            )
    kept = written_columns(options, passthrough, [field.name for field in new])
    passthrough = [name for name in passthrough if name in kept]
    fields = [*map(schema.field, passthrough), *(field for field in new if field.name in kept)]
    if options["on_error"] == "null":
        fields = [field.with_nullable(True) for field in fields]
    return pa.schema(fields, common_metadata(passthrough, [schema])), passthrough
