import io
import random

import pyarrow.parquet as pq
import pytest

import arrowtok
from arrowtok.errors import TokenizerError
from arrowtok.sources import locate
from tests import support

PARTS = [
    *"aet .▁\t\n0é中🧿ａ\u0301\u200b\u00a8\u3000", "  ", " " * 17, "the", "...", "000", "<s>",
    "<unk>", "<0x41>", "<sep>", "<se", "ＡＢ", "ｶﾞ", "\r\n", "\0",
]  # fmt: skip


def awkward_texts():
    rng = random.Random(0)
    return [*PARTS, *("".join(rng.choices(PARTS, k=rng.randint(0, 12))) for _ in range(2000))]


def sample():
    texts = pq.read_table(support.ROOT / "data/sample.parquet")["text"].to_pylist()
    return [text for text in texts if text]


def trained(folder, **options):
    model = io.BytesIO()
    pytest.importorskip("sentencepiece").SentencePieceTrainer.train(
        sentence_iterator=iter([*sample(), *["... 000 .. 00"] * 9]),
        model_writer=model,
        character_coverage=0.98,
        vocab_size=900,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    (folder / "small.model").write_bytes(model.getvalue())
    return folder / "small.model"


def assert_same_ids(path, texts):
    sentencepiece = pytest.importorskip("sentencepiece")
    expected = sentencepiece.SentencePieceProcessor(str(path)).encode(texts)
    assert arrowtok.load(path).encode(texts).to_pylist() == expected


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byte_fallback": True, "remove_extra_whitespaces": False},
        {"add_dummy_prefix": False, "control_symbols": ["<sep>"]},
        {"split_by_whitespace": False, "remove_extra_whitespaces": False},
    ],
)
def test_trained_models(tmp_path, options):
    path = trained(tmp_path, model_type="bpe", normalization_rule_name="identity", **options)
    assert_same_ids(path, sample() + awkward_texts())


def test_llama_2():
    path = support.shared("tokenizers/native/llama-2.model")
    runs = [f"a{' ' * size}b" for size in range(70)]
    assert_same_ids(path, support.corpus_sample(3) + awkward_texts() + runs)


def test_control_symbols_fill_the_roles_and_can_be_skipped(tmp_path):
    path = trained(tmp_path, model_type="bpe", normalization_rule_name="identity")
    settings, loaded = locate(path).spec().settings, arrowtok.load(path)
    assert (settings.bos_token, settings.eos_token, settings.pad_token) == ("<s>", "</s>", None)
    ids = loaded.encode(["the tea"], append_eos=True)
    assert loaded.decode(ids).to_pylist() == ["the tea</s>"]
    assert loaded.decode(ids, skip_special_tokens=True).to_pylist() == ["the tea"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"model_type": "char"}, "model_type=char"), ({"model_type": "word"}, "model_type=word")],
)
def test_what_cannot_be_exact_is_refused_by_name(tmp_path, options, message):
    with pytest.raises(TokenizerError, match=message):
        arrowtok.load(trained(tmp_path, **options))
