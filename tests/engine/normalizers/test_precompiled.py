import itertools
import random

import numpy as np
import pytest
import tokenizers

from arrowtok.engine.normalizers.precompiled import Precompiled
from arrowtok.engine.scratch import call
from arrowtok.errors import TokenizerError
from tests.engine.normalizers import helpers

SMALL = helpers.charsmap_of({"a": "é", "e\u0301": "", "中": "middle"})


def packed(units, strings=b"x\0"):
    return (4 * len(units)).to_bytes(4, "little") + np.array(units, "<u4").tobytes() + strings


def test_known_quirks():
    window = helpers.run(
        ["t5"], helpers.window_of(["\uff41\u0301", "q\r\nr", "\uff41\u0301\u0301"])
    )
    assert helpers.segments_of(window) == ["a", "q r", "a\u0301\u0301"]


@pytest.mark.parametrize("name", ["odd-map", "prepending-map"])
@pytest.mark.parametrize(
    "alphabet",
    [
        "a\r\n\u0301\u0600\U000110bd",
        "क\u094d\u0301\u200d\u093e©",
        "\u1100\u1161\u11a8가\u0301\u0600",
    ],
)
def test_every_short_string(name, alphabet):
    strings = list(map("".join, itertools.product(alphabet, repeat=4)))
    helpers.assert_same_text_and_offsets([name], strings)


def test_a_map_without_rules_changes_nothing():
    stage = Precompiled(helpers.charsmap_of({"longer than a grapheme": "x"}))
    assert helpers.segments_of(call(stage.step(), helpers.window_of(["a\u0301"]))) == ["a\u0301"]


@pytest.mark.parametrize(
    ("charsmap", "problem"),
    [
        (b"", "cut off"),
        (SMALL[:1000], "cut off"),
        (packed([1 << 20] * 256), "points outside"),
        (SMALL + b"\xff", "not UTF-8"),
        (SMALL[: -len("é\0\0middle\0".encode())], "points to no string"),
        (packed([byte << 10 | byte for byte in range(256)]), "too many rules"),
    ],
    ids=["empty", "cut", "outside", "not-utf8", "no-strings", "cycle"],
)
def test_malformed_maps_are_refused(charsmap, problem):
    with pytest.raises(TokenizerError, match=f"precompiled_charsmap.*{problem}"):
        Precompiled(charsmap)


def test_mutated_maps_are_refused_or_exact():
    chance, text, loaded = random.Random(0), "a e\u0301 中 b\u0301", 0
    in_use = [index // 4 * 4 for index, byte in enumerate(SMALL[:-4]) if byte]
    for _ in range(150):
        mutated = bytearray(SMALL)
        mutated[chance.choice(in_use) + chance.randrange(4)] ^= 1 << chance.randrange(8)
        try:
            stage = Precompiled(bytes(mutated))
        except TokenizerError:
            continue
        loaded += 1
        expected = tokenizers.normalizers.Precompiled(bytes(mutated)).normalize_str(text)
        assert helpers.segments_of(
            call(stage.step(), helpers.window_of([text], with_offsets=True))
        ) == [expected]
    assert 0 < loaded < 150
