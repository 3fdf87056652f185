"""What was never written to netCDF, Zarr or Exodus II is not data, and what was written is."""

import json
import warnings

import netCDF4
import numpy as np
import pytest
import xarray
import zarr
from numpy import nan
from numpy.testing import assert_array_equal

import simshard
from simshard import SampleError

SCALED = {"scale_factor": 0.5, "add_offset": 10.0}


def read(path, **settings):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sample = simshard.read_run(path, **settings)
    return sample, " ".join(str(warning.message) for warning in caught)


def write_raw(path, dtype, values, attrs, form="NETCDF4"):
    with netCDF4.Dataset(path, "w", format=form) as file:
        axes = [file.createDimension(f"n{i}", n).name for i, n in enumerate(np.shape(values))]
        variable = file.createVariable("u", dtype, axes, fill_value=attrs.get("_FillValue"))
        variable.set_auto_maskandscale(False)
        variable.setncatts({key: own for key, own in attrs.items() if key != "_FillValue"})
        variable[:] = np.array(values, dtype)
    return path


@pytest.mark.parametrize(
    ("dtype", "stored", "attrs", "meant"),
    [
        ("i4", [1, 2], {}, np.int32([1, 2])),
        ("i4", [1, -2147483647], {}, [1, nan]),
        ("u2", [1, 65535], {}, np.float32([1, nan])),
        ("i1", [1, -127], {}, np.int8([1, -127])),
        ("u1", [1, 255], {}, np.uint8([1, 255])),
        ("f4", [1, 9.969209968386869e36], {}, np.float32([1, nan])),
        ("i2", [-32767, -1], {"_FillValue": -1}, np.float32([-32767, nan])),
        ("i2", [2, 4], {"_FillValue": -1}, np.float32([2, 4])),
        ("i2", [2, -32767], SCALED, [11, nan]),
        ("i2", [32766, -32767], SCALED, [16393, -16373.5]),
        ("i2", [[32766, -32767], [-32767] * 2], SCALED, [[16393, -16373.5], [nan, nan]]),
        ("i2", [30000, -32767], {}, np.float32([30000, nan])),
        ("i2", [-32000, -32767], SCALED, [-15990, -16373.5]),
        ("i2", [32767, 2, -32767], SCALED | {"missing_value": np.int16(32767)}, [nan, 11, nan]),
        ("i2", [20000], {"scale_factor": np.int16(10)}, [200000.0]),
        ("f4", [1, 1e20], {"missing_value": 1e20}, np.float32([1, nan])),
        ("f8", [1, -8, -9], {"missing_value": [-8.0, -9.0]}, [1, nan, nan]),
        ("f8", [1, -999], {"missing_value": "-999.f"}, [1, nan]),
        ("f4", [-1, 0.1, 1], {"valid_range": [0, 0.1]}, np.float32([nan, 0.1, nan])),
        ("i4", [-1, 0], {"valid_min": np.int32(0)}, [nan, 0]),
        ("i2", [-2, 4, 5], SCALED | {"valid_range": np.int16([-1, 4])}, [nan, 12, nan]),
        ("i2", [-2, 4, 5], SCALED | {"valid_range": [9.5, 12]}, [nan, 12, nan]),
        ("i2", [4, 5], SCALED | {"valid_max": np.int16(4)}, [12, nan]),
        ("i1", [1, -2], {"_Unsigned": "true"}, np.uint8([1, 254])),
        ("i1", [1, -2], {"valid_range": np.int16([0, 255])}, np.uint8([1, 254])),
        ("i1", [-2, -1], {"_Unsigned": "true", "_FillValue": -1}, np.float32([254, nan])),
        (
            "i2",
            [-9, -5],
            {"_Unsigned": "true", "valid_max": np.int16(-6)},
            np.float32([65527, nan]),
        ),
        ("i8", [7, -1], {"_FillValue": -1}, [7, nan]),
        ("i8", [2**53 + 1, 7], {"_FillValue": -1}, np.int64([2**53 + 1, 7])),
        ("u8", [2**64 - 1, 7], {"_FillValue": 0}, np.uint64([2**64 - 1, 7])),
    ],
)
def test_stored_numbers_mean_what_their_attributes_say(tmp_path, dtype, stored, attrs, meant):
    sample = simshard.read_run(write_raw(tmp_path / "a.nc", dtype, stored, attrs))
    assert_array_equal(sample["u"], np.asarray(meant), strict=True)


