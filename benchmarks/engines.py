"""Each engine's fastest route from Arrow strings to Arrow lists and back, on one thread.

No engine frames rows with special tokens, since some cannot. This module also runs in the
environment of tokenizers 1.0, so it needs only NumPy and PyArrow until an engine is chosen.
"""

import json
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa


class Route(NamedTuple):
    encode: Callable[[pa.StringArray], pa.Array]
    decode: Callable[[pa.Array], pa.Array]


def lists_from(ids: np.ndarray, counts: Any) -> pa.ListArray:
    offsets = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=offsets[1:])
    return pa.ListArray.from_arrays(offsets, ids.view(np.int32))


def lists_from_rows(rows: list[np.ndarray]) -> pa.ListArray:
    ids = np.concatenate(rows, dtype=np.int32, casting="unsafe")
    return lists_from(ids, [len(row) for row in rows])


def strings_from(texts: Iterable[str | bytes | None]) -> pa.StringArray:
    return pa.array(texts, pa.string())


def numpy_rows(lists: pa.Array) -> list[np.ndarray]:
    ids = lists.values.to_numpy().view(np.uint32)
    return [ids[begin:end] for begin, end in pairwise(lists.offsets.to_numpy().tolist())]


def python_rows(lists: pa.Array) -> Iterable[list[int]]:
    """One row at a time, while its integers are still in the processor's cache."""
    return (row.tolist() for row in numpy_rows(lists))


def python_strings(texts: pa.StringArray) -> list[str]:
    return texts.to_numpy(zero_copy_only=False).tolist()


def load_arrowtok(arrowtok: ModuleType, file: str, workers: int = 1) -> Route:
    tokenizer = arrowtok.load(file)
    return Route(
        lambda texts: tokenizer.encode(texts, add_special_tokens=False, n_jobs=workers),
        tokenizer.decode,
    )


def load_reference(tokenizers: ModuleType, file: str) -> Route:
    tokenizer = tokenizers.Tokenizer.from_file(file)
    tokenizer.no_truncation()
    tokenizer.no_padding()

    def encode(texts: pa.StringArray) -> pa.Array:
        rows = tokenizer.encode_batch_fast(python_strings(texts), add_special_tokens=False)
        return pa.array([row.ids for row in rows], pa.list_(pa.int32()))

    return Route(
        encode, lambda lists: strings_from([tokenizer.decode(r, False) for r in python_rows(lists)])
    )


def load_tokenizers_1(tokenizers: ModuleType, file: str) -> Route:
    editable = tokenizers.Tokenizer.from_file(file)
    editable.truncation = editable.padding = None
    tokenizer = editable.compile()

    def encode(texts: pa.StringArray) -> pa.Array:
        rows = tokenizer.encode_batch(python_strings(texts), add_special_tokens=False)
        return lists_from_rows([np.from_dlpack(row.ids_dlpack) for row in rows])

    return Route(
        encode, lambda lists: strings_from([tokenizer.decode(r, False) for r in python_rows(lists)])
    )


def load_gigatoken(gigatoken: ModuleType, file: str, workers: int = 1) -> Route:
    import awkward as ak

    tokenizer = gigatoken.Tokenizer.from_json(Path(file).read_bytes()).backend

    def encode(texts: pa.StringArray) -> pa.Array:
        # Wrapping the buffers directly skips the checks and option types of ak.from_arrow.
        _, offsets, data = texts.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
        content = ak.contents.NumpyArray(
            np.frombuffer(data, np.uint8), parameters={"__array__": "char"}
        )
        strings = ak.contents.ListOffsetArray(
            ak.index.Index64(bounds.astype(np.int64)), content, parameters={"__array__": "string"}
        )
        rows = tokenizer.encode_batch(ak.Array(strings), parallel=workers > 1).layout
        return pa.LargeListArray.from_arrays(rows.offsets.data, rows.content.data.view(np.int32))

    return Route(
        encode, lambda lists: strings_from([tokenizer.decode(row) for row in numpy_rows(lists)])
    )


