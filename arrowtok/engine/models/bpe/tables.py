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
from arrowtok.kernels.bpe import spelling
from arrowtok.kernels.bpe.cuts import Joins, record_joins
from arrowtok.kernels.bpe.merge import Merges
from arrowtok.kernels.bpe.pair_table import mark_fired
from arrowtok.kernels.bpe.spelling import MISSING, Alphabet
from arrowtok.kernels.models.pieces import UNENCODABLE, Encoded, Pieces
from arrowtok.loading import spec

_CONTINUATIONS = slice(0x80, 0xC0)
_LEADS = slice(0xC2, 0xF5)
_FILTER_BITS_PER_TOKEN = 16


def merge_ids(model: spec.BPE) -> Int64s:
    """A row of (left, right, product) for each merge, best first."""
    if len(model.merges) > spec.MAX_MERGES:
        raise TokenizerError(
            f"BPE has {len(model.merges):,} merges; the limit is {spec.MAX_MERGES:,}"
        )
    vocab, skipped = model.vocab, len((model.continuing_subword_prefix or "").encode())

    def ids_of(merges: Sequence[Any]) -> Int64s:
        pairs = [merge.split(" ") if type(merge) is str else merge for merge in merges]
        if set(map(len, pairs)) - {2}:
            raise ValueError
        sides = [*itertools.chain.from_iterable(pairs)]
        lefts, rights = sides[::2], sides[1::2]
        tails = [right.encode()[skipped:].decode() for right in rights] if skipped else rights
        columns = lefts, rights, map(operator.add, lefts, tails)
        return np.stack([np.fromiter(map(vocab.__getitem__, c), np.int64) for c in columns], 1)

    with contextlib.suppress(KeyError, ValueError):
        return ids_of(model.merges)
    for number, merge in enumerate(model.merges):
        try:
            ids_of([merge])
        except (KeyError, ValueError):
            raise TokenizerError(
                f"BPE merge {number}, {merge!r:.80}, is not two tokens of the vocabulary that join "
                "into a third; the file is damaged, so download or save it again"
            ) from None
    raise AssertionError("every merge is sound by itself")


def build_merges(ids: Int64s) -> Merges:
    lefts, rights, products = ids.T
    if (np.diff(products) > 0).all():
        return Merges(build_pair_table(lefts, rights, products), frozen(np.empty(0, np.int32)))
    ranks = build_pair_table(lefts, rights, np.arange(len(ids)))
    return Merges(ranks, frozen(products.astype(np.int32)))


def merges_that_fire(ids: Int64s, tokens: Encoded, untried: Int32s) -> Int64s:
    """Vocabularies converted from ranks list every split of each token, and half never fire.

    No merge crosses the edges of a token before that token is made, so it is made just as it
    would be on its own. `tokens` spells every token but those whose ids are `untried`.
    """
    fired, merges = np.isin(ids[:, 2], untried), build_merges(ids)
    mark_fired(merges.ranks, merges.products, tokens.ids, tokens.offsets, fired)
    return ids[fired]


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
        before, after = prefix * (form & spelling.PREFIXED), suffix * (form // spelling.SUFFIXED)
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


def unsure_bytes(alphabet: Alphabet | Int32s, vocab: Mapping[str, int]) -> Int64s:
    """A mask over first bytes: the vocabulary may be unable to spell a character that has it."""
    if isinstance(alphabet, Alphabet):
        unsure = alphabet.byte_ids == MISSING
        if not len(alphabet.prefix) and not len(alphabet.suffix):
            unsure[:0x80] &= [chr(code) not in vocab for code in range(0x80)]
        elif unsure[alphabet.prefix].any() or unsure[alphabet.suffix].any():
            unsure[:] = True
    else:
        unsure = alphabet == MISSING
    unsure[_LEADS] |= unsure[_CONTINUATIONS].any()
    unsure[_CONTINUATIONS.start : _LEADS.start] = unsure[_LEADS.stop :] = False
    return unsure


def build_joins(
    model: spec.BPE, alphabet: Alphabet | Int32s, merges: Int64s, tokens: Pieces
) -> Joins | None:
    """None unless every symbol that can merge is spelled as the text that it stands for."""
    unsure = unsure_bytes(alphabet, model.vocab)
    if len(set(model.vocab.values())) < len(model.vocab):
        return None
    if isinstance(alphabet, Alphabet):
        stand_ins = np.append(alphabet.byte_ids, alphabet.unknown)
        if len(alphabet.prefix) or len(alphabet.suffix) or np.isin(merges[:, :2], stand_ins).any():
            return None
        if model.byte_fallback and unsure.any():  # byte tokens overtake an unknown, even past a cut
            return None
    bits = max(len(tokens.begins) * _FILTER_BITS_PER_TOKEN, 1 << 16).bit_length()
    joins = Joins(np.zeros(1 << bits - 6, np.int64), 64 - bits, frozen(unsure.astype(np.uint8)))
    record_joins(joins, tokens)
    return joins._replace(filter=frozen(joins.filter))


def bytes_apart(tokens: Pieces, unsure: Bytes) -> Bytes:
    """For `cut_around_words`. `unsure` is as in Joins."""
    edges = np.zeros(len(tokens.text) + 1, np.int32)
    np.add.at(edges, tokens.begins + 1, 1)
    np.add.at(edges, tokens.ends, -1)
    inner = np.flatnonzero(edges.cumsum())
    apart = np.ones((256, 256), np.uint8)  # by first byte, then last
    apart[tokens.text[inner], tokens.text[inner - 1]] = 0
    apart[unsure > 0, :] = apart[:, unsure > 0] = 0
    apart[:, _CONTINUATIONS] &= not unsure[_LEADS].any()
    return frozen(apart.ravel())
