"""Writes docs/options.md from the declarations in arrowtok/core/options/groups.py."""

import inspect
from collections.abc import Iterator
from pathlib import Path

import arrowtok
from arrowtok.cli import commands
from arrowtok.core.options.declaration import Declaration, get_declarations, group_by_heading
from arrowtok.core.options.groups import (
    CallOptions,
    ChunkOptions,
    FileOptions,
    LoadOptions,
    MixFileOptions,
    StatsOptions,
    TrainOptions,
)
from arrowtok.io import formats

PAGE = Path(__file__).parent.parent / "docs/options.md"
INTRODUCTION = """\
# Options

<!-- Written by `python scripts/write_options.py`. Edit arrowtok/core/options/groups.py. -->

`help()` on a function, and `--help` on a command, show the options that it takes. Names, meanings
and defaults are those of `transformers`, with two differences: only `input_ids` comes back unless
more is asked for or the tokenizer is [called](transformers.md), and truncation or padding saved in
a tokenizer's file is never applied unasked.
"The tokenizer's own" is what tokenizer_config.json or the live object says.
"""
FUNCTIONS = {
    "load": arrowtok.load,
    "tok.encode": arrowtok.Tokenizer.encode,
    "tok()": arrowtok.Tokenizer.__call__,
    "tok.chunk": arrowtok.Tokenizer.chunk,
    "encode_batch": arrowtok.Tokenizer.encode_batch,
    "encode_files": arrowtok.encode_files,
    "mix": arrowtok.mix,
    "stats": arrowtok.stats,
    "train": arrowtok.train,
}
SHARED_OPTIONS = (
    "`tok.count` takes the options of `tok.encode`, and `tok.show` those of conversations too. "
    "`tokenize` and `encode_chat`\ntake those of `encode_batch`, `tok.truncate` those of "
    "`tok.chunk` but for `overlap`, and `compare` those of `stats`."
)


def page() -> str:
    groups = (
        LoadOptions,
        FileOptions,
        CallOptions,
        ChunkOptions,
        MixFileOptions,
        StatsOptions,
        TrainOptions,
    )
    options = {(d.group, d.name): d for group in groups for d in get_declarations(group).values()}
    sections = group_by_heading(options.values())
    lines = (line for heading, members in sections.items() for line in _section(heading, members))
    return "\n".join([INTRODUCTION, SHARED_OPTIONS, *lines, ""])


def _section(heading: str, options: list[Declaration]) -> Iterator[str]:
    yield from ("", f"## {heading}", "")
    yield "| keyword | flag | default | meaning | taken by |"
    yield "| --- | --- | --- | --- | --- |"
    for option in options:
        meaning = " ".join(option.help.split())
        if choices := formats.CHOICES.get(option.name, option.choices):
            meaning += f" Choices: {_code(choices)}."
        default = "" if option.spec.default in (None, ()) else f"`{option.spec.default!r}`"
        cells = f"`{option.name}`", _code(option.flags), default, meaning, _code(_taken_by(option))
        yield f"| {' | '.join(cells)} |"


def _taken_by(option: Declaration) -> list[str]:
    functions = [name for name, function in FUNCTIONS.items() if _takes(function, option)]
    return functions + [
        f"arrowtok {name}"
        for name, command in commands.commands.items()
        if any(getattr(flag, "declaration", None) == option for flag in command.params)
    ]


def _takes(function: object, option: Declaration) -> bool:
    """Whether the function takes this declaration. Two may share a name, as `backend` shows."""
    text = inspect.getdoc(function) or ""
    return f"  {option.name}=" in text and option.help.splitlines()[0] in text


def _code(words: list[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


if __name__ == "__main__":
    PAGE.write_text(page())
