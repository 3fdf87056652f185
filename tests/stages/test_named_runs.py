"""An ingest's report names its runs."""

from ingests import NAN
from samples import write_run, write_runs


def test_the_report_names_the_runs_of_each_outcome(stages, runs):
    write_runs(runs, [0])
    stages.ingest()
    write_run(runs, "run_0", 9)
    write_runs(runs, [1, 2])
    write_run(runs, "bad", 3, pressure=NAN)
    for name in ("run_0", "run_1", "bad"):
        (runs / f"{name}.done").touch()
    report = stages.ingest(finished="notify")
    assert report.lines()[:5] == [
        "Runs: 1 added, 1 replaced, 1 quarantined. 1 run not finished yet.",
        "  added: run_1",
        "  replaced: run_0",
        "  quarantined: bad",
        "  waiting: run_2",
    ]
    assert report.headline() == "1 added, 1 replaced, 1 quarantined, 1 waiting, version 2"
    idle = stages.ingest(finished="notify")
    assert (idle.named_runs(), idle.headline()) == (["waiting: run_2"], "nothing new, 1 waiting")


def test_only_the_first_runs_are_named_however_many_waves_there_are(stages, runs):
    write_runs(runs, range(25))
    first = f"{', '.join(f'run_{number}' for number in range(20))} and 5 more"
    assert stages.ingest(finished="notify").named_runs() == [f"waiting: {first}"]
    report = stages.ingest(wave_size=12 * (runs / "run_0.npz").stat().st_size)
    assert (report.version, report.named_runs()) == (3, [f"added: {first}"])
