"""Stop tokens, turns that are switched off, and text that never reaches the output."""

import json
import shutil
from pathlib import Path

import pytest

import arrowtok
from arrowtok.errors import RowError, TokenizerError
from arrowtok.transforms.chat import limits
from arrowtok.transforms.chat.messages import REASONING
from arrowtok.util.logging import warn_once
from tests import support
from tests.transforms.chat.chatting import (
    CHATML,
    END,
    TAGGED,
    call,
    chat,
    learned,
    smollm,
    texts,
    tool,
)

PROMPT = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
OPEN = (
    "{% for m in messages %}{{ '<|endoftext|>' if m.role == 'tool' else '<|im_start|>' }}"
    "{{ m.role }}\n{{ m.content }}{% for c in m.tool_calls %}{{ c.function | tojson }}<repo_name>"
    "{% endfor %}{% endfor %}" + PROMPT
)
BARE = "{% for m in messages %}{{ m.role }}:\n{{ m.content }}\n{% endfor %}"
SUM = chat("Two and two?", "Four.")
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


def encoded(messages, template, **options):
    return smollm().encode_chat([messages], chat_template=template, **options)


@pytest.fixture
def counts_of(tmp_path, caplog):
    def counts_of(row, template, **options):
        Path(path := tmp_path / "chat.jsonl").write_text(f"{json.dumps(row)}\n" * 3)
        summary = arrowtok.encode_files(
            path, tmp_path / "out", smollm(), chat=True, chat_template=template, **options
        )
        usual = "tokens_learned", "rows_without_labels"
        return {name: count / 3 for name, count in summary.counts.items() if name not in usual}

    warn_once.cache_clear()
    return counts_of


def test_the_last_turn_gets_the_token_that_ends_earlier_ones(counts_of, caplog):
    assert learned(encoded(SUM * 2, OPEN)) == ["Four.<|im_start|>"] * 2
    [calling] = learned(encoded([SUM[0], call({})], OPEN))
    assert calling.endswith("<repo_name><|endoftext|>")
    assert counts_of({"messages": SUM}, OPEN) == {"stop_tokens_added": 1} and not caplog.text


@pytest.mark.parametrize("append_eos", [False, True])
def test_a_generation_prompt_is_no_stop_token_and_gets_none(append_eos):
    options = {"add_generation_prompt": True, "append_eos": append_eos}
    table = encoded(SUM * 2, OPEN, **options)
    assert learned(table) == ["Four.<|im_start|>", "Four."]
    assert texts(table)[0].endswith("Four.<|im_start|>assistant\n")


def test_without_such_a_token_it_is_the_eos(counts_of, caplog):
    assert learned(encoded(SUM, BARE)) == ["Four.\n" + END]
    assert learned(encoded(SUM, BARE, append_eos=False)) == ["Four."]
    assert counts_of({"messages": SUM * 2}, BARE) == {"stop_tokens_added": 1} and not caplog.text
    with pytest.raises(arrowtok.InputError, match=r"append.eos"):
        counts_of({"messages": SUM * 2}, BARE, append_eos=False)


def test_without_an_eos_either_it_is_an_error(tmp_path):
    shutil.copyfile(support.tokenizer_file("smollm2"), tmp_path / "tokenizer.json")
    tok = arrowtok.load(tmp_path / "tokenizer.json")
    with pytest.raises(TokenizerError, match="learn to stop"):
        tok.encode_chat([SUM], chat_template=BARE)
    assert learned(tok.encode_chat([SUM], chat_template=BARE, eos_token=END)) == ["Four.\n" + END]


def test_an_end_marker_of_several_tokens_gets_no_eos_unasked():
    template = CHATML.replace(END, "<end>")
    assert learned(encoded(SUM, template)) == ["Four.<end>"]
    assert learned(encoded(SUM, template, append_eos=True)) == ["Four.<end>\n" + END]


def test_an_end_token_outside_the_tags_is_learned():
    template = TAGGED.replace("<|im_end|>\n{% endgeneration %}", "{% endgeneration %}<|im_end|>")
    assert learned(encoded(chat("a", " b", "c", " d"), template)) == [f" b{END}", f" d{END}"]


