"""One copy prunes a bucket's version 1, while another publishes a version 3 with the same files."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import count
from math import inf

import pytest
from in_process import invoke
from networks import skip_waits
from samples import sample

import simshard
from simshard.config.bucket import Bucket
from simshard.config.operation import Retention
from simshard.model.errors import retrying
from simshard.publishing.bucket.credentials import open_store
from simshard.publishing.bucket.layout import CLAIMS
from simshard.publishing.conflicts import ConflictError
from simshard.remote.store import places_of
from simshard.stages.publish import publish_to_bucket
from simshard.store.base import parse_manifest

URL = "s3://team/cfd"
# A deletion is a POST.
DELETION = ("POST", "^/team$")


@pytest.fixture(autouse=True)
def _no_waits(monkeypatch):
    skip_waits(monkeypatch)


@pytest.fixture(autouse=True)
def _credentials_are_looked_up_once(monkeypatch):
    """botocore would take most of each race's time."""
    opened = cache(lambda url, variables: open_store(url, dict(variables)))
    monkeypatch.setattr(
        "simshard.publishing.bucket.client.open_store",
        lambda url, variables: opened(url, tuple(variables.items())),
    )


def save(folder, run, layout="sharded"):
    simshard.save_to_disk(folder, sample, {"train": [run]}, overwrite=True, layout=layout)
    return folder


def publish(folder, versions=9, variables=None):
    """Publish with one request at a time, so that the requests have an order."""
    bucket, retention = Bucket(url=URL), Retention(versions=versions, days=0)
    return retrying(lambda: publish_to_bucket(folder, bucket, retention, variables, threads=1))


def two_copies(tmp_path, layout="sharded"):
    """Publish versions 1 and 2, and return their folder and a copy that has gone back to 1."""
    for run in (0, 1):
        publish(save(tmp_path / "pruner", run, layout))
    simshard.download_from_hub(URL, tmp_path / "publisher")
    return tmp_path / "pruner", save(tmp_path / "publisher", 0, layout)


def lost_files(s3):
    """Return the files of the current version that no reader can find."""
    objects = s3.objects()
    files = parse_manifest(objects["manifest.json"], "", expected=True).files
    return [file.path for file in files if objects.keys().isdisjoint(places_of(file))]


def current_run():
    return simshard.open_dataset(URL, cache=False)["train"][0].run


def claims(s3):
    return list(json.loads(s3.objects()[CLAIMS]).values())


class Paused:
    """A copy's publication, which waits before one of its requests. Probes are not counted."""

    def __init__(self, s3, folder, versions, pause_at):
        variables = s3.variables | {"AWS_ACCESS_KEY_ID": folder.name}
        self._publish = lambda: publish(folder, versions, variables)
        self._pause_at, self._numbers = pause_at, count()
        self._is_still, self._may_go_on = threading.Event(), threading.Event()
        self.has_paused = False

    def on_request(self, path):
        if "probe" not in path and next(self._numbers) == self._pause_at:
            self.has_paused = True
            self._is_still.set()
            self._may_go_on.wait(60)

    def start(self, threads):
        self._future = threads.submit(self._publish)
        self._future.add_done_callback(lambda _: self._is_still.set())
        assert self._is_still.wait(60)

    def finish(self):
        self._may_go_on.set()
        return self._future.result()


def race(s3, start, folders, pruner_at, publisher_at):
    """Run each copy up to its pause, and then each to its end. Return whether each did pause."""
    s3.reset()
    for path, data in start.items():
        s3.put(path, data)
    pruner, publisher = (
        Paused(s3, folders[0], 1, pruner_at),
        Paused(s3, folders[1], 9, publisher_at),
    )
    lost = []

    def on_request(method, path, key_id):
        lost.extend(lost_files(s3))
        (pruner if key_id == "pruner" else publisher).on_request(path)

    s3.on_request = on_request
    with ThreadPoolExecutor(2) as threads:
        pruner.start(threads)
        publisher.start(threads)
        # If it begins after version 3, its own is out of date.
        with suppress(ConflictError):
            pruner.finish()
        assert publisher.finish().version == 3
    assert lost + lost_files(s3) == [], (pruner_at, publisher_at)
    assert CLAIMS not in s3.objects() or claims(s3) == []
    return pruner.has_paused, publisher.has_paused


@pytest.mark.parametrize("layout", ["sharded", "single"])
def test_no_file_is_ever_lost_wherever_the_pruner_pauses(s3, tmp_path, layout):
    folders, start = two_copies(tmp_path, layout), s3.objects()
    pauses = next(at for at in count() if not race(s3, start, folders, at, inf)[0])
    assert pauses > 10