def test_large_integers_keep_their_bits_and_their_mask(tmp_path):
    sample, warned = read(write_raw(tmp_path / "a.nc", "i8", [2**53 + 1, -1], {"_FillValue": -1}))
    assert (sample["u"][0].item(), sample["u_missing"].tolist()) == (2**53 + 1, [False, True])
    assert '"u_missing" is true at them' in warned


def test_limits_in_packed_units_do_not_apply_to_what_xarray_has_unpacked(tmp_path, out):
    write_raw(tmp_path / "a.nc", "i2", [0, 4], SCALED | {"valid_range": np.int16([0, 4])})
    simshard.save_to_disk(out, xarray.load_dataset, {"a": [tmp_path / "a.nc"]})
    assert simshard.open_dataset(out)["a"][0]["u"].tolist() == [10, 12]


def half_written(path, dtype, fill_value, rows=3):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("row", rows)
        file.createDimension("x", 3)
        file.createVariable("other", "f4", ("row", "x"))[:3] = np.ones((3, 3))
        u = file.createVariable("u", dtype, ("row", "x"), chunksizes=(1, 2), fill_value=fill_value)
        u[0], u[1, :2] = [0, 1, 2], [0, 4]
    return path


@pytest.mark.parametrize("rows", [3, None])
@pytest.mark.parametrize(("dtype", "fill_value"), [("f4", False), ("i1", None), ("u1", False)])
def test_unwritten_chunks_are_nan_without_a_fill_to_show_them(tmp_path, dtype, fill_value, rows):
    path = half_written(tmp_path / "a.nc", dtype, fill_value, rows)
    sample = simshard.read_run(path)
    assert_array_equal(sample["u"], [[0, 1, 2], [0, 4, nan], [nan] * 3])


def test_each_sample_of_a_file_has_its_own_missing_values(stages, runs, out):
    half_written(runs / "a.nc", "f4", False)
    stages.ingest(samples={"axis": "row"}, checks={"fields": {"u": {"allow_nan": True}}})
    split = simshard.open_dataset(out)["train"]
    assert_array_equal([split[n]["u"] for n in range(2)], [[0, 1, 2], [0, 4, nan]])


@pytest.mark.parametrize("kind", ["contiguous", "chunked", "coordinates", "unlimited"])
def test_a_small_file_with_a_huge_unwritten_variable_is_refused(tmp_path, kind):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("x", None if kind == "unlimited" else 10**11)
        name = "x" if kind == "coordinates" else "u"
        if kind == "unlimited":
            file.createDimension("y", 10**5)
            file.createVariable("count", "i1", "x")[10**6] = 1
        axes = list(file.dimensions)
        file.createVariable(name, "f8", axes, chunksizes=[100] if kind == "chunked" else None)
    with pytest.raises(SampleError, match=rf'a\.nc .* never written, above all in "{name}"'):
        simshard.read_run(tmp_path / "a.nc")


def zarr_store(path, values, version, labelled=True, fill_value=0, omits=True):
    """Write "u" with a chunk for each step."""
    group = zarr.open_group(path, mode="w", zarr_format=version)
    for name, own in {"time": np.arange(1.0, 4), "u": np.float32(values)}.items():
        names = ["time", "x"][: own.ndim]
        labels = {"dimension_names": names}
        labels = {"attributes": {"_ARRAY_DIMENSIONS": names}} if version == 2 else labels
        array = group.create_array(
            name,
            shape=own.shape,
            dtype=own.dtype,
            chunks=(1, 64) if name == "u" else (3,),
            fill_value=fill_value,
            config={"write_empty_chunks": not omits},
            **(labels if labelled else {}),
        )
        array[:] = own
    return path


def steps(sample):
    return [sample["u", time] for time in sample.times]


STORES = pytest.mark.parametrize(("version", "labelled"), [(2, True), (3, True), (3, False)])
ROW, ZEROS = np.arange(64), np.zeros(64)


@STORES
def test_zeros_that_a_zarr_writer_omits_stay_zeros_and_are_named(tmp_path, version, labelled):
    sample, warned = read(zarr_store(tmp_path / "a.zarr", [ZEROS, ROW, ROW], version, labelled))
    assert_array_equal(steps(sample), [ZEROS, ROW, ROW])
    assert "Absent chunks of u are read as zeros" in warned


@STORES
@pytest.mark.parametrize("writer", [{"omits": False}, {"fill_value": -9999}])
def test_a_lost_zarr_chunk_is_nan_unless_it_may_be_zeros(tmp_path, version, labelled, writer):
    path = zarr_store(tmp_path / "a.zarr", [ZEROS, ROW, ROW], version, labelled, **writer)
    (path / "u" / ("1.0" if version == 2 else "c/1/0")).unlink()
    assert_array_equal(steps(simshard.read_run(path)), [ZEROS, ZEROS + nan, ROW])


