"""The commands that use a Prefect server, as a user runs them."""

import json

import numpy as np
import pytest
from commands import run
from history import last_flow_run
from huggingface_hub import snapshot_download
from in_process import invoke
from samples import assert_same, contents, shared_data, write_run, write_runs

import simshard
from simshard.cli import doctor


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
    assert "temperature" in invoke("info", "simshard-demo/dataset", cwd=tmp_path).stdout
    assert "Nothing new" in invoke("demo", cwd=tmp_path).stdout

    config = tmp_path / "simshard-demo" / "simshard.yaml"
    config.write_text(config.read_text().replace("end_time: 1.0", "end_time: 0.4"))
    assert "Runs: 1 added." in invoke("ingest", cwd=config.parent).stdout
    info = json.loads(invoke("info", "--json", "dataset", cwd=config.parent).stdout)
    assert (info["version"], sum(info["num_samples"].values())) == (2, 35)
    assert [sorted(held) for held in info["quarantined"]] == [["reason", "run"]]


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
    done = invoke("publish", "out", "me/cfd", "--public", "--json", cwd=tmp_path)
    assert (json.loads(done.stdout)["version"], hub.repos["me/cfd"].private) == (1, False)


def test_doctor_names_what_fails_and_goes_on(prefect_server, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "")
    monkeypatch.setattr("tempfile.tempdir", "/nonexistent")
    checkup = doctor.examine()
    assert (checkup.ok, checkup.hub_token) == (False, False)
    lines = doctor.checkup_lines(checkup)
    assert ["FAILED" in lines[1], "/api answers" in lines[2], "hf auth" in lines[3]] == [True] * 3


def test_a_files_choice_of_public_is_not_for_another_repository(
    prefect_server, hub, no_card_picture, runs, tmp_path
):
    write_runs(runs, [0])
    text = "runs: runs\noutput: out\nworkers: 0\nhub: {repo: me/open, private: false}\n"
    (tmp_path / "simshard.yaml").write_text(text)
    for repo in ("me/secret", "me/open"):
        invoke("ingest", "--hub", repo, cwd=tmp_path)
    assert (hub.repos["me/secret"].private, hub.repos["me/open"].private) == (True, False)
