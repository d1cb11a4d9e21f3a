"""Stored ids as the data of a report. They are counted as they are, and decoded for their bytes."""

from collections.abc import Generator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import finder, layout, results
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import Options
from arrowtok.errors import InputError
from arrowtok.reports import naming
from arrowtok.reports.batches import Batch
from arrowtok.reports.files import names_in
from arrowtok.shards.detect import stored_ids_in
from arrowtok.shards.reader import Stored
from arrowtok.shards.token_data import TokenData

BATCH_IDS = 1 << 22


def outputs_in(data: Any, options: Options) -> list[Stored]:
    """Empty unless `data` is, or names, stored ids."""
    if isinstance(data, TokenData):
        return [data._stored]
    names = [] if options["input_format"] else names_in(data)
    return stored_ids_in(names, options["column"]) if names else []


def encoders_for(outputs: list[Stored], tokenizers: Any) -> Mapping[str, Encoder]:
    is_named = list(tokenizers) != [None]
    given = dict(naming.named(tokenizers if is_named else [outputs[0].encoder()]))
    for name, encoder in given.items():
        sources = set()
        for output in outputs:
            source = output.recorded.matching(encoder.source)
            sources.add(source)
            if source is None or len(sources) > 1:
                raise InputError(
                    f"{output} holds the ids of {output.recorded.record.tokenizer.name!r}, and not "
                    f"of {name!r}; to compare tokenizers, decode it first"
                )
            given[name] = encoder if source is encoder.source else Encoder(source)
    return given


def batches(
    outputs: list[Stored], encoder: Encoder, options: Options
) -> Generator[Batch, None, None]:
    for file in (part.file for output in outputs for part in output.parts):
        for number in range(len(file.first_rows) - 1):
            ids, offsets, table = file.block(number, with_others=options["group_by"] is not None)
            groups = None
            if options["group_by"] is not None:
                groups = finder.column_in(
                    pa.table({}) if table is None else table, options["group_by"], "group_by"
                )
            for start, stop in layout.spans_within(offsets, BATCH_IDS):
                own = results.int32s(ids[offsets[start] : offsets[stop]].astype(np.int32))
                valid = None if table is None else layout.valid_rows(table[file.column][start:stop])
                rows = results.lists(own, np.diff(offsets[start : stop + 1]), valid)
                texts = encoder.decode(rows, skip_special_tokens=True)
                yield Batch(texts, None if groups is None else groups[start:stop], ids=rows)
