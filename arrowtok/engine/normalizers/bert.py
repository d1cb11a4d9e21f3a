"""BertNormalizer: clean, space out Chinese characters, strip accents, lowercase."""

import functools

import numpy as np

from arrowtok.engine.interfaces import Boundary, Normalizer
from arrowtok.engine.normalizers.characters import (
    Rewrite,
    build_character_map,
    build_quick_check,
    compose_mappings,
)
from arrowtok.engine.normalizers.normal_forms import NormalForm
from arrowtok.engine.unicode.normalization import Mapping, combining_ranks, load_mapping
from arrowtok.kernels.normalize.quick_check import FLAGGED, rewrite_in_sequence, run_quick_check
from arrowtok.kernels.runtime.steps import Step
from arrowtok.loading import spec

_NAME = "BertNormalizer"


@functools.cache
def build_bert_normalizer(options: spec.BertNormalizer) -> Normalizer:
    before = compose_mappings(
        load_mapping("bert_clean") if options.clean_text else {},
        load_mapping("bert_chinese") if options.handle_chinese_chars else {},
    )
    after = load_mapping("lowercase") if options.lowercase else {}
    if options.lowercase if options.strip_accents is None else options.strip_accents:
        return _AccentStripping(before, compose_mappings(load_mapping("bert_marks"), after))
    return _rewrite(before, after)


def _rewrite(*mappings: Mapping) -> Rewrite:
    return Rewrite(_NAME, build_character_map(compose_mappings(*mappings)))


class _AccentStripping:
    """NFD between two rewrites, the second of which drops nonspacing marks.

    That is a single rewrite, but for the order that NFD gives to marks. The order shows only in
    the few marks that are not dropped, so only text with one of those is taken step by step.
    """

    name = _NAME
    path = "kernel"

    def __init__(self, before: Mapping, after: Mapping) -> None:
        decompositions = load_mapping("canonical")
        self._at_once = _rewrite(before, decompositions, after)
        self._steps: list[Normalizer] = [_rewrite(before), NormalForm("NFD"), _rewrite(after)]
        ranks = combining_ranks()
        kept = {chr(code) for code in np.flatnonzero(ranks).tolist() if after.get(code) != ""}
        holders = [code for code, parts in decompositions.items() if not kept.isdisjoint(parts)]
        properties = np.zeros_like(ranks)
        properties[[*map(ord, kept), *holders]] = FLAGGED
        self._kept_marks = build_quick_check(properties)

    def step(self) -> Step:
        stepwise = rewrite_in_sequence([stage.step() for stage in self._steps])
        return run_quick_check(self._kept_marks, stepwise, [self._at_once.step()])

    def map_boundary(self, boundary: Boundary) -> Boundary | None:
        mapped: Boundary | None = boundary
        for step in self._steps:
            mapped = mapped and step.map_boundary(mapped)
        return mapped
