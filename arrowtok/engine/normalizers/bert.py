"""BertNormalizer: clean, space out Chinese characters, strip accents, lowercase."""

import functools

import numpy as np

from arrowtok.engine.normalizers.characters import chained, quick_check, rewrites
from arrowtok.engine.normalizers.normal_forms import NormalForm
from arrowtok.engine.normalizers.rewrite import Rewrite
from arrowtok.engine.unicode.normalization import Mapping, combining_ranks, mapping
from arrowtok.engine.window import Normalizer, Seam
from arrowtok.kernels.normalize.suspects import SUSPECT, if_suspect, in_turn
from arrowtok.kernels.runtime.steps import Step
from arrowtok.loading import spec

_NAME = "BertNormalizer"


@functools.cache
def bert_normalizer(options: spec.BertNormalizer) -> Normalizer:
    before = chained(
        mapping("bert_clean") if options.clean_text else {},
        mapping("bert_chinese") if options.handle_chinese_chars else {},
    )
    after = mapping("lowercase") if options.lowercase else {}
    if options.lowercase if options.strip_accents is None else options.strip_accents:
        return _AccentStripping(before, chained(mapping("bert_marks"), after))
    return _rewrite(before, after)


def _rewrite(*mappings: Mapping) -> Rewrite:
    return Rewrite(_NAME, rewrites(chained(*mappings)))


class _AccentStripping:
    """NFD between two rewrites, the second of which drops nonspacing marks.

    That is a single rewrite, but for the order that NFD gives to marks. The order shows only in
    the few marks that are not dropped, so only text with one of those is taken step by step.
    """

    name = _NAME
    path = "kernel"

    def __init__(self, before: Mapping, after: Mapping) -> None:
        decompositions = mapping("canonical")
        self._at_once = _rewrite(before, decompositions, after)
        self._steps: list[Normalizer] = [_rewrite(before), NormalForm("NFD"), _rewrite(after)]
        ranks = combining_ranks()
        kept = {chr(code) for code in np.flatnonzero(ranks).tolist() if after.get(code) != ""}
        holders = [code for code, parts in decompositions.items() if not kept.isdisjoint(parts)]
        grades = np.zeros_like(ranks)
        grades[[*map(ord, kept), *holders]] = SUSPECT
        self._kept_marks = quick_check(grades)

    def step(self) -> Step:
        stepwise = in_turn([each.step() for each in self._steps])
        return if_suspect(self._kept_marks, stepwise, [self._at_once.step()])

    def carry(self, seam: Seam) -> Seam | None:
        carried: Seam | None = seam
        for step in self._steps:
            carried = carried and step.carry(carried)
        return carried
