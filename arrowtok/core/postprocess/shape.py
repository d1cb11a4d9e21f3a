"""Options, resolved against one tokenizer into a description of the rows to make."""

import functools
from typing import NamedTuple

from arrowtok.core.jobs.cores import usable_memory
from arrowtok.core.options.groups import Options, Side, Truncation
from arrowtok.core.options.values import padding_strategy, truncation_strategy
from arrowtok.core.postprocess import templates
from arrowtok.core.postprocess.model_inputs import input_names
from arrowtok.core.postprocess.special_tokens import role_of
from arrowtok.core.postprocess.templates import Content, Slot, Special
from arrowtok.engine.pipeline import Pipeline
from arrowtok.engine.table_cache import tables_for
from arrowtok.engine.worker import Operation
from arrowtok.errors import InputError
from arrowtok.kernels.tokens.labels import IGNORED
from arrowtok.loading import Source, classes, spec
from arrowtok.loading.chat_templates import ChatTemplates

LONGEST_PADDING = 1 << 24


class Truncating(NamedTuple):
    strategy: Truncation
    room: int  # for the tokens of the texts, beside the special ones
    side: Side
    stride: int
    overflows: bool


class Padding(NamedTuple):
    id: int
    length: int | None  # None for the longest row
    multiple: int
    side: Side

    def require_room(self, tokens: int) -> None:
        """The system would promise the memory, and then kill the process that fills it."""
        if tokens > LONGEST_PADDING and 8 * tokens > usable_memory():
            raise InputError(
                f"padding makes {tokens:,} ids of these rows, which do not fit in memory; "
                "lower max_length=..., or pass fewer rows at a time"
            )


class Shape(NamedTuple):
    options: Options
    slots: list[Slot]
    truncating: Truncating | None
    padding: Padding | None
    # Set if append_eos puts its token straight after a text, which may end in that token itself.
    trailing_eos: int | None
    columns: list[str]  # to make, besides input_ids
    operation: Operation
    is_plain: bool  # the operation's own framing gives the finished ids, and nothing else is wanted

    @property
    def is_framed(self) -> bool:
        """Whether what the engine writes is the result, as it stands."""
        return self.is_plain and self.trailing_eos is None

    @property
    def sequences(self) -> list[int]:
        """Which text each Content stands for."""
        return [slot.sequence for slot in self.slots if isinstance(slot, Content)]

    def for_labels(self) -> "Shape":
        """With padding that the loss ignores."""
        return self._replace(padding=self.padding and self.padding._replace(id=IGNORED))


def resolve(source: Source, pipeline: Pipeline, options: Options, is_pair: bool) -> Shape:
    processor, settings = pipeline.post_processor, pipeline.settings
    slots = templates.slots_of(processor, is_pair, options["add_special_tokens"])
    reserved = templates.reserved_by(processor, is_pair) if options["add_special_tokens"] else 0
    trailing_eos = None
    if options["append_eos"]:
        eos = token_id(source, pipeline, "eos", options["eos_token"])
        last = slots[-1] if slots else None
        if not (isinstance(last, Special) and last.id == eos):
            trailing_eos = eos if isinstance(last, Content) else None
            slots.append(Special(eos, last.type_id if last else 0))
            reserved += 1
    truncating = _truncating(options, settings, reserved, is_pair)
    padding = _padding(source, pipeline, options)
    columns = _columns(options, is_pair and "token_type_ids" in input_names(source, pipeline))

    split = options["split_special_tokens"]
    is_traced = options["return_offsets_mapping"] or options["return_word_ids"]
    operation = Operation(
        "trace" if is_traced else "encode",
        settings.split_special_tokens if split is None else split,
    )
    contents = [index for index, slot in enumerate(slots) if isinstance(slot, Content)]
    is_shaped = is_pair or truncating or padding or columns or options["return_overflowing_tokens"]
    is_plain = len(contents) == 1 and not is_shaped and not options["is_split_into_words"]
    if is_plain:
        ids = tuple(slot.id for slot in slots if isinstance(slot, Special))
        operation = operation._replace(before=ids[: contents[0]], after=ids[contents[0] :])
    return Shape(options, slots, truncating, padding, trailing_eos, columns, operation, is_plain)


