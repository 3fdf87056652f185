"""PLAID's CGNS files, read with h5py and compared with what pyplaid reads."""

import shutil

import h5py
import numpy as np
import pytest
import yaml
from samples import assert_same, sample, shared_data

import simshard
from simshard.model.tree import child, data_array

plaid = pytest.importorskip("plaid", reason="pyplaid is not installed")


def saved(folder, seed=0, **options):
    folder.parent.mkdir(parents=True, exist_ok=True)
    sample(seed, **options).to_plaid().save_to_dir(folder)
    return folder


def test_a_sample_folder_reads_as_pyplaid_reads_it(runs):
    built = sample(0, steps=3, mach=0.8, wing="naca", ids=np.arange(16, dtype="i4"))
    block = np.asfortranarray(np.arange(24, dtype="f4").reshape(2, 3, 4))
    child(built.data[0.0], "Global")[2].append(data_array("block", block))
    built.to_plaid().save_to_dir(runs / "a")
    read = simshard.read_run(runs / "a")
    assert_same(plaid.Sample.load_from_dir(runs / "a"), read)
    assert np.array_equal(read["block"], block)
    assert simshard.read_run(runs / "a/meshes/mesh_000000002.cgns").times == [0.5]


def test_real_cfd_samples_read_as_pyplaid_reads_them():
    folders = sorted(shared_data("plaid_cfd").glob("data/*/sample_*"))
    assert len(folders) == 20
    for folder in folders:
        assert_same(plaid.Sample.load_from_dir(folder), simshard.read_run(folder))


def test_a_link_to_another_step_is_followed_and_a_dangling_one_refused(runs):
    import CGNS.MAP

    folder = saved(runs / "a", steps=2)
    second, path = folder / "meshes/mesh_000000001.cgns", "/Base_2_2/Zone/GridCoordinates"
    tree = CGNS.MAP.load(str(second))[0]
    second.unlink()
    CGNS.MAP.save(str(second), tree, links=[["", "mesh_000000000.cgns", path, path]])
    with h5py.File(second) as file:
        assert file[path].attrs["type"] == b"LK"
    assert np.array_equal(simshard.read_run(folder)["CoordinateY", 0.25], sample(0)["CoordinateY"])

    (folder / "meshes/mesh_000000000.cgns").unlink()
    with pytest.raises(simshard.SimshardError, match='"GridCoordinates" is a link to something'):
        simshard.read_run(second)


def cut(folder):
    file = folder / "meshes/mesh_000000001.cgns"
    file.write_bytes(file.read_bytes()[:5000])


def plain_hdf5(folder):
    with h5py.File(folder / "meshes/mesh_000000001.cgns", "w") as file:
        file["pressure"] = np.ones(3)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (cut, "mesh_000000001.cgns is not a whole HDF5 file.*truncated"),
        (plain_hdf5, "is HDF5 but not CGNS"),
        (lambda f: (f / "meshes/mesh_000000001.cgns").unlink(), "mesh_000000001.cgns is missing"),
        (lambda f: shutil.copy(*sorted(f.glob("meshes/*"))[:2]), "like an earlier step"),
        (lambda f: (f / "scalars.csv").write_text("k\n1\n"), "scalars.csv would be lost"),
    ],
)
def test_a_folder_that_would_lose_something_is_refused(runs, spoil, message):
    spoil(saved(runs / "a", steps=3))
    with pytest.raises(simshard.SimshardError, match=message):
        simshard.read_run(runs / "a")


def test_a_plaid_dataset_keeps_its_splits_infos_and_the_meaning_of_its_indices(stages, runs, out):
    for number in range(4):
        saved(runs / f"data/train/sample_{number:09d}", number, steps=2)
    saved(runs / "data/test/sample_000000000", 9)
    infos = {"owner": "lab", "license": "mit"}
    derived = {"storage_backend": "cgns", "num_samples": {"train": 4, "test": 2}}
    (runs / "infos.yaml").write_text(yaml.safe_dump(infos | derived))
    (runs / "problem_definitions").mkdir()
    definition = {"train_split": {"train": [3, 1, 0]}, "test_split": {"test": "all"}}
    (runs / "problem_definitions/fit.yaml").write_text(yaml.safe_dump(definition))
    cut(runs / "data/train/sample_000000001")

    report = stages.ingest()
    assert [each.run for each in report.quarantined] == ["train/sample_000000001"]
    assert report.warnings[0].endswith("counts 2 samples in test, but 1 are there.")
    dataset = simshard.open_dataset(out)
    assert (report.num_samples, dataset.infos) == ({"train": 3, "test": 1}, infos)
    assert dataset.problem_definitions["fit"] == definition | {"train_split": {"train": [2, 0]}}

    shutil.rmtree(runs / "data/train/sample_000000001")
    saved(runs / "data/train/sample_000000001", 1)
    stages.ingest()
    dataset = simshard.open_dataset(out)
    indices = dataset.problem_definitions["fit"]["train_split"]["train"]
    assert [dataset["train"][index].run[-1] for index in indices] == ["3", "1", "0"]
    assert stages.ingest().version == dataset.version

    report = stages.ingest(output=out.with_name("anew"), splits={"fractions": {"every": 1}})
    assert report.num_samples == {"every": 5}
    assert "With new splits, the problem definitions are not kept: fit." in report.warnings
