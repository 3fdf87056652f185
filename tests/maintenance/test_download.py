"""`download` and `download_from_hub`."""

import pytest
from in_process import invoke
from networks import skip_waits, tar_bytes, tar_requests
from samples import arrays, assert_same, contents, flip, sample

import simshard
from simshard.cli.commands.downloading import run_download
from simshard.cli.commands.inspection import audit_dataset

pytestmark = pytest.mark.usefixtures("no_card_picture")


def build(i):
    return sample(i, side=40, **{name: arrays(i, 40)["pressure"] for name in "abcde"})


@pytest.fixture
def saved(out, monkeypatch):
    skip_waits(monkeypatch)
    simshard.save_to_disk(out, build, {"train": range(4), "test": [4]}, shard_size="250kB")
    return out


def total(folder):
    return sum(path.stat().st_size for path in folder.glob("data/*/*"))


def interrupt(hub, url, folder):
    """One shard gets its first 50,000 bytes, and then the server is down."""
    hub.fail("GET", r"train-000001.*\.tar", cut=50_000)
    hub.fail("GET", r"train-000001.*\.tar", status=503, times=100)
    with pytest.raises(simshard.SimshardError, match="503"):
        simshard.download_from_hub(url, folder)
    assert not (folder / "manifest.json").exists()
    hub.faults.clear()


def test_a_download_resumes_in_the_middle_of_a_file(hub, saved, tmp_path):
    url, copy = hub.serve(saved), tmp_path / "copy"
    interrupt(hub, url, copy)
    hub.log.clear()
    simshard.download_from_hub(url, copy)
    assert [r.range[:12] for r in tar_requests(hub) if "train-000001" in r.path] == ["bytes=50000-"]
    assert contents(copy, "[di]*/**/*") == contents(saved, "[di]*/**/*")
    assert (audit_dataset(copy).ok, (copy / ".simshard" / "staging").exists()) == (True, False)
    hub.log.clear()
    simshard.download_from_hub(url, copy)
    assert len(hub.log) == 1


def test_what_was_spoilt_while_it_waited_is_fetched_again(hub, saved, tmp_path):
    url, copy = hub.serve(saved), tmp_path / "copy"
    interrupt(hub, url, copy)
    flip(next(copy.glob(".simshard/**/*train-000001*.tar")), 10)
    assert audit_dataset(simshard.download_from_hub(url, copy)).ok


def test_a_file_that_is_wrong_at_the_source_is_never_committed(hub, saved, tmp_path):
    flip(next(saved.glob("data/test/*")), 10)
    with pytest.raises(simshard.DamageError, match=r"data/test/.* does not match its checksum"):
        simshard.download_from_hub(hub.serve(saved), tmp_path / "copy")
    assert not (tmp_path / "copy" / "manifest.json").exists()


def test_an_update_fetches_only_what_the_copy_lacks(hub, saved, tmp_path):
    url, copy = hub.serve(saved), tmp_path / "copy"
    simshard.download_from_hub(url, copy)
    ids = {"train": range(4), "test": [9]}
    simshard.save_to_disk(saved, build, ids, shard_size="250kB", overwrite=True)
    hub.log.clear()
    with pytest.raises(ValueError, match="Replace it with --overwrite"):
        run_download(url, copy, [], [], False)
    run_download(url, copy, [], [], True)
    assert ["/test/" in each.path for each in tar_requests(hub)] == [True]
    assert_same(build(9), simshard.open_dataset(copy)["test"][0])
    assert audit_dataset(copy).ok


def test_a_partial_download_moves_little_and_resumes(hub, saved, tmp_path):
    url, copy = hub.serve(saved), tmp_path / "copy"
    hub.fail("GET", r"/test/.*\.tar", status=503, times=8)
    with pytest.raises(simshard.SimshardError, match="503"):
        simshard.download_from_hub(url, copy, features=iter(["a"]))
    simshard.download_from_hub(url, copy, features=iter(["a"]))
    fetched = [(each.path, each.range) for each in tar_requests(hub)]
    assert len(set(fetched)) == len(fetched)
    assert tar_bytes(hub) < 0.6 * total(saved)
    last = simshard.open_dataset(copy)["test"][0]
    assert ("a" in last, "b" in last, audit_dataset(copy).ok) == (True, False, True)


@pytest.mark.parametrize(
    ("splits", "features", "message"),
    [
        (["valid"], [], "there are train, test"),
        *(([f"train:{each}"], [], "train has 4 samples") for each in ("4", "2-1", "x", "")),
        ([], ["presure"], 'Did you mean "pressure"'),
    ],
)
def test_a_wrong_selection_is_a_usage_error(hub, saved, tmp_path, splits, features, message):
    with pytest.raises(ValueError, match=message):
        run_download(hub.serve(saved), tmp_path / "copy", splits, features, False)
    assert not (tmp_path / "copy").exists()


def test_splits_and_positions_are_taken_in_the_order_given(hub, saved, tmp_path):
    result = run_download(hub.serve(saved), tmp_path / "c", ["train:3,0-1", "test"], ["b"], False)
    assert result.num_samples == {"train": 3, "test": 1}
    assert [each.run for each in simshard.open_dataset(tmp_path / "c")["train"]] == list("301")


def test_the_command_downloads_a_tagged_version(hub, saved, tmp_path):
    simshard.push_to_hub("me/cfd", saved)
    printed = invoke("download", "me/cfd@v1", "copy", cwd=tmp_path).stdout
    assert "holds 5 samples (train: 4, test: 1;" in printed
    assert contents(tmp_path / "copy", "data/*/*") == contents(saved, "data/*/*")


def test_problem_definitions_name_only_the_features_that_were_downloaded(hub, out, tmp_path):
    definitions = {
        "fit": {"input_features": ["Base_2_2", "a", "b"], "output_features": ["c", "d"]},
        "lost": {"input_features": ["Base_2_2", "b"], "output_features": ["c"]},
        "odd": {"input_features": ["absent"], "output_features": ["c"]},
    }
    simshard.save_to_disk(out, build, {"train": [0]}, pb_defs=definitions)
    copy = simshard.download_from_hub(hub.serve(out), tmp_path / "copy", features=["a", "c"])
    part = simshard.open_dataset(copy)
    assert part.problem_definitions == {
        "fit": {"input_features": ["Base_2_2", "a"], "output_features": ["c"]},
        "odd": definitions["odd"],
    }
    (batch,) = part["train"].loader(problem="fit")
    assert (len(batch.inputs), len(batch.outputs)) == (1, 1)


def test_a_selection_of_a_compressed_dataset_is_compressed(hub, out, tmp_path):
    simshard.save_to_disk(out, sample, {"train": range(3)}, compression="gzip")
    simshard.push_to_hub("me/packed", out)
    simshard.download_from_hub("me/packed", tmp_path / "part", {"train": [2]})
    (shard,) = contents(tmp_path / "part" / "data").values()
    assert b"pressure.npy.gz" in shard
    assert_same(sample(2), simshard.open_dataset(tmp_path / "part")["train"][0])
