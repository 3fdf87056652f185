"""Publication to object storage, with the real obstore and s3fs against moto on loopback."""

import json
import os
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from in_process import invoke
from networks import skip_waits
from samples import assert_same, contents, flip, sample, write_run, write_runs

import simshard
from simshard.config.bucket import Bucket
from simshard.config.loader import validated
from simshard.config.operation import Retention
from simshard.config.settings import DatasetConfig
from simshard.model.errors import is_transient, retrying
from simshard.publishing.bucket import client
from simshard.publishing.conflicts import ConflictError
from simshard.stages.publish import publish_to_bucket
from simshard.store.names import shard_file
from simshard.store.state.saved_settings import load_dataset_config

URL = "s3://team/cfd"


@pytest.fixture(autouse=True)
def _no_waits(monkeypatch):
    skip_waits(monkeypatch)


@pytest.fixture
def dataset(out):
    return save(out, range(3))


def save(folder, ids, **options):
    simshard.save_to_disk(folder, sample, {"train": ids}, shard_size=1, overwrite=True, **options)
    return folder


def publish(folder, versions=None, days=0, variables=None, **settings):
    """With the retries of the task."""
    bucket = Bucket(**{"url": URL} | settings)
    retention = Retention(versions=versions, days=days) if versions else None
    return retrying(lambda: publish_to_bucket(folder, bucket, retention, variables))


def runs_at(version=None, url=URL):
    return "".join(each.run for each in simshard.open_dataset(url, version, cache=False)["train"])


def tars(s3):
    return sorted(path for path in s3.objects() if path.endswith(".tar"))


def manifest_writes(s3):
    return [each.status for each in s3.requests("PUT", "/manifest.json")]


def test_only_what_is_missing_is_sent_and_an_idle_publication_reads_no_shard(s3, stages, runs, out):
    write_runs(runs, range(2))
    stages.ingest()
    first = publish(out)
    assert (first.url, first.version, first.uploaded_files, first.tag) == (URL, 1, 4, None)
    stored = {**contents(out, "data/*/*"), **contents(out, "index/*/*"), **contents(out, "v*/*")}
    assert s3.objects() == stored | contents(out, "manifest.json")

    s3.log.clear()
    assert publish(out).uploaded_files == 0
    assert {each.path for each in s3.log} == {
        "/team",
        "/team/cfd/manifest.json",
        "/team/cfd/.simshard/pruning.json",
        "/team/cfd/.simshard/retention.json",
    }
    assert {each.method for each in s3.log} == {"GET"}

    write_run(runs, "run_2", 2)
    stages.ingest()
    assert (publish(out).uploaded_files, len(s3.requests("PUT", ".tar"))) == (4, 1)
    assert len(s3.requests("GET", ".tar")) > 0
    assert_same(sample(2), simshard.open_dataset(URL, cache=False)["train"][2])


@pytest.mark.parametrize("layout", ["sharded", "single"])
def test_a_reader_sees_the_old_version_or_the_new_at_every_write(s3, out, layout):
    publish(save(out, [0, 1], layout=layout))
    opened, seen, one_at_a_time = simshard.open_dataset(URL, cache=False), [], threading.Lock()

    def look():
        with one_at_a_time:
            seen.append(runs_at())

    s3.fail("PUT", "/cfd/(?!.*probe)", times=1000, then=look)
    publish(save(out, [2, 3], layout=layout))
    assert (seen[-1], set(seen[:-1])) == ("23", {"01"})
    assert (runs_at(1), runs_at(2), opened["train"][1].run) == ("01", "23", "1")
    with pytest.raises(simshard.UsageError, match="no version 3"):
        runs_at(3)


