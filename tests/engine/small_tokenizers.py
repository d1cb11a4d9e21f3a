"""Random small tokenizers, with every component and flag, as tokenizer.json would hold them."""

import json
import random

from arrowtok.loading.byte_alphabet import ALPHABET, bytes_to_token

LETTERS = "abcAé中😀1'.# ▁\n"
UNKNOWN = "<unk>"
PARTS = [*LETTERS, *"z\t\u0301ß2!", "ab", "abc", "  ", "<a>", "<b>", "<a>b", UNKNOWN, "<0x41>"]
BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
PATTERNS = [
    *({"String": text} for text in (" ", "ab", "中")),
    *({"Regex": text} for text in (r"\s+", r"\p{L}+|\d", r"a*", r"[a-c]{1,2}", r"(?<=ab)c|\.")),
]


def coin(rng):
    return rng.random() < 0.5


def byte_level(rng):
    flags = {"add_prefix_space": coin(rng), "use_regex": coin(rng), "trim_offsets": False}
    return {"type": "ByteLevel", **flags}


def normalizer(rng):
    plain = ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "ByteLevel"]
    content = rng.choice(["▁", "", "ba"])
    bert = {flag: coin(rng) for flag in ("clean_text", "handle_chinese_chars", "lowercase")}
    return rng.choice([
        {"type": rng.choice(plain)},
        {"type": "BertNormalizer", "strip_accents": rng.choice([None, True, False]), **bert},
        {"type": "Strip", "strip_left": coin(rng), "strip_right": coin(rng)},
        {"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": rng.choice(PATTERNS[:5]), "content": content},
    ])  # fmt: skip


def pre_tokenizer(rng):
    scheme, behavior = rng.choice(["always", "first", "never"]), rng.choice(BEHAVIORS)
    split = {"type": "Split", "pattern": rng.choice(PATTERNS), "behavior": behavior}
    return rng.choice([
        byte_level(rng),
        {**split, "invert": False},
        {**split, "invert": True},
        {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": coin(rng)},
        {"type": rng.choice(["Whitespace", "WhitespaceSplit", "BertPreTokenizer"])},
        {"type": "Punctuation", "behavior": behavior},
        {"type": "Digits", "individual_digits": coin(rng)},
        {"type": "CharDelimiterSplit", "delimiter": rng.choice(" a中")},
    ])  # fmt: skip


def numbered(rng, tokens):
    tokens = list(dict.fromkeys(tokens))
    return dict(zip(tokens, rng.sample(range(len(tokens)), len(tokens)), strict=True))


def byte_tokens(rng):
    lost = rng.choice([(), (), (0x7A,), (0x9F,)])
    return [f"<0x{byte:02X}>" for byte in range(256) if byte not in lost]


def words(rng, letters, count):
    return ["".join(rng.choices(letters, k=rng.randint(1, 4))) for _ in range(count)]


def bpe(rng, letters, alphabet):
    prefix, suffix = rng.choice([("", "")] * 4 + [("##", ""), ("", "</w>"), ("##", "</w>")])
    symbols = [
        start + letter + end for letter in letters for start in ("", prefix) for end in ("", suffix)
    ]
    merges, sample = [], "".join(rng.choices(LETTERS[:3] + "é中中", k=300))
    sample = sample if alphabet is letters else bytes_to_token(sample.encode())
    for _ in range(150):
        left, right = rng.choice(symbols), rng.choice(symbols)
        if coin(rng):  # a pair that text really has
            at = rng.randrange(len(sample) - 20)
            left = rng.choice([s for s in symbols if sample.startswith(s, at)])
            right = rng.choice([s for s in symbols if sample.startswith(s, at + len(left))])
        if right.startswith(prefix) and len(right) > len(prefix) and len(left + right) < 14:
            merges.append([left, right])
            symbols.append(left + right[len(prefix) :])
    if coin(rng):  # a merge may then outrank the merges that make its parts
        rng.shuffle(merges)
    fallback = coin(rng)
    tokens = [*alphabet, *symbols, *words(rng, letters, 30), UNKNOWN, *byte_tokens(rng) * fallback]
    return {
        "type": "BPE",
        "vocab": numbered(rng, tokens),
        "merges": merges,
        "unk_token": rng.choice([None, UNKNOWN]),
        "continuing_subword_prefix": prefix or None,
        "end_of_word_suffix": suffix or None,
        "fuse_unk": coin(rng),
        "byte_fallback": fallback,
        "ignore_merges": coin(rng),
    }


def wordpiece(rng, letters, alphabet):
    prefix = rng.choice(["##", ""])
    tokens = [*letters, *words(rng, letters, 60)]
    return {
        "type": "WordPiece",
        "vocab": numbered(rng, [UNKNOWN, *tokens, *(prefix + t for t in rng.sample(tokens, 55))]),
        "unk_token": UNKNOWN,
        "continuing_subword_prefix": prefix,
        "max_input_chars_per_word": rng.choice([4, 100]),
    }


def wordlevel(rng, letters, alphabet):
    tokens = [UNKNOWN, *letters, *words(rng, letters, 200), "ab" * 100]
    return {"type": "WordLevel", "vocab": numbered(rng, tokens), "unk_token": UNKNOWN}


def unigram(rng, letters, alphabet):
    fallback = coin(rng)
    tokens = [
        UNKNOWN,
        *rng.sample(letters, 10),
        *words(rng, letters, 90),
        *byte_tokens(rng) * fallback,
    ]
    vocab = [[token, -rng.choice([0.1, 0.2, 0.3, 1, 2, 3])] for token in tokens]  # with many ties
    return {"type": "Unigram", "vocab": vocab, "unk_id": 0, "byte_fallback": fallback}


def added_tokens(rng, normalizers):
    flags = ("single_word", "lstrip", "rstrip", "normalized", "special")
    contents = rng.sample(["<a>", "<a>b", "<b>", "bc", "中", "a b", "1'"], rng.randint(0, 4))
    if any(step["type"] == "Replace" for step in normalizers):
        # The reference has no one answer if tokens normalize to nothing, or to the same text.
        contents = [text for text in contents if text.startswith("<")][:1]
    return [{"id": 0, "content": text, **{flag: coin(rng) for flag in flags}} for text in contents]


def small_tokenizer(seed):
    rng = random.Random(seed)
    steps = [pre_tokenizer(rng) for _ in range(rng.choice([0, 1, 1, 2, 3]))]
    letters = alphabet = list(LETTERS)
    if rng.random() < 0.35:
        steps.append(byte_level(rng))
        letters = list(bytes_to_token(LETTERS.encode()))
        alphabet = sorted(set(ALPHABET) - {rng.choice(["z", None, None])})
    normalizers = [normalizer(rng) for _ in range(rng.choice([0, 0, 1, 2]))]
    model = rng.choice([bpe, bpe, bpe, wordpiece, unigram, wordlevel])(rng, letters, alphabet)
    return json.dumps({
        "version": "1.0",
        "added_tokens": added_tokens(rng, normalizers),
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "model": model,
    })  # fmt: skip
