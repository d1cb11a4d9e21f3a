"""However a conversation is stored, the template sees the same."""

import json

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from arrowtok import ArrowtokError
from tests.transforms.chat.chatting import (
    ALL_ROWS,
    CHATML,
    DUMPING,
    END,
    call,
    chat,
    smollm,
    texts,
    trained_on,
)

PLAIN = {name: [row.get(name) for row in ALL_ROWS] for name in ("messages", "tools")}


def dumped(data, **options):
    return texts(smollm().encode_chat(data, chat_template=DUMPING, append_eos=False, **options))


def as_json(rows):
    return [None if row is None else json.dumps(row) for row in rows]


def with_json_feature():
    if not hasattr(datasets, "Json"):
        pytest.skip("this release of datasets has no Json feature")
    features = datasets.Features({name: datasets.List(datasets.Json()) for name in PLAIN})
    return datasets.Dataset.from_dict(PLAIN, features).data.table


STORED = {
    "python": lambda: PLAIN,
    "structs": lambda: pa.table(PLAIN),
    "chunks": lambda: pa.concat_tables([pa.table(PLAIN)[:3], pa.table(PLAIN)[3:]]),
    "python from structs": lambda: pa.table(PLAIN).to_pydict(),
    "pandas": lambda: pa.table(PLAIN).to_pandas(types_mapper=pd.ArrowDtype),
    "json": lambda: pa.table({name: as_json(rows) for name, rows in PLAIN.items()}),
    "json from structs": lambda: {
        n: as_json(rows) for n, rows in pa.table(PLAIN).to_pydict().items()
    },
    "json of each message": lambda: pa.table(
        {n: [r and as_json(r) for r in rows] for n, rows in PLAIN.items()}
    ),
    "json feature": with_json_feature,
}


@pytest.mark.parametrize("form", STORED)
def test_no_null_key_reaches_the_template(form):
    expected = [(row.get("tools"), row["messages"]) for row in ALL_ROWS]
    decoder = json.JSONDecoder()
    for text, (tools, messages) in zip(dumped(STORED[form]()), expected, strict=True):
        seen_tools, end = decoder.raw_decode(text)
        assert (seen_tools, json.loads(text[end:-1])) == (tools, messages)


def test_python_and_json_keep_order_types_and_meant_nulls():
    rows = [
        [*chat("a"), call(arguments)] for arguments in ({"b": 1, "a": None}, {"a": 1.5, "b": "x"})
    ]
    expected = [f"null{json.dumps(row)}." for row in rows]
    assert dumped(rows) == dumped(as_json(rows)) == expected


def test_maps_large_lists_and_dictionaries():
    role = pa.dictionary(pa.int8(), pa.string())
    kind = pa.struct(
        {"role": role, "content": pa.large_string(), "x": pa.map_(pa.string(), pa.int8())}
    )
    column = pa.array([[{"role": "user", "content": "a", "x": [("k", 1)]}]], pa.large_list(kind))
    assert dumped(column) == ['null[{"role": "user", "content": "a", "x": {"k": 1}}].']


@pytest.mark.parametrize(
    "writing",
    ["'' + m.content", "m.content", "m.content if m.content is string else m.content | tojson"],
)
def test_parts_are_joined_for_a_template_that_takes_only_text(writing):
    def encoded(messages):
        return smollm().encode_chat([messages], chat_template=CHATML.replace("m.content", writing))

    parts = [{"type": "text", "text": "b", "image": None}, {"type": "text", "text": "c"}]
    assert encoded(chat("a", parts)) == encoded(chat("a", "bc"))
    with pytest.raises(ArrowtokError, match="takes only text"):
        encoded(chat([{"type": "image"}], "b"))


@pytest.mark.parametrize(
    ("role", "writing"),
    [("system", "'' + m.content"), ("tool", "'' + m.content"), ("tool", "m.content")],
)
def test_parts_are_joined_for_a_role_that_takes_only_text(role, writing):
    template = CHATML.replace(
        "m.content",
        f"({writing}) if m.content is string or m.role == '{role}' "
        "else m.content | map(attribute='text') | join('+')",
    )
    parts = [{"type": "text", "text": text} for text in "ab"]
    messages = [{"role": role, "content": parts}, *chat(parts, "c")]
    [text] = texts(smollm().encode_chat([messages], chat_template=template))
    assert f"{role}\nab{END}" in text and f"user\na+b{END}" in text


