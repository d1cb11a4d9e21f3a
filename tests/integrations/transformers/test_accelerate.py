"""An accelerated tokenizer beside a plain one that has had the same treatment."""

import copy
import functools
import gc
import json
import os
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import datasets
import numpy as np
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, decoders, models, normalizers, pre_tokenizers, processors

import arrowtok
from tests import support
from tests.integrations.transformers.comparing import described, our_calls, outcome
from tests.loaded import SENTENCE, WORDS, prose, small

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("forced"),
    pytest.mark.filterwarnings("ignore:`max_length` is ignored"),
]
TEXTS = [SENTENCE, "Ab a  ab<s> hello", "", "a"]
CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": SENTENCE}]


def both(name, **options):
    import transformers

    kinds = arrowtok.AutoTokenizer, transformers.AutoTokenizer
    return [kind.from_pretrained(support.HUB.get(name, name), **options) for kind in kinds]


@functools.cache
def kept(name):
    toks = both(name, **({"add_prefix_space": True} if name == "roberta" else {}))
    for tok in toks:
        tok.pad_token = tok.pad_token or tok.eos_token
    return toks


@pytest.fixture
def make(tmp_path):
    """Makes a small, plain tokenizer."""
    import transformers

    def make(kind=transformers.PreTrainedTokenizerFast):
        backend = tokenizers.Tokenizer.from_file(str(small(tmp_path)))
        backend.normalizer = normalizers.Sequence(
            [normalizers.NFC(), normalizers.BertNormalizer(False, False, False, False)]
        )
        backend.decoder = decoders.ByteLevel()
        return kind(tokenizer_object=backend, pad_token="<pad>")

    return make


words = st.lists(st.sampled_from([*WORDS, " ", "</s>", "[SEP]", "<|endoftext|>"]), max_size=9)
SWITCHES = (
    "add_special_tokens", "is_split_into_words", "split_special_tokens", "return_length",
    "return_overflowing_tokens", "return_special_tokens_mask", "return_offsets_mapping",
    "return_token_type_ids", "return_attention_mask",
)  # fmt: skip
OPTIONS = {
    "padding": st.sampled_from([True, False, "max_length"]),
    "truncation": st.sampled_from([None, True, False, "only_first", "only_second"]),
    "max_length": st.sampled_from([None, 0, 1, 3, 4, 16, 24, 25]),
    "stride": st.sampled_from([0, 0, 1, 2]),
    "pad_to_multiple_of": st.sampled_from([None, 4]),
    "padding_side": st.sampled_from([None, "left"]),
    "return_tensors": st.sampled_from([None, "np"]),
    **dict.fromkeys(SWITCHES, st.booleans()),
}


@pytest.mark.parametrize("name", ["bert-base-uncased", "roberta", "t5-base", "smollm2"])
@settings(max_examples=3000 if support.THOROUGH else 100)
@given(
    st.lists(st.tuples(words, words, words), min_size=1, max_size=5),
    st.sets(st.sampled_from(["one", "left", "text_pair", "text_target"])),
    st.fixed_dictionaries({}, optional=OPTIONS),
)
def test_the_call(name, rows, manner, options):
    if not options.get("is_split_into_words"):
        rows = [[" ".join(text) for text in row] for row in rows]
    columns = zip(["text", "text_pair", "text_target"], zip(*rows, strict=True), strict=True)
    texts = {k: v[0] if "one" in manner else list(v) for k, v in columns if k in {"text", *manner}}

    def use(tok):
        tok.truncation_side = "left" if "left" in manner else "right"
        out = tok(**texts, **options)
        count = len(out["input_ids"]) if "one" not in manner else 1
        places = [(out.word_ids(row), out.sequence_ids(row)) for row in range(count)]
        rules = tok.backend_tokenizer.truncation, tok.backend_tokenizer.padding
        tokens = [(each.tokens, each.offsets) for each in out.encodings]
        return {"out": out, "more": [places, tokens, out.n_sequences, rules]}

    ours, theirs = kept(name)
    assert outcome(use, ours) == outcome(use, theirs)
    assert "another result" not in arrowtok.explain(ours)


