"""Infers from probes what a template without generation tags writes around the assistant's text.

    <|im_start|>assistant\\n  Hello.<|im_end|>  \\n
    header                   trained on        surplus

The header is what the generation prompt would have written, so the model never has to. Headers and
tails are compared only at the two ends of a passage, where content cannot imitate them.
"""

import re
from collections.abc import Collection

from arrowtok.transforms.chat.probes import PROBE_WORD
from arrowtok.transforms.chat.template import (
    RENDER_ERRORS,
    ConversationError,
    Message,
    Passage,
    Rendering,
    Template,
    Turn,
    missing_tags_advice,
)

# Two texts agree in whole markers and words, not in the "<" of "<think>" and "</think>".
_ATOM = re.compile(r"<[^<>\s]*>|\[[^\[\]\s]*\]|\w+|.", re.DOTALL)
_MARKER = re.compile(r"\s*(<[^<>\s]+>|\[[^\[\]\s]+\])")
_SPEAKER = re.compile(r"(?<![a-z])(assistant|model|(chat)?bot|gpt)(?![a-z])", re.IGNORECASE)


class Framing:
    """The headers and tails of a template's assistant turns."""

    def __init__(self, special_tokens: Collection[str], eos: str | None) -> None:
        """`special_tokens` are those that can end a turn."""
        longest_first = sorted(special_tokens, key=len, reverse=True)
        self._special = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._eos = eos
        self._headers: dict[str | None, list[str]] = {}  # by the role before
        self._surplus: dict[str, int] = {}  # by tail
        self._mixed_after: set[str | None] = set()  # roles whose text goes into the next turn
        self._open_before: set[str | None] = set()  # roles before which a turn has no stop token
        self._partial_headers: set[str] = set()  # as far as the generation prompt matched
        self._call_markers: set[str] = set()  # those between a header and a call's arguments
        self._inner_header: tuple[str, str] | None = None  # a stop token and a header

    def observe(self, template: Template, probe: Rendering, turns: list[Turn]) -> None:
        """Records the headers and tails of the turns in a rendered probe."""
        text = probe.text
        for index, message in enumerate(probe.messages):
            passages = [p for turn in turns for p in turn if _belongs_to(p, message, text)]
            if message["role"] != "assistant" or not passages:
                continue
            start, end = passages[0].start, passages[-1].end
            before, after = neighbour_roles(probe.messages, index)
            header, prompt = _match_generation_prompt(template, probe, index, start)
            words = list(PROBE_WORD.finditer(text, start, end))
            if before == "system" and any(word[1] != "assistant" for word in words):
                self._mixed_after.add(before)
                continue
            if words and message.keys() == {"role", "content"}:
                lead = text[start : words[0].start()]
                header = self._extend_header(self._infer_header(header, lead), lead, prompt)
                self._observe_tail(text[words[-1].end() : end], after, header)
            elif not header or header in self._partial_headers:
                continue
            if "tool_calls" in message and (
                found := self._inner_header_in(text[start:end], header)
            ):
                self._inner_header = found
            if "tool_calls" in message and words:
                self._call_markers.update(
                    _MARKER.findall(text, start + len(header), words[0].start())
                )
            known = self._headers.get(before, [])
            self._headers[before] = sorted({*known, header}, key=len, reverse=True)

    def _infer_header(self, prompted: str, lead: str) -> str:
        """Finds the header in `lead`, which is all that is written before a turn's content."""
        for known in self._headers.get("user", ()):
            if known and known in lead[1:]:  # after a default system message, for one
                return lead[: lead.rindex(known) + len(known)]
        return prompted or lead.rstrip(" ")  # the template may have no generation prompt

    def _extend_header(self, header: str, lead: str, prompt: str) -> str:
        """Extends a header to the speaker's name, if the generation prompt differs in it."""
        naming = lead.partition("<think>")[0].rstrip(" ")
        rest = naming[len(header) :]
        if not (rest.strip() and (naming in prompt or _SPEAKER.search(rest))):
            return header
        self._partial_headers.add(header)
        return naming

    def _observe_tail(self, tail: str, next_role: str | None, header: str) -> None:
        """Records a tail's surplus: what follows the special tokens that end the turn.

        Those are the first run of special tokens, up to an EOS or to a token of the header.
        """
        if not tail.strip() and next_role != "assistant":
            self._open_before.update(["user", "tool", "system"] if next_role else [None])
        end, token = None, self._special.search(tail)
        while token:
            end = token.end()
            token = None if token[0] == self._eos else self._special.match(tail, end)
            if token and token[0] in header:
                token = None
        if end is not None and tail[end:].strip():
            self._surplus[tail] = len(tail) - end

    def header_end(self, text: str, passage: Passage, previous_role: str | None) -> int:
        """Finds where a turn's header ends, and so where its loss mask starts."""
        for role in () if previous_role in self._mixed_after else (previous_role, "user"):
            for header in self._headers.get(role, ()):
                if text.startswith(header, passage.start, passage.end):
                    return passage.start + len(header)
        # DeepSeek's templates write a header for a conversation's first call only.
        opening = _MARKER.match(text, passage.start, passage.end)
        if opening and opening[1] in self._call_markers and not self._is_in_header(opening[1]):
            return passage.start
        raise ConversationError(
            "an assistant's turn does not start as the chat template's generation prompt does, so "
            f"its header cannot be told from its content; {missing_tags_advice()}"
        )

    def _is_in_header(self, marker: str) -> bool:
        return any(marker in header for known in self._headers.values() for header in known)

    def _inner_header_in(self, turn: str, header: str) -> tuple[str, str] | None:
        """Finds a turn's stop token and header in its middle, between tool calls and content."""
        last = [*self._special.findall(turn)[-1:], ""][0]
        return (last, header) if last and header and last + header in turn else None

    def find_inner_header(self, text: str, start: int, end: int) -> tuple[int, int] | None:
        """Finds the span of a repeated header within a turn that calls a tool."""
        if (
            not self._inner_header
            or (found := text.find("".join(self._inner_header), start, end)) < 0
        ):
            return None
        return found + len(self._inner_header[0]), found + len("".join(self._inner_header))

    def turn_end(self, text: str, passage: Passage, next_role: str | None) -> int:
        """Finds where a passage's stop token ends, and so where its loss mask ends."""
        start, end = passage.start, passage.end
        for tail in self._surplus:
            if text.endswith(tail, start, end):
                return end - self._surplus[tail]
        # Without a stop token of its own, a turn ends with the special token that comes next.
        is_open = passage.is_cut or next_role in self._open_before
        if is_open and (token := self._special.match(text, end)):
            return token.end()
        while end > start and text[end - 1].isspace():
            end -= 1
        return end


