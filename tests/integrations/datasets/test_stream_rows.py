import datasets
import pytest

import arrowtok
from tests.loaded import ours


@pytest.mark.parametrize("features", [None, datasets.Features(text=datasets.Value("string"))])
def test_windows_of_a_stream_name_their_rows(features):
    rows = [{"text": "a b c"}] * 1500  # over one batch
    stream = datasets.IterableDataset.from_generator(lambda: iter(rows), features)
    options = {"max_length": 2, "return_overflowing_tokens": True}
    windows = list(arrowtok.tokenize(stream, ours("gpt2"), remove_columns="text", **options))
    assert [row["overflow_to_sample_mapping"] for row in windows] == sorted([*range(1500)] * 2)
    assert set(windows[0]) == {"input_ids", "overflow_to_sample_mapping"}
