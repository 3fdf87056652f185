"""A commit keeps what the user has added to the dataset's README.md."""

import pytest
import yaml
from samples import sample, write_runs

import simshard
from simshard.publishing.card import Presentation, render_card
from simshard.store.local import LocalStore

OWN = b"\n## How to cite\n\nM\xfcller, in Windows-1252.\n"


@pytest.mark.parametrize("has_comments", [True, False])
def test_text_and_keys_that_the_user_adds_stay(stages, runs, out, has_comments):
    write_runs(runs, range(3))
    stages.ingest()
    readme = out / "README.md"
    text = readme.read_bytes()
    if not has_comments:
        header, body = render_card(LocalStore(out).committed(), None, Presentation())
        text = f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n\n{body}\n".encode()
    text = text.replace(b"---\n", b"---\nlanguage: [en]\n", 1)
    readme.write_bytes(text.replace(b"## Splits", b"In the middle.\n\n## Splits") + OWN)
    stages.remove("run_0")
    stages.remove("run_1")
    simshard.save_to_disk(out, sample, {"train": [5]}, overwrite=True)
    now = readme.read_bytes()
    assert (now.count(OWN.strip()), now.count(b"In the middle."), now.count(b"## Splits")) == (
        1,
    ) * 3
    assert (b"Version 4: 1 sample " in now, now.count(b"Version ")) == (True, 1)
    assert yaml.safe_load(now.split(b"---\n")[1])["language"] == ["en"]


def test_an_earlier_versions_licence_is_not_taken_for_the_users(out):
    simshard.save_to_disk(out, sample, {"train": [0]}, infos={"owner": "me", "license": "MIT"})
    assert "license: mit" in (out / "README.md").read_text()
    simshard.save_to_disk(out, sample, {"train": [0]}, overwrite=True)
    assert "license: unknown" in (out / "README.md").read_text()


def test_the_users_header_keys_keep_their_text_also_with_a_mistyped_date(out):
    own = "release: 1.10  # not 1.1\ncollected: 2026-02-30\nby:\n  # the first\n  - Müller\n"
    simshard.save_to_disk(out, sample, {"train": [0]})
    readme = out / "README.md"
    readme.write_bytes(readme.read_bytes().replace(b"---\n", f"---\n{own}".encode(), 1))
    simshard.save_to_disk(out, sample, {"train": [0], "test": [1]}, overwrite=True)
    _, header, _ = readme.read_bytes().decode().split("---\n")
    assert (own in header, "split: test" in header) == (True, True)