@pytest.mark.parametrize(
    "switch", [{"weight": 0}, {"weight": 0.0}, {"loss": False}, {"train": False}]
)
@pytest.mark.parametrize(
    "template",
    [
        CHATML,
        TAGGED,
        TAGGED.replace(
            "<|im_end|>\n{% endg", "{% endgeneration %}{% generation %}<|im_end|>{% endg"
        ),
    ],
)
def test_a_turn_can_be_switched_off(switch, template):
    messages = chat("a", "Five.", "b", "Six.", "c", "Seven.")
    messages[3] |= switch
    messages[5] |= {"weight": 1, "loss": True, "train": None}
    assert [text.strip() for text in learned(encoded(messages, template))] == [
        "Five." + END,
        "Seven." + END,
    ]


@pytest.mark.parametrize("template", [CHATML, TAGGED])
@pytest.mark.parametrize("index", range(5))
def test_any_message_can_be_switched_off_when_all_is_learned(index, template, counts_of):
    messages = chat("Mark", "Mark", "é x", "Six", system="Mark")
    messages[index] |= {"weight": 0}
    table = encoded(messages, template, train_on="all")
    before, *after = learned(table)
    left_out = texts(table)[0].removeprefix(before).removesuffix("".join(after))
    assert left_out.strip() == messages[index]["content"] + END and before.count(END) == index
    assert counts_of({"messages": messages}, template, train_on="all") == {"turns_switched_off": 1}


def test_the_generation_prompt_is_not_learned_when_all_else_is():
    table = encoded(SUM[:1], CHATML, train_on="all", add_generation_prompt=True)
    assert learned(table) == texts(encoded(SUM[:1], CHATML))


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
    assert learned(encoded(SUM, template, **kept)) == ["Four." + END]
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


@pytest.mark.parametrize("read", REASONING[:2])
@pytest.mark.parametrize("name", REASONING)
def test_empty_reasoning_hides_none_under_another_name(name, read):
    message = SUM[1] | dict.fromkeys(REASONING, "") | {name: "Add."}
    template = PARTED.replace("reasoning_content", read)
    assert learned(encoded([SUM[0], message], template)) == ["Add.Four." + END]


def test_arguments_under_another_key_are_an_error_unless_they_are_written():
    messages = [SUM[0], call({}, content="")]
    messages[1]["tool_calls"][0]["function"] = {"name": "f", "parameters": {"a": 1}}
    assert '{"a": 1}' in learned(encoded(messages, CHATML))[0]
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


@pytest.mark.parametrize(
    "template",
    [
        CHATML.replace("{% if add", "<|im_start|>system\nAct.<|im_end|>{% if add"),
        CHATML.replace(PROMPT, PROMPT.replace("assistant", "bot")),
        CHATML.replace("<|im_end|>\n", "<repo_name><|im_start|>system\nAct.<|im_end|>"),
    ],
)
def test_no_header_or_system_text_is_learned(template):
    assert learned(encoded(SUM * 2, template)) in (["Four." + END] * 2, ["Four.<repo_name>"] * 2)


@pytest.mark.parametrize(
    ("branch", "error"),
    [
        ("{{ messages.pop() }}", TokenizerError),
        (
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
            TokenizerError,
        ),
        ("{{ messages[0].content }}", RowError),
    ],
)
def test_a_branch_refuses_only_the_rows_that_enter_it(branch, error, monkeypatch):
    monkeypatch.setattr(limits, "SECONDS", 0.05), monkeypatch.setattr(limits, "PROBE_SECONDS", 0.01)
    template = CHATML.replace("{{ call.function", branch + "{{ call.function")
    assert learned(encoded(SUM, template)) == ["Four." + END]
    with pytest.raises(error):
        encoded([SUM[0], call({}, content="")], template)


@pytest.mark.parametrize(
    "runaway",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}",
        "{% macro f(s, n) %}{{ f(s ~ s, n - 1) if n }}{% endmacro %}{{ f('a', 60) }}",
        "{% set n = namespace(s='a') %}{% for i in range(60) %}"
        "{% set n.s = n.s + n.s %}{% endfor %}",
        "{% for a in range(99999) %}{{ 'a' * 99999 }}{% endfor %}",
        "{{ 'a' * 10 ** 12 }}",
        "{{ 'a'.ljust(10 ** 15) }}",
        "{{ 'a' | center(10 ** 15) }}",
        "{{ 9 ** (9 ** 12) }}",
    ],
)
def test_a_template_that_runs_away_is_stopped(runaway):
    with pytest.raises(TokenizerError, match="which is the limit"):
        encoded(SUM, runaway + CHATML)


def test_the_limit_of_output_grows_with_the_conversation(monkeypatch):
    monkeypatch.setattr(limits, "CHARACTERS", 1000)
    assert learned(encoded(chat("a " * 5000, "b"), CHATML)) == ["b" + END]
