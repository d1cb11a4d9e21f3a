"""Pre-tokenizers: from segments to pieces. Each is built from splits and word markers."""

from collections.abc import Iterator

from arrowtok.engine import regex
from arrowtok.engine.interfaces import PreTokenizer
from arrowtok.engine.pre_tokenizers.rewriting import ByteCharacters, WordMarker
from arrowtok.engine.pre_tokenizers.split import Runs, Split
from arrowtok.engine.pre_tokenizers.vector import GPT2, VectorPattern, find_grammar
from arrowtok.engine.regex.tree import Repeat
from arrowtok.engine.unicode.sets import CharSet, rust_set
from arrowtok.kernels.split.edges import UNLIMITED
from arrowtok.loading import spec


def build(
    component: spec.PreTokenizer | None, model_reads_bytes: bool
) -> tuple[list[PreTokenizer], bool]:
    """Builds a pre-tokenizer's stages. Also returns whether the model must do a final ByteLevel."""
    steps = [] if component is None else list(_build_stages(component))
    if model_reads_bytes and steps and isinstance(steps[-1], ByteCharacters):
        return steps[:-2], True
    return steps, False


def split_each_character(name: str) -> PreTokenizer:
    return Split(name, Runs(~CharSet.of(""), 1), "Isolated")


def _build_split(name: str, pattern: regex.Pattern, behavior: spec.Behavior, invert: bool) -> Split:
    """Builds a Split with the fastest matcher that can run the pattern."""
    match pattern.tree:
        case CharSet() as characters:
            return Split(name, Runs(characters, 1), behavior, invert)
        case Repeat(CharSet() as characters, min_count=1, max_count=max_count, lazy=False):
            return Split(name, Runs(characters, max_count or UNLIMITED), behavior, invert)
    grammar = find_grammar(pattern)
    if grammar and pattern.automaton:
        # Keeping only the matches is the same as isolating them, if there is never a gap.
        keeps_all = behavior == "Removed" and invert and not grammar.others_are_symbols
        if behavior == "Isolated" or keeps_all:
            return Split(name, VectorPattern(pattern, pattern.automaton, grammar), "Isolated")
    return Split(name, pattern, behavior, invert)


def _build_stages(component: spec.PreTokenizer) -> Iterator[PreTokenizer]:
    name = type(component).__name__
    match component:
        case spec.PreTokenizerSequence(members):
            for member in members:
                yield from _build_stages(member)
        case spec.Split(pattern, behavior, invert):
            yield _build_split(name, regex.from_spec(pattern), behavior, invert)
        case spec.ByteLevel(add_prefix_space=add_prefix_space, use_regex=use_regex):
            if add_prefix_space:
                yield WordMarker(name, " ", "always")
            if use_regex:
                yield _build_split(name, regex.from_regex(GPT2), "Isolated", invert=False)
            yield WordMarker(name, " ", "never")  # closes the gaps that removed pieces have left
            yield ByteCharacters()
        case spec.Metaspace(replacement, scheme, split):
            yield WordMarker(name, replacement, scheme)
            if split is not False:
                yield Split(name, Runs(CharSet.of(replacement), 1), "MergedWithNext")
        case spec.Whitespace():
            yield Split(name, Runs(rust_set("regex_space")), "Removed")
            yield Split(name, Runs(rust_set("regex_word")), "Isolated")
        case spec.WhitespaceSplit():
            yield Split(name, Runs(rust_set("whitespace")), "Removed")
        case spec.BertPreTokenizer():
            yield Split(name, Runs(rust_set("whitespace")), "Removed")
            yield Split(name, Runs(rust_set("punctuation"), 1), "Isolated")
        case spec.Punctuation(behavior):
            yield Split(name, Runs(rust_set("punctuation"), 1), behavior)
        case spec.Digits(individual_digits=True):
            yield Split(name, Runs(rust_set("numeric"), 1), "Isolated")
        case spec.Digits():
            yield Split(name, Runs(rust_set("numeric")), "Isolated")
        case spec.CharDelimiterSplit(delimiter):
            yield Split(name, Runs(CharSet.of(delimiter)), "Removed")
