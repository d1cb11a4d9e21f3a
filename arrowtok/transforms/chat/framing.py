"""What a template writes around the assistant's words, learned from probes.

    <|im_start|>assistant\\n  Hello.<|im_end|>  \\n
    header                   learned           surplus

The header is what the generation prompt would have written, so the model never has to. Headers and
tails are compared only at the two ends of a passage, where content cannot imitate them.
"""

import re
from collections.abc import Collection

from arrowtok.transforms.chat.probes import WORD, Probe
from arrowtok.transforms.chat.template import (
    FAILURES,
    Message,
    Passage,
    Template,
    Turn,
    UnusableError,
)

# Two texts agree in whole markers and words, not in the "<" of "<think>" and "</think>".
_ATOM = re.compile(r"<[^<>\s]*>|\[[^\[\]\s]*\]|\w+|.", re.DOTALL)
_MARKER = re.compile(r"\s*(<[^<>\s]+>|\[[^\[\]\s]+\])")
_SPEAKER = re.compile(r"(?<![a-z])(assistant|model|(chat)?bot|gpt)(?![a-z])", re.IGNORECASE)


class Framing:
    def __init__(self, special_tokens: Collection[str], eos: str | None) -> None:
        """`special_tokens` are those that can end a turn."""
        longest_first = sorted(special_tokens, key=len, reverse=True)
        self._special = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._eos = eos
        self._headers: dict[str | None, list[str]] = {}  # by the role before
        self._surplus: dict[str, int] = {}  # by tail
        self._mixed_after: set[str | None] = set()  # roles whose text goes into the next turn
        self._open_before: set[str | None] = set()  # roles before which a turn has no end token
        self._too_short: set[str] = set()  # what the prompt took for a header, and is only a part
        self._call_markers: set[str] = set()  # those between a header and a call's arguments
        self._restart: tuple[str, str] | None = None  # what may stand between calls and content

    def learn(self, template: Template, probe: Probe, turns: list[Turn]) -> None:
        text = probe.rendering.text
        for index, message in enumerate(probe.messages):
            own = [passage for turn in turns for passage in turn if _is_of(passage, message, text)]
            if message["role"] != "assistant" or not own:
                continue
            start, end = own[0].start, own[-1].end
            before, after = neighbours(probe.messages, index)
            header, prompt = _prompted(template, probe, index, start)
            words = list(WORD.finditer(text, start, end))
            if before == "system" and any(word[1] != "assistant" for word in words):
                self._mixed_after.add(before)
                continue
            if words and message.keys() == {"role", "content"}:
                lead = text[start : words[0].start()]
                header = self._whole(self._completed(header, lead), lead, prompt)
                self._learn_tail(text[words[-1].end() : end], after, header)
            elif not header or header in self._too_short:
                continue
            if "tool_calls" in message and (found := self._restart_in(text[start:end], header)):
                self._restart = found
            if "tool_calls" in message and words:
                self._call_markers.update(
                    _MARKER.findall(text, start + len(header), words[0].start())
                )
            known = self._headers.get(before, [])
            self._headers[before] = sorted({*known, header}, key=len, reverse=True)

    def _completed(self, prompted: str, lead: str) -> str:
        """`lead` is all that is written before a plain turn's content."""
        for usual in self._headers.get("user", ()):
            if usual and usual in lead[1:]:  # after a default system message, for one
                return lead[: lead.rindex(usual) + len(usual)]
        return prompted or lead.rstrip(" ")  # the template may have no generation prompt

    def _whole(self, header: str, lead: str, prompt: str) -> str:
        """A generation prompt may put other text first, or name the speaker otherwise."""
        naming = lead.partition("<think>")[0].rstrip(" ")
        rest = naming[len(header) :]
        if not (rest.strip() and (naming in prompt or _SPEAKER.search(rest))):
            return header
        self._too_short.add(header)
        return naming

    def _learn_tail(self, tail: str, next_role: str | None, header: str) -> None:
        """A turn ends with the first run of special tokens: at an EOS, or before a header's."""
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

    def start(self, text: str, passage: Passage, previous_role: str | None) -> int:
        """Where the header ends."""
        for role in () if previous_role in self._mixed_after else (previous_role, "user"):
            for header in self._headers.get(role, ()):
                if text.startswith(header, passage.start, passage.end):
                    return passage.start + len(header)
        # DeepSeek's templates write a header for a conversation's first call only.
        opening = _MARKER.match(text, passage.start, passage.end)
        if opening and opening[1] in self._call_markers and not self._is_in_header(opening[1]):
            return passage.start
        raise UnusableError(
            "an assistant's turn does not start as the chat template's generation prompt does, so "
            "its header cannot be told from its content; pass a chat_template=... that has "
            "{% generation %} tags"
        )

    def _is_in_header(self, marker: str) -> bool:
        return any(marker in header for known in self._headers.values() for header in known)

    def _restart_in(self, turn: str, header: str) -> tuple[str, str] | None:
        """The token that ends the turn may stand in its middle too, and a header after it."""
        last = [*self._special.findall(turn)[-1:], ""][0]
        return (last, header) if last and header and last + header in turn else None

    def inner_header(self, text: str, start: int, end: int) -> tuple[int, int] | None:
        """Within a turn that calls a tool."""
        if not self._restart or (found := text.find("".join(self._restart), start, end)) < 0:
            return None
        return found + len(self._restart[0]), found + len("".join(self._restart))

    def end(self, text: str, passage: Passage, next_role: str | None) -> int:
        """Where the end token ends."""
        start, end = passage.start, passage.end
        for tail, surplus in self._surplus.items():
            if text.endswith(tail, start, end):
                return end - surplus
        # Without an end token of its own, a turn ends with the special token that comes next.
        is_open = passage.is_cut or next_role in self._open_before
        if is_open and (token := self._special.match(text, end)):
            return token.end()
        while end > start and text[end - 1].isspace():
            end -= 1
        return end


def neighbours(messages: list[Message], index: int) -> tuple[str | None, str | None]:
    """The roles before and after a message."""
    before = messages[index - 1]["role"] if index else None
    return before, messages[index + 1]["role"] if index + 1 < len(messages) else None


def _is_of(passage: Passage, message: Message, text: str) -> bool:
    """By its words too, because some templates rebuild their messages before they write them."""
    written = text[passage.start : passage.end]
    words = WORD.finditer(repr(message))
    return passage.message is message or any(word[0] in written for word in words)


def _prompted(template: Template, probe: Probe, index: int, start: int) -> tuple[str, str]:
    """The text from `start` on that this message's generation prompt has too, and that prompt."""
    try:
        prompting = probe.variables | {"add_generation_prompt": True}
        prompt = template.render(probe.messages[:index], prompting, is_probe=True).text
    except FAILURES:
        return "", ""
    # Earlier turns may be written otherwise in the prompt, so the texts are aligned at a word.
    text = probe.rendering.text
    anchors = [word for word in WORD.finditer(text, 0, start) if word[0] in prompt]
    end = anchors[-1].end() if anchors else 0
    rest = prompt.rpartition(anchors[-1][0])[2] if anchors else prompt
    for ours, theirs in zip(_ATOM.findall(text, end), _ATOM.findall(rest), strict=False):
        if ours != theirs:
            break
        end += len(ours)
    return text[start:end], rest