def test_files_are_sent_side_by_side_and_a_large_one_in_parts(s3, out):
    large = {"noise": np.random.default_rng(0).random(2_200_000)}  # three parts of up to 8 MiB
    simshard.save_to_disk(out, lambda i: sample(i, **large), {"train": [0], "test": [1]})
    parts = threading.Barrier(6, timeout=60)
    s3.fail("PUT", r"\.tar", times=6, then=parts.wait)
    publish(out)
    assert (parts.broken, len(s3.requests("PUT", ".tar"))) == (False, 6)
    assert {path: s3.objects()[path] for path in tars(s3)} == contents(out, "data/*/*")


@pytest.mark.parametrize(
    ("method", "path", "fault"),
    [
        ("GET", "^/team$", {"status": 503, "times": 8}),
        ("PUT", r"\.tar", {"drop": True, "times": 20}),
        ("PUT", r"\.tar", {"corrupt": True}),
        ("GET", r"\.tar", {"status": 500, "times": 20}),
        ("PUT", "probe", {"status": 500, "after": True, "skip": 4}),
        ("PUT", "manifest", {"status": 503, "times": 8}),
        ("PUT", "manifest", {"status": 409, "message": "ConditionalRequestConflict"}),
        ("PUT", "manifest", {"status": 500, "after": True}),
        ("PUT", "manifest", {"drop": True, "after": True}),
        ("PUT", "versions/000002", {"corrupt": True}),
        ("PUT", "versions/000002", {"status": 500, "times": 8}),
    ],
)
def test_a_fault_or_a_lost_reply_anywhere_ends_in_one_new_version(s3, out, method, path, fault):
    publish(save(out, [0]))
    s3.fail(method, path, **fault)
    s3.log.clear()
    assert publish(save(out, [1, 2])).version == 2
    assert (s3.faults[0]["times"], runs_at(1), runs_at()) == (0, "0", "12")
    assert s3.objects()["versions/000002.json"] == s3.objects()["manifest.json"]
    assert manifest_writes(s3).count(200) == (0 if fault.get("after") and "mani" in path else 1)
    assert [path for path in s3.objects() if path.startswith(("v", "."))] == [
        "versions/000001.json",
        "versions/000002.json",
    ]


def test_an_upload_that_always_arrives_altered_is_never_named(s3, dataset):
    s3.fail("PUT", r"000001-.*\.tar", corrupt=True, times=100)
    with pytest.raises(simshard.SimshardError, match=r"train-000001.*arrived altered"):
        publish(dataset)
    assert "manifest.json" not in s3.objects()


def test_a_manifest_that_arrives_altered_is_written_again(s3, dataset):
    s3.fail("PUT", "manifest", corrupt=True)
    publish(dataset)
    assert (manifest_writes(s3), runs_at()) == ([200, 200], "012")


def test_a_copy_that_mends_an_object_does_not_trust_its_own_bad_upload(s3, dataset, tmp_path):
    publish(dataset)
    simshard.download_from_hub(URL, tmp_path / "copy")
    s3.delete(tars(s3)[0])
    s3.fail("PUT", r"\.tar", corrupt=True)
    assert publish(tmp_path / "copy").uploaded_files == 1
    assert {path: s3.objects()[path] for path in tars(s3)} == contents(dataset, "data/*/*")


def test_a_copy_reads_back_only_what_was_written_after_the_manifest(s3, dataset, tmp_path):
    publish(dataset)
    simshard.download_from_hub(URL, tmp_path / "copy")
    s3.let_days_pass(1)
    s3.put(path := tars(s3)[0], s3.objects()[path][::-1])
    s3.log.clear()
    assert publish(tmp_path / "copy").uploaded_files == 1
    assert not any("000001" in each.path for each in s3.log)
    assert runs_at() == "012"


def test_a_damaged_shard_is_never_sent(s3, dataset):
    flip(max(dataset.glob("data/train/*")), 700)
    with pytest.raises(simshard.DamageError, match="was not published"):
        publish(dataset)
    assert ("manifest.json" in s3.objects(), len(tars(s3)) <= 2) == (False, True)


