"""Renders batches of conversations as text with the spans to train on, here or in workers."""

import datetime
import functools
import itertools
import time
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from arrowtok.core.columns.layout import lengths_to_offsets
from arrowtok.core.jobs.cores import worker_count
from arrowtok.core.jobs.pool import get_global_pool
from arrowtok.core.options.groups import WorkerOptions
from arrowtok.errors import RowError, TokenizerError
from arrowtok.kernels.arrays import Int64s
from arrowtok.transforms.chat import messages, values
from arrowtok.transforms.chat.template import ConversationError, Message, Span, compile_template
from arrowtok.transforms.chat.turns import TurnFinder
from arrowtok.util.messages import option


class RenderedBatch(NamedTuple):
    """Texts, and the spans of each that are trained on."""

    texts: pa.Array  # large_string; null for a null row
    spans: Int64s  # (n, 2), in characters of the row, rising; with train_on="all", the exceptions
    span_offsets: Int64s  # where each row's spans begin
    counts: Counter[str]  # for the summary


class Renderer(msgspec.Struct, frozen=True, cache_hash=True):
    """All that a worker needs to render conversations. Each process caches what it compiles."""

    template: str
    tool_template: str  # for conversations that come with tools
    variables: bytes  # JSON
    special_tokens: tuple[str, ...]
    date: str  # empty unless the template prints one
    fallback_stop_token: str  # the token that closes a last turn, if the template has none
    roles: tuple[tuple[str, str], ...]
    train_on: str
    add_generation_prompt: bool

    def render(self, batch: pa.RecordBatch) -> RenderedBatch:
        """Renders a batch whose columns are named for their options."""
        columns = [values.to_python(column) for column in batch.columns]
        texts: list[str | None] = []
        spans: list[list[Span]] = []
        names, counts = batch.schema.names, Counter[str]()
        roles = messages.ROLE_ALIASES | dict(self.roles)
        for row in map(dict, map(zip, itertools.repeat(names), zip(*columns, strict=True))):
            try:
                text, row_spans = self._render_row(row, roles, counts)
            except ConversationError as error:
                raise RowError(len(texts), str(error)) from None
            except RecursionError:
                raise RowError(len(texts), "it is nested too deeply; leave the row out") from None
            texts.append(text)
            spans.append(row_spans)
        edges = itertools.chain.from_iterable(itertools.chain.from_iterable(spans))
        flat = np.fromiter(edges, np.int64).reshape(-1, 2)
        span_offsets = lengths_to_offsets(np.fromiter(map(len, spans), np.int64, len(spans)))
        return RenderedBatch(values.string_array(texts), flat, span_offsets, +counts)

    def render_serialized(self, batch: pa.Buffer) -> RenderedBatch:
        return self.render(pa.ipc.open_stream(batch).read_next_batch())

    def turn_finder(self) -> TurnFinder:
        """The probed template of a row without tools or variables. Raises if it is unusable."""
        return _build_turn_finder(self, self.template, b"{}")

    def has_stop_token(self) -> bool:
        """Whether the template itself ends a turn with a special token."""
        return self.turn_finder().stop_tokens.are_known

    def _render_row(
        self, row: dict[str, Any], roles: dict[str, str], counts: Counter[str]
    ) -> tuple[str | None, list[Span]]:
        conversation, first_trained = _read_conversation(row, roles)
        if conversation is None:
            return None, []
        if was_structs := messages.came_through_arrow(conversation):
            conversation = messages.drop_nulls(conversation)
        variables, kwargs = _read_variables(row, was_structs) if len(row) > 1 else ({}, b"{}")
        if self.add_generation_prompt:
            variables["add_generation_prompt"] = True
        if self.train_on == "last":
            answers = [
                i for i, message in enumerate(conversation) if message["role"] == "assistant"
            ]
            first_trained = max([first_trained, *answers])
        template = self.tool_template if "tools" in variables else self.template
        finder = _build_turn_finder(self, template, kwargs)
        conversation = messages.adapt(conversation, finder.forms, finder.keys)
        trains_all = self.train_on == "all"
        try:
            text, spans = finder.render(conversation, variables, first_trained, counts, trains_all)
        except ConversationError:
            # A tool call often has null content, which many templates cannot do without.
            if all("content" in message for message in conversation):
                raise
            filled = [messages.fill_content(message, finder.forms) for message in conversation]
            text, spans = finder.render(filled, variables, first_trained, counts, trains_all)
        if not (spans or trains_all or self.add_generation_prompt):
            _check_roles(conversation[first_trained:])
        return text, spans


