"""Each section of docs/examples.md is true of its campaign."""

import re

import campaigns
import pytest
import yaml
from manual import text_of

import simshard

CAMPAIGNS = {
    "Nested runs": campaigns.nested,
    "An OpenFOAM sweep": campaigns.openfoam,
    "The Well": campaigns.well,
    "PDEBench": campaigns.pdebench,
    "Arrays with a sample axis": campaigns.arrays,
    "A volume, slices, a geometry and forces": campaigns.cars,
    "Parameters in names, and splits in a file": campaigns.airfoils,
    "netCDF": campaigns.weather,
}
SECTIONS = dict(part.split("\n", 1) for part in text_of("docs/examples.md").split("\n## ")[1:])


def holds(written, shown):
    if isinstance(shown, dict):
        return all(holds(written[key], value) for key, value in shown.items())
    return written == shown


@pytest.mark.parametrize("title", SECTIONS)
def test_a_worked_example(title, init, runs, tmp_path):
    def blocks(language):
        return re.findall(rf"```{language}\n(.*?)```", SECTIONS[title], re.S)

    CAMPAIGNS[title](runs)
    assert all((tmp_path / name).is_file() for name in blocks("text")[0].split())
    shown, report = init()
    assert re.search(r"^`(\d.*)`$", SECTIONS[title], re.M)[1] in shown
    assert ("warning" in shown) == bool(re.search("warning|quarantine", SECTIONS[title]))
    assert report.warnings == report.drift == []
    written = yaml.safe_load((tmp_path / "simshard.yaml").read_text())
    assert holds(written, yaml.safe_load("".join(blocks("yaml"))))
    exec(*blocks("python"), {"data": simshard.open_dataset(tmp_path / "dataset")})
