"""Which messages are trained on: `train_on`, and the switches on each message."""

import json
import random
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrowtok.core.vocabulary import Vocabulary
from arrowtok.kernels.tokens import labels
from tests import support
from tests.cli.running import run
from tests.transforms.chat.chatting import (
    CHATML,
    END,
    PROMPT,
    SUM,
    TAGGED,
    chat,
    encoded,
    smollm,
    texts,
    trained_on,
)
from tests.transforms.chat.test_turns import STYLES

MESSAGES = chat("a", "b", "c", "d", system="s")


@pytest.mark.parametrize("template", [CHATML, TAGGED, STYLES["accumulating"]])
def test_what_is_trained_on(template):
    def encoded(messages=MESSAGES, **options):
        return smollm().encode_chat([messages], chat_template=template, **options)

    assert [run.strip() for run in trained_on(encoded(train_on="last"))] == ["d" + END]
    everything = encoded(train_on="all", padding="max_length", max_length=99, pad_token=0)
    assert trained_on(everything) == texts(encoded())
    prompt = encoded(MESSAGES[:-1], add_generation_prompt=True, unlabeled="error")
    assert [run.strip() for run in trained_on(prompt)] == ["b" + END]
    assert template == TAGGED or texts(prompt)[0].rstrip(":\n").endswith("assistant")


def test_the_flags(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    renamed = [m | {"role": m["role"].replace("assistant", "bot")} for m in MESSAGES]
    (tmp_path / "a.jsonl").write_text(json.dumps({"messages": renamed}))
    command = "encode", "a.jsonl", "-o", "out", "--chat", "-t", support.HUB["smollm2"]
    assert run(*command, "--roles", "bot=assistant", "--train-on", "last").exit_code == 0
    assert trained_on(pq.read_table("out")) == ["d" + END]
    for flags, changed in (
        (["--roles", "bot=assistant"], "train.on"),
        (["--train-on", "last"], "roles"),
    ):
        refused = run(*command, *flags)
        assert refused.exit_code == 2 and re.search(changed, refused.stderr)


def test_show_marks_what_is_trained_on():
    view, expected = smollm().show(MESSAGES), smollm().encode_chat([MESSAGES]).to_pylist()[0]
    assert view.ids == expected["input_ids"]
    assert view.table["learned"].to_pylist() == [label >= 0 for label in expected["labels"]]
    assert view.to_text().count("*") == 4 + 1 and "at-masked" in view.to_html()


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
    assert [text.strip() for text in trained_on(encoded(messages, template))] == [
        "Five." + END,
        "Seven." + END,
    ]


@pytest.mark.parametrize("template", [CHATML, TAGGED])
@pytest.mark.parametrize("index", range(5))
def test_any_message_can_be_switched_off_when_all_is_trained_on(index, template, counts_of):
    messages = chat("Mark", "Mark", "é x", "Six", system="Mark")
    messages[index] |= {"weight": 0}
    table = encoded(messages, template, train_on="all")
    before, *after = trained_on(table)
    left_out = texts(table)[0].removeprefix(before).removesuffix("".join(after))
    assert left_out.strip() == messages[index]["content"] + END and before.count(END) == index
    assert counts_of({"messages": messages}, template, train_on="all") == {"turns_switched_off": 1}


def test_the_generation_prompt_is_not_trained_on_when_all_else_is():
    table = encoded(SUM[:1], CHATML, train_on="all", add_generation_prompt=True)
    assert trained_on(table) == texts(encoded(SUM[:1], CHATML))


@pytest.mark.parametrize(
    "template",
    [
        CHATML.replace("{% if add", "<|im_start|>system\nAct.<|im_end|>{% if add"),
        CHATML.replace(PROMPT, PROMPT.replace("assistant", "bot")),
        CHATML.replace("<|im_end|>\n", "<repo_name><|im_start|>system\nAct.<|im_end|>"),
    ],
)
def test_no_header_or_system_text_is_trained_on(template):
    assert trained_on(encoded(SUM * 2, template)) in (["Four." + END] * 2, ["Four.<repo_name>"] * 2)


def test_labels_from_spellings_are_those_from_offsets():
    chance, words = random.Random(0), ["a", " word", "é", "語", "😀", END, "-" * 90, " " * 70]
    rows = ["".join(chance.choices(words, k=chance.randrange(30))) for _ in range(200)]
    starts = [sorted(chance.choices(range(len(row) + 3), k=3)) for row in rows]
    spans = np.array([(a, a + chance.choice([1, 2, 64, 150])) for row in starts for a in row])
    table = smollm().encode_batch(pa.table({"text": rows}), return_offsets_mapping=True)
    lists = pa.array(table["input_ids"].to_pylist(), pa.large_list(pa.int32()))
    offsets = np.array([p for row in table["offset_mapping"].to_pylist() for p in row], np.int32)
    ids, id_offsets = lists.values.to_numpy(), lists.offsets.to_numpy()
    span_offsets, is_aligned = np.arange(0, len(spans) + 1, 3), np.zeros(len(rows), np.uint8)
    expected, found = np.empty_like(ids), np.empty_like(ids)
    every = np.arange(len(rows))
    labels.label_by_offsets(every, offsets, ids, id_offsets, spans, span_offsets, expected)

    text = np.frombuffer("".join(rows).encode(), np.uint8).copy()
    text_offsets = np.cumsum([0, *(len(row.encode()) for row in rows)])
    text[text_offsets[100] - 1] ^= 1
    labels.label_by_token_bytes(
        Vocabulary.of(smollm()._encoder.source).pieces, ids, id_offsets, 0, 0,
        text, text_offsets, spans, span_offsets, found, is_aligned,
    )  # fmt: skip
    assert np.flatnonzero(is_aligned == 0).tolist() == [99]
    assert found.tolist() == expected.tolist()
