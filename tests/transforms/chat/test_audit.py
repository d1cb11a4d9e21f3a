"""Text that a template would drop makes a bad row."""

import json

import pytest

import arrowtok
from arrowtok.cli.flags import all_flags
from arrowtok.errors import RowError
from arrowtok.transforms.chat.messages import REASONING_KEYS
from arrowtok.util.messages import using_flags
from tests.transforms.chat.chatting import (
    CHATML,
    END,
    PROMPT,
    SUM,
    call,
    chat,
    encoded,
    smollm,
    texts,
    tool,
    trained_on,
)

THOUGHT = SUM[1] | {"reasoning_content": "Add."}
FORGETFUL = (
    "{% for m in messages if m.role in ('user', 'assistant') or m is sameas messages[0] %}"
    "<|im_start|>{{ m.role }}\n{{ m.reasoning_content if loop.last }}"
    "{{ m.content if m.role != 'assistant' or loop.last else m.content.split('</think>')[-1] }}"
    "{{ m.tool_calls[0].function | tojson if m.tool_calls }}<|im_end|>\n{% endfor %}" + PROMPT
)
PART = {"type": "text", "text": "a"}
PARTED = CHATML.replace(
    "{{ m.content }}",
    "{{ m.reasoning_content }}{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for part in m.content if part.type == 'text' %}{{ part.text }}{% endfor %}{% endif %}",
)


@pytest.mark.parametrize(
    ("messages", "template", "count"),
    [
        (chat("a", "b", system="a"), FORGETFUL, 0),
        ([SUM[0], THOUGHT], FORGETFUL, 0),
        ([SUM[0], THOUGHT] * 2, FORGETFUL, 1),
        (chat("a", "<think>a</think>b", "c", "d"), FORGETFUL, 1),
        (chat("a", "a</think>b", "c", "d"), FORGETFUL, 1),
        (chat("a", "<think></think>b", "c", "d"), FORGETFUL, 0),
        (chat("a", [PART, {"type": "thinking", "thinking": "a"}]), PARTED, 1),
        (chat("a", [PART, PART | {"text": ""}]), PARTED, 0),
        ([SUM[0], SUM[1] | {"label": "b"}], PARTED, 0),
        ([SUM[0], THOUGHT | {"reasoning": "Add."}], PARTED, 0),
        ([SUM[0], THOUGHT | {"reasoning": "Other."}], PARTED, 1),
    ],
)
def test_reasoning_that_is_stripped_is_only_counted(messages, template, count, counts_of):
    counts = counts_of({"messages": messages}, template)
    assert counts == ({"reasoning_dropped.assistant": count} if count else {})


def calling(*arguments, content=""):
    calls = [call(own)["tool_calls"][0] for own in arguments]
    return [SUM[0], {"role": "assistant", "content": content, "tool_calls": calls}]


IMAGE = {"type": "image"}
NO_CALLS = CHATML.replace("call.function | tojson", "''")
FIRST_PART = PARTED.replace("part.text", "part.text if loop.first")
ONE_IMAGE = PARTED.replace(
    "{% else %}", "{% else %}{{ '<img>' if 'image' in m.content | map(attribute='type') }}"
)
SPACED = PARTED.replace(" if part.type == 'text' %}", " %} ")
WRAPPED = PARTED.replace("{{ part.text }}", "({{ part.text }})")
PICKY = "{{ raise_exception('no') if messages[0].content[0] not in 'TP' }}" + FORGETFUL


