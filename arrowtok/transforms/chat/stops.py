"""Sees to it that a learned turn ends in a learned token that stops the model.

With GLM's templates a turn ends where <|user|> begins the next, so the last one has no such token.
It then gets the one that ends earlier turns.
"""

import re
from collections import Counter
from collections.abc import Collection

from arrowtok.transforms.chat.template import Message, Span

Learned = dict[int, list[Span]]  # by the index of the message
_MARKER = re.compile(r"<[^<>\s]+>\s*$")


class Stops:
    def __init__(self, special_tokens: Collection[str], last_resort: str) -> None:
        """`last_resort` closes the last turn if the template has no such token at all."""
        self._special = tuple(sorted(special_tokens, key=len, reverse=True))
        self._next = re.compile(rf"\s*({'|'.join(map(re.escape, self._special)) or '(?!)'})")
        self._last_resort = last_resort
        self._closers: dict[bool, str] = {}  # by whether the turn calls a tool
        self._is_open = False  # a plain last turn is left without one
        self._is_foreign = False  # turns end in a marker that the tokenizer has no token for

    @property
    def are_known(self) -> bool:
        return False in self._closers

    @property
    def are_missing(self) -> bool:
        """Whether the template ends a turn with no marker at all."""
        return self._is_open and not self.are_known and not self._is_foreign

    def learn(self, text: str, messages: list[Message], turns: Learned) -> None:
        """From a probe."""
        for index, spans in turns.items():
            calls, after = "tool_calls" in messages[index], messages[index + 1 : index + 2]
            token = self._at_end(text, spans[-1])
            self._is_foreign |= not token and not calls and bool(_MARKER.search(text, *spans[-1]))
            if (
                not token
                and not self._is_foreign
                and (following := self._next.match(text, spans[-1][1]))
            ):
                token = following[1]
            if not after:
                self._is_open |= not token
            elif token and after[0]["role"] == ("tool" if calls else "user"):
                self._closers.setdefault(calls, token)

    def closed(
        self,
        text: str,
        messages: list[Message],
        turns: Learned,
        counts: Counter[str],
        may_grow: bool,
    ) -> str:
        """The text, perhaps with one more token. The spans are lengthened in place."""
        for index, spans in turns.items():
            start, end = spans[-1]
            if not self._is_open and text.endswith(self._special, start, end):
                continue
            token, is_last = self._at_end(text, spans[-1]), not text[end : end + 64].strip()
            # In an open template, the last turn may end in another token, such as </tool_call>.
            if token and not (self._is_open and is_last and token not in self._known()):
                continue
            if not self._is_foreign and (following := self._next.match(text, end)):
                spans[-1] = start, following.end()
            elif may_grow and (closer := self._closer(messages[index])) and not text[end:].strip():
                text += closer
                spans[-1] = start, len(text)
                counts["stop_tokens_added"] += 1
        return text

    def with_stop(self, text: str, span: Span) -> Span:
        following = None if self._at_end(text, span) else self._next.match(text, span[1])
        return (span[0], following.end()) if following else span

    def _known(self) -> tuple[str, ...]:
        return *self._closers.values(), self._last_resort

    def _closer(self, message: Message) -> str:
        own = self._closers.get(bool(message.get("tool_calls")))
        return own or self._closers.get(False) or self._last_resort

    def _at_end(self, text: str, span: Span) -> str:
        start, end = span
        while end > start and text[end - 1].isspace():
            end -= 1
        return next((token for token in self._special if text.endswith(token, start, end)), "")
