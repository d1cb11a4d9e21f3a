"""A double-array trie from byte strings to integers.

Node n has three int32 fields. Its child for byte b is node BASE(n) + b, if that node's PARENT is
n. The array ends 256 nodes after the largest base, so a step needs no bounds check.
"""

from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.memory import load
from arrowtok.kernels.runtime.decorators import inline, kernel, routine

FIELDS = 3
BASE, PARENT, VALUE = range(FIELDS)
ROOT = 0
ABSENT = -1  # as a node, a value, or the parent of a free node
OUT_OF_ROOM = -1
_MAX_SEARCH = 512  # a search this long means that the region is too full for wide nodes


@inline
def child(nodes: Int32s, node: int, byte: int) -> int:
    candidate = load(nodes, node * FIELDS + BASE) + byte
    return candidate if load(nodes, candidate * FIELDS + PARENT) == node else ABSENT


@inline
def node_value(nodes: Int32s, node: int) -> int:
    return load(nodes, node * FIELDS + VALUE)


@inline
def longest_key(nodes: Int32s, node: int, text: Bytes, begin: int, end: int) -> tuple[int, int]:
    """Returns (value, end) of the longest key below `node` that text[begin:end] starts with."""
    value, stop = ABSENT, begin
    for position in range(begin, end):
        node = child(nodes, node, load(text, position))
        if node == ABSENT:
            break
        if node_value(nodes, node) != ABSENT:
            value, stop = node_value(nodes, node), position + 1
    return value, stop


@routine
def _find_free_base(nodes: Int32s, labels: Int64s, count: int, place: int) -> int:
    """Returns the first base that puts every label on a free node, at `place` or later."""
    for base in range(max(place - labels[0], 1), len(nodes) // FIELDS - 256):
        fitted = 0
        while fitted < count and nodes[(base + labels[fitted]) * FIELDS + PARENT] == ABSENT:
            fitted += 1
        if fitted == count:
            return base
    return OUT_OF_ROOM


@kernel
def build_trie(
    keys: Bytes, offsets: Int64s, values: Int64s, nodes: Int32s, labels: Int64s, stack: Int64s
) -> int:
    """Fills `nodes` (all ABSENT) from sorted, distinct keys. Returns how many nodes to keep.

    A stack entry is (node, its first key, the key after its last, its depth).
    """
    stack[0], stack[1], stack[2], stack[3] = ROOT, 0, len(values), 0
    top, size, narrow_from, wide_from = 4, 256, 1, 1
    while top:
        top -= 4
        node, first, last, depth = stack[top], stack[top + 1], stack[top + 2], stack[top + 3]
        nodes[node * FIELDS + BASE] = 0
        if first < last and offsets[first] + depth == offsets[first + 1]:
            nodes[node * FIELDS + VALUE] = values[first]
            first += 1
        count = 0
        for key in range(first, last):
            byte = keys[offsets[key] + depth]
            if count == 0 or byte != labels[count - 1]:
                labels[count] = byte
                stack[top + 4 * count + 1], stack[top + 4 * count + 3] = key, depth + 1
                count += 1
            stack[top + 4 * count - 2] = key + 1
        if count == 0:
            continue
        place = narrow_from if count == 1 else max(wide_from, narrow_from)
        base = _find_free_base(nodes, labels, count, place)
        if base == OUT_OF_ROOM:
            return OUT_OF_ROOM
        if count == 1:
            narrow_from = base + labels[0]
        else:
            wide_from = max(place, base - _MAX_SEARCH)
        for index in range(count):
            nodes[(base + labels[index]) * FIELDS + PARENT] = node
            stack[top] = base + labels[index]
            top += 4
        nodes[node * FIELDS + BASE] = base
        size = max(size, base + 256)
    return size
