"""The commands, as a user runs them."""

import json

import numpy as np
import pytest
from commands import run
from history import last_flow_run
from huggingface_hub import snapshot_download
from samples import assert_same, contents, flip, sample, shared_data, write_run, write_runs

import simshard
from simshard.cli.demo_solver import solve


def test_real_simulations_in_and_an_exact_published_dataset_out(prefect_server, hub, tmp_path, out):
    plaid = pytest.importorskip("plaid", reason="pyplaid is not installed")
    source = shared_data("plaid_cfd")
    done = run("ingest", source, "out", "--hub", "me/cfd", cwd=tmp_path)
    assert "Runs: 20 added." in done.stdout
    assert "me/cfd (private)" in done.stdout
    assert "20/20 runs" in done.stderr
    assert "Starting a Prefect server" not in done.stderr
    assert last_flow_run("publish me/cfd")[0].state.is_completed()

    copy = snapshot_download("me/cfd", repo_type="dataset", local_dir=tmp_path / "copy")
    for dataset in map(simshard.open_dataset, (out, copy)):
        assert {name: len(split) for name, split in dataset.items()} == {"train": 10, "test": 10}
        assert list(dataset.problem_definitions) == ["regression_1"]
        for name, split in dataset.items():
            for i, read in enumerate(split):
                original = plaid.Sample.load_from_dir(source / f"data/{name}/sample_{i:09d}")
                assert_same(original, read)


def test_the_demo_quarantines_two_runs_and_its_advice_works(prefect_server, tmp_path):
    shown = run("demo", cwd=tmp_path).stdout
    assert "34 added, 2 quarantined" in shown
    assert 'run_013: field "temperature" has' in shown
    assert "run_027: it was cut short" in shown
    assert "simshard info simshard-demo/dataset" in shown
    assert "temperature" in run("info", "simshard-demo/dataset", cwd=tmp_path).stdout
    assert "Nothing new" in run("demo", cwd=tmp_path).stdout

    config = tmp_path / "simshard-demo" / "simshard.yaml"
    config.write_text(config.read_text().replace("end_time: 1.0", "end_time: 0.4"))
    assert "Runs: 1 added." in run("ingest", cwd=config.parent).stdout
    info = json.loads(run("info", "--json", "dataset", cwd=config.parent).stdout)
    assert (info["version"], sum(info["num_samples"].values())) == (2, 35)
    assert [sorted(each) for each in info["quarantined"]] == [["reason", "run"]]


def test_the_demos_solver_agrees_with_the_analytic_solution():
    solved = solve(diffusivity=0.005, speed=0, angle=0, until=1)
    width = 0.02 + 4 * 0.005
    exact = 100 * 0.02 / width * np.exp(-((solved["points"] - 0.5) ** 2).sum(axis=1) / width)
    assert np.abs(solved["temperature"][-1] - exact).max() < 0.02 * exact.max()


def test_json_is_alone_on_standard_output_whatever_a_reader_prints(prefect_server, runs, tmp_path):
    write_runs(runs, range(2))
    (tmp_path / "table.csv").write_text("run,k\nrun_0,1\nrun_1,2\n")
    (tmp_path / "chatty.py").write_text(
        "import numpy\nprint('loaded')\n"
        "def read(path):\n    print('reading')\n    return dict(numpy.load(path))\n"
    )
    (tmp_path / "simshard.yaml").write_text("runs: runs\noutput: out\nreader: chatty:read\n")
    flags = ["--json", "--parameters", "../table.csv", "--shard-size", "1kB", "--workers", "1"]
    done = run("ingest", "../simshard.yaml", *flags, cwd=runs)
    assert json.loads(done.stdout)["num_samples"] == {"train": 2}
    assert done.stderr.count("reading") == 2
    assert len(contents(tmp_path / "out" / "data")) == 2
    assert simshard.open_dataset(tmp_path / "out")["train"][1]["k"] == 2


def test_too_many_failures_give_status_1_and_every_reason(prefect_server, runs, out, tmp_path):
    write_run(runs, "\x1b[2Jbad", 0, pressure=np.full(16, np.inf))
    done = run("ingest", "runs", "out", "--json", cwd=tmp_path, status=1)
    assert '\\x1b[2Jbad: field "pressure" has 16 infinite values' in done.stderr
    assert "error: 1 of 1 run failed" in done.stderr
    assert len(json.loads(done.stdout)["quarantined"]) == 1
    assert not (out / "manifest.json").exists()


def test_a_failed_publication_leaves_the_commit_for_publish(prefect_server, hub, runs, tmp_path):
    write_runs(runs, [0])
    done = run("ingest", "runs", "out", "--hub", "me/cfd", cwd=tmp_path, status=1, HF_TOKEN="hf_no")
    assert "hf auth login" in done.stderr
    assert "Version 1 is committed" in done.stderr
    done = run("publish", "out", "me/cfd", "--public", "--json", cwd=tmp_path)
    assert (json.loads(done.stdout)["version"], hub.repos["me/cfd"].private) == (1, False)


def test_verify_names_the_shard_and_the_sample(out, tmp_path):
    simshard.save_to_disk(out, sample, {"train": range(3)})
    assert "all 3 samples in 1 shard" in run("verify", "out", cwd=tmp_path).stdout
    (shard,) = out.glob("data/train/*")
    flip(shard, -1400)
    shown = run("verify", "out", cwd=tmp_path, status=1).stdout
    assert shard.name in shown
    assert "affected: sample_000000002 (run 2)\n" in shown
    assert not json.loads(run("verify", "out", "--json", cwd=tmp_path, status=1).stdout)["ok"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("ingest", 2, "simshard.yaml does not exist"),
        ("ingest runs", 2, "runs is a folder"),
        ("ingest absent out", 2, "absent does not exist"),
        ("ingest empty out", 1, "No run was found"),
        ("ingest runs mine", 2, "not a simshard dataset, and holds thesis.tex"),
        ("ingest runs out --hub cfd", 2, "OWNER/NAME"),
        ("ingest runs out --public", 2, "--public needs a repository"),
        ("ingest runs out --shard-size big", 2, "shard_size"),
        ("ingest runs out --parameters absent.csv", 2, "absent.csv: No such file"),
        ("ingest typo.yaml", 2, 'Did you mean "output"'),
        ("info mine", 2, "not a simshard dataset"),
        ("publish absent me/cfd", 2, "no such folder"),
        ("demo mine", 2, "holds other files"),
    ],
)
def test_a_mistake_is_one_message_and_touches_nothing(runs, tmp_path, arguments, status, message):
    write_runs(runs, [0])
    (tmp_path / "empty").mkdir()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "thesis.tex").write_text("precious")
    (tmp_path / "typo.yaml").write_text("runs: runs\nouput: out\n")
    before = contents(tmp_path)
    done = run(*arguments.split(), cwd=tmp_path, status=status)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert message in done.stderr
    assert contents(tmp_path) == before
