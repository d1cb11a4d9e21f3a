import csv
import io
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arrowtok.errors import InputError
from tests.formats.reading import read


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


def test_commas_are_text_in_a_file_of_one_column(saved):
    assert read(saved("a.csv", 'text\na, b\n"c\nd"\n""\ne;f')).texts == ["a, b", "c\nd", "", "e;f"]


def test_a_row_of_data_is_never_taken_for_the_header(saved):
    with pytest.raises(InputError, match=r"no column 'text'.*'id', 'type', 'body'.*header_line="):
        read(saved("a.csv", "id,type,body\n1,image,a\n2,text,b\n"))


def test_a_title_that_could_be_the_header(saved):
    with pytest.raises(InputError, match=r"line 1 or line 2.*header_line="):
        read(saved("a.csv", "Text\nid,text\n1,a\n"))
    assert read("a.csv", header_line=2).rows == [{"id": "1", "text": "a"}]


def test_columns_may_be_named(saved):
    assert read(saved("a.csv", "1;a\n2;b\n"), column_names=("id", "text")).texts == ["a", "b"]
    with pytest.raises(InputError, match="column_names= and header_line=1"):
        read(saved("b.csv", "text,text \na,b\n"))
    assert read("b.csv", column_names=("old", "text"), header_line=1).texts == ["b"]


def test_an_unnamed_column_is_kept(saved):
    assert read(saved("a.csv", ",text\n0,\n")).rows == [{"column_1": "0", "text": ""}]


def test_two_columns_that_match(saved):
    with pytest.raises(InputError, match="column='Text' or column='TEXT'"):
        read(saved("a.csv", "Text,TEXT\na,b\n"))
    assert read("a.csv", column="TEXT").rows == [{"Text": "a", "TEXT": "b"}]


@pytest.mark.parametrize("content", ["", "\n\n", "id,text", "id,text\r\n"])
def test_no_rows(content, saved):
    assert read(saved("a.csv", content)).rows == []


def test_a_space_after_every_delimiter(saved):
    saved("a.csv", 'id, text\n1, "a, b"\n2,  c\n3, \n')
    assert read("a.csv").texts == ["a, b", " c", ""]
    assert read("a.csv", delimiter=",").texts == ["  c", " "]
    assert read(saved("b.csv", "id, text\n1, a\n2,b\n")).texts == [" a", "b"]


def test_a_header_that_cannot_be_parsed_is_not_an_empty_file(saved):
    with pytest.raises(InputError, match="no header"):
        read(saved("a.csv", "\nid,text\r1,a\n"))


def test_delimiters_that_end_every_line(saved):
    result = read(saved("a.csv", "id,text,,\n" + "1,a,,\n" * 40 + "2,b,,late\n"))
    assert result.rows == [{"id": "1", "text": "a"}] * 40 and result.bad_lines == [42]


def test_a_quoted_field_needs_no_space_after_its_delimiter(saved):
    assert read(saved("a.csv", 'id, text\n1,"a, b"\n2, c\n')).texts == ["a, b", "c"]
    assert read(saved("b.csv", '"id","text"\n1,"a, b"\n2, c\n')).texts == ["a, b", " c"]
