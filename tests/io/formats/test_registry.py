import pyarrow as pa
import pytest

from arrowtok.io import formats
from tests.io.formats.test_formats import FILES


@pytest.mark.parametrize(
    ("content", "name", "by_content", "as_table"),
    [
        (FILES["parquet"], "a.arrow", "parquet", "parquet"),
        (FILES["parquet"][:-20], "a", "parquet", "parquet"),
        (FILES["file.arrow"], "a.parquet", "arrow", "arrow"),
        (b"PAR1 is a gene", "a.txt", None, "parquet"),
        (b"", "a.arrow", None, "arrow"),
    ],
    ids=range(5),
)
def test_content_overrides_the_name(content, name, by_content, as_table):
    assert formats.detect_by_content(pa.BufferReader(content)) == by_content
    assert formats.detect_table_format(pa.BufferReader(content), name) == as_table


def test_only_parquet_cannot_be_mapped():
    assert [n for n in formats.CHOICES["format"] if not formats.is_mappable(n)] == ["parquet"]
