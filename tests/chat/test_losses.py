"""Stop tokens, turns that are switched off, and text that never reaches the output."""

import json
from pathlib import Path

import pytest

import arrowtok
from arrowtok.chat import limits
from arrowtok.chat.messages import REASONING
from arrowtok.errors import RowError, TokenizerError
from arrowtok.notices import warn_once
from tests.chat.chatting import CHATML, END, TAGGED, call, chat, learned, smollm, texts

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
def test_a_generation_prompt_is_no_stop_token_and_gets_none(append_eos, counts_of):
    options = {"add_generation_prompt": True, "append_eos": append_eos}
    table = encoded(SUM * 2, OPEN, **options)
    assert learned(table) == ["Four.<|im_start|>", "Four."]
    assert texts(table)[0].endswith("Four.<|im_start|>assistant\n")
    assert counts_of({"messages": SUM}, OPEN, **options) == {"turns_without_stop": 1}


def test_without_such_a_token_it_is_the_eos_or_a_warning(counts_of, caplog):
    assert learned(encoded(SUM, BARE, append_eos=True)) == ["Four.\n" + END]
    assert not caplog.text
    assert learned(encoded(SUM, BARE)) == ["Four."] and "learn to stop" in caplog.text
    assert counts_of({"messages": SUM * 2}, BARE) == {"turns_without_stop": 2}
    with pytest.raises(arrowtok.InputError, match="begun differently"):
        counts_of({"messages": SUM * 2}, BARE, append_eos=True)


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
    ("row", "counts"),
    [
        ({"messages": chat("a", "b", system="a")}, {}),
        ({"messages": [SUM[0], THOUGHT]}, {}),
        ({"messages": [SUM[0], THOUGHT] * 2}, {"reasoning_dropped.assistant": 1}),
        (
            {"messages": chat("a", "<think>a</think>b", "c", "d")},
            {"reasoning_dropped.assistant": 1},
        ),
        ({"messages": chat("a", "<think></think>b", "c", "d")}, {}),
        ({"messages": [*SUM, *chat("a", "b", system="a")]}, {"messages_dropped.system": 1}),
        (
            {"messages": [SUM[0], SUM[0] | {"role": "critic"}, SUM[1]]},
            {"messages_dropped.critic": 1},
        ),
        ({"messages": SUM, "tools": [{"name": "f"}]}, {"tools_dropped": 1}),
        (
            {
                "messages": [
                    SUM[0],
                    call({}, content="") | {"tool_calls": call({})["tool_calls"] * 2},
                ]
            },
            {"tool_calls_dropped": 1},
        ),
    ],
)
def test_text_that_is_left_out_is_counted_by_kind_and_role(row, counts, counts_of, caplog):
    assert counts_of(row, FORGETFUL) == counts
    assert len(caplog.records) == len(counts)


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"content": [PART, {"type": "image", "url": "a"}, {"type": "text", "text": ""}]}, None),
        ({"content": [PART, {"type": "thinking", "thinking": "a"}]}, "reasoning"),
        ({"content": [PART, {"type": "tool_use", "input": {"a": 1}}]}, "messages"),
        ({"content": ["a"]}, "messages"),
        ({"content": {"text": "a"}}, "messages"),
        ({"content": [{"t": 20}]}, "messages"),
        ({"content": " ", "said": "a"}, "messages"),
        ({"content": "a", "label": "b"}, None),
        ({"content": "a", "reasoning_content": "b", "reasoning": "b"}, None),
        ({"content": "a", "reasoning_content": "b", "reasoning": "c"}, "reasoning"),
    ],
)
def test_text_is_followed_in_every_shape(fields, kind, counts_of):
    counts = counts_of({"messages": [SUM[0], {"role": "assistant", **fields}]}, PARTED)
    assert counts == ({f"{kind}_dropped.assistant": 1} if kind else {})


@pytest.mark.parametrize("step", [1, -1])
def test_counts_do_not_depend_on_the_order_of_rows(step, tmp_path):
    parts = [PART, PART, PART | {"type": "output_text"}][::step]
    rows = [json.dumps({"messages": chat("a", [part])}) for part in parts]
    (path := tmp_path / "a.jsonl").write_text("\n".join(rows))
    options = {"chat": True, "chat_template": f"{{# {step} #}}{PARTED}"}
    summary = arrowtok.encode_files(path, tmp_path / "out", smollm(), **options)
    assert summary.counts["messages_dropped.assistant"] == 1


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
    with pytest.raises(RowError, match="arguments under 'parameters'"):
        encoded(messages, CHATML.replace("function | tojson", "function.name"))


@pytest.mark.parametrize("arguments", ["", "{'a':1}", json.dumps('{"a": 1}'), "[1]", [1]])
def test_arguments_that_are_no_object_are_reported(arguments, counts_of):
    template = CHATML.replace(
        "call.function | tojson", "(a if a is string else a | tojson)"
    ).replace("m.tool_calls %}", "m.tool_calls %}{% set a = call.function.arguments %}")
    row = {"messages": [SUM[0], call(arguments, content=""), call('{"a": 1}', content="")]}
    assert counts_of(row, template)["garbled_text_arguments"] == 1


@pytest.mark.parametrize(
    "message",
    [{"text": "a"}, {"content": "", "value": "a"}, {"Content": "a"}, {"said": "a"},
     {"content": [{"type": "text", "value": "a"}]}, {"function_call": {"name": "f"}},
     {"content": "", "completion": "a"}, {"content": " ", "text": "a"},
     {"content": "a", "function_call": {"name": "f"}}],
)  # fmt: skip
def test_text_under_another_key_is_an_error(message):
    with pytest.raises(RowError, match=r"its text under|has no key 'text'"):
        encoded([SUM[0], {"role": "assistant", **message}], CHATML)


def test_arguments_in_a_foreign_syntax_are_reported(counts_of):
    template = CHATML.replace(
        "call.function | tojson",
        "call.function.arguments if call.function.arguments is string"
        " else call.function.arguments.items() | map('join', '=') | join",
    )
    row = {"messages": [SUM[0], call('{"a": 1}', content="")]}
    assert counts_of(row, template) == {"garbled_text_arguments": 1}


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
