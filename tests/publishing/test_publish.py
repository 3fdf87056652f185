"""Publication, with the real Hub client against the loopback stand-in."""

import subprocess
import sys
import threading
import traceback

import pytest
from huggingface_hub import HfApi
from in_process import invoke
from networks import commits, head, skip_waits
from samples import assert_same, contents, flip, sample, write_run, write_runs

import simshard
from simshard.config.hub import Hub
from simshard.config.loader import validated
from simshard.model.errors import is_transient
from simshard.publishing.hub import commits as planning
from simshard.stages.publish import publish
from simshard.store.names import shard_file

pytestmark = pytest.mark.usefixtures("no_card_picture")

URL = "hf://datasets/me/cfd"
REPO = Hub(repo="me/cfd")


@pytest.fixture
def dataset(out):
    simshard.save_to_disk(out, sample, {"train": range(3), "test": [3]}, {"license": "CC-BY-4.0"})
    return out


def runs_at(revision):
    return [each.run for each in simshard.open_dataset(f"{URL}@{revision}", cache=False)["train"]]


def uploads(hub):
    return [each.path.rpartition("/")[2] for each in hub.log if each.method == "PUT"]


def test_one_commit_makes_a_private_tagged_repo_and_a_second_call_none(hub, dataset):
    publication = publish(dataset, REPO)
    assert (commits(hub), hub.repos["me/cfd"].private, publication.private) == (1, True, True)
    assert publication.uploaded_files == publication.checked_files == len(head(hub)) - 1
    assert not any(path.startswith(".simshard") for path in head(hub))
    assert hub.repos["me/cfd"].tags == {publication.tag: publication.commit} != {}
    # As a schedule calls it: a few requests, and no shard is read.
    hub.log.clear()
    for shard in dataset.glob("data/*/*"):
        shard.unlink()
    assert (publish(dataset, REPO).uploaded_files, commits(hub), len(hub.log)) == (0, 1, 6)


def test_a_repo_is_public_only_when_asked(hub, dataset):
    assert not publish(dataset, Hub(repo="me/cfd", private=False)).private
    assert not hub.repos["me/cfd"].private


@pytest.mark.parametrize("has_a_version", [False, True])
def test_a_public_repo_gets_nothing_until_that_is_asked_for(hub, dataset, has_a_version):
    HfApi().create_repo("me/cfd", repo_type="dataset", private=False)
    if has_a_version:
        simshard.push_to_hub("me/cfd", dataset, private=False)
        simshard.save_to_disk(dataset, sample, {"train": [7]}, overwrite=True)
    hub.log.clear()
    with pytest.raises(simshard.UsageError, match=r"public repo.*--public.*private=False"):
        simshard.push_to_hub("me/cfd", dataset)
    assert [request.path for request in hub.log] == ["/api/repos/create", "/api/datasets/me/cfd"]
    simshard.push_to_hub("me/cfd", dataset, private=False)
    assert commits(hub) == 1 + has_a_version


def test_a_repo_that_was_made_public_before_a_retry_gets_no_commit(hub, dataset, monkeypatch):
    skip_waits(monkeypatch)

    def make_public():
        hub.repos["me/cfd"].private = False

    hub.fail("POST", "/commit/", status=503, then=make_public)
    with pytest.raises(simshard.UsageError, match="public repository"):
        simshard.push_to_hub("me/cfd", dataset)
    assert commits(hub) == 0


def test_the_command_refuses_a_public_repo_before_it_starts_a_server(hub, dataset, monkeypatch):
    HfApi().create_repo("me/cfd", repo_type="dataset", private=False)
    monkeypatch.setattr("simshard.cli.commands.orchestration.run_publish", None)
    refused = invoke("publish", dataset, "me/cfd", cwd=dataset, status=2)
    assert "me/cfd is a public repository" in refused.stderr
    monkeypatch.setattr("simshard.cli.commands.orchestration.run_publish", publish)
    invoke("publish", dataset, "me/cfd", "--public", cwd=dataset)
    assert commits(hub) == 1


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


def test_a_token_that_no_header_can_hold_is_not_quoted(hub, dataset):
    token = "hf_sec\nret"
    with pytest.raises(ValueError, match="character that no token has") as caught:
        publish(dataset, REPO, token=token)
    assert "hf_sec" not in "".join(traceback.format_exception(caught.value))


def test_a_token_in_place_of_the_secrets_name_is_refused_and_not_quoted():
    with pytest.raises(ValueError, match="does not belong") as caught:
        validated(Hub, {"repo": "me/cfd", "token_secret": "hf_Abc"}, "simshard.yaml")
    assert "hf_Abc" not in str(caught.value)


