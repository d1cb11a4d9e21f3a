from arrowtok.core.jobs.threads import ITEMS_AHEAD, running_ahead


def test_a_stage_runs_only_a_little_ahead():
    numbers = iter(range(1000))
    with running_ahead(numbers) as ahead:
        assert [next(ahead) for _ in range(5)] == [0, 1, 2, 3, 4]
    assert next(numbers) <= 5 + ITEMS_AHEAD
