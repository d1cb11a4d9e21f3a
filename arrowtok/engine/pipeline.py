"""One tokenizer's stages, run over rows a window at a time."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from arrowtok import spec
from arrowtok.engine import models, seams
from arrowtok.engine.cached_model import choose_seeds, new_cache
from arrowtok.engine.cutting import Cutter
from arrowtok.engine.models.base import ids_by_token
from arrowtok.engine.piece_cache import PieceCache
from arrowtok.engine.pre_tokenizers.divided import Divided
from arrowtok.engine.preparation import Preparation
from arrowtok.engine.tracing import Trace, Tracer
from arrowtok.engine.window import Texts
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.emit import Found, Layout, count_ids, write_ids
from arrowtok.kernels.pieces import OVERHANG, UNENCODABLE
from arrowtok.kernels.utf8 import VALID, first_invalid_byte

WINDOW_BYTES = 2 << 20  # large enough that Python's share is small, small enough to stay in cache
# A new piece takes the slow path each time it occurs in its window, so a new cache starts small.
FIRST_WINDOW_BYTES = 512 << 10
MAX_ROW_BYTES = 1 << 30
_SAMPLED_TOKENS = 1024

Result = TypeVar("Result")


class IdBuffer(Protocol):
    array: Int32s
    used: int

    def grow(self, at_least: int, bytes_left: int) -> None:
        """Makes `array` at least that long, keeping array[:used]."""


class Pipeline:
    """Thread-safe: the tables never change, and each running call borrows a cache of its own."""

    def __init__(self, tokenizer: spec.Spec) -> None:
        self.post_processor, self.settings = tokenizer.post_processor, tokenizer.settings
        self._prepare = Preparation(tokenizer)
        self._model = models.build(tokenizer.model, self._prepare.leaves_bytes)
        self._seeds = choose_seeds(self._model)
        self._cut = Cutter(self._model, self._seeds, self._prepare.leaves_bytes)
        self._idle_caches: list[PieceCache] = []
        self._joins = None if self._model.whole_tokens_win else self._model.joins

        vocab = ids_by_token(tokenizer.model)
        ids = vocab | {token.content: token.id for token in tokenizer.added_tokens}
        self.vocab_size = max(ids.values(), default=-1) + 1
        self.bos_id, self.eos_id, self.pad_id = (
            None if token is None else ids.get(token)
            for token in (self.settings.bos_token, self.settings.eos_token, self.settings.pad_token)
        )
        self._tracer = Tracer(self._model, vocab, self.vocab_size, self.post_processor)
        self.holds_gil = any(path == "regex" for _, _, path in self.stages())
        self.ids_per_byte = self._estimate_ids_per_byte()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_idle_caches": []}

    def _estimate_ids_per_byte(self) -> float:
        # Ids roughly follow frequency, so a sample that thins out with rank resembles text.
        lengths = self._model.vocabulary.lengths
        if len(lengths) < 2:
            return 1.0
        ranks = np.geomspace(min(256, len(lengths) // 2), len(lengths) - 1, _SAMPLED_TOKENS)
        return 1 / max(float(lengths[ranks.astype(int)].mean()), 1.0)

    def stages(self) -> list[tuple[str, str, str]]:
        """(stage, component, path)"""
        return [*self._prepare.stages(), ("model", self._model.name, "kernel")]

    def encode(
        self,
        texts: Texts,
        out: IdBuffer,
        before: tuple[int, ...] = (),
        after: tuple[int, ...] = (),
        split_special_tokens: bool = False,
    ) -> Int64s:
        """Appends before + ids + after for each row to `out`. Returns the rows' lengths."""
        frame = np.array(before, np.int32), np.array(after, np.int32)

        def encode_window(divided: Divided, cache: PieceCache, bytes_left: int) -> Int64s:
            found, layout = self._find(divided, cache)
            counts = np.empty(len(layout.rows) - 1, np.int64)
            end = out.used + count_ids(found, layout, len(before) + len(after), counts)
            if end + OVERHANG > len(out.array):
                out.grow(end + OVERHANG, bytes_left)
            write_ids(found, layout, *frame, out.array[out.used :])
            self._check(out.array[out.used : end], counts)
            out.used = end
            return counts

        return _joined(self._run(encode_window, texts, split_special_tokens))

    def count(self, texts: Texts, split_special_tokens: bool = False) -> Int64s:
        if self._model.can_fail:  # only the ids themselves tell
            return self.trace(texts, split_special_tokens).counts

        def count_window(divided: Divided, cache: PieceCache, bytes_left: int) -> Int64s:
            counts = np.empty(len(divided.window.rows) - 1, np.int64)
            count_ids(*self._find(divided, cache), 0, counts)
            return counts

        return _joined(self._run(count_window, texts, split_special_tokens))

    def trace(self, texts: Texts, split_special_tokens: bool = False) -> Trace:
        def trace_window(divided: Divided, cache: PieceCache, bytes_left: int) -> Trace:
            trace = self._tracer(divided, self._cut(divided), cache)
            self._check(trace.ids, trace.counts)
            return trace

        traces = self._run(trace_window, texts, split_special_tokens, traced=True)
        return Trace(*(_joined(list(field)) for field in zip(*traces, strict=True)))

    def cut_near(self, row: Bytes, position: int) -> seams.Cut | None:
        """A place soon after `position` where the row can be encoded in two halves."""
        found = seams.find(self._prepare, self._joins, row, position)
        if found is None:
            return None
        resume, end = found
        try:
            return seams.Cut(end, resume, int(self.count(Texts(row, np.array(found)))[0]))
        except RowError:  # encoding the row whole will report it, in its place
            return None

    def _find(self, divided: Divided, cache: PieceCache) -> tuple[Found, Layout]:
        pieces, layout = self._cut(divided).pieces()
        return cache.find(pieces), layout

    def _check(self, ids: Int32s, counts: Int64s) -> None:
        if self._model.can_fail and len(failed := np.flatnonzero(ids == UNENCODABLE)):
            raise RowError(
                int(np.searchsorted(counts.cumsum(), failed[0], "right")),
                f"the {self._model.name} vocabulary cannot spell this text and has no unknown "
                "token; add one to the tokenizer, or leave the row out",
            )

    def _run(
        self,
        work: Callable[[Divided, PieceCache, int], Result],
        texts: Texts,
        split_special_tokens: bool,
        traced: bool = False,
    ) -> list[Result]:
        """Calls `work` on each window; at least once, even for no rows."""
        data, offsets = texts
        try:
            cache = self._idle_caches.pop()
        except IndexError:
            cache = new_cache(self._model, self._seeds)
        results: list[Result] = []
        first, rows, stop = 0, len(offsets) - 1, int(offsets[-1])
        while first < rows or not results:
            begin, last = int(offsets[first]), rows
            size = min(FIRST_WINDOW_BYTES + cache.bytes_seen // 2, WINDOW_BYTES)
            if stop - begin > size:
                last = max(int(offsets.searchsorted(begin + size, "right")) - 1, first + 1)
            end = int(offsets[last])
            text, bounds = data[begin:end], offsets[first : last + 1] - begin
            try:
                _validate(text, bounds)
                divided = self._prepare(text, bounds, split_special_tokens, traced)
                results.append(work(divided, cache, stop - end))
            except RowError as error:
                self._idle_caches.append(cache)  # never raised while the cache is at work
                raise error.moved(first) from None
            first = last
        # An interrupted cache may be half updated, so after other exceptions it is not returned.
        self._idle_caches.append(cache)
        return results


def _validate(text: Bytes, bounds: Int64s) -> None:
    if len(text) > MAX_ROW_BYTES:
        raise RowError(
            0,
            f"{len(text):,} bytes of text have no place where this tokenizer can be cut; the limit "
            f"is {MAX_ROW_BYTES:,}, so split the text into several rows",
        )
    invalid = first_invalid_byte(text, bounds)
    if invalid != VALID:
        row = int(np.searchsorted(bounds, invalid, "right")) - 1
        nearby = text[max(invalid - 8, bounds[row]) : min(invalid + 8, bounds[row + 1])].tobytes()
        raise RowError(
            row,
            f"the text is not valid UTF-8, near {nearby!r}; "
            "decode it from its real encoding, or leave the row out",
        )


def _joined(arrays: list[Int64s]) -> Int64s:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
