import itertools

import numpy as np
import pytest
from tokenizers import Regex, pre_tokenizers

from arrowtok.engine import pre_tokenizers as ours
from arrowtok.engine.pre_tokenizers import vector
from arrowtok.engine.scratch import call
from arrowtok.kernels.encode.stages import run_stages
from arrowtok.loading import spec
from tests.engine.harness import (
    as_texts,
    assert_rows_equal,
    by_row,
    cached_engine,
    random_rows,
    starts_of,
)
from tests.support import BYTE_LEVEL, THOROUGH

PATTERNS = [pattern for pattern, _ in vector.grammars()]
CLASS_PATTERNS = [r"\p{N}{1,3}", r"\p{L}{1,70}", r"[一-龥぀-ゟ゠-ヿ]+", r"\s"]


def split(pattern, rows, behavior="Isolated", invert=False):
    (step,), _ = ours.build(spec.Split(spec.Pattern(regex=pattern), behavior, invert), False)
    assert step.path == "vector"
    text, bounds = as_texts(rows)
    edges = starts_of(call(run_stages([], [step.step()]), text, bounds))
    return by_row(np.diff(edges), np.diff(edges.searchsorted(bounds)))


def lengths(reference, rows):
    return [[len(piece.encode()) for piece, _ in reference.pre_tokenize_str(row)] for row in rows]


@pytest.mark.parametrize("pattern", PATTERNS + CLASS_PATTERNS, ids=itertools.count())
def test_splits_as_the_reference_does(pattern):
    rows = random_rows(6, 30_000 if THOROUGH else 1_200, longest=60)
    short = itertools.product("sA中\u03011'/ \t\n", repeat=5 if THOROUGH else 3)
    rows += ["".join(row) for row in short]
    reference = pre_tokenizers.Split(Regex(pattern), "isolated")
    assert_rows_equal(rows, split(pattern, rows), lengths(reference, rows))


def test_keeping_only_the_matches_takes_the_vector_path_too():
    rows, reference = random_rows(7, 500), pre_tokenizers.Split(Regex(PATTERNS[1]), "removed", True)
    assert split(PATTERNS[1], rows, "Removed", True) == lengths(reference, rows)


@pytest.mark.parametrize("name", BYTE_LEVEL)
def test_published_patterns_take_the_vector_path(name):
    assert {
        path for stage, _, path in cached_engine(name).stages() if stage == "pre-tokenizer"
    } == {"vector"}
