"""The examples in the documentation and in examples/ run."""

import gc
import re
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest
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
    for page in ("README.md", "docs/python.md", "docs/format.md", "docs/transforms.md"):
        run_examples(page, beside_the_demo)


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


def test_the_example_reader_and_table_work_together(stages, reader, runs, out, tmp_path):
    for number in (1, 2):
        (runs / f"run_00{number}").mkdir()
        np.savetxt(runs / f"run_00{number}" / "probe.txt", np.eye(3) * number)
    (tmp_path / "table.csv").write_text(*blocks("docs/sources.md", "csv"))
    stages.ingest(
        reader=reader(*blocks("docs/sources.md", "python")), parameters=tmp_path / "table.csv"
    )
    second = simshard.open_dataset(out)["train"][1]
    assert (second["pressure"].tolist(), second["mach"].tolist()) == ([0, 0, 2], [0.8])


def test_the_pages_run_and_the_surrogates_loss_falls(beside_the_demo, hub, capsys, monkeypatch):
    torch = pytest.importorskip("torch", reason="torch is not installed")
    torch.set_num_threads(1)  # other tests are running on the other cores
    monkeypatch.chdir(beside_the_demo)
    simshard.push_to_hub("me/demo", "simshard-demo/dataset")
    for page in ("docs/training.md", "docs/remote.md"):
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


@pytest.fixture(scope="module")
def derived_datasets(demo, tmp_path_factory):
    """The demo's dataset, and those that the page on models derives from it."""
    folder = tmp_path_factory.mktemp("models")
    shutil.copytree(demo, folder / "simshard-demo")
    for text in blocks("docs/models.md", "yaml"):
        (folder / "simshard.yaml").write_text(text)
        config = load_config(folder / "simshard.yaml")
        Stages(config.runs, config.output).ingest(**config.model_dump(exclude_unset=True))
    return folder


def test_the_page_on_models_runs(derived_datasets, monkeypatch):
    pytest.importorskip("torch", reason="torch is not installed")
    monkeypatch.chdir(derived_datasets)
    exec("\n".join(blocks("docs/models.md", "python")), {})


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
