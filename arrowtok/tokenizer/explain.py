"""Implements `tok.explain`: a table of the tokenizer's stages, and the code path of each."""

from arrowtok.core.postprocess import templates
from arrowtok.core.postprocess.templates import Special
from arrowtok.engine.decoders import steps, tables, vocabulary
from arrowtok.engine.engine import Engine
from arrowtok.errors import TokenizerError
from arrowtok.loading import Source, spec
from arrowtok.util.messages import printable

_REGEX_NOTE = (
    "A stage on the regex path is exact but slower, and holds the GIL: "
    "large batches go to worker processes."
)


def explain(source: Source, engine: Engine) -> str:
    processors = templates.flatten_steps(engine.post_processor)
    rows = [
        ("stage", "component", "path"),
        *engine.stages(),
        *(("post-processor", _type_name(step), "whole arrays") for step in processors),
        *_decoder_rows(source.spec()),
    ]
    widths = [max(len(row[index]) for row in rows) for index in range(2)]
    lines = [
        f"{source.name}: {engine.vocab_size:,} ids",
        *(f"  {stage:{widths[0]}}  {name:{widths[1]}}  {path}" for stage, name, path in rows),
        f"A row is: {_describe_template(engine.post_processor)}",
        *([_REGEX_NOTE] if engine.holds_gil else []),
    ]
    return "\n".join(map(printable, lines))


def _type_name(component: spec.Component) -> str:
    return str(component.__struct_config__.tag)


def _decoder_rows(tokenizer: spec.Spec) -> list[tuple[str, str, str]]:
    try:
        members = list(steps.flatten(tokenizer.decoder))
    except TokenizerError as error:
        return [("decoder", "refused", str(error))]
    table = tables.build_table(members, *vocabulary.list_tokens_and_flags(tokenizer))
    names = list(map(_type_name, members)) if tokenizer.decoder else []
    return [
        ("decoder", name, "Python" if table is None else "kernel") for name in names or ["none"]
    ]


def _describe_template(processor: spec.PostProcessor | None) -> str:
    slots = templates.build_slots(processor, is_pair=False, add_special=True)
    return ", ".join(f"id {slot.id}" if isinstance(slot, Special) else "the text" for slot in slots)
