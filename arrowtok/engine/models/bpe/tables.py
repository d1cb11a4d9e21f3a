"""BPE's tables, and the proof that its pieces may be cut."""

import contextlib
import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from arrowtok.engine.lookups import build_pair_table
from arrowtok.engine.strings import CODE_OF_BYTE
from arrowtok.errors import TokenizerError
from arrowtok.kernels.arrays import Bytes, Int32s, Int64s, as_bytes, frozen
from arrowtok.kernels.bpe import initial_symbols
from arrowtok.kernels.bpe.cuts import JoinFilter, record_joins
from arrowtok.kernels.bpe.initial_symbols import MISSING, Alphabet
from arrowtok.kernels.bpe.merge import Merges
from arrowtok.kernels.bpe.pair_table import mark_used_merges
from arrowtok.kernels.models.pieces import UNENCODABLE, Encoded, Pieces
from arrowtok.loading import spec
from arrowtok.util.bisection import failing_rows

_CONTINUATIONS = slice(0x80, 0xC0)
_LEADS = slice(0xC2, 0xF5)
_FILTER_BITS_PER_TOKEN = 16


def merge_ids(model: spec.BPE) -> Int64s:
    """Returns a row of ids (left, right, merged) for each merge, best first."""
    if len(model.merges) > spec.MAX_MERGES:
        raise TokenizerError(
            f"BPE has {len(model.merges):,} merges; the limit is {spec.MAX_MERGES:,}"
        )
    vocab, prefix_bytes = model.vocab, len((model.continuing_subword_prefix or "").encode())

    def ids_of(merges: Sequence[Any]) -> Int64s:
        pairs = [merge.split(" ") if type(merge) is str else merge for merge in merges]
        if set(map(len, pairs)) - {2}:
            raise ValueError
        sides = [*itertools.chain.from_iterable(pairs)]
        lefts, rights = sides[::2], sides[1::2]
        tails = (
            [right.encode()[prefix_bytes:].decode() for right in rights] if prefix_bytes else rights
        )
        columns = lefts, rights, map(operator.add, lefts, tails)
        return np.stack([np.fromiter(map(vocab.__getitem__, c), np.int64) for c in columns], 1)

    def error_of(merges: Sequence[Any]) -> Exception | None:
        try:
            ids_of(merges)
        except (KeyError, ValueError) as error:
            return error
        return None

    with contextlib.suppress(KeyError, ValueError):
        return ids_of(model.merges)
    number, _ = next(failing_rows(model.merges, error_of))
    raise TokenizerError(
        f"BPE merge {number}, {model.merges[number]!r:.80}, is not two tokens of the vocabulary "
        "that join into a third; the file is damaged, so download or save it again"
    )


def build_merges(ids: Int64s) -> Merges:
    """Builds the table from pairs to ranks. If merged ids rise with rank, they serve as ranks."""
    lefts, rights, merged_ids = ids.T
    if (np.diff(merged_ids) > 0).all():
        return Merges(build_pair_table(lefts, rights, merged_ids), frozen(np.empty(0, np.int32)))
    ranks = build_pair_table(lefts, rights, np.arange(len(ids)))
    return Merges(ranks, frozen(merged_ids.astype(np.int32)))


def drop_unused_merges(ids: Int64s, tokens: Encoded, untried: Int32s) -> Int64s:
    """Drops the merges that can never apply.

    Vocabularies converted from ranks list every split of each token, and half are never used.

    No merge crosses the edges of a token before that token is made, so it is made just as it would
    be on its own. `tokens` has the initial symbols of every token but those whose ids are
    `untried`.
    """
    is_used, merges = np.isin(ids[:, 2], untried), build_merges(ids)
    mark_used_merges(merges.ranks, merges.merged_ids, tokens.ids, tokens.offsets, is_used)
    return ids[is_used]


def byte_level_ids(vocab: Mapping[str, int]) -> Int32s:
    return frozen(np.array([vocab.get(chr(code), MISSING) for code in CODE_OF_BYTE], np.int32))


def fallback_ids(vocab: Mapping[str, int]) -> Int32s:
    return frozen(
        np.array([vocab.get(f"<0x{byte:02X}>", MISSING) for byte in range(256)], np.int32)
    )


