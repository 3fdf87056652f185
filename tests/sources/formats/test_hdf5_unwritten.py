"""What was never written to an HDF5 file is not data."""

import h5py
import numpy as np
import pytest
from meshes import read_noting

import simshard
from simshard.model.errors import SampleError
from simshard.sources.formats.hdf5 import values_of

NEVER = "has values that were never written"


@pytest.fixture
def file(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        yield file


@pytest.mark.parametrize("dtype", ["f8", "i4"])
@pytest.mark.parametrize("size", [8, 2000])
def test_a_step_that_was_never_written_is_refused(file, dtype, size):
    file["time"] = np.arange(4.0)
    file.create_dataset("u", (4, size), dtype, chunks=(1, size))[:3] = 300
    with pytest.raises(SampleError, match=rf'"/u" in a\.h5 {NEVER}'):
        simshard.read_run(file.filename)


@pytest.mark.parametrize("shape", [(3,), (10**6, 10**6)])
def test_a_dataset_that_was_only_created_is_refused(file, shape):
    file.create_dataset("u", shape, "f8")
    with pytest.raises(SampleError, match=NEVER):
        simshard.read_run(file.filename)


@pytest.mark.parametrize(("shape", "axes"), [((10**12, 2), ["time", "x"]), ((10**6,) * 2, None)])
def test_a_fill_value_does_not_let_a_small_file_claim_terabytes(file, shape, axes):
    file.create_dataset("u", shape, "f8", chunks=(1, 2), fillvalue=0)
    with pytest.raises(SampleError, match=r"a\.h5 .* claims 1,000,000,000,000"):
        simshard.read_run(file.filename, schema={"u": {"axes": axes}} if axes else {})


def test_a_scalar_without_a_value_is_left_out(file):
    file["u"] = [1, 2]
    file.create_dataset("info", (), "f8").attrs["nu"] = 3
    sample, notes = read_noting(file.filename)
    assert ("info" in sample, sample["info_nu"].item()) == (False, 3)
    assert "info" in notes


@pytest.mark.parametrize("fill", [0, 7, np.nan])
def test_a_fill_value_that_the_writer_set_is_what_the_file_says(file, fill):
    file.create_dataset("u", (4,), "f8", chunks=(2,), fillvalue=fill)[:2] = 1
    np.testing.assert_array_equal(simshard.read_run(file.filename)["u"], [1, 1, fill, fill])


def test_exactly_the_selections_that_touch_a_missing_chunk_are_refused(file):
    dataset = file.create_dataset("u", (7, 10), "f8", chunks=(2, 3))
    dataset[:4], dataset[6:, :3], dataset[4:, 6:] = 1, 1, 1
    columns = [0, 4, -1, slice(None), slice(0, None, 6), slice(1, None, 4), slice(2, 7, 2)]
    for where in [(row, column) for row in (..., 3, 4, 6, slice(0, 7, 6)) for column in columns]:
        if dataset[where].all():
            assert values_of(dataset, where).all()
        else:
            with pytest.raises(SampleError, match=NEVER):
                values_of(dataset, where)


@pytest.mark.parametrize("strided", [False, True])
def test_a_virtual_dataset_has_only_what_its_sources_have(file, tmp_path, strided):
    with h5py.File(tmp_path / "source.h5", "w") as other:
        other.create_dataset("u", (3, 4), "f8", chunks=(1, 4))[:2] = 1
        other["v"] = np.ones(4)
    layout = h5py.VirtualLayout((6, 4), "f8")
    source = h5py.VirtualSource("source.h5", "u", (3, 4))
    layout[1:4] = source[:] if strided else source
    for columns in (slice(0, 4, 2), slice(1, 4, 2)) if strided else (slice(None),):
        layout[0, columns] = h5py.VirtualSource("source.h5", "v", (4,))[columns]
    layout[5] = h5py.VirtualSource("source.h5", "gone", (4,))
    file.create_virtual_dataset("u", layout)
    file.close()
    with h5py.File(tmp_path / "a.h5") as opened:
        assert values_of(opened["u"], slice(3)).all()
        for row, message in ((3, NEVER), (4, NEVER), (5, '"gone" in source.h5')):
            with pytest.raises(SampleError, match=message):
                values_of(opened["u"], row)


def test_external_storage_that_is_too_short_is_refused(file, tmp_path):
    np.ones(3).tofile(tmp_path / "u.raw")
    dataset = file.create_dataset("u", (4,), "f8", external=[(tmp_path / "u.raw", 0, 32)])
    assert values_of(dataset, slice(3)).all()
    with pytest.raises(SampleError, match=NEVER):
        values_of(dataset)


def test_a_preallocated_file_loses_only_the_samples_that_were_never_written(stages, runs):
    with h5py.File(runs / "a.h5", "w") as file:
        file.create_dataset("u", (4, 5, 6), "f8", chunks=(1, 5, 3))[:3] = np.random.rand(3, 5, 6)
    report = stages.ingest(samples={"axis": 0})
    assert [(run.run, "at [3, :, :]" in run.reason) for run in report.quarantined] == [
        ("a/3", True)
    ]
    assert len(simshard.open_dataset(stages.out)["train"]) == 3


@pytest.mark.parametrize("size", [8, 2000])
def test_what_was_never_written_can_be_left_out(stages, runs, size):
    with h5py.File(runs / "a.h5", "w") as file:
        file["time"], file["points"] = np.arange(4.0), np.random.rand(size, 2)
        file.create_dataset("u", (4, size), "f8", chunks=(1, size))[:3] = np.random.rand(3, size)
        file.create_dataset("q", (size,), "f8")
    stages.ingest(times={"end": 2}, fields={"exclude": ["q"]})
    assert simshard.open_dataset(stages.out)["train"][0].times == [0, 1, 2]