@pytest.mark.parametrize(
    ("messages", "template", "what"),
    [
        ([*SUM, *chat("a", "b", system="a")], FORGETFUL, r"message 2 \(role 'system'"),
        ([SUM[0], SUM[0] | {"role": "critic"}, SUM[1]], FORGETFUL, "'critic'.*roles="),
        ([SUM[0], SUM[0] | {"role": "critic"}, SUM[1]], PICKY, "'critic'"),
        (chat("a", "Write <think> and </think>.", "c", "d"), FORGETFUL, "text of message 1"),
        (chat("a</think>b", "c"), CHATML.replace("m.content", "m.content.split('</think>')[-1]"),
         "text of message 0"),
        (calling({"a": 1}), NO_CALLS, "tool call 0 of message 1"),
        (calling({}), NO_CALLS, "tool call 0"),
        (calling({"a": 1}, {"a": 1}), FORGETFUL, "tool call 1"),
        (calling({"a": 1}), CHATML.replace("function | tojson", "function.name"), "tool call 0"),
        (calling({}, content="a"), CHATML.replace("m.content", "m.content if not m.tool_calls"),
         "beside its tool calls"),
        (chat([PART, PART], "b"), FIRST_PART, "text of message 0"),
        (chat([PART, PART | {"type": "input_text"}], "b"), PARTED, "text of message 0"),
        (chat("a", ["a"]), PARTED, "text of message 1"),
        (chat("a", {"text": "a"}), PARTED, "text of message 1"),
        (chat("a", [{"t": 20}]), PARTED, "'t' part"),
        (chat("a", [PART, {"type": "tool_use", "input": {"a": 1}}]), PARTED, "'tool_use' part"),
        (chat([IMAGE], "b"), PARTED, "'image' part of message 0"),
        (chat([IMAGE, PART], "b"), SPACED, "'image' part"),
        (chat([IMAGE | {"text": "caption"}], "b"), SPACED, "'image' part"),
        (chat([IMAGE, PART], "b"), WRAPPED, "'image' part"),
        (chat([IMAGE, IMAGE, PART], "b"), ONE_IMAGE, "'image' part"),
        (chat([IMAGE, {"type": "audio", "audio": "a.wav"}], "b"), ONE_IMAGE, "'audio' part"),
        (chat([{"type": "file", "file": {"file_id": "a"}}, PART], "b"), ONE_IMAGE, "'file' part"),
    ],
)  # fmt: skip
def test_whatever_else_is_dropped_makes_a_bad_row(messages, template, what):
    with pytest.raises(RowError, match=f"row 1: the chat template drops .*{what}.*chat_template="):
        smollm().encode_chat([SUM, messages], chat_template=template)


def test_a_placeholder_stands_for_its_part():
    [text] = texts(encoded(chat([IMAGE | {"url": "a.png"}, PART], "b"), ONE_IMAGE))
    assert "<img>a" in text


def test_an_image_with_an_empty_text_is_no_text_part():
    with pytest.raises(RowError, match="takes only text"):
        encoded(chat([IMAGE | {"text": ""}, PART], "b"), CHATML)


def test_a_result_is_dropped_if_its_call_is_not_found():
    template = CHATML.replace(
        "in messages %}",
        "in messages if m.role != 'tool' or m.tool_call_id == messages[1].tool_calls[0].id %}",
    )
    asked, called = calling({})
    called["tool_calls"][0]["id"] = "1"
    rows = [[asked, called, {"role": "tool", "content": "a", "tool_call_id": id}] for id in "12"]
    with pytest.raises(RowError, match=r"row 1: .*role 'tool'"):
        smollm().encode_chat(rows, chat_template=template)


NAMING = "{% for t in tools or [] if t.function %}{{ t.function.name }}{% endfor %}"
TWO = [tool("f"), tool("g")]