KILLED = """
import pathlib, sys
from simshard.config.bucket import Bucket
from simshard.config.operation import Retention
from simshard.stages.publish import publish_to_bucket
bucket = Bucket(url="s3://team/cfd")
publish_to_bucket(pathlib.Path(sys.argv[1]), bucket, Retention(), threads=1)
"""


@pytest.mark.parametrize(
    ("method", "path", "left"),
    [
        ("PUT", r"000002-.*\.tar", "0"),
        ("GET", r"000001-.*\.tar", "0"),
        ("PUT", "manifest", "0"),
        ("PUT", "versions/", "123"),
        ("POST", "^/team$", "123"),
    ],
)
def test_after_a_kill_a_version_is_whole_and_nothing_is_sent_twice(s3, out, method, path, left):
    publish(save(out, [0]))
    save(out, [1, 2, 3])
    with subprocess.Popen([sys.executable, "-c", KILLED, out]) as publisher:
        # A deletion is a POST, and the first two are of the probe and of the old version.
        s3.fail(method, path, skip=2 * (method == "POST"), drop=True, then=publisher.kill)
    assert (publisher.returncode, runs_at()) == (-9, left)
    s3.let_days_pass(8)
    publish(out, versions=1)
    arrived = [each.path for each in s3.requests("PUT", ".tar") if each.status == 200]
    assert (len(arrived), len(set(arrived)), runs_at(2)) == (4, 4, "123")
    assert tars(s3) == sorted(contents(out, "data/*/*"))


def test_a_version_whose_publication_ended_before_its_copy_stays_open(s3, out):
    publish(save(out, [0]))
    s3.delete("versions/000001.json")
    publish(save(out, [1]))
    assert (runs_at(1), runs_at(2)) == ("0", "1")


@pytest.mark.parametrize("has_earlier", [False, True])
def test_of_two_racing_publishers_one_wins_and_the_other_has_a_conflict(s3, tmp_path, has_earlier):
    folders = [tmp_path / "a", tmp_path / "b"]
    if has_earlier:
        publish(save(folders[0], [9]))
        simshard.download_from_hub(URL, folders[1])
    for number, folder in enumerate(folders):
        save(folder, [number])
    s3.log.clear()
    s3.fail("PUT", "manifest", times=2, then=threading.Barrier(2, timeout=60).wait)
    with ThreadPoolExecutor(2) as threads:
        errors = [each.exception() for each in [threads.submit(publish, f) for f in folders]]
    winner = errors.index(None)
    assert isinstance(errors[1 - winner], ConflictError)
    assert f"simshard download {URL} FOLDER" in str(errors[1 - winner])
    assert (manifest_writes(s3), runs_at()) == ([200, 412], str(winner))
    version = f"versions/00000{1 + has_earlier}.json"
    assert s3.objects()[version] == s3.objects()["manifest.json"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("manifest.json", "not the manifest of a simshard dataset"),
        ("versions/000004.json", "lost its manifest.json"),
        ("data/train.tar", "did not publish there"),
    ],
)
def test_somebody_elses_object_in_our_place_is_a_conflict(s3, out, path, message):
    s3.put(path, b"{}")
    with pytest.raises(ConflictError, match=message):
        publish(save(out, [0], layout="single"))
    assert s3.objects() == {path: b"{}"}


def test_a_folder_that_was_copied_by_hand_can_be_published_to(s3, stages, runs, out):
    for seed in range(3):
        write_run(runs, "run", seed)
        stages.ingest()
        for path, data in contents(out).items() if seed == 1 else ():
            s3.put(path, data)
    assert publish(out, versions=2).pruned_versions == [1]
    assert len(tars(s3)) == 2
    assert_same(sample(1), simshard.open_dataset(URL, 2, cache=False)["train"][0])