def load_fastokens(fastokens: ModuleType, file: str) -> Route:
    tokenizer = fastokens.Tokenizer.from_file(file)
    tokenizer.no_truncation()

    def encode(texts: pa.StringArray) -> pa.Array:
        ids, offsets = tokenizer.encode_batch_flat(python_strings(texts), False)
        return pa.LargeListArray.from_arrays(
            np.frombuffer(offsets, np.int64), np.frombuffer(ids, np.int32)
        )

    return Route(
        encode, lambda lists: strings_from([tokenizer.decode(row) for row in python_rows(lists)])
    )


def load_tokie(tokie: ModuleType, file: str) -> Route:
    tokenizer = tokie.Tokenizer.from_json(file)
    tokenizer.no_truncation()
    return Route(
        lambda texts: lists_from(*tokenizer.encode_batch_flat(python_strings(texts), False)),
        lambda lists: strings_from([tokenizer.decode(row) for row in python_rows(lists)]),
    )


def load_nanotoken(nanotoken: ModuleType, file: str) -> Route:
    tokenizer = nanotoken.Tokenizer.from_json(Path(file).read_bytes())

    def encode(texts: pa.StringArray) -> pa.Array:
        rows = tokenizer.encode_batch(
            python_strings(texts), add_special_tokens=False, parallel=False
        )
        return pa.LargeListArray.from_arrays(rows.offsets, rows.ids.view(np.int32))

    return Route(
        encode, lambda lists: strings_from([tokenizer.decode(row) for row in numpy_rows(lists)])
    )


def load_snaptokens(snaptokens: ModuleType, file: str) -> Route:
    return load_fastokens(snaptokens, file)  # it has the same interface


def load_tiktoken(tiktoken: ModuleType, file: str) -> Route:
    from tiktoken_ext.openai_public import r50k_pat_str

    content = json.loads(Path(file).read_bytes())
    match (content["pre_tokenizer"] or {}).get("pretokenizers", [content["pre_tokenizer"]]):
        case [{"type": "ByteLevel"}]:
            pattern = r50k_pat_str
        case [{"type": "Split", "pattern": {"Regex": pattern}}, {"type": "ByteLevel"}]:
            pass
        case _:
            raise ValueError("tiktoken runs only byte-level BPE with one pattern")
    shown = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    hidden = dict(enumerate(sorted(set(range(256)) - set(shown)), start=256))
    added = {token["content"]: token["id"] for token in content["added_tokens"]}
    ranks = {
        token.translate(hidden).encode("latin-1"): rank
        for token, rank in content["model"]["vocab"].items()
        if token not in added
    }
    tokenizer = tiktoken.Encoding(
        file, pat_str=pattern, mergeable_ranks=ranks, special_tokens=added
    )
    first_characters = {token[0] for token in added}

    def encode_row(text: str) -> np.ndarray:
        # The allowed set is converted on every call, so rows that cannot need it go without.
        allowed = "all" if any(first in text for first in first_characters) else frozenset()
        return tokenizer.encode_to_numpy(text, allowed_special=allowed, disallowed_special=())

    return Route(
        lambda texts: lists_from_rows([encode_row(text) for text in python_strings(texts)]),
        lambda lists: strings_from([tokenizer.decode_bytes(row) for row in python_rows(lists)]),
    )


class Engine(NamedTuple):
    modules: tuple[str, ...]  # imported before the clock starts; `load` is given the first
    load: Callable[..., Route]
    survives_fork: bool = True  # if not, it is loaded anew for each measurement


OURS, REFERENCE, TOKENIZERS_1 = "arrowtok", "tokenizers-0.23", "tokenizers-1.0"
ENGINES = {
    OURS: Engine(("arrowtok", "arrowtok.tokenizer"), load_arrowtok),
    REFERENCE: Engine(("tokenizers",), load_reference),
    TOKENIZERS_1: Engine(("tokenizers",), load_tokenizers_1),
    "gigatoken": Engine(("gigatoken", "awkward"), load_gigatoken),
    "fastokens": Engine(("fastokens",), load_fastokens),
    "tokie": Engine(("tokie",), load_tokie),
    "nanotoken": Engine(("nanotoken",), load_nanotoken),
    "snaptokens": Engine(("snaptokens",), load_snaptokens, survives_fork=False),
    "tiktoken": Engine(("tiktoken",), load_tiktoken),
}
