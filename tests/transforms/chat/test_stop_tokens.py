"""Each turn in the loss mask ends in a stop token."""

import shutil

import pytest

import arrowtok
from arrowtok.errors import TokenizerError
from tests import support
from tests.transforms.chat.chatting import (
    CHATML,
    END,
    PROMPT,
    SUM,
    TAGGED,
    call,
    chat,
    encoded,
    texts,
    trained_on,
)

OPEN = (
    "{% for m in messages %}{{ '<|endoftext|>' if m.role == 'tool' else '<|im_start|>' }}"
    "{{ m.role }}\n{{ m.content }}{% for c in m.tool_calls %}{{ c.function | tojson }}<repo_name>"
    "{% endfor %}{% endfor %}" + PROMPT
)
BARE = "{% for m in messages %}{{ m.role }}:\n{{ m.content }}\n{% endfor %}"


def test_the_last_turn_gets_the_token_that_ends_earlier_ones(counts_of, caplog):
    assert trained_on(encoded(SUM * 2, OPEN)) == ["Four.<|im_start|>"] * 2
    [calling] = trained_on(encoded([SUM[0], call({})], OPEN))
    assert calling.endswith("<repo_name><|endoftext|>")
    assert counts_of({"messages": SUM}, OPEN) == {"stop_tokens_added": 1} and not caplog.text


@pytest.mark.parametrize("append_eos", [False, True])
def test_a_generation_prompt_is_no_stop_token_and_gets_none(append_eos):
    options = {"add_generation_prompt": True, "append_eos": append_eos}
    table = encoded(SUM * 2, OPEN, **options)
    assert trained_on(table) == ["Four.<|im_start|>", "Four."]
    assert texts(table)[0].endswith("Four.<|im_start|>assistant\n")


def test_without_such_a_token_it_is_the_eos(counts_of, caplog):
    assert trained_on(encoded(SUM, BARE)) == ["Four.\n" + END]
    assert trained_on(encoded(SUM, BARE, append_eos=False)) == ["Four."]
    assert counts_of({"messages": SUM * 2}, BARE) == {"stop_tokens_added": 1} and not caplog.text
    with pytest.raises(arrowtok.InputError, match=r"append.eos"):
        counts_of({"messages": SUM * 2}, BARE, append_eos=False)


def test_without_an_eos_either_it_is_an_error(tmp_path):
    shutil.copyfile(support.tokenizer_file("smollm2"), tmp_path / "tokenizer.json")
    tok = arrowtok.load(tmp_path / "tokenizer.json")
    with pytest.raises(TokenizerError, match="learn to stop"):
        tok.encode_chat([SUM], chat_template=BARE)
    assert trained_on(tok.encode_chat([SUM], chat_template=BARE, eos_token=END)) == [
        "Four.\n" + END
    ]


def test_an_end_marker_of_several_tokens_gets_no_eos_unasked():
    template = CHATML.replace(END, "<end>")
    assert trained_on(encoded(SUM, template)) == ["Four.<end>"]
    assert trained_on(encoded(SUM, template, append_eos=True)) == ["Four.<end>\n" + END]


def test_an_end_token_outside_the_tags_is_trained_on():
    template = TAGGED.replace("<|im_end|>\n{% endgeneration %}", "{% endgeneration %}<|im_end|>")
    assert trained_on(encoded(chat("a", " b", "c", " d"), template)) == [f" b{END}", f" d{END}"]
