import itertools
import json
import random

import pytest
import tokenizers

from arrowtok.engine.engine import Engine
from arrowtok.engine.spaces import use_plain_spaces
from arrowtok.loading.parsers.tokenizer_json import parse
from tests.engine.harness import assert_same_ids, assert_same_offsets, random_rows
from tests.support import THOROUGH, tokenizer_file

PARTS = [*"ab.é中 ▁\n", "<s>", "a b"]
TO_MARKERS = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
PREPEND = {"type": "Prepend", "prepend": "▁"}
STRIP = {"type": "Strip", "strip_left": True, "strip_right": False}
SPLIT = {"type": "Split", "pattern": {"String": " "}, "behavior": "Removed", "invert": False}


def metaspace(scheme):
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": False}


FRONTS = [
    ([TO_MARKERS], SPLIT),
    ([PREPEND, TO_MARKERS], None),
    ([TO_MARKERS, PREPEND], None),
    *itertools.product([[], [STRIP]], map(metaspace, ["first", "always", "never"])),
]


def content(rng, normalizers, pre_tokenizer):
    """Its tokens may hold real spaces, and have several merges each, as converted ones do."""
    tokens, merges = ["<unk>", *rng.sample("ab.é ", 4), "▁"], []
    for _ in range(40):
        merges.append(rng.choices(tokens[1:12], k=2))
        tokens = [*dict.fromkeys([*tokens, "".join(merges[-1])])]
    pairs = [[a, b] for a, b in itertools.product(tokens, repeat=2) if a + b in tokens]
    merges += rng.sample(pairs, len(pairs))
    tokens += [f"<0x{byte:02X}>" for byte in range(256)]
    model = {
        "type": "BPE",
        "vocab": {token: id for id, token in enumerate(tokens)},
        "merges": [*map(list, dict.fromkeys(map(tuple, merges)))],
        "unk_token": rng.choice(["<unk>", "<unk>", "<unk>", None]),
        **{flag: rng.random() < 0.5 for flag in ("byte_fallback", "fuse_unk", "ignore_merges")},
    }
    flags = {name: rng.random() < 0.3 for name in ("lstrip", "rstrip", "single_word", "normalized")}
    added = [{"id": len(tokens), "content": "<s>", "special": False, **flags}]
    normalizer = {"type": "Sequence", "normalizers": normalizers} if normalizers else None
    parts = {"normalizer": normalizer, "pre_tokenizer": pre_tokenizer, "added_tokens": added}
    return json.dumps({"version": "1.0", "model": model, **parts})


@pytest.mark.parametrize("front", FRONTS, ids=itertools.count())
def test_ids_and_offsets_are_the_references(front):
    for seed in range(300 if THOROUGH else 12):
        described = content(random.Random(seed), *front)
        pair = Engine(parse(described.encode())), tokenizers.Tokenizer.from_str(described)
        rows = random_rows(seed, 60, PARTS, 25)
        assert_same_ids(*pair, rows)
        assert_same_offsets(*pair, rows)


@pytest.mark.parametrize(("name", "swaps"), [("llama-2", True), ("gemma-3", True), ("gpt2", False)])
def test_published_tokenizers_read_spaces(name, swaps):
    tokenizer = parse(tokenizer_file(name).read_bytes())
    assert (" the" in use_plain_spaces(tokenizer).model.vocab) == swaps
