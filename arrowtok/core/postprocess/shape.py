"""Resolves options against one tokenizer into a Shape: a description of the rows to make."""

import functools
from typing import NamedTuple

from arrowtok.core.jobs.cores import usable_memory
from arrowtok.core.options.groups import (
    LengthOptions,
    ResultOptions,
    Side,
    TokenOptions,
    Truncation,
    WorkerOptions,
)
from arrowtok.core.options.values import padding_strategy, truncation_strategy
from arrowtok.core.postprocess import templates
from arrowtok.core.postprocess.model_inputs import input_names
from arrowtok.core.postprocess.special_tokens import find_role
from arrowtok.core.postprocess.templates import Content, Slot, Special
from arrowtok.engine.engine import Engine
from arrowtok.engine.table_cache import load_tables
from arrowtok.engine.worker import Operation
from arrowtok.errors import InputError
from arrowtok.kernels.tokens.labels import IGNORE_INDEX
from arrowtok.loading import Source, classes, spec
from arrowtok.loading.tokenizer_metadata import TokenizerMetadata
from arrowtok.util.messages import option, plural

MAX_PADDED_LENGTH = 1 << 24


class ShapeOptions(TokenOptions, LengthOptions, ResultOptions, WorkerOptions):
    """The options that decide what the output rows hold, and on which workers they are made."""


class TruncationRule(NamedTuple):
    """How to truncate rows, with the tokenizer's defaults filled in."""

    strategy: Truncation
    room: int  # the tokens left for the texts, after the special tokens
    side: Side
    stride: int
    overflows: bool


class PaddingRule(NamedTuple):
    """How to pad rows, with the tokenizer's defaults filled in."""

    id: int
    length: int | None  # None for the longest row
    multiple: int
    side: Side

    def check_memory(self, tokens: int) -> None:
        """Refuses padding that exceeds memory, which the system would grant and then kill for."""
        if tokens > MAX_PADDED_LENGTH and 8 * tokens > usable_memory():
            raise InputError(
                f"padding these rows makes {tokens:,} ids, which do not fit in memory; "
                f"lower {option('max_length')}, or pass fewer rows at a time"
            )


class Shape(NamedTuple):
    """What each output row holds, and the engine operation that produces its tokens."""

    options: ShapeOptions
    slots: list[Slot]
    truncating: TruncationRule | None
    padding: PaddingRule | None
    # Set if append_eos puts its token straight after a text, which may end in that token itself.
    trailing_eos: int | None
    columns: list[str]  # those to make besides input_ids
    operation: Operation
    skips_assembly: bool  # the engine adds the special tokens itself, and only the ids are wanted

    @property
    def is_engine_only(self) -> bool:
        """Whether the engine's output is the finished result, with no post-processing."""
        return self.skips_assembly and self.trailing_eos is None

    @property
    def sequences(self) -> list[int]:
        """The text that each Content slot stands for: 0 for the first, 1 for its pair."""
        return [slot.sequence for slot in self.slots if isinstance(slot, Content)]

    def for_labels(self) -> "Shape":
        """Returns a copy that pads with the label that the loss ignores."""
        return self._replace(padding=self.padding and self.padding._replace(id=IGNORE_INDEX))


def resolve_shape(source: Source, engine: Engine, options: ShapeOptions, is_pair: bool) -> Shape:
    """Builds the Shape for these options, or raises if the tokenizer cannot meet them."""
    processor, settings = engine.post_processor, engine.settings
    slots = templates.build_slots(processor, is_pair, options["add_special_tokens"])
    reserved = (
        templates.count_special_tokens(processor, is_pair) if options["add_special_tokens"] else 0
    )
    trailing_eos = None
    if options["append_eos"]:
        eos = token_id(source, engine, "eos", options["eos_token"])
        last = slots[-1] if slots else None
        if not (isinstance(last, Special) and last.id == eos):
            trailing_eos = eos if isinstance(last, Content) else None
            slots.append(Special(eos, last.type_id if last else 0))
            reserved += 1
    truncating = _resolve_truncation(options, settings, reserved, is_pair)
    padding = _resolve_padding(source, engine, options)
    columns = _extra_columns(options, is_pair and "token_type_ids" in input_names(source, engine))

    split = options["split_special_tokens"]
    is_traced = options["return_offsets_mapping"] or options["return_word_ids"]
    operation = Operation(
        "offsets" if is_traced else "encode",
        settings.split_special_tokens if split is None else split,
    )
    contents = [index for index, slot in enumerate(slots) if isinstance(slot, Content)]
    needs_assembly = (
        is_pair or truncating or padding or columns or options["return_overflowing_tokens"]
    )
    skips_assembly = (
        len(contents) == 1 and not needs_assembly and not options["is_split_into_words"]
    )
    if skips_assembly:
        ids = tuple(slot.id for slot in slots if isinstance(slot, Special))
        operation = operation._replace(before=ids[: contents[0]], after=ids[contents[0] :])
    return Shape(
        options, slots, truncating, padding, trailing_eos, columns, operation, skips_assembly
    )


