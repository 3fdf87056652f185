"""Runs that may be meant for another split, or for none, never go to train by a guess."""

import pytest
from samples import write_run

import simshard
from simshard.model.errors import AmbiguousError, UsageError


@pytest.mark.parametrize(
    ("names", "pattern", "splits"),
    [
        ("train_1 test_1", "*", {"train": 1, "test": 1}),
        ("darcy_train darcy_test", "*", {"train": 1, "test": 1}),
        ("run_1 train_1 test_2", "*", {"train": 3}),
        ("train/a holdout/b", "*/*", {"train": 1}),
        ("test/a more/b more/c_valid", "*/*", {"train": 1, "test": 1}),
    ],
)
def test_runs_that_look_held_out_are_refused_until_a_choice_is_made(
    stages, runs, out, names, pattern, splits
):
    for seed, name in enumerate(names.split()):
        write_run((runs / name).parent, (runs / name).name, seed)
    with pytest.raises(AmbiguousError, match="may be meant for another split") as refused:
        stages.ingest(pattern=pattern)
    stages.ingest(pattern=pattern, **refused.value.choices[0].settings)
    dataset = simshard.open_dataset(out)
    assert {name: len(dataset[name]) for name in dataset} == splits


@pytest.mark.parametrize("names", ["test_1 test_2", "baseline tensile_test_1 tensile_test_2"])
def test_runs_that_are_only_called_tests_need_no_key(stages, runs, names):
    for seed, name in enumerate(names.split()):
        write_run(runs, name, seed)
    assert stages.ingest().added == len(names.split())


def test_a_run_that_is_excluded_by_its_absolute_path_is_not_ingested(stages, runs):
    write_run(runs, "bad", 0)
    with pytest.raises(UsageError, match=r"relative to runs: bad\*"):
        stages.ingest(exclude=f"{runs}/bad*")
