"""Implements `tok.show`, a view of the tokens of one text or conversation."""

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
from arrowtok.reports import html, naming, terminal, token_layout
from arrowtok.util.messages import option, plural

MAX_SHOWN_TOKENS = 2000


class TokenView:
    """The tokens of a text, which render in a notebook or terminal. `table` has a row for each."""

    def __init__(self, name: str, text: str, table: pa.Table, vocabulary: Vocabulary) -> None:
        self.table = table
        self._name, self._text, self._vocabulary = name, text, vocabulary

    @property
    def ids(self) -> list[int]:
        return self.table["id"].to_pylist()

    def to_html(self, max_tokens: int | None = MAX_SHOWN_TOKENS) -> str:
        """Renders a self-contained HTML page."""
        return html.render_page(self._name, html.render_tokens(*self._lay_out(max_tokens)))

    def to_text(self, max_tokens: int | None = MAX_SHOWN_TOKENS, color: bool | None = None) -> str:
        """Renders text, by default in colour if stdout is a terminal and NO_COLOR is not set."""
        return terminal.render_tokens(*self._lay_out(max_tokens), terminal.Screen.of(color))

    def _repr_html_(self) -> str:
        return html.render_tokens(*self._lay_out(MAX_SHOWN_TOKENS))

    def __repr__(self) -> str:
        return self.to_text()

    def _lay_out(self, max_tokens: int | None) -> tuple[str, str, list[token_layout.Line]]:
        """Gives the tokenizer's name, a caption with the counts, and the lines of tokens."""
        if max_tokens is not None and (type(max_tokens) is not int or max_tokens < 0):
            raise InputError(f"{option('max_tokens', max_tokens)} is not a count, or None for all")
        shown = self.table[:max_tokens]
        columns = shown.to_pydict()
        columns["spelling"] = self._vocabulary.spellings.take(shown["id"]).to_pylist()
        columns["position"] = range(len(shown))
        columns["is_trained_on"] = columns.get("learned", [None] * len(shown))
        tokens = list(
            map(token_layout.Token, *(columns[field] for field in token_layout.Token._fields))
        )
        text = self._text
        caption = [
            plural(len(self.table), "token"),
            plural(len(text), "character"),
            plural(len(text.encode()), "byte"),
        ]
        if "learned" in self.table.column_names:
            trained = sum(self.table["learned"].to_pylist())
            caption.append(f"{trained:,} trained on, their ids marked with *")
        if len(shown) < len(self.table):
            text = text[: max((token.end or 0 for token in tokens), default=0)]
            caption.append(f"showing the first {plural(len(shown), 'token')}")
        return self._name, ", ".join(caption), token_layout.lay_out(text, tokens)


def show_text(encoder: Encoder, text: str, options: Options) -> TokenView:
    """Encodes one text with its offsets, as a view."""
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
    return TokenView(naming.display_name(encoder), text, pa.table(columns), vocabulary)


def show_chat(encoder: Encoder, messages: list[Any], options: Options) -> TokenView:
    """Renders and encodes one conversation, as a view whose `learned` column is the loss mask."""
    from arrowtok.transforms.chat.encoding import encode_conversation  # Jinja is slow to import

    text, plain, loss_mask = encode_conversation(encoder, messages, options)
    view = show_text(encoder, text, plain)
    view.table = view.table.append_column("learned", pa.array(loss_mask))
    return view
