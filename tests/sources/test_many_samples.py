"""Files that hold many samples: along an axis, by group, or yielded by a user's reader."""

import tracemalloc

import h5py
import numpy as np
import pytest
import scipy.io
import xarray
from campaigns import counting, well
from meshes import read_noting
from the_well.data import WellDataset

import simshard
from simshard.model.errors import AmbiguousError, UsageError
from simshard.model.reports import IngestRefusedError

VALUES = counting(3, 4, 5, start=100)
AXIS = {"samples": {"axis": 0}}
YIELDING = """
import numpy as np

def read(path):
    with open(path.parent.parent / "calls", "a") as calls:
        calls.write("x")
    for line in path.read_text().split():
        name, value = line.split("=")
        yield name, {"u": np.full(3, float(value))}
"""


def write_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def write_matlab_73(path, u):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["u"] = u.T
        file["u"].attrs["MATLAB_class"] = np.bytes_("single")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def labelled(u):
    return xarray.Dataset({"u": (("sample", "y", "x"), u)})


WRITERS = {
    "a.npz": np.savez,
    "packed.npz": np.savez_compressed,
    "fortran.npz": lambda path, u: np.savez(path, u=np.asfortranarray(u)),
    "a.h5": write_hdf5,
    "a.mat": lambda path, u: scipy.io.savemat(path, {"u": u}),
    "new.mat": write_matlab_73,
    "a.nc": lambda path, u: labelled(u).to_netcdf(path),
    "classic.nc": lambda path, u: labelled(u).to_netcdf(path, format="NETCDF3_CLASSIC"),
    "a.zarr": lambda path, u: labelled(u).to_zarr(path, consolidated=False),
}


def train(out):
    return list(simshard.open_dataset(out)["train"])


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("name", WRITERS)
def test_each_index_of_the_axis_is_a_sample(stages, runs, out, name, axis):
    WRITERS[name](runs / name, u=VALUES)
    assert stages.ingest(samples={"axis": axis}).warnings == []
    assert [each["u"].tolist() for each in train(out)] == np.moveaxis(VALUES, axis, 0).tolist()
    assert (
        stages.ids()[1]
        == name.removesuffix(".npz").partition(".")[0] + ".zarr" * name.endswith("zarr") + "/1"
    )


def test_npy_files_in_a_splits_folder_belong_together(stages, runs, out):
    for split, start in (("train", 0), ("test", 1)):
        (runs / split).mkdir()
        np.save(runs / split / "x.npy", VALUES + start)
        np.save(runs / split / "y.npy", np.arange(3) + start)
    assert stages.ingest(**AXIS).num_samples == {"train": 3, "test": 3}
    sample = simshard.open_dataset(out)["test"][2]
    assert (sample["x"].tolist(), sample["y"]) == ((VALUES[2] + 1).tolist(), 3)


def test_each_matching_group_is_a_sample_with_what_all_share(stages, runs, out):
    write_hdf5(runs / "a.h5", **{"case_2/u": VALUES[0], "case_10/u": VALUES[1], "nu": 0.5})
    stages.ingest(samples={"groups": "case_*"})
    assert [(each.run, each["u"][0, 0], each["nu"]) for each in train(out)] == [
        ("a/case_2", 100, 0.5),
        ("a/case_10", 120, 0.5),
    ]


def test_one_bad_trajectory_or_file_is_quarantined_alone(stages, runs):
    np.savez(runs / "a.npz", u=np.where(VALUES == 125, np.nan, VALUES))
    (runs / "b.npz").write_bytes((runs / "a.npz").read_bytes()[:200])
    assert [each.run for each in stages.ingest(**AXIS).quarantined] == ["a/1", "b"]
    np.savez(runs / "a.npz", u=VALUES)
    np.savez(runs / "b.npz", u=-VALUES)
    report = stages.ingest(**AXIS)
    assert (report.added, report.unchanged, report.quarantined) == (4, 2, [])