@pytest.mark.parametrize("name", ["bert-base-uncased", "roberta", "t5-base"])
def test_batches_are_ours(name):
    ours, theirs = kept(name)
    ids = theirs(TEXTS, padding=True)["input_ids"]
    for use in (
        lambda tok: tok(TEXTS, TEXTS, padding=True, truncation=True, return_tensors="np"),
        lambda tok: tok([WORDS, WORDS[:2]], is_split_into_words=True),
        lambda tok: tok([("a", "b"), ("c", "d")], return_offsets_mapping=True),
        lambda tok: tok.batch_decode(ids),
        lambda tok: tok.batch_decode(np.array(ids), skip_special_tokens=True),
        lambda tok: tok.batch_decode([*np.array(ids)], True, clean_up_tokenization_spaces=True),
        lambda tok: tok.apply_chat_template([CHAT] * 2, chat_template="{{ messages }}"),
    ):
        before = our_calls(ours)
        assert described(use(ours)) == described(use(theirs))
        assert our_calls(ours) == before + 1


@pytest.mark.parametrize(
    "use",
    [
        lambda tok: tok([]),
        lambda tok: tok(["a", None]),
        lambda tok: tok(["a", b"b"]),
        lambda tok: tok(["a", "\ud800"]),
        lambda tok: tok(["a", ("b", "c")]),
        lambda tok: tok(["a", "b"], ["c"]),
        lambda tok: tok(["a", "b"], "cd"),
        lambda tok: tok(np.array(["a", "b"])),
        lambda tok: tok(TEXTS, return_tensors="jpg"),
        lambda tok: tok(TEXTS, unheard_of=True),
        lambda tok: tok(TEXTS, add_special_tokens=1),
        lambda tok: tok(TEXTS, max_length=-1),
        lambda tok: tok.batch_decode([[1], [-100]]),
        lambda tok: tok.batch_decode([[1], [10**6]]),
        lambda tok: tok.batch_decode([[1], [2.0]]),
        lambda tok: tok.batch_decode([[1], None]),
        lambda tok: tok.batch_decode([[1], 2]),
        lambda tok: tok.decode([[1], [2]]),
        lambda tok: tok.tokenize(SENTENCE),
        lambda tok: tok(TEXTS)[1].ids,
        lambda tok: tok(TEXTS).word_ids(9),
        lambda tok: tok(TEXTS).char_to_token(0, 5),
        lambda tok: [(out := tok(TEXTS)).pop("input_ids"), out, out.data, type(out.data)],
        lambda tok: [tok(TEXTS).input_ids, hasattr(tok(TEXTS), "labels"), tok(TEXTS).is_fast],
        lambda tok: [tok(TEXTS) | {"a": 1}, {"a": 1} | tok(TEXTS), [*tok(TEXTS).values()]],
        lambda tok: [(c := f(tok(TEXTS)), c.tokens(1)) for f in (copy.copy, copy.deepcopy)],
        lambda tok: [(out := tok(TEXTS)).copy().pop("input_ids"), out],
        lambda tok: [type(out := pickle.loads(pickle.dumps(tok(TEXTS)))), out, out.word_ids(1)],
        lambda tok: [out := type(tok(TEXTS))({"a": [1]}), out.is_fast, out.encodings, out.a],
        lambda tok: tok.pad(tok(TEXTS), return_tensors="np"),
        lambda tok: (repr(tok), type(tok).__name__, type(tok).__module__),
    ],
)
def test_odd_calls_and_uses_of_the_result(make, use):
    assert outcome(use, arrowtok.accelerate(make())) == outcome(use, make())


def other_model(backend):
    """As large as the old one."""
    vocab = backend.get_vocab(with_added_tokens=False)
    backend.model = models.BPE(vocab, [("a", "b"), ("Ġ", "Ġ")])


