"""Every kind of file in `.simshard/` gets the same treatment when it is damaged."""

import logging
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

import pytest
from in_process import invoke
from samples import contents, flip, write_runs

from simshard.config.bucket import Bucket
from simshard.config.hub import Hub
from simshard.model.errors import DamageError, explain
from simshard.plaid.backend import WebDatasetBackend
from simshard.stages.publish import publish, publish_to_bucket
from simshard.store import history
from simshard.store.integrity.commit_note import COMMIT_NOTE, CommitNote
from simshard.store.local import LocalStore
from simshard.store.state.published import is_published, note_published
from simshard.store.state.small_files import PLAID_IDS, Presentation

HUB = Hub(repo="me/cfd")


def ingest(stages):
    return stages.ingest(retention={"versions": 100}, checks={"max_failed_share": 1})


def ingest_marked(stages):
    stages.ingest(finished="notify")


def to_hub(stages):
    publish(stages.out, HUB, Presentation(title="Wings"))


def to_bucket(stages):
    publish_to_bucket(stages.out, Bucket(url="s3://team/cfd"), None)


def publish_unless_done(stages):
    folder = LocalStore(stages.out)
    if not is_published(folder, HUB):
        note_published(folder, HUB, folder.committed().version)


def leave_a_commit_note(stages):
    note = CommitNote(before=None, after="0" * 32, added=["data/train/gone.tar"])
    COMMIT_NOTE.write(LocalStore(stages.out), note)


def leave_plaid_ids(stages):
    PLAID_IDS.named(2).write(LocalStore(stages.out), {"train": [7, 9]})


def open_with_plaid(stages):
    WebDatasetBackend.init_from_disk(stages.out)


def find_damage(stages):
    (tar,) = stages.out.glob("data/train/*.tar")
    flip(tar, 600)
    assert not stages.audit().ok
    flip(tar, 600)


def prune(stages):
    stages.compact(retention={"versions": 1})


class Kind(NamedTuple):
    make: Callable
    use: Callable
    stops: bool  # since going on without the file would be a guess that can do harm
    server: str | None = None


KINDS = {
    "quarantine.json": Kind(ingest, ingest, stops=True),
    "settings.json": Kind(ingest, lambda stages: stages.remove("run_0"), stops=True),
    "damage.json": Kind(find_damage, prune, stops=True),
    "plaid-ids-*.json": Kind(leave_plaid_ids, open_with_plaid, stops=True),
    "commit.json": Kind(leave_a_commit_note, ingest, stops=False),
    "identities.json": Kind(ingest, ingest, stops=False),
    "markers-*": Kind(ingest_marked, ingest_marked, stops=False),
    "published": Kind(publish_unless_done, publish_unless_done, stops=False),
    "hub/card-*.json": Kind(to_hub, to_hub, stops=False, server="hub"),
    "hub/hashes.json": Kind(to_hub, to_hub, stops=False, server="hub"),
    "hub/bucket-*.txt": Kind(to_bucket, to_bucket, stops=False, server="s3"),
}
DAMAGE = {
    "empty": lambda data: b"",
    "cut": lambda data: data[:-5],
    "not JSON": lambda data: b"\xff\x00" + data,
    "a list": lambda data: b"[1, 2]",
    "other keys": lambda data: b'{"other": 1}',
}
# An empty list of checked objects is a valid one.
CASES = [(n, how) for n in KINDS for how in DAMAGE if (n, how) != ("hub/bucket-*.txt", "empty")]


@pytest.fixture
def dataset(stages, runs, out):
    """Version 2, with a removed run and one in quarantine."""
    write_runs(runs, range(3))
    (runs / "broken.npz").write_bytes(b"no zip")
    ingest(stages)
    stages.remove("run_2")
    return out


