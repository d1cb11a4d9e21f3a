import base64
import random
from itertools import product

import pytest

import arrowtok
from arrowtok.errors import InputTypeError, TokenizerError
from tests import support
from tests.engine.harness import random_rows
from tests.engine.regex.oracle import PUBLISHED

CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
R50K = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"
LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CHARACTERS = "aab1 \n'Sé²"


def small_ranks():
    """Ranks in no order that training would give, so some tokens are beyond the merges' reach."""
    rng = random.Random(0)
    words = sorted(
        {"".join(word) for size in (2, 3, 4) for word in product(CHARACTERS, repeat=size)}
    )
    tokens = [bytes([byte]) for byte in range(256)] + ["é".encode(), "²".encode(), b"1111"]
    tokens += [word.encode() for word in words if rng.random() < 1.5 / len(word)]
    tokens = list(dict.fromkeys(tokens))
    rng.shuffle(tokens)
    return {token: rank for rank, token in enumerate(tokens)}


@pytest.fixture
def rank_file(tmp_path):
    lines = (b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in small_ranks().items())
    (tmp_path / "tokenizer.model").write_bytes(b"".join(lines))
    return tmp_path / "tokenizer.model"


def assert_same_ids(path, pattern, special_tokens, texts):
    tiktoken = pytest.importorskip("tiktoken")
    lines = map(bytes.split, path.read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    peer = tiktoken.Encoding(
        "", pat_str=pattern, mergeable_ranks=ranks, special_tokens=special_tokens
    )
    ours = arrowtok.load(path, pattern=pattern, special_tokens=special_tokens)
    ids = ours.encode(texts)
    assert ids.to_pylist() == [peer.encode(text, allowed_special="all") for text in texts]
    assert ours.decode(ids).to_pylist() == [peer.decode(row) for row in ids.to_pylist()]


@pytest.mark.parametrize(
    "pattern",
    [
        CL100K,
        R50K,
        r"[\s\S]+",
        r"\pL+|\d",
        r"^.|[ab]+$|\xE9+|\u{B2}+",
        r"(?:a|b){1,2}+b|[]a$]{2}?1|(?P<name>1{1,2}+)1|.",
        r"(?i)s+a|B+|\s",
        r"\w+|[^\w\s]+|\W",
    ],
)
def test_ids_are_those_of_tiktoken(rank_file, pattern):
    rng = random.Random(1)
    parts = [*CHARACTERS, "<|end|>", "1111"]
    texts = ["".join(rng.choices(parts, k=rng.randint(0, 30))) for _ in range(1500)]
    assert_same_ids(rank_file, pattern, {"<|end|>": 9000}, texts)


def test_llama_3():
    path = support.shared("tokenizers/native/llama-3.tiktoken")
    texts = [*support.corpus_sample(3), "a<|eot_id|> b", " " * 300 + "=" * 300]
    assert_same_ids(path, LLAMA_3, {"<|eot_id|>": 128009}, texts)


@pytest.mark.slow
def test_kimi():
    path, step = support.shared("tokenizers/kimi/tiktoken.model"), 1 if support.THOROUGH else 61
    codes = [code for code in range(0, 0x110000, step) if not 0xD800 <= code < 0xE000]
    texts = [*support.corpus_sample(300 if support.THOROUGH else 3), *random_rows(1, 1500)]
    texts += ["a<|im_end|>中文ABC's々〆 x", *(f"a{c}b {c}{c}1{c}'s中{c}" for c in map(chr, codes))]
    assert_same_ids(path, PUBLISHED["kimi"], {"<|im_end|>": 163586}, texts)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, TokenizerError, "pass pattern="),
        ({"pattern": "(?m)a$"}, TokenizerError, r"`\(\?m\)` in the pattern is not supported"),
        ({"pattern": "[[:alpha:]]"}, TokenizerError, "is not supported"),
        ({"pattern": ".", "special_tokens": {"<s>": 5}}, TokenizerError, "already uses"),
        ({"pattern": ".", "special_tokens": ["<s>"]}, InputTypeError, "must map"),
    ],
)
def test_bad_options(rank_file, options, error, message):
    with pytest.raises(error, match=message):
        arrowtok.load(rank_file, **options)


@pytest.mark.parametrize(
    ("lines", "message"),
    [("YQ== 0\nYg==\n", "line 2"), ("YQ== 0\nYg== 0\n", "same rank"), ("YQ== 0\n", "byte 0x00")],
)
def test_bad_files(tmp_path, lines, message):
    (tmp_path / "ranks").write_text(lines)
    with pytest.raises(TokenizerError, match=message):
        arrowtok.load(tmp_path / "ranks", pattern=".")
