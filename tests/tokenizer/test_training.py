"""`arrowtok.train` against BpeTrainer and, for extending, against a naive trainer."""

import json
import random
from collections import Counter
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers
from tokenizers import models, pre_tokenizers, trainers

import arrowtok
from arrowtok.engine.training import merges as merging
from arrowtok.pipeline import run
from arrowtok.pipeline import train as counting
from tests.cli.running import SAMPLE, TEXTS
from tests.support import THOROUGH, reference, reference_ids, shared, tokenizer_file


@pytest.fixture
def saved(tmp_path):
    """Saves a tokenizer, and gives what the reference reads from its file."""

    def save(tok):
        tok.save(tmp_path / "saved")
        return tokenizers.Tokenizer.from_file(str(tmp_path / "saved/tokenizer.json"))

    return save


def model_of(tokenizer):
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


def byte_level(pre_tokenizer=None):
    tokenizer = tokenizers.Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer or pre_tokenizers.ByteLevel(add_prefix_space=False)
    return tokenizer


def trained_by_reference(like, texts, **settings):
    tokenizer = byte_level(like.pre_tokenizer)
    tokenizer.normalizer = like.normalizer
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False, **settings)
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def extended_naively(base, texts, count):
    """Counts every pair again for each merge."""
    vocab, merges = base.get_vocab(), model_of(base)[1]
    pieces = (piece for text in texts for piece, _ in base.pre_tokenizer.pre_tokenize_str(text))
    words = [[token.value for token in base.model.tokenize(piece)] for piece in pieces]
    for _ in range(count):
        pairs = Counter(p for word in words for p in pairwise(word) if "".join(p) not in vocab)
        if not pairs:
            break
        best = min(pairs, key=lambda pair: (-pairs[pair], vocab[pair[0]], vocab[pair[1]]))
        merges.append(best)
        vocab["".join(best)] = max(vocab.values()) + 1
        for word in words:
            for index in range(len(word)):
                if tuple(word[index : index + 2]) == best:
                    word[index : index + 2] = ["".join(best)]
    return vocab, merges


def ties_and_runs(rng):
    letters = rng.choice(["ab", "abc ", "a \n", "aé漢 ", "ab1.\n ", "a"])
    runs = [rng.choice(letters) * rng.choice([1, 1, 1, 2, 3, 9]) for _ in range(12)]
    texts = ["".join(rng.choices(runs, k=rng.randint(1, 40))) for _ in range(rng.randint(1, 20))]
    return texts + rng.choices(texts, k=rng.choice([0, 50]))


@pytest.fixture(params=["as shipped", "with a high floor and a small table"])
def tuning(request, monkeypatch):
    if request.param != "as shipped":
        monkeypatch.setattr(merging, "_FLOOR_RATIO", 0.001)
        monkeypatch.setattr(merging, "_SLOTS_PER_ID", 1)
        monkeypatch.setattr(merging, "_SLOTS_PER_MERGE", 0)
        monkeypatch.setattr(merging, "_CHUNK_WORDS", 16)


def test_random_texts_give_the_references_merges(saved, tuning):
    rng = random.Random(0)
    splits_later = pre_tokenizers.Sequence([pre_tokenizers.ByteLevel(), pre_tokenizers.Digits()])
    likes = [
        byte_level(),
        byte_level(pre_tokenizers.ByteLevel(use_regex=False)),
        byte_level(splits_later),
    ]
    for _ in range(600 if THOROUGH else 60):
        texts, like = ties_and_runs(rng), rng.choice(likes)
        settings = {
            "vocab_size": rng.choice([258, 270, 400, 70_000]),
            "min_frequency": rng.choice([0, 0, 2, 10]),
            # Merges can spell the last two, and "z" is in the alphabet.
            "special_tokens": rng.choice([[], ["<s>"], ["z", "Ġa"], ["ĊĊ", "Ã©"]]),
            **rng.choice([{}, {}, {"max_token_length": rng.randint(1, 6)}]),
        }
        ours = saved(arrowtok.train(texts, like=like, **settings))
        assert model_of(ours) == model_of(trained_by_reference(like, texts, **settings)), texts


def test_extending_gives_a_naive_trainers_merges(saved, tuning):
    rng = random.Random(1)
    for _ in range(300 if THOROUGH else 40):
        base = trained_by_reference(
            byte_level(), ties_and_runs(rng), vocab_size=rng.randint(256, 280)
        )
        vocab, merges = model_of(base)
        unreachable = {token: len(vocab) + n for n, token in enumerate({"aaa", "ab"} - {*vocab})}
        base.model = models.BPE(vocab | unreachable, merges, ignore_merges=rng.random() < 0.5)
        base.add_special_tokens(["<s>"])
        texts, count = ties_and_runs(rng), rng.randint(1, 40)
        ours = saved(arrowtok.train(texts, base.get_vocab_size() + count, extend=base))
        assert model_of(ours) == extended_naively(base, texts, count), texts