@pytest.mark.parametrize(("name", "how"), CASES)
def test_damage_is_named_and_kept_and_changes_no_data(stages, dataset, request, caplog, name, how):
    kind = KINDS[name]
    if kind.server:
        request.getfixturevalue(kind.server)
    kind.make(stages)
    (file,) = dataset.glob(f".simshard/{name}")
    file.write_bytes(damaged := DAMAGE[how](file.read_bytes()))
    data, words = contents(dataset, "[!.]*/**/*"), f"{file} is damaged. It held "

    if kind.stops:
        with pytest.raises(DamageError) as caught:
            kind.use(stages)
        assert words in explain(caught.value)
        assert "simshard verify --repair" in explain(caught.value)
        assert "2 samples" in invoke("info", dataset, cwd=dataset).stdout
        assert file.read_bytes() == damaged
        repair = invoke("verify", "--repair", dataset, cwd=dataset)
        assert words in repair.output
        assert "set-aside" in repair.output
    else:
        with caplog.at_level(logging.WARNING, "simshard"):
            kind.use(stages)
        assert caplog.text.count(words) == 1
        assert "set-aside" in caplog.text

    assert list(contents(dataset / ".simshard/set-aside").values()) == [damaged]
    assert contents(dataset, "[!.]*/**/*") == data
    invoke("verify", dataset, cwd=dataset)
    kind.use(stages)
    ingest(stages)
    assert "run_2" not in stages.ids()


@pytest.mark.parametrize("name", sorted(KINDS.keys() - {"damage.json"}))
def test_verify_finds_it_and_a_repair_sets_it_aside(dataset, name):
    file = dataset / ".simshard" / name.replace("*", "1")
    file.parent.mkdir(exist_ok=True)
    file.write_text("{")
    found = invoke("verify", dataset, cwd=dataset, status=1).stdout
    assert re.search(f"{re.escape(str(file))} is damaged. It held .* Without it, ", found)
    assert "set-aside" in invoke("verify", "--repair", dataset, cwd=dataset).output
    assert list(contents(dataset / ".simshard/set-aside").values()) == [b"{"]
    invoke("verify", dataset, cwd=dataset)


def test_a_reader_who_cannot_write_is_told_and_changes_nothing(stages, dataset, hub, monkeypatch):
    def refuse(*arguments):
        raise PermissionError(13, "Permission denied")

    to_hub(stages)
    for name in ("quarantine.json", "settings.json", "damage.json", "hub/hashes.json"):
        (dataset / ".simshard" / name).write_text("{")
    before = contents(dataset)
    # Permissions would not stop root.
    for method in ("write", "move", "delete"):
        monkeypatch.setattr(LocalStore, method, refuse)
    info = invoke("info", dataset, cwd=dataset).output
    assert "2 samples" in info
    assert info.count(" is damaged. It held ") == 3
    invoke("verify", dataset, cwd=dataset, status=1)
    assert publish(dataset, HUB).uploaded_files == 0
    assert (stages.ids(), contents(dataset)) == (["run_0", "run_1"], before)


def test_lost_settings_do_not_let_the_default_retention_prune(stages, dataset, runs, monkeypatch):
    class InAYear(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=365)

    for number in range(3, 13):
        write_runs(runs, [number])
        ingest(stages)
    monkeypatch.setattr(history, "datetime", InAYear)
    (dataset / ".simshard/settings.json").write_text("{")
    invoke("verify", "--repair", dataset, cwd=dataset)
    assert "--keep-versions" in invoke("compact", dataset, cwd=dataset, status=2).stderr
    assert LocalStore(dataset).versions()[0] == 1
    stages.ingest()
    invoke("compact", dataset, cwd=dataset)
    assert LocalStore(dataset).versions()[0] > 1


def test_the_files_of_a_commit_whose_note_is_damaged_are_set_aside(stages, dataset):
    (stray := dataset / f"data/train/train-000007-{'0' * 16}.tar").write_bytes(b"uncommitted")
    (dataset / ".simshard/commit.json").write_text("{")
    ingest(stages)
    assert contents(dataset / ".simshard/set-aside") == {
        "commit.json": b"{",
        f"data/train/{stray.name}": b"uncommitted",
    }
