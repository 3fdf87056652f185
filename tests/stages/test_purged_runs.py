"""A routine purge of scratch space fails no ingest, and each row stays with its own results."""

import shutil

import pytest
from samples import flip, write_run
from vtk_files import cube, write

import simshard
from simshard.cli.server.notify import mark


@pytest.fixture
def run(runs):
    for step in range(3):
        write_run(runs / "a", f"step_{step}", step)
    (runs / "a/log").write_text("done")
    (runs / "a/case.json").write_text('{"aoa": 2}')
    return runs / "a"


@pytest.fixture
def ingest(stages, tmp_path):
    """Ingest with this Mach number in the table."""

    def ingest(mach, **settings):
        (table := tmp_path / "table.csv").write_text(f"run,mach\na,{mach}\n")
        return stages.ingest(parameters={"file": table, "run_file": "case.json"}, **settings)

    return ingest


def stored(out):
    sample = simshard.open_dataset(out)["train"][0]
    return len(sample.times), sample["mach"], sample["aoa"]


def purge(folder, pattern):
    for path in folder.glob(pattern):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.mark.parametrize("lost", ["a/step_0.npz", "a/*.npz", "a/case.json", "a/*", "a"])
@pytest.mark.parametrize("is_seen_first", [False, True])
def test_a_correction_reaches_a_purged_run_in_one_ingest(
    ingest, run, runs, out, lost, is_seen_first
):
    ingest(0.5)
    purge(runs, lost)
    strict = {"checks": {"max_failed_share": 0}}
    if is_seen_first:
        assert ingest(0.5, **strict).quarantined == []
    report = ingest(0.6, **strict)
    assert (stored(out), report.replaced, report.quarantined) == ((3, 0.6, 2), 1, [])
    assert len(report.held) == (lost not in ("a/*", "a"))
    assert ingest(0.6, **strict).was_idle


def test_a_damaged_sample_is_replaced_by_a_whole_rerun_and_not_by_a_purged_one(ingest, run, out):
    ingest(0.5)
    (shard,) = out.glob("data/train/*")
    flip(shard, shard.read_bytes().index(b'"times"'))
    purge(run, "step_2.npz")
    report = ingest(0.5)
    assert (report.replaced, [held.reason for held in report.held]) == (
        0,
        ["it would lose 1 step."],
    )
    write_run(run, "step_2", 7)
    assert (ingest(0.5).replaced, stored(out)) == (1, (3, 0.5, 2))


def test_a_run_whose_marker_is_purged_too_is_not_waited_for(ingest, run, runs, out):
    marker = mark(run)
    ingest(0.5, finished="notify")
    marker.unlink()
    purge(run, "step_0.npz")
    report = ingest(0.6, finished="notify")
    assert (report.waiting, report.newly_held, stored(out)) == (0, 1, (3, 0.6, 2))


def test_an_empty_folder_of_runs_is_pointed_out(ingest, run, runs):
    ingest(0.5)
    purge(runs, "*")
    assert f"No run was found in {runs}." in ingest(0.5).warnings


@pytest.mark.parametrize("has_crashed", [False, True])
@pytest.mark.parametrize("lost", ["a/step_1.npz", "a"])
def test_the_row_of_a_rerun_does_not_relabel_the_old_results_once_it_is_purged(
    ingest, run, runs, out, has_crashed, lost
):
    write_run(runs / "b", "step_0", 7)
    lax = {"checks": {"max_failed_share": 1}}
    ingest(0.5, **lax)
    purge(run, "step_2.npz")
    write_run(run, "step_1", 9)
    if has_crashed:
        (run / "step_1.npz").write_bytes(b"PK")
    report = ingest(0.7, **lax)
    (entry,) = (entry for entry in (*report.held, *report.quarantined) if entry.run == "a")
    assert "earlier row" in entry.reason
    purge(runs, lost)
    for _ in range(2):
        report = ingest(0.7, **lax)
        assert stored(out) == (3, 0.5, 2)
        assert "a" in {entry.run for entry in (*report.held, *report.quarantined)}
    # Once its own row has been restored, it takes corrections again.
    purge(runs, "a")
    assert ingest(0.5, **lax).held == []
    ingest(0.6, **lax)
    assert stored(out) == (3, 0.6, 2)


def test_a_finer_stride_does_not_explain_a_loss(stages, runs):
    for step in range(9):
        write_run(runs / "a", f"step_{step}", step)
    stages.ingest(times={"stride": 4})
    purge(runs, "a/step_[0-5].npz")
    report = stages.ingest(times={"stride": 2})
    assert (report.version, report.newly_held) == (1, 1)


def test_a_quarantined_run_does_not_fail_again_when_it_is_purged(stages, run, runs):
    for name in ("step_0.npz", "step_1.npz"):
        (runs / "b").mkdir(exist_ok=True)
        (runs / "b" / name).write_bytes(b"PK")
    stages.ingest()
    for name in ("step_0.npz", "step_1.npz"):
        purge(runs / "b", name)
        report = stages.ingest()
        assert (report.failed, [entry.run for entry in report.quarantined]) == (0, ["b"])


@pytest.mark.parametrize("times", [{}, {"last": 1}])
@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("flow", "it would lose its times: the step at 0.2 would be at 2."),
        ("f", "some of its files are gone. The files f_0.vtu"),
    ],
)
def test_a_series_keeps_its_times_when_their_list_is_purged(stages, runs, out, times, name, reason):
    (runs / "a").mkdir()
    for step in range(3):
        write(cube(step + 1.0), runs / f"a/{name}_{step}.vtu")

    def write_list(interval):
        steps = (f'<DataSet timestep="{n * interval}" file="{name}_{n}.vtu"/>' for n in range(3))
        text = f'<VTKFile type="Collection"><Collection>{"".join(steps)}</Collection></VTKFile>'
        (runs / "a/f.pvd").write_text(text)

    write_list(0.1)
    stages.ingest(times=times)
    (runs / "a/f.pvd").unlink()
    (held,) = stages.ingest(times=times).held
    assert held.reason.startswith(reason)
    write_list(0.25)
    assert stages.ingest(times=times).replaced == 1
    assert simshard.open_dataset(out)["train"][0].times[-1] == 0.5
    write_list(10)
    assert stages.ingest(times=times).replaced == 1
    assert simshard.open_dataset(out)["train"][0].times[-1] == 20


@pytest.mark.parametrize(("times", "is_held"), [({}, True), ({"last": 2}, False)])
def test_a_continued_run_does_not_lose_the_steps_that_were_purged(stages, run, times, is_held):
    stages.ingest(times=times)
    purge(run, "step_0.npz")
    write_run(run, "step_3", 3)
    reasons = [held.reason for held in stages.ingest(times=times).held]
    assert reasons == (["it would lose the steps at 0."] if is_held else [])
