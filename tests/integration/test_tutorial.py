"""docs/tutorial.md, block by block: each runs, and prints what the page shows."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from in_process import invoke
from manual import ROOT, assert_printed, text_of

LOSS = r"epoch \d+: loss (\S+), on the test run (\S+)"


def run_command(line, monkeypatch):
    program, *words = shlex.split(line)
    if program == "simshard":
        return invoke(*words, cwd=Path.cwd()).stdout
    if program == "cd":
        monkeypatch.chdir(*words)
    else:
        subprocess.run([program, *words], check=True)
    return ""


def losses(text):
    return [float(loss) for epoch in re.findall(LOSS, text) for loss in epoch]


def test_the_tutorial_leads_from_cases_to_a_model_whose_loss_falls(
    prefect_server, tmp_path, monkeypatch, capsys
):
    torch = pytest.importorskip("torch", reason="torch is not installed")
    torch.set_num_threads(1)  # other tests are running on the other cores
    (checkout := tmp_path / "simshard").mkdir()
    (checkout / "tests").symlink_to(ROOT / "tests")
    monkeypatch.chdir(checkout)

    names, printed = {}, ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text_of("docs/tutorial.md"), re.S):
        if language == "sh":
            printed = "".join(run_command(line, monkeypatch) for line in block.splitlines())
        elif language == "yaml":
            Path("splits.yaml").write_text(block)
        elif language == "python":
            capsys.readouterr()
            exec(block, names)
            printed = capsys.readouterr().out
        elif losses(block):
            # The last digits depend on the processor and on torch's release.
            assert losses(printed) == pytest.approx(losses(block), abs=0.05)
        else:
            assert_printed(block, printed)

    assert "case_04" in Path("dataset-report.html").read_text(encoding="utf-8")
    first_train, first_test, *_, last_train, last_test = losses(printed)
    assert (last_train < first_train / 10, last_test < first_test / 10) == (True, True)
    restored = names["train"].denormalize("p", next(iter(names["test"]))["p"])[0]
    assert restored == pytest.approx(names["dataset"]["test"][0]["CellCenterFields/p"])