@pytest.mark.parametrize("ignored", [["If-None-Match"], ["If-Match"], []])
def test_a_store_without_conditional_writes_is_refused_unless_accepted(s3, out, ignored):
    s3.ignored_headers = ignored
    if not ignored:
        for _ in range(3):
            s3.fail("PUT", "probe", skip=2, status=501, times=6)
    with pytest.raises(simshard.UsageError, match=r"bucket\.allow_unconditional_writes"):
        publish(save(out, [0]))
    assert s3.objects() == {}
    for ids in ([1], [2]):
        publish(save(out, ids), allow_unconditional_writes=True)
    assert (runs_at(2), runs_at(3)) == ("1", "2")


@pytest.mark.parametrize("layout", ["sharded", "single"])
def test_retention_prunes_versions_by_count_and_age_and_only_their_objects(s3, out, layout):
    foreign = {
        "data/train/mine.tar": b"",
        "notes.txt": b"",
        f"sub/{shard_file('a', 0, 'a' * 32, 'tar')}": b"",
    }
    for path, data in foreign.items():
        s3.put(path, data)
    for ids in ([0, 1], [0, 2], [0, 3]):
        assert publish(save(out, ids, layout=layout), versions=1, days=30).pruned_versions == []
        s3.let_days_pass(20)
    # Version 1 was replaced 40 days ago, and version 2 only 20.
    assert publish(out, versions=3).pruned_versions == []
    assert publish(out, versions=1, days=30).pruned_versions == [1]
    assert (runs_at(2), runs_at(3)) == ("02", "03")
    with pytest.raises(simshard.UsageError, match="no version 1"):
        runs_at(1)
    assert publish(out, versions=1).pruned_versions == [2]
    assert len(s3.objects()) == len(foreign) + 4 + 3 * len(contents(out, "data/**/*.tar"))
    assert (runs_at(), foreign.keys() <= s3.objects().keys()) == ("03", True)


@pytest.mark.parametrize(("chosen", "pruned"), [(1000, []), (None, [1])])
def test_a_copy_without_settings_prunes_as_the_bucket_was_told(s3, out, tmp_path, chosen, pruned):
    for number in range(11):
        publish(save(out, [number]), versions=chosen)
    s3.let_days_pass(31)
    copy = tmp_path / "copy"
    simshard.download_from_hub(URL, copy)
    assert load_dataset_config(copy).chosen_retention is None
    assert publish(copy).pruned_versions == pruned


def test_without_conditions_a_version_that_lands_during_our_upload_stays(s3, out, tmp_path):
    s3.ignored_headers = ["If-None-Match", "If-Match"]
    accepting = partial(publish, allow_unconditional_writes=True)
    s3.fail("PUT", r"\.tar", then=partial(accepting, save(tmp_path / "theirs", [7])))
    with pytest.raises(ConflictError):
        accepting(save(out, [0]))
    assert runs_at() == "7"


def test_an_odd_name_or_a_key_with_a_line_break_is_named(s3, dataset, monkeypatch):
    s3.put("data//notes.csv", b"")
    with pytest.raises(simshard.SimshardError, match=r"the name 'cfd/data//notes\.csv'"):
        publish(dataset)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIATESTKEY\r")
    with pytest.raises(simshard.UsageError, match="line break"):
        publish(dataset)


def test_another_publications_uploads_stay_for_a_week(s3, dataset):
    s3.put(stray := shard_file("train", 7, "a" * 32, "tar"), b"under way")
    for days, stays in ((6, True), (2, False)):
        s3.let_days_pass(days)
        publish(dataset, versions=1)
        assert (stray in s3.objects()) == stays


def test_without_the_right_to_delete_a_version_is_published_all_the_same(s3, out, caplog):
    s3.fail("POST", "^/team$", status=403, times=100)
    for ids in ([0], [1]):
        publication = publish(save(out, ids), versions=1)
    assert (publication.pruned_versions, runs_at(1), runs_at()) == ([], "0", "1")
    assert "were not pruned" in caplog.text


