"""Which files of CalculiX, Ansys and LS-DYNA are one result, which are runs, and which neither."""

import shutil

import numpy as np
import pytest
from ansys_files import write_rst
from ccx import LOAD, MODES, STATIC, solve, step
from d3plot import CUBE, Family
from meshes import points_of, read_noting, zone_of, zones

import simshard
from simshard.config.sources import SourceConfig
from simshard.model.errors import AmbiguousError, SampleError
from simshard.sources.runs import list_runs

ALL_NODES = 49  # in the header of an Ansys file


def calculix(folder, job, size):
    solve(folder / job, STATIC.replace("TIP,3,1.", f"TIP,3,{size}."))
    return ["mesh.msh", "ResultsForLastIterations.frd"]


def ansys(folder, job, size, rank=0, header=None):
    nodes = {n + 4 * rank: (x, y, z + rank) for n, (x, y, z) in enumerate(CUBE, 1)}
    moved = {"dofs": [1, 2, 3], "NSL": {n: np.multiply(at, size) for n, at in nodes.items()}}
    write_rst(folder / f"{job}.rst", nodes, {rank + 1: (185, 1, list(nodes))}, [moved], header)
    return [f"{job}.{end}" for end in ("db", "dat", "esav", "mntr", "out")] + ["README.rst"]


def distributed(folder, job, size):
    for rank in (0, 1):
        ansys(folder, f"{job}{'_' * job[-1].isdigit()}{rank}", size, rank, {ALL_NODES: 12})
    return [f"{job}.dat"]


def combined(folder, job, size):
    distributed(folder, job, size)
    return ansys(folder, job, size)


def dyna(folder, job, size, suffix=".d3plot"):
    model = Family(solids=[[*range(1, 9), 1]])
    folder.mkdir(parents=True, exist_ok=True)
    files = ([[time, model.points * (1 + size * time)]] for time in (0, 1, 2))
    model.write(folder, *files, name="d3plot" if job == "file" else job + suffix)
    return ["d3hsp", "messag", "binout0000", f"{job}.k"]


def write(solver, folder, job, size=1):
    for name in solver(folder, job, size):
        (folder / name).write_text("    1C\n    1UUSER\n" if "frd" in name else "Text\n")


def listed_runs(runs, **settings):
    config = SourceConfig.model_validate({"runs": runs, **settings})
    return {entry.id: entry for entry in list_runs(config, runs.parent / "out")}


@pytest.mark.parametrize("solver", [calculix, distributed, combined, dyna])
@pytest.mark.parametrize("place", ["run{}/file", "run{}"], ids=["folders", "flat"])
def test_a_job_is_one_run_without_a_key_or_a_warning(solver, place, runs, stages):
    for size in (1, 2):
        job = runs / place.format(size)
        write(solver, job.parent, job.name, size)
    report = stages.ingest()
    assert (stages.ids(), report.quarantined, report.warnings) == (["run1", "run2"], [], [])
    sample = simshard.open_dataset(stages.out)["train"][1]
    assert len(points_of(zone_of(sample))) == {calculix: 16, distributed: 12}.get(solver, 8)
    assert len(sample.times) == (3 if solver is dyna else 1)


@pytest.mark.parametrize("solver", [calculix, ansys, dyna])
@pytest.mark.parametrize("groups", [[""], ["a1/", "a2/"]], ids=["flat", "nested"])
def test_init_takes_numbered_jobs_for_runs(solver, groups, init, runs, tmp_path):
    ids = [f"{group}model{number}" for group in groups for number in (1, 2)]
    for size, run in enumerate(ids, 1):
        write(solver, (runs / run).parent, (runs / run).name, size)
    shown, report = init()
    stored = [sample.run for sample in simshard.open_dataset(tmp_path / "dataset")["train"]]
    assert (stored, report.quarantined, report.warnings) == (ids, [], [])
    assert "These look like" not in shown


def test_a_table_beside_a_job_is_still_reported_as_unread(tmp_path):
    write(calculix, tmp_path, "job")
    (tmp_path / "forces.dat").write_text("1 2\n")
    assert "are not read: forces.dat." in read_noting(tmp_path)[1]