EDITS = {
    "added": lambda tok: tok.add_tokens(["hello"]),
    "special": lambda tok: tok.add_special_tokens({"pad_token": "quick"}),
    "pad": lambda tok: setattr(tok, "pad_token", "</s>"),
    "side": lambda tok: setattr(tok, "padding_side", "left"),
    "inputs": lambda tok: setattr(tok, "model_input_names", ["input_ids"]),
    "split": lambda tok: setattr(tok, "split_special_tokens", True),
    "known token": lambda tok: tok.backend_tokenizer.add_tokens(["ab"]),
    "unbound": lambda tok: tokenizers.Tokenizer.add_tokens(tok.backend_tokenizer, ["hello"]),
    "flags": lambda tok: tok.backend_tokenizer.add_special_tokens([AddedToken("<s>", rstrip=True)]),
    "model": lambda tok: other_model(tok.backend_tokenizer),
    "normalizer": lambda tok: setattr(tok.backend_tokenizer, "normalizer", normalizers.Lowercase()),
    "step": lambda tok: setattr(tok.backend_tokenizer.normalizer[1], "lowercase", True),
    "prefix": lambda tok: setattr(tok.backend_tokenizer.pre_tokenizer, "add_prefix_space", True),
    "decoder": lambda tok: setattr(tok.backend_tokenizer, "decoder", decoders.Fuse()),
    "template": lambda tok: setattr(
        tok.backend_tokenizer,
        "post_processor",
        processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 259)]),
    ),
    "backend": lambda tok: setattr(
        tok, "_tokenizer", tokenizers.Tokenizer.from_str(support.reference("roberta").to_str())
    ),
}


class Halves:
    def pre_tokenize(self, text):
        text.split(lambda _, piece: piece.split("a", "isolated"))


EDITS_FOR_THE_ORIGINAL = {
    "dropout": lambda tok: setattr(tok.backend_tokenizer.model, "dropout", 1.0),
    "Python": lambda tok: setattr(
        tok.backend_tokenizer, "pre_tokenizer", pre_tokenizers.PreTokenizer.custom(Halves())
    ),
    "method": lambda tok: setattr(
        tok, "_convert_encoding", lambda encoding, **_: ({"input_ids": [[7]]}, [encoding])
    ),
}


@pytest.mark.parametrize("name", EDITS | EDITS_FOR_THE_ORIGINAL)
def test_an_edit_counts_from_the_next_call(make, name):
    def use(tok):
        return [tok(TEXTS, padding=True), tok.batch_decode([[5, 220, 256], [257]])]

    ours, theirs = arrowtok.accelerate(make()), make()
    early, expected = use(ours), use(theirs)
    for tok in ours, theirs:
        (EDITS | EDITS_FOR_THE_ORIGINAL)[name](tok)
    before = our_calls(ours)
    assert repr(use(ours)) == repr(use(theirs)) != repr(expected)
    assert our_calls(ours) == (before + 2 if name in EDITS else 0)
    assert [each.tokens for each in early[0].encodings] == [e.tokens for e in expected[0].encodings]


def test_edits_that_the_json_does_not_show(make):
    ours, theirs = arrowtok.accelerate(make()), make()
    for tok in ours, theirs:
        tok.backend_tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True)
        tok.add_tokens(["Hello"])
        tok.backend_tokenizer.normalizer.lowercase = False
        tok.backend_tokenizer.add_tokens([AddedToken("</s>", special=False, normalized=False)])
    for use in (
        lambda tok: tok(["Hello", "hello"]),
        lambda tok: tok.batch_decode([[5], [260]], True),
    ):
        assert outcome(use, ours) == outcome(use, theirs)


def test_a_result_keeps_the_scores_of_its_model():
    ours, theirs = both("t5-base")
    early, expected = (tok(["-------", "a"]) for tok in (ours, theirs))
    ours.add_tokens(["--"])
    assert early.encodings[0].ids == expected.encodings[0].ids == early["input_ids"][0]


def test_languages():
    import transformers

    scores = [(token, -1.0) for token in ("<s>", "<pad>", "</s>", "<unk>", "▁", "a", "b")]
    backend = tokenizers.Tokenizer(models.Unigram(scores, 3))
    kind = getattr(transformers, "MBartTokenizerFast", None) or transformers.MBartTokenizer
    ours, theirs = (
        arrowtok.accelerate(kind(tokenizer_object=backend)),
        kind(tokenizer_object=backend),
    )
    for language in "fr_XX", "de_DE":
        ours.tgt_lang = theirs.tgt_lang = language
        assert ours(TEXTS, text_target=TEXTS) == theirs(TEXTS, text_target=TEXTS)
    assert our_calls(ours) == 4


