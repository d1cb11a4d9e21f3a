"""Where the files do not settle the ids, `transformers` answers or it is an error."""

import base64
import json
import shutil
import struct
import sys

import pyarrow as pa
import pytest
import tokenizers

import arrowtok
from arrowtok.errors import InputError, TokenizerError
from tests import support
from tests.loaded import configured

TEXTS = ["Ab a ab", " a", "Éb 中a"]
BERT = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True}
BERT |= {"lowercase": False}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "##b", "e", "A", "É", "中", "##a"]
PIECES = {"added_tokens": [], "model": {"type": "BPE", "merges": []}}
PIECES["model"]["vocab"] = {
    t: id for id, t in enumerate(["<s>", "<pad>", "</s>", "<unk>", "▁", "a"])
}
CHAT = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}:{{ m.content }}<|im_end|>{% endfor %}"
    "{{ 'assistant:' if add_generation_prompt }}"
)


def with_config(folder, **config):
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def listed(first, *tokens, special=True):
    return {id: {"content": token, "special": special} for id, token in enumerate(tokens, first)}


def bert(folder, **config):
    model = tokenizers.models.WordPiece({w: id for id, w in enumerate(WORDS)}, unk_token="[UNK]")
    fields = {"model": json.loads(tokenizers.Tokenizer(model).to_str())["model"]}
    fields |= {"normalizer": BERT, "pre_tokenizer": {"type": "BertPreTokenizer"}}
    return configured(
        folder, fields | {"added_tokens": []}, tokenizer_class="BertTokenizer", **config
    )


def vocab_txt(folder):
    (folder / "vocab.txt").write_text("\n".join(WORDS))
    return with_config(folder, tokenizer_class="BertTokenizer")


def vocab_json(folder):
    model = json.loads((configured(folder) / "tokenizer.json").read_text())["model"]
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.json").write_text(json.dumps(model["vocab"]))
    (folder / "merges.txt").write_text("#version: 0.2\nĠ a\na b\n", "utf-8")
    return with_config(folder, tokenizer_class="GPT2Tokenizer")


NEED_TRANSFORMERS = {
    "vocab.txt": vocab_txt,
    "vocab.json": vocab_json,
    "space": lambda f: configured(f, tokenizer_class="GPT2Tokenizer", add_prefix_space=True),
    "case": lambda f: bert(f, do_lower_case=True),
    "accents": lambda f: bert(f, do_lower_case=False, strip_accents=True),
    "chinese": lambda f: bert(f, do_lower_case=False, tokenize_chinese_chars=False),
    "language": lambda f: configured(
        f, PIECES, tokenizer_class="NllbTokenizer", src_lang="fra_Latn"
    ),
}


