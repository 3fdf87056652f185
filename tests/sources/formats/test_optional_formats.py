"""STL, netCDF, Zarr and MATLAB files, as their own libraries write them."""

import sys

import h5py
import netCDF4
import numpy as np
import pytest
import scipy.io
import xarray
from campaigns import counting, write_netcdf
from meshes import elements_of, points_of, read_noting, zone_of, zones
from vtk_files import cube, write
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersSources import vtkSphereSource
from vtkmodules.vtkIOGeometry import vtkSTLWriter

import simshard
from simshard.model.errors import SampleError, UsageError

FORMS = [
    "NETCDF4",
    "NETCDF4_CLASSIC",
    "NETCDF3_CLASSIC",
    "NETCDF3_64BIT_OFFSET",
    "NETCDF3_64BIT_DATA",
]


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-20])
    return path


@pytest.mark.parametrize("form", ["ASCII", "Binary"])
def test_an_stl_file_is_a_surface_of_shared_points(tmp_path, form):
    sphere, writer = vtkSphereSource(), vtkSTLWriter()
    sphere.Update()
    writer.SetInputData(surface := sphere.GetOutput())
    writer.SetFileName(str(tmp_path / "a.stl"))
    getattr(writer, f"SetFileTypeTo{form}")()
    writer.Write()
    zone = zone_of(simshard.read_run(tmp_path / "a.stl"))
    triangles = np.array([nodes for _, nodes in elements_of(zone).values()]) - 1
    own = vtk_to_numpy(surface.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    assert len(points_of(zone)) == surface.GetNumberOfPoints()
    assert np.allclose(points_of(zone)[triangles], vtk_to_numpy(surface.GetPoints().GetData())[own])

    write(cube(), tmp_path / "volume.vtu")
    sample, warned = read_noting(tmp_path)
    assert (list(zones(sample)), "a.stl" in warned) == (["Base_3_3/Zone"], True)
    assert len(zones(simshard.read_run(tmp_path, formats=["stl"]))) == 2
    with pytest.raises(SampleError, match="cut short"):
        simshard.read_run(cut_short(tmp_path / "a.stl"))


@pytest.mark.parametrize("form", FORMS)
def test_packed_and_masked_values_are_decoded_in_every_form(tmp_path, form):
    write_netcdf(path := tmp_path / "a.nc", form=form)
    with netCDF4.Dataset(path, "a") as file:
        file["t2m"][1, 0, 0] = np.ma.masked
    sample = simshard.read_run(path, formats=["netcdf"])
    assert sample.times == [0, 0.5]
    assert np.array_equal(sample["t2m", 0.5], [[np.nan, 280, 281], [282, 283, 284]], equal_nan=True)
    assert sample["t2m/Units", 0].tobytes() == b"K"
    with pytest.raises(SampleError, match=r"cut short|truncated"):
        simshard.read_run(cut_short(path), formats=["netcdf"])


def write_matlab_73(path, start=0):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["u"] = counting(2, 3, start=start).T
        file["u"].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


@pytest.mark.parametrize("suffix", ["", ".h5"])
def test_what_is_hdf5_underneath_is_read_as_what_it_is(tmp_path, suffix):
    write_netcdf(tmp_path / f"a.nc{suffix}")
    sample, warned = read_noting(tmp_path / f"a.nc{suffix}")
    assert (sample.times, sample["t2m", 0][0].tolist(), warned) == ([0, 0.5], [273, 274, 275], "")
    write_matlab_73(tmp_path / f"a.mat{suffix}")
    sample, warned = read_noting(tmp_path / f"a.mat{suffix}")
    assert (sample["u"].tolist(), warned) == ([[0, 1, 2], [3, 4, 5]], "")


@pytest.mark.parametrize("suffix", ["", ".h5", ".out"])
def test_what_is_hdf5_underneath_is_read_beside_other_results(tmp_path, suffix):
    write(cube(), tmp_path / "volume.vtu")
    write_matlab_73(tmp_path / f"loads.mat{suffix}")
    write_netcdf(tmp_path / f"weather.nc{suffix}")
    sample, warned = read_noting(tmp_path)
    assert (sample["u"].shape, sample["t2m", 0].shape, warned) == ((2, 3), (2, 3), "")
    assert len(zones(sample)) == 2
    cut_short(tmp_path / f"weather.nc{suffix}")
    with pytest.raises(SampleError, match="not a whole HDF5 file"):
        simshard.read_run(tmp_path)


def test_a_geometry_beside_netcdf_4_is_no_result(stages, runs):
    for name in ("done", "failed"):
        (runs / name).mkdir()
        (runs / name / "body.stl").write_bytes(bytes(80) + b"\1\0\0\0" + bytes(range(50)))
    write_netcdf(runs / "done" / "flow.nc")
    assert len(zones(read_noting(runs / "done")[0])) == 1
    stages.ingest()
    assert stages.ids() == ["done"]


def hide_matlab(path):
    path.write_bytes(bytes(20) + path.read_bytes()[20:])


def hide_netcdf(path):
    with h5py.File(path, "a") as file:
        del file.attrs["_NCProperties"]
        file.move("time", "hours")  # as plain arrays, 2 times on 2 rows are ambiguous


@pytest.mark.parametrize(
    ("key", "write_run", "hide_format", "name"),
    [("matlab", write_matlab_73, hide_matlab, "u"), ("netcdf", write_netcdf, hide_netcdf, "t2m")],
)
def test_samples_that_were_read_as_plain_hdf5_are_not_mixed_with_new_ones(
    stages, runs, out, key, write_run, hide_format, name
):
    # Without its mark, a file gives the sample that release 0.2.0 stored for it.
    for number in range(2):
        (runs / f"r{number}").mkdir()
        write_run(runs / f"r{number}/result.out", number)
        hide_format(runs / f"r{number}/result.out")
        assert stages.ingest().version == number + 1
    (runs / "r2").mkdir()
    for number in range(3):
        write_run(runs / f"r{number}/result.out", number)
    with pytest.raises(UsageError, match=rf"plain HDF5.*formats: \[{key}\].*--reread"):
        stages.ingest()
    assert stages.ids() == ["r0", "r1"]

    # Writing the files anew is a change, which the user's would not have had.
    assert stages.ingest(reread=True, formats=[key], replace=["*"]).outdated == 0
    shapes = [sample[name, 0].shape for sample in simshard.open_dataset(out)["train"]]
    assert shapes == [(2, 3)] * 3


@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_store_goes_by_its_dimensions_names(tmp_path, version):
    velocity = counting(3, 2, 4, 2)
    dataset = xarray.Dataset(
        {"U": (("x", "time", "y", "component"), velocity), "drag": ("time", [1.5, 2.5])},
        {"time": [10, 20], "x": [0.0, 0.5, 2.0]},
        {"Re": 100},
    )
    packing = {"U": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}}
    dataset.to_zarr(tmp_path / "a.zarr", zarr_format=version, consolidated=False, encoding=packing)
    sample = simshard.read_run(tmp_path / "a.zarr")
    assert np.array_equal(sample["U_1", 20], velocity[:, 1, :, 1])
    assert sample["CoordinateX", 10][:, 0].tolist() == [0, 0.5, 2]
    assert (sample["drag", 20], sample["Re", 10]) == (2.5, 100)


