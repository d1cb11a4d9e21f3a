"""A batch of conversations, as text with the spans to learn. This is what the workers run."""

import datetime
import functools
import itertools
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from arrowtok.core.columns.layout import offsets_of
from arrowtok.core.jobs.cores import Backend, worker_count
from arrowtok.core.jobs.pool import kept_pool
from arrowtok.errors import RowError, TokenizerError
from arrowtok.kernels.arrays import Int64s
from arrowtok.transforms.chat import messages, sharegpt, values
from arrowtok.transforms.chat.template import Message, Span, UnusableError
from arrowtok.transforms.chat.turns import Turns, compiled

_KEPT_SETTINGS = 64
_USUAL_ROLES = "user", "assistant", "system", "tool"


class Spanned(NamedTuple):
    texts: pa.Array  # large_string; null for a null row
    spans: Int64s  # (n, 2): characters of each row, rising; see Turns.render
    span_offsets: Int64s  # of each row
    counts: Counter[str]  # for the summary


class Renderer(msgspec.Struct, frozen=True):
    """Small, hashable and picklable. What it compiles is kept by each process that calls it."""

    template: str
    tool_template: str  # for conversations that come with tools
    variables: bytes  # JSON
    special_tokens: tuple[str, ...]
    date: str
    last_resort: str = ""  # the token that closes a last turn, if the template has none
    roles: tuple[tuple[str, str], ...] = ()
    train_on: str = "assistant"
    is_prompt: bool = False  # each row ends with the generation prompt

    def __call__(self, batch: pa.RecordBatch) -> Spanned:
        """The columns of `batch` are named for their options."""
        columns = [values.rows_of(column) for column in batch.columns]
        texts: list[str | None] = []
        spans: list[list[Span]] = []
        names, noted = batch.schema.names, Counter[str]()
        for row in zip(*columns, strict=True):
            try:
                text, own = self._render(dict(zip(names, row, strict=True)), noted)
            except UnusableError as error:
                raise RowError(len(texts), str(error)) from None
            except RecursionError:
                raise RowError(len(texts), "it is nested too deeply; leave the row out") from None
            texts.append(text)
            spans.append(own)
        edges = itertools.chain.from_iterable(itertools.chain.from_iterable(spans))
        flat = np.fromiter(edges, np.int64).reshape(-1, 2)
        counts = np.fromiter(map(len, spans), np.int64, len(spans))
        return Spanned(values.strings(texts), flat, offsets_of(counts), +noted)

    def render_packed(self, packed: pa.Buffer) -> Spanned:
        return self(pa.ipc.open_stream(packed).read_next_batch())

    def sample(self) -> str:
        """Text that the template writes. Raises what is wrong with it, whatever the rows."""
        return _turns(self, self.template, b"{}").sample

    def has_stops(self) -> bool:
        return _turns(self, self.template, b"{}").stops.are_known

    def lacks_stops(self) -> bool:
        return _turns(self, self.template, b"{}").stops.are_missing

    def _render(self, row: dict[str, Any], counts: Counter[str]) -> tuple[str | None, list[Span]]:
        def standard(message: Message) -> Message:
            if message.get("role") in _USUAL_ROLES and not self.roles:
                return message
            return sharegpt.standard(message, sharegpt.ROLES | dict(self.roles))

        conversation, first = _conversation(row, standard)
        if conversation is None:
            return None, []
        if all_nulls := messages.came_through_arrow(conversation):
            conversation = messages.without_nulls(conversation)
        own: dict[str, Any] = {}
        settings = b"{}"
        if len(row) > 1:
            for name in "tools", "documents":
                if (
                    items := messages.schemas(row.get(f"{name}_column"), name, all_nulls)
                ) is not None:
                    own[name] = items
            if given := messages.parsed(row.get("template_kwargs_column"), "chat_template_kwargs"):
                if type(given) is not dict:
                    raise UnusableError(f"chat_template_kwargs is not an object: {given!r:.60}")
                settings = values.to_json(messages.without_nulls(given))
        if self.is_prompt:
            own["add_generation_prompt"] = True
        if self.train_on == "last":
            turns_of_its_own = [i for i, m in enumerate(conversation) if m["role"] == "assistant"]
            first = max([first, *turns_of_its_own])
        turns = _turns(self, self.tool_template if "tools" in own else self.template, settings)
        for message in conversation:
            if len(message) > 2 or type(message.get("content")) is not str:
                messages.require_text_in_content(message, turns.keys)
        conversation = [messages.adapted(message, turns.forms) for message in conversation]
        is_inverse = self.train_on == "all"
        try:
            text, spans = turns.render(conversation, own, first, counts, is_inverse)
        except UnusableError:
            # A tool call often has null content, which many templates cannot do without.
            if all("content" in message for message in conversation):
                raise
            filled = [messages.filled(message, turns.forms) for message in conversation]
            text, spans = turns.render(filled, own, first, counts, is_inverse)
        if not (spans or is_inverse or self.is_prompt):
            _require_known_speakers(conversation[first:])
        return text, spans


