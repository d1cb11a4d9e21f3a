import pyarrow as pa
import pytest

import arrowtok
from arrowtok import ArrowtokError
from arrowtok.core.jobs.pool import get_global_pool
from arrowtok.transforms.chat import encoding, rendering
from arrowtok.util.logging import warn_once
from tests import support
from tests.transforms.chat.chatting import END, ROWS, TAGGED, chat, smollm, texts, trained_on

SIDES = {"prompt_column": "prompt", "completion_column": "completion"}
MIXED = [chat("a", "b"), chat("only a question"), None, chat("a " * 60, "late")]


def completed(prompts, completions, tok=None, **options):
    table = pa.table({"prompt": prompts, "completion": completions})
    return (tok or smollm()).encode_batch(table, **SIDES, **options)


def test_ids_are_the_references_for_the_rendered_text():
    table = smollm().encode_chat([row["messages"] for row in ROWS])
    assert table.schema == pa.schema(dict.fromkeys(["input_ids", "labels"], pa.list_(pa.int32())))
    assert texts(table)[0].endswith(
        "Portugal?<|im_end|>\n<|im_start|>assistant\nLisbon.<|im_end|>\n"
    )
    assert table["input_ids"].to_pylist() == support.reference_ids("smollm2", texts(table))
    assert smollm().encode_chat([]).schema == table.schema


def test_rows_with_nothing_to_train_on_are_reported_dropped_or_refused(caplog):
    warn_once.cache_clear()
    table = smollm().encode_chat(MIXED, max_length=50)
    assert "nothing to train on" in caplog.text
    assert table["labels"][2].as_py() is None
    assert table["labels"][3].as_py() == [-100] * 50
    numbered = pa.table({"n": range(4), "messages": MIXED})
    for batch in numbered, numbered.to_batches()[0]:
        kept = smollm().encode_batch(batch, chat=True, max_length=50, unlabeled="drop")
        assert kept["n"].to_pylist() == [0, 2]
    with pytest.raises(ArrowtokError, match=r"row 1: .*nothing to train on.*max_length=50"):
        smollm().encode_chat(MIXED[2:], max_length=50, unlabeled="error")


def test_answers_under_another_role_are_not_left_out_of_the_loss_mask():
    rows = [MIXED[0], [*chat("a"), {"role": "bot", "content": "b"}]]
    with pytest.raises(ArrowtokError, match=r"row 1: .*nothing to train on.*'bot'.*roles="):
        smollm().encode_chat(rows)
    assert trained_on(smollm().encode_chat(rows, roles={"bot": "assistant"}), 1) == ["b" + END]
    assert len(smollm().encode_chat(rows, train_on="all")) == 2


@pytest.mark.parametrize("side", ["left", "right"])
def test_labels_follow_truncation_and_padding(side):
    rows = [MIXED[0], None, MIXED[3]]
    whole = smollm().encode_chat(rows).to_pylist()
    options = {"truncation_side": side, "padding_side": side, "padding": "max_length"}
    shaped = smollm().encode_chat(rows, truncation=True, max_length=48, **options).to_pylist()
    assert set(shaped[1].values()) == {None}
    for before, after in zip(whole[::2], shaped[::2], strict=True):
        before["attention_mask"] = [1] * len(before["labels"])
        for name, fill in {"input_ids": 2, "labels": -100, "attention_mask": 0}.items():
            fills = [fill] * 48
            expected = (
                (fills + before[name])[-48:] if side == "left" else (before[name] + fills)[:48]
            )
            assert after[name] == expected


def test_a_token_on_the_boundary_belongs_to_the_completion():
    table = completed(["The sky is ", "é漢", "", None, "a"], ["blue", "🙂", "all" + END, "b", ""])
    assert [trained_on(table, row) for row in (0, 1, 2, 4)] == [
        [" blue" + END], ["🙂" + END], ["all" + END], [END]
    ]  # fmt: skip
    assert table["labels"][3].as_py() is None
    assert trained_on(completed(["a"], [" b"], append_eos=False)) == [" b"]


