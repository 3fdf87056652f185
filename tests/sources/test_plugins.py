"""A package adds a reader through the entry point `simshard.readers`."""

import re
import sys
from pathlib import Path

import pytest
from ingests import reasons, stored

import simshard
from simshard.sources.formats.plugins import installed_readers

MANUAL = (Path(__file__).parents[2] / "docs" / "formats.md").read_text().partition("## Adding a")[2]
SOURCE = re.search(r"```python\n(.*?)```", MANUAL, re.S)[1]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Return a function that installs the manual's reader as a package, as pip would leave it."""
    (site := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(site)

    def install(package="probe_reader", source=SOURCE):
        (site / f"{package}.py").write_text(source)
        (info := site / f"{package}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1.0\n")
        entry = re.search(r'simshard.readers"\]\n(.*)', MANUAL)[1].replace('"', "")
        (info / "entry_points.txt").write_text(
            f"[simshard.readers]\n{entry.replace('probe_reader', package)}"
        )
        monkeypatch.syspath_prepend(site)  # which also makes Python look at the folder anew
        installed_readers.cache_clear()

    yield install
    installed_readers.cache_clear()
    sys.modules.pop("probe_reader", None)


def write_probe(path, pressure):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"0 0 {pressure}\n1 0 2\n")
    return path


def test_an_installed_reader_takes_its_files_as_steps_and_runs(install, stages, runs, out):
    for run in range(2):
        for step in range(2):
            write_probe(runs / f"run_{run}" / f"step_{step}.probe", 10 * run + step)
    write_probe(runs / "bad" / "step_0.probe", "oops")
    with pytest.raises(simshard.SimshardError, match="3 of 3 runs failed"):
        stages.ingest()
    install()
    report = stages.ingest()
    assert stored(out) == ["run_0", "run_1"]
    assert simshard.open_dataset(out)["train"][1]["pressure", 1].tolist() == [11, 2]
    assert "probe_reader:read cannot read step_0.probe: ValueError" in reasons(report)["bad"]


def test_a_reader_that_cannot_be_loaded_or_has_a_rival_is_no_fault_of_the_run(install, tmp_path):
    path = write_probe(tmp_path / "a.PROBE", 1)
    install(source="import a_missing_package")
    with pytest.raises(simshard.UsageError, match="cannot be loaded: ModuleNotFoundError"):
        simshard.read_run(path)
    install("rival")
    with pytest.raises(simshard.UsageError, match="Several installed readers"):
        simshard.read_run(path)