@STORES
def test_a_zarr_store_that_lacks_a_step_is_refused(tmp_path, version, labelled):
    for step, values in {1: [ROW, ZEROS, ROW], 2: [ROW, ROW, ZEROS]}.items():
        path = zarr_store(tmp_path / "a.zarr", values, version, labelled)
        with pytest.raises(SampleError, match=f"step {step} of u was never written"):
            simshard.read_run(path)
    zarr_store(path, [ROW, ROW, ZEROS], version, labelled, omits=False)
    assert_array_equal(simshard.read_run(path)["u", 3], ZEROS)


@pytest.mark.filterwarnings("ignore:The data type")
def test_what_xarray_writes_to_zarr_gives_no_warning(tmp_path):
    dataset = xarray.Dataset({"u": ("x", [1.0, 0.0]), "land": ("x", [0, 0]), "name": "calm"})
    dataset.to_zarr(tmp_path / "a.zarr", consolidated=False)
    sample, warned = read(tmp_path / "a.zarr")
    assert (sample["land"].tolist(), warned) == ([0, 0], "")


@pytest.mark.parametrize("names", [["case", "x"], None])
def test_a_sample_that_no_zarr_chunk_holds_is_quarantined(stages, runs, names):
    values = np.float32([ROW, ZEROS, ROW + 1])
    group = zarr.open_group(runs / "a.zarr", mode="w")
    group.create_array("u", data=values, chunks=(1, 64), dimension_names=names)
    result = stages.ingest(samples={"axis": 0})
    (lost,) = result.quarantined
    assert (result.added, "sample 1 of u was never written" in lost.reason) == (2, True)


def test_a_zarr_array_that_claims_far_more_than_its_chunks_is_refused(tmp_path):
    file = zarr_store(tmp_path / "a.zarr", [ROW] * 3, 2) / "u" / ".zarray"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"shape": [3, 10**12]}))
    with pytest.raises(SampleError, match=r'a\.zarr .* claims 2,999,999,999,808 values .* "u"'):
        simshard.read_run(tmp_path / "a.zarr")


@pytest.mark.parametrize("version", [2, 3])
def test_one_zarr_array_without_dimensions_leaves_the_others_on_their_grid(tmp_path, version):
    path = zarr_store(tmp_path / "a.zarr", [ROW] * 3, version)
    zarr.open_group(path).create_array("log", data=np.ones(5))
    sample, warned = read(path)
    assert_array_equal(sample["VertexFields/u", 2], ROW)
    assert "Left out for not naming its dimensions: log." in warned


def exodus(path, unwritten, form):
    """Write one triangle at one step. netCDF-4 is in no-fill mode, as Exodus's library has it."""
    variables = {
        "coordx": ("f8", ["three"], [0, 1, 0]),
        "coordy": ("f8", ["three"], [0, 0, 1]),
        "eb_prop1": ("i4", ["one"], [1]),
        "connect1": ("i4", ["one", "three"], [[1, 2, 3]]),
        "node_num_map": ("i4", ["three"], [7, 8, 9]),
        "attrib1": ("f8", ["one", "one"], [[0.5]]),
        "time_whole": ("f8", ["one"], [1]),
        "name_nod_var": ("S1", ["one", "three"], [[b"u", b"", b""]]),
        "vals_nod_var1": ("f8", ["one", "three"], [[1, 2, 3]]),
    }
    with netCDF4.Dataset(path, "w", format=form) as file:
        if form == "NETCDF4":
            file.set_fill_off()
        for name, size in {"num_dim": 2, "one": 1, "three": 3}.items():
            file.createDimension(name, size)
        for name, (dtype, axes, values) in variables.items():
            variable = file.createVariable(name, dtype, axes)
            if name not in unwritten:
                variable[:] = values
        file["connect1"].elem_type = "TRI3"
    return path


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_exodus_needs_its_mesh_and_results_written_but_not_its_maps(tmp_path, form):
    for name, called in {"coordy": "coordy", "connect1": "connect1", "vals_nod_var1": "u"}.items():
        with pytest.raises(SampleError, match=f'"{called}" was not written'):
            simshard.read_run(exodus(tmp_path / f"{name}.e", [name], form))
    sample, warned = read(exodus(tmp_path / "a.e", ["node_num_map", "attrib1"], form))
    assert sample["u"].tolist() == [1, 2, 3]
    assert ('"node_num_map"' in warned, '"attrib1"' in warned) == (True, True)
    with pytest.raises(KeyError):
        sample["node_num_map"]
