"""Runs normalizers, written as in tokenizer.json, through our stages and the reference."""

import base64
import functools
import itertools
import json

import msgspec
import numpy as np
import tokenizers
from hypothesis import strategies

from arrowtok.engine.normalizers import build
from arrowtok.engine.scratch import call
from arrowtok.kernels.arrays import as_bytes
from arrowtok.kernels.encode.stages import TEXT, Window
from arrowtok.loading import spec
from tests import support


def named(type_name, **fields):
    return {"type": type_name, **fields}


def sequence(*members):
    return named("Sequence", normalizers=members)


def replace(type_name, pattern, content):
    return named("Replace", pattern={type_name: pattern}, content=content)


def bert(clean_text, handle_chinese_chars, strip_accents, lowercase):
    return named("BertNormalizer", **locals())


def strip(left, right):
    return named("Strip", strip_left=left, strip_right=right)


def precompiled(charsmap):
    return named("Precompiled", precompiled_charsmap=base64.b64encode(charsmap).decode())


@functools.cache
def t5():
    return json.loads(support.tokenizer_file("t5-base").read_bytes())["normalizer"]


def charsmap_of(rules):
    """A character map in which each node of the trie has a block of 256 units to itself."""
    rules = {key.encode(): string.encode() + b"\0" for key, string in rules.items()}
    prefixes = sorted({key[:end] for key in rules for end in range(len(key) + 1)})
    blocks = {prefix: 256 * number for number, prefix in enumerate(prefixes, 1)}
    units, strings = np.zeros(256 * (len(blocks) + 1), "<u4"), b""
    units[0] = blocks[b""] << 10
    for prefix in prefixes[1:]:
        place = blocks[prefix[:-1]] ^ prefix[-1]
        units[place] = (place ^ blocks[prefix]) << 10 | (prefix in rules) << 8 | prefix[-1]
        if prefix in rules:
            units[blocks[prefix]] = 1 << 31 | len(strings)
            strings += rules[prefix]
    return units.nbytes.to_bytes(4, "little") + units.tobytes() + strings


# Its rules show where each kind of grapheme begins and ends.
ODD_MAP = precompiled(
    charsmap_of(
        {"a": "xyz", "e\u0301": "é", "ex": "!", "\r": "", "\r\n": "?", "\u0301": "", "©": "(c)"}
        | {"क": "k", "\u1161": "v", "\u1100": "l", "가": "g", "\u200d": "-", "o\u0323": ""}
    )
)
PREPENDING_MAP = precompiled(charsmap_of({"\u0600": "#", "\U000110bd": "n", "a": "b"}))

_CASES = {
    **{type_name: named(type_name) for type_name in ["NFC", "NFD", "NFKC", "NFKD"]},
    **{
        type_name: named(type_name)
        for type_name in ["Lowercase", "StripAccents", "Nmt", "ByteLevel"]
    },
    "bert-uncased": bert(True, True, None, True),
    "bert-cased": bert(True, True, None, False),
    "bert-accents": bert(False, False, True, False),
    "bert-lowercase": bert(False, True, False, True),
    "strip": strip(True, True),
    "strip-left": strip(True, False),
    "strip-right": strip(False, True),
    "prepend": named("Prepend", prepend="▁x"),
    "replace-space": replace("String", " ", "▁"),
    "replace-long": replace("String", "é", "a longer string than any wide copy " * 5),
    "replace-delete": replace("String", "a", ""),
    "replace-string": replace("String", "aa", "é"),
    "replace-nothing": replace("String", "", "·"),
    "replace-spaces": replace("Regex", " {2,}", " "),
    "replace-class": replace("Regex", r"\s+", ""),
    "replace-optional": replace("Regex", "a*", "-"),
    "replace-lookbehind": replace("Regex", "(?<=a)e", "E"),
    "replace-start": replace("Regex", "(?<!\n)^", "▁"),
    "odd-map": ODD_MAP,
    "prepending-map": PREPENDING_MAP,
}
NAMES = [*_CASES, "t5"]
# After an insertion at the very start, the reference panics in any normalizer but Replace.
_AT_START = "replace-nothing", "replace-optional", "replace-start"
CHAINABLE = [name for name in NAMES if name not in _AT_START]

