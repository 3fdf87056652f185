"""The documentation's examples run, and it names every setting."""

import re
import subprocess
import sys

import numpy as np
import pytest
from manual import ROOT, blocks, text_of

import simshard
from simshard.config.loader import load_config
from simshard.config.section import Section


@pytest.fixture
def beside_the_demo(stages, tmp_path):
    stages.ingest_demo(tmp_path / "simshard-demo")
    return tmp_path


def run_examples(page, folder):
    (folder / "example.py").write_text("\n".join(blocks(page, "python")))
    subprocess.run([sys.executable, "example.py"], cwd=folder, check=True)


def test_python_examples_run(beside_the_demo, hub):
    for page in ("README.md", "docs/python.md", "docs/format.md", "docs/webdataset.md"):
        run_examples(page, beside_the_demo)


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


def test_example_configurations_load(tmp_path):
    for example in blocks("docs/configuration.md", "yaml"):
        (tmp_path / "simshard.yaml").write_text(example)
        assert load_config(tmp_path / "simshard.yaml").checks.required
    for example in blocks("docs/cluster.md", "yaml"):
        (tmp_path / "simshard.yaml").write_text(example)
        assert load_config(tmp_path / "simshard.yaml").cluster


def test_every_key_of_the_configuration_is_documented():
    def keys_of(section):
        return set(section.model_fields).union(*map(keys_of, section.__subclasses__()))

    pages = " ".join(map(text_of, ROOT.glob("docs/*.md")))
    quoted = " ".join(re.findall(r"`([^`\n]+)`", pages))
    assert len(keys_of(Section)) > 30
    assert keys_of(Section) - set(re.findall(r"\w+", quoted)) == set()


def test_every_relative_link_leads_to_a_file_and_a_heading():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            titles = re.findall(r"(?m)^#+ (.*)", text_of(target)) if heading else [""]
            anchors = {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in titles}
            assert heading in anchors, (page.name, path, heading)
