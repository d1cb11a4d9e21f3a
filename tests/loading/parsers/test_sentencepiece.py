import io
import random
import shutil
import struct

import numpy as np
import pyarrow.parquet as pq
import pytest
from huggingface_hub import hf_hub_download

import arrowtok
from arrowtok.engine.interfaces import Texts
from arrowtok.engine.table_cache import load_engine
from arrowtok.errors import TokenizerError
from arrowtok.kernels.arrays import as_bytes
from arrowtok.loading import load_source
from arrowtok.loading.parsers.sentencepiece_proto import parse_proto
from arrowtok.loading.parsers.sentencepiece_rules import parse_rules
from tests import support

PARTS = [
    *"aet .▁\t\n0é中🧿ａ\u0301\u200b\u00a8\u3000", "  ", " " * 17, "the", "...", "000", "<s>",
    "<unk>", "<0x41>", "<sep>", "<se", "ＡＢ", "ｶﾞ", "\r\n", "\0", "\x01", "ﷺ", "각", "\u1100\u1161",
]  # fmt: skip
SYMBOLS = ["<sep>", "<se", "ＡＢ", "ｶ", "\n", "▁▁", "he", "e▁t", "00", ".  ."]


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


def reference(path):
    return pytest.importorskip("sentencepiece").SentencePieceProcessor(str(path))


def assert_same_ids(path, texts):
    assert arrowtok.load(path).encode(texts).to_pylist() == reference(path).encode(texts)


def with_few_rules(folder, **options):
    """The rules overlap, delete and make spaces, and load far sooner than the default ones."""
    rules = {"a": "  b ", "e ": " ", "t": "", "   ": "x  x", "0": "▁", "Ａ": "A", "ｶﾞ": "ガ"}
    lines = ("\t".join(" ".join(f"{ord(c):X}" for c in s) for s in rule) for rule in rules.items())
    (folder / "rules.tsv").write_text("\n".join(lines))
    return trained(folder, normalization_rule_tsv=str(folder / "rules.tsv"), **options)


@pytest.mark.parametrize("options", [{}, {"model_type": "bpe", "user_defined_symbols": SYMBOLS}])
def test_default_rules(tmp_path, options):
    assert_same_ids(trained(tmp_path, **options), sample() + awkward_texts())


@pytest.mark.parametrize("model_type", ["unigram", "bpe", "char"])
@pytest.mark.parametrize(
    "options",
    [
        {"byte_fallback": True, "remove_extra_whitespaces": False},
        {"add_dummy_prefix": False, "control_symbols": ["<sep>"]},
        {"user_defined_symbols": SYMBOLS},
        {"split_by_whitespace": False, "remove_extra_whitespaces": False},
    ],
)
def test_trained_models(tmp_path, model_type, options):
    path = with_few_rules(tmp_path, model_type=model_type, **options)
    assert_same_ids(path, sample() + awkward_texts())


def test_damaged_rules_are_read_or_refused(tmp_path):
    content = parse_proto(with_few_rules(tmp_path).read_bytes()).precompiled_charsmap
    rng, refused = random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(content)
        for place in rng.sample(range(len(content)), 8):
            damaged[place] = rng.randrange(256)
        try:
            assert "" not in parse_rules(bytes(damaged), [])
        except TokenizerError:
            refused += 1
    assert 0 < refused < 300


def test_rules_with_a_cycle_are_refused():
    units = [0] * 256
    units[ord("a")] = ord("a") << 10 | ord("a")  # leads back to the root
    with pytest.raises(TokenizerError, match="too many normalization rules"):
        parse_rules(struct.pack("<257I", 1024, *units) + b"\0", [])


@pytest.mark.parametrize(
    ("name", "file"),
    [("t5-base", "spiece.model"), ("xlm-roberta", "sentencepiece.bpe.model")],
)
@pytest.mark.slow
def test_published_unigram_models(name, file, tmp_path):
    path = shutil.copy(hf_hub_download(support.HUB[name], file), tmp_path)  # without its config
    # Ties among runs turn on the rounding of the sum so far, which restarts in a long row.
    runs = " ".join(f"{'.0-a'[size % 4] * (size % 23)}🧿" for size in range(20_000))
    assert_same_ids(path, [*sample(), *awkward_texts(), " ".join(sample()), runs])
    ids = reference(path).encode(["The tea,  ＡＢ ﬁne. ", ""])
    assert arrowtok.load(path).decode(ids).to_pylist() == reference(path).decode(ids)


@pytest.mark.parametrize("options", [{}, {"user_defined_symbols": SYMBOLS, "byte_fallback": True}])
def test_a_row_cut_in_two_keeps_its_ids(tmp_path, options):
    path = with_few_rules(tmp_path, model_type="bpe", **options)
    engine, encode = load_engine(load_source(path)), reference(path).encode
    rows = [text.encode() for text in awkward_texts()]
    cuts = [(row, cut) for row in rows if (cut := engine.find_split_point(as_bytes(row), 0))]
    assert len(cuts) > 100
    for row, (end, resume, repeated) in cuts:
        assert encode(row[:end]) + encode(row[resume:])[repeated:] == encode(row)


def test_offsets_point_into_the_original_text(tmp_path):
    text, path = "  ｔｈｅ \t ｔｈｅ ", trained(tmp_path)
    row = as_bytes(text.encode())
    trace = load_engine(load_source(path)).encode_with_offsets(Texts(row, np.array([0, len(row)])))
    assert trace.ids.tolist() == reference(path).encode(text)
    assert (trace.spans[0, 0], trace.spans[-1, 1]) == (2, len(text) - 1)


def test_llama_2():
    path = support.shared("tokenizers/native/llama-2.model")
    runs = [f"a{' ' * size}b" for size in range(70)]
    assert_same_ids(path, support.corpus_sample(3) + awkward_texts() + runs)


def test_control_symbols_fill_the_roles_and_can_be_skipped(tmp_path):
    path = trained(tmp_path, model_type="bpe", normalization_rule_name="identity")
    settings, loaded = load_source(path).spec().settings, arrowtok.load(path)
    assert (settings.bos_token, settings.eos_token, settings.pad_token) == ("<s>", "</s>", None)
    ids = loaded.encode(["the tea"], append_eos=True)
    assert loaded.decode(ids).to_pylist() == ["the tea</s>"]
    assert loaded.decode(ids, skip_special_tokens=True).to_pylist() == ["the tea"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model_type": "word"}, "model_type=word"),
        ({"treat_whitespace_as_suffix": True}, "treat_whitespace_as_suffix"),
        ({"user_defined_symbols": ["=" * size for size in range(1, 66)]}, "deeply nested"),
    ],
)
def test_what_cannot_be_exact_is_refused_by_name(tmp_path, options, message):
    with pytest.raises(TokenizerError, match=message):
        arrowtok.load(trained(tmp_path, **options))


def test_mistrals_runs_of_spaces_which_have_a_gap():
    runs = [f"{edge}{' ' * size}{edge}" for size in range(100) for edge in ("", "a", "\n")]
    assert_same_ids(support.shared("tokenizers/native/mistral-v1.model"), [*runs, *awkward_texts()])
