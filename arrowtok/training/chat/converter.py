"""Conversations and completions in files."""

import dataclasses
import hashlib
from collections import Counter
from typing import Any

import pyarrow as pa

from arrowtok.corpus.conversion import Converted, Totals
from arrowtok.tokenizer import Tokenizer
from arrowtok.training.chat import encoding, values
from arrowtok.training.chat.options import ChatOptions

_PADDED_TOKEN_BYTES = 9  # an id, a label and a mask


class ChatEncoding:
    """A Converter. `settings` is JSON of all that decides its output, besides the tokenizer."""

    def __init__(self, schema: pa.Schema, tok: Tokenizer, options: ChatOptions) -> None:
        self._tok, self._options = tok, options.dated()
        chosen = options.columns_among(schema.names)
        plain = options.encoding
        self.columns = list(dict.fromkeys(chosen.values()))
        self.added_row_bytes = _PADDED_TOKEN_BYTES * (plain.max_length or 0) if plain.padding else 0
        self.settings: dict[str, Any] = dataclasses.asdict(plain) | chosen
        del self.settings["n_jobs"], self.settings["backend"]  # they never change the result
        self.settings["unlabeled"] = options.unlabeled
        types = pa.schema({option: schema.field(name).type for option, name in chosen.items()})
        self.settings["chat"] = not encoding.is_plain_text(types, options)
        if self.settings["chat"]:
            self.settings |= _template_settings(tok, self._options)

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        columns = encoding.chosen_columns(table, self._options)
        done = encoding.encode(self._tok, columns, self._options)
        result = done.appended_to(table)
        counts = Counter(rows_without_labels=done.unlabeled, tokens_learned=done.tokens_learned)
        totals = Totals(len(table), len(result), done.text_bytes, done.tokens, counts)
        return Converted(result, totals)


def _template_settings(tok: Tokenizer, options: ChatOptions) -> dict[str, Any]:
    renderer = encoding.renderer_of(tok, options)
    templates = "".join(dict.fromkeys([renderer.template, renderer.tool_template]))
    return {
        "chat_template_hash": hashlib.sha256(templates.encode()).hexdigest(),
        "chat_template_kwargs": values.from_json(renderer.variables),
        "template_date": renderer.date or None,
    }
