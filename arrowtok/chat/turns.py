"""Renders a conversation, and finds the spans that the assistant wrote.

`{% generation %}` tags decide where there are any. Otherwise the first of three ways that masks
every probe correctly is used: what is written inside the loop over the messages; the same,
following assignments too; or the growth of the text with each message, which costs a rendering
for each turn. The last also serves a conversation in which the loop misses a turn.
"""

import functools
from collections.abc import Collection
from typing import Any

from arrowtok.chat import probes
from arrowtok.chat.framing import Framing, neighbours
from arrowtok.chat.probes import WORD, Probe
from arrowtok.chat.template import (
    Message,
    Passage,
    Rendering,
    Span,
    Template,
    Turn,
    UnusableError,
)
from arrowtok.errors import TokenizerError

_ADVICE = "pass a chat_template=... that has {% generation %} tags around them"

compiled = functools.lru_cache(32)(Template)


class Turns:
    """One template, with the variables that all its conversations share."""

    def __init__(self, text: str, variables: dict[str, Any], special: Collection[str]) -> None:
        self._template, self._variables = compiled(text), variables
        self._eos = variables.get("eos_token") or ""
        self.forms = probes.forms_of(self._template, variables)
        self.sample = ""  # the text of the probes
        if self._template.is_tagged:
            return
        for follows_assignments, follows_loops in (False, True), (True, True), (False, False):
            self._template = compiled(text, follows_assignments)
            self._follows_loops = follows_loops
            self._framing = Framing(special, self._eos)
            staged = probes.probes_of(self._template, variables, self.forms)
            if self._passes(staged):
                self.sample = "".join(probe.rendering.text for probe in staged)
                return
        raise TokenizerError(f"cannot find the assistant's turns in this chat template; {_ADVICE}")

    def render(
        self, messages: list[Message], own_variables: dict[str, Any], first: int = 0
    ) -> tuple[str, list[Span]]:
        """The messages before `first` are a prompt, of which nothing is learned."""
        variables = self._variables | own_variables if own_variables else self._variables
        rendering = self._template.render(messages, variables)
        if not self._template.is_tagged:
            return rendering.text, self._spans(messages, variables, rendering, first)
        spans = rendering.generations()
        if skipped := sum(message["role"] == "assistant" for message in messages[:first]):
            if len(spans) != len(_assistants(messages)):
                skipped = len(self._template.render(messages[:first], variables).blocks)
            del spans[:skipped]
        return rendering.text, spans

    def _passes(self, staged: list[Probe]) -> bool:
        """Learns the framing. A probe that is found unusable does no harm: rows like it raise."""
        usable = []
        for probe in staged:
            try:
                turns = probe.rendering.turns() if self._follows_loops else self._by_growth(*probe)
                self._framing.learn(self._template, probe, turns)
                usable.append(probe)
            except UnusableError:
                continue
        verdicts = []
        for probe in usable:
            try:
                spans = self._spans(*probe)
            except UnusableError:
                continue
            for word in WORD.finditer(probe.rendering.text):
                is_learned = any(start <= word.start() < end for start, end in spans)
                verdicts.append((word[1] == "assistant", is_learned))
        return (True, True) in verdicts and all(wanted == got for wanted, got in verdicts)

    def _spans(
        self, messages: list[Message], variables: dict[str, Any], done: Rendering, first: int = 0
    ) -> list[Span]:
        indices = _assistants(messages)
        turns = done.turns() if self._follows_loops else []
        if len(turns) != len(indices):
            turns = self._by_growth(messages, variables, done)
        text, framing, spans = done.text, self._framing, []
        for index, turn in zip(indices, turns, strict=True):
            if index < first or turn[0].start == turn[0].end:
                continue
            before, after = neighbours(messages, index)
            turn[0].start = framing.start(text, turn[0], before)
            for passage in turn:
                if (end := framing.end(text, passage, after)) > passage.start:
                    spans.append((passage.start, end))
        return spans

    def _by_growth(
        self, messages: list[Message], variables: dict[str, Any], whole: Rendering
    ) -> list[Turn]:
        def length(count: int) -> int:
            if count == len(messages):
                part = whole.text
            else:
                part = self._template.render(messages[:count], variables).text
            if not whole.text.startswith(part):  # an EOS may close the conversation
                part = part.removesuffix(self._eos)
            if not whole.text.startswith(part):
                raise UnusableError(
                    "the assistant's turns cannot be found, because the chat template rewrites "
                    f"earlier turns as the conversation grows; {_ADVICE}"
                )
            return len(part)

        return [[Passage(messages[i], length(i), length(i + 1))] for i in _assistants(messages)]


def _assistants(messages: list[Message]) -> list[int]:
    return [index for index, message in enumerate(messages) if message["role"] == "assistant"]