def build_alphabet(model: spec.BPE) -> Alphabet:
    prefix, suffix = model.continuing_subword_prefix or "", model.end_of_word_suffix or ""
    letters = []
    for form in range(4):
        before = prefix if form & initial_symbols.PREFIXED else ""
        after = suffix if form & initial_symbols.SUFFIXED else ""
        length = len(before) + 1 + len(after)
        letters += [
            (ord(token[len(before)]), form, id)
            for token, id in model.vocab.items()
            if len(token) == length and token.startswith(before) and token.endswith(after)
        ]
    return Alphabet(
        characters=build_pair_table(*np.array(letters, np.int64).reshape(-1, 3).T),
        prefix=as_bytes(prefix.encode()),
        suffix=as_bytes(suffix.encode()),
        byte_ids=fallback_ids(model.vocab if model.byte_fallback else {}),
        unknown=MISSING
        if model.unk_token is None
        else model.vocab.get(model.unk_token, UNENCODABLE),
        fuse_unknown=bool(model.fuse_unk),
    )


def find_unknown_leads(alphabet: Alphabet | Int32s, vocab: Mapping[str, int]) -> Int64s:
    """Returns a mask of the first bytes of characters that the vocabulary may lack."""
    if isinstance(alphabet, Alphabet):
        maybe_unknown = alphabet.byte_ids == MISSING
        if not len(alphabet.prefix) and not len(alphabet.suffix):
            maybe_unknown[:0x80] &= [chr(code) not in vocab for code in range(0x80)]
        elif maybe_unknown[alphabet.prefix].any() or maybe_unknown[alphabet.suffix].any():
            maybe_unknown[:] = True
    else:
        maybe_unknown = alphabet == MISSING
    maybe_unknown[_LEADS] |= maybe_unknown[_CONTINUATIONS].any()
    maybe_unknown[_CONTINUATIONS.start : _LEADS.start] = maybe_unknown[_LEADS.stop :] = False
    return maybe_unknown


def build_join_filter(
    model: spec.BPE, alphabet: Alphabet | Int32s, merges: Int64s, tokens: Pieces
) -> JoinFilter | None:
    """Builds the filter of safe cuts, or returns None if cutting is not proved safe.

    The proof needs every symbol that can merge to be written as the text that it stands for.
    """
    maybe_unknown = find_unknown_leads(alphabet, model.vocab)
    if len(set(model.vocab.values())) < len(model.vocab):
        return None
    if isinstance(alphabet, Alphabet):
        fallbacks = np.append(alphabet.byte_ids, alphabet.unknown)
        if len(alphabet.prefix) or len(alphabet.suffix) or np.isin(merges[:, :2], fallbacks).any():
            return None
        # Byte tokens overtake an unknown token, even past a cut.
        if model.byte_fallback and maybe_unknown.any():
            return None
    bits = max(len(tokens.begins) * _FILTER_BITS_PER_TOKEN, 1 << 16).bit_length()
    joins = JoinFilter(
        np.zeros(1 << bits - 6, np.int64), 64 - bits, frozen(maybe_unknown.astype(np.uint8))
    )
    record_joins(joins, tokens)
    return joins._replace(filter=frozen(joins.filter))


def build_byte_cut_table(tokens: Pieces, maybe_unknown: Bytes) -> Bytes:
    """Builds the table of `cut_around_words`. `maybe_unknown` is the field of `JoinFilter`."""
    edges = np.zeros(len(tokens.text) + 1, np.int32)
    np.add.at(edges, tokens.begins + 1, 1)
    np.add.at(edges, tokens.ends, -1)
    inner = np.flatnonzero(edges.cumsum())
    can_cut = np.ones((256, 256), np.uint8)  # by first byte, then last
    can_cut[tokens.text[inner], tokens.text[inner - 1]] = 0
    can_cut[maybe_unknown > 0, :] = can_cut[:, maybe_unknown > 0] = 0
    can_cut[:, _CONTINUATIONS] &= not maybe_unknown[_LEADS].any()
    return frozen(can_cut.ravel())
