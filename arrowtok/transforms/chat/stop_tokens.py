"""Makes each turn in the loss mask end in a stop token that is in the mask too.

With GLM's templates a turn ends where <|user|> begins the next, so the last one has no such token.
It then gets the one that ends earlier turns.
"""

import re
from collections import Counter
from collections.abc import Collection

from arrowtok.transforms.chat.template import Message, Rendering, Span

TurnSpans = dict[int, list[Span]]  # by the index of the message
_FINAL_MARKER = re.compile(r"<[^<>\s]+>\s*$")


class StopTokens:
    """The tokens with which a template ends the assistant's turns, as probes show them."""

    def __init__(self, special_tokens: Collection[str], fallback: str) -> None:
        """`fallback` closes the last turn if the template has no stop token at all."""
        self._special = tuple(sorted(special_tokens, key=len, reverse=True))
        self._next = re.compile(rf"\s*({'|'.join(map(re.escape, self._special)) or '(?!)'})")
        self._fallback = fallback
        self._tokens: dict[bool, str] = {}  # by whether the turn calls a tool
        self._leaves_last_open = False  # the template ends a last turn without a stop token
        self._uses_text_marker = False  # turns end in a marker that is not a special token

    @property
    def are_known(self) -> bool:
        """Whether a turn without tool calls was seen to end in a special token."""
        return False in self._tokens

    @property
    def are_missing(self) -> bool:
        """Whether the template ends a turn with no marker at all."""
        return self._leaves_last_open and not self.are_known and not self._uses_text_marker

    def observe(self, probe: Rendering, turns: TurnSpans) -> None:
        """Records how the turns of a rendered probe end."""
        text, messages = probe.text, probe.messages
        for index, spans in turns.items():
            has_calls, span = "tool_calls" in messages[index], spans[-1]
            token = self._final_token(text, span)
            if not token and not has_calls and _FINAL_MARKER.search(text, *span):
                self._uses_text_marker = True
            following = self._next.match(text, span[1])
            if following and not token and not self._uses_text_marker:
                token = following[1]
            if index == len(messages) - 1:
                self._leaves_last_open |= not token
            elif token and messages[index + 1]["role"] == ("tool" if has_calls else "user"):
                self._tokens.setdefault(has_calls, token)

    def close_turns(
        self,
        text: str,
        messages: list[Message],
        turns: TurnSpans,
        counts: Counter[str],
        may_append: bool,
    ) -> str:
        """Extends `turns` in place to their stop tokens. Returns the text, which may gain one."""
        for index, spans in turns.items():
            start, end = spans[-1]
            if not self._leaves_last_open and text.endswith(self._special, start, end):
                continue
            token, is_last = self._final_token(text, spans[-1]), not text[end : end + 64].strip()
            # A last turn that is left open may end in another token, such as </tool_call>.
            if token and not (self._leaves_last_open and is_last and not self._is_stop(token)):
                continue
            if not self._uses_text_marker and (following := self._next.match(text, end)):
                spans[-1] = start, following.end()
            elif (
                may_append and (stop := self._stop_for(messages[index])) and not text[end:].strip()
            ):
                text += stop
                spans[-1] = start, len(text)
                counts["stop_tokens_added"] += 1
        return text

    def extend_to_stop(self, text: str, span: Span) -> Span:
        """Extends a span over the special token that follows it, unless it ends in one."""
        following = None if self._final_token(text, span) else self._next.match(text, span[1])
        return (span[0], following.end()) if following else span

    def _is_stop(self, token: str) -> bool:
        return token == self._fallback or token in self._tokens.values()

    def _stop_for(self, message: Message) -> str:
        token = self._tokens.get(bool(message.get("tool_calls")))
        return token or self._tokens.get(False) or self._fallback

    def _final_token(self, text: str, span: Span) -> str:
        """The special token that a span ends in, before any white space; otherwise ""."""
        start, end = span
        while end > start and text[end - 1].isspace():
            end -= 1
        return next((token for token in self._special if text.endswith(token, start, end)), "")
