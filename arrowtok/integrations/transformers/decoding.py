"""Decoding a batch for a `transformers` tokenizer."""

from collections.abc import Mapping
from typing import Any

import tokenizers

from arrowtok.core.small_batches import decode_lists
from arrowtok.integrations.transformers import undocumented
from arrowtok.integrations.transformers.engine import Engine, UnsupportedError

FEWEST_ROWS, FEWEST_IDS = 3, 400  # the original decodes the first row too
CLEAN_UP = "clean_up_tokenization_spaces"
CHARACTERS_PER_ID = 4


def is_small(rows: Any) -> bool:
    """What is no batch counts as small."""
    if type(rows) in (list, tuple):
        if len(rows) < max(FEWEST_ROWS, 1) or not _is_row(rows[0]):
            return True
    elif getattr(rows, "ndim", None) != 2 or len(rows) < max(FEWEST_ROWS, 1):
        return True
    return len(rows) * (len(rows[0]) + 4) < FEWEST_IDS


def _is_row(row: Any) -> bool:
    return type(row) in (list, tuple) or getattr(row, "ndim", None) == 1


def decode(
    tokenizer: Any, engine: Engine, rows: Any, skips: Any, keywords: Mapping[str, Any]
) -> list[str]:
    if keywords.keys() - {CLEAN_UP} or type(skips) is not bool:
        raise UnsupportedError("an argument is not known")
    snapshot = engine.snapshot(lambda: CHARACTERS_PER_ID * len(rows) * len(rows[0]))
    if not snapshot.decodes_added_tokens:
        raise UnsupportedError("a special token was made an ordinary one")
    rows = _lists(rows)
    if (texts := decode_lists(snapshot.encoder, rows, skips)) is None:
        raise UnsupportedError("an item is not the id of a token")
    if _cleans_up(tokenizer, keywords.get(CLEAN_UP)):
        texts = [*map(tokenizer.clean_up_tokenization, texts)]
    # This also gives the warnings of the original.
    if texts[0] != undocumented.FAST.decode(tokenizer, rows[0], skips, **keywords):
        raise UnsupportedError("transformers gave another result for a sample")
    return texts


def _lists(rows: Any) -> list[Any]:
    if hasattr(rows, "ndim"):
        return rows.tolist()
    if not all(map(_is_row, rows)):
        raise UnsupportedError("the rows are not all of one plain type")
    return [row.tolist() if hasattr(row, "ndim") else row for row in rows]


def _cleans_up(tokenizer: Any, is_asked: bool | None) -> bool:
    if not (getattr(tokenizer, CLEAN_UP) if is_asked is None else is_asked):
        return False
    is_bpe = isinstance(tokenizer.backend_tokenizer.model, tokenizers.models.BPE)
    return not is_bpe or undocumented.cleans_up_bpe(tokenizer)
