"""The piece cache's memory: a log that all workers share, rotated when it is full.

The full log stays behind the new one. Whatever is asked for again is copied forward, and the rest
goes when that log does. So the cache keeps what is in use, and no record ever changes.
"""

import os
from typing import NamedTuple

import numpy as np

from arrowtok.engine.models.base import Model, Vocabulary
from arrowtok.engine.scratch import call, zeros_in_huge_pages
from arrowtok.errors import InputError, TokenizerError
from arrowtok.kernels.arrays import Int32s
from arrowtok.kernels.cache import piece_log
from arrowtok.kernels.cache.entries import MAX_LOG_SIZE
from arrowtok.kernels.cache.piece_cache import look_up_cached
from arrowtok.kernels.cache.piece_log import BUCKET, LOG_PER_SLOT, MARGIN, Log
from arrowtok.kernels.encode.emit import encode_from_cache
from arrowtok.kernels.models.pieces import OVERHANG, Encoded
from arrowtok.kernels.runtime.steps import Step
from arrowtok.kernels.utf8 import find_valid
from arrowtok.util import forking

BUDGET_VARIABLE, DEFAULT_MIB = "ARROWTOK_PIECE_CACHE_MIB", 160
MAX_PIECE_BYTES = 128  # longer pieces are not kept, unless a seed is as long
MAX_SEED_SIZE = MAX_LOG_SIZE * 15 // 16  # int32s
MAX_TABLE_WORDS = 1 << 18

_LOG_BYTES = 2 * 5  # for each int32 of a log: two logs, each with its slots
_FIRST_ROOM_PER_SEED, _MAX_FIRST_ROOM, _MIN_ROOM = 64, 1 << 21, 1 << 12  # in int32s
_GROWTH = 8


def cache_budget() -> int:
    """Returns the bytes that the piece cache may use, for each tokenizer in a process."""
    setting = os.environ.get(BUDGET_VARIABLE, str(DEFAULT_MIB))
    if not setting.isdecimal():
        raise InputError(f"{BUDGET_VARIABLE} is {setting!r}; set it to a whole number, such as 64")
    return int(setting) << 20


def choose_seeds(model: Model) -> Vocabulary:
    """Returns the tokens that encode as themselves. Caching them saves each word's first miss."""
    vocabulary = model.vocabulary
    is_text = np.empty(len(vocabulary.ids), bool)  # a byte-level token may be part of a character
    find_valid(*vocabulary.tokens, np.empty(0, np.int64), is_text)
    seeds = vocabulary.where(is_text & (vocabulary.lengths > 0))
    if model.matches_whole_pieces:
        if (size := int(_record_sizes(seeds).sum())) > MAX_SEED_SIZE:
            raise TokenizerError(
                f"its {model.name} vocabulary takes {size >> 18} MiB as a table of whole words, "
                f"and the limit is {MAX_SEED_SIZE >> 18}; use one with fewer or shorter tokens"
            )
        return seeds
    seeds = seeds.where(seeds.lengths <= MAX_PIECE_BYTES)
    seeds = seeds.where(_record_sizes(seeds).cumsum() <= MAX_SEED_SIZE // 2)
    ids, offsets, _ = model.encode(seeds.tokens)
    single = (np.diff(offsets) == 1) & (ids[offsets[:-1]] >= 0)
    return seeds.where(single)._replace(ids=ids[offsets[:-1][single]])


def _record_sizes(seeds: Vocabulary) -> Int32s:
    return np.maximum(piece_log.KEY + 1 + (seeds.lengths + 3) // 4, piece_log.MIN_RECORD_SIZE)


class Logs(NamedTuple):
    current: Log
    full: Log | None = None


class PieceCache:
    """The shared logs from pieces to their ids. Thread-safe.

    Every log starts with the seeds, which come on top of the budget.
    """

    def __init__(self, seeds: Vocabulary) -> None:
        self._seeds, self._rotating = seeds, forking.Lock()
        self._max_bytes = max(MAX_PIECE_BYTES, int(seeds.lengths.max(initial=0)))
        self._max_room = max(cache_budget() // _LOG_BYTES, _MIN_ROOM)
        # A large vocabulary means serious work, so its cache starts large.
        self._room = max(min(len(seeds.ids) * _FIRST_ROOM_PER_SEED, _MAX_FIRST_ROOM), _MIN_ROOM)
        self.logs = Logs(self._new_log())

    def rotate(self) -> None:
        """Starts a new log if the current one is full. Meanwhile other threads use the full one."""
        if self._rotating.acquire(blocking=False):
            try:
                if self.logs.current.room[0] < 0:
                    self._room = min(_GROWTH * self._room, MAX_LOG_SIZE)
                    self.logs = Logs(self._new_log(), self.logs.current)
            finally:
                self._rotating.release()

    def _new_log(self) -> Log:
        (tokens, ids), seeded = self._seeds, int(_record_sizes(self._seeds).sum())
        size = seeded + OVERHANG + min(self._room, self._max_room) + 2 * MARGIN
        size = min(size + -size % (LOG_PER_SLOT * BUCKET), MAX_LOG_SIZE)
        log = Log(
            records=zeros_in_huge_pages(size // 2, touched=0).view(np.int32),
            slots=zeros_in_huge_pages(size // LOG_PER_SLOT // 2).view(np.uint32),
            room=np.array([size - 2 * MARGIN]),
        )
        known = Encoded(np.pad(ids, (0, OVERHANG)), np.arange(len(ids) + 1), ids[:0])
        call(piece_log.append(log, self._max_bytes), tokens, known)
        return log

    def new_table(self) -> Int32s:
        """Allocates a worker's private table of short pieces. Its entries point into one log."""
        words = min(1 << self._room.bit_length() - 2, MAX_TABLE_WORDS)
        return zeros_in_huge_pages(words).view(np.int32)

    def lookup_step(self, table: Int32s, log: Log, model: Step) -> Step:
        """Returns a step that looks pieces up in `table`, then in `log`, then asks `model`."""
        return look_up_cached(table, log, model, piece_log.append(log, self._max_bytes))

    def with_full_log(self, logs: Logs, model: Step) -> Step:
        """Wraps the model so that the full log, if there is one, is searched first."""
        if logs.full is None:
            return model
        return encode_from_cache(self.lookup_step(np.zeros(8, np.int32), logs.full, model))
