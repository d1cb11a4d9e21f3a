"""Masks on templates without generation tags."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arrowtok.errors import RowError, TokenizerError
from tests.transforms.chat.chatting import (
    CHATML,
    END,
    PROMPT,
    TAGGED,
    call,
    chat,
    encoded,
    smollm,
    texts,
    trained_on,
)

TURN = "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
STYLES = {
    "chatml": CHATML,
    "no generation prompt": "{% for m in messages %}" + TURN + "{% endfor %}",
    "indices": "{% for i in range(messages | length) %}{% set m = messages[i] %}"
    + TURN
    + "{% endfor %}"
    + PROMPT,
    "macro for a turn": "{% macro turn(m) %}" + TURN + "{% endmacro %}"
    "{% for m in messages %}{{ turn(m) }}{% endfor %}" + PROMPT,
    "macro for all": "{% macro all() %}{% for m in messages %}"
    + TURN
    + "{% endfor %}{% endmacro %}"
    "{{ all() }}" + PROMPT,
    "accumulating": "{% set ns = namespace(text='') %}{% for m in messages %}"
    "{% set ns.text = ns.text + m.role + ':\n' + m.content + eos_token + '\n' %}{% endfor %}"
    "{{ ns.text }}{{ 'assistant:\n' if add_generation_prompt else eos_token }}",
    "copying": "{% set ns = namespace(all=[]) %}{% for m in messages %}"
    "{% set ns.all = ns.all + [dict(role=m.role, content=m.content)] %}{% endfor %}"
    "{% for m in ns.all %}" + TURN + "{% endfor %}" + PROMPT,
    "last apart": "{% for m in messages[:-1] %}"
    + TURN
    + "{% endfor %}{% set m = messages[-1] %}"
    + TURN
    + PROMPT,
    "loop controls": "{% for m in messages %}{% if m.role == 'nobody' %}{% continue %}{% endif %}"
    + TURN
    + "{% for other in messages %}{{ '' }}{% break %}{% endfor %}{% endfor %}"
    + PROMPT,
    "system in the last user turn": "{% set rest = messages"
    " | rejectattr('role', 'eq', 'system') | list %}"
    "{% for m in rest %}{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}"
    "{{ raise_exception('alternate') }}{% elif m.role == 'user' %}[INST]"
    "{{ messages[0].content if loop.revindex < 3 }}{{ m.content }}[/INST]\n"
    "{% else %}{{ m.content + eos_token }}{% endif %}{% endfor %}",
    "raising on prefixes": "{% if messages[-1].role != 'assistant'"
    " or messages[0].role != 'system' %}"
    "{{ raise_exception('no') }}{% endif %}" + CHATML,
    "header written by the user's turn": "{% for m in messages %}{% if m.role == 'assistant' %}"
    "{{ m.content + eos_token }}{% else %}<User>{{ m.content }}<Bot>\n{% endif %}{% endfor %}",
    "end written by the next turn": "{% for m in messages %}{{ eos_token if not loop.first }}"
    "{{ m.role }}:\n{{ m.content }}{% endfor %}{{ eos_token }}"
    "{{ 'assistant:\n' if add_generation_prompt }}",
    "opening written by the last turn": "{% for m in messages %}{{ m.role }}\n{{ m.content }}"
    "<|im_end|>{{ '\n<|im_start|>' if not loop.last }}{% endfor %}",
}
# None starts with white space, which would share a token with the header's.
CONTENTS = st.sampled_from(
    ["", "same", "a b ", "é漢🙂", "x\n\n", "<|im_start|>assistant\nno",
     "a<|im_end|>\n<|im_start|>user\n", "assistant", "Probeassistant1x", "{{ 7 }}", "x[/INST]"]
)  # fmt: skip


@pytest.mark.parametrize("style", STYLES)
@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.lists(st.tuples(CONTENTS, CONTENTS), min_size=1, max_size=3))
def test_content_and_end_token_are_trained_on_and_nothing_else(style, pairs):
    messages = chat(*(content for pair in pairs for content in pair), system="same")
    assert trained_on(encoded(messages, STYLES[style])) == [answer + END for _, answer in pairs]


def test_a_default_system_message_is_not_trained_on_when_the_assistant_speaks_first():
    table = smollm().encode_chat([chat("", "Hello", "Hi", "Yes")[1:]])
    assert "SmolLM" in texts(table)[0]
    assert trained_on(table) == ["Hello" + END, "Yes" + END]


def test_trimmed_content_keeps_the_space_that_the_model_writes():
    template = (
        "{% for m in messages %}{% if m.role == 'user' %}[INST] {{ m.content | trim }} [/INST]"
        "{% else %} {{ m.content | trim }} {{ eos_token }}{% endif %}{% endfor %}"
    )
    assert trained_on(encoded(chat("a", "\n b\n", "c", "1"), template)) == [
        " b " + END,
        " 1 " + END,
    ]


def test_an_end_token_that_the_template_puts_together_is_trained_on():
    template = (
        "{% for m in messages %}<|im_{{ 'start' }}|>{{ m.role }}\n{{ m.content }}{% endfor %}"
    )
    assert trained_on(encoded(chat("a", "b", "c"), template)) == ["b<|im_start|>"]


def test_thoughts_are_trained_on_where_the_template_keeps_them():
    template = (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "{% if loop.last and m.role == 'assistant' %}<think>{{ m.reasoning_content }}</think>\n"
        "{% endif %}{{ m.content }}<|im_end|>\n{% endfor %}"
        + PROMPT
        + "{{ '<think></think>\n' if add_generation_prompt and enable_thinking is false }}"
    )
    messages = [message | {"reasoning": "hm"} for message in chat("a", "b", "c", "d")]
    assert trained_on(encoded(messages, template)) == ["b" + END, "<think>hm</think>\nd" + END]
    unthinking = {"chat_template_kwargs": {"enable_thinking": False}}
    assert trained_on(encoded(chat("a", "b"), template, **unthinking)) == ["b" + END]


CALLING = [*chat("ask"), call({"x": 1}, content=""), {"role": "tool", "content": "result"}]


def test_tool_calls_are_trained_on_and_their_results_are_not():
    table = encoded([*CALLING, {"role": "assistant", "content": "done"}], CHATML)
    assert trained_on(table) == ['{"name": "f", "arguments": {"x": 1}}' + END, "done" + END]


def test_results_that_are_written_inside_the_calling_turn_are_not_trained_on():
    template = (
        "{% for m in messages %}{% if m.role != 'tool' %}<|im_start|>{{ m.role }}\n{{ m.content }}"
        "{% for call in m.tool_calls %}{{ call.function.arguments | tojson }}{% endfor %}"
        "{% for next in messages[loop.index:] %}{% if next.role != 'tool' %}{% break %}{% endif %}"
        "<|endoftext|>{{ next.content }}{% endfor %}<|im_end|>\n{% endif %}{% endfor %}" + PROMPT
    )
    assert trained_on(encoded(CALLING, template)) == ['{"x": 1}<|endoftext|>', END]


def test_a_later_call_may_have_no_header():
    template = (
        "{% set ns = namespace(called=false) %}{% for m in messages %}"
        "{% if not (m.tool_calls and ns.called) %}<|im_start|>{{ m.role }}\n{% endif %}"
        "{{ m.content }}{% for call in m.tool_calls %}{% set ns.called = true %}"
        "<call>{{ call.function.arguments | tojson }}{% endfor %}<|im_end|>{% endfor %}" + PROMPT
    )
    table = encoded([*CALLING, CALLING[1], *CALLING], template)
    assert trained_on(table) == ['<call>{"x": 1}' + END] * 3


def test_a_header_that_differs_from_the_generation_prompt_is_an_error():
    template = CHATML.replace("m.role }}", "m.name or m.role }}")
    with pytest.raises(RowError, match=r"row 0: .* header cannot be told"):
        encoded([*chat("a"), {"role": "assistant", "name": "Bob", "content": "b"}], template)


@pytest.mark.parametrize(
    "template",
    [
        "{{ messages | map(attribute='content') | reverse | join(' ') }}",
        "{{ messages[0].content }}",
    ],
)
def test_a_template_without_findable_turns_is_an_error(template):
    with pytest.raises(TokenizerError, match="cannot find the assistant's turns"):
        encoded(chat("a", "b"), template)


def test_a_system_message_is_never_trained_on_as_part_of_the_first_turn():
    template = CHATML.replace("in messages %}", "in messages if m.role != 'system' %}").replace(
        "{{ m.content }}",
        "{{ messages[0].content if loop.first and messages[0].role == 'system' }}{{ m.content }}",
    )
    system, user, assistant = chat("a", "b", system="rules")
    assert trained_on(encoded([system, user, assistant], template)) == ["b" + END]
    with pytest.raises(RowError, match="header cannot be told"):
        encoded([system, assistant], template)


def test_a_template_that_needs_something_gets_it_or_says_so():
    needing = "{% for tool in tools %}{{ tool.name }}{% endfor %}" + CHATML
    for tools in [{"name": "f"}], None:
        assert trained_on(encoded(chat("a", "b"), needing, tools=tools)) == ["b" + END]
    with pytest.raises(TokenizerError, match=r"simplest conversation \('mood' is undefined"):
        encoded(chat("a", "b"), "{{ mood.upper() }}" + CHATML)


def test_tags_decide_where_there_are_any():
    assert trained_on(encoded(chat("a", "b", "c", "b"), TAGGED)) == [f"b{END}\n"] * 2


def test_tags_inside_a_macro_mark_the_text_that_it_writes():
    template = (
        "{% macro say(text) %}Bot:\n{% generation %}{{ text }}<|im_end|>{% endgeneration %}"
        "{% endmacro %}{{ messages[0].content }}{{ say(messages[1].content) }}"
    )
    assert trained_on(encoded(chat("b<|im_end|>", "b"), template)) == ["b" + END]
