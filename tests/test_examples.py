"""The training example, and those of the pages on training and remote reading."""

import re
import runpy

import pytest
from test_docs import ROOT, blocks

import simshard
from simshard import flows
from simshard.cli.demo import write_campaign
from simshard.model.config_file import load_config
from simshard.stages import executors, workspace

pytest.importorskip("torch", reason="torch is not installed")


@pytest.fixture
def beside_the_demo(prefect_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SIMSHARD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(workspace, "ProcessExecutor", lambda _: executors.Executor())
    flows.ingest(load_config(write_campaign(tmp_path / "simshard-demo")))


def test_the_pages_run_and_the_surrogates_loss_falls(beside_the_demo, hub, capsys):
    simshard.push_to_hub("me/demo", "simshard-demo/dataset")
    for page in ("docs/training.md", "docs/remote.md"):
        exec("\n".join(blocks(page, "python")), {})

    runpy.run_path(ROOT / "examples" / "train_surrogate.py")["main"]()
    losses = re.findall(r"training loss (\S+), test loss (\S+)", capsys.readouterr().out)
    for first, last in zip(losses[0], losses[-1], strict=True):
        assert float(last) < float(first) / 2
