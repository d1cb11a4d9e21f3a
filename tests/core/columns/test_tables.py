import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrowtok.errors import InputError, InputTypeError
from tests.loaded import ours


@pytest.mark.parametrize("make", [pa.table, pa.record_batch])
def test_the_same_kind_comes_back_with_ids_appended(make):
    given = make({"input_ids": [0], "text": ["Hello"], "n": [7]}, metadata={"key": "value"})
    result = ours("gpt2").encode_batch(given)
    assert type(result) is type(given) and result.schema.metadata == {b"key": b"value"}
    assert list(result.to_pydict().items()) == [
        ("text", ["Hello"]),
        ("n", [7]),
        ("input_ids", [[15496]]),
    ]


@pytest.mark.parametrize("make", [pa.table, pa.record_batch])
@pytest.mark.parametrize("kind", [pa.string(), pa.string_view()])
def test_overflow_repeats_the_other_columns(make, kind):
    given = make({"text": pa.array(["a b c", None, "d"], kind), "n": [1, 2, 3]})
    options = {"max_length": 2, "return_overflowing_tokens": True}
    assert ours("gpt2").encode_batch(given, **options).to_pydict() == {
        "text": ["a b c", "a b c", None, "d"],
        "n": [1, 1, 2, 3],
        "input_ids": [[64, 275], [269], None, [67]],
        "overflow_to_sample_mapping": [0, 0, 1, 2],
    }
    assert ours("gpt2").encode_batch(given[:0], **options).num_rows == 0


def test_every_column_survives_parquet(tmp_path):
    asked = [
        "attention_mask",
        "token_type_ids",
        "special_tokens_mask",
        "offsets_mapping",
        "word_ids",
    ]
    table = ours("gpt2").encode_batch(
        pa.table({"text": ["a b", None, ""]}), **{f"return_{name}": True for name in asked}
    )
    assert table["attention_mask"].type == table["token_type_ids"].type == pa.list_(pa.int8())
    pq.write_table(table, tmp_path / "ids.parquet")
    assert pq.read_table(tmp_path / "ids.parquet").to_pylist() == table.to_pylist()


def test_a_wrong_column_lists_those_there_are():
    table = pa.table({"body\x1b": ["a"], "n": [1]})
    with pytest.raises(InputError, match=r"no column 'text'.*column=.*'body\\x1b' \(string\), 'n'"):
        ours("gpt2").encode_batch(table)
    with pytest.raises(InputTypeError, match=r"'n' is not text.*pair_column="):
        ours("gpt2").encode_batch(table, column="body\x1b", pair_column="n")