@pytest.mark.parametrize("name", ["roberta", "t5-base", "bert-base-uncased", "llama-2", "qwen3"])
def test_completions_are_masked_by_the_references_offsets(name):
    tok = arrowtok.load(support.tokenizer_file(name))
    prompts, completions = ["Cafe\u0301 au ", "Ａ  b", "x"], ["lait, s'il", "c 漢字", " y"]
    table = completed(prompts, completions, tok, append_eos=False)
    for prompt, completion, row in zip(prompts, completions, table.to_pylist(), strict=True):
        expected = support.reference(name).encode(prompt + completion)
        ends = [end for _, end in expected.offsets]
        first = next(index for index, end in enumerate(ends) if end > len(prompt))
        assert row["input_ids"] == expected.ids
        assert row["labels"] == [-100] * first + expected.ids[first:]


def test_the_bos_is_never_doubled():
    tok = arrowtok.load(support.tokenizer_file("roberta"), bos_token="<s>", eos_token="</s>")
    assert texts(completed(["<s>a", "a"], [" b", " b"], tok), tok) == ["<s>a b</s>"] * 2
    table = tok.encode_chat([chat("a", "b")], chat_template="{{ bos_token }}" + TAGGED)
    assert table["input_ids"][0].as_py().count(0) == 1


@pytest.mark.parametrize(("template", "end"), [(None, END), (TAGGED, END + "\n")])
def test_only_the_completion_of_a_conversation_is_trained_on(template, end):
    messages = chat("a", "shot", "c", "d", "e", "f")
    table = completed([messages[:3]], [messages[3:]], chat_template=template)
    assert trained_on(table) == ["d" + end, "f" + end]
    as_text = completed(["[1]"], ["b"], chat=True, chat_template=template)
    assert (
        as_text["labels"]
        == smollm().encode_chat([chat("[1]", "b")], chat_template=template)["labels"]
    )


def test_python_lists_of_messages_are_not_taken_for_text():
    batch = {"prompt": [chat("a")], "completion": [chat("a", "b")[1:]]}
    assert (
        smollm().encode_batch(batch, **SIDES) == smollm().encode_chat([chat("a", "b")]).to_pydict()
    )


def test_each_row_may_have_its_own_variables():
    template = "{{ mood }}{{ documents[0].text }}" + TAGGED
    columns = {"messages": [chat("a", "b")] * 2, "chat_template_kwargs": [None, {"mood": "sad"}]}
    table = smollm().encode_chat(
        columns | {"d": [[{"text": "1"}], None]},
        chat_template=template,
        chat_template_kwargs={"mood": "fun"},
        documents=[{"text": "0"}],
        documents_column="d",
    )
    assert [text[:4] for text in texts(table)] == ["fun1", "sad0"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chat_template": "missing.jinja"}, "not a file, a Jinja template"),
        ({"prompt_column": "p"}, "go together"),
        ({"return_offsets_mapping": True}, "does not apply"),
        ({"split_special_tokens": True}, "template's own"),
        ({"tools": [[{}]]}, "tools_column"),
        ({"unlabeled": "skip"}, "'drop'"),
        ({"template_date": "soon"}, "not a date"),
        ({"enable_thinking": False}, "unknown option"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ArrowtokError, match=message):
        smollm().encode_chat([chat("a", "b")], **options)


def test_batches_keep_their_order_and_row_numbers(monkeypatch):
    rows = [chat(str(n), str(n)) for n in range(40)]
    whole = smollm().encode_chat(rows)
    monkeypatch.setattr(encoding, "BATCH_BYTES", 400)
    assert smollm().encode_chat(rows, n_jobs=1) == whole
    with pytest.raises(ArrowtokError, match="row 40: "):
        smollm().encode_chat([*rows, []], n_jobs=1)


@pytest.mark.slow
def test_processes_give_the_same_and_survive_a_killed_worker(monkeypatch):
    monkeypatch.setattr(encoding, "BATCH_BYTES", 400)
    monkeypatch.setattr(rendering, "worker_count", lambda n_jobs: n_jobs)
    rows = pa.array([chat(str(n), str(n)) for n in range(40)] + [[]])
    expected = smollm().encode_chat(rows[:40], n_jobs=1)
    options = {"n_jobs": 2, "backend": "processes"}
    assert smollm().encode_chat(rows[:40], **options) == expected
    next(iter(get_global_pool()._executor._processes.values())).terminate()
    assert smollm().encode_chat(rows[:40], **options) == expected
    with pytest.raises(ArrowtokError, match="row 40: "):
        smollm().encode_chat(rows, **options)
