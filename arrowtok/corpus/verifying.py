"""Compares our ids with those of the reference, Hugging Face `tokenizers`."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from arrowtok.corpus.conversion import Totals
from arrowtok.corpus.failures import rows_of
from arrowtok.corpus.reading import Batch, Input
from arrowtok.errors import ArrowtokError, RowError, TokenizerError
from arrowtok.notices import say_once
from arrowtok.options import Options
from arrowtok.sources import Source
from arrowtok.tokenizer import Tokenizer, encode_columns

REFERENCE_VERSION = "0.23.3"
INSTALL = "pip install 'arrowtok[verify]'"
CONTEXT_TOKENS = 4
CONTEXT_CHARACTERS = 40


class Difference(NamedTuple):
    path: Path
    row: int
    token: int  # the place in the row of the first id that differs
    character: int  # where the reference says that token starts
    before: str  # the text on either side of that character
    after: str
    ours: list[tuple[int, str | None]]  # ids with their tokens, from a little before that place
    theirs: list[tuple[int, str | None]]


def reference_for(source: Source) -> Any:
    try:
        import tokenizers
    except ImportError:
        raise ArrowtokError(f"verify needs the tokenizers package: {INSTALL}") from None
    if tokenizers.__version__ != REFERENCE_VERSION:
        say_once(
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
    reference.no_truncation()
    reference.no_padding()
    return reference


def first_difference(
    inputs: Sequence[Input],
    tok: Tokenizer,
    reference: Any,
    options: Options,
    limit: int,
    report: Callable[[Totals], None],
) -> Difference | Totals:
    """Looks at the first `limit` rows. Gives their totals if they all agree."""
    reference.encode_special_tokens = bool(options.split_special_tokens)
    totals = Totals()
    for table, path, first_row in _limited(inputs, options.column, limit):
        with rows_of(path, first_row):
            ours = encode_columns(tok, table[0], None, options)["input_ids"]
            texts = [t.decode() if isinstance(t, bytes) else t for t in table[0].to_pylist()]
            theirs = _reference_ids(reference, texts, options)
        for row, (text, own, expected) in enumerate(zip(texts, ours, theirs, strict=True)):
            if own.as_py() != expected:
                place = path, first_row + row
                return _explained(*place, text or "", own.as_py() or [], reference, options)
            totals.add(Totals(1, 0, len((text or "").encode()), len(expected or [])))
        report(totals)
    return totals


def _limited(inputs: Sequence[Input], column: str, limit: int) -> Iterator[Batch]:
    for source in inputs:
        for batch in source.batches([column]):
            table: pa.Table = batch.table.slice(0, limit)
            yield batch._replace(table=table)
            limit -= len(table)
            if not limit:
                return


def _reference_ids(
    reference: Any, texts: list[str | None], options: Options
) -> Iterator[list[int] | None]:
    present = [text for text in texts if text is not None]
    try:
        found = iter(reference.encode_batch(present, add_special_tokens=options.add_special_tokens))
    except (KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # a panic in its Rust code is not an Exception
        raise RowError(0, f"tokenizers fails on this row or a later one: {error}") from None
    return (None if text is None else next(found).ids for text in texts)


def _explained(
    path: Path, row: int, text: str, ours: list[int], reference: Any, options: Options
) -> Difference:
    encoding = reference.encode(text, add_special_tokens=options.add_special_tokens)
    theirs, offsets = encoding.ids, encoding.offsets
    unequal = (i for i, (our, their) in enumerate(zip(ours, theirs, strict=False)) if our != their)
    token = next(unequal, min(len(ours), len(theirs)))
    character = offsets[token][0] if token < len(offsets) else len(text)
    before = text[max(character - CONTEXT_CHARACTERS, 0) : character]
    after = text[character : character + CONTEXT_CHARACTERS]
    around = slice(max(token - CONTEXT_TOKENS, 0), token + CONTEXT_TOKENS + 1)
    shown = ([(id, reference.id_to_token(id)) for id in ids[around]] for ids in (ours, theirs))
    return Difference(path, row, token, character, before, after, *shown)
