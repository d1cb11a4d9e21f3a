"""The engine: one tokenizer's stages, joined into a program that runs in one native call."""

import functools
from typing import Any

import numpy as np

from arrowtok.engine import models
from arrowtok.engine.interfaces import Texts
from arrowtok.engine.models.bpe.cutting import Cutter
from arrowtok.engine.offsets import OffsetBuffer, TokenOffsets, build_offset_tables
from arrowtok.engine.piece_cache import Logs, PieceCache, choose_seeds
from arrowtok.engine.preprocessor import Preprocessor
from arrowtok.engine.spaces import use_plain_spaces
from arrowtok.engine.split_points import SeparatorFinder, SplitPoint, find_safe_boundary
from arrowtok.engine.worker import IdBuffer, Operation, Worker
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.encode import rows
from arrowtok.kernels.encode.offsets import encode_window_with_offsets
from arrowtok.kernels.models.pieces import UNENCODABLE
from arrowtok.kernels.runtime.steps import Step
from arrowtok.loading import spec

_SAMPLED_TOKENS = 1024


class Engine:
    """Encodes rows of text to ids, without post-processing.

    Thread-safe: the tables never change, and each running call borrows a Worker.
    """

    def __init__(self, tokenizer: spec.Spec) -> None:
        self.post_processor, self.settings = tokenizer.post_processor, tokenizer.settings
        effective = use_plain_spaces(tokenizer)
        self.preprocessor = Preprocessor(effective)
        self.model = models.build(effective.model, self.preprocessor.is_byte_level)
        self._seeds = choose_seeds(self.model)
        self._cutter = Cutter(self.model, self._seeds, self.preprocessor.is_byte_level)
        self._idle: list[Worker] = []
        self._caches: list[PieceCache] = []  # made on first use; if threads race, the first counts
        self._joins = None if self.model.matches_whole_pieces else self.model.joins

        vocab = spec.ids_by_token(tokenizer.model)
        ids = vocab | {token.content: token.id for token in tokenizer.added_tokens}
        self.vocab_size = max(ids.values(), default=-1) + 1
        self.bos_id, self.eos_id, self.pad_id = (
            None if token is None else ids.get(token)
            for token in (self.settings.bos_token, self.settings.eos_token, self.settings.pad_token)
        )
        self._offset_tables = build_offset_tables(self.model, vocab, self.post_processor)
        self.holds_gil = any(path == "regex" for _, _, path in self.stages())
        self.ids_per_byte = self._estimate_ids_per_byte()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_idle": [], "_caches": []}

    def _estimate_ids_per_byte(self) -> float:
        # Ids roughly follow frequency, so a sample that thins out with rank resembles text.
        lengths = self.model.vocabulary.lengths
        if len(lengths) < 2:
            return 1.0
        ranks = np.geomspace(min(256, len(lengths) // 2), len(lengths) - 1, _SAMPLED_TOKENS)
        return 1 / max(float(lengths[ranks.astype(int)].mean()), 1.0)

    def stages(self) -> list[tuple[str, str, str]]:
        """Lists (stage, component, execution path) for each stage, ending with the model."""
        return [*self.preprocessor.stages(), ("model", self.model.name, "kernel")]

    def count(self, texts: Texts, split_special_tokens: bool = False) -> Int64s:
        """Returns the number of tokens in each row."""
        if self.model.can_fail:  # only the ids themselves tell
            return self.encode_with_offsets(texts, split_special_tokens).counts
        return self.run(Operation("count", split_special_tokens), texts, OffsetBuffer(0, False))

    def encode_with_offsets(self, texts: Texts, split_special_tokens: bool = False) -> TokenOffsets:
        """Encodes the rows, and gives each token's character offsets and word number."""
        size = texts.offsets.item(-1) - texts.offsets.item(0)
        out = OffsetBuffer(size, trims=bool(len(self._offset_tables.blanks)))
        return out.to_offsets(self.run(Operation("offsets", split_special_tokens), texts, out))

    def find_split_point(self, row: Bytes, position: int) -> SplitPoint | None:
        """Finds a place soon after `position` where the row can be encoded in two halves."""
        found = find_safe_boundary(self.preprocessor, self._joins, row, position)
        if found is None:
            return None
        resume, end = found
        try:
            return SplitPoint(end, resume, int(self.count(Texts(row, np.array(found)))[0]))
        except RowError:  # encoding the row whole will report it, in its place
            return None

    @functools.cached_property
    def separators(self) -> SeparatorFinder:
        return SeparatorFinder(self.preprocessor, self._joins)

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
            counts = worker.run(self._build_program, operation, texts, out)
        finally:
            if logs is self._caches[0].logs:
                self._idle.append(worker)
            else:
                self._idle.clear()  # they would keep the earlier logs alive
        if self.model.can_fail:
            failed = np.flatnonzero(out.array[start : out.used] == UNENCODABLE)
            if len(failed):
                raise RowError(
                    int(np.searchsorted(counts.cumsum(), failed[0], "right")),
                    f"the {self.model.name} vocabulary cannot encode this text and has no unknown "
                    "token; add one to the tokenizer, or leave the row out",
                )
        return counts

    def _build_program(self, operation: Operation, logs: Logs, table: Int32s) -> Step:
        """Chains the steps that carry out an operation on one window.

        text -> pieces -> the cache -> its full log -> subpieces -> the cache again -> the model
        """
        mode, split_special, before, after = operation
        cache, cutter, model = self._caches[0], self._cutter, self.model.step(with_offsets=False)
        cutting_model = cutter.wrap_model(cache.lookup_step(table, logs.current, model), model)
        finder = cache.lookup_step(table, logs.current, cache.with_full_log(logs, cutting_model))
        if mode == "offsets":
            words = self.preprocessor.step(split_special, True, [])
            exact, tables = self.model.step(with_offsets=True), self._offset_tables
            return encode_window_with_offsets(words, cutter.steps(), finder, exact, tables)
        pieces = self.preprocessor.step(split_special, False, cutter.steps())
        frame = np.array(before, np.int32), np.array(after, np.int32)
        return rows.encode_window(pieces, finder, *frame, mode == "count")
