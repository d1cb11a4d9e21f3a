import pytest

from tests.io.formats.reading import read

TEXT = " one\ntwo\n\n \n007\n---\n" + "é" * 150 + "\n"


@pytest.mark.parametrize(
    ("options", "documents", "lines"),
    [
        ({}, [" one", "two", "007", "---", "é" * 150], [1, 2, 5, 6, 7]),
        ({"document_per": "paragraph"}, [" one\ntwo", "007\n---\n" + "é" * 150], [1, 4]),
        ({"separator": "\n---\n"}, [" one\ntwo\n\n \n007", "é" * 150], [1, 7]),
        ({"document_per": "file"}, [TEXT], [1]),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_documents(options, documents, lines, ending, encoding, saved, small_blocks):
    saved("a.txt", TEXT.replace("\n", ending).encode(encoding))
    result = read("a.txt", task_bytes=40, **options)
    assert result.texts == documents
    assert [place.line for place in result.places] == lines


def test_the_column_takes_the_name_that_was_asked_for(saved):
    assert read(saved("a.py", "x = 1"), column="code", input_format="text").rows == [
        {"code": "x = 1"}
    ]


def test_a_line_that_cannot_be_decoded(saved):
    content = "a\n".encode("utf-16") + b"\x00\xd8" + "x\nb".encode("utf-16-le")
    result = read(saved("a.txt", content))
    assert result.texts == ["a", "b"] and result.bad_lines == [2]


def test_text_that_begins_like_parquet(saved):
    assert read(saved("a.txt", "PAR1 is a gène\n")).texts == ["PAR1 is a gène"]
