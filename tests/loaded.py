"""Loaded tokenizers and model-written text, for tests of the public interface."""

import functools
import json

import tokenizers

import arrowtok
from tests.support import tokenizer_file

SENTENCE = "The quick  brown fox, it's 1234 naïve 漢字 привет 🙂 jumps\nover the lazy dog."
WORDS = SENTENCE.split(" ")


@functools.cache
def ours(name):
    return arrowtok.load(tokenizer_file(name))


def prose(words, seed=0):
    """Text that does not repeat soon, so that a misplaced piece shows."""
    return " ".join(WORDS[(seed + i * i // 7) % len(WORDS)] for i in range(words))


def small(folder, **fields):
    """Writes a byte-level tokenizer of a few merges, and returns its path."""
    tokens = [*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "Ġa", "ab", "ĠĠ"]
    model = tokenizers.models.BPE(
        {token: id for id, token in enumerate(tokens)}, [("Ġ", "a"), ("a", "b"), ("Ġ", "Ġ")]
    )
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_special_tokens(["<s>", "</s>", "<pad>"])
    path = folder / "small.json"
    path.write_text(json.dumps(json.loads(tokenizer.to_str()) | fields))
    return path


def configured(folder, fields=None, **config):
    """Writes `small` as a folder with this tokenizer_config.json, and returns the folder."""
    folder.mkdir(exist_ok=True)
    small(folder, **fields or {}).rename(folder / "tokenizer.json")
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def with_specials(*tokens, template=None):
    """A `tokenizers` object that knows "a", "b" and these special tokens."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "a": 1, "b": 2}, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(list(tokens))
    if template:
        ids = [(token, tokenizer.token_to_id(token)) for token in tokens]
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing(template, None, ids)
    return tokenizer