def test_a_mat_file_is_named_arrays(tmp_path):
    points = counting(4, 2)
    given = {"points": points, "p": counting(4), "setup": {"Re": 100.0, "model": "laminar"}}
    scipy.io.savemat(tmp_path / "a.mat", given, do_compression=True)
    sample = simshard.read_run(tmp_path / "a.mat")
    assert np.array_equal(points_of(zone_of(sample)), points)
    assert (sample["p"].tolist(), sample["Re"]) == ([0, 1, 2, 3], 100)
    assert sample["model"].tobytes() == b"laminar"
    with pytest.raises(SampleError, match="cut short"):
        simshard.read_run(cut_short(tmp_path / "a.mat"))


def test_a_mat_file_of_version_7_3_gives_what_version_5_does(tmp_path):
    given = {
        "u": ("double", counting(3, 3, 2)),
        "row": ("single", np.float32([[1, 2, 3]])),
        "wave": ("double", np.array([[1 + 2j], [3j]])),
        "mask": ("logical", np.array([[True, False, True], [False, False, True]])),
    }
    setup = {"Re": 100.0, "model": "laminar"}
    scipy.io.savemat(tmp_path / "5.mat", {"setup": setup, **{n: v for n, (_, v) in given.items()}})
    given["setup/Re"] = "double", np.array([[100.0]])
    given["setup/model"] = "char", np.uint16([list(b"laminar")])
    write_matlab_73(tmp_path / "7.mat")
    with h5py.File(tmp_path / "7.mat", "a") as file:
        del file["u"]
        for name, (kind, values) in given.items():
            stored = {"c": [("real", "f8"), ("imag", "f8")], "b": "u1"}.get(values.dtype.kind)
            file[name] = values.view(stored or values.dtype).T
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
    old, new = (simshard.read_run(tmp_path / name) for name in ("5.mat", "7.mat"))
    for name in given:
        leaf = name.removeprefix("setup/")
        np.testing.assert_array_equal(new[leaf], old[leaf], strict=True)


def test_netcdf_variables_of_a_user_s_types_are_read_or_named(tmp_path):
    write_netcdf(tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc", "a") as file:
        pair, space = np.dtype([("r", "f8"), ("i", "f8")]), file["t2m"].dimensions[1:]
        wave = file.createVariable("wave", file.createCompoundType(pair, "pair"), space)
        wave[:] = (counting(2, 3) + 7j).astype("c16").view(pair)
        lists = file.createVariable("lists", file.createVLType("i4", "list"), space[:1])
        lists[0], lists[1] = np.int32([1]), np.int32([1, 2])
    sample, warned = read_noting(tmp_path / "a.nc")
    assert np.array_equal(sample["wave_r", 0] + 1j * sample["wave_i", 0], counting(2, 3) + 7j)
    assert "Not carried, being neither numbers nor text: lists." in warned


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    write_netcdf(tmp_path / "a.nc")
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(UsageError, match=r"a\.nc needs xarray.*simshard\[netcdf\]"):
        simshard.read_run(tmp_path / "a.nc")


@pytest.mark.parametrize("names", [("out_1", "out_2"), ("wind", "rain")])
def test_times_from_different_dates_are_not_overlaid(tmp_path, names):
    for month, name in enumerate(names, 1):
        write_netcdf(tmp_path / f"{name}.nc")
        with netCDF4.Dataset(tmp_path / f"{name}.nc", "a") as file:
            file["time"].units = f"hours since 2020-{month:02}-01"
    with pytest.raises(SampleError, match="from different dates"):
        simshard.read_run(tmp_path, formats=["netcdf"])
