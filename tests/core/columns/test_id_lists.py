import numpy as np
import pyarrow as pa
import pytest

from arrowtok.core.columns import id_lists, results
from arrowtok.errors import InputTypeError, RowError
from tests.loaded import ours
from tests.support import reference

IDS = [[15496, 995], None, [64, 50256], [8582, 25081]]
TEXTS = [ids and reference("gpt2").decode(ids, skip_special_tokens=False) for ids in IDS]
TYPES = [
    pa.list_(pa.int32()),
    pa.list_(pa.uint16()),
    pa.large_list(pa.uint64()),
    pa.list_(pa.int64(), 2),
    pa.list_view(pa.int32()),
    pa.large_list_view(pa.int64()),
]


@pytest.mark.parametrize("kind", TYPES, ids=str)
@pytest.mark.parametrize("block_ids", [3, id_lists.BLOCK_IDS])
def test_every_list_type(kind, block_ids, monkeypatch):
    monkeypatch.setattr(id_lists, "BLOCK_IDS", block_ids)
    tok, array = ours("gpt2"), pa.array(IDS, kind)
    for start in range(5):
        assert tok.decode(array[start:]).equals(pa.array(TEXTS[start:], pa.string()))
    chunked = pa.chunked_array([array[i : i + 1] for i in range(4)])
    assert tok.decode(chunked).equals(pa.chunked_array([TEXTS]))


def test_python_rows_and_special_tokens():
    tok = ours("gpt2")
    assert tok.decode(IDS).to_pylist() == TEXTS
    assert tok.decode(np.array([IDS[0]] * 2)).to_pylist() == TEXTS[:1] * 2
    assert tok.decode([range(64, 66), np.array([66])]).to_pylist() == ["ab", "c"]
    assert tok.decode([[], None]).to_pylist() == ["", None]
    assert tok.decode([None]).to_pylist() == [None]
    assert tok.decode([]).to_pylist() == []
    assert tok.decode([IDS[2]], skip_special_tokens=True).to_pylist() == ["a"]


def test_a_null_may_cover_any_ids():
    array = pa.ListArray.from_arrays([0, 1, 2], [-7, 64], mask=pa.array([True, False]))
    assert ours("gpt2").decode(array).to_pylist() == [None, "a"]


@pytest.mark.parametrize("bad", [None, -100, 50257, (1 << 32) + 64, 1 << 70, 1.5, "a"])
def test_a_bad_id_names_its_row(bad):
    with pytest.raises(RowError, match=r"^row 3: "):
        ours("gpt2").decode([[1], None, [], [2, bad]])


def test_rows_are_counted_across_chunks():
    with pytest.raises(RowError, match=r"^row 41: id 99999"):
        ours("gpt2").decode(pa.chunked_array([[[1]] * 40, [[2], [99999]]]))


@pytest.mark.parametrize(("given", "message"), [("abc", "not str"), (pa.array(["a"]), "string")])
def test_wrong_input(given, message):
    with pytest.raises(InputTypeError, match=message):
        ours("gpt2").decode(given)


def test_too_much_text_for_one_array(monkeypatch):
    monkeypatch.setattr(results, "MAX_ITEMS", 16)
    texts = ours("gpt2").decode(pa.array(IDS))
    assert texts.num_chunks > 1 and texts.to_pylist() == TEXTS
