"""The Unicode normal forms NFC, NFD, NFKC and NFKD, and their tables."""

import functools

import numpy as np

from arrowtok.engine.interfaces import Boundary
from arrowtok.engine.normalizers.characters import build_quick_check, characters_below
from arrowtok.engine.unicode import normalization
from arrowtok.engine.unicode.normalization import Mapping
from arrowtok.kernels.arrays import Int32s, Int64s, frozen
from arrowtok.kernels.normalize.normal_forms import (
    CODE,
    COUNT_SHIFT,
    DEPENDENT,
    RANK_SHIFT,
    NormalFormTables,
    normalize,
)
from arrowtok.kernels.normalize.quick_check import FLAGGED, run_quick_check
from arrowtok.kernels.runtime.steps import Step


class NormalForm:
    path = "kernel"

    def __init__(self, name: str) -> None:
        self.name = name
        self._composed = name.endswith("C")
        self._form = _build_tables(compatible="K" in name, composed=self._composed)
        self._check = build_quick_check(self._form.properties)

    def step(self) -> Step:
        return run_quick_check(self._check, normalize(self._form), [])

    def map_boundary(self, boundary: Boundary) -> Boundary | None:
        left_value, right_value = (self._form.properties[ord(character)] for character in boundary)
        if (left_value | right_value) & DEPENDENT:
            return None
        left, right = map(self._decompose, boundary)
        if not self._composed:
            return Boundary(left[-1], right[0])
        # A mark may follow, and turn the "e" on the right into an "é".
        if len(_row(self._form.pair_starts, self._form.seconds, right[0])):
            return None
        if not left_value:
            return Boundary(boundary.left, right[0])
        return Boundary(left, right[0]) if len(left) == 1 else None

    def _decompose(self, character: str) -> str:
        items = _row(self._form.part_starts, self._form.parts, character)
        return "".join(chr(item & CODE) for item in items.tolist()) or character


def _row(starts: Int32s, values: Int32s, character: str) -> Int32s:
    code = ord(character)
    return values[starts[code] : starts[code + 1]] if code + 1 < len(starts) else values[:0]


@functools.cache
def _build_tables(compatible: bool, composed: bool) -> NormalFormTables:
    canonical = normalization.load_mapping("canonical")
    decompositions = normalization.load_mapping("compatible") if compatible else canonical
    ranks = normalization.combining_ranks()
    firsts, seconds, composites = normalization.compositions()[:, : None if composed else 0]
    starts, parts = _decomposition_table(decompositions)

    properties = ranks.copy()
    properties[seconds] = FLAGGED | DEPENDENT
    # Composites come back as they were, unless a compatibility mapping changes one of their parts.
    restored = {code for code in composites.tolist() if decompositions[code] == canonical[code]}
    changing = np.array([code for code in decompositions if code not in restored])
    properties[changing] = np.where(properties[parts[starts[changing]]], DEPENDENT, 0) | FLAGGED

    items = parts | ranks[parts].astype(np.int64) << RANK_SHIFT
    items[starts[:-1]] |= 1 << COUNT_SHIFT
    pair_starts = np.searchsorted(firsts, np.arange(firsts.max(initial=-1) + 2))
    tables = starts, items, pair_starts, seconds, composites
    return NormalFormTables(
        frozen(properties), *(frozen(table.astype(np.int32)) for table in tables)
    )


def _decomposition_table(decompositions: Mapping) -> tuple[Int64s, Int64s]:
    """Returns (starts, code points), up to the last character that decomposes.

    No combining mark comes after that character.
    """
    size = max(decompositions) + 1
    lengths = np.ones(size, np.int64)
    lengths[list(decompositions)] = [len(parts) for parts in decompositions.values()]
    text = characters_below(size).translate(decompositions).encode("utf-32-le", "surrogatepass")
    return np.concatenate([[0], lengths.cumsum()]), np.frombuffer(text, "<u4").astype(np.int64)