@pytest.mark.parametrize(
    ("opening", "kept", "dropped", "what"),
    [
        ("", {"tools": []}, {"tools": TWO}, "tool 0"),
        ("{{ 'Use tools.' if tools }}", {"tools": []}, {"tools": TWO}, "tool 0"),
        ("{{ tools[0] | tojson if tools }}", {"tools": TWO[:1]}, {"tools": TWO}, "tool 1"),
        (NAMING, {"tools": TWO}, {"tools": [TWO[0], TWO[1]["function"]]}, "tool 1"),
        (NAMING, {"tools": TWO}, {"tools": [TWO[0], {"type": "browser"}]}, "tool 1"),
        ("{{ 'Browse.' if tools and tools[0].type == 'browser' }}",
         {"tools": [{"type": "browser"}]}, {"tools": [{"type": "shell"}]}, "tool 0"),
        ("", {"documents": []}, {"documents": [{"text": "a"}]}, "document 0"),
        ("{% for d in documents or [] %}{{ d.title }}{{ d.text }}{% endfor %}",
         {"documents": [{"id": "a long one", "text": "a"}]},
         {"documents": [{"title": "a", "body": "longer"}]}, "'body' of document 0"),
    ],
)  # fmt: skip
def test_tools_and_documents_are_not_dropped(opening, kept, dropped, what):
    [name], template = kept, opening + CHATML
    columns = {"messages": [SUM] * 2, "own": [kept[name], dropped[name]]}
    with pytest.raises(RowError, match=f"row 1: .*drops .*{what}"):
        smollm().encode_chat(columns, chat_template=template, **{f"{name}_column": "own"})
    assert trained_on(encoded(SUM, template, **kept)) == ["Four." + END]
    with pytest.raises(RowError, match=what):
        encoded(SUM, template, **dropped)


def test_a_column_of_tools_can_be_ignored():
    columns = {"messages": [SUM], "tools": [TWO]}
    assert smollm().encode_chat(columns, tools_column="") == smollm().encode_chat([SUM])


@pytest.mark.parametrize("step", [1, -1])
def test_on_error_applies_whatever_the_order_of_rows(step, tmp_path):
    parts = [PART, PART, IMAGE, IMAGE][::step]
    rows = [json.dumps({"messages": chat([part], "b")}) for part in parts]
    (path := tmp_path / "a.jsonl").write_text("\n".join(rows))
    options = {"chat": True, "chat_template": f"{{# {step} #}}{PARTED}", "on_error": "skip"}
    assert arrowtok.encode_files(path, tmp_path / "out", smollm(), **options).rows_out == 2


@pytest.mark.parametrize("read", REASONING_KEYS[:2])
@pytest.mark.parametrize("name", REASONING_KEYS)
def test_empty_reasoning_hides_none_under_another_name(name, read):
    message = SUM[1] | dict.fromkeys(REASONING_KEYS, "") | {name: "Add."}
    template = PARTED.replace("reasoning_content", read)
    assert trained_on(encoded([SUM[0], message], template)) == ["Add.Four." + END]


def test_arguments_under_another_key_are_an_error_unless_they_are_written():
    messages = [SUM[0], call({}, content="")]
    messages[1]["tool_calls"][0]["function"] = {"name": "f", "parameters": {"a": 1}}
    assert '{"a": 1}' in trained_on(encoded(messages, CHATML))[0]
    with pytest.raises(RowError, match=r"'parameters' of tool call 0.*'arguments'"):
        encoded(messages, CHATML.replace("function | tojson", "function.name"))


@pytest.mark.parametrize(
    "message",
    [{"text": "a"}, {"content": "", "value": "a"}, {"Content": "a"}, {"said": "a"},
     {"content": [{"type": "text", "value": "a"}]}, {"function_call": {"name": "f"}},
     {"content": "", "completion": "a"}, {"content": " ", "said": "a"},
     {"content": "a", "function_call": {"name": "f"}}],
)  # fmt: skip
def test_text_under_another_key_is_an_error(message):
    with pytest.raises(RowError, match=r"its text under|has no key 'text'"):
        encoded([SUM[0], {"role": "assistant", **message}], CHATML)


def test_a_cached_verdict_is_worded_for_each_caller():
    messages = [SUM[0], SUM[0] | {"role": "critic"}, SUM[1]]
    with pytest.raises(RowError, match=r"roles=.*chat_template="):
        encoded(messages, FORGETFUL)
    with using_flags(all_flags()), pytest.raises(RowError, match=r"--roles.*--chat-template"):
        encoded(messages, FORGETFUL)
