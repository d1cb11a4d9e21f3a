import ctypes
import mmap
import sys

import numpy as np
import pytest

from arrowtok.engine import scratch, worker
from arrowtok.engine.interfaces import Texts
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import frozen
from tests.engine.harness import (
    GrowingBuffer,
    as_texts,
    cached_engine,
    encode,
    random_rows,
    with_fresh_caches,
)
from tests.support import OTHER_FAMILIES, reference_ids


def test_windows_and_framing_leave_ids_alone(monkeypatch):
    monkeypatch.setattr(worker, "WINDOW_BYTES", 50)
    rows = random_rows(8, 200)
    expected = [[7, 8, *ids, 9] for ids in reference_ids("gpt2", rows)]
    assert encode(cached_engine("gpt2"), rows, before=(7, 8), after=(9,)) == expected
    with pytest.raises(RowError, match="row 200: the text is not valid UTF-8"):
        encode(cached_engine("gpt2"), [*rows, b"ok\xe2\x82", b"\xac"])


def test_a_row_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(worker, "WINDOW_BYTES", 10)
    monkeypatch.setattr(scratch, "MAX_TEXT_BYTES", 200)
    with pytest.raises(RowError, match=r"row 1: 101 bytes.*limit is 100"):
        encode(with_fresh_caches("gpt2"), ["a", "=" * 101])


@pytest.mark.parametrize(
    "row", ["\ufdfa" * 100, "x " * 440 + "\ufdfa" * 10], ids=["normalizer", "markers"]
)
def test_a_row_that_grows_past_the_limit_is_refused(row, monkeypatch):
    monkeypatch.setattr(scratch, "MAX_TEXT_BYTES", 2000)
    with pytest.raises(RowError, match="row 1: the text grows past"):
        encode(with_fresh_caches("t5-base"), ["a", row])


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("name", ["gpt2", "qwen3", "deepseek-v4", "gpt-oss", *OTHER_FAMILIES])
def test_text_between_unreadable_pages(name):
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint8)
    for guard in (0, 2 * page):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + guard), page, 0) == 0
    for row in [*random_rows(9, 60), "<", "x" * 64]:
        data = as_texts([row]).data
        for start in (page, 2 * page - len(data)):
            memory[start : start + len(data)] = data
            out = GrowingBuffer()
            cached_engine(name).run(
                worker.Operation("encode"),
                Texts(frozen(memory), np.array([start, start + len(data)])),
                out,
            )
            assert out.array[: out.used].tolist() == encode(cached_engine(name), [row])[0]


@pytest.mark.parametrize("start", ["", "a"])
def test_a_short_first_window_does_not_inflate_the_offset_buffer(start):
    texts = as_texts([start, " word" * 20_000, *[" word" * 100] * 1000])
    assert len(cached_engine("gpt2").encode_with_offsets(texts).ids.base) < len(texts.data)