def test_a_table_has_a_row_for_each_sample_or_file(stages, runs, out, tmp_path):
    np.savez(runs / "a.npz", u=VALUES)
    (runs / "a.json").write_text('{"nu": 0.5}')
    (tmp_path / "t.csv").write_text("id,seed\n2,12\n1,11\n0,10\n")
    stages.ingest(parameters={"file": tmp_path / "t.csv", "run_file": "{run}.json"}, **AXIS)
    assert [(each["seed"], each["nu"]) for each in train(out)] == [(10, 0.5), (11, 0.5), (12, 0.5)]


@pytest.mark.parametrize("name", ["a.npz", "a.h5", "a.nc"])
def test_a_file_needs_the_memory_of_a_few_samples(stages, runs, name):
    WRITERS[name](runs / name, u=counting(40, 250, 1000, start=10**6))
    stages.preview(**AXIS)  # imports the libraries
    tracemalloc.start()
    try:
        assert stages.ingest(**AXIS).added == 40
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


def test_workers_share_a_file_and_a_repair_reads_it_again(stages, runs, out):
    write_hdf5(runs / "a.h5", u=VALUES)
    stages.ingest(workers=2, **AXIS)
    (tar,) = out.glob("data/train/*.tar")
    before = tar.read_bytes()
    tar.unlink()
    assert stages.repair().lost == []
    assert [each.read_bytes() for each in out.glob("data/train/*.tar")] == [before]


def test_without_the_key_a_file_stays_one_sample_with_a_warning(stages, runs, out):
    np.savez(runs / "a.npz", u=VALUES)
    assert "samples: {axis: 0}" in read_noting(runs / "a.npz")[1]
    assert "samples: {axis: 0}" in stages.ingest().warnings[0]
    assert "Global/ReaderNotes" not in train(out)[0].features
    np.savez(runs / "b.npz", u=-VALUES)
    assert (stages.ingest(samples="one").warnings, stages.ids()) == ([], ["a", "b"])


def test_arrays_with_different_counts_are_refused(stages, runs):
    np.savez(runs / "a.npz", x_train=VALUES, x_test=VALUES[:2])
    with pytest.raises(IngestRefusedError) as raised:
        stages.ingest(**AXIS)
    assert '"x_test" has shape (2, 4, 5)' in raised.value.quarantined[0].reason