def _extra_columns(options: ShapeOptions, needs_types: bool) -> list[str]:
    is_padded = padding_strategy(options) != "do_not_pad"
    mask, types = options["return_attention_mask"], options["return_token_type_ids"]
    wanted = {
        "token_type_ids": needs_types if types is None else types,
        "attention_mask": is_padded if mask is None else mask,
        "special_tokens_mask": options["return_special_tokens_mask"],
        "offset_mapping": options["return_offsets_mapping"],
        "word_ids": options["return_word_ids"],
        "sequence_ids": options["return_sequence_ids"],
    }
    return [name for name, is_wanted in wanted.items() if is_wanted]


def _resolve_max_length(options: ShapeOptions, settings: spec.Settings, purpose: str) -> int:
    length = settings.model_max_length if options["max_length"] is None else options["max_length"]
    if length is None:
        raise InputError(
            f"{purpose} needs a length, and this tokenizer has none; "
            f"pass {option('max_length', 512)}"
        )
    return length


def _resolve_truncation(
    options: ShapeOptions, settings: spec.Settings, reserved: int, is_pair: bool
) -> TruncationRule | None:
    strategy = truncation_strategy(options)
    if strategy == "do_not_truncate":
        return None
    if strategy == "only_second" and not is_pair:
        raise InputError(
            f"{option('truncation', strategy)} needs a second text; pass {option('pair_column')}"
        )
    length = _resolve_max_length(options, settings, "truncation")
    room, overflows = length - reserved, options["return_overflowing_tokens"]
    if room < 0:
        raise InputError(
            f"{option('max_length', length)} cannot hold {plural(reserved, 'special token')}; "
            "raise it"
        )
    if overflows and options["stride"] >= max(room, 1):
        raise InputError(
            f"{option('stride', options['stride'])} must be less than the {plural(room, 'token')} "
            f"of text that {option('max_length', length)} has room for"
        )
    side = options["truncation_side"] or settings.truncation_side
    return TruncationRule(strategy, room, side, options["stride"], overflows)


def _resolve_padding(source: Source, engine: Engine, options: ShapeOptions) -> PaddingRule | None:
    if padding_strategy(options) == "do_not_pad":
        return None
    settings, multiple = engine.settings, options["pad_to_multiple_of"] or 1
    if truncation_strategy(options) != "do_not_truncate":
        limit = _resolve_max_length(options, settings, "truncation")
        if limit % multiple:
            raise InputError(
                f"padding would exceed {option('max_length', limit)}; make that a multiple of "
                f"{option('pad_to_multiple_of', multiple)}"
            )
    length = None
    if padding_strategy(options) == "max_length":
        length = _resolve_max_length(options, settings, option("padding", "max_length"))
    if max(length or 0, multiple) > MAX_PADDED_LENGTH:
        raise InputError(
            f"rows can be padded to at most {MAX_PADDED_LENGTH:,} tokens; "
            f"lower {option('max_length')} or {option('pad_to_multiple_of')}"
        )
    id = token_id(source, engine, "pad", options["pad_token"])
    return PaddingRule(id, length, multiple, options["padding_side"] or settings.padding_side)


def check_supports_targets(source: Source) -> None:
    """Refuses targets if the tokenizer marks them with a language other than that of inputs."""
    if classes.has_target_template(TokenizerMetadata.from_bytes(source.chat).other_config()):
        raise InputError(
            f"{source.name} marks targets with another language than inputs; encode them with "
            "arrowtok.AutoTokenizer and text_target=..."
        )


def token_id(source: Source, engine: Engine, role: str, token: str | int | None) -> int:
    """Returns the id of the token that a call passes for a role, or else of the tokenizer's own."""
    name = f"{role}_token"
    if token is None:
        if default := find_role(source, role):
            return default.id
        problem, advice = f"has no {name}", f"{option(name)} with a"
        if configured := getattr(engine.settings, name):
            problem = f"has the {name} {configured!r:.60}, which is not in its vocabulary"
        elif eos := find_role(source, "eos"):
            advice = f"{option(name, eos.token)}, or another"
        raise InputError(f"{source.name} {problem}; pass {advice} token's text or id")
    if isinstance(token, str):
        id = engine.eos_id if token == engine.settings.eos_token else _look_up(source, token)
    else:
        id = token
    if id is None or id >= engine.vocab_size:
        raise InputError(f"{option(name, token)} is not in the vocabulary of {source.name}")
    return id


@functools.lru_cache(256)
def _look_up(source: Source, text: str) -> int | None:
    """Looks a token's id up, first among the added tokens, which need no parsed vocabulary."""
    if (id := load_tables(source, _added_ids).get(text)) is not None:
        return id
    return spec.ids_by_token(source.spec().model).get(text)


def _added_ids(tokenizer: spec.Spec) -> dict[str, int]:
    return {token.content: token.id for token in tokenizer.added_tokens}
