"""`log --run` and `diff` say what changed in a run, so that a user finds the version to restore."""

import json
import re

import pytest
from in_process import invoke
from samples import write_run, write_runs

from simshard.maintenance.restore import restore
from simshard.store.local import LocalStore

EPOCH = 1_700_000_000


def lines_of(*arguments, cwd):
    """Return a command's output, without the dates."""
    return re.sub(r"  \d{4}-\S+", "", invoke(*arguments, cwd=cwd).stdout).splitlines()


@pytest.fixture
def history(stages, runs):
    write_runs(runs, [0], steps=4)
    stages.ingest()
    write_run(runs, "run_1", 1, steps=4, k=[1.0] * 16, nu=0.01)
    stages.ingest()
    write_run(runs, "run_0", 50, steps=4)
    stages.ingest()
    write_run(runs, "run_1", 51, steps=2, nu=0.02)
    stages.ingest(replace=["run_1"])
    stages.compact()
    restore(stages.saved_config(), 3, ["run_1"])
    stages.remove("run_1")


def test_the_log_of_a_run_has_only_the_versions_that_changed_it(history, tmp_path):
    assert lines_of("log", "out", "--run", "run_1", cwd=tmp_path) == [
        "   7  removed from train",
        "   6  replaced, restored from version 3: steps 2 -> 4; last time 0.25 -> 0.75; gained k; "
        "changed pressure; nu 0.02 -> 0.01",
        "   4  replaced: steps 4 -> 2; last time 0.75 -> 0.25; lost k; changed pressure; "
        "nu 0.01 -> 0.02",
        "   2  added to train",
        "To get the sample of one of these versions back:",
        "  simshard restore out VERSION run_1",
    ]
    found = json.loads(invoke("log", "out", "--run", "run_1", "--json", cwd=tmp_path).stdout)
    assert [own["event"] for own in found["versions"]] == ["removed", *["replaced"] * 2, "added"]
    assert found["versions"][2]["difference"]["steps"] == [4, 2]
    error = invoke("log", "out", "--run", "rum_0", cwd=tmp_path, status=2).stderr
    assert 'has the run "rum_0". Did you mean "run_0"?' in error


def test_the_oldest_kept_version_is_not_said_to_have_added_a_run(history, stages, tmp_path):
    stages.compact(retention={"versions": 3})
    assert lines_of("log", "out", "--run", "run_0", cwd=tmp_path) == [
        "   5  in train in the oldest kept version"
    ]


def test_a_lost_shard_does_not_hide_a_runs_other_versions(history, out, tmp_path):
    folder = LocalStore(out)
    folder.locate(folder.read_version(3).shards[0].tar).unlink()
    damaged, added, *_ = lines_of("log", "out", "--run", "run_0", cwd=tmp_path)
    assert re.fullmatch("   3  replaced: .* is missing", damaged)
    assert added == "   1  added to train"


def test_diff_shows_every_new_parameter_with_its_old_value(stages, runs, tmp_path):
    write_runs(runs, range(25))
    table = tmp_path / "table.csv"
    for factor, steel in ((1, "A2"), (2, "A4")):
        rows = "".join(f"run_{n},{(n + 1) * factor / 4},{steel},7\n" for n in range(25))
        table.write_text(f"run,nu,steel,same\n{rows}")
        stages.ingest(parameters={"file": table})
    lines = lines_of("diff", "out", 1, 2, cwd=tmp_path)
    for n in range(25):
        assert f'    run_{n}: nu {(n + 1) / 4} -> {(n + 1) / 2}, steel "A2" -> "A4"' in lines
    found = json.loads(invoke("diff", "out", 1, 2, "--json", cwd=tmp_path).stdout)
    assert found["samples"][0] == {
        "run": "run_0",
        "split": "train",
        "steps": [1, 1],
        "last_time": [0, 0],
        "fields": {"added": [], "removed": [], "changed": []},
        "parameters": {"nu": [0.25, 0.5], "steel": ["A2", "A4"]},
    }


def test_diff_tells_large_times_apart(stages, runs, tmp_path):
    for last in (60, 120):
        write_run(runs, "run_0", 0, steps=2, time=[EPOCH, EPOCH + last])
        stages.ingest()
    assert "last time 1700000060 -> 1700000120" in invoke("diff", "out", 1, 2, cwd=tmp_path).stdout


def test_diff_names_the_changed_member_of_a_keyed_sample(stages, runs, reader, tmp_path):
    own = reader(
        "def read(path):\n    return {'__key__': 'a', 'a.txt': 'same', 'b.bin': path.read_bytes()}"
    )
    for seed in (0, 1):
        write_run(runs, "run_0", seed)
        stages.ingest(reader=own)
    assert "    run_0: changed b.bin" in lines_of("diff", "out", 1, 2, cwd=tmp_path)