def neighbour_roles(messages: list[Message], index: int) -> tuple[str | None, str | None]:
    """The roles before and after a message."""
    before = messages[index - 1]["role"] if index else None
    return before, messages[index + 1]["role"] if index + 1 < len(messages) else None


def _belongs_to(passage: Passage, message: Message, text: str) -> bool:
    """Matches a passage to a message by its words too, since some templates rebuild messages."""
    written = text[passage.start : passage.end]
    words = PROBE_WORD.finditer(repr(message))
    return passage.message is message or any(word[0] in written for word in words)


def _match_generation_prompt(
    template: Template, probe: Rendering, index: int, start: int
) -> tuple[str, str]:
    """Returns the text from `start` on that the generation prompt has too, and that prompt."""
    try:
        prompting = probe.variables | {"add_generation_prompt": True}
        prompt = template.render(probe.messages[:index], prompting, is_probe=True).text
    except RENDER_ERRORS:
        return "", ""
    # Earlier turns may be written otherwise in the prompt, so the texts are aligned at a word.
    text = probe.text
    anchors = [word for word in PROBE_WORD.finditer(text, 0, start) if word[0] in prompt]
    end = anchors[-1].end() if anchors else 0
    rest = prompt.rpartition(anchors[-1][0])[2] if anchors else prompt
    for ours, theirs in zip(_ATOM.findall(text, end), _ATOM.findall(rest), strict=False):
        if ours != theirs:
            break
        end += len(ours)
    return text[start:end], rest
