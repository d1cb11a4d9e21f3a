"""Reads stored ids as the data of a report. They are decoded only to count their bytes."""

from collections.abc import Generator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import finder, layout, results
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import StatsOptions
from arrowtok.errors import InputError
from arrowtok.reports import naming
from arrowtok.reports.batches import TextBatch
from arrowtok.reports.files import as_paths
from arrowtok.shards.detect import open_stored_ids
from arrowtok.shards.reader import StoredIds
from arrowtok.shards.token_data import TokenData

BATCH_IDS = 1 << 22


def find_outputs(data: Any, options: StatsOptions) -> list[StoredIds]:
    """Finds the outputs of ids that `data` is or names. Other data has none."""
    if isinstance(data, TokenData):
        return [data._stored]
    names = [] if options["input_format"] else as_paths(data)
    return open_stored_ids(names, options["column"]) if names else []


def match_encoders(outputs: list[StoredIds], tokenizers: Any) -> Mapping[str, Encoder]:
    """Loads the tokenizers, or for [None] the outputs' own, and checks that they made the ids."""
    is_default = isinstance(tokenizers, list | tuple) and list(tokenizers) == [None]
    encoders = naming.load_by_name([outputs[0].encoder()] if is_default else tokenizers)
    for name, encoder in encoders.items():
        sources = set()
        for output in outputs:
            source = output.recorded.matching(encoder.source)
            sources.add(source)
            if source is None or len(sources) > 1:
                raise InputError(
                    f"{output} holds the ids of {output.recorded.record.tokenizer.name!r}, and not "
                    f"of {name!r}; to compare tokenizers, decode it first"
                )
            encoders[name] = encoder if source is encoder.source else Encoder(source)
    return encoders


def read_batches(
    outputs: list[StoredIds], encoder: Encoder, group_by: str | None
) -> Generator[TextBatch, None, None]:
    """Reads the outputs as batches that have both the ids and their decoded texts."""
    for file in (part.file for output in outputs for part in output.parts):
        for number in range(len(file.first_rows) - 1):
            ids, offsets, table = file.block(number, with_others=group_by is not None)
            groups = None
            if group_by is not None:
                groups = finder.find_table_column(
                    pa.table({}) if table is None else table, group_by, "group_by"
                )
            for start, stop in layout.split_by_size(offsets, BATCH_IDS):
                values = results.int32_array(ids[offsets[start] : offsets[stop]].astype(np.int32))
                valid = None if table is None else layout.valid_rows(table[file.column][start:stop])
                rows = results.list_column(values, np.diff(offsets[start : stop + 1]), valid)
                texts = encoder.decode(rows, skip_special_tokens=True)
                yield TextBatch(texts, None if groups is None else groups[start:stop], ids=rows)
