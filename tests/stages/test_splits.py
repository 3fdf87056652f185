"""Which split a run goes to."""

from collections import Counter

import pytest
from samples import write_run, write_runs

import simshard
from simshard.config.settings import Splits
from simshard.stages.splits import split_by_hash

HALVES = {"train": 0.5, "test": 0.5}


def splits_of(out):
    dataset = simshard.open_dataset(out)
    return {run: name for name, split in dataset.items() for run in split.catalog["run"]}


def test_the_hash_follows_the_fractions_in_any_order_and_the_seed():
    fractions = {"train": 0.7, "valid": 0.1, "test": 0.2}
    ids = [f"run_{n}" for n in range(20_000)]
    rules = [
        Splits(fractions=fractions),
        Splits(fractions=dict(reversed(fractions.items()))),
        Splits(fractions=fractions, seed=1),
    ]
    first, reordered, reseeded = ([split_by_hash(run, rule) for run in ids] for rule in rules)
    assert {k: n / len(ids) for k, n in Counter(first).items()} == pytest.approx(
        fractions, abs=0.01
    )
    assert first == reordered != reseeded


def test_the_hash_never_changes():
    rule = Splits(fractions=HALVES)
    assert [n for n in range(16) if split_by_hash(f"run_{n}", rule) == "test"] == [
        0,
        2,
        3,
        4,
        6,
        7,
        8,
        10,
        11,
        15,
    ]


def test_a_runs_split_does_not_depend_on_the_other_runs(stages, runs, out):
    write_runs(runs, range(0, 12, 2))
    stages.ingest(splits={"fractions": HALVES})
    write_runs(runs, range(1, 12, 2))
    stages.ingest(splits={"fractions": HALVES})
    rule = Splits(fractions=HALVES)
    assert splits_of(out) == {f"run_{n}": split_by_hash(f"run_{n}", rule) for n in range(12)}


def test_a_group_stays_together_even_when_the_rule_changes(stages, runs, out, tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("run,wing\n" + "".join(f"run_{n},wing {n % 8}\n" for n in range(24)))
    write_runs(runs, range(16))
    stages.ingest(parameters=table, splits={"fractions": HALVES, "group": "wing"})
    write_runs(runs, range(16, 24))
    stages.ingest(parameters=table, splits={"fractions": HALVES, "group": "wing", "seed": 1})
    found = splits_of(out)
    assert set(found.values()) == {"train", "test"}
    assert all(found[f"run_{n}"] == found[f"run_{n % 8}"] for n in range(24))


def test_a_column_names_the_split_and_a_stored_run_never_moves(stages, runs, out, tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("run,set\nrun_0,train_500\nrun_1,test\nrun_2,\nrun_3,../up\n")
    settings = {"parameters": table, "splits": {"column": "set"}}
    write_runs(runs, range(4))
    empty, unsafe = stages.ingest(**settings).quarantined
    assert '"set" is empty' in empty.reason
    assert "cannot name a split" in unsafe.reason

    table.write_text("run,set\nrun_0,test\nrun_1,test\nrun_2,test\nrun_3,test\n")
    (moved,) = stages.ingest(**settings).quarantined
    assert "stored in train_500, and its row now puts it in test" in moved.reason
    assert splits_of(out) == {
        "run_0": "train_500",
        "run_1": "test",
        "run_2": "test",
        "run_3": "test",
    }


def test_required_fields_follow_the_split_that_a_run_is_given(stages, runs, tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("run,set\na,train\nb,test\n")
    write_run(runs, "a", 0, pressure=None)
    write_run(runs, "b", 0, pressure=None, side=5)
    checks = {"required": {"train": ["pressure"]}}
    report = stages.ingest(parameters=table, splits={"column": "set"}, checks=checks)
    assert (report.num_samples, report.quarantined[0].run) == ({"test": 1}, "a")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"splits": {"column": "Sets"}}, 'splits.column: .* no column "Sets". Did you mean "set"'),
        ({"splits": {"fractions": HALVES, "group": "wing"}}, 'splits.group: .* no column "wing"'),
        ({"checks": {"required": {"trian": ["p"]}}}, 'no split "trian". Did you mean "train"'),
    ],
)
def test_a_rule_that_names_nothing_is_refused(stages, runs, tmp_path, settings, message):
    (tmp_path / "table.csv").write_text("run,set\nrun_0,train\n")
    write_runs(runs, [0])
    with pytest.raises(ValueError, match=message):
        stages.ingest(parameters=tmp_path / "table.csv", **settings)


def test_groups_that_are_set_later_count_the_runs_that_are_stored(stages, runs, out, tmp_path):
    table = tmp_path / "table.csv"
    wings = {"run_0": "a train", "run_1": "b train", "run_2": "b test", "run_3": "a", "run_4": "b"}
    rows = (f"{run},{wing[0]},{wing[2:]}\n" for run, wing in wings.items())
    table.write_text("run,wing,set\n" + "".join(rows))
    write_runs(runs, range(3))
    stages.ingest(parameters=table, splits={"column": "set"})
    write_runs(runs, [3, 4])
    report = stages.ingest(parameters=table, splits={"fractions": {"test": 1}, "group": "wing"})
    assert report.num_samples == {"train": 3, "test": 1}
    assert 'group "b" is already spread over test, train' in report.quarantined[0].reason


def test_splits_by_a_column_need_parameters(stages, runs):
    write_runs(runs, [1])
    with pytest.raises(simshard.UsageError, match="need a table"):
        stages.ingest(splits={"column": "set"})