def _require_known_speakers(conversation: list[Message]) -> None:
    """With nothing to learn, an unknown role may well be the assistant's under another name."""
    roles = {message["role"] for message in conversation}
    if "assistant" not in roles and (unknown := roles.difference(_USUAL_ROLES)):
        raise UnusableError(
            f"there is nothing to learn: no message has the role 'assistant', and one has "
            f"{min(unknown)!r:.40}; say what that role stands for with roles=..."
        )


def rendered(
    renderer: Renderer, batches: list[pa.RecordBatch], n_jobs: int | None, backend: Backend
) -> Iterator[Spanned]:
    """A result for each batch. Templates hold the GIL, so they move to the pool once that pays."""
    pool, pending = kept_pool(), deque(batches)
    workers = 1 if backend == "threads" or len(batches) == 1 else worker_count(n_jobs)
    is_pooled = workers > 1 and (backend == "processes" or pool.is_started)
    # Rendering goes on here while the workers start.
    while pending and not (is_pooled and (backend == "processes" or pool.is_ready(workers))):
        started = time.perf_counter()
        result = renderer(pending.popleft())
        is_pooled = workers > 1 and pool.repays(time.perf_counter() - started)
        yield result
    if pending:
        yield from pool.map(renderer.render_packed, map(_packed, pending), workers)


def _packed(batch: pa.RecordBatch) -> pa.Buffer:
    """The pickle of a slice would hold all that it was cut from."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def _conversation(
    row: dict[str, Any], standard: Callable[[Message], Message]
) -> tuple[list[Message] | None, int]:
    """The messages, and how many of them are a prompt."""
    if "messages_column" in row:
        stored = row["messages_column"]
        return None if stored is None else messages.conversation(stored, standard), 0
    if row["prompt_column"] is None or row["completion_column"] is None:
        return None, 0
    prompt = messages.side(row["prompt_column"], "user", standard)
    return prompt + messages.side(row["completion_column"], "assistant", standard), len(prompt)


@functools.lru_cache(_KEPT_SETTINGS)
def _turns(renderer: Renderer, template: str, own_settings: bytes) -> Turns:
    variables = {
        "tools": None,
        "documents": None,
        "strftime_now": _clock(renderer.date),
        **values.from_json(renderer.variables),
        **values.from_json(own_settings),
        "add_generation_prompt": False,
    }
    if "eos_token" in compiled(template).names and "eos_token" not in variables:
        raise TokenizerError(
            "the chat template ends turns with eos_token, and this tokenizer names none; "
            "pass eos_token=... with the token's text"
        )
    return Turns(template, variables, renderer.special_tokens, renderer.last_resort)


def _clock(date: str) -> Any:
    def strftime_now(format: str) -> str:
        return datetime.datetime.fromisoformat(date).strftime(format)

    return strftime_now
