"""Uploads with the real hf_xet, and the Hub's refusals that need advice of their own."""

from uuid import uuid4

import numpy as np
import pytest
from huggingface_hub import HfApi
from networks import commits, head, skip_waits
from samples import sample

import simshard
from simshard.model.errors import is_transient

pytestmark = pytest.mark.usefixtures("no_card_picture")

URL = "hf://datasets/me/cfd"
# hf_xet makes six tries of its own.
BEYOND_XET = 6


@pytest.fixture
def waits(monkeypatch):
    return skip_waits(monkeypatch)


@pytest.fixture
def dataset(out, waits):
    # hf_xet does not send again what it has sent in an earlier test.
    mark = np.frombuffer(uuid4().bytes, np.uint8).astype(float)
    simshard.save_to_disk(out, lambda i: sample(i, pressure=mark), {"train": range(2)})
    return out


@pytest.fixture
def xet(hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", False)
    return hub


def assert_published_once(hub):
    assert (commits(hub), list(hub.repos["me/cfd"].tags)) == (1, ["v1"])
    assert [each.run for each in simshard.open_dataset(URL, cache=False)["train"]] == ["0", "1"]


def refusal(dataset):
    with pytest.raises(simshard.SimshardError) as caught:
        simshard.push_to_hub("me/cfd", dataset)
    assert not is_transient(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("fault", [{"status": 503}, {"drop": True}])
@pytest.mark.parametrize(
    ("method", "route", "skip"),
    [
        ("POST", "/xorbs/", 0),
        ("POST", "/v1/shards", 0),
        ("GET", "xet-write", 0),
        ("GET", "xet-write", 1),
    ],
)
def test_an_outage_of_xet_is_retried(xet, dataset, waits, method, route, skip, fault):
    xet.fail(method, route, times=2 * BEYOND_XET, skip=skip, **fault)
    simshard.push_to_hub("me/cfd", dataset)
    assert (len(waits), xet.faults[0]["times"]) == (2, 0)
    assert not any(each.method == "PUT" for each in xet.log)
    assert_published_once(xet)


def test_the_reset_of_a_rate_limit_on_xets_token_is_waited_for(xet, dataset, waits):
    spent = {"RateLimit": '"api";r=0;t=217'}
    xet.fail("GET", "xet-write-token", status=429, headers=spent, times=5 * (BEYOND_XET + 1))
    simshard.push_to_hub("me/cfd", dataset)
    assert waits == [217] * 5
    assert_published_once(xet)


def test_a_rate_limit_of_xets_storage_is_waited_out(xet, dataset, waits):
    xet.fail("POST", "/xorbs/", status=429, times=BEYOND_XET)
    simshard.push_to_hub("me/cfd", dataset)
    assert waits == [60]
    assert_published_once(xet)


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize(("method", "route"), [("GET", "xet-write-token"), ("POST", "/xorbs/")])
def test_a_denial_over_xet_speaks_of_the_token(xet, dataset, waits, method, route, status):
    xet.fail(method, route, status=status, times=100)
    message = refusal(dataset)
    assert (f"answered {status}" in message, "with a token that has access" in message) == (
        True,
        True,
    )
    assert (waits, commits(xet)) == ([], 0)


@pytest.mark.parametrize(
    ("method", "route"), [("GET", "xet-write-token"), ("POST", "/batch"), ("POST", "/commit/")]
)
def test_a_full_quota_says_that_old_revisions_count(hub, dataset, request, method, route):
    if "xet" in route:
        request.getfixturevalue("xet")
    full = "Private repository storage limit reached, please upgrade your plan"
    hub.fail(method, route, status=403, message=full, times=100)
    message = refusal(dataset)
    assert (full in message, "old revisions count" in message, "login" in message) == (1, 1, 0)


def test_a_507_is_a_full_quota_and_is_not_retried(hub, dataset, waits):
    hub.fail("POST", "/commit/", status=507, times=100)
    assert ("old revisions count" in refusal(dataset), waits) == (True, [])


@pytest.mark.parametrize("route", ["validate-yaml", "/commit/"])
def test_a_413_says_what_to_make_smaller(hub, dataset, route):
    if route == "validate-yaml":
        hub.max_card_bytes = 100
    else:
        hub.fail("POST", route, status=413)
    message = refusal(dataset)
    assert ("413" in message, "shorten" in message, "reached" in message) == (True, True, False)


@pytest.mark.parametrize("has_token", [True, False])
def test_a_gated_repository_says_to_ask_for_access(hub, dataset, monkeypatch, has_token):
    simshard.push_to_hub("me/cfd", dataset, private=False)
    hub.repos["me/cfd"].is_gated = True
    if not has_token:
        monkeypatch.setenv("HF_TOKEN", "")
    with pytest.raises(simshard.SimshardError, match=r"gated\. Ask for access") as caught:
        simshard.open_dataset(URL)
    assert "login" not in str(caught.value)


def test_a_repository_with_sha256_object_ids_takes_versions(hub, dataset):
    HfApi().create_repo("me/cfd", repo_type="dataset", private=True)
    hub.repos["me/cfd"].algorithm = "sha256"
    head(hub)["README.md"] = b"Ours."
    for _ in range(2):
        simshard.push_to_hub("me/cfd", dataset)
    assert b"Ours." in head(hub)["README.md"]
    assert_published_once(hub)