def render_batches(
    renderer: Renderer, batches: list[pa.RecordBatch], options: WorkerOptions
) -> Iterator[RenderedBatch]:
    """Renders batches in order. Templates hold the GIL, so they move to processes once it pays."""
    pool, pending, backend = get_global_pool(), deque(batches), options["backend"]
    workers = 1 if backend == "threads" or len(batches) == 1 else worker_count(options["n_jobs"])
    is_pooled = workers > 1 and (backend == "processes" or pool.is_started)
    # Rendering goes on here while the workers start.
    while pending and not (is_pooled and (backend == "processes" or pool.is_ready(workers))):
        started = time.perf_counter()
        result = renderer.render(pending.popleft())
        is_pooled = workers > 1 and pool.is_worthwhile(time.perf_counter() - started)
        yield result
    if pending:
        yield from pool.map(renderer.render_serialized, map(_serialize, pending), workers)


def _serialize(batch: pa.RecordBatch) -> pa.Buffer:
    """Writes a batch as Arrow IPC. The pickle of a slice would hold all that it was cut from."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def _read_conversation(
    row: dict[str, Any], roles: dict[str, str]
) -> tuple[list[Message] | None, int]:
    """Returns a row's messages, or None for a null row, and how many of them are the prompt."""
    if "messages_column" in row:
        stored = row["messages_column"]
        return None if stored is None else messages.parse_conversation(stored, roles), 0
    if row["prompt_column"] is None or row["completion_column"] is None:
        return None, 0
    prompt = messages.parse_text_or_conversation(row["prompt_column"], "user", roles)
    completion = messages.parse_text_or_conversation(row["completion_column"], "assistant", roles)
    return prompt + completion, len(prompt)


def _read_variables(row: dict[str, Any], was_structs: bool) -> tuple[dict[str, Any], bytes]:
    """Returns a row's tools and documents, and the JSON of its `chat_template_kwargs`."""
    variables = {}
    for name in "tools", "documents":
        items = messages.parse_tools_or_documents(row.get(f"{name}_column"), name, was_structs)
        if items is not None:
            variables[name] = items
    kwargs = messages.parse_json(row.get("template_kwargs_column"), "chat_template_kwargs")
    if not kwargs:
        return variables, b"{}"
    if type(kwargs) is not dict:
        raise ConversationError(f"chat_template_kwargs is not an object: {kwargs!r:.60}")
    return variables, values.to_json(messages.drop_nulls(kwargs))


def _check_roles(conversation: list[Message]) -> None:
    """Refuses an unknown role in a row with nothing to train on: it may be the assistant's."""
    roles = {message["role"] for message in conversation}
    if "assistant" not in roles and (unknown := roles - messages.STANDARD_ROLES):
        raise ConversationError(
            "there is nothing to train on: no message has the role 'assistant', and one has "
            f"{min(unknown)!r:.40}; say what that role stands for with {option('roles')}"
        )


@functools.lru_cache(64)
def _build_turn_finder(renderer: Renderer, template: str, row_kwargs: bytes) -> TurnFinder:
    def strftime_now(format: str) -> str:
        return datetime.datetime.fromisoformat(renderer.date).strftime(format)

    variables = {
        "tools": None,
        "documents": None,
        "strftime_now": strftime_now,
        **values.from_json(renderer.variables),
        **values.from_json(row_kwargs),
        "add_generation_prompt": False,
    }
    if "eos_token" in compile_template(template).names and "eos_token" not in variables:
        raise TokenizerError(
            "the chat template ends turns with eos_token, and this tokenizer names none; "
            f"pass {option('eos_token')} with the token's text"
        )
    return TurnFinder(template, variables, renderer.special_tokens, renderer.fallback_stop_token)