def test_the_well_gives_what_its_own_loader_gives(stages, runs, out):
    well(runs)
    stages.ingest(pattern="data/*/*.hdf5", **AXIS)
    theirs = WellDataset(path=str(runs / "data/valid"), use_normalization=False)
    ours = simshard.open_dataset(out)["valid"]
    assert len(theirs) == sum(len(each.times) - 1 for each in ours)
    for index in (0, 4, 17):
        window, sample = theirs[index], ours[index // 9]
        for key, time in zip(("input", "output"), sample.times[index % 9 :], strict=False):
            fields = np.stack([sample[name, time] for name in ("field_0", "field_1")], -1)
            assert np.array_equal(window[f"{key}_fields"][0], fields)
        assert np.array_equal(
            window["constant_fields"][..., 0], sample["constant_field", sample.times[0]]
        )
        points = np.stack([sample[f"Coordinate{axis}", 0] for axis in "XY"], -1)
        assert np.array_equal(window["space_grid"], points)
        assert window["constant_scalars"].tolist() == [sample["a", 0], sample["b", 0]]
    assert sample["x_periodic/ConditionType", 0].tobytes() == b"PERIODIC"
    batch = next(iter(ours.loader(batch_size=2, window=2, features=["field_0"])))
    assert not np.array_equal(batch["field_0"][:, 0], batch["field_0"][:, 1])


def test_plaid_reads_a_regular_grid(stages, runs, out):
    plaid = pytest.importorskip("plaid", reason="pyplaid is not installed")
    well(runs)
    stages.ingest(pattern="data/*/*.hdf5", **AXIS)
    sample = train(out)[0]
    theirs = plaid.Sample(data=sample.data)
    assert theirs.get_nodes(time=0).shape == (32 * 32, 2)
    assert theirs.get_field("field_0", time=0).size == 32 * 32


def test_a_reader_yields_samples_and_is_not_run_when_nothing_changed(stages, reader, runs, out):
    (runs / "a.txt").write_text("x=1 y=nan z=3")
    settings = {"reader": reader(YIELDING)}
    assert [each.run for each in stages.ingest(**settings).quarantined] == ["a/y"]
    assert [(each.run, each["u"][0]) for each in train(out)] == [("a/x", 1), ("a/z", 3)]
    stages.ingest(**settings)
    assert (runs.parent / "calls").read_text() == "xx"

    next(out.glob("data/train/*.tar")).unlink()
    assert "needs your reader" in stages.repair().lost[0].reason
    assert (runs.parent / "calls").read_text() == "xx"
    assert stages.repair(**settings).lost == []


@pytest.mark.parametrize(
    ("text", "ids", "reason"),
    [
        ("x=1 y=2 oops z=3", ["a/x", "a/y"], 'after its sample "y", it cannot be read'),
        ("x=1 x=2", [], "several of its samples have the id x"),
        ("", [], "it holds no sample"),
    ],
)
def test_a_fault_in_a_yielding_reader_is_the_files(stages, reader, runs, text, ids, reason):
    (runs / "a.txt").write_text(text)
    (runs / "b.txt").write_text("x=7")
    (failed,) = stages.ingest(reader=reader(YIELDING)).quarantined
    assert (failed.run, reason in failed.reason, stages.ids()) == ("a", True, [*ids, "b/x"])


def test_a_reader_that_kills_its_process_while_listing_fails_only_its_file(stages, reader, runs):
    (runs / "a.txt").write_text("x=1")
    (runs / "b.txt").write_text("x=2")
    source = YIELDING.replace(
        "    for line", "    if path.stem == 'b': __import__('os')._exit(3)\n    for line"
    )
    (failed,) = stages.ingest(reader=reader(source), workers=1).quarantined
    assert (failed.run, "exit status 3" in failed.reason, stages.ids()) == ("b", True, ["a/x"])


def test_a_reader_that_returns_an_iterator_is_told_to_yield(stages, reader, runs):
    (runs / "a.txt").touch()
    with pytest.raises(UsageError, match="yield from"):
        stages.ingest(reader=reader("def read(path):\n    return iter([])"))


@pytest.mark.parametrize("steps", [3, 4])
def test_the_times_go_to_the_one_axis_that_fits_them(stages, runs, out, steps):
    u = counting(2, 4, 4, steps, start=100)
    scipy.io.savemat(runs / "a.mat", {"u": u, "a": u[..., 0], "t": np.arange(steps) / 2})
    settings = AXIS
    if steps == 4:
        with pytest.raises(AmbiguousError, match=r'"u" \(4, 4, 4\)') as raised:
            stages.ingest(**AXIS)
        settings = AXIS | {"schema": {"u": {"axes": ["x", "y", "time"]}, "a": {"axes": ["x", "y"]}}}
        assert {"schema": settings["schema"]} in [own.settings for own in raised.value.choices]
    warnings, sample = stages.ingest(**settings).warnings, train(out)[1]
    assert np.array_equal(sample["a", 0], u[1, ..., 0])
    assert (warnings, sample["u", 1].tolist()) == ([], u[1, ..., 2].tolist())


@pytest.mark.parametrize("name", ["n_samples", "sample_id", "traj", "idx"])
def test_a_dimension_before_time_is_not_taken_for_space_silently(tmp_path, name):
    xarray.Dataset({"u": ((name, "time", "x"), VALUES)}, {"time": range(4)}).to_netcdf(
        tmp_path / "a.nc"
    )
    assert f"samples: {{axis: {name}}}" in read_noting(tmp_path / "a.nc")[1]