@pytest.fixture
def no_transformers(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


@pytest.mark.slow
@pytest.mark.parametrize("case", NEED_TRANSFORMERS)
def test_ids_are_those_of_auto_tokenizer(case, tmp_path, transformers):
    folder = NEED_TRANSFORMERS[case](tmp_path)
    tok, theirs = arrowtok.load(folder), transformers.AutoTokenizer.from_pretrained(folder)
    assert tok.encode(TEXTS).to_pylist() == theirs(TEXTS)["input_ids"]
    assert (tok.pad_token_id, tok.eos_token_id) == (theirs.pad_token_id, theirs.eos_token_id)
    tok.save(tmp_path / "saved")
    assert arrowtok.load(tmp_path / "saved").encode(TEXTS) == tok.encode(TEXTS)


@pytest.mark.slow
def test_a_hub_repository_with_only_vocab_txt(transformers):
    theirs = transformers.AutoTokenizer.from_pretrained(name := "dslim/bert-base-NER")
    assert arrowtok.load(name).encode(TEXTS).to_pylist() == theirs(TEXTS)["input_ids"]


@pytest.mark.parametrize("case", NEED_TRANSFORMERS)
def test_without_transformers_it_is_an_error(case, tmp_path, no_transformers):
    with pytest.raises(TokenizerError, match=r"needs transformers, because .* pip install"):
        arrowtok.load(NEED_TRANSFORMERS[case](tmp_path))


def test_a_config_that_agrees_or_is_never_read_needs_no_transformers(tmp_path, no_transformers):
    agreeing = bert(tmp_path, do_lower_case=False, strip_accents=None, add_prefix_space=True)
    assert arrowtok.load(agreeing).encode("Ab", add_special_tokens=False) == [8, 6]
    plain = configured(tmp_path, tokenizer_class="PreTrainedTokenizerFast", do_lower_case=True)
    assert arrowtok.load(plain).tokenize("Ab") == ["A", "b"]
    overridden = arrowtok.load(NEED_TRANSFORMERS["space"](tmp_path), add_prefix_space=False)
    assert overridden.tokenize("a") == ["a"]


@pytest.mark.slow
@pytest.mark.parametrize(("make", "file"), [(vocab_txt, "vocab.txt"), (vocab_json, "merges.txt")])
def test_a_vocabulary_is_never_made_up(make, file, tmp_path, transformers):
    (make(tmp_path) / file).unlink()
    with pytest.raises(TokenizerError, match="needs transformers"):
        arrowtok.load(tmp_path)


def test_custom_code_is_not_run(tmp_path):
    with pytest.raises(TokenizerError, match="trust_remote_code=True"):
        arrowtok.load(with_config(tmp_path, auto_map={"AutoTokenizer": ["own.Own", None]}))


@pytest.mark.slow
def test_a_later_edit_of_vocab_txt(tmp_path, transformers):
    table, folder = pa.table({"text": ["z"]}), str(vocab_txt(tmp_path))
    assert arrowtok.encode_batch(table, tokenizer=folder)["input_ids"].to_pylist() == [[2, 1, 3]]
    (tmp_path / "vocab.txt").write_text("\n".join([*WORDS, "z"]))
    assert arrowtok.encode_batch(table, tokenizer=folder)["input_ids"].to_pylist() == [[2, 12, 3]]


def gguf(value):
    """A value's type and bytes."""
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    if isinstance(value, int):
        return 4, struct.pack("<I", value)
    if isinstance(value, float):
        return 6, struct.pack("<f", value)
    kinds, items = zip(*map(gguf, value), strict=True)
    return 9, struct.pack("<IQ", kinds[0], len(items)) + b"".join(items)


@pytest.mark.torch  # which transformers needs to read one
def test_gguf(tmp_path, transformers):
    tokens = [*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "Ġa", "ab", "<|endoftext|>"]
    metadata = {"model": "gpt2", "pre": "lfm2", "tokens": tokens, "merges": ["Ġ a", "a b"]}
    metadata |= {"token_type": [1] * 258 + [3], "eos_token_id": 258, "bos_token_id": 258}
    fields = {f"tokenizer.ggml.{key}": value for key, value in metadata.items()}
    # transformers reads this architecture without the gguf package.
    sizes = "context_length embedding_length feed_forward_length attention.head_count"
    sizes += " shortconv.l_cache rope.freq_base"
    fields |= {f"lfm2.{key}": 8 for key in sizes.split()} | {"general.architecture": "lfm2"}
    fields |= {"lfm2.block_count": 1, "lfm2.attention.head_count_kv": [8]}
    fields |= {"lfm2.attention.layer_norm_rms_epsilon": 1e-5}
    content = b"GGUF" + struct.pack("<IQQ", 3, 0, len(fields))
    for key, value in fields.items():
        content += gguf(key)[1] + struct.pack("<I", gguf(value)[0]) + gguf(value)[1]
    (tmp_path / "model.gguf").write_bytes(content.ljust(4096, b"\0"))
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path, gguf_file="model.gguf")
    for source in tmp_path, tmp_path / "model.gguf":
        assert arrowtok.load(source).encode(TEXTS).to_pylist() == theirs(TEXTS)["input_ids"]


@pytest.mark.slow
def test_targets_in_another_language_are_refused(tmp_path, transformers):
    vocab = PIECES["model"]["vocab"]
    theirs = transformers.NllbTokenizer(vocab=vocab, merges=[], src_lang="deu_Latn")
    assert dict(arrowtok.load(theirs)("a", text_target="a")) == theirs("a", text_target="a")
    theirs.tgt_lang = "fra_Latn"
    arrowtok.load(theirs).save(tmp_path)
    for tok in arrowtok.load(theirs), arrowtok.load(tmp_path):
        assert tok.encode("a") == theirs.encode("a")
        with pytest.raises(InputError, match="another language"):
            tok(text_target="a")
        with pytest.raises(InputError, match="another language"):
            tok.encode_batch(pa.table({"text": ["a"], "to": ["a"]}), target_column="to")


