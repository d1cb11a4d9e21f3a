import pytest

import arrowtok
from tests.loaded import ours
from tests.udfs.cases import MANY, TEXTS, answers

pl = pytest.importorskip("polars")
udfs = pytest.importorskip("arrowtok_udfs.polars")


def round_trip(tok, **options):
    text = pl.col("text").arrowtok
    return {
        "ids": text.encode(tok, **options),
        "count": text.count(tok, **options),
        "back": text.encode(tok, **options).arrowtok.decode(tok),
    }


@pytest.mark.parametrize("name", ["gpt2", "bert-base-uncased"])
def test_eager_lazy_and_streaming(name, tmp_path):
    frame, columns = pl.DataFrame({"text": MANY}), round_trip(ours(name))
    expected = answers(name, MANY)
    assert frame.select(**columns).rows() == expected
    assert frame.lazy().select(**columns).collect().rows() == expected
    frame.write_parquet(tmp_path / "in.parquet", row_group_size=1000)
    query = pl.scan_parquet(tmp_path / "in.parquet").select(**columns)
    query.sink_parquet(tmp_path / "out.parquet", engine="streaming")
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == expected


@pytest.mark.parametrize(
    "dtype", [pl.String, pl.Binary, pl.Categorical, pl.Enum([t for t in TEXTS if t is not None])]
)
def test_every_kind_of_text(dtype):
    frame = pl.DataFrame({"text": TEXTS}).cast(dtype)
    sliced = pl.concat([frame, frame], rechunk=False)[1:]
    assert sliced.select(**round_trip(ours("gpt2"))).rows() == (answers("gpt2") * 2)[1:]


@pytest.mark.parametrize("dtype", [pl.String, pl.Null])
@pytest.mark.parametrize("rows", [0, 3])
def test_empty_and_null_columns_keep_their_types(dtype, rows):
    frame = pl.DataFrame({"text": [None] * rows}, {"text": dtype})
    result = frame.select(**round_trip(ours("gpt2")))
    assert result.dtypes == [pl.List(pl.Int32), pl.Int64, pl.String]
    assert result.rows() == [(None, None, None)] * rows


@pytest.mark.parametrize("dtype", [pl.List(pl.Int64), pl.List(pl.UInt16), pl.Array(pl.Int32, 2)])
def test_every_kind_of_ids(dtype):
    frame = pl.DataFrame({"input_ids": [[15496, 995], None]}, {"input_ids": dtype})
    assert frame.select(udfs.decode(ours("gpt2"))).rows() == [("Hello world",), (None,)]


def test_functions_take_options_and_work_in_filters_and_groups():
    tok = ours("bert-base-uncased")
    frame = pl.DataFrame({"text": ["Hello big world", "Hi", "Hi there"], "group": [0, 1, 1]})
    ids = udfs.encode(tok, max_length=3)
    assert frame.select(ids)["text"][0].to_list() == [101, 7592, 102]
    assert frame.select(udfs.decode(tok, ids, skip_special_tokens=True))["text"][0] == "hello"
    count = udfs.count(tok, add_special_tokens=False)
    assert frame.filter(count == 1)["text"].to_list() == ["Hi"]
    assert frame.group_by("group").agg(count.sum()).sort("group").rows() == [(0, 3), (1, 3)]


def test_bad_options_and_columns():
    with pytest.raises(arrowtok.ArrowtokError, match="did you mean max_length"):
        udfs.encode(ours("gpt2"), max_len=3)
    with pytest.raises(arrowtok.ArrowtokError, match="expected text"):
        pl.DataFrame({"text": [1]}).select(udfs.encode(ours("gpt2")))
