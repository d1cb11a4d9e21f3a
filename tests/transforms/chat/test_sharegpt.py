"""Conversations in ShareGPT's form."""

import json

import datasets
import pyarrow.parquet as pq

import arrowtok
from tests.transforms.chat.chatting import (
    CHATML,
    call,
    chat,
    smollm,
)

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
    standard = [
        MESSAGES[1],
        call({"x": 1}, content=""),
        {"role": "tool", "content": "r"},
        MESSAGES[2],
    ]
    found, expected = smollm().encode_chat([shared, standard], chat_template=CHATML).to_pylist()
    assert found == expected
