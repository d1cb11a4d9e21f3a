import pytest

from arrowtok.errors import InputError
from tests.io.formats.reading import read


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


def test_a_title_that_could_be_the_header(saved):
    with pytest.raises(InputError, match=r"line 1 or line 2.*header_line="):
        read(saved("a.csv", "Text\nid,text\n1,a\n"))
    assert read("a.csv", header_line=2).rows == [{"id": "1", "text": "a"}]


def test_columns_may_be_named(saved):
    assert read(saved("a.csv", "1;a\n2;b\n"), column_names=("id", "text")).texts == ["a", "b"]
    with pytest.raises(InputError, match=r"column_names=\.\.\. and header_line=1"):
        read(saved("b.csv", "text,text \na,b\n"))
    assert read("b.csv", column_names=("old", "text"), header_line=1).texts == ["b"]


def test_an_unnamed_column_is_kept(saved):
    assert read(saved("a.csv", ",text\n0,\n")).rows == [{"column_1": "0", "text": ""}]


def test_two_columns_that_match(saved):
    with pytest.raises(InputError, match="column='Text' or column='TEXT'"):
        read(saved("a.csv", "Text,TEXT\na,b\n"))
    assert read("a.csv", column="TEXT").rows == [{"Text": "a", "TEXT": "b"}]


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


def test_named_columns_in_a_file_of_only_delimiters(saved):
    assert read(saved("a.csv", ",\n"), column_names=("id", "text"), header_line=1).rows == []
