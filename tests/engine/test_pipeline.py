import ctypes
import mmap
import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from arrowtok.engine import pipeline as pipeline_module
from arrowtok.engine.cached_model import BUDGET_VARIABLE
from arrowtok.engine.window import Texts
from arrowtok.errors import InputError, RowError
from arrowtok.kernels.arrays import frozen
from tests.engine.harness import (
    GrowingBuffer,
    as_texts,
    assert_same_ids,
    encode,
    pipeline,
    random_rows,
)
from tests.support import BYTE_LEVEL, OTHER_FAMILIES, reference, reference_ids


def with_fresh_caches(name):
    return pickle.loads(pickle.dumps(pipeline(name)))


def new_words(seed, count):
    rng = random.Random(seed)
    words = ("".join(rng.choices("etaoinд中", k=rng.choice([5, 9, 20, 45]))) for _ in range(count))
    return " ".join(words)


@pytest.mark.parametrize("name", ["gpt2", "llama-3", "t5-base"])
@pytest.mark.parametrize("mebibytes", ["0", "1"])
def test_a_tiny_cache_gives_the_same_ids(name, mebibytes, monkeypatch):
    monkeypatch.setenv(BUDGET_VARIABLE, mebibytes)
    engine = with_fresh_caches(name)
    for seed in (0, 1, 0):
        assert_same_ids(engine, reference(name), [new_words(seed, 5_000) + " việc"] * 2)


def test_the_cache_stays_within_its_budget(monkeypatch):
    monkeypatch.setenv(BUDGET_VARIABLE, "2")
    engine, sizes = with_fresh_caches("gpt2"), []
    for seed in range(-1, 8):
        encode(engine, [new_words(seed, 0 if seed < 0 else 20_000)])
        sizes.append(sum(table.tier.slots.nbytes for table in engine._idle_caches[0]._tables))
    assert sizes[0] < max(sizes) <= sizes[0] + (2 << 20)


def test_a_bad_budget_is_explained(monkeypatch):
    monkeypatch.setenv(BUDGET_VARIABLE, "lots")
    with pytest.raises(InputError, match=BUDGET_VARIABLE):
        encode(with_fresh_caches("gpt2"), ["a"])


def test_windows_and_framing_leave_ids_alone(monkeypatch):
    monkeypatch.setattr(pipeline_module, "WINDOW_BYTES", 50)
    rows = random_rows(8, 200)
    expected = [[7, 8, *ids, 9] for ids in reference_ids("gpt2", rows)]
    assert encode(pipeline("gpt2"), rows, before=(7, 8), after=(9,)) == expected
    with pytest.raises(RowError, match="row 200: the text is not valid UTF-8"):
        encode(pipeline("gpt2"), [*rows, b"ok\xe2\x82", b"\xac"])


def test_threads_share_a_pipeline():
    batches = [random_rows(seed, 200) for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda rows: encode(pipeline("gpt2"), rows), batches))
    assert results == [reference_ids("gpt2", rows) for rows in batches]


def test_a_row_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(pipeline_module, "WINDOW_BYTES", 10)
    monkeypatch.setattr(pipeline_module, "MAX_ROW_BYTES", 100)
    with pytest.raises(RowError, match=r"row 1: 101 bytes.*limit"):
        encode(pipeline("gpt2"), ["a", "=" * 101])


@pytest.mark.parametrize("name", [*BYTE_LEVEL, *OTHER_FAMILIES])
@pytest.mark.parametrize(
    "unit", ["Some words, then more. ", "cd;\n/usr", "中文没有空格，但是有标点。"]
)
def test_ordinary_rows_can_be_cut(name, unit):
    engine, data = pipeline(name), as_texts([unit * 20]).data
    cuts = [engine.cut_near(data, position) for position in range(40, 70)]
    if name in ("t5-base", "xlm-roberta") and " " not in unit:
        cuts = list(filter(None, cuts))  # Unigram can be cut only at whitespace
    for cut in cuts:
        halves = [data[: cut.end].tobytes(), data[cut.resume :].tobytes()]
        whole, first, second = encode(engine, [unit * 20, *halves])
        assert first + second[cut.repeated :] == whole


def test_a_row_with_no_safe_place_is_not_cut():
    assert pipeline("gpt2").cut_near(as_texts(["=" * 9000]).data, 100) is None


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
            pipeline(name).encode(Texts(frozen(memory), np.array([start, start + len(data)])), out)
            assert out.array[: out.used].tolist() == encode(pipeline(name), [row])[0]


def test_a_bad_row_does_not_cost_the_cache():
    engine = pipeline("gpt2")
    expected = encode(engine, ["zyxwv words"])
    caches = list(engine._idle_caches)
    with pytest.raises(RowError):
        encode(engine, ["zyxwv", b"\xff"])
    assert engine._idle_caches == caches
    assert encode(engine, ["zyxwv words"]) == expected
