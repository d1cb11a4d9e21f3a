import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arrowtok
from tests.loaded import ours
from tests.udfs.cases import MANY, answers

duckdb = pytest.importorskip("duckdb")
udfs = pytest.importorskip("arrowtok_udfs.duckdb")

ROUND_TRIP = "SELECT tok_encode(text), tok_count(text), tok_decode(tok_encode(text)) FROM "


@pytest.fixture
def connection():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        udfs.register(ours("gpt2"), "tok", connection)
        yield connection


@pytest.mark.parametrize("name", ["gpt2", "bert-base-uncased"])
def test_a_threaded_scan(connection, name, tmp_path):
    udfs.register(ours(name), "tok", connection)
    pq.write_table(pa.table({"text": MANY}), tmp_path / "in.parquet", row_group_size=3000)
    result = connection.execute(ROUND_TRIP + "read_parquet(?)", [str(tmp_path / "in.parquet")])
    assert result.fetchall() == answers(name, MANY)


def test_empty_and_null_input_keep_their_types(connection):
    empty = connection.sql(ROUND_TRIP + "(SELECT 'a' AS text) WHERE false")
    assert (empty.types, empty.fetchall()) == (["INTEGER[]", "BIGINT", "VARCHAR"], [])
    assert connection.sql(ROUND_TRIP + "(SELECT NULL AS text)").fetchall() == [(None, None, None)]
    assert connection.sql("SELECT tok_decode([]), tok_decode(NULL)").fetchall() == [("", None)]


@pytest.mark.parametrize("kind", ["VARCHAR", "BLOB", "ENUM('Hello world')"])
def test_every_kind_of_text(connection, kind):
    assert connection.execute(f"SELECT tok_encode('Hello world'::{kind})").fetchone() == (
        [15496, 995],
    )


@pytest.mark.parametrize("kind", ["BIGINT[]", "USMALLINT[]", "INTEGER[2]"])
def test_every_kind_of_ids(connection, kind):
    assert connection.execute(f"SELECT tok_decode([15496, 995]::{kind})").fetchone() == (
        "Hello world",
    )


def test_registering_again_replaces_the_options(connection):
    tok = ours("bert-base-uncased")
    udfs.register(tok, "TOK", connection, max_length=3, skip_special_tokens=True)
    result = connection.sql(ROUND_TRIP + "(SELECT 'Hello world' AS text)")
    assert result.fetchall() == [([101, 7592, 102], 3, "hello")]


def test_the_default_connection():
    udfs.register(ours("gpt2"), "by_default")
    assert duckdb.execute("SELECT by_default_count('Hello world')").fetchone() == (2,)


@pytest.mark.parametrize("name", ["", "1st", "openai/gpt2", 'a"; SELECT 1; --', "a\n", "é", None])
def test_names_that_need_quoting_are_refused(connection, name):
    with pytest.raises(arrowtok.ArrowtokError, match="letters, digits and underscores"):
        udfs.register(ours("gpt2"), name, connection)


def test_built_in_functions_are_never_replaced(connection):
    with pytest.raises(arrowtok.ArrowtokError, match=r"url_decode already.*another name"):
        udfs.register(ours("gpt2"), "URL", connection)
    assert connection.execute("SELECT url_encode('a b')").fetchone() == ("a%20b",)
    with pytest.raises(duckdb.CatalogException):
        connection.sql("SELECT url_count('a')")


def test_bad_options_and_columns(connection):
    with pytest.raises(arrowtok.ArrowtokError, match="did you mean max_length"):
        udfs.register(ours("gpt2"), "tok", connection, max_len=3)
    with pytest.raises(duckdb.Error, match="expected text"):
        connection.sql("SELECT tok_encode(1)").fetchall()
