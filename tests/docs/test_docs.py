"""The documentation names every setting, and its configurations and links are sound."""

import re

from manual import ROOT, blocks, text_of

from simshard.config.loader import load_config
from simshard.config.section import Section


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


def test_the_readme_leads_to_every_page():
    listed = re.findall(
        r"\]\((docs/[^)#]+\.md)\)", text_of("README.md").split("## Documentation")[1]
    )
    assert sorted(listed) == sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))


def test_every_page_that_the_code_names_is_there():
    folders = ("simshard", "flows", "tasks", "examples", "benchmarks", "deployments")
    code = " ".join(text_of(file) for name in folders for file in (ROOT / name).rglob("*.py"))
    pages = set(re.findall(r"docs/[\w-]+\.md", code))
    assert pages
    assert [page for page in pages if not (ROOT / page).is_file()] == []


def test_every_relative_link_leads_to_a_file_and_a_heading():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            titles = re.findall(r"(?m)^#+ (.*)", text_of(target)) if heading else [""]
            anchors = {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}
            assert heading in anchors, (page.name, path, heading)