@pytest.fixture
def ranks(tmp_path):
    lines = (base64.b64encode(bytes([byte])) + b" %d\n" % byte for byte in range(256))
    (tmp_path / "tiktoken.model").write_bytes(b"".join(lines))
    return tmp_path / "tiktoken.model"


def test_the_config_beside_a_rank_file(ranks, no_transformers):
    tokens = listed(256, "[EOS]") | listed(260, "<|im_end|>") | listed(262, "<t>", special=False)
    config = {"eos_token": "[EOS]", "model_max_length": 99, "chat_template": TEMPLATE}
    folder = with_config(ranks.parent, added_tokens_decoder=tokens, tokenizer_class="Own", **config)
    tok = arrowtok.load(ranks, pattern=r"\S+|\s+", pad_token="[P]")
    assert tok == arrowtok.load(folder, pattern=r"\S+|\s+", pad_token="[P]")
    tok.save(folder / "saved")
    for loaded in tok, arrowtok.load(folder / "saved"):
        assert loaded.encode_chat([CHAT])["input_ids"][0].as_py()[-2:] == [ord("b"), 260]
        assert loaded.encode("<t>[P]", append_eos=True) == [262, 263, 256]
        assert (loaded.decode([260, 262], True), loaded.model_max_length) == ("<t>", 99)
    assert arrowtok.load(ranks, pattern=".", special_tokens={"[EOS]": 300}).eos_token_id == 300
    with pytest.raises(TokenizerError, match="pattern="):
        arrowtok.load(folder)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"eos_token": "[EOS]"}, "without an id"),
        ({"add_bos_token": True}, "sets add_bos_token"),
        ({"added_tokens_decoder": listed(97, "[EOS]")}, "the id 97, which 'a' has"),
        ({"added_tokens_decoder": listed(1 << 40, "[EOS]")}, "must be from 0"),
    ],
)
def test_a_config_that_does_not_fit_its_rank_file(ranks, config, message):
    with_config(ranks.parent, **config)
    with pytest.raises(TokenizerError, match=message):
        arrowtok.load(ranks, pattern=".")


@pytest.fixture
def sentencepiece_file(tmp_path):
    original = support.shared("tokenizers/native/llama-2.model")
    return shutil.copyfile(original, tmp_path / "tokenizer.model")


def test_the_config_beside_a_sentencepiece_model(sentencepiece_file, no_transformers):
    alone = arrowtok.load(sentencepiece_file)
    assert arrowtok.load(sentencepiece_file, pad_token="</s>").encode("a</s>") == alone.encode(
        "a</s>"
    )
    with_config(
        sentencepiece_file.parent,
        added_tokens_decoder=listed(32_001, "<|im_end|>"),
        eos_token="</s>",
    )
    expected = [*alone.encode("a b"), 32_001, *alone.encode("c"), 2]
    assert arrowtok.load(sentencepiece_file).encode("a b<|im_end|>c</s>") == expected
    with_config(sentencepiece_file.parent, add_bos_token=True)
    with pytest.raises(TokenizerError, match="needs transformers"):
        arrowtok.load(sentencepiece_file)


@pytest.mark.slow
def test_the_class_of_a_sentencepiece_model_decides_its_ids(sentencepiece_file, transformers):
    config = {"added_tokens_decoder": listed(32_000, "<|im_end|>"), "add_bos_token": True}
    folder = with_config(sentencepiece_file.parent, tokenizer_class="LlamaTokenizer", **config)
    expected = transformers.AutoTokenizer.from_pretrained(folder).encode("a<|im_end|>")
    assert arrowtok.load(sentencepiece_file).encode("a<|im_end|>") == expected == [1, 263, 32_000]


def test_a_sentencepiece_model_beside_another_tokenizer(sentencepiece_file):
    configured(sentencepiece_file.parent, tokenizer_class="GPT2Tokenizer")
    with pytest.raises(TokenizerError, match="another vocabulary"):
        arrowtok.load(sentencepiece_file)


def test_add_prefix_space_reaches_a_post_processor_without_a_type(tmp_path):
    roberta = {"sep": ["</s>", 260], "cls": ["<s>", 259]}
    roberta |= {"trim_offsets": True, "add_prefix_space": False}
    tok = arrowtok.load(configured(tmp_path, {"post_processor": roberta}), add_prefix_space=True)
    assert tok.tokenize("a", add_special_tokens=True) == ["<s>", "Ġa", "</s>"]
    assert tok._encoder.engine.post_processor.add_prefix_space