@pytest.mark.parametrize("pruner", ["has not begun", "is about to delete"])
def test_no_file_is_ever_lost_wherever_the_publisher_pauses(s3, tmp_path, pruner):
    folders, start, pruner_at = two_copies(tmp_path), s3.objects(), 0
    if pruner == "is about to delete":
        s3.log.clear()
        publish(folders[0], versions=1)
        methods = [request.method for request in s3.log if "probe" not in request.path]
        pruner_at = max(at for at, method in enumerate(methods) if method == "POST")
    pauses = next(at for at in count() if not race(s3, start, folders, pruner_at, at)[1])
    assert pauses > 20


PRUNER = """
import pathlib, sys
from simshard.config.bucket import Bucket
from simshard.config.operation import Retention
from simshard.stages.publish import publish_to_bucket
retention = Retention(versions=1, days=0)
publish_to_bucket(pathlib.Path(sys.argv[1]), Bucket(url="s3://team/cfd"), retention)
"""


@pytest.mark.parametrize("layout", ["sharded", "single"])
def test_a_killed_pruner_blocks_nobody_and_its_deletion_may_land_at_any_time(s3, tmp_path, layout):
    pruner, publisher = two_copies(tmp_path, layout)
    with subprocess.Popen([sys.executable, "-c", PRUNER, pruner]) as process:
        # After those of the old version and of the probe.
        s3.fail(*DELETION, skip=2, drop=True, then=process.kill)
    (claimed,) = claims(s3)
    assert (process.returncode, len(claimed)) == (-9, 3)

    # The second time, the pruning in between must have left the files a name to use.
    for run in (0, 1, 0):
        s3.let_days_pass(8)
        publish(save(publisher, run, layout), versions=1)
        for path in claimed:
            s3.delete(path)
        assert current_run() == str(run)
    assert publish(publisher, versions=1).uploaded_files == 0
    simshard.download_from_hub(URL, tmp_path / "copy")
    assert simshard.open_dataset(tmp_path / "copy")["train"][0].run == "0"


def test_a_second_pruner_never_takes_the_name_that_the_first_left(s3, tmp_path):
    pruner, publisher = two_copies(tmp_path)
    s3.fail(*DELETION, skip=2, status=500, times=6)
    publish(pruner, versions=1)
    publish(publisher)
    publish(save(publisher, 1))
    simshard.download_from_hub(URL, tmp_path / "third")
    third = save(tmp_path / "third", 0)
    s3.let_days_pass(8)
    # After those of versions 2 and 3, and of the probe.
    s3.fail(*DELETION, skip=3, then=lambda: publish(third))
    publish(publisher, versions=1)
    assert (simshard.open_dataset(URL, cache=False).version, lost_files(s3)) == (5, [])


@pytest.mark.parametrize("layout", ["sharded", "single"])
def test_spare_objects_are_listed_and_pruned_like_any_other(s3, tmp_path, layout):
    pruner, publisher = two_copies(tmp_path, layout)
    before = s3.objects().keys()
    s3.fail(*DELETION, skip=2, then=lambda: publish(publisher))
    assert publish(pruner, versions=1).deleted_files == 3
    spares = {path for path in s3.objects().keys() - before if "retired" in path}
    assert (len(spares), current_run()) == (3, "0")
    (url,) = invoke("urls", URL, cwd=tmp_path).stdout.split()
    assert url.removeprefix(f"{URL}/") in spares
    publish(save(publisher, 1, layout), versions=1)
    assert spares.isdisjoint(s3.objects())


@pytest.mark.parametrize(("status", "left"), [(403, 0), (500, 1)])
def test_a_claim_stays_only_if_its_deletion_got_no_answer(s3, tmp_path, caplog, status, left):
    pruner, _ = two_copies(tmp_path)
    s3.fail(*DELETION, skip=2, status=status, times=100)
    assert publish(pruner, versions=1).deleted_files == 0
    assert (len(claims(s3)), "were not pruned" in caplog.text) == (left, True)


@pytest.mark.parametrize("skip", [0, 1])
def test_a_lost_reply_leaves_no_claim(s3, tmp_path, skip):
    pruner, _ = two_copies(tmp_path)
    s3.fail("PUT", "pruning", skip=skip, drop=True, after=True)
    assert (publish(pruner, versions=1).deleted_files, claims(s3)) == (3, [])


def test_damaged_claims_stop_a_publication_and_say_what_to_do(s3, out):
    s3.put(CLAIMS, b"{")
    with pytest.raises(simshard.DamageError, match=r"pruning\.json is not valid\. Delete it"):
        publish(save(out, 0))
    assert list(s3.objects()) == [CLAIMS]
