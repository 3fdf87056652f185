"""Runs whose ids have slashes: finding, marking and splitting them, and their parameters."""

import json

import pytest
from samples import write_run

import simshard
from simshard.cli.server.notify import mark
from simshard.model.errors import UsageError
from simshard.stages.finished import markers_in

IDS = ["wing_1/aoa_0", "wing_1/aoa_5", "wing_2/aoa_0", "wing_2/aoa_5"]
NESTED = {"pattern": "wing_*/aoa_*"}


@pytest.fixture(autouse=True)
def _campaign(runs):
    for seed, name in enumerate(IDS):
        write_run(runs / name, "flow", seed)


def column(out, name):
    return list(simshard.open_dataset(out)["train"].catalog[name])


@pytest.mark.parametrize("pattern", ["wing_*/aoa_*", "*/*/", "./*/*", "**/aoa_*"])
def test_the_id_is_the_relative_path(stages, pattern):
    stages.ingest(pattern=pattern)
    assert stages.ids() == IDS


@pytest.mark.parametrize("pattern", ["../*", "/wing_*", "wing_*//aoa_*", "wing_*/**"])
def test_a_pattern_stays_inside_the_runs(stages, pattern):
    with pytest.raises(ValueError, match="not a pattern for paths inside runs"):
        stages.config(pattern=pattern)


def test_a_marker_stands_for_its_run_or_for_all_in_its_folder(stages, runs):
    seen = {markers_in(stages.config(**NESTED))}
    for path, ids in (("wing_2/aoa_0", IDS[2:3]), ("wing_1", [IDS[2], *IDS[:2]])):
        mark(runs / path)
        seen.add(markers_in(stages.config(**NESTED)))
        stages.ingest(finished="notify", **NESTED)
        assert stages.ids() == ids
    assert len(seen) == 3


@pytest.mark.parametrize(
    ("ids", "values"),
    [
        (IDS, [0, 1, 2, 3]),
        ([f"C:\\runs\\{run.upper()}".replace("/", "\\") for run in IDS], [0, 1, 2, 3]),
        ([run.replace("/", "_") for run in IDS], [0, 1, 2, 3]),
        (["wing_2", "wing_1"], [1, 1, 0, 0]),
    ],
)
def test_a_table_names_a_run_or_its_folder(stages, out, tmp_path, ids, values):
    (tmp_path / "t.csv").write_text("run,k\n" + "".join(f"{i},{k}\n" for k, i in enumerate(ids)))
    assert stages.ingest(parameters=tmp_path / "t.csv", **NESTED).warnings == []
    assert column(out, "k") == values


def test_a_run_never_gets_the_row_of_its_namesake_in_another_folder(stages, tmp_path):
    rows = [*IDS[:3], "wing_3/aoa_5"]
    (tmp_path / "t.csv").write_text("run,k\n" + "".join(f"{row},1\n" for row in rows))
    (failed,) = stages.ingest(parameters=tmp_path / "t.csv", **NESTED).quarantined
    assert (failed.run, "has no row" in failed.reason) == ("wing_2/aoa_5", True)


@pytest.mark.parametrize("pattern", ["wing_{wing}/aoa_{aoa}", "wing_{wing}/*", "wing_{wing}"])
def test_run_name_reads_any_part_of_the_path(stages, out, pattern):
    stages.ingest(parameters={"run_name": pattern}, **NESTED)
    assert column(out, "wing") == [1, 1, 2, 2]


def test_a_column_gets_its_files_name_in_all_runs_if_two_files_differ_in_one(stages, runs, out):
    for number, name in enumerate(IDS):
        (runs / name / "in_a.csv").write_text("Cd,Re\n0.5,1e6\n")
        (runs / name / "in_b.csv").write_text(f"Cd,Re\n0.{5 + (number == 3)},1000000\n")
    stages.ingest(parameters={"run_file": "in_*.csv"}, **NESTED)
    assert (column(out, "in_a_Cd"), column(out, "in_b_Cd")) == ([0.5] * 4, [0.5, 0.5, 0.5, 0.6])
    assert column(out, "Re") == [1e6] * 4


def test_samples_of_an_earlier_flat_ingest_are_named(stages):
    stages.ingest(series="time")
    assert stages.ids() == ["wing_1", "wing_2"]
    assert "now divided into several runs: wing_1, wing_2" in stages.ingest(**NESTED).warnings[0]


def test_a_link_to_another_run_is_no_run(stages, runs):
    (runs / "wing_latest").symlink_to("wing_2")
    (runs / "wing_1/aoa_last").symlink_to("aoa_5")
    assert stages.ingest(**NESTED).quarantined == []
    assert stages.ids() == IDS


def lists(tmp_path, **named):
    (tmp_path / "lists.json").write_text(json.dumps(named, indent="\t"))
    return {"splits": {"file": tmp_path / "lists.json"}, **NESTED}


def test_lists_decide_the_splits_and_account_for_every_run(stages, tmp_path):
    settings = lists(tmp_path, train=IDS[:2], test=[IDS[1], IDS[2]], valid=["wing_9/aoa_0"])
    report = stages.ingest(**settings)
    assert report.num_samples == {"train": 1, "test": 1}
    assert [(each.run, "for test and for train" in each.reason) for each in report.quarantined] == [
        (IDS[1], True)
    ]
    for words in (f"has them: {IDS[3]}", "without a run: wing_9/aoa_0", "split valid is empty"):
        assert words in " ".join(report.warnings)
    report = stages.ingest(**lists(tmp_path, train=["wing_1", IDS[2]], test=[IDS[3]]))
    assert (report.num_samples, report.quarantined) == ({"train": 2, "test": 2}, [])
    assert f"another split than the one now given: {IDS[2]}" in report.warnings[0]


def test_lists_that_do_not_fit_stop_the_ingest(stages, tmp_path):
    with pytest.raises(UsageError, match="lists none of the runs"):
        stages.ingest(**lists(tmp_path, train=["car_1"]))
    settings = lists(tmp_path, full_train=IDS)
    settings["splits"]["lists"] = {"train": "ful_train"}
    with pytest.raises(UsageError, match='Did you mean "full_train"'):
        stages.ingest(**settings)
