import functools
import random
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from arrowtok.engine import worker
from arrowtok.engine.engine import Engine
from arrowtok.engine.piece_cache import BUDGET_VARIABLE
from arrowtok.errors import InputError, RowError, TokenizerError
from arrowtok.loading import spec
from tests.engine.harness import assert_same_ids, cached_engine, encode, with_fresh_caches
from tests.support import THOROUGH, reference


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
    def sizes(mebibytes):
        monkeypatch.setenv(BUDGET_VARIABLE, mebibytes)
        engine = with_fresh_caches("gpt2")
        for seed in range(8):
            encode(engine, [new_words(seed, 500)] * 2 + [new_words(~seed, 10_000)])
            yield sum(
                log.records.nbytes + log.slots.nbytes for log in engine._caches[0].logs if log
            )

    seeds_alone = max(sizes("0"))
    assert seeds_alone < max(sizes("2")) <= seeds_alone + (2 << 20)


def test_the_cache_keeps_what_is_in_use_and_drops_the_rest(monkeypatch):
    monkeypatch.setenv(BUDGET_VARIABLE, "1")
    engine, logs = with_fresh_caches("gpt2"), []
    encode(engine, [" qzxhotword qzxcoldword"])
    for seed in range(30):
        encode(engine, [" qzxhotword", new_words(seed, 500)])
        logs += [engine._caches[0].logs.current]
    kept = b"".join(log.records.tobytes() for log in engine._caches[0].logs)
    assert len(set(map(id, logs))) > 3
    assert (b" qzxhotword" in kept, b" qzxcoldword" in kept) == (True, False)


def test_idle_workers_do_not_keep_earlier_logs(monkeypatch):
    monkeypatch.setenv(BUDGET_VARIABLE, "0")
    engine = with_fresh_caches("gpt2")
    encode(engine, ["a"])
    first, idle = weakref.ref(engine._caches[0].logs.current.records), engine._idle.pop()
    encode(engine, ["a"])
    engine._idle.insert(0, idle)
    del idle
    for seed in range(3):
        encode(engine, [new_words(seed, 2000)])
    assert first() is None


def test_a_worker_finds_what_another_has_encoded():
    engine, rows = with_fresh_caches("gpt2"), [" ".join(f"qzx{'ab' * n}" for n in range(20))]
    expected = encode(engine, rows)
    room, _busy = engine._caches[0].logs.current.room.item(), engine._idle.pop()
    assert encode(engine, rows) == expected
    assert engine._caches[0].logs.current.room.item() == room


@pytest.mark.parametrize("name", ["gpt2", "llama-3", "t5-base"])
@pytest.mark.parametrize("mebibytes", ["1", "64"])
def test_many_threads_on_one_cache_give_the_ids_of_one(name, mebibytes, monkeypatch):
    """They meet the same new words at the same time, while logs fill and are replaced."""
    batches = [[new_words(10 * seed + row, 300) for row in range(10)] for seed in range(12)]
    expected = [encode(cached_engine(name), rows) for rows in batches]
    monkeypatch.setenv(BUDGET_VARIABLE, mebibytes)
    monkeypatch.setattr(worker, "WINDOW_BYTES", 1000)
    for _ in range(40 if THOROUGH else 1):
        engine = with_fresh_caches(name)
        with ThreadPoolExecutor(16) as pool:
            results = pool.map(
                functools.partial(encode, engine), [b for b in batches for _ in "1234"]
            )
        assert list(results) == [ids for ids in expected for _ in "1234"]


def test_pieces_that_differ_only_in_length_or_at_the_end_stay_apart():
    rows = [
        unit * size + end for unit in "\0=a" for size in range(1, 140) for end in ("", "\1", "b")
    ]
    for _ in range(3):  # from the model, from the log, and from the worker's table
        assert_same_ids(cached_engine("gpt2"), reference("gpt2"), [*rows, "\0" * 100_000])


def test_whole_words_that_the_cache_cannot_hold_are_refused(monkeypatch):
    monkeypatch.setattr("arrowtok.engine.piece_cache.MAX_SEED_SIZE", 50)
    vocab = {f"word{id}": id for id in range(10)}
    with pytest.raises(TokenizerError, match="fewer or shorter tokens"):
        Engine(spec.Spec(spec.WordLevel(vocab, "word0")))


def test_a_bad_budget_is_explained(monkeypatch):
    monkeypatch.setenv(BUDGET_VARIABLE, "lots")
    with pytest.raises(InputError, match=BUDGET_VARIABLE):
        encode(with_fresh_caches("gpt2"), ["a"])


def test_a_bad_row_does_not_cost_the_cache():
    engine = cached_engine("gpt2")
    expected = encode(engine, ["zyxwv words"])
    workers = list(engine._idle)
    with pytest.raises(RowError):
        encode(engine, ["zyxwv", b"\xff"])
    assert engine._idle == workers
    assert encode(engine, ["zyxwv words"]) == expected
