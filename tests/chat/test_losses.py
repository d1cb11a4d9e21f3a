"""Stop tokens, turns that are switched off, and text that never reaches the output."""

import json
from pathlib import Path

import pytest

import arrowtok
from arrowtok.chat import limits
from arrowtok.errors import RowError, TokenizerError
from arrowtok.notices import say_once
from tests.chat.chatting import CHATML, END, TAGGED, call, chat, learned, smollm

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

    say_once.cache_clear()
    return counts_of


def test_the_last_turn_gets_the_token_that_ends_earlier_ones(counts_of, caplog):
    assert learned(encoded(SUM * 2, OPEN)) == ["Four.<|im_start|>"] * 2
    [calling] = learned(encoded([SUM[0], call({})], OPEN))
    assert calling.endswith("<repo_name><|endoftext|>")
    assert counts_of({"messages": SUM}, OPEN) == {"stop_tokens_added": 1} and not caplog.text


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
    "message",
    [{"text": "a"}, {"content": "", "value": "a"}, {"Content": "a"}, {"said": "a"},
     {"content": [{"type": "text", "value": "a"}]}, {"function_call": {"name": "f"}}],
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
        "{{ 9 ** (9 ** 12) }}",
    ],
)
def test_a_template_that_runs_away_is_stopped(runaway):
    with pytest.raises(TokenizerError, match="which is the limit"):
        encoded(SUM, runaway + CHATML)


def test_the_limit_of_output_grows_with_the_conversation(monkeypatch):
    monkeypatch.setattr(limits, "CHARACTERS", 1000)
    assert learned(encoded(chat("a " * 5000, "b"), CHATML)) == ["b" + END]
