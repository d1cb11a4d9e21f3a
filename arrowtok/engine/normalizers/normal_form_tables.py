"""Tables for NFC, NFD, NFKC and NFKD."""

import functools

import numpy as np

from arrowtok.engine.normalizers.characters import characters_below
from arrowtok.engine.unicode import normalization
from arrowtok.engine.unicode.normalization import Mapping
from arrowtok.kernels.arrays import Int64s, frozen
from arrowtok.kernels.normalize.normal_forms import (
    COUNT_SHIFT,
    DEPENDENT,
    RANK_SHIFT,
    Form,
)
from arrowtok.kernels.normalize.suspects import SUSPECT


@functools.cache
def normal_form(compatible: bool, composed: bool) -> Form:
    canonical = normalization.mapping("canonical")
    decompositions = normalization.mapping("compatible") if compatible else canonical
    ranks = normalization.combining_ranks()
    firsts, seconds, composites = normalization.compositions()[:, : None if composed else 0]
    starts, parts = _decomposition_table(decompositions)

    grades = ranks.copy()
    grades[seconds] = SUSPECT | DEPENDENT
    # Composites come back as they were, unless a compatibility mapping changes one of their parts.
    restored = {code for code in composites.tolist() if decompositions[code] == canonical[code]}
    changing = np.array([code for code in decompositions if code not in restored])
    grades[changing] = np.where(grades[parts[starts[changing]]], DEPENDENT, 0) | SUSPECT

    items = parts | ranks[parts].astype(np.int64) << RANK_SHIFT
    items[starts[:-1]] |= 1 << COUNT_SHIFT
    pair_starts = np.searchsorted(firsts, np.arange(firsts.max(initial=-1) + 2))
    tables = starts, items, pair_starts, seconds, composites
    return Form(frozen(grades), *(frozen(table.astype(np.int32)) for table in tables))


def _decomposition_table(decompositions: Mapping) -> tuple[Int64s, Int64s]:
    """(starts, code points), up to the last character that decomposes. No mark comes later."""
    size = max(decompositions) + 1
    lengths = np.ones(size, np.int64)
    lengths[list(decompositions)] = [len(parts) for parts in decompositions.values()]
    text = characters_below(size).translate(decompositions).encode("utf-32-le", "surrogatepass")
    return np.concatenate([[0], lengths.cumsum()]), np.frombuffer(text, "<u4").astype(np.int64)
