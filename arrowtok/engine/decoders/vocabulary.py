"""The token that the reference hands to its decoder for each id."""

import numpy as np

from arrowtok.engine import normalizers
from arrowtok.kernels.arrays import Bytes
from arrowtok.kernels.tokens.decode import MISSING, SPECIAL
from arrowtok.loading.spec import Spec


def list_tokens_and_flags(spec: Spec) -> tuple[list[str], Bytes]:
    """Lists each id's token and flags, and a last MISSING entry for every id out of range."""
    vocab = spec.model.vocab
    if isinstance(vocab, list):
        by_id = {id: token for id, (token, _) in enumerate(vocab)}
    else:
        by_id = {id: token for token, id in vocab.items()}
    by_id |= {token.id: token.content for token in spec.added_tokens}
    by_id |= _normalize_added_tokens(spec)
    tokens = [by_id.get(id, "") for id in range(max(by_id, default=-1) + 2)]
    flags = np.full(len(tokens), MISSING, np.uint8)
    # Special tokens are known by their text, so one that normalizing has changed is not skipped.
    special = {token.content for token in spec.added_tokens if token.special}
    flags[list(by_id)] = [SPECIAL * (token in special) for token in by_id.values()]
    flags[spec.control_ids] = SPECIAL
    return tokens, flags


def _normalize_added_tokens(spec: Spec) -> dict[int, str]:
    """Normalizes the added tokens that have the `normalized` flag, which decode to that text."""
    contents = {token.id: token.content for token in spec.added_tokens if token.normalized}
    if not contents or spec.normalizer is None:
        return {}
    texts = normalizers.normalize_texts(normalizers.build(spec.normalizer), [*contents.values()])
    return dict(zip(contents, texts, strict=True))
