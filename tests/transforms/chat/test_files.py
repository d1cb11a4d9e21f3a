"""`arrowtok encode` with conversations and completions, from end to end."""

import datetime
import json
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrowtok.transforms.chat import options
from tests import support
from tests.cli.running import run, written
from tests.transforms.chat.chatting import (
    ALL_ROWS,
    CHATML,
    END,
    call,
    chat,
    smollm,
    texts,
    trained_on,
)

TEMPLATE = "{{ tools | tojson }}{{ mood }}" + CHATML
NEW = ["input_ids", "labels"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lines(rows):
    Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "in.jsonl"


def structs(rows):
    pq.write_table(pa.Table.from_struct_array(pa.array(rows)), "in.parquet")
    return "in.parquet"


def encode(*arguments, output="out.parquet"):
    return run("encode", "-t", support.HUB["smollm2"], "-j", 1, "-o", output, *arguments)


@pytest.mark.parametrize("store", [lines, structs])
def test_files_give_what_python_gives(store):
    if store is structs and pa.array([{"b": 0, "a": 0}]).type[0].name == "a":
        pytest.skip("this release of PyArrow sorts the keys of structs")
    Path("chat.jinja").write_text(TEMPLATE)
    flags = "--chat", "--chat-template", "chat.jinja", "--chat-template-kwargs", "mood=glad"
    table = written(encode(store(ALL_ROWS), *flags))
    columns = {name: [row.get(name) for row in ALL_ROWS] for name in ("messages", "tools")}
    keywords = {"chat_template": TEMPLATE, "chat_template_kwargs": {"mood": "glad"}}
    assert table.column_names == ["id", *NEW]
    assert table.select(NEW).to_pylist() == smollm().encode_chat(columns, **keywords).to_pylist()


def test_arguments_in_json_lines_stay_as_written():
    given = [{"on": "2024-01-01", "n": 1}, {"n": 1.5, "on": None}]
    rows = [{"messages": [*chat("a"), call(arguments, content="")]} for arguments in given]
    table = written(encode(lines(rows), "--chat", "--chat-template", CHATML))
    assert [json.dumps(a) in text for a, text in zip(given, texts(table), strict=True)] == [
        True
    ] * 2


def test_tools_that_first_appear_late_reach_the_prompt_as_written():
    rows = [{"messages": chat("a" * 200, "b")} for _ in range(1000)]
    rows += [
        {"messages": chat("a", "b"), "tools": [t]} for t in ({"x": 1, "y": 2}, {"y": 0.5, "x": 1})
    ]
    flags = "--chat", "--chat-template", TEMPLATE, "--scan-bytes", 1000
    table = written(encode(lines(rows), *flags))[-2:]
    assert [t.split("<")[0] for t in texts(table)] == [json.dumps(r["tools"]) for r in rows[-2:]]


@pytest.mark.parametrize("store", [lines, structs])
@pytest.mark.parametrize("sides", [("a", " b"), (chat("a"), chat("a", " b")[1:])])
def test_prompts_and_completions(store, sides):
    file = store([dict(zip("pc", sides, strict=True))])
    table = written(encode(file, "--prompt-column", "p", "--completion-column", "c"))
    assert trained_on(table) == [" b" + END]
    assert ("assistant" in texts(table)[0]) == isinstance(sides[0], list)


def test_bad_rows_and_rows_with_nothing_to_train_on_are_reported():
    file = lines({"messages": messages} for messages in (chat("a", "b"), chat("a"), [{"a": 1}]))
    assert "line 3: a message has no role" in encode(file, "--chat").stderr
    result = encode(file, "--chat", "--on-error", "skip", "--unlabeled", "drop", "--json")
    assert len(written(result)) == 1
    assert json.loads(result.stdout)["counts"]["rows_without_labels"] == 1


def test_a_resumed_run_keeps_its_date_and_refuses_another_template(monkeypatch):
    dated = "{{ strftime_now('%F') }}" + CHATML
    arguments = lines(ALL_ROWS[:8]), "--chat", "--chat-template"
    assert encode(*arguments, dated, output="out").exit_code == 0
    (shard,) = Path("out").glob("*.parquet")
    before = pq.read_table(shard)
    shard.unlink()

    class Later(datetime.date):
        today = staticmethod(lambda: datetime.date(2999, 1, 1))

    monkeypatch.setattr(options, "datetime", SimpleNamespace(date=Later))
    assert written(encode(*arguments, dated, output="out"), shard) == before
    assert "chat_template" in encode(*arguments, "x" + dated, output="out").stderr
