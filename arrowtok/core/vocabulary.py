"""What each id stands for: its token, the bytes that it spells, and its kind."""

import functools
import re

import numpy as np
import pyarrow as pa

from arrowtok.core.postprocess import templates
from arrowtok.engine.table_cache import load_tables
from arrowtok.kernels.arrays import Int64s, frozen
from arrowtok.kernels.models.pieces import Pieces
from arrowtok.loading import Source, byte_alphabet, spec

KIND_NAMES = ["ordinary", "special", "unknown", "byte_fallback", "fragment"]
ORDINARY, SPECIAL, UNKNOWN, BYTE_FALLBACK, FRAGMENT = range(len(KIND_NAMES))
_FALLBACK_BYTES = {f"<0x{byte:02X}>": bytes([byte]) for byte in range(256)}
_UNDECODED = re.compile("[\udc80-\udcff]")


class Vocabulary:
    """Arrays indexed by id. "Ġcat", "▁cat" and "##cat" spell b" cat", b" cat" and b"cat"."""

    def __init__(self, tokenizer: spec.Spec) -> None:
        vocab, added = spec.ids_by_token(tokenizer.model), tokenizer.added_tokens
        # A template may add an id that no token has, and the kernel that counts checks no bounds.
        slots = templates.build_slots(tokenizer.post_processor, is_pair=False, add_special=True)
        template_ids = [slot.id for slot in slots if isinstance(slot, templates.Special)]
        size = max([*vocab.values(), *(token.id for token in added), *template_ids], default=-1) + 1
        tokens, spellings, kinds = [""] * size, [b""] * size, [ORDINARY] * size
        speller = _TokenSpeller(tokenizer)
        for token, id in vocab.items():
            tokens[id] = token
            spellings[id], kinds[id] = speller.spell(token)
        for extra in added:
            tokens[extra.id] = extra.content
            if kinds[extra.id] != BYTE_FALLBACK:
                text = extra.content if extra.special else extra.content.replace(speller.space, " ")
                spellings[extra.id] = text.encode()
                kinds[extra.id] = SPECIAL if extra.special else ORDINARY
        self.kinds = np.array(kinds, np.uint8)
        self.kinds[tokenizer.control_ids] = SPECIAL
        # Where any text can be spelled, the unknown token comes only from its own name in the text.
        unknown = spec.unknown_id(tokenizer.model)
        if unknown is not None and not speller.spells_all(vocab):
            self.kinds[unknown] = UNKNOWN
        self.spellings = pa.array(spellings, pa.binary())
        self.tokens = pa.array(tokens, pa.string())
        self.special_tokens = [token.content for token in added if token.special]

    @staticmethod
    def of(source: Source) -> "Vocabulary":
        return load_tables(source, Vocabulary)

    @property
    def pieces(self) -> Pieces:
        """The bytes that each id spells, in the layout that kernels take."""
        _, offsets, text = self.spellings.buffers()
        edges = frozen(np.frombuffer(offsets, np.int32, len(self.spellings) + 1))
        return Pieces(frozen(np.frombuffer(text, np.uint8)), edges[:-1], edges[1:])

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        """The id of each token."""
        return {token: id for id, token in enumerate(self.tokens.to_pylist()) if token}

    def token(self, id: int) -> str:
        return self.tokens[id].as_py()

    def describe(self, ids: Int64s) -> dict[str, pa.Array]:
        """Returns the id, token, text and kind columns that begin every table of tokens."""
        texts = [s.decode(errors="backslashreplace") for s in self.spellings.take(ids).to_pylist()]
        return {
            "id": pa.array(ids, pa.int32()),
            "token": self.tokens.take(ids),
            "text": pa.array(texts, pa.string()),
            "kind": pa.array(KIND_NAMES).take(self.kinds[ids]),
        }


class _TokenSpeller:
    def __init__(self, tokenizer: spec.Spec) -> None:
        model = tokenizer.model
        stages = [*spec.iter_steps(tokenizer.normalizer), *spec.iter_steps(tokenizer.pre_tokenizer)]
        self._is_byte_level = any(isinstance(stage, spec.ByteLevel) for stage in stages)
        self.space = next(filter(None, map(_space_mark, stages)), " ")
        self._falls_back = bool(getattr(model, "byte_fallback", False))
        self._prefix = getattr(model, "continuing_subword_prefix", None) or ""
        self._suffix = getattr(model, "end_of_word_suffix", None) or ""

    def spell(self, token: str) -> tuple[bytes, int]:
        """Returns the bytes that a token spells, and its kind."""
        if self._falls_back and token in _FALLBACK_BYTES:
            return _FALLBACK_BYTES[token], BYTE_FALLBACK
        token = token.removeprefix(self._prefix).removesuffix(self._suffix) or token
        if self._is_byte_level and (data := byte_alphabet.token_to_bytes(token)) is not None:
            is_whole = not _UNDECODED.search(data.decode(errors="surrogateescape"))
            return data, ORDINARY if is_whole else FRAGMENT
        return token.replace(self.space, " ").encode(), ORDINARY

    def spells_all(self, vocab: dict[str, int]) -> bool:
        """Whether the vocabulary has a token for every byte."""
        if self._falls_back:
            return all(token in vocab for token in _FALLBACK_BYTES)
        return self._is_byte_level and all(byte in vocab for byte in byte_alphabet.ALPHABET)


def _space_mark(stage: object) -> str | None:
    match stage:
        case spec.Metaspace(replacement=mark):
            return mark
        case spec.Replace(content="▁") | spec.SentencePieceNormalizer():
            return "▁"
    return None