@pytest.mark.parametrize("suffix", [".d3plot", ".ptf"])
def test_any_member_of_a_family_stands_for_all_of_it(suffix, runs):
    dyna(runs, "crash", 1, suffix)
    assert list(listed_runs(runs)) == ["crash"]
    for path in (runs, *runs.iterdir()):
        assert simshard.read_run(path).times == [0, 1, 2]


def test_a_family_without_its_first_file_is_one_error_that_names_it(runs):
    dyna(runs, "crash", 1)
    (runs / "crash.d3plot").unlink()
    assert [entry.problem for entry in listed_runs(runs).values()] == [None]
    for path in (runs, runs / "crash.d3plot02"):
        with pytest.raises(SampleError, match=r"crash\.d3plot is missing"):
            simshard.read_run(path)


def test_excluding_the_first_file_excludes_its_family(runs):
    dyna(runs, "crash", 1)
    dyna(runs, "trial", 1)
    assert list(listed_runs(runs, exclude=["trial.d3plot"])) == ["crash"]


@pytest.mark.parametrize(
    "content", [b"Notes\n=====\n", b"default_name\n   22\n", b"LammpS RestartT\0\1\0\0\0"]
)
def test_a_rst_that_is_not_of_ansys_is_no_result_and_no_warning(content, tmp_path):
    np.savez(tmp_path / "result.npz", points=np.eye(2), p=[1.0, 2.0])
    (tmp_path / "other.rst").write_bytes(content)
    sample, warned = read_noting(tmp_path)
    assert (sample["p"].tolist(), warned) == ([1, 2], "")


@pytest.mark.parametrize("content", [b"", b"d\0", bytes(512)])
def test_a_rst_that_was_never_written_is_an_error(content, tmp_path):
    np.savez(tmp_path / "result.npz", points=np.eye(2), p=[1.0, 2.0])
    (tmp_path / "file.rst").write_bytes(content)
    with pytest.raises(SampleError, match=r"file\.rst is"):
        simshard.read_run(tmp_path, formats=["ansys"])


def test_numbered_jobs_in_one_run_are_joined_only_as_declared(tmp_path):
    for number in (1, 2):
        solve(tmp_path / f"step_{number}", step(f"*STATIC\n{number},{number}\n{LOAD}".strip()))
    with pytest.raises(AmbiguousError, match="each a job's whole result") as asked:
        simshard.read_run(tmp_path)
    parts, restarts = (read_noting(tmp_path, **c.settings)[0] for c in asked.value.choices)
    assert {path.rpartition("/")[2] for time in (1, 2) for path in zones(parts, time)} == {
        "step_1",
        "step_2",
    }
    assert (restarts.times, zone_of(restarts)[0]) == ([1, 2], "Zone")


def test_modes_are_never_joined_with_times(tmp_path):
    modes = solve(tmp_path / "a" / "modal", MODES)
    solve(tmp_path / "a" / "static", STATIC)
    sample = simshard.read_run(tmp_path / "a")
    assert [len(zones(sample, time)) for time in sample.times] == [2] * 4

    solve(tmp_path / "a" / "static", step(f"*DYNAMIC,DIRECT\n1,2\n{LOAD}".strip()))
    with pytest.raises(SampleError, match=r"different kinds: modal \(mode\).*static \(time\)"):
        simshard.read_run(tmp_path / "a")

    (tmp_path / "b").mkdir()
    for number in (1, 2):
        shutil.copy(modes, tmp_path / "b" / f"modes_{number}.frd")
    with pytest.raises(AmbiguousError) as asked:
        simshard.read_run(tmp_path / "b", series="time")
    assert [choice.meaning for choice in asked.value.choices] == ["parts of one model, each a zone"]


@pytest.mark.parametrize("solver", [calculix, ansys, dyna])
def test_a_job_beside_its_export_is_read_only_if_formats_lists_it(solver, tmp_path):
    write(solver, tmp_path, "file")
    np.savez(tmp_path / "export.npz", p=[1.0, 2.0])
    sample, notes = read_noting(tmp_path)
    assert not any(path.endswith("node_num_map") for path in sample.features)
    assert f"set formats: [{solver.__name__}]" in notes
    both = simshard.read_run(tmp_path, formats=[solver.__name__])
    assert both["p"].tolist() == [1, 2]
    assert len(both["node_num_map"]) >= 8
