"""The training example, and those of the pages on training and remote reading."""

import re
import runpy

import pytest
from manual import ROOT, blocks

import simshard


@pytest.fixture
def beside_the_demo(stages, tmp_path, monkeypatch):
    torch = pytest.importorskip("torch", reason="torch is not installed")
    monkeypatch.chdir(tmp_path)
    stages.ingest_demo(tmp_path / "simshard-demo")
    # Other tests are running on the other cores.
    torch.set_num_threads(1)


def test_the_pages_run_and_the_surrogates_loss_falls(beside_the_demo, hub, capsys, monkeypatch):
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
