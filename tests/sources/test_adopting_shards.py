"""An ingest of ordinary WebDataset shards."""

import os

import numpy as np
import pytest
from ingests import reasons
from samples import contents, flip, write_runs
from shards import by_webdataset, gnu_tar, keyed, npy, write_shards

import simshard

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")
ANY_FAILURES = {"max_failed_share": 1}


def stored(out, split="train"):
    return by_webdataset(sorted(out.glob(f"data/{split}/*.tar")))


@pytest.mark.parametrize("name", ["shards-%03d.tar", "shards-%03d.tar.gz"])
@pytest.mark.parametrize("way", ["folder", "braces", "glob"])
def test_keys_and_members_are_kept_and_a_second_ingest_adds_only_the_new(
    stages, runs, out, way, name
):
    def source(last):
        numbers = {"braces": f"{{000..{last:03d}}}", "glob": "*"}.get(way)
        return runs / name.replace("%03d", numbers) if numbers else runs

    (runs / "README.md").write_text("Wings")
    (runs / "logs").mkdir()
    shards = write_shards(runs, map(keyed, range(12)), name=name)
    later = shards[2].rename(runs.parent / "later")
    report = stages.ingest(runs=source(1))
    assert (report.added, report.warnings) == (8, [])
    later.rename(shards[2])
    os.utime(shards[0], (1, 1))
    report = stages.ingest(runs=source(2))
    assert (report.added, report.replaced, report.version, report.quarantined) == (4, 0, 2, [])
    assert stored(out) == by_webdataset(shards)
    assert stages.ids() == [f"s{number:04d}" for number in range(12)]
    assert simshard.open_dataset(out)["train"].stats["u"]["max"] == 16
    assert stages.audit().ok


def test_gnu_tars_folders_case_and_pax_headers_are_kept(stages, runs, out):
    long = "v1.0/" + "folder/" * 30 + "é"
    files = {
        "A/Wing.U.npy": npy(np.ones(2)),
        "A/Wing.JSON": b"1",
        "NOTES": b"",
        f"{long}.cls": b"3",
    }
    tar = gnu_tar(runs / "a.tar", files, "--format=pax")
    report = stages.ingest(runs=tar)
    assert stored(out) == by_webdataset([tar])
    assert stages.ids() == ["A/Wing", long]
    assert b"A/Wing.U.npy" in next(out.glob("data/train/*.tar")).read_bytes()
    assert any("without an extension: NOTES" in each for each in report.warnings)


def numbered_from_0(runs, name, first):
    samples = [keyed(first + number) | {"__key__": str(number)} for number in range(2)]
    return write_shards(runs, samples, name=f"{name}-%03d.tar")[0]


def test_a_key_in_several_shards_loses_no_sample_whatever_comes_and_goes(stages, runs, out):
    first = numbered_from_0(runs, "m", 0)
    numbered_from_0(runs, "n", 10)
    report = stages.ingest()
    assert any("n-000/0, n-000/1: Another sample of its split" in each for each in report.warnings)
    first.unlink()
    numbered_from_0(runs, "a", 20)
    report = stages.ingest()
    assert (report.added, report.replaced, report.quarantined) == (2, 0, [])
    found = {each["__key__"]: int(each["geo.stl"].split()[1]) for each in stored(out)}
    assert found == {"0": 0, "1": 1, "n-000/0": 10, "n-000/1": 11, "a-000/0": 20, "a-000/1": 21}
    assert stages.ingest().version == 2


def test_shards_go_to_the_split_in_their_names_where_keys_may_start_again(stages, runs, out):
    test, train = numbered_from_0(runs, "test", 0), numbered_from_0(runs, "train", 10)
    assert stages.ingest().num_samples == {"train": 2, "test": 2}
    assert (stored(out, "test"), stored(out)) == (by_webdataset([test]), by_webdataset([train]))
    assert (stages.ids(), stages.ingest().version) == (["0", "1"], 1)
    numbered_from_0(runs, "dev", 20)
    with pytest.raises(simshard.UsageError, match=r"none or several: runs/dev-000\.tar"):
        stages.ingest()
    assert stages.ingest(exclude="dev-*").version == 1


@pytest.mark.parametrize(("per_shard", "suffix"), [(8, ""), (3, ""), (4, ".gz")])
def test_keys_follow_their_samples_when_the_shards_are_written_again(
    stages, runs, out, per_shard, suffix
):
    shards = write_shards(runs, map(keyed, range(8)))
    stages.ingest()
    for shard in shards:
        shard.unlink()
    samples = [keyed(number, cls=7) if number % 2 else keyed(number) for number in range(8)]
    shards = write_shards(runs, samples, per_shard, f"shards-%03d.tar{suffix}")
    for shard in shards:
        os.utime(shard, (1, 1))
    report = stages.ingest()
    assert (report.added, report.replaced, report.quarantined) == (0, 4, [])
    assert stored(out) == by_webdataset(shards)
    # The samples that did not change have moved too.
    assert stages.preview().unchanged == 8


def test_the_dataset_may_lie_in_the_folder_of_shards(stages, runs):
    for count in (4, 8):
        write_shards(runs, map(keyed, range(count)))
        assert stages.ingest(output=runs / "dataset").added == 4
    assert len(simshard.open_dataset(runs)["train"]) == 8


