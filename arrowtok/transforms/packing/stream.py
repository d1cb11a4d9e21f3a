"""Packs the tables on their way to a file, in bounded memory."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa

from arrowtok.kernels.arrays import Int64s
from arrowtok.transforms.packing.plan import Plan
from arrowtok.transforms.packing.report import fill_rate, labels_learned
from arrowtok.transforms.packing.tables import Packing, token_columns, token_counts

GROUP_TOKENS = 8 << 20  # packed together
GROUP_ROWS = 256  # packed rows that a group fills at least, so that few end up part empty
TABLE_TOKENS = 1 << 20  # handed on together


def packed(
    tables: Iterable[pa.Table],
    packing: Packing,
    counts: Counter[str],
    pieces: list[tuple[Int64s, Int64s]] | None = None,
) -> Iterator[pa.Table]:
    """Adds packed_rows, packed_tokens and tokens_dropped to `counts` as it goes.

    Labels that are cut off are taken from tokens_learned there. If tokens are moved about,
    `pieces` gets the start in all `tables` and the length of each piece, in their new order.
    The same tables always give the same rows. Under "wrapped", only the very last can be short.
    """
    limit = max(GROUP_TOKENS, min(GROUP_ROWS * packing.length, 8 * GROUP_TOKENS))
    group: list[pa.Table] = []
    size = seen = 0

    def note(plan: Plan) -> None:
        if pieces is not None:
            pieces.append((seen - size + plan.starts[plan.order], plan.lengths[plan.order]))

    def pack(rows: pa.Table) -> pa.Table:
        result = packing.apply(rows, note)
        if packing.strategy == "bfd" and (cut := labels_learned(rows) - labels_learned(result)):
            counts.update(tokens_learned=-cut)
        return result

    for table in tables:
        if not (tokens := int(token_counts(table).sum())):
            continue
        group.append(table.select(token_columns(table.schema)))
        size, seen = size + tokens, seen + tokens
        if size >= limit:
            result, group = pack(pa.concat_tables(group)), []
            left = size % packing.length if packing.strategy == "wrapped" else 0
            if left:
                result, group = result[:-1], [result[-1:]]
            yield from _counted(result, size - left, packing, counts)
            size = left
    if group:
        yield from _counted(pack(pa.concat_tables(group)), size, packing, counts)


def figures(counts: Mapping[str, int], packing: Packing) -> dict[str, float]:
    """For a manifest or a summary, from the sum of any number of `counts`."""
    rate = fill_rate(counts.get("packed_tokens", 0), counts.get("packed_rows", 0), packing.length)
    return {"tokens_dropped": counts.get("tokens_dropped", 0), "fill_rate": rate}


def _counted(
    table: pa.Table, tokens_before: int, packing: Packing, counts: Counter[str]
) -> Iterator[pa.Table]:
    tokens = int(token_counts(table).sum())
    counts.update(
        packed_rows=len(table), packed_tokens=tokens, tokens_dropped=tokens_before - tokens
    )
    rows = max(1, TABLE_TOKENS // packing.length)
    for first in range(0, len(table), rows):
        yield table[first : first + rows]
