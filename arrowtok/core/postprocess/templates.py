"""Flattens any post-processor to a list of slots: the special tokens and texts that make up a row.

BERT's, for a pair:
    [Special(101, 0), Content(0, 0), Special(102, 0), Content(1, 1), Special(102, 1)].
"""

from typing import NamedTuple

from arrowtok.errors import TokenizerError
from arrowtok.loading import spec


class Special(NamedTuple):
    id: int
    type_id: int


class Trim(NamedTuple):
    """One pass that takes the blanks at a token's ends out of its offsets."""

    keeps_prefix_space: bool
    sees_first_token: bool  # False once a special token has been put in front


class Content(NamedTuple):
    """The slot for a text's own tokens."""

    sequence: int  # 0 for the text, 1 for its pair
    type_id: int
    overflow_type_id: int  # in `tokenizers`, a template does not set the type ids of overflow rows
    trims: tuple[Trim, ...] = ()


Slot = Special | Content
Groups = list[list[Slot]]  # what each processor hands to the next: Encodings, in `tokenizers`


def build_slots(
    processor: spec.PostProcessor | None, is_pair: bool, add_special: bool
) -> list[Slot]:
    """Returns the slots of a row, in order."""
    groups: Groups = [[Content(i, i, i)] for i in range(1 + is_pair)]
    for step in flatten_steps(processor):
        groups = _apply(step, groups, add_special)
    return [slot for group in groups for slot in group]


def count_special_tokens(processor: spec.PostProcessor | None, is_pair: bool) -> int:
    """Counts the special tokens that truncation leaves room for, asking each step on its own."""
    slots = (slot for step in flatten_steps(processor) for slot in build_slots(step, is_pair, True))
    return sum(isinstance(slot, Special) for slot in slots)


def flatten_steps(processor: spec.PostProcessor | None) -> list[spec.PostProcessor]:
    """Flattens nested sequences of post-processors."""
    if isinstance(processor, spec.PostProcessorSequence):
        return [step for member in processor.processors for step in flatten_steps(member)]
    return [] if processor is None else [processor]


def check(processor: spec.PostProcessor | None) -> None:
    """Raises a TokenizerError if the post-processor cannot be run."""
    count_special_tokens(processor, is_pair=True)
    for add_special in (True, False):
        build_slots(processor, False, add_special)


def _apply(step: spec.PostProcessor, groups: Groups, add_special: bool) -> Groups:
    if isinstance(step, spec.TemplateProcessing):
        return _apply_template(step, groups, add_special)
    if isinstance(step, spec.ByteLevel | spec.RobertaProcessing) and step.trim_offsets:
        groups = [_add_trim(group, step.add_prefix_space) for group in groups]
    if isinstance(step, spec.RobertaProcessing):
        groups = [_set_type_id(group, 0, overflow_too=add_special) for group in groups]
    if not add_special or not groups:
        return groups
    if isinstance(step, spec.RobertaProcessing):
        start, end = Special(step.cls[1], 0), Special(step.sep[1], 0)
        return [[start, *groups[0], end], *([end, *group, end] for group in groups[1:])]
    if isinstance(step, spec.BertProcessing):
        first: list[Slot] = [Special(step.cls[1], 0), *groups[0], Special(step.sep[1], 0)]
        return [first, *([*group, Special(step.sep[1], 1)] for group in groups[1:])]
    return groups


def _apply_template(template: spec.TemplateProcessing, groups: Groups, add_special: bool) -> Groups:
    if len(groups) not in (1, 2):
        raise _template_error(f"it follows a template of {len(groups)} parts, but takes one or two")
    filled: Groups = []
    for part in template.single if len(groups) == 1 else template.pair:
        if sequence := part.sequence:
            if sequence.id not in ("A", "B")[: len(groups)]:
                raise _template_error(
                    f"it uses a sequence {sequence.id!r:.60} that it is not given"
                )
            filled.append(_set_type_id(groups[sequence.id == "B"], sequence.type_id))
        elif token := part.special_token:
            if token.id not in template.special_tokens:
                raise _template_error(f"{token.id!r:.60} is missing from its special_tokens")
            if add_special:
                ids = template.special_tokens[token.id].ids
                filled.append([Special(id, token.type_id) for id in ids])
    return filled


def _template_error(problem: str) -> TokenizerError:
    return TokenizerError(f"post_processor TemplateProcessing cannot be run: {problem}")


def _set_type_id(group: list[Slot], type_id: int, overflow_too: bool = False) -> list[Slot]:
    return [
        slot._replace(type_id=type_id, overflow_type_id=type_id)
        if overflow_too and isinstance(slot, Content)
        else slot._replace(type_id=type_id)
        for slot in group
    ]


def _add_trim(group: list[Slot], keeps_prefix_space: bool) -> list[Slot]:
    return [
        slot._replace(trims=(*slot.trims, Trim(keeps_prefix_space, index == 0)))
        if isinstance(slot, Content)
        else slot
        for index, slot in enumerate(group)
    ]
