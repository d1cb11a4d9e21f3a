"""What each decoder does to tokens, in plain Python.

Most decoders look at one token at a time, so they run once over the vocabulary, to fill the
kernel's table. `decode_row` runs the rare chain that does not fit in a table.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np

from arrowtok.engine import regex
from arrowtok.engine.interfaces import Texts
from arrowtok.engine.scratch import call
from arrowtok.errors import TokenizerError
from arrowtok.kernels.arrays import as_bytes
from arrowtok.loading import spec
from arrowtok.loading.byte_alphabet import token_to_bytes

# With no decoder, the reference joins tokens with spaces. No token begins with a lone surrogate.
SPACED = spec.WordPieceDecoder(prefix="\ud800", cleanup=False)
TOKENWISE = spec.Metaspace, spec.Replace, spec.StripDecoder, spec.WordPieceDecoder, spec.BPEDecoder

_FALLBACK_BYTE = re.compile(r"<0x([0-9a-fA-F+][0-9a-fA-F])>")
_CLEANUP = {
    " .": ".", " ?": "?", " !": "!", " ,": ",", " ' ": "'", " n't": "n't", " 'm": "'m",
    " do not": " don't", " 's": "'s", " 've": "'ve", " 're": "'re",
}  # fmt: skip


def flatten(decoder: spec.Decoder | None) -> Iterator[spec.Decoder]:
    """Yields the members of a decoder, with nested sequences flattened."""
    match decoder:
        case None:
            yield SPACED
        case spec.DecoderSequence(decoders):
            for member in decoders:
                yield from flatten(member)
        case spec.UnreadableDecoder(problem):
            raise TokenizerError(f"this tokenizer can encode but not decode: {problem}")
        case _:
            yield decoder


def rewrite(step: spec.Decoder, tokens: list[str], first: bool, last: bool) -> list[str]:
    """Applies a TOKENWISE decoder to each token, as the first, last or a middle one of its row."""
    match step:
        case spec.Metaspace(replacement, prepend_scheme):
            space = "" if first and prepend_scheme != "never" else " "
            return [token.replace(replacement, space) for token in tokens]
        case spec.BPEDecoder(suffix):
            return [token.replace(suffix, "" if last else " ") for token in tokens]
        case spec.WordPieceDecoder(prefix, cleanup):
            if not first:
                tokens = [t[len(prefix) :] if t.startswith(prefix) else " " + t for t in tokens]
            return _clean_up(tokens) if cleanup else tokens
        case spec.StripDecoder():
            return [_strip(step, token) for token in tokens]
        case spec.Replace(spec.Pattern(string=str(old)), new) if old:
            return [token.replace(old, new) for token in tokens]
        case spec.Replace():
            return _replace_matches(step, tokens)
    raise TypeError(step)


def byte_level_text(token: str) -> bytes:
    data = token_to_bytes(token)
    return token.encode() if data is None else data


def fallback_byte(token: str) -> int | None:
    """Returns the byte that a token such as <0x0A> stands for, or None."""
    found = _FALLBACK_BYTE.fullmatch(token)
    return int(found[1], 16) if found else None


def join_texts(tokens: list[str]) -> Texts:
    encoded = [token.encode() for token in tokens]
    return Texts(as_bytes(b"".join(encoded)), np.cumsum([0, *map(len, encoded)], dtype=np.int64))


def decode_row(steps: list[spec.Decoder], tokens: list[str]) -> str:
    """Runs a chain of decoders on one row's tokens."""
    for step in steps:
        match step:
            case spec.Fuse():
                tokens = ["".join(tokens)]
            case spec.ByteLevel():
                tokens = [b"".join(map(byte_level_text, tokens)).decode(errors="replace")]
            case spec.ByteFallback():
                tokens = list(_join_fallback_bytes(tokens))
            case spec.CTC(pad, delimiter, cleanup):
                tokens = [token.replace(pad, "") for token, _ in groupby(tokens)]
                if cleanup:
                    tokens = [token.replace(delimiter, " ") for token in _clean_up(tokens)]
                tokens = [token for token in tokens if token]
            case _:
                tokens = [
                    *rewrite(step, tokens[:1], True, len(tokens) == 1),
                    *rewrite(step, tokens[1:-1], False, False),
                    *rewrite(step, tokens[1:][-1:], False, True),
                ]
    return "".join(tokens)


def _join_fallback_bytes(tokens: list[str]) -> Iterator[str]:
    for is_run, group in groupby(tokens, lambda token: fallback_byte(token) is not None):
        if not is_run:
            yield from group
            continue
        run = bytes(fallback_byte(token) or 0 for token in group)
        try:
            yield run.decode()
        except UnicodeDecodeError:
            yield from "\ufffd" * len(run)


def _clean_up(tokens: list[str]) -> list[str]:
    for old, new in _CLEANUP.items():
        tokens = [token.replace(old, new) for token in tokens]
    return tokens


def _strip(step: spec.StripDecoder, token: str) -> str:
    start = min(step.start, len(token) - len(token.lstrip(step.content)))
    return token[start : max(len(token) - step.stop, len(token.rstrip(step.content)))]


def _replace_matches(step: spec.Replace, tokens: list[str]) -> list[str]:
    text, bounds = join_texts(tokens)
    begins, ends, first = (
        a.tolist() for a in call(regex.from_spec(step.pattern).finder(), text, bounds)
    )
    data, replaced = text.tobytes(), []
    for (start, stop), (low, high) in zip(pairwise(bounds.tolist()), pairwise(first), strict=True):
        gaps = zip([start, *ends[low:high]], [*begins[low:high], stop], strict=True)
        kept = (data[begin:end].decode() for begin, end in gaps)
        replaced.append(step.content.join(kept) if stop > start else "")
    return replaced
