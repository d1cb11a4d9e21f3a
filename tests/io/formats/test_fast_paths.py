"""Each fast path gives what the general reader gives, for valid and for broken files."""

import itertools
import json
import random
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from arrowtok.errors import ArrowtokError
from arrowtok.io.filesystem import text_stream
from arrowtok.io.formats import column_selection, csv, framing, json_values
from arrowtok.io.formats.list_items import flatten_lists
from arrowtok.io.inputs import small_files
from arrowtok.io.tasks import FileRange
from arrowtok.kernels.arrays import as_bytes
from arrowtok.kernels.io.json_syntax import count_objects
from arrowtok.kernels.io.scanning import find_plain_rows
from tests.io.formats.reading import opened, read

BITS = [
    "a",
    "word " * 20,
    "é",
    "漢",
    "🙂",
    '"',
    "\\",
    "\n",
    "\r\n",
    "\t",
    "\0",
    "/",
    "text",
    ":",
    "}",
]
FAULTS = [
    b'"',
    b"\\",
    b"\\ud83d",
    b"\\udc00",
    b"\\u12",
    b"\n",
    b"\r",
    b"\xff",
    b"{",
    b"}",
    b",",
    b"\1",
]


def text(choose):
    return "".join(choose.choices(BITS, k=choose.randrange(6)))


def json_line(choose):
    fields = [("text", text(choose)), ("id", choose.randrange(9)), ("note", text(choose))]
    fields.append(("meta", {"text": text(choose), "tags": ["text", text(choose)]}))
    choose.shuffle(fields)
    separators = choose.choice([(",", ":"), (", ", ": "), (" ,\t", " : ")])
    return json.dumps(dict(fields), ensure_ascii=choose.random() < 0.5, separators=separators)


def csv_line(choose):
    cells = ("", " ", "x", "é y", 'a"b', '"' + text(choose).replace('"', '""') + '"', '""')
    return ",".join(choose.choices(cells, k=2)) + choose.choice(["", "\r"])


def broken(choose, content):
    for _ in range(choose.choice([0, 0, 1, 2])):
        at = choose.randrange(len(content) + 1)
        content = content[:at] + choose.choice([b"", *FAULTS]) + content[at + choose.randrange(2) :]
    return content


def outcome(*names, **options):
    try:
        table, places, rejected = read(*names, **options)
    except ArrowtokError as error:
        return str(error)
    return table.schema, table.to_pylist(), places, rejected


def counted(monkeypatch, module, name, is_success):
    successes, function = [], getattr(module, name)

    def count(*arguments):
        successes.append(is_success(result := function(*arguments)))
        return result

    monkeypatch.setattr(module, name, count)
    return successes


@pytest.mark.parametrize("passthrough", [True, False])
def test_the_json_kernel(passthrough, saved, monkeypatch):
    choose, taken = random.Random(0), counted(monkeypatch, json_values, "extract_field", (0).__le__)
    for _ in range(250):
        lines = [json_line(choose) for _ in range(10)]
        lines[5] = choose.choice(
            [lines[5]] * 20 + ['{"text":null}', '{"text":"a","text":"b"}', "{}"]
        )
        saved("a.jsonl", broken(choose, "\n".join(lines).encode()))
        monkeypatch.setattr(json_values, "MIN_KERNEL_BYTES", 1 << 30)
        general = outcome("a.jsonl", passthrough=passthrough)
        monkeypatch.setattr(json_values, "MIN_KERNEL_BYTES", 0)
        assert outcome("a.jsonl", passthrough=passthrough) == general, Path("a.jsonl").read_bytes()
    assert 50 < sum(taken) < len(taken)


@pytest.mark.parametrize(
    "line",
    [
        '{"text":"a","text":5}',
        '{"text":5,"text":"a"}',
        '{"te\\u0078t":"a"}',
        '{"text":"a","te\\u0078t":"b"}',
        '{"text":"a","n":NaN}',
        '{"text":"a","n":01}',
        '{"text":"a",}',
        '{"text":"a","n":' + "[" * 70 + "]" * 70 + "}",
    ],
)
def test_unusual_rows_when_only_the_text_is_read(line, saved, monkeypatch):
    saved("a.jsonl", '{"text":"x"}\n' * 10 + line)
    general = outcome("a.jsonl", passthrough=False)
    monkeypatch.setattr(json_values, "MIN_KERNEL_BYTES", 0)
    assert outcome("a.jsonl", passthrough=False) == general


def test_the_syntax_kernel_takes_what_a_parser_takes():
    def value(depth):
        scalars = [0, -12, 0.5, -1e-7, 1e22, True, False, None, "", 'a"\\']
        items = [value(depth + 1) for _ in range(choose.randrange(3) if depth < 3 else 0)]
        return choose.choice(
            [items, {str(n): v for n, v in enumerate(items)}, choose.choice(scalars)]
        )

    choose, taken = random.Random(2), 0
    for _ in range(5000):
        row = json.dumps(
            {"a": value(0), "b": value(0)}, separators=choose.choice([",:", (" ,", " : ")])
        )
        at = choose.randrange(len(row) + 1)
        row = row[:at] + choose.choice(["", *'{}[],:"-+.0e1 tn']) + row[at + choose.randrange(2) :]
        try:  # without the escapes that `extract_field` would have refused
            is_valid = isinstance(json.loads(row), dict)
        except json.JSONDecodeError as error:
            if "escape" in error.msg:
                continue
            is_valid = False
        assert (count_objects(as_bytes(row.encode())) == 1) == is_valid, row
        taken += is_valid
    assert 500 < taken < 4000


