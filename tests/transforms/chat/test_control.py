"""ShareGPT's form, other names for roles, and the choice of what is learned."""

import json

import datasets
import pyarrow.parquet as pq
import pytest

import arrowtok
from tests import support
from tests.cli.running import run
from tests.transforms.chat.chatting import CHATML, END, TAGGED, call, chat, learned, smollm, texts
from tests.transforms.chat.test_turns import STYLES

MESSAGES = chat("a", "b", "c", "d", system="s")
SPEAKERS = {"system": "system", "user": "human", "assistant": "gpt"}
SHARED = [{"from": SPEAKERS[m["role"]], "value": m["content"]} for m in MESSAGES]


def test_sharegpt_in_memory_and_in_files(tmp_path):
    tok, expected = smollm(), smollm().encode_chat([MESSAGES])
    assert tok.encode_chat([SHARED]) == tok.encode_chat({"conversations": [SHARED]}) == expected
    data = datasets.Dataset.from_dict({"conversations": [SHARED]})
    assert arrowtok.tokenize(data, tok, chat=True)[0]["labels"] == expected["labels"][0].as_py()
    data.to_json(tmp_path / "a.jsonl"), data.to_parquet(tmp_path / "b.parquet")
    for name in "a.jsonl", "b.parquet":
        arrowtok.encode_files(tmp_path / name, tmp_path / f"{name}.parquet", tok, chat=True)
        assert pq.read_table(tmp_path / f"{name}.parquet").to_pylist() == expected.to_pylist()


def test_sharegpts_tool_calls():
    function = {"from": "function_call", "value": json.dumps({"name": "f", "arguments": {"x": 1}})}
    shared = [SHARED[1], function, {"from": "observation", "value": "r"}, SHARED[2]]
    usual = [MESSAGES[1], call({"x": 1}, content=""), {"role": "tool", "content": "r"}, MESSAGES[2]]
    found, expected = smollm().encode_chat([shared, usual], chat_template=CHATML).to_pylist()
    assert found == expected


@pytest.mark.parametrize("template", [CHATML, TAGGED, STYLES["accumulating"]])
def test_what_is_trained_on(template):
    def encoded(messages=MESSAGES, **options):
        return smollm().encode_chat([messages], chat_template=template, **options)

    assert [run.strip() for run in learned(encoded(train_on="last"))] == ["d" + END]
    everything = encoded(train_on="all", padding="max_length", max_length=99, pad_token=0)
    assert learned(everything) == texts(encoded())
    prompt = encoded(MESSAGES[:-1], add_generation_prompt=True, unlabeled="error")
    assert [run.strip() for run in learned(prompt)] == ["b" + END]
    assert template == TAGGED or texts(prompt)[0].rstrip(":\n").endswith("assistant")


def test_the_flags(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    renamed = [m | {"role": m["role"].replace("assistant", "bot")} for m in MESSAGES]
    (tmp_path / "a.jsonl").write_text(json.dumps({"messages": renamed}))
    usual = "encode", "a.jsonl", "-o", "out", "--chat", "-t", support.HUB["smollm2"]
    assert run(*usual, "--roles", "bot=assistant", "--train-on", "last").exit_code == 0
    assert learned(pq.read_table("out")) == ["d" + END]
    for other in ["--roles", "bot=assistant"], ["--train-on", "last"]:
        assert "begun differently" in run(*usual, *other).stderr


def test_show_marks_what_is_learned():
    view, expected = smollm().show(MESSAGES), smollm().encode_chat([MESSAGES]).to_pylist()[0]
    assert view.ids == expected["input_ids"]
    assert view.table["learned"].to_pylist() == [label >= 0 for label in expected["labels"]]
    assert view.to_text().count("*") == 4 + 1 and "at-masked" in view.to_html()
