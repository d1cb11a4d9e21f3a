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


def test_commas_are_text_in_a_file_of_one_column(saved):
    assert read(saved("a.csv", 'text\na, b\n"c\nd"\n""\ne;f')).texts == ["a, b", "c\nd", "", "e;f"]


@pytest.mark.parametrize(
    "content",
    [
        "id,type,body\n1,image,a\n2,text,b\n3,image,c\n",
        "type,content\n\ntext,first\n\nimage,second\n",
        "type,content\n\ntext,first\nimage,second\n",
        "type,content\r\r\ntext,first\r\r\nimage,second\r\r\n",
        "Export\ntype,content\n\ntext,first\nimage,second\n",
        "type,content\n,\ntext,first\nimage,second\n",
        "type,content\ntext,hello,world\nimage,second\n",
        "name,type,\nx,text,a\ny,image,b\n",
        '"type","content"\n"a","text","first"\n"b","image","second"\n',
        ",type\na,text\nb,image\n",
        "id,\n1,text\n5,image\n",
        "type,\ntext,a\ntext,b\n",
        "id,tags\na,x;text\nb,y;z\n",
        'id,body\n1,"a\n\ntext;b\nc;d"\n',
        "word\nthe\ntext\nof\n",
        "word\n\ntext\n\nof\n",
        "sentence\nhello\ntext, and more\n",
    ],
)
def test_a_row_of_data_is_never_taken_for_the_header(content, saved):
    with pytest.raises(InputError, match=r"no column 'text'.*may be data.*header_line=\d"):
        read(saved("a.csv", content))


def test_numbered_rows_with_no_header(saved):
    with pytest.raises(InputError, match=r"line 1 looks like the rows.*column_names="):
        read(saved("a.csv", "1,text,a\n2,image,b\n"))
    assert read("a.csv", header_line=1).texts == ["image"]


@pytest.mark.parametrize(
    "title",
    [
        "Notes\n",
        "Notes\n\n",
        "Notes,,\n,,\n",
        ",Notes,\n",
        "Notes\nExported,2024-01-31\n\n",
        "Notes, March 2024\n",
        "Notes of Monday, March 4, 2024\n\n",
        '"Notes, all of them"\n# by the harbour office\n',
        "Notes\n\nMarch\n\n",
    ],
)
def test_titles_are_skipped(title, saved):
    assert read(saved("a.csv", title + "id,text,n\n1,a,5\n2,b,6\n")).texts == ["a", "b"]


@pytest.mark.parametrize("title", ["Notes\n\n", "sep=,\n", "# Exported: 2024-11-08\n"])
def test_a_title_above_one_column(title, saved):
    assert read(saved("a.csv", title + "text\na\nb\n")).texts == ["a", "b"]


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


@pytest.mark.parametrize(
    "content",
    [
        "Generated,2024-01-01\n\nid,text\n1,a\n",
        "Report\n\nid,text,2024\n1,a,5\n",
        "# made by x\n# on monday\ntext\na\n",
    ],
)
def test_titles_and_headers_with_dates_or_comments(content, saved):
    assert read(saved("a.csv", content)).texts == ["a"]