def test_endless_edits_stop_the_loading(make, monkeypatch):
    monkeypatch.setattr("arrowtok.integrations.transformers.sync.LOAD_COST", 20)
    tok = arrowtok.accelerate(make())
    for number in range(6):
        tok.add_tokens([f"new{number}"])
        assert tok([f"new{number}", "a"])["input_ids"][0] == [len(tok) - 1]
    assert our_calls(tok) == 3 and "edited too often" in arrowtok.explain(tok)
    tok(TEXTS * 100)
    assert our_calls(tok) == 4


def test_the_warning_about_length(make, monkeypatch):
    import transformers

    said = []
    monkeypatch.setattr(transformers.tokenization_utils_base.logger, "warning", said.append)
    for tok in arrowtok.accelerate(make()), make():
        tok.model_max_length = 20
        tok(["a", "b" * 300, "c" * 400])
    assert len(said) == 2 and said[0] == said[1]


def test_small_calls_go_to_the_original(make, monkeypatch):
    monkeypatch.undo()
    tok = arrowtok.accelerate(make())
    tok.batch_decode(tok(TEXTS)["input_ids"])
    assert our_calls(tok) == 0
    tok.batch_decode(tok([prose(20, seed) for seed in range(32)])["input_ids"])
    assert our_calls(tok) == 2


def test_what_cannot_be_accelerated_is_left_as_it_is(make):
    import transformers

    class Reversing(transformers.PreTrainedTokenizerFast):
        def _convert_encoding(self, encoding, **keywords):
            return {"input_ids": [encoding.ids[::-1]]}, [encoding]

    slow, own = transformers.ByT5Tokenizer(), arrowtok.accelerate(make(Reversing))
    assert arrowtok.accelerate(slow) is slow and type(slow) is transformers.ByT5Tokenizer
    assert "no backend" in arrowtok.explain(slow) and "own _convert_encoding" in arrowtok.explain(
        own
    )
    assert own.encode("ba") == make().encode("ba")[::-1]
    assert "not accelerated" in arrowtok.explain(make())
    with pytest.raises(arrowtok.InputTypeError, match=r"processor\.tokenizer"):
        arrowtok.accelerate("gpt2")


def test_a_class_that_wraps_the_common_method_keeps_its_part(make):
    from arrowtok.integrations.transformers.private_api import ENCODE, FAST_TOKENIZER

    def bare(self, *arguments, **keywords):
        keywords["return_attention_mask"] = False
        return getattr(super(kind, self), ENCODE)(*arguments, **keywords)

    kind = type("Bare", (FAST_TOKENIZER,), {ENCODE: bare})
    tok = arrowtok.accelerate(make(kind))
    assert tok(TEXTS) == make(kind)(TEXTS) != make()(TEXTS) and our_calls(tok) == 1
    assert "only what that hands on" in arrowtok.explain(tok)


@pytest.mark.parametrize("change", ["name", "parameter", "behaviour", "tokenizers"])
def test_when_the_libraries_change_the_original_answers(make, monkeypatch, change):
    from arrowtok.integrations.transformers import private_api

    kind, name = private_api.FAST_TOKENIZER, private_api.ENCODE
    method, convert = getattr(kind, name), kind._convert_encoding

    def with_positions(self, **keywords):
        columns, encodings = convert(self, **keywords)
        return columns | {"position_ids": [[0]]}, encodings

    monkeypatch.setattr(private_api, "_encode_defaults", private_api._encode_defaults.__wrapped__)
    monkeypatch.setattr(
        *{
            "name": (private_api, "DECODING_METHODS", ("_renamed",)),
            "parameter": (kind, name, lambda self, *a, new=1, **k: method(self, *a, **k)),
            "behaviour": (kind, "_convert_encoding", with_positions),
            "tokenizers": (tokenizers, "__version__", "1.0.0"),
        }[change]
    )
    tok = arrowtok.accelerate(make())
    assert described(tok(TEXTS)) == described(make()(TEXTS)) and our_calls(tok) == 0