def test_info_verify_urls_and_download_take_the_url(s3, out, tmp_path):
    for ids in ([0], [1, 2]):
        publish(save(out, ids))
    info = json.loads(invoke("info", URL, "--json", cwd=tmp_path).stdout)
    assert (info["path"], info["version"], info["num_samples"]) == (URL, 2, {"train": 2})
    assert "Nothing is in quarantine" not in invoke("info", URL, cwd=tmp_path).stdout
    assert f"{URL}, version 2: all 2 samples" in invoke("verify", URL, cwd=tmp_path).stdout
    urls = invoke("urls", URL, cwd=tmp_path).stdout.split()
    assert urls == [f"{URL}/{path}" for path in sorted(contents(out, "data/*/*"))]
    invoke("download", URL, "new", cwd=tmp_path)
    assert contents(tmp_path / "new", "data/*/*") == contents(out, "data/*/*")
    invoke("download", URL, "old", "--version", 1, cwd=tmp_path)
    assert [each.run for each in simshard.open_dataset(tmp_path / "old")["train"]] == ["0"]
    assert (
        "needs the dataset's folder" in invoke("verify", URL, "--repair", cwd=out, status=2).stderr
    )


@pytest.mark.parametrize("how", ["altered", "cut", "longer", "missing"])
def test_verify_names_a_damaged_object_and_a_publication_mends_it(s3, dataset, how):
    publish(dataset)
    path = tars(s3)[1]
    data = s3.objects()[path]
    spoilt = {"altered": data[:700] + b"?" + data[701:], "cut": data[:700], "longer": data + b"0"}
    s3.put(path, spoilt[how]) if how in spoilt else s3.delete(path)
    found = json.loads(invoke("verify", URL, "--json", cwd=dataset, status=1).stdout)
    assert [(each["file"], each["samples"]) for each in found["damage"]] == [
        (path, ["sample_000000001 (run 1)"])
    ]
    if how != "longer":
        with pytest.raises(simshard.DamageError):
            runs_at()
    assert (publish(dataset).uploaded_files, runs_at()) == (1, "012")


