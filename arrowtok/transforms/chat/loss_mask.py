"""Text with spans, as ids with labels. A token is learned if any of its characters is."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.core.columns import layout
from arrowtok.core.columns.layout import Mask
from arrowtok.core.jobs.runner import Runner
from arrowtok.core.postprocess import encoding
from arrowtok.core.postprocess.shape import Padding, Shape, Truncating, resolve
from arrowtok.core.postprocess.templates import Content
from arrowtok.core.vocabulary import Vocabulary
from arrowtok.kernels.arrays import Int32s, Int64s, frozen
from arrowtok.kernels.tokens.labels import IGNORED, label_by_offsets, label_by_spelling
from arrowtok.transforms.chat.rendering import Spanned


class Labeled(NamedTuple):
    ids: Int32s
    labels: Int32s
    counts: Int64s  # of each row
    valid: Mask

    def learned(self) -> Int64s:
        """How many tokens of each row are learned."""
        counts = np.zeros(len(self.counts), np.int64)
        filled = self.counts > 0
        starts = layout.offsets_of(self.counts)[:-1][filled]
        counts[filled] = np.add.reduceat(self.labels != IGNORED, starts, dtype=np.int32)
        return counts

    def inverted(self) -> "Labeled":
        return self._replace(labels=np.where(self.labels == IGNORED, self.ids, np.int32(IGNORED)))

    def truncated(self, rule: Truncating) -> "Labeled":
        kept = np.minimum(self.counts, rule.room)
        if (kept == self.counts).all():
            return self
        is_kept = _first(kept, self.counts, from_end=rule.side == "left")
        return Labeled(self.ids[is_kept], self.labels[is_kept], kept, self.valid)

    def selected(self, rows: Mask) -> "Labeled":
        tokens = np.repeat(rows, self.counts)
        return Labeled(self.ids[tokens], self.labels[tokens], self.counts[rows], self.valid[rows])

    def padded(self, rule: Padding) -> tuple["Labeled", Mask]:
        """Also says which tokens are not padding."""
        length = int(self.counts.max(initial=0)) if rule.length is None else rule.length
        counts = np.maximum(self.counts, length + -length % rule.multiple) * self.valid
        rule.require_room(2 * int(counts.sum()))
        is_real = _first(self.counts, counts, from_end=rule.side == "left")
        ids, labels = (np.full(len(is_real), fill, np.int32) for fill in (rule.id, IGNORED))
        ids[is_real], labels[is_real] = self.ids, self.labels
        return Labeled(ids, labels, counts, self.valid), is_real


def _first(some: Int64s, counts: Int64s, from_end: bool) -> Mask:
    """A mask over rows of `counts` tokens, which picks `some` of each."""
    runs = (counts - some, some) if from_end else (some, counts - some)
    return np.repeat(np.tile([not from_end, from_end], len(counts)), np.stack(runs, 1).ravel())


def label(runner: Runner, shape: Shape, spanned: Spanned) -> Labeled:
    """`shape` neither truncates nor pads. Tokens that it puts after the text are learned."""
    texts, spans, span_offsets, _ = spanned
    encoded = encoding.encode(runner, shape, [encoding.Input(texts)])["input_ids"]
    ids = frozen(pc.list_flatten(encoded).to_numpy())
    counts = layout.lengths_of(encoded)
    id_offsets, labels = layout.offsets_of(counts), np.empty(len(ids), np.int32)
    spans, span_offsets = frozen(spans), frozen(span_offsets)
    valid = texts.is_valid().to_numpy(zero_copy_only=False)

    is_spelled = np.zeros(len(texts), np.uint8)
    opening, closing = len(shape.operation.before), len(shape.operation.after)
    # `transformers` masks by the trimmed offsets, which spellings do not show.
    if not any(isinstance(slot, Content) and slot.trims for slot in shape.slots):
        _, offsets, data = texts.buffers()
        text = frozen(np.frombuffer(data, np.uint8))
        text_offsets = frozen(np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset))
        label_by_spelling(
            Vocabulary.of(runner.source).pieces, ids, id_offsets, opening, closing,
            text, text_offsets, spans, span_offsets, labels, is_spelled,
        )  # fmt: skip
    if len(rows := np.flatnonzero(valid & (is_spelled == 0))):
        offsets = _offsets(runner, shape, texts, rows)
        label_by_offsets(rows, offsets, ids, id_offsets, spans, span_offsets, labels)
    for back in range(1, closing + 1):
        closers = id_offsets[1:][valid] - back
        labels[closers] = ids[closers]
    return Labeled(ids, labels, counts, valid)


def _offsets(runner: Runner, shape: Shape, texts: pa.Array, rows: Int64s) -> Int32s:
    """The slow way, for text that a normalizer changes or a tokenizer adds spaces to."""
    options = shape.options | {"return_offsets_mapping": True}
    traced = resolve(runner.source, runner.pipeline, options, False)
    pairs = encoding.encode(runner, traced, [encoding.Input(texts.take(rows))])["offset_mapping"]
    flat = pc.list_flatten(pc.list_flatten(pairs)).to_numpy()
    return frozen(flat.astype(np.int32, copy=False).reshape(-1, 2))
