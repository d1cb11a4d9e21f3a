"""Makes the loss mask: encodes text, and labels the tokens in the spans that are trained on.

A token is in the loss mask if any of its characters is. Its label is then its id, and otherwise
-100. `turns.py` finds the spans of a conversation.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.core.columns import layout
from arrowtok.core.columns.layout import Mask
from arrowtok.core.jobs.runner import Runner
from arrowtok.core.postprocess import encoding
from arrowtok.core.postprocess.shape import PaddingRule, Shape, TruncationRule, resolve_shape
from arrowtok.core.postprocess.templates import Content
from arrowtok.core.vocabulary import Vocabulary
from arrowtok.kernels.arrays import Int32s, Int64s, frozen
from arrowtok.kernels.tokens.labels import IGNORE_INDEX, label_by_offsets, label_by_token_bytes
from arrowtok.transforms.chat.rendering import RenderedBatch


class LabeledRows(NamedTuple):
    """The ids and labels of several rows, back to back."""

    ids: Int32s
    labels: Int32s
    lengths: Int64s
    valid: Mask

    @staticmethod
    def concat(batches: list["LabeledRows"]) -> "LabeledRows":
        if len(batches) == 1:
            return batches[0]
        return LabeledRows(*map(np.concatenate, zip(*batches, strict=True)))

    def count_trained(self) -> Int64s:
        """Counts the tokens of each row that are in the loss mask."""
        counts = np.zeros(len(self.lengths), np.int64)
        filled = self.lengths > 0
        starts = layout.lengths_to_offsets(self.lengths)[:-1][filled]
        counts[filled] = np.add.reduceat(self.labels != IGNORE_INDEX, starts, dtype=np.int32)
        return counts

    def invert_mask(self) -> "LabeledRows":
        return self._replace(
            labels=np.where(self.labels == IGNORE_INDEX, self.ids, np.int32(IGNORE_INDEX))
        )

    def truncate(self, rule: TruncationRule) -> "LabeledRows":
        lengths = np.minimum(self.lengths, rule.room)
        if (lengths == self.lengths).all():
            return self
        is_kept = _edge_mask(lengths, self.lengths, from_end=rule.side == "left")
        return LabeledRows(self.ids[is_kept], self.labels[is_kept], lengths, self.valid)

    def filter(self, rows: Mask) -> "LabeledRows":
        tokens = np.repeat(rows, self.lengths)
        return LabeledRows(
            self.ids[tokens], self.labels[tokens], self.lengths[rows], self.valid[rows]
        )

    def pad(self, rule: PaddingRule) -> tuple["LabeledRows", Mask]:
        """Returns the padded rows, and a mask of the tokens that are not padding."""
        length = int(self.lengths.max(initial=0)) if rule.length is None else rule.length
        lengths = np.maximum(self.lengths, length + -length % rule.multiple) * self.valid
        rule.check_memory(2 * int(lengths.sum()))
        is_real = _edge_mask(self.lengths, lengths, from_end=rule.side == "left")
        ids, labels = (np.full(len(is_real), fill, np.int32) for fill in (rule.id, IGNORE_INDEX))
        ids[is_real], labels[is_real] = self.ids, self.labels
        return LabeledRows(ids, labels, lengths, self.valid), is_real


def _edge_mask(counts: Int64s, lengths: Int64s, from_end: bool) -> Mask:
    """A mask over rows of `lengths` tokens, which picks the first or last `counts` of each."""
    runs = (lengths - counts, counts) if from_end else (counts, lengths - counts)
    return np.repeat(np.tile([not from_end, from_end], len(lengths)), np.stack(runs, 1).ravel())


def encode_with_labels(runner: Runner, shape: Shape, batch: RenderedBatch) -> LabeledRows:
    """Encodes a batch, and labels the tokens in its spans and any that `shape` appends.

    `shape` must neither truncate nor pad.
    """
    texts, spans, span_offsets, _ = batch
    encoded = encoding.encode(runner, shape, [encoding.Input(texts)])["input_ids"]
    ids = frozen(pc.list_flatten(encoded).to_numpy())
    lengths = layout.list_lengths(encoded)
    id_offsets, labels = layout.lengths_to_offsets(lengths), np.empty(len(ids), np.int32)
    spans, span_offsets = frozen(spans), frozen(span_offsets)
    valid = texts.is_valid().to_numpy(zero_copy_only=False)

    # The fast path labels each row whose tokens spell its text exactly, with no need for offsets.
    is_labeled = np.zeros(len(texts), np.uint8)
    prepended, appended = len(shape.operation.before), len(shape.operation.after)
    # `transformers` masks by the trimmed offsets, which spellings do not show.
    if not any(isinstance(slot, Content) and slot.trims for slot in shape.slots):
        _, offsets, data = texts.buffers()
        text = frozen(np.frombuffer(data, np.uint8))
        text_offsets = frozen(np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset))
        label_by_token_bytes(
            Vocabulary.of(runner.source).pieces, ids, id_offsets, prepended, appended,
            text, text_offsets, spans, span_offsets, labels, is_labeled,
        )  # fmt: skip
    if len(rows := np.flatnonzero(valid & (is_labeled == 0))):
        offsets = _token_offsets(runner, shape, texts.take(rows))
        label_by_offsets(rows, offsets, ids, id_offsets, spans, span_offsets, labels)
    for from_end in range(1, appended + 1):
        positions = id_offsets[1:][valid] - from_end
        labels[positions] = ids[positions]
    return LabeledRows(ids, labels, lengths, valid)


def _token_offsets(runner: Runner, shape: Shape, texts: pa.Array) -> Int32s:
    """Encodes again for offsets: the slow path, for text that is normalized or gains spaces."""
    options = shape.options | {"return_offsets_mapping": True}
    with_offsets = resolve_shape(runner.source, runner.engine, options, False)
    pairs = encoding.encode(runner, with_offsets, [encoding.Input(texts)])["offset_mapping"]
    flat = pc.list_flatten(pc.list_flatten(pairs)).to_numpy()
    return frozen(flat.astype(np.int32, copy=False).reshape(-1, 2))