def test_copies_are_accelerated_and_independent(make):
    tok = arrowtok.accelerate(make())
    expected = tok(TEXTS, padding=True)
    for other in copy.copy(tok), copy.deepcopy(tok), pickle.loads(pickle.dumps(tok)):
        before = our_calls(other)
        assert type(other) is type(tok) and other(TEXTS, padding=True) == expected
        assert our_calls(other) == before + 1
        other.padding_side = "left"
        assert other(TEXTS, padding=True) != expected == tok(TEXTS, padding=True)


def test_a_tokenizer_is_freed_and_its_results_live_on(make):
    tok = arrowtok.accelerate(make())
    out, backend, alive = tok(TEXTS), tok.backend_tokenizer, weakref.ref(tok)
    del tok
    assert out.tokens(1) == make()(TEXTS).tokens(1)
    del out
    gc.collect()
    assert alive() is None and not vars(backend)


def test_threads_share_a_tokenizer(make):
    tok, expected = arrowtok.accelerate(make()), make()(TEXTS * 50)
    with ThreadPoolExecutor(4) as threads:
        assert all(out == expected for out in threads.map(tok, [TEXTS * 50] * 40))
    assert our_calls(tok) == 40


@pytest.mark.parametrize("settings", [{}, {"num_proc": 2}, {"batched": False}, {"stream": True}])
def test_map_gives_the_same_dataset(make, settings):
    data = datasets.Dataset.from_dict({"text": TEXTS[:2] * 40})
    settings = {"batched": True} | settings
    data = data.to_iterable_dataset() if settings.pop("stream", False) else data
    more = {"return_offsets_mapping": True, "return_length": True, "return_token_type_ids": True}
    ours, theirs = (
        data.map(lambda b, t=tok: t(b["text"], text_target=b["text"], **more), **settings)
        for tok in (arrowtok.accelerate(make()), make())
    )
    assert repr(list(ours)) == repr(list(theirs)) and ours.features == theirs.features


def test_a_fingerprint_follows_edits_and_not_use(make):
    tok, hash_of = arrowtok.accelerate(make()), datasets.fingerprint.Hasher.hash
    before = hash_of(tok)
    pickle.dumps(tok), tok(TEXTS)
    assert hash_of(tok) == before
    tok.add_tokens(["hello"])
    assert hash_of(tok) != before


def test_a_checkpoint_is_that_of_the_plain_class(tmp_path):
    ours, theirs = both("bert-base-uncased")
    for name, tok in ("ours", ours), ("theirs", theirs):
        tok(TEXTS, truncation=True, max_length=9)
        tok.save_pretrained(tmp_path / name)
    files = [{f.name: f.read_bytes() for f in (tmp_path / n).iterdir()} for n in ("ours", "theirs")]
    assert files[0] == files[1] and isinstance(ours, type(theirs))
    again, plain = (
        type(t).from_pretrained(tmp_path / "ours", do_lower_case=False) for t in (ours, theirs)
    )
    assert type(again) is type(ours) and again(TEXTS) == plain(TEXTS)


def test_another_process_has_the_same_fingerprint_and_loads_the_pickle(make, tmp_path):
    tok = arrowtok.accelerate(make())
    (tmp_path / "tok").write_bytes(pickle.dumps(tok))
    script = """
import json, pickle, sys
from arrowtok import AutoTokenizer
assert "transformers" not in sys.modules
import datasets
tok = pickle.load(open(sys.argv[1], "rb"))
print(json.dumps([datasets.fingerprint.Hasher.hash(tok), tok(["a b"] * 99)["input_ids"][0]]))
"""
    command = [sys.executable, "-c", script, os.fspath(tmp_path / "tok")]
    again = pickle.loads(pickle.dumps(tok))
    expected = [datasets.fingerprint.Hasher.hash(again), tok("a b")["input_ids"]]
    assert json.loads(subprocess.check_output(command, cwd=support.ROOT)) == expected
