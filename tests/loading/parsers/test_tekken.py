import base64
import json

import pytest

import arrowtok
from arrowtok.errors import TokenizerError

TOKENS = [*(bytes([byte]) for byte in range(256)), b"ab", b" ab", b"abc", b"\xc3\xa9", b"cut"]
PATTERN = r" ?\p{L}+|\p{N}|\s+|[^\s\p{L}\p{N}]+"
SPECIAL = 30


def saved(folder, **fields):
    sizes = {"default_vocab_size": len(TOKENS) - 1 + SPECIAL, "default_num_special_tokens": SPECIAL}
    vocab = [
        {"rank": rank, "token_bytes": base64.b64encode(token).decode(), "token_str": None}
        for rank, token in enumerate(TOKENS)
    ]
    content = {"config": {"pattern": PATTERN, "version": "v3", **sizes}, "vocab": vocab}
    (folder / "tekken.json").write_text(json.dumps(content | fields))
    return folder / "tekken.json"


def test_ids_are_those_of_tiktoken_after_the_special_tokens(tmp_path):
    tiktoken = pytest.importorskip("tiktoken")
    ranks = {token: rank for rank, token in enumerate(TOKENS[:-1])}
    theirs = tiktoken.Encoding("", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens={})
    texts = ["abc ab abab é 12", "cut", "<s>[INST]a", ""]
    expected = [[id + SPECIAL for id in theirs.encode(text)] for text in texts]
    assert arrowtok.load(saved(tmp_path)).encode(texts).to_pylist() == expected


def test_special_tokens(tmp_path):
    tok = arrowtok.load(saved(tmp_path))
    assert tok.encode([""], append_eos=True).to_pylist() == [[2]]
    assert tok.decode([[1, 3, 29]]).to_pylist() == ["<s>[INST]<SPECIAL_29>"]
    own = [{"rank": 0, "token_str": "[THINK]", "is_control": True}]
    tok = arrowtok.load(saved(tmp_path, special_tokens=own))
    assert tok.encode(["[THINK]"], split_special_tokens=False).to_pylist() == [[0]]


def test_a_malformed_file_is_refused(tmp_path):
    with pytest.raises(TokenizerError, match=r"malformed tekken\.json"):
        arrowtok.load(saved(tmp_path, vocab=[{"rank": 0}]))
