import pickle
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arrowtok.engine import scratch
from arrowtok.engine.interfaces import Boundary
from arrowtok.engine.normalizers import build
from arrowtok.kernels.encode.stages import TEXT
from arrowtok.kernels.runtime import steps
from arrowtok.kernels.runtime.scratch import TooLongError
from tests import support
from tests.engine.normalizers import helpers
from tests.engine.normalizers.helpers import (
    AWKWARD,
    CHAINABLE,
    NAMES,
    assert_same_text,
    assert_same_text_and_offsets,
    run,
    segments_of,
    stages,
    window_of,
)


@st.composite
def segments_and_tokens(draw):
    texts = helpers.texts_over(draw(helpers.alphabets))
    segments = draw(st.lists(texts, min_size=1, max_size=5))
    return segments, [draw(st.sampled_from([TEXT, TEXT, TEXT, 0, 7])) for _ in segments]


def scrambles(count, seed=0):
    chance = random.Random(seed)
    alphabets = (chance.sample(AWKWARD, chance.randint(2, 6)) for _ in range(count))
    return ["".join(chance.choices(alphabet, k=chance.randint(0, 9))) for alphabet in alphabets]


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=25)
@given(segments_and_tokens())
def test_windows_match_the_reference(name, drawn):
    assert_same_text_and_offsets([name], *drawn)


@pytest.mark.parametrize("name", NAMES)
def test_awkward_neighbours_match_the_reference(name):
    assert_same_text_and_offsets([name], scrambles(1000))


@settings(max_examples=150)
@given(st.lists(st.sampled_from(CHAINABLE), min_size=2, max_size=4), segments_and_tokens())
def test_sequences_match_the_reference(names, drawn):
    assert_same_text_and_offsets(names, *drawn)


@pytest.mark.parametrize("first", ["prepend", "replace-start"])
def test_sentencepiece_sequences(first):
    assert_same_text_and_offsets([first, "replace-space"], scrambles(300))


def test_sequences_are_flattened():
    inner = helpers.sequence(helpers.named("NFC"), helpers.sequence(), helpers.strip(True, True))
    steps = helpers.build_stages(helpers.sequence(inner, helpers.replace("Regex", "a+", "b")))
    described = [(step.name, step.path) for step in steps]
    assert described == [("NFC", "kernel"), ("Strip", "kernel"), ("Replace", "automaton")]
    assert build(None) == []


@pytest.mark.parametrize("name", ["NFKC", "bert-uncased", "replace-space", "t5"])
def test_every_offset_in_a_block(name):
    for shift in range(130):
        assert_same_text([name], ["x" * shift + "É e\u0301，\U0002f800\r\n" + "y" * (shift % 67)])


@pytest.mark.parametrize("name", ["NFC", "NFKD", "bert-uncased", "replace-space", "t5"])
def test_real_text(name):
    assert_same_text_and_offsets([name], [text[:500] for text in support.corpus_sample(3)])


@pytest.mark.parametrize("name", ["NFKC", "NFKD", "t5", "replace-long", "replace-nothing"])
def test_text_that_outgrows_the_first_buffer(name):
    assert_same_text_and_offsets([name], ["a", "\ufdfaé" * 100, "x" * 400], [TEXT, TEXT, 3])


def test_growth_without_end_is_refused(monkeypatch):
    monkeypatch.setattr(scratch, "MAX_TEXT_BYTES", 10_000)
    with pytest.raises(TooLongError):
        run(["NFKD"], window_of(["\ufdfa" * 1000]))


@pytest.mark.parametrize("name", ["NFC", "NFD", "bert-accents", "odd-map"])
def test_long_runs_of_mixed_marks(name):
    marks = random.Random(0).choices("\u0301\u0323\u0334\u0345\u094d\u302e\U0001d165", k=100_000)
    assert_same_text([name], ["क" + "".join(marks) + "क\u0301"])


@pytest.mark.parametrize("name", ["NFC", "NFKC", "t5", "strip", "replace-spaces"])
@pytest.mark.parametrize("text", ["", "plain text", "й é 中 ที่", "தமிழா x\u0301"])
def test_unchanged_text_is_not_copied(name, text):
    window = window_of([text], with_offsets=True)
    memory = scratch.Scratch()
    (stage,) = stages(name)
    after = memory.run(steps.call, stage.step(), window)
    assert after.text.ctypes.data == window.text.ctypes.data


@pytest.mark.parametrize("name", ["NFC", "bert-uncased", "t5", "strip", "replace-spaces"])
def test_stages_pickle(name):
    (copy,) = pickle.loads(pickle.dumps(stages(name), protocol=5))
    window = window_of(scrambles(50))
    assert segments_of(scratch.call(copy.step(), window)) == segments_of(run([name], window))


@pytest.mark.parametrize("name", NAMES)
def test_mapped_boundaries_are_independent_of_context(name):
    (stage,) = stages(name)
    normalize = helpers.reference(name).normalizer.normalize_str
    chance = random.Random(0)
    for _ in range(1500):
        alphabet = chance.sample(AWKWARD, 4)
        boundary = Boundary(*chance.choices(alphabet, k=2))
        if mapped := stage.map_boundary(boundary):
            before, after = (
                "".join(chance.choices(alphabet, k=chance.randint(0, 3))) for _ in "ab"
            )
            head, tail = normalize(before + boundary.left), boundary.right + after
            rest = normalize(boundary.left + tail).removeprefix(normalize(boundary.left))
            assert normalize(before + boundary.left + tail) == head + rest
            assert head[-1] == mapped.left
            assert rest.startswith(mapped.right) or (not rest and name.startswith("strip"))


@pytest.mark.parametrize(
    ("name", "boundary", "mapped"),
    [
        ("NFC", "é ", "é "),
        ("NFC", "。中", "。中"),
        ("NFC", "中，", "中，"),
        ("NFC", " e", None),
        ("NFKC", "，中", ",中"),
        ("bert-uncased", "D\n", "d "),
        ("bert-uncased", "。中", "。 "),
        ("t5", "d ", "d "),
        ("t5", "中，", "中,"),
        ("t5", "\r\n", None),
        ("prepend", "d ", "d "),
        ("replace-space", "d ", "d▁"),
        ("replace-spaces", "d ", "d "),
        ("strip", "d ", "d "),
    ],
)
def test_ordinary_boundaries_are_mapped(name, boundary, mapped):
    assert stages(name)[0].map_boundary(Boundary(*boundary)) == (mapped and Boundary(*mapped))
