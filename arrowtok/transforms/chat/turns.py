"""Renders a conversation, and finds the spans that the assistant wrote.

`{% generation %}` tags decide where there are any. Otherwise the first of three ways that masks
every probe correctly is used: what is written inside the loop over the messages; the same,
following assignments too; or the growth of the text with each message, which costs a rendering
for each turn. The last also serves a conversation in which the loop misses a turn.
"""

import contextlib
import functools
import itertools
from collections import Counter
from collections.abc import Collection, Hashable
from typing import Any

from arrowtok.errors import TokenizerError
from arrowtok.transforms.chat import audit, probes
from arrowtok.transforms.chat.framing import Framing, neighbours
from arrowtok.transforms.chat.messages import is_learned
from arrowtok.transforms.chat.probes import WORD, Probe
from arrowtok.transforms.chat.stops import Learned, Stops
from arrowtok.transforms.chat.template import (
    FAILURES,
    Message,
    Passage,
    Rendering,
    Span,
    Template,
    Turn,
    UnusableError,
)

_ADVICE = "pass a chat_template=... that has {% generation %} tags around them"
PROMPTING = "add_generation_prompt"
KEPT_OUTLINES = 4096

compiled = functools.lru_cache(32)(Template)


class Turns:
    """One template, with the variables that all its conversations share."""

    def __init__(
        self, text: str, variables: dict[str, Any], special: Collection[str], last_resort: str
    ) -> None:
        self._template = compiled(text)
        self._variables = variables = probes.completed(self._template, variables)
        self._eos = variables.get("eos_token") or ""
        self._audits: dict[Hashable, Counter[str] | str] = {}  # counts, or an error
        self.keys, self.forms = self._template.keys, probes.forms_of(self._template, variables)
        self._framing, self.stops = Framing(special, self._eos), Stops(special, last_resort)
        staged: list[Probe] = []
        if self._template.is_tagged:
            with contextlib.suppress(TokenizerError):  # its rows will say what it needs
                staged = probes.probes_of(self._template, variables, self.forms)
        else:
            staged = self._choose_method(text, special)
        self.sample = "".join(probe.rendering.text for probe in staged)
        for probe in staged:
            with contextlib.suppress(*FAILURES):
                self.stops.learn(probe.rendering.text, probe.messages, self._spans(*probe))

    def render(
        self,
        messages: list[Message],
        own_variables: dict[str, Any],
        first: int,
        counts: Counter[str],
        is_inverse: bool = False,
    ) -> tuple[str, list[Span]]:
        """The messages before `first` are a prompt, of which nothing is learned.

        With `is_inverse` everything is learned, and the spans are the exceptions.
        """
        variables = self._variables | own_variables if own_variables else self._variables
        rendering = self._template.render(messages, variables)
        indices = _assistants(messages)
        wanted = [index for index in indices if index >= first and is_learned(messages[index])]
        if stripped := self._audit(messages, variables, own_variables):
            counts.update(stripped)
        turns = self._spans(messages, variables, rendering, wanted)
        if is_inverse or len(wanted) < len(indices):
            chosen = range(len(messages)) if is_inverse else [i for i in indices if i >= first]
            if off := [index for index in chosen if not is_learned(messages[index])]:
                counts["turns_switched_off"] += len(off)
        text, prompt, is_prompt = rendering.text, "", variables[PROMPTING]
        if is_prompt and (is_inverse or messages[-1]["role"] == "assistant"):
            end = self._prompt_start(messages, variables, text)
            text, prompt = text[:end], text[end:]
            turns = {i: [(min(a, end), min(b, end)) for a, b in own] for i, own in turns.items()}
        text = self.stops.closed(text, messages, turns, counts, may_grow=not is_prompt)
        if is_inverse:
            spans = self._places(messages, variables, rendering, off) if off else []
            return text + prompt, _merged([*spans, (len(text), len(text) + len(prompt))])
        return text + prompt, [span for own in turns.values() for span in own if span[0] < span[1]]

    def _prompt_start(self, messages: list[Message], variables: dict[str, Any], text: str) -> int:
        with contextlib.suppress(*FAILURES):
            plain = self._template.render(messages, variables | {PROMPTING: False}).text
            for part in plain, plain.removesuffix(self._eos):
                if text.startswith(part):
                    return len(part)
        return len(text)

    def _places(
        self, messages: list[Message], variables: dict[str, Any], done: Rendering, some: list[int]
    ) -> list[Span]:
        """What some messages say, with their end tokens. Other roles cost a rendering each."""
        own = [index for index in some if messages[index]["role"] == "assistant"]
        turns = self._spans(messages, variables, done, own) if own else {}
        spans = [*itertools.chain(*turns.values())]
        for index in some:
            if index not in own:
                marked = messages.copy()
                [marked[index]] = audit.Marked([messages[index]], {}).messages
                if span := audit.place(self._template.render(marked, variables).text, done.text):
                    spans.append(span)
        return [self.stops.with_stop(done.text, span) for span in spans]

    def _audit(
        self, messages: list[Message], variables: dict[str, Any], own: dict[str, Any]
    ) -> Counter[str]:
        key = audit.outline(messages), audit.variables_outline(own) if own else None
        if (verdict := self._audits.get(key)) is None:
            try:
                verdict = audit.stripped_reasoning(self._lost(messages, variables))
            except UnusableError as error:
                verdict = str(error)
            if len(self._audits) >= KEPT_OUTLINES:
                self._audits.clear()
            self._audits[key] = verdict
        if isinstance(verdict, str):
            raise UnusableError(verdict)
        return verdict

    def _lost(self, messages: list[Message], variables: dict[str, Any]) -> list[audit.Mark]:
        """Raises if the mask is wrong."""
        marked, spans = audit.Marked(messages, variables), None
        try:
            done = self._template.render(marked.messages, marked.variables)
        except UnusableError:
            return audit.lost_one_by_one(self._template, messages, variables)
        if not self._template.is_tagged:
            with contextlib.suppress(UnusableError):
                spans = self._spans(marked.messages, marked.variables, done)
        if spans is not None:
            marked.require_sound_mask(done.text, [*itertools.chain(*spans.values())])
        return marked.lost(self._template, done.text)

    def _choose_method(self, text: str, special: Collection[str]) -> list[Probe]:
        """The first that masks every probe, or else the simplest ones. Rows are audited anyway."""
        for is_enough in all, lambda verdicts: verdicts[0]:
            for follows_assignments, follows_loops in (False, True), (True, True), (False, False):
                self._template = compiled(text, follows_assignments)
                self._follows_loops, self._framing = follows_loops, Framing(special, self._eos)
                staged = probes.probes_of(self._template, self._variables, self.forms)
                if (verdicts := self._verdicts(staged)) and is_enough(verdicts):
                    return staged
        raise TokenizerError(f"cannot find the assistant's turns in this chat template; {_ADVICE}")

    def _verdicts(self, staged: list[Probe]) -> list[bool]:
        """Learns the framing, and says of each usable probe whether it is masked correctly."""
        usable, verdicts, learns = [], [], False
        for probe in staged:
            with contextlib.suppress(*FAILURES):
                turns = probe.rendering.turns() if self._follows_loops else self._by_growth(*probe)
                self._framing.learn(self._template, probe, turns)
                usable.append(probe)
        for probe in usable:
            with contextlib.suppress(*FAILURES):
                spans = [*itertools.chain(*self._spans(*probe).values())]
                words = [
                    (word[1] == "assistant", any(a <= word.start() < b for a, b in spans))
                    for word in WORD.finditer(probe.rendering.text)
                ]
                learns |= (True, True) in words
                verdicts.append(all(wanted == got for wanted, got in words))
        return verdicts if learns else []

    def _spans(
        self,
        messages: list[Message],
        variables: dict[str, Any],
        done: Rendering,
        wanted: list[int] | None = None,
    ) -> Learned:
        """Of the wanted messages, by default all the assistant's."""
        indices = _assistants(messages)
        wanted = indices if wanted is None else wanted
        find = self._tagged if self._template.is_tagged else self._framed
        return find(messages, variables, done, indices, set(wanted))

    def _tagged(
        self,
        messages: list[Message],
        variables: dict[str, Any],
        done: Rendering,
        indices: list[int],
        wanted: set[int],
    ) -> Learned:
        spans = done.generations()
        if len(spans) == len(indices):
            return {i: [span] for i, span in zip(indices, spans, strict=True) if i in wanted}
        if len(wanted) == len(indices):  # it does not matter which turn a block belongs to
            return {len(messages) - 1 if not indices else indices[-1]: spans} if spans else {}

        @functools.cache
        def blocks_before(index: int) -> int:
            if index <= indices[0]:
                return 0
            return len(self._template.render(messages[:index], variables).blocks)

        ends = dict(itertools.pairwise(indices))
        found = {
            i: spans[blocks_before(i) : blocks_before(ends[i]) if i in ends else None]
            for i in sorted(wanted)
        }
        return {index: own for index, own in found.items() if own}

    def _framed(
        self,
        messages: list[Message],
        variables: dict[str, Any],
        done: Rendering,
        indices: list[int],
        wanted: set[int],
    ) -> Learned:
        turns = done.turns() if self._follows_loops else []
        if len(turns) != len(indices):
            turns = self._by_growth(messages, variables, done)
        text, framing = done.text, self._framing
        found: Learned = {}
        for index, turn in zip(indices, turns, strict=True):
            if index not in wanted or turn[0].start == turn[0].end:
                continue
            before, after = neighbours(messages, index)
            start = framing.start(text, turn[0], before)
            for passage in Passage(turn[0].message, start, turn[0].end, turn[0].is_cut), *turn[1:]:
                if (end := framing.end(text, passage, after)) >= passage.start:
                    found.setdefault(index, []).append((passage.start, end))
            if (
                "tool_calls" in messages[index]
                and (spans := found.get(index))
                and (inner := framing.inner_header(text, *spans[0]))
            ):
                spans[:1] = (spans[0][0], inner[0]), (inner[1], spans[0][1])
        return found

    def _by_growth(
        self, messages: list[Message], variables: dict[str, Any], whole: Rendering
    ) -> list[Turn]:
        def length(count: int) -> int:
            if count == len(messages) and not variables.get(PROMPTING):
                part = whole.text
            else:
                part = self._template.render(messages[:count], variables | {PROMPTING: False}).text
            if not whole.text.startswith(part):  # an EOS may close the conversation
                part = part.removesuffix(self._eos)
            if not whole.text.startswith(part):
                raise UnusableError(
                    "the assistant's turns cannot be found, because the chat template rewrites "
                    f"earlier turns as the conversation grows; {_ADVICE}"
                )
            return len(part)

        return [[Passage(messages[i], length(i), length(i + 1))] for i in _assistants(messages)]


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if (start := max(start, merged[-1][1]) if merged else start) < end:
            merged.append((start, end))
    return merged


def _assistants(messages: list[Message]) -> list[int]:
    return [index for index, message in enumerate(messages) if message["role"] == "assistant"]