@pytest.mark.parametrize(
    ("opening", "pattern"), [(b"", rb"\n|\r(?=[^\r\n])"), (b"{", rb"\n|\r(?=\{)")]
)
def test_lines_end_where_a_pattern_says(opening, pattern):
    choose = random.Random(3)
    for size in range(200):
        data = bytes(choose.choices(b"\r\n{a\0", k=size))
        ends = [match.end() for match in re.finditer(pattern, data)]
        for is_last in False, True:
            bounds = framing.LineFramer(opening).find_records(data, is_last)
            assert bounds.stops.tolist() == ends + [size] * is_last
            assert bounds.breaks == data.count(b"\n")


def test_a_task_reads_little_beyond_its_end(saved, monkeypatch):
    monkeypatch.setattr(text_stream, "BLOCK_BYTES", 64_000)
    corpus = opened(saved("a.txt", "some words\n" * 30_000))
    chunks = corpus._chunks(FileRange(0, 0, 0, 0, 70_000))
    assert next(chunk.stop for chunk in chunks if chunk.stop >= 70_000) <= 71_000


def test_lists_and_strings_are_converted_as_arrow_would():
    lists = pa.array([[1, 2], [], [3], None, [4, 5]])
    strings = pa.array(["a", "", None, "é", "bc"], pa.large_string())
    for start, stop in itertools.combinations_with_replacement(range(6), 2):
        column = pa.chunked_array([lists[start:stop]])
        assert flatten_lists(column).tolist() == pc.list_flatten(column).to_pylist()
        some = strings[start:stop]
        assert column_selection._cast(some, pa.string()).equals(some.cast(pa.string()))


@pytest.mark.parametrize("quoting", [True, False])
def test_the_csv_kernel(quoting, saved, small_blocks, monkeypatch):
    choose = random.Random(1)
    monkeypatch.setattr(csv, "REGEX_ROWS", 1)
    for _ in range(150):
        rows = "\n".join(csv_line(choose) for _ in range(20)).encode()
        saved("a.csv", b"id,text\n" + broken(choose, rows))
        monkeypatch.setattr(csv, "find_plain_rows", lambda *given: 0)
        general = outcome("a.csv", quoting=quoting)
        monkeypatch.setattr(csv, "find_plain_rows", find_plain_rows)
        assert outcome("a.csv", quoting=quoting) == general, Path("a.csv").read_bytes()


def test_the_csv_kernel_takes_plain_rows():
    rows, stops = b'1,a\n"2","b,""\n"\r\n,c\n,\n3,d\n', np.zeros(9, np.int64)
    assert find_plain_rows(as_bytes(rows), 0, ord(","), True, 2, stops) == 3
    assert stops[:3].tolist() == [4, 17, 20]


def test_marks_are_found_as_split_finds_them():
    choose = random.Random(2)
    for _ in range(500):
        data, mark = (bytes(choose.choices(b"a\0b", k=choose.randint(1, n))) for n in (300, 4))
        places = np.cumsum([len(part) + len(mark) for part in data.split(mark)[:-1]]) - len(mark)
        assert framing.find_all(mark, data).tolist() == places.tolist()


SMALL_FILES = {
    "lines": (".jsonl", {}, lambda choose: "\n".join(json_line(choose) for _ in range(2))),
    "objects": (".json", {}, lambda choose: json.dumps(json.loads(json_line(choose)), indent=1)),
    "other keys": (
        ".jsonl",
        {},
        lambda choose: json.dumps(
            {
                choose.choice(["text"] * 9 + ["Text", "x"]): "a",
                "n": choose.choice([1, 1, 1.5, None, "s"]),
            }
        ),
    ),
    "text": (".txt", {}, lambda choose: "a" + text(choose)),
    "files": (".txt", {"document_per": "file"}, lambda choose: text(choose) + "a"),
    "paragraphs": (".md", {"document_per": "paragraph"}, lambda choose: f"{text(choose)}\n\n b"),
    "separated": (".txt", {"separator": "/"}, lambda choose: f"{text(choose)}/b"),
}


@pytest.mark.parametrize("kind", SMALL_FILES)
def test_small_files_together(kind, saved, monkeypatch):
    (ending, options, content), choose = SMALL_FILES[kind], random.Random(3)
    joined = counted(monkeypatch, small_files, "read_together", bool)
    for _ in range(60):
        files = [content(choose).encode() for _ in range(5)]
        files[3] = choose.choice([b""] * 9 + [b"\xef\xbb\xbf"]) + broken(choose, files[3])
        files[1] = choose.choice([files[1]] * 9 + [b"", pa.compress(files[1], "gzip", True)])
        names = [saved(f"{number}{ending}", file) for number, file in enumerate(files)]
        quick = outcome(*names, **options)
        with monkeypatch.context() as patch:
            patch.setattr(small_files, "format_of", lambda *given: None)
            assert quick == outcome(*names, **options), files
    assert sum(joined) > 5


def test_small_files_that_spell_a_key_otherwise_keep_its_values(saved):
    names = [
        saved(f"{n}.jsonl", f'{{"text":"a","{key}":{n}}}') for n, key in enumerate(["URL", "url"])
    ]
    assert read(*names).table["URL"].to_pylist() == [0, 1]


def test_a_small_file_without_text_is_refused_wherever_it_stands(saved):
    names = [saved("a.jsonl", '{"text":"a"}'), saved("b.jsonl", '{"text":5}')]
    assert "does not hold text" in outcome(*names) == outcome(*names[::-1])


def test_a_batch_does_not_hold_the_columns_that_are_left_out(saved):
    saved("a.jsonl", (json.dumps({"text": "a cat", "image": "x" * 100_000}) + "\n") * 400)
    corpus = opened("a.jsonl", removed=["image"])
    list(corpus.batches())  # compiles
    tracemalloc.start()
    try:
        [batch] = corpus.batches()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < corpus.size / 10 and batch.place(399).line == 400
