"""Chooses merges for counted pieces, by the rules of `BpeTrainer` in Hugging Face `tokenizers`.

The most frequent pair wins, and ties go to the smallest (left id, right id). Training always
continues from a model; for a new vocabulary, that model has the 256 bytes and no merges.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from arrowtok.engine.models.base import Model
from arrowtok.engine.piece_cache import PieceCache, choose_seeds
from arrowtok.engine.scratch import call, zeros_in_huge_pages
from arrowtok.engine.strings import offsets_of
from arrowtok.engine.training.counts import PieceCounts
from arrowtok.errors import InputError
from arrowtok.kernels.arrays import Int32s, Int64s, frozen
from arrowtok.kernels.encode.emit import encode_from_cache
from arrowtok.kernels.models.pieces import Pieces
from arrowtok.kernels.tokens.runs import copy_runs
from arrowtok.kernels.train import merges, pairs
from arrowtok.kernels.train.merges import BLOCK_BITS, MERGES, NEXT_ID, SAVED, Neighbors, Tokens

MAX_CELLS = 1 << 32  # positions are uint32
_PROCESS_BYTES, _BYTES_PER_ID = 150 << 20, 1500
_CHUNK_WORDS = 1 << 16  # of pieces that are encoded at once
_MERGES_PER_CALL = 256  # so that progress shows, and Ctrl-C is felt
# These decide only the speed. The last merge's count is seldom under a share of
# 1 / (_FLOOR_RATIO * ids) of all tokens; if it is, the floor falls and pairs are counted again.
_FLOOR_RATIO, _FLOOR_STEP = 64, 8
_SLOTS_PER_ID, _SLOTS_PER_MERGE = 8, 32  # of the table of pairs, which doubles if it fills


class Rules(NamedTuple):
    vocab_size: int
    min_frequency: int
    longest: int  # in bytes, of a new token
    # Whether a merge may yield a token that exists, as in the reference. In a trained model that
    # could wake older merges which no text reached before, and strand new tokens.
    reuses_tokens: bool


class Corpus(NamedTuple):
    """The distinct pieces, laid out as kernels/train/merges.py describes."""

    cells: Int32s
    weights: Int64s  # the count for each block of cells
    existing: Int32s  # as in Tokens
    tokens: int  # in the whole text, before training


class Trained(NamedTuple):
    merges: Int32s  # a row of (left, right, product) for each
    tokens_before: int  # in the counted text, without and with these merges
    tokens_after: int


def memory_needed(counted: PieceCounts, ids: int) -> int:
    """About how many bytes it takes to train a vocabulary of that many ids on these pieces."""
    text_bytes = counted.records.nbytes - 20 * counted.distinct
    for_counting = 2 * counted.records.nbytes + 64 * counted.distinct
    return _PROCESS_BYTES + _BYTES_PER_ID * ids + for_counting + 10 * text_bytes


def choose_merges(
    corpus: Corpus, vocab: dict[str, int], rules: Rules, report: Callable[[int], object]
) -> Trained:
    """Chooses the merges that extend `vocab`. `report` gets each further number of new tokens."""
    cells, weights, existing, before = corpus
    first_id, size = max(vocab.values()) + 1, rules.vocab_size
    lengths = np.full(size + 1, rules.longest + 1)
    lengths[list(vocab.values())] = list(map(len, vocab))
    tokens = Tokens(
        spans=np.ones(size + 1, np.int64),
        lengths=lengths,
        longest=rules.longest,
        separator=size,
        existing=existing,
        merges=np.empty(3 * size, np.int32),
        state=np.array([first_id, 0, 0], np.int64),
    )
    least = max(rules.min_frequency, 1)
    floor = max(int(before / _FLOOR_RATIO / size), least)
    slots = _SLOTS_PER_ID * size + _SLOTS_PER_MERGE * min(size - first_id, len(cells))
    while tokens.state[NEXT_ID] < size:
        status = _merge_above(floor, slots, cells, weights, tokens, report)
        if status == merges.TABLE_FULL:
            slots *= 2
        elif floor > least:
            floor = max(floor // _FLOOR_STEP, least)
        else:
            break
    chosen = tokens.merges.reshape(-1, 3)[: tokens.state[MERGES]]
    return Trained(chosen, before, before - tokens.state.item(SAVED))


def _merge_above(
    floor: int,
    slots: int,
    cells: Int32s,
    weights: Int64s,
    tokens: Tokens,
    report: Callable[[int], object],
) -> int:
    """Indexes the pairs, and merges until the best is under `floor` or the table is full."""
    table = pairs.Pairs(
        slots=zeros_in_huge_pages(slots * pairs.SLOT, touched=0),
        heap=np.empty(slots, np.int64),
        positions=np.empty(2 * len(cells), np.uint32),
        state=np.zeros(3, np.int64),
    )
    if not merges.index_pairs(cells, weights, tokens, table, floor):
        return merges.TABLE_FULL
    groups = 2 * len(tokens.spans)
    neighbors = Neighbors(
        np.zeros(2 * groups, np.int64),
        np.empty(groups + 1, np.int32),
        np.empty(3 * len(cells) // 2, np.uint32),
    )
    status = merges.FINISHED
    while status == merges.FINISHED and (start := tokens.state.item(NEXT_ID)) < tokens.separator:
        until = min(start + _MERGES_PER_CALL, tokens.separator)
        status = merges.merge_pairs(cells, weights, tokens, table, neighbors, floor, until)
        report(tokens.state.item(NEXT_ID) - start)
    return status


def lay_out(model: Model, vocab: dict[str, int], counted: PieceCounts, rules: Rules) -> Corpus:
    """Encodes the pieces with the model that training starts from, whose vocabulary is `vocab`."""
    begins, ends, counts = counted.to_arrays()
    unreachable, symbols, offsets = _unreachable_tokens(model, vocab)
    order = np.argsort(counts)
    padding = int(np.count_nonzero(np.diff(counts[order]))) + 2 << BLOCK_BITS
    size = int((ends - begins).sum()) + len(counts) + 2 * len(symbols) + padding
    if size >= MAX_CELLS:
        raise InputError("the distinct pieces hold more than 4 GiB of text; train on less text")
    dtype = np.dtype(np.uint16 if rules.vocab_size < 1 << 16 else np.int32)
    cells = zeros_in_huge_pages(size * dtype.itemsize // 8 + 1, touched=0).view(dtype)
    cells[0], weights = rules.vocab_size, np.zeros((size >> BLOCK_BITS) + 2, np.int64)

    zeros = np.zeros(len(unreachable), np.int64)
    end = merges.append_pieces(cells, weights, 1, rules.vocab_size, symbols, offsets, zeros)
    existing = np.full(end, -1, np.int32)
    if rules.reuses_tokens:
        existing[1 + offsets[:-1] + np.arange(len(unreachable))] = unreachable

    step, total = model.step(with_offsets=False), 0
    if model.matches_whole_pieces:  # which the cache sees to
        cache = PieceCache(choose_seeds(model))
        step = encode_from_cache(cache.lookup_step(cache.new_table(), cache.logs.current, step))
    for pieces, chunk in _chunks(counted.records, begins, ends, order):
        ids, offsets, _ = call(step, pieces, False)
        end = merges.append_pieces(
            cells, weights, end, rules.vocab_size, ids, offsets, counts[chunk]
        )
        total += int(np.diff(offsets) @ counts[chunk])
    return Corpus(cells[:end], weights, existing, total)


def _chunks(
    records: Int64s, begins: Int64s, ends: Int64s, order: Int64s
) -> Iterator[tuple[Pieces, Int64s]]:
    """Copies the pieces out in this order, a few at a time. Each chunk comes with its indexes."""
    words = (ends - begins + 3)[order] // 4
    offsets = offsets_of(words)
    edges = np.searchsorted(offsets, np.arange(0, offsets[-1], _CHUNK_WORDS))
    for first, last in pairwise(sorted({*edges.tolist(), len(order)})):
        chunk, places = order[first:last], offsets[first:last] - offsets[first]
        text = np.empty(offsets[last] - offsets[first], np.int32)
        copy_runs(records.view(np.int32), begins[chunk] // 4, words[first:last], text, places)
        starts = (4 * places).astype(np.int32)
        stops = starts + (ends[chunk] - begins[chunk]).astype(np.int32)
        yield Pieces(frozen(text.view(np.uint8)), starts, stops), chunk


def _unreachable_tokens(model: Model, vocab: dict[str, int]) -> tuple[Int32s, Int32s, Int64s]:
    """Finds the tokens that no merge makes, and the run of ids that merging leaves of each."""
    tokens, token_ids = model.vocabulary
    ids, offsets, _ = call(
        model.step(with_offsets=True), tokens, True
    )  # it takes parts of characters
    text_of = {id: token for token, id in vocab.items()}
    runs = {
        token_ids.item(index): ids[offsets[index] : offsets[index + 1]].tolist()
        for index in np.flatnonzero(np.diff(offsets) > 1)
    }
    runs = {
        id: run for id, run in runs.items() if "".join(map(text_of.__getitem__, run)) == text_of[id]
    }
    symbols = np.array([id for run in runs.values() for id in run], np.int32)
    return (
        np.array([*runs], np.int32),
        symbols,
        offsets_of(np.array([*map(len, runs.values())], np.int64)),
    )
