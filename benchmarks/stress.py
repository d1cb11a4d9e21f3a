"""Subcommands for awkward input: repeated characters, unknown patterns and endless new words."""

import json
from functools import partial
from pathlib import Path

import click

from benchmarks import inputs, matrix, trials
from benchmarks.engines import OURS
from benchmarks.report import print_row
from benchmarks.scenarios import corpus_option, repeats_option, tokenizer_option

FAMILIES = ("gpt2", "llama-3", "llama-2", "bert-base-uncased", "t5-base")
CHARACTERS = {"letter": "a", "space": " ", "digit": "7", "CJK": "漢", "combining mark": "\u0301"}
KNOWN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# It cuts text into nearly the same pieces, so only the way of finding them differs.
UNKNOWN_PATTERN = r"§{2,5}|(?i:'tis|'em)|" + KNOWN_PATTERN


@click.command()
@click.option("-t", "--tokenizer", "tokenizers", multiple=True, help="Default: one of each family.")
@click.option("--megabytes", default=100.0, help="The longest row.")
def linear(tokenizers: tuple[str, ...], megabytes: float) -> None:
    """Seconds for a row of one repeated character, at three lengths ten times apart."""
    sizes = [megabytes / 100, megabytes / 10, megabytes]
    print_row(["seconds", ""], [*(f"{size:g} MB" for size in sizes), "last step"])
    for name in tokenizers or [name for name in inputs.default_tokenizers() if name in FAMILIES]:
        file = inputs.tokenizer_file(name)
        for kind, character in CHARACTERS.items():
            taken = [trials.fresh(trials.repeated_seconds, file, character, size) for size in sizes]
            print_row([name, kind], [*(f"{t:.4f}" for t in taken), taken[2] / taken[1]])


def with_pattern(tokenizer: Path, pattern: str, name: str) -> Path:
    content = json.loads(tokenizer.read_bytes())
    split = {"pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    byte_level = {"add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    steps = [{"type": "Split"} | split, {"type": "ByteLevel"} | byte_level]
    content["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    variant = inputs.cache() / f"{inputs.digest_of(tokenizer)}-{name}.json"
    variant.write_text(json.dumps(content))
    return variant


@click.command()
@tokenizer_option
@corpus_option
@repeats_option
@click.option("--pattern", default=UNKNOWN_PATTERN, show_default=False)
@click.option("--megabytes", default=16.0)
def patterns(
    tokenizer: Path, corpus: Path | None, repeats: int, pattern: str, megabytes: float
) -> None:
    """A byte-level vocabulary with a pattern never seen, against one on the vector path."""
    texts = inputs.read_texts(inputs.main_fixture(corpus), megabytes)
    files = [
        with_pattern(tokenizer, pattern, "unknown"),
        with_pattern(tokenizer, KNOWN_PATTERN, "known"),
    ]

    def speed(file: Path) -> float:
        (record,) = matrix.run([inputs.Cell("", "", file, texts)], [OURS], 1)
        if not (figures := record["engines"][OURS]).get("encode_exact"):
            raise click.ClickException(figures.get("error", "ids differ from the reference's"))
        return figures["encode"]

    unknown, known = trials.interleaved(repeats, *(partial(speed, file) for file in files))
    print_row([""], ["unknown", "vector path", "ratio"])
    print_row(["MB/s"], [unknown, known, unknown / known])


@click.command()
@tokenizer_option
@click.option("--megabytes", default=2000.0)
def memory(tokenizer: Path, megabytes: float) -> None:
    """Peak memory of one worker while it encodes words that never repeat."""
    print_row([""], ["loaded", *(f"at {megabytes * quarter / 4:g} MB" for quarter in range(1, 5))])
    print_row(["peak MB"], trials.fresh(trials.memory_growth, tokenizer, megabytes))


COMMANDS = [linear, patterns, memory]
