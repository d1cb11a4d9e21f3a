"""The normalizers of tokenizer.json, each a step from window to window."""

import numpy as np

from arrowtok.engine.normalizers.bert import bert_normalizer
from arrowtok.engine.normalizers.characters import byte_level_rewrites, rewrites
from arrowtok.engine.normalizers.normal_forms import NormalForm
from arrowtok.engine.normalizers.precompiled import Precompiled
from arrowtok.engine.normalizers.rewrite import Rewrite
from arrowtok.engine.normalizers.sentencepiece import sentencepiece_steps
from arrowtok.engine.normalizers.splice import Prepend, Replace, Strip
from arrowtok.engine.scratch import call
from arrowtok.engine.strings import pack_text
from arrowtok.engine.unicode.normalization import mapping
from arrowtok.engine.window import Normalizer
from arrowtok.kernels.encode.window import in_stages
from arrowtok.loading import spec


def build(normalizer: spec.Normalizer | spec.SentencePieceNormalizer | None) -> list[Normalizer]:
    """The steps to apply, in order. Sequences are flattened."""
    match normalizer:
        case None:
            return []
        case spec.NormalizerSequence(normalizers):
            return [step for member in normalizers for step in build(member)]
        case spec.NFC() | spec.NFD() | spec.NFKC() | spec.NFKD():
            return [NormalForm(type(normalizer).__name__)]
        case spec.BertNormalizer():
            return [bert_normalizer(normalizer)]
        case spec.Lowercase():
            return [Rewrite("Lowercase", rewrites(mapping("lowercase")))]
        case spec.StripAccents():
            return [Rewrite("StripAccents", rewrites(mapping("strip_accents")))]
        case spec.Nmt():
            return [Rewrite("Nmt", rewrites(mapping("nmt")))]
        case spec.ByteLevel():
            return [Rewrite("ByteLevel", byte_level_rewrites())]
        case spec.Replace(spec.Pattern(string=str(old)), content) if len(old) == 1:
            return [Rewrite("Replace", rewrites({ord(old): content}), len(content) == 1)]
        case spec.Replace():
            return [Replace(normalizer)]
        case spec.Prepend(prefix):
            return [Prepend(prefix)]
        case spec.Strip():
            return [Strip(normalizer)]
        case spec.SentencePieceNormalizer():
            return sentencepiece_steps(normalizer)
        case spec.Precompiled(charsmap):
            return [Precompiled(charsmap)]


def applied(normalizers: list[Normalizer], texts: list[str]) -> list[str]:
    if not texts or not normalizers:
        return texts
    packed, normalize = pack_text(texts), in_stages([each.step() for each in normalizers], [])
    window = call(normalize, packed.text, np.append(0, packed.ends).astype(np.int64)).window
    parts = np.split(window.text, window.bounds[window.rows[1:-1]])
    return [part.tobytes().decode() for part in parts]
