"""Parses a tiktoken rank file: on each line, a token in base64 and its rank, which is its id."""

import binascii

from arrowtok.errors import TokenizerError
from arrowtok.loading import spec
from arrowtok.loading.byte_alphabet import ALPHABET, bytes_to_token
from arrowtok.loading.parsers.merges import derive_merges
from arrowtok.loading.parsers.tiktoken_dialect import to_oniguruma

_BYTE_LEVEL = spec.ByteLevel(add_prefix_space=False, trim_offsets=False, use_regex=False)


def parse(content: bytes, pattern: str, special_tokens: dict[str, int]) -> spec.Spec:
    """Parses a rank file, whose split pattern and special tokens come from the caller."""
    return build_spec(_parse_ranks(content), pattern, special_tokens)


def build_spec(ranks: dict[str, int], pattern: str, special_tokens: dict[str, int]) -> spec.Spec:
    """Builds the byte-level BPE tokenizer that gives tiktoken's ids for these ranks."""
    taken = set(ranks.values())
    if len(taken) < len(ranks):
        raise TokenizerError("malformed rank file: two tokens have the same rank")
    if missing := [byte for byte in range(256) if ALPHABET[byte] not in ranks]:
        raise TokenizerError(
            f"the rank file has no token for byte {missing[0]:#04x}; each needs one"
        )
    for text, id in special_tokens.items():
        if id in taken:
            raise TokenizerError(f"special token {text!r} has id {id}, which a rank already uses")
    # tiktoken encodes the pattern's matches, and drops any text between them.
    split = spec.Split(spec.Pattern(regex=to_oniguruma(pattern)), "Removed", invert=True)
    return spec.Spec(
        model=spec.BPE(
            ranks, derive_merges(sorted(ranks, key=ranks.__getitem__)), ignore_merges=True
        ),
        added_tokens=[
            spec.AddedToken(id, text, False, False, False, normalized=False, special=True)
            for text, id in special_tokens.items()
        ],
        pre_tokenizer=spec.PreTokenizerSequence([split, _BYTE_LEVEL]),
        decoder=_BYTE_LEVEL,
    )


def _parse_ranks(content: bytes) -> dict[str, int]:
    ranks = {}
    for number, line in enumerate(content.splitlines(), 1):
        if not line.strip():
            continue
        try:
            encoded, written = line.split()
            token, rank = binascii.a2b_base64(encoded), int(written)
        except ValueError:
            raise TokenizerError(f"line {number} is not a token in base64 and a rank") from None
        if not 0 <= rank <= spec.MAX_ID:
            raise TokenizerError(f"line {number}: a rank must be from 0 to {spec.MAX_ID:,}")
        ranks[bytes_to_token(token)] = rank
    return ranks
