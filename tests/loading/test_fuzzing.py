"""A damaged tokenizer either works or raises an ArrowtokError."""

import base64
import contextlib
import copy
import json
import os
import random

import pytest
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

import arrowtok
from arrowtok.loading import load_source
from tests.loading.parsers.test_sentencepiece import trained

ROUNDS = int(os.environ.get("ARROWTOK_FUZZ_ROUNDS", "60"))
TEXTS = ["", "ab a b", " Ab<s>\tba é中🧿 12", "a" * 70]
VOCABULARY = ["<unk>", "a", "b", "ab", "▁", "▁a", "##b", "Ġ", "Ġa", "<0x20>"]
ODD_VALUES = [
    None, True, False, -1, 0, 1, 7, 2**21 - 2, 2**31, 2**64, 0.5, -1e308, "", "a", "a b", "\0", "(",
    "[", "a*", "\ud800", "<s>", "B", "Sequence", "Unigram", "ByteLevel", [], [[]], ["a", "b"], {},
]  # fmt: skip


def tokenizer_json(family):
    ids = {token: id for id, token in enumerate(VOCABULARY)}
    if family == "byte level":
        tokenizer = Tokenizer(models.BPE(ids, [("a", "b"), ("Ġ", "a")]))
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(r" ?\p{L}+|\d{1,3}"), "isolated"),
                pre_tokenizers.ByteLevel(),
            ]
        )
        tokenizer.post_processor = processors.RobertaProcessing(("b", 2), ("a", 1))
        tokenizer.decoder = decoders.ByteLevel()
    elif family == "wordpiece":
        tokenizer = Tokenizer(models.WordPiece(ids, unk_token="<unk>"))
        tokenizer.normalizer = normalizers.BertNormalizer()
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        tokenizer.post_processor = processors.TemplateProcessing("a $A", "$A a $B:1", [("a", 1)])
        tokenizer.decoder = decoders.WordPiece()
    else:
        tokenizer = Tokenizer(models.Unigram([(token, -1.5) for token in VOCABULARY], 0, True))
        tokenizer.normalizer = normalizers.Sequence(
            [normalizers.Prepend("▁"), normalizers.Replace(Regex(" +"), "▁")]
        )
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
        tokenizer.decoder = decoders.Sequence(
            [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip()]
        )
    tokenizer.add_special_tokens(["<s>"])
    tokenizer.add_tokens(["ba"])
    return json.loads(tokenizer.to_str())


def places(value):
    """(container, key) of everything inside a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def with_a_value_changed(file, rng):
    file = copy.deepcopy(file)
    (container, key), (other, other_key) = rng.choices([*places(file)], k=2)
    if rng.random() < 0.2:
        del container[key]
    else:
        container[key] = copy.deepcopy(rng.choice([other[other_key], *ODD_VALUES]))
    return json.dumps(file).encode()


def with_bytes_changed(content, rng):
    # A model's options are at its end, behind all its pieces.
    start = rng.randrange(rng.choice([0, max(len(content) - 200, 0)]), len(content))
    stop = rng.choice([start, start + 1, start + 1, start + rng.randrange(40), len(content)])
    filler = rng.choice([b"", rng.randbytes(1), bytes([rng.choice(content)]), b"\xff" * 11])
    return content[:start] + filler + content[stop:]


def count_survivors(path, mutate, **options):
    rng, survivors = random.Random(0), 0
    for _ in range(ROUNDS):
        path.write_bytes(mutate(rng))
        with contextlib.suppress(arrowtok.ArrowtokError):
            tokenizer = arrowtok.load(path, **options)
            tokenizer.decode(tokenizer.encode(TEXTS)).validate(full=True)
            survivors += 1
    return survivors


@pytest.mark.parametrize("family", ["byte level", "wordpiece", "unigram"])
def test_tokenizer_json(tmp_path, family):
    file, path = tokenizer_json(family), tmp_path / "fuzzed.json"
    content = json.dumps(file).encode()
    assert 0 < count_survivors(path, lambda rng: with_a_value_changed(file, rng)) < ROUNDS
    assert 0 < count_survivors(path, lambda rng: with_bytes_changed(content, rng)) < ROUNDS


def test_tokenizer_config(tmp_path):
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer_json("wordpiece")))
    config = {"eos_token": {"content": "<s>"}, "pad_token": "a", "model_max_length": 9}
    rng = random.Random(0)
    for _ in range(ROUNDS):
        (tmp_path / "tokenizer_config.json").write_bytes(with_a_value_changed(config, rng))
        assert isinstance(load_source(tmp_path).spec().settings.eos_token, str | None)


def test_rank_file(tmp_path):
    tokens = [*(bytes([byte]) for byte in range(256)), b"ab", b" a", b"aa", b"aaaa"]
    content = b"".join(b"%s %d\n" % (base64.b64encode(t), rank) for rank, t in enumerate(tokens))
    path, pattern = tmp_path / "fuzzed.tiktoken", r" ?\S+|\s+"
    survivors = count_survivors(path, lambda rng: with_bytes_changed(content, rng), pattern=pattern)
    assert 0 < survivors < ROUNDS


def test_sentencepiece(tmp_path):
    path = trained(tmp_path, model_type="bpe", normalization_rule_name="identity")
    content = path.read_bytes()
    assert 0 < count_survivors(path, lambda rng: with_bytes_changed(content, rng)) < ROUNDS
