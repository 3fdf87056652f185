"""One task over more inputs than there are workers."""

import pytest
from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectConcurrentFuture
from prefect.states import Running

from simshard.execution.executors import ProcessExecutor, stopping
from simshard.tasks.fan_out import fan_out


def test_every_input_is_run_until_one_fails_even_if_the_futures_states_are_stale(
    prefect_server, monkeypatch
):
    # As in Prefect 3.9.0, where a future that has finished can still show an earlier state.
    monkeypatch.setattr(PrefectConcurrentFuture, "state", property(lambda _: Running()))
    started = []

    @task(cache_policy=NO_CACHE)
    def invert(number, executor):
        started.append(number)
        return 1 / number

    @flow
    def invert_all(numbers, workers):
        with stopping(ProcessExecutor(workers)) as executor:
            return fan_out(invert, numbers, executor)

    assert invert_all([1, 2, 4, 5, 8], workers=2) == [1, 0.5, 0.25, 0.2, 0.125]
    assert sorted(started) == [1, 2, 4, 5, 8]

    # With one worker, since a second could take further inputs before the failure is seen.
    started.clear()
    with pytest.raises(ZeroDivisionError):
        invert_all([1, 0, 2, 4], workers=1)
    assert started == [1, 0]
