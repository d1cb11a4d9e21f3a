"""A piece cache's memory: seeded, grown up to a budget, and emptied when that is spent."""

from collections.abc import Callable

import numpy as np

from arrowtok.engine.models.base import Vocabulary
from arrowtok.engine.pages import zeros_in_huge_pages
from arrowtok.kernels import piece_cache as kernels
from arrowtok.kernels.arrays import Int32s
from arrowtok.kernels.emit import Found
from arrowtok.kernels.entries import LARGEST_ARENA, MOST_IDS, for_miss, miss_of
from arrowtok.kernels.memory import BLOCK
from arrowtok.kernels.piece_cache import ENTRY_BYTES, Misses, Tier
from arrowtok.kernels.pieces import OVERHANG, Encoded, Pieces

WIDTHS = (2, 4, 8, 16)  # words in a slot
LONGEST = 8 * WIDTHS[-1] - ENTRY_BYTES  # longer pieces are not cached, unless a seed is as long

_SMALLEST_TIER, _LARGEST_TIER = 1 << 11, 1 << 30  # in words; places are int32
_SLOTS_PER_SEED = 4
_NO_MISSES = Misses(*np.empty((3, 0), np.int32))
_NO_IDS = Encoded(np.empty(OVERHANG, np.int32), np.zeros(1, np.int64))


class _Table:
    """One tier, kept at most half full."""

    def __init__(self, width: int, words: int) -> None:
        self.tier, self.used = Tier(np.empty(0, np.int64), width, 0), 0
        self.move_to(1 << (words - 1).bit_length(), _NO_MISSES)

    def move_to(self, words: int, misses: Misses) -> None:
        old, slots = self.tier, words // self.tier.width
        self.tier = Tier(zeros_in_huge_pages(words), old.width, 65 - slots.bit_length())
        self.room = slots // 2 - self.used
        kernels.rehash(old, self.tier, misses)


class PieceCache:
    """Gives the ids of pieces, and asks `encode` for new ones. For one thread at a time."""

    def __init__(
        self, encode: Callable[[Pieces], Encoded], seeds: Vocabulary, budget: int, tier_bytes: int
    ) -> None:
        """Each tier starts at `tier_bytes`. The seeds come on top of the budget."""
        # A writable copy, like other pieces: read-only arrays would compile the kernels again.
        self._encode, self._seeds = encode, seeds.where(np.arange(len(seeds.ids)))
        widths, lengths = list(WIDTHS), seeds.lengths
        while 8 * widths[-1] - ENTRY_BYTES < lengths.max(initial=0):
            widths.append(2 * widths[-1])
        fitting = [np.count_nonzero(lengths <= 8 * width - ENTRY_BYTES) for width in widths]
        least = max(min(tier_bytes, budget // 16) // 8, _SMALLEST_TIER)
        self._first_words = {
            width: max(least * (width in WIDTHS), width * _SLOTS_PER_SEED * max(count, 1))
            for width, count in zip(widths, np.diff(fitting, prepend=0).tolist(), strict=True)
        }
        self._growth_words = budget * 3 // 4 // 8 - least * len(WIDTHS)
        arena_words = min(budget // 4 // 8 + OVERHANG, LARGEST_ARENA // 2)
        self._arena = zeros_in_huge_pages(arena_words, touched=least).view(np.int32)
        self._scratch = np.empty(kernels.SCRATCH_WORDS, np.int64)
        self._keys = np.empty(max(kernels.GROUP * WIDTHS[-1], widths[-1]) + 8, np.int64)
        self.bytes_seen = 0
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._tables: list[_Table] = []  # frees the old ones first
        self._tables = [_Table(width, words) for width, words in self._first_words.items()]
        self._spare_words, self._arena_used, self._is_spent = self._growth_words, 0, False
        count = len(self._seeds.ids)
        entries, ids = np.empty(count, np.int32), np.empty(count + OVERHANG, np.int32)
        misses, ends, _ = self._resolve(
            self._seeds.tokens, np.arange(count, dtype=np.int32), entries
        )
        ids[miss_of(entries)] = self._seeds.ids
        self._remember(misses, ends, Encoded(ids, np.arange(count + 1)))

    def find(self, pieces: Pieces) -> Found:
        """The result holds until the next call."""
        if self._is_spent:
            self._start_afresh()
        self.bytes_seen += len(pieces.text)
        count = len(pieces.begins)
        entries, left = np.empty(count + BLOCK, np.int32), np.empty(count, np.int32)
        count = kernels.look_up(self._tables[0].tier, pieces, self._scratch, entries, left)
        if not count:
            return Found(entries, self._arena, _NO_IDS)
        misses, ends, left = self._resolve(pieces, left[:count], entries)
        cached, missed = ends[-1], ends[-1] + len(left)
        if not missed:
            return Found(entries, self._arena, _NO_IDS)
        if len(left):
            misses.begins[cached:missed] = pieces.begins[left]
            misses.ends[cached:missed] = pieces.ends[left]
            entries[left] = for_miss(np.arange(cached, missed))
        fresh = self._encode(Pieces(pieces.text, misses.begins[:missed], misses.ends[:missed]))
        self._remember(misses, ends, fresh)
        return Found(entries, self._arena, fresh)

    def _resolve(
        self, pieces: Pieces, left: Int32s, entries: Int32s
    ) -> tuple[Misses, list[int], Int32s]:
        """(the new pieces, where each tier's end among them, the pieces that no tier took)"""
        memory = np.empty((3, len(left)), np.int32)
        misses, ends, missed = Misses(memory[0], memory[1], memory[2]), [], 0
        scratch, keys = self._scratch, self._keys
        for table in self._tables:
            while len(left):
                kept, reached = kernels.resolve(
                    table.tier, table.room, pieces, left, scratch, keys, entries, misses, missed
                )
                table.used += reached - missed
                table.room -= reached - missed
                left, missed = left[:kept], reached
                if table.room or not self._grow(table, misses):
                    break
            ends.append(missed)
        return misses, ends, left

    def _grow(self, table: _Table, misses: Misses) -> bool:
        words = len(table.tier.slots)
        if words > self._spare_words or 2 * words > _LARGEST_TIER:
            self._is_spent = True
            return False
        self._spare_words -= words
        table.move_to(2 * words, misses)
        return True

    def _remember(self, misses: Misses, ends: list[int], fresh: Encoded) -> None:
        first, arena = 0, self._arena
        for table, last in zip(self._tables, ends, strict=True):
            if first < last:
                used = self._arena_used
                self._arena_used = kernels.remember(
                    table.tier, misses, first, last, fresh, arena, used
                )
            first = last
        self._is_spent |= self._arena_used + MOST_IDS + OVERHANG > len(arena)
