"""Decodes a batch for a `transformers` tokenizer."""

from collections.abc import Mapping
from typing import Any

import tokenizers

from arrowtok.core.small_batches import decode_lists
from arrowtok.integrations.transformers import private_api
from arrowtok.integrations.transformers.sync import EncoderSync, UnsupportedError

MIN_ROWS, MIN_IDS = 3, 400  # the original decodes the first row too
CLEAN_UP = "clean_up_tokenization_spaces"
CHARACTERS_PER_ID = 4


def is_small(rows: Any) -> bool:
    """Whether `rows` is no batch, or so small that the backend would decode it sooner."""
    if type(rows) in (list, tuple):
        if len(rows) < max(MIN_ROWS, 1) or not _is_row(rows[0]):
            return True
    elif getattr(rows, "ndim", None) != 2 or len(rows) < max(MIN_ROWS, 1):
        return True
    return len(rows) * (len(rows[0]) + 4) < MIN_IDS


def _is_row(row: Any) -> bool:
    return type(row) in (list, tuple) or getattr(row, "ndim", None) == 1


def decode(
    tokenizer: Any, sync: EncoderSync, rows: Any, skip_special: Any, keywords: Mapping[str, Any]
) -> list[str]:
    """Decodes a batch as `batch_decode` would, or raises UnsupportedError."""
    if keywords.keys() - {CLEAN_UP} or type(skip_special) is not bool:
        raise UnsupportedError("an argument is not known")
    snapshot = sync.snapshot(lambda: CHARACTERS_PER_ID * len(rows) * len(rows[0]))
    if not snapshot.decodes_added_tokens:
        raise UnsupportedError("a special token was made an ordinary one")
    rows = _as_lists(rows)
    if (texts := decode_lists(snapshot.encoder, rows, skip_special)) is None:
        raise UnsupportedError("an item is not the id of a token")
    if _cleans_up(tokenizer, keywords.get(CLEAN_UP)):
        texts = [*map(tokenizer.clean_up_tokenization, texts)]
    # This also gives the warnings of the original.
    if texts[0] != private_api.FAST_TOKENIZER.decode(tokenizer, rows[0], skip_special, **keywords):
        raise UnsupportedError("transformers gave another result for a sample")
    return texts


def _as_lists(rows: Any) -> list[Any]:
    if hasattr(rows, "ndim"):
        return rows.tolist()
    if not all(map(_is_row, rows)):
        raise UnsupportedError("the rows are not all of one plain type")
    return [row.tolist() if hasattr(row, "ndim") else row for row in rows]


def _cleans_up(tokenizer: Any, is_asked: bool | None) -> bool:
    if not (getattr(tokenizer, CLEAN_UP) if is_asked is None else is_asked):
        return False
    is_bpe = isinstance(tokenizer.backend_tokenizer.model, tokenizers.models.BPE)
    return not is_bpe or private_api.cleans_up_bpe(tokenizer)
