"""`checks.functions`, `checks.accept` and `simshard check`."""

import json

import pytest
from in_process import invoke
from ingests import NAN, reasons
from meshes import unpacked
from samples import contents, write_run, write_runs

import simshard
from simshard.maintenance.check import check

BALANCE = """
    def f(sample):
        sample["pressure"][:] = 0
        if sample["imbalance"] * sample.times[0] > {limit}:
            raise simshard.Reject(f"mass imbalance of {{sample['imbalance'][0]}}%")
"""


def failing(report):
    return {each.run: each.reason for each in report.failed}


@pytest.fixture
def three(runs):
    for number in (1, 2, 3):
        write_run(runs, f"run_{number}", number, steps=3, imbalance=number)


def test_a_check_sees_each_step_and_its_reason_stands_as_it_is(stages, three, runs, out, own_code):
    report = stages.ingest(checks={"functions": [own_code(BALANCE.format(limit=1))]})
    assert reasons(report) == {"run_3": "mass imbalance of 3%"}
    assert simshard.open_dataset(out)["train"][0]["pressure"].all()

    write_run(runs, "run_1", 7, steps=3, imbalance=9)
    write_run(runs, "run_4", 4, steps=3, imbalance=0)
    report = stages.ingest(checks={"functions": [own_code(BALANCE.format(limit=2))]})
    assert (report.added, reasons(report)) == (2, {"run_1": "mass imbalance of 9%"})
    assert "The earlier results of run_1 stay in the dataset" in " ".join(report.warnings)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("def f(sample):\n    return sample['imbalance'][0] < 3", "mine:f returns False. A check"),
        ("def f(sample):\n    assert sample['imbalance'] < 3", "AssertionError (mine.py, line 4)"),
        (
            "@simshard.all_steps\ndef f(sample):\n    if sample['imbalance'] == len(sample.times):"
            "\n        raise simshard.Reject",
            "mine:f rejects it.",
        ),
    ],
)
def test_no_way_of_failing_passes_for_success(stages, three, own_code, source, reason):
    found = reasons(stages.ingest(checks={"functions": [own_code(source)]}))
    assert list(found) == ["run_3"]
    assert reason in found["run_3"]


def test_a_reader_can_reject(stages, three, counting):
    reader = counting('if path.stem == "run_2": raise __import__("simshard").Reject("too coarse")')
    assert reasons(stages.ingest(reader=reader)) == {"run_2": "too coarse"}


def test_accepted_runs_get_in_and_the_catalog_says_what_they_failed(
    stages, three, runs, out, own_code
):
    write_run(runs, "nan", 0, pressure=NAN, imbalance=0)
    write_run(runs, "twin", 1, steps=3, imbalance=1)
    (runs / "torn.npz").write_bytes(b"PK")
    checks = {"functions": [own_code(BALANCE.format(limit=1))], "max_failed_share": 1}
    assert reasons(stages.ingest(checks=checks)).keys() == {"nan", "run_3", "torn", "twin"}

    accept = ["nan", "run_1", "run_3", "torn", "twin", "run_33"]
    report = stages.ingest(checks=checks | {"accept": accept})
    assert (report.added, list(reasons(report))) == (3, ["torn"])
    assert 'checks.accept: there is no run "run_33". Did you mean "run_3"?' in report.warnings
    train = simshard.open_dataset(out)["train"]
    accepted = train.catalog.set_index("run")["accepted"].dropna()
    assert accepted["run_3"] == "mass imbalance of 3%."
    assert ("NaN" in accepted["nan"], "duplicate of run_1" in accepted["twin"]) == (True, True)
    assert [each.run for each in train.where("accepted is None")] == ["run_1", "run_2"]
    stages.compact()
    assert "run_3: mass imbalance of 3%." in invoke("info", out, cwd=out).stdout


def test_check_lists_what_fails_today_and_changes_nothing(stages, three, runs, out, own_code):
    write_run(runs, "twin", 1, steps=3, imbalance=1)
    write_run(runs, "short", 5, steps=2, imbalance=0)
    write_run(runs, "sized", 6, steps=3, imbalance=0, probe=[1.0, 2.0, 3.0, 4.0, 5.0])
    usual = {"allow_duplicates": True, "fields": {"probe": {"allow_any_size": True}}}
    stages.ingest(checks=usual)
    assert check(stages.config(checks=usual)).ok
    assert stages.ingest(checks=usual).warnings == []

    checks = {"functions": [own_code(BALANCE.format(limit=1))], "end_time": 0.5, "accept": "twin"}
    assert "simshard check" in stages.ingest(checks=checks).warnings[0]
    before = contents(out)
    report = check(stages.config(checks=checks))
    assert failing(report).keys() == {"run_3", "short", "sized"}
    assert failing(report)["run_3"] == "mass imbalance of 3%"
    assert "cut short at t=0.25" in failing(report)["short"]
    assert [each.run for each in report.accepted] == ["twin"]
    assert contents(out) == before


def test_check_says_what_it_cannot_judge(stages, tmp_path, out):
    runs = unpacked("ramp", tmp_path / "ramp") / "runs"
    settings = {"runs": runs, "times": {"stride": 2, "start": 1}}
    stages.ingest(**settings)
    (runs / "case_02" / "log.simpleFoam").unlink()
    report = check(stages.config(**settings, checks={"converged": True, "end_time": 1000}))
    assert list(failing(report)) == ["case_04"]
    assert [each[:44] for each in report.warnings] == [
        "checks.end_time is not applied to case_01, c",
        "checks.converged is not applied to case_02: ",
    ]


def test_check_and_ingest_agree_on_a_broken_check_and_on_changed_times(stages, three, own_code):
    first_step = own_code("""
        @simshard.all_steps
        def f(sample):
            return simshard.Sample({0.0: sample.data[0]})
        def broken(sample):
            sample["absent"]
    """)
    settings = {"transforms": [first_step], "checks": {"end_time": 0.5}}
    assert stages.ingest(**settings).added == 3
    assert check(stages.config(**settings)).ok
    checks = {"functions": [first_step | {"function": "mine:broken"}], "accept": ["run_1"]}
    assert len(check(stages.config(checks=checks)).failed) == 3


def test_an_unconverged_case_can_be_accepted(stages, tmp_path, out):
    runs = unpacked("ramp", tmp_path / "ramp") / "runs"
    stages.ingest(runs=runs, checks={"converged": True, "accept": ["case_04"]})
    (only,) = simshard.open_dataset(out)["train"].where("accepted is not None")
    assert only.run == "case_04"


def test_the_command_checks_in_workers_and_fails_if_a_sample_does(stages, runs, tmp_path, own_code):
    write_runs(runs, range(3))
    stages.ingest(shard_samples=1)
    own_code("def f(sample):\n    if sample.run == 'run_1':\n        raise simshard.Reject('no')")
    config = "runs: runs\noutput: out\nworkers: 2\nchecks: {functions: [mine:f]}\n"
    (tmp_path / "simshard.yaml").write_text(config)
    result = json.loads(invoke("check", "--json", cwd=tmp_path, status=1).stdout)
    assert (result["num_samples"], result["failed"]) == (3, [{"run": "run_1", "reason": "no"}])
    assert "Give the simshard.yaml" in invoke("check", "out", cwd=tmp_path, status=2).stderr
