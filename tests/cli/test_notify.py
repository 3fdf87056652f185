"""`simshard notify`, where no server is known."""

import json

from in_process import invoke
from samples import write_runs


def notify(*arguments, cwd, status=0):
    return invoke("notify", *arguments, cwd=cwd, status=status, PREFECT_API_URL=None)


def test_several_runs_are_marked_and_a_wildcard_may_include_markers(runs):
    write_runs(runs, range(3))
    done = notify("run_0.npz", "run_1.npz", cwd=runs)
    assert done.stdout == "Marked run_0.npz, run_1.npz as finished.\n"
    assert done.stderr.count("no event was sent") == 1

    result = json.loads(notify(*sorted(runs.iterdir()), "--json", cwd=runs).stdout)
    markers = [str(runs / f"run_{number}.npz.done") for number in range(3)]
    assert (result["marker"], result["markers"]) == (markers[0], markers)
    assert sorted(map(str, runs.glob("*.done"))) == markers
    assert "is a marker" in notify(markers[0], cwd=runs, status=2).stderr


def test_one_mistyped_run_marks_none(runs):
    write_runs(runs, [0])
    assert "typo does not exist" in notify("run_0.npz", "typo", cwd=runs, status=2).stderr
    assert list(runs.glob("*.done")) == []


def test_each_folder_of_runs_is_woken_once(tmp_path, monkeypatch):
    woken = []
    monkeypatch.setattr("simshard.cli.server.notify.wake", woken.append)
    for name in "ab":
        write_runs(tmp_path / name, range(2))
    assert notify(*sorted(tmp_path.glob("*/*.npz")), cwd=tmp_path).stderr == ""
    assert woken == [tmp_path / "a", tmp_path / "b"]
