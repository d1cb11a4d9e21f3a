import json
import random

import pytest
import tokenizers

from arrowtok.engine.engine import Engine
from arrowtok.engine.scratch import call
from arrowtok.loading.byte_alphabet import ALPHABET, bytes_to_token
from arrowtok.loading.parsers.tokenizer_json import parse
from tests.engine.harness import (
    as_texts,
    assert_same_ids,
    assert_same_offsets,
    random_rows,
    starts_of,
)
from tests.support import THOROUGH

# They share first, second and last bytes in every way, so that partial tokens are ambiguous.
LETTERS = "中丮席文のーกา កက，a"
BYTE_LEVEL = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": False,
    "use_regex": False,
}


def tokenizer(merges, others=(), ignore_merges=False):
    tokens = dict.fromkeys([*sorted(ALPHABET), *map("".join, merges), *others])
    vocab = {token: id for id, token in enumerate(tokens)}
    model = {"type": "BPE", "vocab": vocab, "merges": merges, "ignore_merges": ignore_merges}
    content = json.dumps({"version": "1.0", "model": model, "pre_tokenizer": BYTE_LEVEL})
    return Engine(parse(content.encode())), tokenizers.Tokenizer.from_str(content)


@pytest.mark.parametrize("seed", range(600 if THOROUGH else 30))
def test_unspaced_text_with_tokens_that_hold_parts_of_characters(seed):
    rng = random.Random(seed)
    symbols, merges = list(bytes_to_token("".join(rng.choices(LETTERS, k=200)).encode())), []
    for _ in range(rng.choice([5, 20, 60])):
        at = rng.randrange(len(symbols) - 1)
        merges.append(symbols[at : at + 2])
        for index in reversed(range(len(symbols) - 1)):
            if symbols[index : index + 2] == merges[-1]:
                symbols[index : index + 2] = ["".join(merges[-1])]
    words = ["".join(rng.choices(LETTERS, k=rng.randint(1, 2))) for _ in range(seed % 4)]
    pair = tokenizer(
        merges, [bytes_to_token(word.encode()) for word in words], ignore_merges=seed % 3 > 0
    )
    rows = [*random_rows(seed, 150, list(LETTERS), 5), *random_rows(seed, 10, list(LETTERS), 200)]
    assert_same_ids(*pair, [*rows, *words])
    assert_same_offsets(*pair, rows)


def test_a_subpiece_is_not_taken_for_a_token_that_no_merge_makes():
    pair = tokenizer([], [bytes_to_token("中文".encode())], ignore_merges=True)
    assert_same_ids(*pair, ["中文", "中文の", "の中文", "の中文の"])


def test_unspaced_text_is_cut_before_the_cache():
    engine, _ = tokenizer([], [bytes_to_token("中文".encode())])
    prepare = engine.preprocessor.step(False, False, engine._cutter.steps())
    assert starts_of(call(prepare, *as_texts(["の中文のกา"]))).tolist() == [0, 3, 9, 12, 15, 18]
