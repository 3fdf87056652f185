"""Generators that run in parallel, and the function that sets up each worker."""

import os
import signal
import time

import numpy as np
import pytest
from samples import contents

import simshard


@pytest.fixture(params=[True, False], ids=["forked", "started afresh"])
def either_start(request, monkeypatch):
    monkeypatch.setattr("simshard.execution.executors.can_fork", lambda: request.param)


# Other tests may have left a thread behind.
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork")


def save(out, generator, lists, **options):
    gen_kwargs = {"train": {"shards_ids": lists}}
    simshard.save_to_disk(out, generators={"train": generator}, gen_kwargs=gen_kwargs, **options)
    return simshard.open_dataset(out)["train"]


def test_each_call_gets_one_list_at_the_same_time_and_the_order_is_the_lists(out, tmp_path):
    def generator(shards_ids):
        (ids,) = shards_ids
        (tmp_path / f"began-{ids[0]}").touch()
        # The first list ends only once the third has begun, so after the second has ended.
        while ids[0] == 5 and not (tmp_path / "began-9").exists():
            time.sleep(0.01)
        yield from ({"id": each, "of": len(ids)} for each in ids)

    train = save(out, generator, [[5, 4], [0, 1, 2], [9]], num_proc=2)
    found = train.catalog[["id", "of"]].to_numpy().tolist()
    assert found == [[5, 2], [4, 2], [0, 3], [1, 3], [2, 3], [9, 1]]
    assert [each.run for each in train] == [f"train/{position}" for position in range(6)]


def test_a_call_may_yield_any_number_and_the_bytes_do_not_depend_on_num_proc(tmp_path):
    def generator(shards_ids, size):
        for each in shards_ids[0]:
            yield from ({"p": np.full(size, each)} for _ in range(each))

    gen_kwargs = {"train": {"shards_ids": [[0], [3, 1], [], np.array([2])], "size": 300}}
    generators = {"train": generator, "test": lambda: [{"p": 7}]}
    for num_proc in (1, 2):
        options = {"gen_kwargs": gen_kwargs, "num_proc": num_proc, "shard_size": "12kB"}
        simshard.save_to_disk(tmp_path / str(num_proc), generators=generators, **options)
    dataset = simshard.open_dataset(tmp_path / "2")
    assert [each["p"][0] for each in dataset["train"]] == [3, 3, 3, 1, 2, 2]
    assert len({each.run for each in dataset["train"]}) == 6
    assert dataset["test"][0]["p"] == 7
    assert contents(tmp_path / "1" / "data") == contents(tmp_path / "2" / "data")


@pytest.mark.parametrize("num_proc", [1, 2])
def test_the_initializer_runs_once_in_each_process_that_builds(
    out, tmp_path, num_proc, either_start
):
    state = {}

    def set_up():
        state["process"] = os.getpid()
        with (tmp_path / "calls").open("a") as file:
            print(os.getpid(), file=file)

    def build(number):
        return {"number": number, "process": state["process"]}

    ids = {"train": range(20), "test": range(20, 24)}
    simshard.save_to_disk(out, build, ids, num_proc=num_proc, worker_initializer=set_up)
    calls = list(map(int, (tmp_path / "calls").read_text().split()))
    assert len(set(calls)) == len(calls) <= num_proc
    assert set(simshard.open_dataset(out)["train"].catalog["process"]) <= set(calls)
    assert (os.getpid() in calls) == (num_proc == 1)


def fail(*_, **__):
    raise RuntimeError("no licence")


def die(shards_ids):
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(
    ("generator", "options", "message"),
    [
        (fail, {}, "train, list 0 of shards_ids: RuntimeError: no licence"),
        (lambda shards_ids: [{"p": 1}, 2], {}, "list 0 of shards_ids, sample 1: expected a sample"),
        (die, {}, "a worker process died .* in list 0 of shards_ids"),
        (list, {"worker_initializer": fail}, "could not be set up: RuntimeError: no licence"),
    ],
)
def test_a_failure_is_named_and_nothing_is_committed(out, generator, options, message):
    with pytest.raises(simshard.SampleError, match=message):
        save(out, generator, [[0]], num_proc=2, **options)
    assert not (out / "manifest.json").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gen_kwargs": {"test": {}}}, r"splits of generators \(train\)"),
        ({"gen_kwargs": {"train": {"shards_ids": [0, 1]}}}, "a list of lists of ids"),
        ({"gen_kwargs": {"train": {"shards_ids": ["a.npz"]}}}, "a list of lists of ids"),
        ({"worker_initializer": 3}, "must be a function"),
    ],
)
def test_wrong_arguments_are_named(out, options, message):
    with pytest.raises(simshard.UsageError, match=message):
        simshard.save_to_disk(out, generators={"train": list}, **options)


def test_num_proc_without_lists_gives_a_warning(out):
    with pytest.warns(UserWarning, match="The generators run in this process"):
        simshard.save_to_disk(out, generators={"train": lambda: [{"p": 1}]}, num_proc=2)
    assert len(simshard.open_dataset(out)["train"]) == 1