def test_a_changed_shard_replaces_only_its_changed_samples(stages, runs, out):
    write_shards(runs, map(keyed, range(3)))
    stages.ingest()
    (shard,) = write_shards(runs, [keyed(0), keyed(1, cls=9), keyed(2)])
    os.utime(shard, (1, 1))
    assert (stages.ingest().replaced, stored(out)) == (1, by_webdataset([shard]))


def test_bad_shards_and_samples_are_quarantined_with_their_reasons(stages, runs):
    bad = [
        keyed(4, **{"u.npy": np.array([np.nan])}),
        keyed(5, **{"u.npy": npy(np.ones(9))[:-8]}),
        keyed(6, **{"model.pyd": [1]}),
        keyed(0) | {"__key__": "copy"},
    ]
    shards = write_shards(runs, [*map(keyed, range(4)), *bad, *map(keyed, range(8, 12))])
    whole = shards[2].read_bytes()
    shards[2].write_bytes(whole[:12_288])
    source = runs / "shards-{000..003}.tar"
    found = reasons(stages.ingest(runs=source, checks=ANY_FAILURES))
    expected = {
        "s0004": '"u" has 1 NaN',
        "s0005": "claims to hold 72",
        "s0006": "Pickle and torch",
        "copy": "duplicate of s0000",
        "shards-002.tar": "cut short",
        "shards-003.tar": "does not exist",
    }
    assert found.keys() == expected.keys()
    assert [run for run, text in expected.items() if text not in found[run]] == []
    shards[2].write_bytes(whole)
    report = stages.ingest(runs=source, checks=ANY_FAILURES, exclude=["*.pyd", "shards-003.tar"])
    assert (report.added, sorted(reasons(report))) == (5, ["copy", "s0004", "s0005"])


def test_samples_without_arrays_differ_by_their_other_members(stages, runs, out):
    shards = write_shards(runs, [{"__key__": f"k{n}", "txt": str(n)} for n in range(3)])
    assert stages.ingest().added == 3
    assert stored(out) == by_webdataset(shards)


def test_parameters_and_splits_apply_and_a_row_is_corrected_without_the_shard(
    stages, runs, out, tmp_path
):
    shards = write_shards(runs, map(keyed, range(2)), per_shard=1)
    table = tmp_path / "table.csv"
    table.write_text("run,mach,part\ns0000,0.5,train\ns0001,0.7,test\n")
    settings = {"parameters": table, "splits": {"column": "part"}}
    stages.ingest(**settings)
    shards[1].unlink()
    table.write_text(table.read_text().replace("0.7", "0.9"))
    assert stages.ingest(**settings).replaced == 1
    (read,) = simshard.open_dataset(out)["test"].where("mach > 0.8")
    assert (read["__key__"], read["json"], read["u"].shape) == ("s0001", {"mach": 0.1}, (3, 2))


def test_a_damaged_dataset_is_repaired_from_the_shards(stages, runs, out):
    numbered_from_0(runs, "a", 0), numbered_from_0(runs, "b", 10)
    stages.ingest()
    before = contents(out / "data")
    (shard,) = out.glob("data/train/*.tar")
    flip(shard, shard.read_bytes().index(b"solid 11"))
    stages.repair()
    assert contents(out / "data") == before


def test_a_dataset_of_keyed_samples_can_be_ingested_again(stages, runs, out, tmp_path):
    simshard.save_to_disk(tmp_path / "saved", keyed, {"train": range(3)})
    stages.ingest(runs=tmp_path / "saved")
    assert stored(out) == stored(tmp_path / "saved")


def test_an_archive_in_a_campaign_is_not_taken_for_a_shard(stages, runs):
    write_runs(runs, range(2))
    gnu_tar(runs / "backup.tar", {"run_0.vtu": b"<VTKFile>"})
    assert "If the tars are WebDataset" in reasons(stages.ingest(checks=ANY_FAILURES))["backup"]
    for run in runs.glob("*.npz"):
        run.unlink()
    stages.ingest(checks=ANY_FAILURES)
    assert stages.ids() == ["run_0", "run_1"]


def test_archives_of_runs_give_a_warning(stages, runs):
    gnu_tar(runs / "run_0.tar.gz", {"run_0/flow.vtu": b"<VTKFile>"})
    assert any("archives of runs, unpack them" in each for each in stages.ingest().warnings)


def test_settings_that_cannot_apply_are_refused(stages, runs, reader):
    (shard,) = write_shards(runs, [keyed(0)])
    for settings, message in [
        ({"float32": True}, "float32: a keyed sample's members are stored as they are"),
        ({"compression": "gzip"}, "compression: the members of shards are stored as they are"),
        ({"runs": shard, "reader": reader("def read(path): pass")}, "Give your reader a folder"),
        ({"runs": runs / "other-{0..3}.tar"}, "No shard was found"),
    ]:
        with pytest.raises(simshard.UsageError, match=message):
            stages.ingest(**settings)


def test_init_describes_a_folder_of_shards(init, runs):
    write_shards(runs, map(keyed, range(6)))
    shown, report = init()
    assert "6 runs in 2 WebDataset shards" in shown
    assert report.added == 6
