"""A model behind its caches.

    pieces -> cache of pieces -> cut where no token spans -> cache of parts -> model

The two caches stay apart because a whole piece and a part of one can differ: under
`ignore_merges` only a whole piece is looked up in the vocabulary.
"""

import functools
import os

import joblib
import numpy as np

from arrowtok.engine import piece_cache
from arrowtok.engine.models.base import Model, Vocabulary
from arrowtok.engine.pages import reserve_heap
from arrowtok.engine.piece_cache import PieceCache
from arrowtok.engine.window import TEXT
from arrowtok.errors import InputError
from arrowtok.kernels.arrays import Int32s, Int64s
from arrowtok.kernels.cuts import Joins, cut_pieces
from arrowtok.kernels.emit import Found, Layout, count_ids, write_ids
from arrowtok.kernels.jit import while_stored
from arrowtok.kernels.pieces import OVERHANG, Encoded, Pieces
from arrowtok.kernels.utf8 import find_valid
from arrowtok.tables.strings import offsets_of, total_bytes

BUDGET_VARIABLE = "ARROWTOK_PIECE_CACHE_MIB"
SHARED_MIB, LEAST_MIB, MOST_MIB = 2048, 16, 128  # by default: for all cores, and for each
_TIER_BYTES_PER_SEED, _MOST_TIER_BYTES = 64, 4 << 20
_HEAP_TIERS = 7  # under 32 MiB in all, the most that glibc will keep
_SAMPLE, _PARTS_THAT_PAY = 128, 2.0
NO_IDS: Int32s = np.empty(0, np.int32)
_cores = functools.cache(joblib.cpu_count)


def cache_budget() -> int:
    """In bytes, for each thread."""
    usual = min(max(SHARED_MIB // _cores(), LEAST_MIB), MOST_MIB)
    setting = os.environ.get(BUDGET_VARIABLE, str(usual))
    if not setting.isdecimal():
        raise InputError(f"{BUDGET_VARIABLE} is {setting!r}; set it to a whole number, such as 64")
    return int(setting) << 20


def choose_seeds(model: Model) -> Vocabulary:
    """The tokens that encode as themselves. Knowing them saves each word's first miss."""
    vocabulary = model.vocabulary
    is_text = np.empty(len(vocabulary.ids), bool)  # a byte-level token may be part of a character
    find_valid(*vocabulary.tokens, np.empty(0, np.int64), is_text)
    seeds = vocabulary.where(is_text & (vocabulary.lengths > 0))
    if model.whole_tokens_win:
        return seeds
    seeds = seeds.where(seeds.lengths <= piece_cache.LONGEST)
    ids, offsets = model.encode(seeds.tokens)
    single = np.diff(offsets) == 1
    return seeds.where(single)._replace(ids=ids[offsets[:-1][single]])


def gather(found: Found, firsts: Int64s, tokens: Int32s) -> Encoded:
    """The ids of each segment of a Layout."""
    layout, counts = Layout(firsts, tokens, np.arange(len(firsts))), np.empty(len(tokens), np.int64)
    total = count_ids(found, layout, 0, counts)
    ids = np.empty(total + OVERHANG, np.int32)
    write_ids(found, layout, NO_IDS, NO_IDS, ids)
    return Encoded(ids, offsets_of(counts))


def _cut(joins: Joins, pieces: Pieces) -> tuple[Pieces, Int64s]:
    room = total_bytes(pieces) + 1
    begins, ends = np.empty(room, np.int32), np.empty(room, np.int32)
    firsts = np.empty(len(pieces.begins) + 1, np.int64)
    cut_pieces(joins, pieces, begins, ends, firsts)
    return Pieces(pieces.text, begins[: firsts[-1]], ends[: firsts[-1]]), firsts


def _encode_misses(model: Model, joins: Joins, cache: PieceCache, pieces: Pieces) -> Encoded:
    """Cuts only if a sample shows that it pays, as for scripts that the vocabulary barely knows."""
    if len(pieces.begins) < _SAMPLE and total_bytes(pieces) < _SAMPLE * piece_cache.LONGEST // 8:
        return model.encode(pieces)
    step = len(pieces.begins) // _SAMPLE + 1
    sample = Pieces(pieces.text, pieces.begins[::step].copy(), pieces.ends[::step].copy())
    if len(_cut(joins, sample)[0].begins) < _PARTS_THAT_PAY * len(sample.begins):
        return model.encode(pieces)
    parts, firsts = _cut(joins, pieces)
    return gather(cache.find(parts), firsts, np.full(len(pieces.begins), TEXT, np.int32))


def new_cache(model: Model, seeds: Vocabulary) -> PieceCache:
    # A large vocabulary means serious work, so its cache starts large and seldom has to grow.
    budget, tier_bytes = (
        cache_budget(),
        min(len(seeds.ids) * _TIER_BYTES_PER_SEED, _MOST_TIER_BYTES),
    )
    reserve_heap(_HEAP_TIERS * tier_bytes)
    no_seeds = seeds.where(NO_IDS)
    with while_stored():  # so that no later call stalls to load them
        model.rehearse()
    if model.joins is None:
        return PieceCache(model.encode, seeds, budget, tier_bytes)
    with while_stored():
        _cut(model.joins, no_seeds.tokens)
    parts = PieceCache(model.encode, no_seeds, budget // 4, tier_bytes // 2)
    encode = functools.partial(_encode_misses, model, model.joins, parts)
    return PieceCache(encode, seeds, budget * 3 // 4, tier_bytes)