@pytest.mark.parametrize(
    ("method", "route", "fault"),
    [
        ("POST", "/repos/create", {"status": 503}),
        ("GET", "/refs", {"drop": True}),
        ("POST", "/preupload/", {"status": 500}),
        ("PUT", "/blob/", {"drop": True, "times": 13}),
        ("POST", "/commit/", {"drop": True, "after": True}),
        ("POST", "/tag/", {"status": 502, "after": True}),
        ("GET", "/blob/", {"corrupt": True}),
    ],
)
def test_a_fault_anywhere_ends_in_one_commit(hub, dataset, monkeypatch, method, route, fault):
    skip_waits(monkeypatch)
    hub.fail(method, route, **fault)
    simshard.push_to_hub("me/cfd", dataset)
    assert (hub.faults[0]["times"], commits(hub), list(hub.repos["me/cfd"].tags)) == (0, 1, ["v1"])
    assert runs_at("main") == ["0", "1", "2"]


@pytest.mark.parametrize("route", ["/repos/create", "/commit/", "/tag/"])
def test_a_rate_limit_is_waited_out_for_as_long_as_the_hub_asks(hub, dataset, monkeypatch, route):
    slept = skip_waits(monkeypatch)
    hub.fail("POST", route, status=429, headers={"Retry-After": 40}, times=5)
    publish(dataset, REPO)
    assert (slept, commits(hub), runs_at("v1")) == ([40] * 5, 1, ["0", "1", "2"])


def test_an_outer_retry_does_not_wait_out_a_rate_limit_again(hub, dataset, monkeypatch):
    slept = skip_waits(monkeypatch)
    hub.fail("POST", "/repos/create", status=429, headers={"Retry-After": 40}, times=1000)
    with pytest.raises(simshard.SimshardError, match="429"):
        simshard.push_to_hub("me/cfd", dataset)
    assert [seconds for seconds in slept if seconds != 40] == [1, 3, 9]
    assert slept.count(40) == 4 * 8


def test_shards_are_sent_side_by_side(hub, dataset):
    both = threading.Barrier(2, timeout=60)
    hub.fail("PUT", "/blob/", times=2, then=both.wait)
    publish(dataset, REPO)
    assert not both.broken


def test_after_a_kill_mid_upload_only_the_rest_is_sent(hub, dataset):
    code = f"import simshard; simshard.push_to_hub('me/cfd', {str(dataset)!r})"
    # Drawing would take most of this test's time.
    code = (
        "from simshard.publishing.hub import repository as r; r.picture_of = lambda *_: None;"
        + code
    )
    with subprocess.Popen([sys.executable, "-c", code]) as publisher:
        hub.fail("PUT", "/blob/", skip=1, drop=True, then=publisher.kill)
    assert (publisher.returncode, commits(hub), len(hub.blobs)) == (-9, 0, 1)
    (arrived,) = hub.blobs
    publish(dataset, REPO)
    assert (commits(hub), uploads(hub).count(arrived), runs_at("v1")) == (1, 1, ["0", "1", "2"])


@pytest.mark.parametrize("layout", ["sharded", "single"])
def test_versions_are_tagged_and_what_they_no_longer_have_leaves_the_head(hub, out, layout):
    definition = {"input_features": [], "output_features": []}
    simshard.save_to_disk(
        out, sample, {"train": [0], "old": [1]}, pb_defs=definition, layout=layout
    )
    hub.fail("POST", "/tag/", status=500)
    with pytest.raises(simshard.SimshardError, match="500"):
        publish(out, REPO)
    simshard.save_to_disk(out, sample, {"train": [2]}, overwrite=True, layout=layout)
    publish(out, REPO)
    assert (runs_at("v1"), runs_at("v2"), runs_at("main")) == (["0"], ["2"], ["2"])
    assert set(head(hub)) - {".gitattributes"} == set(contents(out, "[!.v]*/**/*")) | set(
        contents(out, "*")
    )


def test_the_next_version_may_be_committed_meanwhile(hub, stages, runs, out):
    write_runs(runs, range(2))
    stages.ingest(layout="single")
    write_run(runs, "run_0", 50)
    hub.fail("POST", "/preupload/", then=lambda: stages.ingest(layout="single"))
    assert publish(out, REPO).version == 1
    assert_same(sample(0), simshard.open_dataset(URL, cache=False)["train"][0])
    assert publish(out, REPO).version == 2


def test_removal_and_compaction_are_published_even_down_to_an_empty_split(hub, stages, runs, out):
    write_runs(runs, range(3))
    stages.ingest(shard_samples=1)
    for change, left in [
        (lambda: None, ["run_0", "run_1", "run_2"]),
        (lambda: stages.remove("run_0"), ["run_1", "run_2"]),
        (lambda: stages.compact(), ["run_1", "run_2"]),
        (lambda: stages.remove("run_1", "run_2"), []),
    ]:
        change()
        assert runs_at(publish(out, REPO).tag) == left
        assert {path for path in head(hub) if path.endswith(".tar")} == set(
            contents(out, "data/*/*")
        )


