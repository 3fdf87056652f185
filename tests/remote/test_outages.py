"""Every kind of URL is tried for two minutes, and then fails with an error of simshard's."""

import shlex
import sys
import zipfile
from functools import partial

import pytest
from networks import skip_waits
from samples import assert_same, contents, sample

import simshard

pytestmark = pytest.mark.filterwarnings("ignore:These look like shards of a simshard")

URL = "s3://team/cfd"
# s3fs and botocore have short retries of their own, with real waits.
NO_RETRIES = {"config_kwargs": {"retries": {"total_max_attempts": 1}}}


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    return skip_waits(monkeypatch)


@pytest.fixture
def shard(s3, out):
    simshard.save_to_disk(out, sample, {"train": range(3)})
    for path, data in contents(out).items():
        s3.put(path, data)
    return next(iter(contents(out, "data/*/*")))


@pytest.mark.parametrize("is_dataset", [True, False])
@pytest.mark.parametrize("fault", [{"status": 500}, {"status": 503}, {"drop": True}])
def test_an_outage_of_s3_is_outlasted_for_two_minutes(s3, shard, waits, fault, is_dataset):
    url = URL if is_dataset else f"{URL}/{shard}"
    train = simshard.open_dataset(url, cache=False, on_error="skip", storage_options=NO_RETRIES)[
        "train"
    ]
    for method in ("GET", "HEAD"):
        s3.fail(method, r"\.tar", times=1000, **fault)
    with pytest.raises(simshard.SimshardError, match=r"Reading .* from s3://team/cfd") as caught:
        list(train)
    assert (sum(waits) > 120, isinstance(caught.value, simshard.DamageError)) == (True, False)
    for each in s3.faults:
        each["times"] = 6
    assert len(list(train)) == 3


def test_a_refused_connection_is_an_outage(s3, waits):
    options = NO_RETRIES | {"endpoint_url": "http://127.0.0.1:1"}
    with pytest.raises(simshard.SimshardError, match="EndpointConnectionError"):
        simshard.open_dataset(URL, storage_options=options)
    assert waits == [1, 3, 9]


def test_a_denial_is_not_retried_and_quotes_no_credential(s3, shard, waits):
    s3.fail("GET", "", status=403, message="AccessDenied")
    with pytest.raises(simshard.SimshardError, match=r"403\. Check the credentials") as caught:
        simshard.open_dataset(URL)
    assert (waits, "AKIA" in str(caught.value)) == ([], False)


# It fails after a part of the shard, and the next time it sends the file that it is given.
FLAKY = """
import pathlib, sys
mark, first, then = map(pathlib.Path, sys.argv[1:])
sys.stdout.buffer.write(then.read_bytes() if mark.exists() else first.read_bytes()[:5_000_000])
sys.stdout.flush()
if not mark.exists():
    mark.touch()
    sys.exit(7)
"""


@pytest.mark.parametrize("is_same", [True, False])
def test_a_command_that_fails_is_run_again_and_must_give_the_same(tmp_path, waits, is_same):
    for name, side in (("first", 300), ("other", 301)):
        simshard.save_to_disk(tmp_path / name, partial(sample, side=side), {"train": range(3)})
    first, other = (next(tmp_path.glob(f"{name}/data/*/*")) for name in ("first", "other"))
    (tmp_path / "flaky.py").write_text(FLAKY)
    words = [
        sys.executable,
        tmp_path / "flaky.py",
        tmp_path / "mark",
        first,
        first if is_same else other,
    ]
    url = f"pipe:{shlex.join(map(str, words))}"
    train = simshard.open_dataset([url], gopen=True, cache=False)["train"]
    if is_same:
        for ours, plain in zip(train, simshard.open_dataset(first)["train"], strict=True):
            assert_same(plain, ours)
    else:
        with pytest.raises(simshard.SimshardError, match="other bytes"):
            list(train)


def test_a_failing_command_is_an_outage_and_not_damage_to_skip(out, waits):
    simshard.save_to_disk(out, sample, {"train": range(3)})
    # It ends its output before its status is known.
    command = f"case {{}} in *.tar) exec >&-; sleep 0.05; exit 7;; *) cat {out}/{{}};; esac"
    train = simshard.open_dataset(f"pipe:{command}", gopen=True, cache=False, on_error="skip")
    with pytest.raises(simshard.SimshardError, match="exit 7"):
        list(train["train"])
    assert sum(waits) > 120


def test_an_archive_in_s3_outlasts_an_outage_and_its_damage_is_no_outage(s3, out, tmp_path, waits):
    simshard.save_to_disk(out, sample, {"train": range(3)})
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for path, data in contents(out).items():
            archive.writestr(path, data)
    data = (tmp_path / "all.zip").read_bytes()
    s3.put("all.zip", data.replace(sample(2)["pressure"].tobytes(), bytes(16 * 8)))
    s3.fail("HEAD", "", status=503, times=2)
    url, options = f"zip://::{URL}/all.zip", {"s3": NO_RETRIES}
    train = simshard.open_dataset(url, cache=False, storage_options=options)["train"]
    with pytest.raises(simshard.DamageError):
        list(train)
    assert 0 < sum(waits) <= 4
