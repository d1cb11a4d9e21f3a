import pytest

from tests.engine.harness import as_texts, cached_engine, encode
from tests.support import BYTE_LEVEL, OTHER_FAMILIES


@pytest.mark.parametrize("name", [*BYTE_LEVEL, *OTHER_FAMILIES])
@pytest.mark.parametrize(
    "unit", ["Some words, then more. ", "cd;\n/usr", "中文没有空格，但是有标点。"]
)
def test_ordinary_rows_can_be_cut(name, unit):
    engine, data = cached_engine(name), as_texts([unit * 20]).data
    cuts = [engine.find_split_point(data, position) for position in range(40, 70)]
    if name in ("t5-base", "xlm-roberta") and " " not in unit:
        cuts = list(filter(None, cuts))  # Unigram can be cut only at whitespace
    for cut in cuts:
        halves = [data[: cut.end].tobytes(), data[cut.resume :].tobytes()]
        whole, first, second = encode(engine, [unit * 20, *halves])
        assert first + second[cut.repeated :] == whole


def test_a_row_with_no_safe_place_is_not_cut():
    assert cached_engine("gpt2").find_split_point(as_texts(["=" * 9000]).data, 100) is None