@pytest.mark.parametrize("our_versions", [1, 2, 3])
def test_someone_elses_version_is_a_conflict_whatever_its_number(hub, dataset, our_versions):
    publish(dataset, REPO)
    theirs = simshard.download_from_hub("me/cfd", dataset.parent / "theirs")
    assert publish(theirs, REPO).uploaded_files == 0
    simshard.save_to_disk(theirs, sample, {"train": [7]}, overwrite=True)
    publish(theirs, REPO)
    for _ in range(our_versions - 1):
        simshard.save_to_disk(dataset, sample, {"train": [8]}, overwrite=True)
    with pytest.raises(
        simshard.SimshardError, match=r"Conflict: me/cfd holds a version 2"
    ) as caught:
        publish(dataset, REPO)
    assert (is_transient(caught.value), commits(hub), runs_at("main")) == (False, 2, ["7"])


def test_a_version_that_lands_during_our_upload_is_not_overwritten(
    hub, dataset, tmp_path, monkeypatch
):
    skip_waits(monkeypatch)
    simshard.save_to_disk(tmp_path / "theirs", sample, {"train": [7]})
    hub.fail("POST", "/commit/", then=lambda: publish(tmp_path / "theirs", REPO))
    with pytest.raises(simshard.SimshardError, match="Conflict"):
        simshard.push_to_hub("me/cfd", dataset)
    assert (commits(hub), runs_at("main")) == (1, ["7"])


@pytest.mark.parametrize("name", ["manifest.json", "infos.yaml", "v1"])
def test_a_file_or_tag_of_someone_elses_in_our_place_is_a_conflict(hub, dataset, name):
    HfApi().create_repo("me/cfd", repo_type="dataset", private=True)
    if name == "v1":
        HfApi().create_tag("me/cfd", tag=name, repo_type="dataset")
    else:
        head(hub)[name] = b"{}"
    with pytest.raises(simshard.SimshardError, match=f"Conflict: .*{name}"):
        publish(dataset, REPO)
    assert commits(hub) == 0


def test_with_many_shards_each_commit_shows_one_whole_version(hub, out, monkeypatch):
    monkeypatch.setattr(planning, "MAX_FILES", 12)
    versions = []
    for ids in (range(5), range(5, 13)):
        simshard.save_to_disk(out, sample, {"train": ids}, shard_size=1, overwrite=True)
        hub.fail("POST", "/commit/", skip=1, status=504, after=True)
        publish(out, REPO)
        versions.append(list(map(str, ids)))

    seen, before = [], {}
    for commit, files in list(hub.repos["me/cfd"].commits.items())[1:]:
        assert (
            0 < len({path for path, _ in files.items() ^ before.items()} - {".gitattributes"}) <= 12
        )
        before = files
        if "manifest.json" in files:
            seen.append(versions.index(runs_at(commit)))
    assert seen == sorted(seen)
    assert min(seen.count(0), seen.count(1)) > 1
    assert sum(path.endswith(".tar") for path in before) == 8


def test_hundreds_of_shards_go_in_commits_of_the_advised_size_with_one_switch():
    new, old = ([shard_file("train", n, mark * 32, "tar") for n in range(750)] for mark in "ab")
    plan = planning.plan_commits([*new, "README.md", "manifest.json"], [*old, "constants/x"])
    (at,) = (number for number, commit in enumerate(plan) if commit.is_switch)
    assert max(len(commit.added + commit.deleted) for commit in plan) == 100
    assert [path for commit in plan[:at] for path in commit.added + commit.deleted] == new
    assert plan[at].added == ["README.md", "manifest.json"]
    assert [path for commit in plan[at:] for path in commit.deleted] == ["constants/x", *old]


@pytest.mark.parametrize("how", ["missing", "altered"])
def test_an_earlier_version_that_is_damaged_on_the_hub_gets_no_tag(hub, out, how):
    simshard.save_to_disk(out, sample, {"train": [0]})
    publish(out, REPO)
    hub.repos["me/cfd"].tags.clear()
    (shard,) = (path for path in head(hub) if path.endswith(".tar"))
    if how == "missing":
        del head(hub)[shard]
    else:
        hub.blobs[head(hub)[shard]] = hub.blobs[head(hub)[shard]][::-1]
    simshard.save_to_disk(out, sample, {"train": [1]}, overwrite=True)
    publish(out, REPO)
    assert list(hub.repos["me/cfd"].tags) == ["v2"]


def test_a_repositorys_own_default_configuration_is_a_conflict(hub, dataset):
    HfApi().create_repo("me/cfd", repo_type="dataset", private=True)
    card = b"---\nconfigs:\n- config_name: default\n  data_files: table.csv\n---\n"
    head(hub)["README.md"] = card
    with pytest.raises(simshard.SimshardError, match=r"Conflict: .*default configuration"):
        publish(dataset, REPO)
    assert commits(hub) == 0
    head(hub)["README.md"] = card.replace(b"default", b"table")
    publish(dataset, REPO)
    assert b"table.csv" in head(hub)["README.md"]


def test_the_command_tries_the_token_before_it_starts_a_server(hub, dataset, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    monkeypatch.setattr("simshard.cli.commands.orchestration.run_publish", None)
    assert "answered 401" in invoke("publish", dataset, "me/cfd", cwd=dataset, status=1).stderr
