"""`tok.show`: the tokens of one text."""

from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.core.columns.texts import as_column
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import Options
from arrowtok.core.postprocess import encoding
from arrowtok.core.postprocess.templates import Content
from arrowtok.core.vocabulary import Vocabulary
from arrowtok.errors import InputError, InputTypeError
from arrowtok.reports import cells, html, naming, terminal
from arrowtok.util.messages import plural

DRAWN_TOKENS = 2000


class TokenView:
    """Draws itself in a notebook or a terminal. `table` has a row for each token."""

    def __init__(self, name: str, text: str, table: pa.Table, vocabulary: Vocabulary) -> None:
        self.table = table
        self._name, self._text, self._vocabulary = name, text, vocabulary

    @property
    def ids(self) -> list[int]:
        return self.table["id"].to_pylist()

    def to_html(self, max_tokens: int | None = DRAWN_TOKENS) -> str:
        """A page that needs no other file."""
        return html.page(self._name, html.tokens(*self._drawing(max_tokens)))

    def to_text(self, max_tokens: int | None = DRAWN_TOKENS, color: bool | None = None) -> str:
        """By default it has colour if standard output is a terminal and NO_COLOR is not set."""
        return terminal.tokens(*self._drawing(max_tokens), terminal.Screen.of(color))

    def _repr_html_(self) -> str:
        return html.tokens(*self._drawing(DRAWN_TOKENS))

    def __repr__(self) -> str:
        return self.to_text()

    def _drawing(self, max_tokens: int | None) -> tuple[str, str, list[cells.Line]]:
        if max_tokens is not None and (type(max_tokens) is not int or max_tokens < 0):
            raise InputError(f"max_tokens={max_tokens!r:.60} is neither a count nor None, for all")
        drawn = self.table[:max_tokens]
        columns = drawn.to_pydict()
        columns["spelling"] = self._vocabulary.spellings.take(drawn["id"]).to_pylist()
        columns["number"] = range(len(drawn))
        columns.setdefault("learned", [None] * len(drawn))
        tokens = list(map(cells.Token, *(columns[field] for field in cells.Token._fields)))
        text = self._text
        amounts = [
            plural(len(self.table), "token"),
            plural(len(text), "character"),
            plural(len(text.encode()), "byte"),
        ]
        if "learned" in self.table.column_names:
            amounts.append(
                f"{sum(self.table['learned'].to_pylist()):,} learned, their ids marked with *"
            )
        if len(drawn) < len(self.table):
            text = text[: max((token.end or 0 for token in tokens), default=0)]
            amounts.append(f"the first {len(drawn):,} tokens are drawn")
        return self._name, ", ".join(amounts), cells.lay_out(text, tokens)


def show(encoder: Encoder, text: str, options: Options) -> TokenView:
    if isinstance(text, pa.Scalar):
        text = text.as_py()
    if not isinstance(text, str):
        raise InputTypeError(
            f"show takes one str or one list of messages, not {type(text).__name__}"
        )
    wanted = options | {"return_offsets_mapping": True, "return_special_tokens_mask": True}
    shape = encoder.shape(wanted, False)
    # Some post-processors take a token's spaces out of its offsets, as if they were dropped.
    slots = [slot._replace(trims=()) if isinstance(slot, Content) else slot for slot in shape.slots]
    inputs = [encoding.Input(as_column([text]))]
    row = encoding.encode(encoder.runner, shape._replace(slots=slots), inputs)
    spans = row["offset_mapping"].flatten().flatten().to_numpy().reshape(-1, 2)
    is_added = row["special_tokens_mask"].flatten().to_numpy().astype(np.bool_)
    vocabulary = Vocabulary.of(encoder.source)
    columns = vocabulary.describe(row["input_ids"].flatten().to_numpy())
    columns["start"], columns["end"] = (pa.array(ends, mask=is_added) for ends in spans.T)
    return TokenView(naming.name_of(encoder), text, pa.table(columns), vocabulary)


def show_chat(encoder: Encoder, messages: list[Any], options: Options) -> TokenView:
    from arrowtok.transforms.chat.encoding import one  # Jinja is slow to import

    text, plain, is_learned = one(encoder, messages, options)
    view = show(encoder, text, plain)
    view.table = view.table.append_column("learned", pa.array(is_learned))
    return view
