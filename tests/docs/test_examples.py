"""The examples in the documentation and in examples/ run."""

import gc
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from in_process import invoke
from ingests import reasons
from manual import ROOT, blocks
from plain import Stages

import simshard
from simshard.cli.demo import write_campaign
from simshard.config.loader import load_config


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """What `simshard demo` leaves, made without a server."""
    config = load_config(write_campaign(tmp_path_factory.mktemp("demo")))
    Stages(config.runs, config.output).ingest(**config.model_dump(exclude_unset=True))
    return config.output.parent


@pytest.fixture
def beside_the_demo(demo, tmp_path):
    shutil.copytree(demo, tmp_path / "simshard-demo")
    return tmp_path


def run_examples(page, folder):
    (folder / "example.py").write_text("\n".join(blocks(page, "python")))
    subprocess.run([sys.executable, "example.py"], cwd=folder, check=True)


def test_python_examples_run(beside_the_demo, hub):
    run_examples("README.md", beside_the_demo)
    for page in ("convert", "python", "format", "transforms"):
        run_examples(f"docs/{page}.md", beside_the_demo)


# webdataset leaves its shards to the garbage collector.
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_the_webdataset_examples_run(beside_the_demo, hub, monkeypatch):
    """In this process, which has imported torch already."""
    monkeypatch.chdir(beside_the_demo)
    names = {}
    exec("\n".join(blocks("docs/webdataset.md", "python")), names)
    names.clear()
    gc.collect()


def test_the_plaid_examples_run(hub, tmp_path):
    pytest.importorskip("plaid", reason="pyplaid is not installed")
    run_examples("docs/plaid.md", tmp_path)


def test_the_example_reader_transform_check_and_table_work_together(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, pressure in ((1, -1), (2, 101325)):
        (folder := tmp_path / "runs" / f"run_00{number}").mkdir(parents=True)
        np.savetxt(folder / "probe.txt", np.diag([1, 1, pressure]))
    (tmp_path / "parameters.csv").write_text(*blocks("docs/parameters.md", "csv"))
    (tmp_path / "my_code.py").write_text("\n".join(blocks("docs/own-code.md", "python")))
    (tmp_path / "simshard.yaml").write_text(*blocks("docs/own-code.md", "yaml"))
    config = load_config(tmp_path / "simshard.yaml")
    report = Stages(config.runs, config.output).ingest(**config.model_dump(exclude_unset=True))
    assert reasons(report) == {"run_001": "the pressure is negative"}
    (second,) = simshard.open_dataset(config.output)["train"]
    assert (second["pressure"].tolist(), second["mach"].tolist()) == ([0, 0, 101325], [0.8])
    assert second["Cp"] == pytest.approx([-1 / 0.448, -1 / 0.448, 0])


def test_the_pages_run_and_the_surrogates_loss_falls(beside_the_demo, hub, capsys, monkeypatch):
    torch = pytest.importorskip("torch", reason="torch is not installed")
    torch.set_num_threads(1)  # other tests are running on the other cores
    monkeypatch.chdir(beside_the_demo)
    simshard.push_to_hub("me/demo", "simshard-demo/dataset")
    for page in ("docs/loader.md", "docs/publish.md", "docs/remote.md"):
        exec("\n".join(blocks(page, "python")), {})

    runpy.run_path(ROOT / "examples" / "train_surrogate.py")["main"](epochs=3)
    losses = re.findall(r"training loss (\S+), test loss (\S+)", capsys.readouterr().out)
    for first, last in zip(losses[0], losses[-1], strict=True):
        assert float(last) < float(first) / 2

    # This rank's last batches hold nothing valid.
    monkeypatch.setenv("RANK", "9")
    monkeypatch.setenv("WORLD_SIZE", "10")
    runpy.run_path(ROOT / "examples" / "train_surrogate.py")["main"](epochs=1)
    assert re.search(r"training loss [\d.]+, test loss [\d.]+", capsys.readouterr().out)


def test_the_documented_downloads_give_all_and_a_part(beside_the_demo, hub):
    simshard.push_to_hub("me/demo", beside_the_demo / "simshard-demo/dataset")
    for line in blocks("docs/publish.md", "sh")[-1].splitlines():
        invoke(*shlex.split(line)[1:], cwd=beside_the_demo)
    whole, part = (simshard.open_dataset(beside_the_demo / name) for name in ("whole", "part"))
    assert sum(map(len, whole.values())) == 34
    assert (len(part["train"]), len(part["test"])) == (11, len(whole["test"]))
    assert ("temperature" in part["test"][0], "speed" in part["test"][0]) == (True, False)


@pytest.fixture(scope="module")
def derived_datasets(demo, tmp_path_factory):
    """The demo's dataset, and those that the page on training derives from it."""
    folder = tmp_path_factory.mktemp("models")
    shutil.copytree(demo, folder / "simshard-demo")
    for text in blocks("docs/training.md", "yaml"):
        (folder / "simshard.yaml").write_text(text)
        config = load_config(folder / "simshard.yaml")
        Stages(config.runs, config.output).ingest(**config.model_dump(exclude_unset=True))
    return folder


def test_the_page_on_training_runs(derived_datasets, monkeypatch):
    pytest.importorskip("torch", reason="torch is not installed")
    monkeypatch.chdir(derived_datasets)
    exec("\n".join(blocks("docs/training.md", "python")), {})


@pytest.mark.filterwarnings("ignore:.*LeafSpec")
@pytest.mark.parametrize("name", ["train_grid", "train_graph", "train_points"])
def test_a_models_loss_falls(name, derived_datasets, capsys, monkeypatch):
    torch = pytest.importorskip("torch", reason="torch is not installed")
    torch.set_num_threads(1)
    monkeypatch.chdir(derived_datasets)
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(f"{ROOT}/examples/{name}.py", run_name="__main__")
    losses = re.findall(r"epoch \d+: loss (\S+)", capsys.readouterr().out)
    assert float(losses[-1]) < float(losses[0]) / 2, losses
