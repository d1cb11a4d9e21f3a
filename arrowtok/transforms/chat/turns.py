"""Renders a conversation, and finds the assistant's turns: the spans that are in the loss mask.

`{% generation %}` tags decide where there are any. Otherwise the first of three methods that masks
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
from arrowtok.transforms.chat.framing import Framing, neighbour_roles
from arrowtok.transforms.chat.messages import is_trained_on
from arrowtok.transforms.chat.probes import PROBE_WORD
from arrowtok.transforms.chat.stop_tokens import StopTokens, TurnSpans
from arrowtok.transforms.chat.template import (
    RENDER_ERRORS,
    ConversationError,
    Message,
    Passage,
    Rendering,
    Span,
    Turn,
    compile_template,
    missing_tags_advice,
)

_ADD_PROMPT = "add_generation_prompt"
_MAX_CACHED_VERDICTS = 4096


class TurnFinder:
    """A probed template, with the variables that all its conversations share."""

    def __init__(
        self, text: str, variables: dict[str, Any], special_tokens: Collection[str], fallback: str
    ) -> None:
        """`fallback` is the stop token of a last turn, if the template has none."""
        self._template = compile_template(text)
        self._variables = variables = probes.with_required_tools(self._template, variables)
        self._eos = variables.get("eos_token") or ""
        self._verdicts: dict[Hashable, audit.Verdict] = {}
        self._framing = Framing(special_tokens, self._eos)
        self.keys, self.forms = self._template.keys, probes.detect_forms(self._template, variables)
        self.stop_tokens = StopTokens(special_tokens, fallback)
        rendered: list[Rendering] = []
        if self._template.is_tagged:
            with contextlib.suppress(TokenizerError):  # its rows will say what it needs
                rendered = probes.render_probes(self._template, variables, self.forms)
        else:
            rendered = self._choose_method(text, special_tokens)
        self.probe_text = "".join(probe.text for probe in rendered)
        for probe in rendered:
            with contextlib.suppress(*RENDER_ERRORS):
                self.stop_tokens.observe(probe, self._find_spans(probe))

    def render(
        self,
        messages: list[Message],
        row_variables: dict[str, Any],
        first_trained: int,
        counts: Counter[str],
        trains_all: bool,
    ) -> tuple[str, list[Span]]:
        """Returns a conversation's text, and the spans of it that are trained on.

        The messages before `first_trained` are a prompt. With `trains_all`, the spans are instead
        the only text that is not trained on.
        """
        variables = self._variables | row_variables if row_variables else self._variables
        rendering = self._template.render(messages, variables)
        answers = rendering.answers
        trained = {i for i in answers if i >= first_trained and is_trained_on(messages[i])}
        self._audit(rendering, row_variables, counts)
        turns = self._find_spans(rendering, trained)
        if trains_all or len(trained) < len(answers):
            indices = (
                range(len(messages)) if trains_all else [i for i in answers if i >= first_trained]
            )
            if excluded := [index for index in indices if not is_trained_on(messages[index])]:
                counts["turns_switched_off"] += len(excluded)
        text, prompt, has_prompt = rendering.text, "", variables[_ADD_PROMPT]
        if has_prompt and (trains_all or messages[-1]["role"] == "assistant"):
            end = self._generation_prompt_start(rendering)
            text, prompt = text[:end], text[end:]
            turns = {i: [(min(a, end), min(b, end)) for a, b in turn] for i, turn in turns.items()}
        text = self.stop_tokens.close_turns(text, messages, turns, counts, not has_prompt)
        if trains_all:
            spans = self._locate(rendering, excluded) if excluded else []
            return text + prompt, _remove_overlaps([*spans, (len(text), len(text) + len(prompt))])
        return text + prompt, [s for turn in turns.values() for s in turn if s[0] < s[1]]

    def _generation_prompt_start(self, rendering: Rendering) -> int:
        with contextlib.suppress(*RENDER_ERRORS):
            variables = rendering.variables | {_ADD_PROMPT: False}
            plain = self._template.render(rendering.messages, variables).text
            for prefix in plain, plain.removesuffix(self._eos):
                if rendering.text.startswith(prefix):
                    return len(prefix)
        return len(rendering.text)

    def _locate(self, rendering: Rendering, indices: list[int]) -> list[Span]:
        """Finds messages of any role, with their stop tokens. Other roles cost a rendering each."""
        answers = [index for index in indices if rendering.messages[index]["role"] == "assistant"]
        spans = _flatten(self._find_spans(rendering, {*answers})) if answers else []
        for i in indices:
            if i not in answers and (span := audit.locate_message(self._template, rendering, i)):
                spans.append(span)
        return [self.stop_tokens.extend_to_stop(rendering.text, span) for span in spans]

    def _audit(
        self, rendering: Rendering, row_variables: dict[str, Any], counts: Counter[str]
    ) -> None:
        """Raises if text is dropped or wrongly masked, and counts stripped reasoning."""
        row_outline = audit.variables_outline(row_variables) if row_variables else None
        key = audit.outline(rendering.messages), row_outline
        if (verdict := self._verdicts.get(key)) is None:
            verdict = self._audit_with_sentinels(rendering.messages, rendering.variables)
            if len(self._verdicts) >= _MAX_CACHED_VERDICTS:
                self._verdicts.clear()
            self._verdicts[key] = verdict
        verdict.check()
        if verdict.counts:
            counts.update(verdict.counts)

    def _audit_with_sentinels(
        self, messages: list[Message], variables: dict[str, Any]
    ) -> audit.Verdict:
        template, sentinels = self._template, audit.Sentinels(messages, variables)
        try:
            rendering = template.render(sentinels.messages, sentinels.variables)
        except ConversationError:
            dropped = audit.find_dropped_one_by_one(template, messages, variables)
            return audit.Verdict.from_dropped(dropped)
        if not template.is_tagged:
            with contextlib.suppress(ConversationError):
                turns = self._find_spans(rendering)
                if field := sentinels.find_wrongly_masked(rendering.text, _flatten(turns)):
                    return audit.Verdict(Counter(), wrongly_masked=field)
        return audit.Verdict.from_dropped(sentinels.find_dropped(template, rendering.text))

    def _choose_method(self, text: str, special_tokens: Collection[str]) -> list[Rendering]:
        """Adopts the first method that masks every probe, or else the simplest probe.

        Rows are audited anyway. Returns the probes as that method rendered them.
        """
        for is_enough in all, lambda results: results[0]:
            for follows_assignments, follows_loops in (False, True), (True, True), (False, False):
                self._template = compile_template(text, follows_assignments)
                self._follows_loops = follows_loops
                self._framing = Framing(special_tokens, self._eos)
                rendered = probes.render_probes(self._template, self._variables, self.forms)
                if (results := self._try_method(rendered)) and is_enough(results):
                    return rendered
        raise TokenizerError(
            f"cannot find the assistant's turns in this chat template; {missing_tags_advice()}"
        )

    def _try_method(self, rendered: list[Rendering]) -> list[bool]:
        """Infers the framing, and says of each usable probe whether it is masked correctly."""
        usable, results, finds_any = [], [], False
        for probe in rendered:
            with contextlib.suppress(*RENDER_ERRORS):
                turns = probe.turns() if self._follows_loops else self._turns_by_growth(probe)
                self._framing.observe(self._template, probe, turns)
                usable.append(probe)
        for probe in usable:
            with contextlib.suppress(*RENDER_ERRORS):
                spans = _flatten(self._find_spans(probe))
                words = [
                    (word[1] == "assistant", any(a <= word.start() < b for a, b in spans))
                    for word in PROBE_WORD.finditer(probe.text)
                ]
                finds_any |= (True, True) in words
                results.append(all(expected == found for expected, found in words))
        return results if finds_any else []

    def _find_spans(self, rendering: Rendering, wanted: set[int] | None = None) -> TurnSpans:
        """Finds the spans of the `wanted` messages, by default of all the assistant's."""
        find = self._spans_by_tags if self._template.is_tagged else self._spans_by_framing
        return find(rendering, {*rendering.answers} if wanted is None else wanted)

    def _spans_by_tags(self, rendering: Rendering, wanted: set[int]) -> TurnSpans:
        messages, answers = rendering.messages, rendering.answers
        spans = rendering.generation_spans()
        if len(spans) == len(answers):
            return {i: [span] for i, span in zip(answers, spans, strict=True) if i in wanted}
        if len(wanted) == len(answers):  # it does not matter which turn a block belongs to
            return {answers[-1] if answers else len(messages) - 1: spans} if spans else {}

        @functools.cache
        def blocks_before(index: int) -> int:
            if index <= answers[0]:
                return 0
            return len(self._template.render(messages[:index], rendering.variables).blocks)

        following = dict(itertools.pairwise(answers))
        found = {
            i: spans[blocks_before(i) : blocks_before(following[i]) if i in following else None]
            for i in sorted(wanted)
        }
        return {index: turn for index, turn in found.items() if turn}

    def _spans_by_framing(self, rendering: Rendering, wanted: set[int]) -> TurnSpans:
        turns = rendering.turns() if self._follows_loops else []
        if len(turns) != len(rendering.answers):
            turns = self._turns_by_growth(rendering)
        messages, text, framing = rendering.messages, rendering.text, self._framing
        found: TurnSpans = {}
        for number, index in enumerate(rendering.answers):
            first = turns[number][0]
            if index not in wanted or first.start == first.end:
                continue
            before, after = neighbour_roles(messages, index)
            first.start, spans = framing.header_end(text, first, before), []
            for passage in turns[number]:
                if (end := framing.turn_end(text, passage, after)) >= passage.start:
                    spans.append((passage.start, end))
            if not spans:
                continue
            if "tool_calls" in messages[index] and (
                inner := framing.find_inner_header(text, *spans[0])
            ):
                spans[:1] = (spans[0][0], inner[0]), (inner[1], spans[0][1])
            found[index] = spans
        return found

    def _turns_by_growth(self, whole: Rendering) -> list[Turn]:
        """Finds each turn as the text that its message adds to the conversation before it."""
        messages, variables = whole.messages, whole.variables

        def prefix_length(count: int) -> int:
            if count == len(messages) and not variables.get(_ADD_PROMPT):
                return len(whole.text)
            prefix = self._template.render(messages[:count], variables | {_ADD_PROMPT: False}).text
            if not whole.text.startswith(prefix):  # an EOS may close the conversation
                prefix = prefix.removesuffix(self._eos)
            if not whole.text.startswith(prefix):
                raise ConversationError(
                    "the assistant's turns cannot be found, because the chat template rewrites "
                    f"earlier turns as the conversation grows; {missing_tags_advice()}"
                )
            return len(prefix)

        return [
            [Passage(messages[index], prefix_length(index), prefix_length(index + 1))]
            for index in whole.answers
        ]


def _flatten(turns: TurnSpans) -> list[Span]:
    return [span for turn in turns.values() for span in turn]


def _remove_overlaps(spans: list[Span]) -> list[Span]:
    disjoint: list[Span] = []
    for start, end in sorted(spans):
        if disjoint:
            start = max(start, disjoint[-1][1])
        if start < end:
            disjoint.append((start, end))
    return disjoint