TEXT = '{"x": "é", "n": [1.0, null, true]}'
OBJECT = json.loads(TEXT)
WRITINGS = [
    "'' + A",
    "A",
    "A | tojson",
    "dict(A.items()) | tojson",
    "A if A is string else A | tojson",
    "'foreign ' + A if A is string else A | tojson",
]


def written(writing, arguments):
    writing = writing.replace("A", "call.function.arguments")
    template = CHATML.replace("call.function | tojson", "call.function.name }}{{ " + writing)
    template = template.replace("m.content", "'' + m.content")
    rows = [[*chat("a"), call(arguments, content=None)]]
    return trained_on(smollm().encode_chat(rows, chat_template=template))


@pytest.mark.parametrize("writing", WRITINGS)
def test_arguments_come_out_alike_however_they_are_stored(writing):
    for stored in OBJECT, TEXT, json.dumps(OBJECT, indent=1), json.dumps(TEXT):
        assert written(writing, stored) == ["f" + TEXT + END]
    for stored in {}, "{}", "", None, "null":
        assert written(writing, stored) == ["f{}" + END]


@pytest.mark.parametrize("writing", WRITINGS[:3])
@pytest.mark.parametrize("arguments", ["{'a':1}", '{"a": 1', '"a"', "[1]", [1], 0])
def test_arguments_that_are_no_object_make_a_bad_row(writing, arguments):
    with pytest.raises(ArrowtokError, match=r"row 0: .*not a JSON object"):
        written(writing, arguments)


@pytest.mark.parametrize("content", [None, "", "\n"])
def test_calls_are_kept_by_a_template_that_writes_them_only_for_null_content(content):
    template = CHATML.replace("m.content", "'' + m.content if m.content is not none").replace(
        "in m.tool_calls", "in m.tool_calls if m.content is none"
    )
    rows = [[*chat("a"), call(OBJECT, content=content)]]
    assert TEXT in trained_on(smollm().encode_chat(rows, chat_template=template))[0]


def test_an_empty_list_of_calls_is_no_call():
    template = CHATML.replace("m.content", "m.content if 'tool_calls' not in m")
    rows = [[message | {"tool_calls": []} for message in chat("a", "b")]]
    assert trained_on(smollm().encode_chat(rows, chat_template=template)) == ["b" + END]


def test_no_null_key_reaches_the_template_in_tools_that_all_rows_share():
    [text] = dumped([chat("a")], tools=[{"a": None, "default": None}])
    assert text.startswith('[{"default": null}]')


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([], "has no messages"),
        ([{"speaker": "human", "content": "a"}], "has no role"),
        ([None], "list of objects"),
        ("Hello", "must be a list or its JSON"),
        ({"role": "user", "content": "a"}, "one message"),
        (chat("a", object()), "not plain data"),
        (chat("a", "\ud800"), "not plain data"),
        (chat("a", 3), "template rejects"),
    ],
)
def test_a_bad_row_is_named(row, message):
    with pytest.raises(ArrowtokError, match=f"row 2: .*{message}"):
        smollm().encode_chat([chat("a", "b"), None, row])


def test_a_value_without_a_form_in_text_is_named():
    kind = pa.list_(pa.struct({"role": pa.string(), "content": pa.string(), "on": pa.date32()}))
    column = pa.array([chat("a", "b"), [{"role": "user", "on": 1}]], kind)
    with pytest.raises(ArrowtokError, match=r"row 1: .*date32"):
        smollm().encode_chat(column)


@pytest.mark.parametrize("damaged", ["text", "text offsets", "list offsets"])
def test_corrupt_data_is_refused_in_the_rows_that_hold_it(damaged):
    text, text_offsets = bytearray(b"ab" * 8), np.arange(17, dtype=np.int32)
    offsets = np.arange(0, 17, 2, dtype=np.int32)
    buffers = [None, pa.py_buffer(text_offsets), pa.py_buffer(text)]
    fields = [pa.array(["user", "assistant"] * 8), pa.Array.from_buffers(pa.string(), 16, buffers)]
    rows = pa.ListArray.from_arrays(
        offsets, pa.StructArray.from_arrays(fields, ["role", "content"])
    )
    if damaged == "text":
        text[11] = 0xFF
    elif damaged == "text offsets":
        text_offsets[11] = 1 << 30
    else:
        offsets[6] = 1 << 30
    assert len(smollm().encode_chat(rows[:5])) == 5
    with pytest.raises(ArrowtokError, match="row 3: the Arrow data is corrupt"):
        smollm().encode_chat(rows[2:])
