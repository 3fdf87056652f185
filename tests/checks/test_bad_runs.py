"""Runs that did not converge, diverged or repeat themselves, and a case's own tables."""

import gzip
import shutil

import numpy as np
import pytest
from meshes import unpacked
from samples import arrays, write_run, write_runs

import simshard

CONVERGED = {"checks": {"converged": True, "max_failed_share": 1}}


@pytest.fixture
def sweep(runs, tmp_path):
    unpacked("sweep", tmp_path).joinpath("sweep").replace(runs)
    return runs


def reasons(report):
    return {each.run: each.reason for each in report.quarantined}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_each_unfinished_case_has_its_own_reason(stages, sweep):
    log = sweep / "run_6/log.simpleFoam"
    log.write_text(log.read_text().partition("Time = 9\n")[0])
    found = reasons(stages.ingest(**CONVERGED))
    assert stages.ids() == ["run_1", "run_2", "run_3"]
    assert "it never ran" in found["base"]
    assert "stopped at t=5 without meeting its residualControl" in found["run_4"]
    assert "Unknown symmetric matrix solver type PGC" in found["run_5"]
    assert "was killed or is still running" in found["run_6"]


def test_without_a_log_the_residuals_decide(stages, sweep):
    for log in sweep.glob("*/log.*"):
        log.unlink()
    shutil.rmtree(sweep / "run_1/postProcessing")
    found = reasons(stages.ingest(**CONVERGED))
    assert stages.ids() == ["run_2", "run_3", "run_6"]
    assert "no solver's log or residuals" in found["run_1"]
    assert "its last residual" in found["run_4"]


def test_a_transient_case_must_reach_its_end_time(stages, runs, tmp_path):
    timed = unpacked("sweep", tmp_path) / "timed"
    for name in ("short", "whole"):
        shutil.copytree(timed, runs / name)
    edit(runs / "short/system/controlDict", "endTime 1;", "endTime 2;")
    assert "t=1, before its endTime of 2" in reasons(stages.ingest(**CONVERGED))["short"]
    assert stages.ids() == ["whole"]


def test_a_repair_needs_no_log(stages, sweep, out):
    stages.ingest(**CONVERGED)
    (sweep / "run_1/log.simpleFoam").write_text("")
    shutil.rmtree(sweep / "run_1/postProcessing")
    next(out.glob("data/train/*.tar")).unlink()
    assert stages.repair(**CONVERGED).lost == []


def test_other_solvers_are_not_passed_silently(stages, runs):
    write_runs(runs, [1])
    assert "no OpenFOAM case" in stages.ingest(**CONVERGED).warnings[0]


def test_histories_are_right_after_a_rerun_and_a_restart(stages, sweep, out):
    stages.ingest(post_processing=["*"], times={"last": 1}, **CONVERGED)
    _, rerun, restarted, _ = simshard.open_dataset(out)["train"]
    tables = [
        np.loadtxt(sweep / f"run_2/postProcessing/drag/0/coefficient{n}.dat") for n in ("", "_0")
    ]
    assert rerun["Cd"] == tables[1][-1, 1] != tables[0][-1, 1]
    assert rerun["Cd_history"].tolist() == tables[1][:, 1].tolist()
    assert restarted["drag_Time_history"].tolist() == list(range(1, int(restarted.times[-1]) + 1))
    probes = np.loadtxt(sweep / "run_3/postProcessing/sensors/10/p")
    assert restarted["p_probe1"] == probes[-1, 2]


def test_a_missing_entry_of_a_dictionary_quarantines_the_case(stages, sweep):
    edit(sweep / "run_2/0/U", "inlet", "intake")
    parameters = {"openfoam": {"U_in": "0/U:boundaryField/inlet/value"}}
    found = reasons(stages.ingest(parameters=parameters, **CONVERGED))
    assert "0/U has no entry boundaryField/inlet/value" in found["run_2"]


def test_a_run_far_beyond_the_others_is_named_whenever_it_comes(stages, runs):
    write_run(runs, "run_0", 0, pressure=arrays(0)["pressure"] * 1e147)
    assert stages.ingest().warnings == []
    write_runs(runs, range(1, 5))
    (warning,) = stages.ingest().warnings
    assert warning.startswith('run_0 is stored, but "pressure" reaches')
    write_run(runs, "run_5", 5, pressure=arrays(5)["pressure"] * 1e5)
    assert [each[:5] for each in stages.ingest().warnings] == ["run_5"]


def test_a_sweep_over_decades_has_no_outlier(stages, runs):
    for power in range(6):
        velocity = np.full((16, 2), [1, 10.0 ** (-30 + 15 * (power == 5))])
        write_run(
            runs, f"run_{power}", 0, pressure=np.full(16, 10.0**power), U=velocity, k=1000.0**power
        )
    assert stages.ingest().warnings == []


def test_steps_that_repeat_a_frame_are_named(stages, runs):
    pressure = arrays(0, steps=4)["pressure"]
    write_run(runs, "sound", 0, steps=4)
    write_run(runs, "stuck", 0, steps=4, pressure=pressure[[0, 1, 1, 3]], step=np.arange(4))
    (warning,) = stages.ingest().warnings
    assert warning == "stuck: Steps repeat a frame, value for value: t=0.5 repeats t=0.25."


def test_the_end_time_is_that_of_the_run_and_not_of_the_steps_kept(stages, runs):
    write_run(runs, "short", 0, steps=3)
    write_run(runs, "whole", 1, steps=4)
    report = stages.ingest(times={"stride": 2}, checks={"end_time": 0.75})
    assert (list(reasons(report)), stages.ids()) == (["short"], ["whole"])


def test_a_compressed_log_counts(stages, sweep):
    shutil.rmtree(sweep / "run_1/postProcessing")
    log = sweep / "run_1/log.simpleFoam"
    log.with_name("log.simpleFoam.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()
    assert "run_1" not in reasons(stages.ingest(**CONVERGED))


def test_a_steady_case_must_have_written_its_last_iteration(stages, sweep):
    edit(sweep / "run_4/system/fvSolution", "residualControl", "unused")
    (sweep / "run_4/5").rename(sweep / "run_4/3")
    assert "its last result is at t=3" in reasons(stages.ingest(**CONVERGED))["run_4"]


def test_a_table_that_post_process_wrote_afterwards_is_no_rerun(stages, sweep, out):
    table = sweep / "run_1/postProcessing/drag/0/coefficient.dat"
    lines = table.read_text().splitlines(keepends=True)
    header = [line for line in lines if line.startswith("#")]
    table.with_name("coefficient_0.dat").write_text("".join([*header, lines[-1]]))
    stages.ingest(post_processing=["drag"], times={"last": 1}, **CONVERGED)
    assert len(simshard.open_dataset(out)["train"][0]["Cd_history"]) == len(lines) - len(header)
