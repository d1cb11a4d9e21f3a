"""Packs the tables on their way to a file, in bounded memory."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa

from arrowtok.kernels.arrays import Int64s
from arrowtok.transforms.packing.best_fit import Placement
from arrowtok.transforms.packing.report import count_trained_tokens, fill_rate
from arrowtok.transforms.packing.tables import Packing, token_columns, token_counts

GROUP_TOKENS = 8 << 20  # packed together
GROUP_ROWS = 256  # packed rows that a group fills at least, so that few end up part empty
TABLE_TOKENS = 1 << 20  # handed on together


def pack_stream(
    tables: Iterable[pa.Table],
    packing: Packing,
    counts: Counter[str],
    segments: list[tuple[Int64s, Int64s]] | None = None,
) -> Iterator[pa.Table]:
    """Packs a stream of tables, a group at a time. The same tables always give the same rows.

    It adds packed_rows, packed_tokens and tokens_dropped to `counts`, and takes the labels that are
    cut off from tokens_learned. If tokens are reordered, `segments` gets the start in all `tables`
    and the length of each segment, in their new order. Under "wrapped", only the very last row can
    be short.
    """
    limit = max(GROUP_TOKENS, min(GROUP_ROWS * packing.length, 8 * GROUP_TOKENS))
    group: list[pa.Table] = []
    size = seen = 0

    def record_segments(placement: Placement) -> None:
        if segments is not None:
            order = placement.order
            segments.append((seen - size + placement.starts[order], placement.lengths[order]))

    def pack(rows: pa.Table) -> pa.Table:
        result = packing.apply(rows, record_segments)
        if packing.strategy == "bfd" and (
            cut := count_trained_tokens(rows) - count_trained_tokens(result)
        ):
            counts.update(tokens_learned=-cut)
        return result

    for table in tables:
        if not (tokens := int(token_counts(table).sum())):
            continue
        group.append(table.select(token_columns(table.schema)))
        size, seen = size + tokens, seen + tokens
        if size >= limit:
            result, group = pack(pa.concat_tables(group)), []
            remainder = size % packing.length if packing.strategy == "wrapped" else 0
            if remainder:
                result, group = result[:-1], [result[-1:]]
            yield from _count_and_slice(result, size - remainder, packing, counts)
            size = remainder
    if group:
        yield from _count_and_slice(pack(pa.concat_tables(group)), size, packing, counts)


def packing_figures(counts: Mapping[str, int], packing: Packing) -> dict[str, float]:
    """Derives packing's figures for a manifest or a summary from the summed counts."""
    rate = fill_rate(counts.get("packed_tokens", 0), counts.get("packed_rows", 0), packing.length)
    return {"tokens_dropped": counts.get("tokens_dropped", 0), "fill_rate": rate}


def _count_and_slice(
    table: pa.Table, tokens_before: int, packing: Packing, counts: Counter[str]
) -> Iterator[pa.Table]:
    tokens = int(token_counts(table).sum())
    counts.update(
        packed_rows=len(table), packed_tokens=tokens, tokens_dropped=tokens_before - tokens
    )
    rows = max(1, TABLE_TOKENS // packing.length)
    for first in range(0, len(table), rows):
        yield table[first : first + rows]
