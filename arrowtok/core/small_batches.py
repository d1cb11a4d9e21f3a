"""A fast path for a few texts or rows of ids, in Python lists: columns would cost more to make."""

import functools
from array import array
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from arrowtok.core.columns.tables import IDS
from arrowtok.core.columns.texts import FEW_CHARACTERS, FEW_ROWS
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import Options
from arrowtok.core.options.values import DEFAULTS
from arrowtok.core.postprocess.shape import Shape, ShapeOptions
from arrowtok.core.postprocess.templates import Content, Special
from arrowtok.engine.table_cache import load_tables
from arrowtok.errors import ArrowtokError

_PAD_VALUES = {"token_type_ids": 0, "attention_mask": 0, "special_tokens_mask": 1}


class RowLayout(NamedTuple):
    """Builds the same rows as `Assembly`, in lists, for texts without pairs."""

    shape: Shape
    bare: Options  # the options that give a text's ids alone
    # Each column's values before the text, for each of its tokens, after it, and for padding.
    fills: dict[str, tuple[list[int], int, list[int], int]]

    @staticmethod
    def of(encoder: Encoder, options: ShapeOptions) -> "RowLayout | None":
        """Makes the layout, or returns None if the options need more than ids and masks."""
        try:
            shape = encoder.shape(options, False)
        except ArrowtokError:
            return None
        rule = shape.padding
        if rule and max(rule.length or 0, rule.multiple) > FEW_CHARACTERS:
            return None
        places = [place for place, slot in enumerate(shape.slots) if isinstance(slot, Content)]
        is_simple = len(places) == 1 and shape.trailing_eos is None
        has_more = options["is_split_into_words"] or options["return_overflowing_tokens"]
        if not is_simple or has_more or not set(shape.columns) <= _PAD_VALUES.keys():
            return None
        by_slot = {
            IDS: [slot.id if isinstance(slot, Special) else 0 for slot in shape.slots],
            "token_type_ids": [slot.type_id for slot in shape.slots],
            "attention_mask": [1] * len(shape.slots),
            "special_tokens_mask": [int(isinstance(slot, Special)) for slot in shape.slots],
        }
        at, padding = places[0], _PAD_VALUES | {IDS: rule.id if rule else 0}
        fills = {
            name: (by_slot[name][:at], by_slot[name][at], by_slot[name][at + 1 :], padding[name])
            for name in (IDS, *shape.columns)
        }
        bare = DEFAULTS | {
            "add_special_tokens": False,
            "split_special_tokens": options["split_special_tokens"],
        }
        return RowLayout(shape, bare, fills)

    def columns(self, encoder: Encoder, texts: list[str]) -> dict[str, list[list[int]]]:
        """Encodes a few texts, and returns each column as a list of rows."""
        if len(texts) == 1:
            rows = [encoder.encode_one(texts[0], self.bare)]
        else:
            encoded = encoder.encode(texts, self.bare)
            flat = encoded.values.to_numpy().tolist()
            rows = [flat[a:b] for a, b in pairwise(encoded.offsets.to_numpy().tolist())]
        if rule := self.shape.truncating:
            room, is_left = rule.room, rule.side == "left"
            rows = [ids[max(len(ids) - room, 0) :] if is_left else ids[:room] for ids in rows]
        lengths, width = [*map(len, rows)], 0  # both without the special tokens
        if padding := self.shape.padding:
            specials = len(self.shape.slots) - 1
            target = max(lengths) + specials if padding.length is None else padding.length
            width = target + -target % padding.multiple - specials
        columns, pads_left = {}, padding and padding.side == "left"
        for name, (before, per_token, after, pad) in self.fills.items():
            middles = rows if name == IDS else [[per_token] * length for length in lengths]
            if not (padding or before or after):
                columns[name] = middles
                continue
            columns[name] = [
                [pad] * (width - len(middle)) + before + middle + after
                if pads_left
                else before + middle + after + [pad] * (width - len(middle))
                for middle in middles
            ]
        return columns


def is_small_batch(texts: list[str]) -> bool:
    """Whether a batch is small enough for this fast path."""
    return len(texts) <= FEW_ROWS and sum(map(len, texts)) <= FEW_CHARACTERS


def decode(encoder: Encoder, row: list[Any], skips_special: bool, skips_unknown: bool) -> str:
    """Decodes one row of ids, by the fast path if it can."""
    if texts := decode_lists(encoder, [row], skips_special):
        return texts[0]
    return encoder.decode([row], skips_special, skips_unknown)[0].as_py()


def decode_lists(encoder: Encoder, rows: list[Any], skips_special: bool) -> list[str] | None:
    """Decodes rows of ids, or returns None unless every item is an int that is a token's id."""
    flat = rows[0] if len(rows) == 1 else [*chain.from_iterable(rows)]
    if {*map(type, flat)} != {int}:
        return None
    offsets = np.array([0, *accumulate(map(len, rows))], np.int64)
    try:
        ids = np.frombuffer(array("i", flat), np.int32)
        data, ends = load_tables(encoder.source, _decoder_class()).decode(
            ids, offsets, skips_special
        )
    except (ArrowtokError, OverflowError):
        return None
    text = data.tobytes()
    return [text[start:end].decode() for start, end in pairwise(ends.tolist())]


@functools.cache
def _decoder_class() -> Any:
    from arrowtok.engine.decoders import Decoder  # most programs never decode

    return Decoder
