import json

import datasets
import pytest

import arrowtok
from tests.transforms.chat.chatting import ALL_ROWS, CHATML, chat, smollm

COLUMNS = {name: [row.get(name) for row in ALL_ROWS] for name in ("id", "messages", "tools")}
OPTIONS = {"chat_template": "{{ tools | tojson }}" + CHATML}
KEYWORDS = {"chat": True, **OPTIONS}
ROUTES = {
    "rows": lambda d, tok: d.map(tok.encode_batch, fn_kwargs=KEYWORDS),
    "batches": lambda d, tok: d.map(
        tok.encode_batch, batched=True, batch_size=3, fn_kwargs=KEYWORDS
    ),
    "function": lambda d, tok: d.map(
        arrowtok.encode_batch, fn_kwargs=KEYWORDS | {"tokenizer": tok}
    ),
    "encode_chat": lambda d, tok: d.map(tok.encode_chat, batched=True, fn_kwargs=OPTIONS),
    "wrapped row": lambda d, tok: d.map(lambda row: tok.encode_batch(row, **KEYWORDS)),
    "wrapped batch": lambda d, tok: d.map(lambda b: tok.encode_chat(b, **OPTIONS), batched=True),
    "input columns": lambda d, tok: d.map(
        tok.encode_chat, input_columns=["messages", "tools"], fn_kwargs=OPTIONS
    ),
    "tokenize": lambda d, tok: arrowtok.tokenize(d, tok, **KEYWORDS),
}


def stored():
    return datasets.Dataset.from_dict(COLUMNS)


def featureless():
    return datasets.IterableDataset.from_generator(lambda: (yield from stored().to_list()))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("make", [stored, lambda: stored().to_iterable_dataset(), featureless])
def test_every_route_gives_the_same_rows(make, route):
    expected = smollm().encode_chat(stored().data.table, **OPTIONS).to_pylist()
    rows = list(ROUTES[route](make(), smollm()))
    assert [{name: row[name] for name in ("input_ids", "labels")} for row in rows] == expected
    assert [row["id"] for row in rows] == COLUMNS["id"]


def test_arrow_format_keeps_the_other_columns():
    mapped = (
        stored().with_format("arrow").map(smollm().encode_chat, batched=True, fn_kwargs=OPTIONS)
    )
    assert mapped.column_names == [*COLUMNS, "input_ids", "labels"]


@pytest.mark.parametrize("rows", [0, len(ALL_ROWS)])
def test_json_lines_as_datasets_loads_them(rows, tmp_path):
    (path := tmp_path / "chat.jsonl").write_text("\n".join(map(json.dumps, ALL_ROWS)))
    dataset = datasets.Dataset.from_json(str(path), cache_dir=tmp_path)
    result = arrowtok.tokenize(dataset.select(range(rows)), smollm(), **KEYWORDS)
    assert result["labels"] == smollm().encode_chat(COLUMNS, **OPTIONS)["labels"][:rows].to_pylist()


def test_dropped_rows_take_their_other_columns_along():
    dataset = datasets.Dataset.from_dict(
        {"n": [0, 1, 2], "messages": [chat("a", "b"), chat("a"), chat("c", "d")]}
    )
    keywords = {"chat": True, "unlabeled": "drop"}
    mapped = dataset.map(smollm().encode_batch, batched=True, batch_size=1, fn_kwargs=keywords)
    assert mapped["n"] == arrowtok.tokenize(dataset, smollm(), **keywords)["n"] == [0, 2]
    with pytest.raises(arrowtok.ArrowtokError, match="row 1: "):
        dataset.map(smollm().encode_chat, fn_kwargs={"unlabeled": "error"})


def test_prompts_and_completions():
    dataset = datasets.Dataset.from_dict({"q": ["a", "b"], "r": [" c", " d"]})
    sides = {"prompt_column": "q", "completion_column": "r"}
    labels = arrowtok.tokenize(dataset, smollm(), **sides)["labels"][:]
    assert labels == dataset.map(smollm().encode_batch, fn_kwargs=sides)["labels"][:]
    assert [row[::2] for row in labels] == [[-100, 2]] * 2


def test_the_template_is_part_of_the_fingerprint(tmp_path):
    file = tmp_path / "template.jinja"
    fingerprints = []
    for template in CHATML, "x" + CHATML, CHATML:
        file.write_text("{{ tools }}" + template)
        fingerprints.append(
            arrowtok.tokenize(stored(), smollm(), chat=True, chat_template=file)._fingerprint
        )
    assert fingerprints[0] == fingerprints[2] != fingerprints[1]