@pytest.mark.parametrize("name", ["gpt2", "qwen3", "deepseek-v4"])
@pytest.mark.parametrize("fixture", ["eng_Latn", "hin_Deva", "cmn_Hani"])
def test_real_pipelines_on_real_text(name, fixture, saved):
    texts = pq.read_table(shared(f"corpus/{fixture}.parquet"))["text"].to_pylist()
    texts, like = texts[: None if THOROUGH else 40], reference(name)
    added = sorted(like.get_added_tokens_decoder().items())
    special = [token.content for _, token in added if token.special]
    tok = arrowtok.train(texts, 4000, like=tokenizer_file(name))
    expected = trained_by_reference(like, texts, vocab_size=4000, special_tokens=special)
    assert model_of(theirs := saved(tok)) == model_of(expected)
    assert tok.encode(TEXTS).to_pylist() == reference_ids(theirs, TEXTS)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [None, "gpt2", "roberta", "smollm2", "llama-3", "qwen3", "deepseek-v4"]
)
@pytest.mark.parametrize("how", ["like", "extend", "other special tokens"])
def test_transformers_gives_our_ids(name, how, tmp_path):
    transformers = pytest.importorskip("transformers")
    base = arrowtok.load(tokenizer_file(name).parent) if name else arrowtok.train(TEXTS, 300)
    if how == "extend":
        tok = arrowtok.train(TEXTS, len(base) + 300, extend=base)
    else:
        special_tokens = None if how == "like" else ["<|end|>"]
        tok = arrowtok.train(TEXTS, 2000, like=name and base, special_tokens=special_tokens)
    tok.save(tmp_path)
    theirs, texts = (
        transformers.AutoTokenizer.from_pretrained(tmp_path),
        [*TEXTS, f"a {tok.eos_token} b"],
    )
    assert theirs(texts)["input_ids"] == tok.encode(texts).to_pylist()
    assert (len(theirs), theirs.eos_token_id) == (len(tok), tok.eos_token_id)
    assert arrowtok.load(tmp_path).encode(texts).equals(tok.encode(texts))


def test_the_default_keeps_marks_with_their_letters():
    tok = arrowtok.train(["हिन्दी"] * 3, 300)
    assert len(tok.encode("हिन्दी")) == 1
    assert (tok.eos_token, tok.eos_token_id) == ("<|endoftext|>", 0)
    assert tok.decode(tok.encode(TEXTS)).to_pylist() == TEXTS


def test_special_tokens_in_the_text_are_not_trained_on():
    joined = arrowtok.train(["<|endoftext|>".join(TEXTS)], 600)
    assert joined.get_vocab() == arrowtok.train(TEXTS, 600).get_vocab()


def test_like_keeps_the_templates_with_new_ids():
    roberta = arrowtok.train(TEXTS, 400, like=tokenizer_file("roberta"))
    assert roberta.encode("") == [roberta.token_to_id("<s>"), roberta.token_to_id("</s>")]
    assert arrowtok.train(TEXTS, 400, like=roberta, special_tokens="<e>").encode("") == []
    like = arrowtok.load("HuggingFaceTB/SmolLM2-135M-Instruct")
    tok = arrowtok.train(TEXTS, 400, like=like)
    assert (tok.chat_template, tok.eos_token) == (like.chat_template, like.eos_token)


