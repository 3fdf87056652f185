"""Publication, with the real Hub client against the loopback stand-in."""

import re

import pytest
import yaml
from history import last_flow_run
from huggingface_hub import HfApi, snapshot_download
from markdown_it import MarkdownIt
from samples import assert_same, flip, sample, write_run, write_runs

import simshard
from simshard import flows
from simshard.model.errors import is_transient
from simshard.model.publishing import Hub
from simshard.stages.publish import publish

REPO = Hub(repo="me/cfd")


@pytest.fixture
def dataset(out):
    simshard.save_to_disk(out, sample, {"train": range(3), "test": [3]}, {"license": "CC-BY-4.0"})
    return out


def head(hub):
    return hub.repos["me/cfd"].at("main")[1]


def commits(hub):
    return len(hub.repos["me/cfd"].commits) - 1


def test_one_commit_makes_a_private_repo_whose_card_example_runs(hub, dataset, capsys, monkeypatch):
    monkeypatch.chdir(dataset.parent)
    publication = publish(dataset, REPO)
    assert (commits(hub), hub.repos["me/cfd"].private, publication.private) == (1, True, True)
    assert publication.uploaded_files == publication.checked_files == len(head(hub)) - 1
    assert not any(path.startswith(".simshard") for path in head(hub))

    card = head(hub)["README.md"].decode()
    header = yaml.safe_load(card.split("---\n")[1])
    assert header["license"] == "cc-by-4.0"
    assert [each["split"] for each in header["configs"][0]["data_files"]] == ["train", "test"]
    names = {}
    exec(re.search(r"```python\n(.*)```", card, re.S)[1], names)
    assert_same(sample(0), names["sample"])
    assert "pressure" in capsys.readouterr().out


def test_a_repo_is_public_only_when_asked(hub, dataset):
    assert not publish(dataset, Hub(repo="me/cfd", private=False)).private
    assert not hub.repos["me/cfd"].private


def test_publishing_again_sends_only_the_change_and_keeps_foreign_files(
    hub, ingest, runs, tmp_path
):
    write_runs(runs, range(3))
    settings = {"hub": "me/cfd", "shard_samples": 2}
    ingest(**settings)
    assert (ingest(**settings).publication.uploaded_files, commits(hub)) == (0, 1)

    theirs = {"path_or_fileobj": b"theirs", "path_in_repo": "data/extra/paper.tar"}
    HfApi().upload_file(**theirs, repo_id="me/cfd", repo_type="dataset")
    write_run(runs, "run_2", 99)
    assert ingest(**settings).publication.uploaded_files == 5  # a shard's three, manifest and card
    assert "data/extra/paper.tar" in head(hub)
    copy = snapshot_download("me/cfd", repo_type="dataset", local_dir=tmp_path / "copy")
    assert len(list((tmp_path / "copy").glob("data/train/*"))) == 2
    assert_same(sample(99), simshard.open_dataset(copy)["train"][2])


@pytest.mark.parametrize("landed", [False, True])
def test_a_commit_that_fails_or_whose_reply_is_lost_is_published_once(
    hub, prefect_server, dataset, landed
):
    hub.fail("POST", "/commit/", status=504, after=landed)
    flows.publish(dataset, REPO)
    assert commits(hub) == 1
    assert last_flow_run("publish me/cfd")[1]["publish me/cfd"].run_count == 2


def test_a_remote_file_that_differs_is_noticed_and_sent_again(hub, dataset, monkeypatch):
    create_commit = HfApi.create_commit

    def commit_then_swap(*args, **kwargs):
        info = create_commit(*args, **kwargs)
        one, other = (path for path in head(hub) if path.endswith(".tar"))
        head(hub)[one] = head(hub)[other]
        return info

    with monkeypatch.context() as patch:
        patch.setattr(HfApi, "create_commit", commit_then_swap)
        with pytest.raises(simshard.SimshardError, match=r"differs from ours in data/.*\.tar"):
            publish(dataset, REPO)
    assert publish(dataset, REPO).uploaded_files == 1


def test_a_damaged_shard_is_never_published(hub, dataset):
    flip(next(dataset.glob("data/test/*")), 700)
    with pytest.raises(simshard.DamageError, match="was not published"):
        publish(dataset, REPO)
    assert commits(hub) == 0


@pytest.mark.parametrize("token", ["", "hf_wrong"])
def test_a_missing_or_wrong_token_says_what_to_do_and_is_not_retried(
    hub, dataset, monkeypatch, token
):
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(simshard.SimshardError, match="hf auth login") as caught:
        publish(dataset, REPO)
    assert not is_transient(caught.value)
    assert "hf_wrong" not in str(caught.value)


def test_a_users_text_stays_text_on_the_card(out):
    text = "# <img src=x> [link](y) **bold** `code` | _a_\n---\nlicense: mit"
    infos = {"owner": text, "license": "ours: see\nbelow", "data_description": text}
    simshard.save_to_disk(out, lambda i: sample(i, **{text: 1.0}), {"train": [0]}, infos)
    _, header, body = (out / "README.md").read_text().split("---\n", 2)
    assert yaml.safe_load(header)["license"] == "other"
    html = MarkdownIt("commonmark").enable("table").render(body)
    assert html.count(" ".join(text.split()).replace("<", "&lt;").replace(">", "&gt;")) == 3
