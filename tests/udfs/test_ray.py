import pyarrow as pa
import pytest

import arrowtok
from tests.loaded import ours
from tests.support import HUB
from tests.udfs.cases import MANY, answers

pytestmark = pytest.mark.isolated


@pytest.fixture(scope="module")
def data():
    ray = pytest.importorskip("ray")
    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=200 << 20)
    yield pytest.importorskip("ray.data")
    ray.shutdown()


@pytest.fixture
def udfs():
    return pytest.importorskip("arrowtok_udfs.ray")


def mapped(dataset, *mappers, **keywords):
    for mapper in mappers:
        dataset = dataset.map_batches(mapper, batch_format="pyarrow", **keywords)
    return dataset.take_all()


@pytest.mark.parametrize("name", ["gpt2", "bert-base-uncased"])
def test_map_batches(data, udfs, name):
    tok, table = ours(name), pa.table({"row": range(len(MANY)), "text": MANY})
    dataset = data.from_arrow([table[:4000], table[:0], table[4000:]])
    rows = mapped(dataset, udfs.encode(tok), udfs.count(tok), udfs.decode(tok), batch_size=1000)
    rows.sort(key=lambda row: row["row"])
    assert [(row["input_ids"], row["tokens"], row["text"]) for row in rows] == answers(name, MANY)
    assert mapped(data.from_arrow(table[:0]), udfs.encode(tok), udfs.decode(tok)) == []


def test_options_and_column_names(data, udfs):
    tok = ours("bert-base-uncased")
    (row,) = mapped(
        data.from_items([{"a": "Hello", "b": "world"}]),
        udfs.encode(tok, "a", pair_column="b", return_token_type_ids=True),
        udfs.count(tok, "b", output_column="length", add_special_tokens=False),
        udfs.decode(tok, output_column="both", skip_special_tokens=True),
    )
    assert row["input_ids"] == [101, 7592, 102, 2088, 102]
    assert (row["token_type_ids"], row["length"], row["both"]) == (
        [0, 0, 0, 1, 1],
        1,
        "hello world",
    )


def test_conversations_and_completions(udfs):
    tok = arrowtok.load(HUB["smollm2"])
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]
    table = pa.table({"messages": [messages, None], "a": ["The sky", None], "b": [" is", None]})
    for options in {"chat": True}, {"prompt_column": "a", "completion_column": "b"}:
        assert udfs.encode(tok, **options)(table) == tok.encode_batch(table, **options)


def test_mistakes_name_the_way_out(data, udfs):
    tok, dataset = ours("gpt2"), data.from_items([{"content": "Hello"}])
    with pytest.raises(arrowtok.ArrowtokError, match="did you mean max_length"):
        udfs.encode(tok, max_len=3)
    with pytest.raises(Exception, match='pass batch_format="pyarrow"'):
        dataset.map_batches(udfs.encode(tok, "content"), batch_format="numpy").take_all()
    with pytest.raises(Exception, match=r"no column 'text'.*content"):
        mapped(dataset, udfs.count(tok))
