import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arrowtok
from tests.loaded import ours, prose
from tests.udfs.cases import MANY, answers

pytestmark = pytest.mark.isolated


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    builder = pytest.importorskip("pyspark.sql").SparkSession.builder.master("local[2]")
    builder = builder.config("spark.ui.enabled", False)
    builder = builder.config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with builder.getOrCreate() as session:
            yield session


@pytest.fixture
def udfs():
    return pytest.importorskip("arrowtok_udfs.spark")


@pytest.mark.parametrize("name", ["gpt2", "bert-base-uncased"])
def test_columns(session, udfs, name):
    tok, frame = ours(name), session.createDataFrame([(text,) for text in MANY], "text string")
    result = frame.select(udfs.encode(tok), udfs.count(tok), udfs.decode(tok, udfs.encode(tok)))
    assert [kind for _, kind in result.dtypes] == ["array<int>", "bigint", "string"]
    assert list(map(tuple, result.collect())) == answers(name, MANY)


def test_empty_input_and_other_types(session, udfs):
    tok, schema = ours("gpt2"), "text binary, input_ids array<bigint>"
    columns = udfs.encode(tok), udfs.decode(tok)
    assert session.createDataFrame([], schema).select(*columns).collect() == []
    frame = session.createDataFrame([(b"Hello world", [15496]), (None, None)], schema)
    assert frame.select(*columns).collect() == [([15496, 995], "Hello"), (None, None)]


def test_sql_with_options(session, udfs):
    query = "SELECT tok_encode(text), tok_count(text), tok_decode(tok_encode(text)) "
    query += "FROM VALUES ('Hello world'), (NULL) AS documents(text)"
    udfs.register(ours("gpt2"), "tok")
    assert session.sql(query).collect() == answers("gpt2", ["Hello world", None])
    udfs.register(ours("bert-base-uncased"), "tok", session, max_length=3, skip_special_tokens=True)
    assert session.sql(query).first() == ([101, 7592, 102], 3, "hello")


def test_mistakes_name_the_way_out(session, udfs):
    tok = ours("gpt2")
    with pytest.raises(arrowtok.ArrowtokError, match="url_decode already"):
        udfs.register(tok, "URL")
    with pytest.raises(arrowtok.ArrowtokError, match="letters, digits and underscores"):
        udfs.register(tok, "a`b")
    with pytest.raises(Exception, match="expected text"):
        session.range(1).select(udfs.encode(tok, "id")).collect()


def test_it_reads_the_pages_of_ids_that_arrowtok_writes(session, tmp_path):
    tok, texts = ours("gpt2"), [None, "", *(prose(2000, row) for row in range(200))]
    pq.write_table(pa.table({"row": range(len(texts)), "text": texts}), tmp_path / "in.parquet")
    arrowtok.encode_files(tmp_path / "in.parquet", output := tmp_path / "ids.parquet", tok)
    assert pq.read_metadata(output).row_group(0).column(1).has_dictionary_page
    rows = session.read.parquet(str(output)).orderBy("row").collect()
    assert [row.input_ids for row in rows] == tok.encode(texts).to_pylist()
