"""The attributes and the encoder give one answer to which token has a role."""

import pickle

import pyarrow as pa
import pytest

import arrowtok
from tests import support
from tests.loaded import configured, ours, small, with_specials


@pytest.mark.parametrize(
    ("tokens", "template", "roles"),
    [
        (["<s>", "</s>", "<pad>"], None, {"bos": "<s>", "eos": "</s>", "pad": "<pad>"}),
        (["<pad>", "[PAD]"], None, {}),
        (["</s>", "<|endoftext|>"], None, {}),
        (["</s>", "<eos>"], "$A <eos>", {"eos": "<eos>"}),
        (["<|go|>", "<s>"], "<|go|> $A", {"bos": "<|go|>"}),
        (["eng_Latn", "</s>"], "eng_Latn $A </s>", {"eos": "</s>"}),
        (["[CLS]", "[SEP]"], "[CLS] $A [SEP]", {"cls": "[CLS]", "sep": "[SEP]"}),
        (
            ["<s>", "</s>", "<mask>", "<sep>", "<cls>"],
            "$A <sep> <cls>",
            {"bos": "<s>", "eos": "</s>", "mask": "<mask>", "sep": "<sep>", "cls": "<cls>"},
        ),
    ],
)
def test_a_role_needs_the_template_or_a_single_candidate(tokens, template, roles):
    tok = arrowtok.load(with_specials(*tokens, template=template))
    assert tok.special_tokens_map == {f"{role}_token": token for role, token in roles.items()}
    for role, options in ("pad", {"padding": True}), ("eos", {"append_eos": True}):
        if role in roles:
            row = tok.encode(["a", "a b"], **options)[0].as_py()
            assert row[-1] == getattr(tok, f"{role}_token_id")
        else:
            with pytest.raises(arrowtok.InputError, match=f"has no {role}_token"):
                tok.encode(["a"], **options)


@pytest.mark.parametrize(
    "config",
    [
        {"pad_token": None},
        {"tokenizer_class": "LlamaTokenizer"},
        {"tokenizer_class": "TokenizersBackend"},
    ],
)
def test_a_config_can_rule_a_customary_name_out(config, tmp_path):
    assert arrowtok.load(configured(tmp_path)).pad_token == "<pad>"
    tok = arrowtok.load(configured(tmp_path, **config))
    assert tok.pad_token is None
    with pytest.raises(arrowtok.InputError, match="has no pad_token"):
        tok.encode(["a"], padding=True)


def test_a_chat_template_sees_the_same_roles(tmp_path):
    tok, chat = arrowtok.load(small(tmp_path)), [{"role": "assistant", "content": "ab"}]
    template = "{{ bos_token }}{% generation %}{{ messages[0].content }}{% endgeneration %}"
    ids = tok.encode_chat([chat], chat_template=template)["input_ids"].to_pylist()
    assert ids == [[tok.bos_token_id, tok.token_to_id("ab"), tok.eos_token_id]]


@pytest.mark.parametrize("kind", ["file", "folder", "object"])
def test_a_new_role_token_is_added(kind, tmp_path):
    source = {"file": small(tmp_path), "folder": configured(tmp_path / "in")}.get(kind)
    source = source or with_specials("<s>")
    size = len(arrowtok.load(source))
    tok = pickle.loads(pickle.dumps(arrowtok.load(source, pad_token="[P]", eos_token="[E]")))
    assert tok.encode("[E][P]") == [tok.eos_token_id, tok.pad_token_id] == [size, size + 1]
    assert tok.decode([size, size + 1], skip_special_tokens=True) == ""


def test_a_new_special_token_is_among_the_special_ones(tmp_path):
    tok = arrowtok.load(small(tmp_path)).with_tokens(["[E1]"], special=True).with_tokens(["plain"])
    assert "[E1]" in tok.all_special_tokens and "plain" not in tok.all_special_tokens


@pytest.mark.parametrize("token", ["é", "café", "Ġa", "<ñ>"])
def test_a_new_token_may_not_corrupt_byte_level_text(token, tmp_path):
    path = small(tmp_path)
    with pytest.raises(arrowtok.TokenizerError, match="single bytes"):
        arrowtok.load(path).with_tokens([token])
    with pytest.raises(arrowtok.TokenizerError, match="single bytes"):
        arrowtok.load(path, eos_token=token)
    assert arrowtok.load(with_specials()).with_tokens([token]).encode(token) == [3]


def test_other_tokens_beyond_ascii_are_added_to_byte_level_text(tmp_path):
    base = arrowtok.load(small(tmp_path, decoder={"type": "ByteLevel"}))
    tok, text = base.with_tokens(["漢字", "au café", "🙂"]), "漢字 au café résumé🙂"
    assert len(tok) == len(base) + 3 and tok.decode(tok.encode(text)) == text


def of_words(name, rows):
    encoded = ours(name).encode_batch(pa.table({"text": rows}), is_split_into_words=True)
    return encoded["input_ids"].to_pylist()


@pytest.mark.parametrize("name", ["gpt2", "smollm2", "llama-3", "gemma-4"])
def test_words_may_not_lose_their_spaces(name):
    with pytest.raises(arrowtok.InputError, match="without their spaces"):
        of_words(name, [["one"], None, ["New York", "is"]])
    found = of_words(name, [["Ann", " eats", "."], ["one"], []])
    assert found == support.reference_ids(name, ["Ann eats.", "one", ""])


@pytest.mark.parametrize("name", ["bert-base-uncased", "t5-base", "llama-2"])
def test_words_that_keep_their_boundaries(name):
    assert of_words(name, [["Ann", "eats"]]) == support.reference_ids(name, ["Ann eats"])


def test_a_prefix_space_goes_before_words_and_never_inside_them():
    tok = arrowtok.load(support.tokenizer_file("gpt2"), add_prefix_space=True)
    assert tok.decode(tok.encode(["Ann", "isn't"], is_split_into_words=True)) == " Ann isn't"
    with pytest.raises(arrowtok.TokenizerError, match="before every piece"):
        arrowtok.load(support.tokenizer_file("smollm2"), add_prefix_space=True)
