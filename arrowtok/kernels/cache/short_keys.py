"""A worker's own table of short pieces, probed eight pieces at a time in vector registers.

A slot is four int32s: a piece of up to SHORT bytes, and its entry. The piece is padded with 0xFF,
which UTF-8 never holds, so the padding tells the length. Each piece has one possible slot. Longer
pieces get slot 0, whose entry is always UNKNOWN.

`keys` has ROWS rows of GROUP int32s: the three words of each piece, and where its slot is.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrowtok.kernels.runtime.decorators import operation

if TYPE_CHECKING:
    from arrowtok.kernels.compiler.emitter import Array, Emitter

SHORT, SLOT, LANES = 12, 4, 8
GROUP, ROWS = 1024, 4
READ = 16  # bytes of text that must exist from each piece's begin on

_FACTORS = 0x2545F491, 0x5851F42D, 0x1E3779B9


def _lane_type(emit: Emitter) -> Any:
    return emit.vector(emit.i32, LANES)


def _lanes(emit: Emitter, array: Array, index: Any, offset: int = 0) -> Any:
    return emit.address(array, emit.ir.add(index, emit.i64(offset)), _lane_type(emit))


def _gather(emit: Emitter, source: Array, places: Array, index: Any, offset: int = 0) -> list[Any]:
    """Reads four int32s at each of eight places. Returns the firsts, the seconds, and so on."""
    eight = _lane_type(emit)

    def shuffle(first: Any, second: Any, order: list[int]) -> Any:
        return emit.ir.shuffle_vector(first, second, eight(order))

    def shuffle_halves(first: Any, second: Any, *order: int) -> Any:
        return shuffle(first, second, [*order, *(lane + SLOT for lane in order)])

    loaded = []
    for lane in range(LANES):
        address = emit.address(places, emit.ir.add(index, emit.i64(offset + lane)), emit.i32)
        # Atomic, or LLVM takes the places out of a vector one by one, which is far slower.
        place = emit.ir.zext(emit.ir.load_atomic(address, "monotonic", 4), emit.i64)
        loaded.append(
            emit.ir.load(emit.address(source, place, emit.vector(emit.i32, SLOT)), align=1)
        )
    a, b, c, d = (shuffle(loaded[n], loaded[n + SLOT], [*range(LANES)]) for n in range(SLOT))
    columns = []
    for low in 0, 2:
        pairs = [shuffle_halves(*two, low, low + 8, low + 1, low + 9) for two in ((a, b), (c, d))]
        columns += [shuffle_halves(*pairs, 0, 1, 8, 9), shuffle_halves(*pairs, 2, 3, 10, 11)]
    return columns


@operation(None)
def make_keys(
    emit: Emitter,
    text: Array,
    begins: Array,
    ends: Array,
    piece: Any,
    table: Array,
    keys: Array,
    at: Any,
) -> None:
    """Computes the keys and slots of eight pieces from `piece` on, into `keys` at column `at`."""
    builder, eight = emit.ir, _lane_type(emit)

    def broadcast(value: int) -> Any:
        return eight([value] * LANES)

    first, last = (builder.load(_lanes(emit, edges, piece), align=1) for edges in (begins, ends))
    lengths, hashed = builder.sub(last, first), broadcast(0)
    bytes_of = emit.vector(emit.integer(8), 4 * LANES)
    lowest_bytes = emit.vector(emit.i32, 4 * LANES)([lane & -4 for lane in range(4 * LANES)])
    lengths_by_byte = builder.bitcast(lengths, bytes_of)
    lengths_by_byte = builder.shuffle_vector(lengths_by_byte, lengths_by_byte, lowest_bytes)
    for row, words in enumerate(_gather(emit, text, begins, piece)[:3]):
        positions = bytes_of([4 * row + lane % 4 + 1 for lane in range(4 * LANES)])
        padding = builder.sext(builder.icmp_signed(">", positions, lengths_by_byte), bytes_of)
        words = builder.or_(words, builder.bitcast(padding, eight))
        builder.store(words, _lanes(emit, keys, at, row * GROUP), align=1)
        hashed = builder.add(hashed, builder.mul(words, broadcast(_FACTORS[row])))
    last_slot = builder.trunc(builder.sub(table.size, emit.i64(SLOT)), emit.i32)
    shift = emit.splat(builder.zext(builder.ctlz(last_slot, emit.integer(1)(0)), emit.i64), eight)
    slots = builder.and_(builder.lshr(hashed, shift), broadcast(-SLOT))
    slots = builder.select(builder.icmp_signed(">", lengths, broadcast(SHORT)), broadcast(0), slots)
    builder.store(slots, _lanes(emit, keys, at, 3 * GROUP), align=1)


@operation(int)
def probe(emit: Emitter, table: Array, keys: Array, at: Any, entries: Array, piece: Any) -> Any:
    """Stores the entries for eight columns of `keys`. Returns a mask of those that are UNKNOWN."""
    builder, eight = emit.ir, _lane_type(emit)
    *stored, found = _gather(emit, table, keys, at, 3 * GROUP)
    for row, words in enumerate(stored):
        wanted = builder.load(_lanes(emit, keys, at, row * GROUP), align=1)
        found = builder.select(builder.icmp_signed("==", words, wanted), found, eight(None))
    builder.store(found, _lanes(emit, entries, piece), align=1)
    return emit.mask(builder.icmp_signed("==", found, eight(None)))