def _columns(options: Options, needs_types: bool) -> list[str]:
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


def _max_length(options: Options, settings: spec.Settings, need: str) -> int:
    length = settings.model_max_length if options["max_length"] is None else options["max_length"]
    if length is None:
        raise InputError(f"{need} needs a length, and this tokenizer has none: pass max_length=512")
    return length


def _truncating(
    options: Options, settings: spec.Settings, reserved: int, is_pair: bool
) -> Truncating | None:
    strategy = truncation_strategy(options)
    if strategy == "do_not_truncate":
        return None
    if strategy == "only_second" and not is_pair:
        raise InputError('truncation="only_second" needs a second text: pass pair_column=...')
    length = _max_length(options, settings, "truncation")
    room, overflows = length - reserved, options["return_overflowing_tokens"]
    if room < 0:
        raise InputError(f"max_length={length} cannot hold the {reserved} special tokens; raise it")
    if overflows and options["stride"] >= max(room, 1):
        raise InputError(
            f"stride={options['stride']} must be less than the {room} tokens of text that "
            f"max_length={length} has room for"
        )
    side = options["truncation_side"] or settings.truncation_side
    return Truncating(strategy, room, side, options["stride"], overflows)


def _padding(source: Source, pipeline: Pipeline, options: Options) -> Padding | None:
    if padding_strategy(options) == "do_not_pad":
        return None
    settings, multiple = pipeline.settings, options["pad_to_multiple_of"] or 1
    if truncation_strategy(options) != "do_not_truncate":
        limit = _max_length(options, settings, "truncation")
        if limit % multiple:
            raise InputError(
                f"padding would pass max_length={limit}: make that a multiple of "
                f"pad_to_multiple_of={multiple}"
            )
    length = None
    if padding_strategy(options) == "max_length":
        length = _max_length(options, settings, 'padding="max_length"')
    if max(length or 0, multiple) > LONGEST_PADDING:
        raise InputError(
            f"rows can be padded to at most {LONGEST_PADDING:,} tokens; lower max_length=... "
            "or pad_to_multiple_of=..."
        )
    id = token_id(source, pipeline, "pad", options["pad_token"])
    return Padding(id, length, multiple, options["padding_side"] or settings.padding_side)


def require_one_template(source: Source) -> None:
    """Targets are encoded like inputs, which is wrong where each begins with its language."""
    if classes.has_target_template(ChatTemplates.from_bytes(source.chat).rest()):
        raise InputError(
            f"{source.name} marks targets with another language than inputs; encode them with "
            "arrowtok.AutoTokenizer and text_target=..."
        )


def token_id(source: Source, pipeline: Pipeline, role: str, given: str | int | None) -> int:
    """Of the token that a call gives for a role, or else of the tokenizer's own."""
    option = f"{role}_token"
    if given is None:
        if known := role_of(source, role):
            return known.id
        if named := getattr(pipeline.settings, option):
            raise InputError(
                f"{source.name} has the {option} {named!r:.60}, which is not in its vocabulary: "
                f"pass {option}= with a token's text or id"
            )
        example = role_of(source, "eos")
        advice = (
            f"{option}={example.token!r:.60}, or another" if example else f"{option}=... with a"
        )
        raise InputError(f"{source.name} has no {option}: pass {advice} token's text or id")
    if isinstance(given, str):
        is_eos = given == pipeline.settings.eos_token
        id = pipeline.eos_id if is_eos else _look_up(source, given)
    else:
        id = given
    if id is None or id >= pipeline.vocab_size:
        raise InputError(f"{option}={given!r:.60} is not in the vocabulary of {source.name}")
    return id


@functools.lru_cache(256)
def _look_up(source: Source, text: str) -> int | None:
    """Most that are named are added tokens, which need no parsing of the vocabulary."""
    if (id := tables_for(source, _added_ids).get(text)) is not None:
        return id
    return spec.ids_by_token(source.spec().model).get(text)


def _added_ids(tokenizer: spec.Spec) -> dict[str, int]:
    return {token.content: token.id for token in tokenizer.added_tokens}
