import csv
import io
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arrowtok.errors import InputError
from tests.io.formats.reading import read


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.text('a,;\t"\r\n\\ é\ufeff\0', max_size=6), st.just("1")), max_size=6),
    st.sampled_from(",;\t|"),
)
def test_whatever_python_writes_is_read_back(rows, delimiter):
    csv.writer(sink := io.StringIO(), delimiter=delimiter).writerows([("text", "n"), *rows])
    with TemporaryDirectory() as folder:
        (path := Path(folder, "a.csv")).write_bytes(sink.getvalue().encode())
        assert read(path, encoding="utf-8").texts == [text for text, _ in rows]


def test_bad_rows_are_named_by_their_lines(saved, small_blocks):
    block = '1,"two\nlines"\n2,too,many\n3\n4,"stray" quote\n5,a 5" pipe\n'
    result = read(saved("a.csv", "id,text\n" + block * 5 + '6,"unclosed\n7,last'), task_bytes=70)
    assert result.texts == ["two\nlines", 'a 5" pipe'] * 5 + ["last"]
    assert result.bad_lines == [n + 6 * i for i in range(5) for n in (4, 5, 6)] + [32]
    assert "2 fields divided by ',', but this row has 3" in result.rejected[0][1].problem
    assert "quoting=False" in result.rejected[2][1].problem


def test_quotes_may_be_ordinary(saved):
    saved("a.tsv", 'id\ttext\n1\t"Hi," she said\n2\t"open\n')
    assert read("a.tsv", quoting=False).texts == ['"Hi," she said', '"open']


SWALLOWING = [
    'id\ttext\n1\t"I came.\n2\tI saw.\n3\tI left."\n',
    'id\ttext\r\nx\t"a\r\ny\tb"',
    'text\tid\n"a\t1\nb"\t2\n',
    'id\ttext\tn\nx\t"a\t1\ny\t5"\t2\n',
    'id\ttext\n1\t"a\n\n2\tb\n3\tc"\n',
    'id\ttext\n\t"a\n\tb"\n',
    'id\ttext\n1\t"a\nb\n3\tc"',
    'id\ttext\t\n1\t"a\t\n2\tb\t\n3\tc"\t\n',
    'id|text\nx|"a\ny|b\nz|c"\n',
    'id,text\nLJ08,"a\nLJ09,b\nLJ10,c"\n',
    'text\n"a\nb"\n',
]


@pytest.mark.parametrize("content", SWALLOWING)
def test_a_quote_that_may_have_swallowed_rows(content, saved):
    with pytest.raises(InputError, match=r"line 2: .*quoting=False.*quoting=True"):
        read(saved("a.tsv", content))
    assert len(read("a.tsv", quoting=True).table) == 1
    assert len(read("a.tsv", quoting=False).table) > 1


def test_swallowed_rows_are_not_skipped_as_one_bad_row(saved):
    with pytest.raises(InputError, match=r"line 2: .*quoting=False"):
        read(saved("a.tsv", 'title\ttext\n"a\tb\nc\td\ne\tf"\n'))


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("names", [("id", "text"), ("text", "id"), ("id", "text", "n")])
def test_quoted_lines_that_are_not_rows(delimiter, names, saved):
    texts = [
        "Dear Ann,\nyes, gladly; soon.\n\nBob",
        'def f():\n\tx = "a"\n\treturn x',
        "A table:\n| a | b |\n| 1 | 2 |",
        "One\nof these\nlines has\na\ttab",
        "1,000\n2,000",
        "<output>\n   1\timport os\n   2\timport re",
        "// h\n#define A\t1\n#define B\t2\n#define C\t3\n#endif",
    ]
    writer = csv.DictWriter(sink := io.StringIO(), names, delimiter=delimiter)
    writer.writeheader()
    writer.writerows({"id": f"row{n}", "text": text} for n, text in enumerate(texts))
    assert read(saved("a.csv", sink.getvalue())).texts == texts


def test_a_quoted_header_settles_what_quotes_mean(saved):
    assert read(saved("a.tsv", '"id"\t"text"\n1\t"a\n2\tb"\n')).texts == ["a\n2\tb"]


def test_a_row_whose_only_text_is_quotes(saved):
    assert read(saved("a.csv", 'id,text\n,""""\n"",""\n"",""""""\n')).texts == ['"', '""']
    assert read(saved("a.tsv", 'id\ttext\n\t"\n\t""\n'), quoting=False).texts == ['"', '""']


def test_a_header_among_the_rows_of_one_column(saved):
    result = read(saved("a.csv", "text\na\ntext\nb\n"))
    assert result.texts == ["a", "b"] and "header_line=1" in result.rejected[0][1].problem
    assert read("a.csv", header_line=1).texts == ["a", "text", "b"]


def test_the_header_in_another_order_is_more_than_a_bad_row(saved):
    with pytest.raises(InputError, match=r"line 3: .* another order"):
        read(saved("a.csv", "id,text\n1,a\ntext,id\nb,2\n"))


@pytest.mark.parametrize("content", ["", "\n\n", "id,text", "id,text\r\n"])
def test_no_rows(content, saved):
    assert read(saved("a.csv", content)).rows == []