def test_extending_llama_3_halves_tamil(saved, caplog):
    texts = pq.read_table(shared("corpus/tam_Taml.parquet"))["text"].to_pylist()
    seen, unseen = texts[: len(texts) // 2], texts[len(texts) // 2 :]
    base = arrowtok.load(tokenizer_file("llama-3"))
    tok = arrowtok.train(seen, len(base) + 2000, extend=base)

    def count(tokenizer, texts):
        return sum(tokenizer.count(texts, add_special_tokens=False).to_pylist())

    assert 2 * count(tok, unseen) <= count(base, unseen)
    assert f"{count(tok, seen):,} tokens instead of {count(base, seen):,}" in caplog.text
    assert tok.get_vocab().items() > base.get_vocab().items()
    theirs = saved(tok)
    assert tok.encode(unseen[:20]).to_pylist() == reference_ids(theirs, unseen[:20])
    merging_only = models.BPE(*model_of(theirs))
    for id in range(len(base), len(tok)):
        assert [token.id for token in merging_only.tokenize(tok.id_to_token(id))] == [id]


def test_the_result_depends_on_neither_workers_nor_containers(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "MIN_TASK_BYTES", 1000)
    monkeypatch.setattr(counting, "MAX_JOB_BYTES", 500)
    lines = tmp_path / "texts.jsonl"
    lines.write_text("".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
    table = pa.table({"body": pa.chunked_array([TEXTS[:9], [None], TEXTS[9:]], pa.string())})
    expected = arrowtok.train(TEXTS, 700, n_jobs=1)
    for backend in "threads", "processes":
        assert arrowtok.train(lines, 700, n_jobs=2, backend=backend) == expected
        assert arrowtok.train(table, 700, column="body", n_jobs=3, backend=backend) == expected
    assert arrowtok.train(SAMPLE, 700) == arrowtok.train(iter(TEXTS), 700) == expected


def test_many_distinct_pieces_in_one_row(saved):
    rng = random.Random(2)
    words = ["".join(rng.choices("abcdefgh", k=rng.choice([7, 7, 90]))) for _ in range(3000)]
    texts = [" ".join(words)]
    ours = saved(arrowtok.train(texts, 500, like=byte_level()))
    assert model_of(ours) == model_of(trained_by_reference(byte_level(), texts, vocab_size=500))


def test_counts_have_64_bits(monkeypatch):
    lay_out = merging.lay_out

    def with_huge_counts(model, vocab, counts, rules):
        begins, _, _ = counts.to_arrays()
        counts.records[begins // 8 - 2] <<= 32  # each record's count
        return lay_out(model, vocab, counts, rules)

    expected = arrowtok.train(TEXTS[:5], 400)
    monkeypatch.setattr(merging, "lay_out", with_huge_counts)
    assert arrowtok.train(TEXTS[:5], 400, min_frequency=1 << 32) == expected


def test_bad_rows_are_named_or_skipped(tmp_path):
    rows = pa.array([*map(str.encode, TEXTS[:20]), None, b"bad \xff", *map(str.encode, TEXTS[20:])])
    pq.write_table(pa.table({"text": rows}), file := tmp_path / "in.parquet")
    for data in rows, file:
        with pytest.raises(arrowtok.InputError, match=r"row 21: .*not valid UTF-8"):
            arrowtok.train(data, 600)
    assert arrowtok.train(file, 600, on_error="skip") == arrowtok.train(TEXTS, 600)


def test_a_short_text_states_the_real_size(caplog):
    assert len(arrowtok.train(["abc"], 1000)) == 259
    assert "259 of 1,000 tokens" in caplog.text


@pytest.mark.parametrize(
    ("data", "keywords", "message"),
    [
        (TEXTS, {"like": "bert-base-uncased"}, "is a WordPiece tokenizer, and only byte-level BPE"),
        (TEXTS, {"extend": "t5-base"}, "is a Unigram tokenizer"),
        (TEXTS, {"vocab_size": 256}, "too small.*take 257 ids"),
        (TEXTS, {"extend": "gpt2"}, "too small.*has 50,257 ids"),
        (TEXTS, {"vocab_size": 1 << 21}, "over the limit"),
        (TEXTS, {"vocab_size": "1k"}, "not an integer"),
        (TEXTS, {"like": "gpt2", "extend": "gpt2"}, "cannot go with like="),
        (TEXTS, {"extend": "gpt2", "special_tokens": ["<a>"]}, "cannot go with special_tokens="),
        (TEXTS, {"special_tokens": [""]}, "not empty"),
        (TEXTS, {"special_tokens": ["§"]}, "part of other characters"),
        (TEXTS, {"vocab_size": 2_000_000, "max_memory": 200 << 20}, "a smaller vocabulary"),
        (SAMPLE, {"where": "language == xx"}, "0 rows that the filter leaves"),
        (TEXTS, {"pattern": "a"}, "needs like="),
        (TEXTS, {"where": "a > 1"}, "only when the data is files"),
        (TEXTS, {"backend": "ray"}, "only when the data is files"),
        (TEXTS, {"max_memory": 1 << 20}, "distinct pieces so far need .* raise max_memory="),
        (SAMPLE, {"max_memory": 1 << 20}, "distinct pieces so far need"),
        ([], {}, "no text to train on in 0 rows"),
        (["", None, "<|endoftext|>"], {}, "no text to train on in 3 rows"),
    ],
)
def test_bad_requests(data, keywords, message):
    named = {key: tokenizer_file(keywords[key]) for key in ("like", "extend") if key in keywords}
    with pytest.raises(arrowtok.ArrowtokError, match=message):
        arrowtok.train(data, **{"vocab_size": 1000} | keywords | named)
