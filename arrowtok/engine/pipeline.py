"""One tokenizer's stages, joined into a program that runs over a job's rows in one native call."""

from typing import Any

import numpy as np

from arrowtok.engine import models, seams
from arrowtok.engine.models.bpe.cutting import Cutter
from arrowtok.engine.offsets import Trace, TraceBuffer, traced_tokens
from arrowtok.engine.piece_cache import Logs, PieceCache, choose_seeds
from arrowtok.engine.preparation import Preparation
from arrowtok.engine.spaces import with_plain_spaces
from arrowtok.engine.window import Texts
from arrowtok.engine.worker import IdBuffer, Operation, Worker
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.encode import rows
from arrowtok.kernels.encode.offsets import trace_window
from arrowtok.kernels.models.pieces import UNENCODABLE
from arrowtok.kernels.runtime.steps import Step
from arrowtok.loading import spec

_SAMPLED_TOKENS = 1024


class Pipeline:
    """Thread-safe: the tables never change, and each running call borrows a Worker."""

    def __init__(self, tokenizer: spec.Spec) -> None:
        self.post_processor, self.settings = tokenizer.post_processor, tokenizer.settings
        running = with_plain_spaces(tokenizer)
        self._prepare = Preparation(running)
        self._model = models.build(running.model, self._prepare.leaves_bytes)
        self._seeds = choose_seeds(self._model)
        self._cut = Cutter(self._model, self._seeds, self._prepare.leaves_bytes)
        self._idle: list[Worker] = []
        self._caches: list[PieceCache] = []  # made on first use; if threads race, the first counts
        self._joins = None if self._model.whole_tokens_win else self._model.joins

        vocab = spec.ids_by_token(tokenizer.model)
        ids = vocab | {token.content: token.id for token in tokenizer.added_tokens}
        self.vocab_size = max(ids.values(), default=-1) + 1
        self.bos_id, self.eos_id, self.pad_id = (
            None if token is None else ids.get(token)
            for token in (self.settings.bos_token, self.settings.eos_token, self.settings.pad_token)
        )
        self._tokens = traced_tokens(self._model, vocab, self.post_processor)
        self.holds_gil = any(path == "regex" for _, _, path in self.stages())
        self.ids_per_byte = self._estimate_ids_per_byte()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_idle": [], "_caches": []}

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

    def count(self, texts: Texts, split_special_tokens: bool = False) -> Int64s:
        if self._model.can_fail:  # only the ids themselves tell
            return self.trace(texts, split_special_tokens).counts
        return self.run(Operation("count", split_special_tokens), texts, TraceBuffer(0, False))

    def trace(self, texts: Texts, split_special_tokens: bool = False) -> Trace:
        size = texts.offsets.item(-1) - texts.offsets.item(0)
        out = TraceBuffer(size, trims=bool(len(self._tokens.blanks)))
        return out.trace(self.run(Operation("trace", split_special_tokens), texts, out))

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

    def run(self, operation: Operation, texts: Texts, out: IdBuffer) -> Int64s:
        """Appends each row's ids to `out`, and returns the rows' lengths."""
        try:
            worker = self._idle.pop()
        except IndexError:
            if not self._caches:
                self._caches.append(PieceCache(self._seeds))
                del self._caches[1:]
            worker = Worker(self._caches[0])
        start, logs = out.used, self._caches[0].logs
        try:
            counts = worker.run(self._program, operation, texts, out)
        finally:
            if logs is self._caches[0].logs:
                self._idle.append(worker)
            else:
                self._idle.clear()  # they would keep the earlier logs alive
        if self._model.can_fail:
            for failed in np.flatnonzero(out.array[start : out.used] == UNENCODABLE)[:1]:
                raise RowError(
                    int(np.searchsorted(counts.cumsum(), failed, "right")),
                    f"the {self._model.name} vocabulary cannot spell this text and has no unknown "
                    "token; add one to the tokenizer, or leave the row out",
                )
        return counts

    def _program(self, operation: Operation, logs: Logs, table: Int32s) -> Step:
        """text -> pieces -> the cache -> its full log -> parts -> the cache again -> the model"""
        kind, split_special, before, after = operation
        cache, model, cuts = self._caches[0], self._model.step(traced=False), self._cut.steps()
        in_parts = self._cut.for_misses(cache.finder(table, logs.current, model), model)
        finder = cache.finder(table, logs.current, cache.behind(logs, in_parts))
        if kind == "trace":
            words = self._prepare.step(split_special, True, [])
            return trace_window(words, cuts, finder, self._model.step(traced=True), self._tokens)
        pieces = self._prepare.step(split_special, False, cuts)
        frame = np.array(before, np.int32), np.array(after, np.int32)
        return rows.encode_window(pieces, finder, *frame, kind == "count")
