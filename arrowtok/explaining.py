"""A tokenizer's stages, and the path that each takes, as text."""

from arrowtok import spec
from arrowtok.engine.pipeline import Pipeline
from arrowtok.shaping import templates
from arrowtok.shaping.templates import Special
from arrowtok.sources import Source

_REGEX_NOTE = (
    "A stage on the regex path is exact but slower, and holds the GIL: "
    "large batches go to worker processes."
)


def explain(source: Source, pipeline: Pipeline) -> str:
    processors = templates.steps_of(pipeline.post_processor)
    rows = [
        ("stage", "component", "path"),
        *pipeline.stages(),
        *(("post_processor", _name(step), "whole arrays") for step in processors),
        *_decoder_rows(source.spec().decoder),
    ]
    widths = [max(len(row[index]) for row in rows) for index in range(2)]
    lines = [
        f"{source.name}: {pipeline.vocab_size:,} ids",
        *(f"  {stage:{widths[0]}}  {part:{widths[1]}}  {path}" for stage, part, path in rows),
        f"A row is: {_template(pipeline.post_processor)}",
        *([_REGEX_NOTE] if pipeline.holds_gil else []),
    ]
    return "\n".join("".join(map(_printable, line)) for line in lines)


def _printable(character: str) -> str:
    return character if character.isprintable() else repr(character)[1:-1]


def _name(component: spec.Component) -> str:
    return str(component.__struct_config__.tag)


def _decoder_rows(decoder: spec.Decoder | None) -> list[tuple[str, str, str]]:
    if isinstance(decoder, spec.DecoderSequence):
        return [row for member in decoder.decoders for row in _decoder_rows(member)]
    if isinstance(decoder, spec.UnreadableDecoder):
        return [("decoder", "unreadable", f"refused: {decoder.problem}")]
    return [("decoder", "none" if decoder is None else _name(decoder), "kernel")]


def _template(processor: spec.PostProcessor | None) -> str:
    slots = templates.slots_of(processor, is_pair=False, add_special=True)
    return ", ".join(f"id {slot.id}" if isinstance(slot, Special) else "the text" for slot in slots)
