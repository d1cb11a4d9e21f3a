"""The normalizers of tokenizer.json, each a step from window to window."""

import numpy as np

from arrowtok.engine.interfaces import Normalizer
from arrowtok.engine.normalizers.bert import build_bert_normalizer
from arrowtok.engine.normalizers.characters import (
    Rewrite,
    build_byte_level_map,
    build_character_map,
)
from arrowtok.engine.normalizers.normal_forms import NormalForm
from arrowtok.engine.normalizers.precompiled import Precompiled
from arrowtok.engine.normalizers.sentencepiece import build_sentencepiece_stages
from arrowtok.engine.normalizers.splice import Prepend, Replace, Strip
from arrowtok.engine.scratch import call
from arrowtok.engine.strings import pack_text
from arrowtok.engine.unicode.normalization import load_mapping
from arrowtok.kernels.encode.stages import run_stages
from arrowtok.loading import spec


def build(normalizer: spec.Normalizer | spec.SentencePieceNormalizer | None) -> list[Normalizer]:
    """Builds the stages of a normalizer, in order, with sequences flattened."""
    match normalizer:
        case None:
            return []
        case spec.NormalizerSequence(normalizers):
            return [step for member in normalizers for step in build(member)]
        case spec.NFC() | spec.NFD() | spec.NFKC() | spec.NFKD():
            return [NormalForm(type(normalizer).__name__)]
        case spec.BertNormalizer():
            return [build_bert_normalizer(normalizer)]
        case spec.Lowercase():
            return [Rewrite("Lowercase", build_character_map(load_mapping("lowercase")))]
        case spec.StripAccents():
            return [Rewrite("StripAccents", build_character_map(load_mapping("strip_accents")))]
        case spec.Nmt():
            return [Rewrite("Nmt", build_character_map(load_mapping("nmt")))]
        case spec.ByteLevel():
            return [Rewrite("ByteLevel", build_byte_level_map())]
        case spec.Replace(spec.Pattern(string=str(old)), content) if len(old) == 1:
            return [Rewrite("Replace", build_character_map({ord(old): content}), len(content) == 1)]
        case spec.Replace():
            return [Replace(normalizer)]
        case spec.Prepend(prefix):
            return [Prepend(prefix)]
        case spec.Strip():
            return [Strip(normalizer)]
        case spec.SentencePieceNormalizer():
            return build_sentencepiece_stages(normalizer)
        case spec.Precompiled(charsmap):
            return [Precompiled(charsmap)]


def normalize_texts(normalizers: list[Normalizer], texts: list[str]) -> list[str]:
    """Runs the normalizers on Python strings."""
    if not texts or not normalizers:
        return texts
    packed, normalize = pack_text(texts), run_stages([stage.step() for stage in normalizers], [])
    window = call(normalize, packed.text, np.append(0, packed.ends).astype(np.int64)).window
    parts = np.split(window.text, window.bounds[window.rows[1:-1]])
    return [part.tobytes().decode() for part in parts]