AWKWARD = (
    "aaeeoAxz.    \t\r\n\0\x01\x7f\x85\xa0\xad\u3000\u200b\ufffd▁"
    "éÉệİΣßǅÅ\u212bﬁ\ufdfa½™，ｶﾞか\u3099が中\uf900\U0002f800\U0001f9ff"
    "\u0301\u0301\u0323\u0302\u0308\u0327\u0334\u0344\u0345\u034f\u07fd\u0f73\u302e\U0001d165"
    "\U0001d15e\u1100\u1161\u11a7\u11a8가각\u3131\u314f\u0bc6\u0bbeक\u0958\u093c\u094d\u093e"
    "\u0e33\u0e48\u0600\U000110bd©\u200d\u200c\ufe0f\U0001f1e9"
)
# Few kinds of character at a time, so that they meet in every order.
alphabets = strategies.lists(strategies.sampled_from(AWKWARD), min_size=2, max_size=8)


def texts_over(alphabet, max_size=12):
    return strategies.lists(strategies.sampled_from(alphabet), max_size=max_size).map("".join)


def case(name):
    return t5() if name == "t5" else _CASES[name]


def build_stages(normalizer):
    return build(msgspec.json.decode(json.dumps(normalizer), type=spec.Normalizer))


@functools.cache
def stages(name):
    return build_stages(case(name))


@functools.cache
def reference(*names):
    """A tokenizer with these normalizers that makes a token of every character."""
    model = {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}
    split = named("Split", pattern={"Regex": "(?m:.)"}, behavior="Isolated", invert=False)
    parts = {"normalizer": sequence(*map(case, names)), "pre_tokenizer": split, "model": model}
    return tokenizers.Tokenizer.from_str(json.dumps(parts))


def window_of(segments, tokens=None, with_offsets=False):
    bounds = np.cumsum([0, *(len(segment.encode()) for segment in segments)])
    text = as_bytes("".join(segments).encode())
    tokens = np.array([TEXT] * len(segments) if tokens is None else tokens, np.int32)
    window = Window(text, bounds, tokens, np.array([0, len(segments)]), tokens[:0])
    if with_offsets:
        return window._replace(origins=np.cumsum(text & 0xC0 != 0x80, dtype=np.int32) - 1)
    return window


def run(names, window):
    for name in names:
        for stage in stages(name):
            window = call(stage.step(), window)
    return window


def segments_of(window):
    text = window.text.tobytes()
    assert (window.bounds[0], window.bounds[-1]) == (0, len(text))
    return [text[begin:end].decode() for begin, end in itertools.pairwise(window.bounds.tolist())]


def assert_same_text(names, segments):
    normalize = reference(*names).normalizer.normalize_str
    for segment, ours in zip(segments, segments_of(run(names, window_of(segments))), strict=True):
        if ours != normalize(segment):  # pytest would take minutes to show a long difference
            raise AssertionError(f"{segment[:200]!a} became {ours[:200]!a}")


def assert_same_text_and_offsets(names, segments, tokens=None):
    window = window_of(segments, tokens, with_offsets=True)
    tokenizer, expected, origins, start = reference(*names), [], [], 0
    for segment, token in zip(segments, window.tokens, strict=True):
        if token == TEXT:
            text = tokenizer.normalizer.normalize_str(segment)
            spans = tokenizer.encode(segment).offsets
        else:
            text, spans = segment, [(index, index + 1) for index in range(len(segment))]
        expected.append(text)
        for character, (begin, end) in zip(text, spans, strict=True):
            origins += [start + begin if begin < end else ~(start + begin)] * len(
                character.encode()
            )
        start += len(segment)
    aligned = run(names, window)
    assert segments_of(aligned) == expected
    assert aligned.origins.tolist() == origins
    without_offsets = run(names, window_of(segments, tokens))
    assert segments_of(without_offsets) == expected
    assert not len(without_offsets.origins) and not without_offsets.text.flags.writeable
