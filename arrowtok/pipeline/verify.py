"""Compares our ids with those of the reference, Hugging Face `tokenizers`."""

import contextlib
import importlib.util
import io
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import Options, SourceOptions, SpecialOptions
from arrowtok.errors import ArrowtokError, InputError, RowError, TokenizerError
from arrowtok.io.formats.interfaces import Place
from arrowtok.io.inputs.corpus import Inputs
from arrowtok.loading import Source
from arrowtok.loading.files import TOKENIZER_JSON
from arrowtok.loading.overrides import ADDED_TOKEN_FLAGS
from arrowtok.pipeline.bad_rows import BadRow
from arrowtok.shards.summary import ProgressCallback, Totals
from arrowtok.util.logging import inform, warn, warn_once
from arrowtok.util.messages import plural

REFERENCE_VERSION = "0.23.3"
INSTALL = "pip install 'arrowtok[verify]', or in a clone: pip install '.[verify]'"
CONTEXT_TOKENS = 4
CONTEXT_CHARACTERS = 40


class Difference(NamedTuple):
    """The first place at which our ids differ from the reference's."""

    place: Place
    token: int  # the place in the row of the first id that differs
    character: int  # where the reference says that token starts
    before: str  # the text on either side of that character
    after: str
    ours: list[tuple[int, str | None]]  # ids with their tokens, from a little before that place
    theirs: list[tuple[int, str | None]]


def reference_for(source: Source) -> Any:
    """Loads the same tokenizer in `tokenizers`, with no truncation or padding."""
    try:
        import tokenizers
    except ImportError:
        raise ArrowtokError(f"verify needs the tokenizers package: {INSTALL}") from None
    if tokenizers.__version__ != REFERENCE_VERSION:
        warn_once(
            f"tokenizers {tokenizers.__version__} is installed, but our ids are those of "
            f"{REFERENCE_VERSION}, and other versions may differ; to get it: {INSTALL}"
        )
    try:
        reference = tokenizers.Tokenizer.from_buffer(source.content)
    except Exception as error:  # the library raises no narrower type
        raise TokenizerError(
            f"tokenizers cannot load {source.name!r} ({str(error)[:200]}); "
            "verify needs a tokenizer.json"
        ) from None
    added = source.overrides().added_tokens
    reference.add_tokens(
        [
            tokenizers.AddedToken(
                token.content, **{flag: getattr(token, flag) for flag in ADDED_TOKEN_FLAGS}
            )
            for token in added
        ]
    )
    reference.no_truncation()
    reference.no_padding()
    return reference


def find_first_difference(
    inputs: Inputs,
    encoder: Encoder,
    options: Options,
    limit: int,
    report: ProgressCallback,
    name: str,
) -> Difference | Totals:
    """Compares the first `limit` rows. Returns the first difference, or else their totals."""
    reference, totals = reference_for(encoder.source), Totals()
    reference.encode_special_tokens = bool(options["split_special_tokens"])
    auto, rebuilt, first_rebuilt = _load_auto_tokenizer(name, options), 0, None
    for batch in inputs.batches():
        if batch.unreadable and batch.unreadable[0][0] < limit - totals.rows:
            raise InputError(str(batch.unreadable[0][1]))
        column = batch.table[options["column"]][: limit - totals.rows]
        try:
            ours = encoder.encode_columns(column, None, options)["input_ids"]
            texts = [t.decode() if isinstance(t, bytes) else t for t in column.to_pylist()]
            theirs = list(_reference_ids(reference, texts, options))
        except RowError as error:
            raise InputError(
                str(BadRow(batch.place(error.row), error.problem, error.place))
            ) from None
        done = Totals(input_bytes=batch.input_bytes)
        for row, (text, ids, expected) in enumerate(zip(texts, ours, theirs, strict=True)):
            if ids.as_py() != expected:
                return _describe_difference(
                    batch.place(row), text or "", ids.as_py() or [], reference, options
                )
            done.rows += 1
            done.text_bytes += len((text or "").encode())
            done.tokens += len(expected or [])
        if auto is not None and (rows := _find_differing_rows(auto, texts, theirs, options)):
            rebuilt, first_rebuilt = rebuilt + len(rows), first_rebuilt or batch.place(rows[0])
        totals.add(done)
        report(done)
        if totals.rows == limit:
            break
    if rebuilt:
        warn(
            f"AutoTokenizer gives other ids than tokenizer.json for {plural(rebuilt, 'row')}, "
            f"first in {first_rebuilt}; we follow the file. For its ids, pass the object to "
            "arrowtok.load, or save it and use that folder"
        )
    return totals


def _reference_ids(
    reference: Any, texts: list[str | None], options: SpecialOptions
) -> Iterator[list[int] | None]:
    present = [text for text in texts if text is not None]
    try:
        found = iter(
            reference.encode_batch(present, add_special_tokens=options["add_special_tokens"])
        )
    except (KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # a panic in its Rust code is not an Exception
        raise RowError(0, f"tokenizers fails on this row or a later one: {error}") from None
    return (None if text is None else next(found).ids for text in texts)


def _describe_difference(
    place: Place, text: str, ours: list[int], reference: Any, options: SpecialOptions
) -> Difference:
    encoding = reference.encode(text, add_special_tokens=options["add_special_tokens"])
    theirs, offsets = encoding.ids, encoding.offsets
    unequal = (i for i, (our, their) in enumerate(zip(ours, theirs, strict=False)) if our != their)
    token = next(unequal, min(len(ours), len(theirs)))
    character = offsets[token][0] if token < len(offsets) else len(text)
    before = text[max(character - CONTEXT_CHARACTERS, 0) : character]
    after = text[character : character + CONTEXT_CHARACTERS]
    around = slice(max(token - CONTEXT_TOKENS, 0), token + CONTEXT_TOKENS + 1)
    shown = ([(id, reference.id_to_token(id)) for id in ids[around]] for ids in (ours, theirs))
    return Difference(place, token, character, before, after, *shown)


def _load_auto_tokenizer(name: str, options: SourceOptions) -> Any:
    """Loads AutoTokenizer, which rebuilds some tokenizers and then differs from their own file.

    Returns None unless `transformers` is installed and takes such a name.
    """
    folder = name.removesuffix(TOKENIZER_JSON) or "."
    if not importlib.util.find_spec("transformers") or os.path.isfile(folder):  # noqa: PTH113
        return None
    settings = {"revision": options["revision"], "subfolder": options["subfolder"] or ""}
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            from transformers import AutoTokenizer

            return AutoTokenizer.from_pretrained(folder, trust_remote_code=False, **settings)
    except Exception as error:  # a folder need not have what it wants
        inform(f"not comparing with AutoTokenizer, which fails ({error!s:.100})")
        return None


def _find_differing_rows(
    theirs: Any, texts: Sequence[str | None], ours: Sequence[Any], options: SpecialOptions
) -> list[int]:
    """The rows for which a `transformers` tokenizer gives other ids than ours."""
    rows = [row for row, text in enumerate(texts) if text is not None]
    settings = {
        "add_special_tokens": options["add_special_tokens"],
        "split_special_tokens": options["split_special_tokens"],
    }
    found = (
        theirs([texts[row] for row in rows], verbose=False, **settings)["input_ids"] if rows else []
    )
    return [row for row, ids in zip(rows, found, strict=True) if ids != ours[row]]
