"""The less usual shapes of The Well and PDEBench."""

import h5py
import numpy as np
import pytest
from campaigns import counting
from the_well.data import WellDataset
from the_well.utils.dummy_data import write_dummy_data

import simshard


def second_sample(stages, out):
    report = stages.ingest(samples={"axis": 0})
    assert (report.quarantined, report.warnings) == ([], [])
    return simshard.open_dataset(out)["train"][1]


def test_tensors_and_fields_that_vary_along_one_axis_match_the_wells_loader(stages, runs, out):
    write_dummy_data(runs / "a.hdf5")
    added = {
        "t2_fields/stress": (counting(2, 10, 32, 32, 2, 2), [True, True]),
        "t0_fields/profile": (counting(2, 10, 1, 32), [False, True]),
    }
    with h5py.File(runs / "a.hdf5", "a") as file:
        file["boundary_conditions/x_periodic/mask"][[0, 31]] = True
        for path, (values, varying) in added.items():
            group, name = path.split("/")
            file[group].attrs["field_names"] = [*file[group].attrs["field_names"], name]
            file[path] = values
            file[path].attrs.update(sample_varying=True, time_varying=True, dim_varying=varying)
    sample = second_sample(stages, out)
    theirs = WellDataset(path=str(runs), use_normalization=False)[9 + 3]["input_fields"][0]
    names = ["profile", "field_0", "field_1", *(f"stress_{i}_{j}" for i in "01" for j in "01")]
    assert np.array_equal(theirs, np.stack([sample[n, sample.times[3]] for n in names], -1))
    edge = sample["x_periodic/PointList", 0]
    assert (edge.shape, set(edge[0])) == ((2, 64), {1, 32})


@pytest.mark.parametrize("grid", [(5,), (5, 4), (4, 4, 4)])
def test_compressible_flow_has_a_dataset_for_each_field(stages, runs, out, grid):
    density = counting(4, 4, *grid, start=1000)
    with h5py.File(runs / "CFD.hdf5", "w") as file:
        file["density"], file["Vx"], file["t-coordinate"] = density, -density, np.arange(5) / 2
        for axis, size in zip("xyz", grid, strict=False):
            file[f"{axis}-coordinate"] = np.linspace(0, 1, size)
    sample = second_sample(stages, out)
    assert sample.times == [0, 0.5, 1, 1.5]
    assert np.array_equal(sample["Vx", 1], -density[1, 2])
    assert sample["CoordinateX", 0].shape == grid


def test_darcy_flow_is_steady(stages, runs, out):
    nu = counting(3, 4, 4, start=100)
    with h5py.File(runs / "Darcy.hdf5", "w") as file:
        file["nu"], file["tensor"] = nu, -nu[:, None]
        file["x-coordinate"] = file["y-coordinate"] = np.linspace(0, 1, 4)
    sample = second_sample(stages, out)
    assert sample.times == [0]
    assert (sample["nu"].tolist(), sample["tensor"].tolist()) == (nu[1].tolist(), (-nu[1]).tolist())