def test_credentials_come_from_a_profile_and_a_blocks_come_first(s3, out, tmp_path, monkeypatch):
    for name in s3.variables:
        monkeypatch.delenv(name)
    endpoint = s3.variables["AWS_ENDPOINT_URL"]
    (tmp_path / "config").write_text(f"[profile lab]\nendpoint_url = {endpoint}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    with pytest.raises(simshard.SimshardError, match="no credentials for S3"):
        publish(save(out, [0]))
    with (tmp_path / "config").open("a") as file:
        file.write("aws_access_key_id = PROFILE\naws_secret_access_key = x\n")
    publish(out)
    assert {each.key_id for each in s3.log} == {"PROFILE"}

    s3.log.clear()
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:1")
    with pytest.raises(simshard.UsageError, match="Unset AWS_ENDPOINT_URL_S3"):
        publish(save(out, [1]), variables=s3.variables)
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    publish(out, variables=s3.variables)
    assert {each.key_id for each in s3.log} == {"AKIATESTKEY"}


@pytest.mark.parametrize(
    ("url", "fault", "message"),
    [
        (URL, {"status": 403, "message": "InvalidAccessKeyId"}, r"403 \(Inv.*Check the cred"),
        (URL, {"status": 400, "message": "ExpiredToken"}, "Check the credentials"),
        (URL, {"status": 301}, "another region"),
        ("s3://nobody/cfd", None, "NoSuchBucket.*create it"),
    ],
)
def test_a_refusal_says_what_to_do_and_quotes_no_credential(s3, dataset, url, fault, message):
    if fault:
        s3.fail("GET", "", **fault)
    with pytest.raises(simshard.SimshardError, match=message) as caught:
        publish(dataset, url=url)
    shown = "".join(traceback.format_exception(caught.value))
    assert (is_transient(caught.value), "AKIA" in shown, "Signature" in shown) == (False,) * 3


@pytest.mark.parametrize("url", ["s3://team", "S3://team/a b/größe=2,v1.0/"])
def test_a_prefix_may_be_empty_or_have_spaces_and_accents(s3, dataset, url):
    assert runs_at(url=publish(dataset, url=url).url) == "012"


@pytest.mark.parametrize(
    "url",
    ["s3://key:hush@team/a", "az://c/p?sig=hush", "s3://team/a/../b", "s3://team//a", "ftp://a"],
)
def test_another_url_is_refused_and_not_quoted(url):
    with pytest.raises(simshard.UsageError, match="give s3://BUCKET/PREFIX") as caught:
        validated(Bucket, {"url": url}, "simshard.yaml")
    assert "hush" not in str(caught.value)


@pytest.fixture
def gcloud_file(s3, tmp_path, monkeypatch):
    """Where gcloud keeps its credentials. Any request would go to the loopback server."""
    for name in [name for name in os.environ if name.startswith("GOOGLE_")]:
        monkeypatch.delenv(name)
    endpoint = s3.variables["AWS_ENDPOINT_URL"]
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GOOGLE_BASE_URL", endpoint)
    for name in ("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"):
        monkeypatch.setenv(name, endpoint.removeprefix("http://"))
    monkeypatch.setattr("simshard.publishing.bucket.credentials.find_spec", bool)
    (folder := tmp_path / ".config/gcloud").mkdir(parents=True)
    return folder / "application_default_credentials.json"


SERVICE_ACCOUNT = {"type": "service_account", "private_key_id": "1", "client_email": "a@b.test"}


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ({"type": "impersonated_service_account"}, "their type is impersonated_service_account"),
        ({"type": "external_account", "audience": "hush"}, "their type is external_account"),
        ({"type": "authorized_user", "refresh_token": "hush"}, "their file is damaged"),
        (SERVICE_ACCOUNT | {"private_key": "hush"}, "their file is damaged"),
        ("hush", "their file is damaged"),
    ],
)
def test_google_credentials_that_obstore_cannot_use_are_named_and_not_quoted(
    s3, gcloud_file, monkeypatch, content, fault, is_named
):
    if is_named:
        gcloud_file = gcloud_file.with_name("other.json")
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(gcloud_file))
    gcloud_file.write_text(json.dumps(content))
    with pytest.raises(simshard.UsageError, match=f"obstore.*{fault}.*gcloud auth") as caught:
        client.BucketClient("gs://team/cfd", {})
    assert ("hush" in "".join(traceback.format_exception(caught.value)), s3.log) == (False, [])


def test_a_missing_file_of_google_credentials_is_named(gcloud_file):
    with pytest.raises(simshard.UsageError, match="credentials: their file is missing"):
        client.BucketClient("gs://team/cfd", {"GOOGLE_APPLICATION_CREDENTIALS": str(gcloud_file)})


def test_another_wrong_setting_for_google_is_not_blamed_on_the_credentials(gcloud_file):
    with pytest.raises(simshard.UsageError, match=r"settings for gs://team/cfd .*google_colour"):
        client.BucketClient("gs://team/cfd", {"GOOGLE_COLOUR": "red"})


def test_mistakes_are_named_before_a_server_starts(s3, dataset, monkeypatch):
    monkeypatch.setattr(
        "simshard.publishing.bucket.credentials.find_spec", lambda name: name != "gcsfs"
    )
    for arguments, status, message in [
        (["s3://nobody/cfd"], 1, "NoSuchBucket"),
        ([URL, "--public"], 2, "--public is for the Hub"),
        (["gs://team/cfd"], 2, "pip install obstore gcsfs"),
        ([], 2, "Say where to publish"),
    ]:
        assert message in invoke("publish", dataset, *arguments, cwd=dataset, status=status).stderr
    with pytest.raises(simshard.UsageError, match="either hub or bucket"):
        validated(DatasetConfig, {"output": dataset, "hub": "a/b", "bucket": URL}, "simshard.yaml")
