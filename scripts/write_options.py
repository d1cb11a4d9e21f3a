"""Writes docs/options.md from the declarations in arrowtok/options.py."""

import inspect
import itertools
from collections.abc import Iterator
from pathlib import Path

import arrowtok
from arrowtok.cli import commands
from arrowtok.core.options.declaration import Declared, declared, title
from arrowtok.core.options.groups import (
    CallOptions,
    ChunkOptions,
    FileOptions,
    LoadOptions,
    MixFileOptions,
    StatsOptions,
)
from arrowtok.io import formats

PAGE = Path(__file__).parent.parent / "docs/options.md"
INTRODUCTION = """\
# Options

<!-- Written by `python scripts/write_options.py`. Edit arrowtok/options.py instead. -->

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
}
ALIKE = (
    "`tok.count` takes the options of `tok.encode`, and `tok.show` those of conversations too. "
    "`tokenize` and `encode_chat`\ntake those of `encode_batch`, `tok.truncate` those of "
    "`tok.chunk` but for `overlap`, and `compare` those of `stats`."
)


def page() -> str:
    groups = LoadOptions, FileOptions, CallOptions, ChunkOptions, MixFileOptions, StatsOptions
    options = {(d.group, d.name): d for group in groups for d in declared(group).values()}
    headings = list(dict.fromkeys(title(each.group) for each in options.values()))
    ordered = sorted(options.values(), key=lambda each: headings.index(title(each.group)))
    sections = itertools.groupby(ordered, lambda each: title(each.group))
    lines = (line for heading, members in sections for line in _section(heading, list(members)))
    return "\n".join([INTRODUCTION, ALIKE, *lines, ""])


def _section(heading: str, options: list[Declared]) -> Iterator[str]:
    yield from ("", f"## {heading}", "")
    yield "| keyword | flag | default | meaning | taken by |"
    yield "| --- | --- | --- | --- | --- |"
    for each in options:
        meaning = " ".join(each.meaning.split())
        if choices := formats.CHOICES.get(each.name, each.choices):
            meaning += f" Choices: {_code(choices)}."
        default = "" if each.option.default in (None, ()) else f"`{each.option.default!r}`"
        cells = f"`{each.name}`", _code(each.flags), default, meaning, _code(_takers(each))
        yield f"| {' | '.join(cells)} |"


def _takers(option: Declared) -> list[str]:
    functions = [name for name, function in FUNCTIONS.items() if _documents(function, option)]
    return functions + [
        f"arrowtok {name}"
        for name, command in commands.commands.items()
        if any(getattr(flag, "declaration", None) == option for flag in command.params)
    ]


def _documents(function: object, option: Declared) -> bool:
    """A name may mean two things, as `backend` does with and without Ray."""
    text = inspect.getdoc(function) or ""
    return f"  {option.name}=" in text and option.meaning.splitlines()[0] in text


def _code(words: list[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


if __name__ == "__main__":
    PAGE.write_text(page())
