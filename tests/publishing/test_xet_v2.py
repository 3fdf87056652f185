"""Xet V2 repositories, whose large files have a Xet hash and no SHA-256."""

import sys

import numpy as np
import pytest
from huggingface_hub import HfApi
from networks import commits, head, skip_waits
from samples import assert_same, contents, sample

import simshard
from simshard.config.hub import Hub
from simshard.stages.publish import publish

URL = "hf://datasets/me/cfd"
REPO = Hub(repo="me/cfd")


@pytest.fixture(autouse=True)
def _repository(hub, monkeypatch):
    skip_waits(monkeypatch)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", False)
    HfApi().create_repo("me/cfd", repo_type="dataset", private=True)
    hub.repos["me/cfd"].is_xet_v2 = True


def large_sample(number):
    """Return a sample that Xet cuts into several chunks."""
    return sample(number, noise=np.random.default_rng(number).random(50_000).astype("f4"))


@pytest.fixture
def dataset(out):
    simshard.save_to_disk(out, large_sample, {"train": range(2)}, shard_size=1)
    return out


def test_a_version_is_published_once_with_its_picture_and_reads_back(hub, dataset, tmp_path):
    assert publish(dataset, REPO).tag == "v1"
    files = HfApi().get_paths_info("me/cfd", list(head(hub)), repo_type="dataset")
    large = {file.path.rpartition(".")[2] for file in files if file.xet_hash and not file.lfs}
    assert large == {"tar", "parquet", "png"}
    assert_same(large_sample(1), simshard.open_dataset(URL, 1, cache=False)["train"][1])

    copy = tmp_path / "copy"
    simshard.download_from_hub("me/cfd", copy)
    assert contents(copy, "data/*/*") == contents(dataset, "data/*/*")
    assert publish(copy, REPO).uploaded_files == 0
    # The hashes are remembered, so a schedule reads no shard.
    for shard in dataset.glob("data/*/*"):
        shard.unlink()
    assert (publish(dataset, REPO).uploaded_files, commits(hub)) == (0, 1)


@pytest.mark.usefixtures("no_card_picture")
def test_a_file_of_the_right_size_with_other_bytes_is_sent_again(hub, dataset):
    publish(dataset, REPO)
    one, other = sorted(path for path in head(hub) if path.endswith(".tar"))
    assert len(hub.blobs[head(hub)[one]]) == len(hub.blobs[head(hub)[other]])
    head(hub)[one] = head(hub)[other]
    assert publish(dataset, REPO).uploaded_files == 1
    assert_same(large_sample(0), simshard.open_dataset(URL, cache=False)["train"][0])


@pytest.mark.usefixtures("no_card_picture")
@pytest.mark.parametrize("layout", ["sharded", "single"])
def test_each_version_takes_one_commit_though_its_reply_is_lost(hub, out, layout):
    for number in range(2):
        simshard.save_to_disk(out, sample, {"train": [number]}, overwrite=True, layout=layout)
        hub.fail("POST", "/commit/", drop=True, after=True)
        simshard.push_to_hub("me/cfd", out)
    runs = [simshard.open_dataset(URL, version, cache=False)["train"][0].run for version in (1, 2)]
    assert (runs, commits(hub)) == (["0", "1"], 2)


@pytest.mark.usefixtures("no_card_picture")
def test_without_xet_the_error_says_what_is_needed(hub, dataset, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", True)
        with pytest.raises(simshard.SimshardError, match="Unset the `HF_HUB_DISABLE_XET`"):
            simshard.push_to_hub("me/cfd", dataset)
    assert commits(hub) == 0

    publish(dataset, REPO)
    (dataset / ".simshard/hub/hashes.json").unlink()
    monkeypatch.setitem(sys.modules, "hf_xet", None)
    with pytest.raises(simshard.UsageError, match="pip install hf_xet"):
        publish(dataset, REPO)
