"""Models: from pieces to ids."""

from arrowtok.engine.models.base import Model
from arrowtok.engine.models.bpe.model import ByteBPE, CharacterBPE
from arrowtok.engine.models.whole_words import Unigram, WordLevel, WordPiece
from arrowtok.loading import spec


def can_read_bytes(model: spec.Model) -> bool:
    """Whether the model can take raw bytes in place of ByteLevel's characters for them."""
    return isinstance(model, spec.BPE) and ByteBPE.supports(model)


def build(model: spec.Model, reads_bytes: bool) -> Model:
    """Builds a model. With `reads_bytes`, BPE takes raw bytes and not ByteLevel's characters."""
    match model:
        case spec.BPE():
            return ByteBPE(model) if reads_bytes else CharacterBPE(model)
        case spec.WordPiece():
            return WordPiece(model)
        case spec.WordLevel():
            return WordLevel(model)
        case spec.Unigram():
            return Unigram(model)
