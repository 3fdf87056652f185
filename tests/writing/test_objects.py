"""Objects of PyVista and xarray, from a constructor, a reader or a transform."""

import numpy as np
import pytest

import simshard
from simshard.model.tree import walk

pv = pytest.importorskip("pyvista")
xr = pytest.importorskip("xarray")


def nodes(sample):
    return {
        (time, path): (node[3], value.dtype.str, value.shape, value.tobytes())
        for time, tree in sample.data.items()
        for path, node in walk(tree)
        for value in [np.asarray("" if node[1] is None else node[1])]
    }


def with_fields(mesh):
    mesh.point_data["U"] = np.array(mesh.points) * 2
    mesh.cell_data["k"] = np.arange(mesh.n_cells, dtype=np.float32)
    mesh.field_data["mach"] = [0.3]
    mesh.field_data["solver"] = ["mine"]
    return mesh


def tetrahedron():
    corners = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])
    middles = corners[[[0, 1], [1, 2], [2, 0], [0, 3], [1, 3], [2, 3]]].mean(axis=1)
    cells = {pv.CellType.QUADRATIC_TETRA: np.arange(10)[None]}
    return with_fields(pv.UnstructuredGrid(cells, np.concatenate([corners, middles])))


def polyhedron():
    stream = [4, 3, 0, 2, 1, 3, 0, 1, 3, 3, 1, 2, 3, 3, 2, 0, 3]
    points = np.array(tetrahedron().points[:4])
    return with_fields(pv.UnstructuredGrid([17, *stream], [pv.CellType.POLYHEDRON], points))


def image():
    mesh = with_fields(pv.ImageData(dimensions=(4, 3, 2), spacing=(0.5, 1, 2), origin=(1, 0, 0)))
    mesh.field_data["TimeValue"] = [2.5]
    return mesh


def plane():
    return with_fields(pv.Plane(i_resolution=2, j_resolution=1))


def blocks():
    sides = {name: pv.MultiBlock({"wall": plane()}) for name in ("left", "right")}
    return pv.MultiBlock({"fluid": tetrahedron(), "empty": None, **sides})


def axes():
    return np.arange(3.0), np.arange(2.0), np.array([0.0, 5.0])


def weather(times=(0.0, 0.5)):
    values = np.arange(24.0).reshape(2, 4, 3)
    return xr.Dataset(
        {"T": (("time", "x", "y"), values, {"units": "K"}), "depth": (("x", "y"), values[0])},
        {"time": np.array(times), "x": np.arange(4.0), "y": np.arange(3.0)},
        {"model": "mine"},
    )


OBJECTS = {
    "tetrahedron.vtu": tetrahedron,
    "polyhedron.vtu": polyhedron,
    "image.vti": image,
    "plane.vtp": plane,
    "lines.vtr": lambda: with_fields(pv.RectilinearGrid(*axes())),
    "curved.vts": lambda: with_fields(pv.StructuredGrid(*np.meshgrid(*axes(), indexing="ij"))),
    "blocks.vtm": blocks,
    "weather.nc": weather,
    "dates.nc": lambda: weather(np.array(["2020-01-01", "2020-01-03"], "M8[ns]")),
    "groups.nc": lambda: xr.DataTree.from_dict({"sea": weather(), "air": weather()}),
}


def stored(out, given):
    simshard.save_to_disk(out, lambda _: given, {"train": [0]})
    return simshard.open_dataset(out)["train"][0]


@pytest.mark.parametrize("name", OBJECTS)
def test_an_object_is_stored_as_its_file_is_read(tmp_path, out, name):
    given = OBJECTS[name]()
    (given.to_netcdf if name.endswith(".nc") else given.save)(tmp_path / name)
    assert nodes(stored(out, given)) == nodes(simshard.read_run(tmp_path / name))


def test_an_explicit_grid_keeps_the_cells_that_it_lists(out):
    cube = pv.ImageData(dimensions=(2, 2, 2)).points
    corners = np.array(cube)[::-1].copy()
    mesh = pv.ExplicitStructuredGrid((2, 2, 2), [8, 7, 6, 4, 5, 3, 2, 0, 1], corners)
    assert stored(out, mesh)["ElementConnectivity"].tolist() == [8, 7, 5, 6, 4, 3, 1, 2]


def test_a_dict_of_meshes_gives_steps_and_blocks_keep_their_own_field_data(out):
    both = pv.MultiBlock({"a": plane(), "b": tetrahedron()})
    both.field_data["Re"] = [100]
    sample = stored(out, {1: both, 0.5: both})
    assert (sample.times, sample["Re"], sample["mach"]) == ([0.5, 1], 100, 0.3)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: {"mesh": plane(), "mach": 0.3}, "return a pyvista.MultiBlock"),
        (pv.MultiBlock, "the MultiBlock holds no points"),
        (lambda: pv.Table(np.ones((2, 2))), "not a mesh"),
        (lambda: xr.DataArray([1.0]), "has no name"),
    ],
)
def test_an_object_that_is_no_sample_is_refused(out, make, words):
    with pytest.raises(simshard.SampleError, match=words):
        stored(out, make())


CODE = """
import numpy as np, pyvista as pv, simshard

def read(path):
    return pv.read(path)

def read_many(path):
    yield "a", pv.read(path)
    yield "b", pv.read(path).translate([1, 0, 0])

def doubled(sample):
    mesh = sample.to_pyvista()[0]
    mesh["twice"] = 2 * mesh["p"]
    mesh.field_data["TimeValue"] = [77.0]
    return mesh

def bare(sample):
    return pv.PolyData(np.eye(3) * sample["p"].max())

def labelled(sample):
    import xarray
    return xarray.Dataset({"p": ("x", sample["p"], {"units": "Pa"})}, {"x": [0.0, 1, 2]})

@simshard.all_steps
def one_mesh(sample):
    return sample.to_pyvista()

@simshard.all_steps
def last(sample):
    return {sample.times[-1]: sample.to_pyvista()}
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "with_meshes.py").write_text(CODE)
    return lambda name: {"function": f"with_meshes:{name}", "folder": tmp_path}


@pytest.mark.parametrize("reader", ["read", "read_many"])
def test_a_reader_may_give_a_mesh(stages, runs, out, own, reader):
    runs.mkdir(exist_ok=True)
    tetrahedron().save(runs / "part.vtu")
    stages.ingest(reader=own(reader))
    sample = simshard.open_dataset(out)["train"][0]
    assert nodes(sample) == nodes(simshard.read_run(runs / "part.vtu"))


@pytest.fixture
def series(runs):
    runs.mkdir(exist_ok=True)
    given = {"points": np.eye(3), "triangles": [[0, 1, 2]], "time": [1.0, 2.0]}
    parameters = {"mach": 0.3, "steel": "A2", "is_hot": True, "g_0": 1.0, "g_1": 2.0}
    np.savez(runs / "a.npz", **given, **parameters, p=np.arange(6.0).reshape(2, 3), drag=[5.0, 6.0])
    return simshard.read_run(runs / "a.npz")


def globals_in(sample):
    return {key: value for key, value in nodes(sample).items() if key[1].startswith("Global")}


@pytest.mark.parametrize("transform", ["doubled", "bare"])
def test_a_transform_that_returns_a_mesh_keeps_the_steps_and_all_in_global(
    stages, out, own, series, transform
):
    stages.ingest(transforms=[own(transform)])
    sample = simshard.open_dataset(out)["train"][0]
    assert sample.times == [1, 2]
    if transform == "doubled":
        assert sample["twice", 2].tolist() == [6, 8, 10]
        del sample["TimeValue"]
    assert globals_in(sample) == globals_in(series)


def test_a_transform_may_return_a_dataset(stages, out, own, series):
    stages.ingest(transforms=[own("labelled")])
    sample = simshard.open_dataset(out)["train"][0]
    assert (sample.times, sample["p", 2].tolist(), sample["mach"]) == ([1, 2], [3, 4, 5], 0.3)


def test_a_transform_of_all_steps_says_which_times_stay(stages, out, own, series):
    with pytest.raises(simshard.SimshardError, match="is given 2 steps, and returns one mesh"):
        stages.ingest(transforms=[own("one_mesh")])
    stages.ingest(transforms=[own("last")])
    sample = simshard.open_dataset(out)["train"][0]
    assert (sample.times, sample["drag"], sample["is_hot"].dtype) == ([2], 6, bool)


def test_an_old_xarray_in_the_program_does_not_hinder_other_samples(out, monkeypatch):
    monkeypatch.delattr(pytest.importorskip("xarray"), "DataTree")
    simshard.save_to_disk(out, lambda n: {"u": np.arange(3.0)}, {"train": [0]})
    assert list(simshard.open_dataset(out)["train"][0]["u"]) == [0, 1, 2]


@pytest.mark.parametrize("from_file", [False, True])
def test_the_units_of_coordinates_and_single_values_reach_the_schema(out, tmp_path, from_file):
    given = pytest.importorskip("xarray").Dataset(
        {"u": ("x", [1.0, 2]), "L": ((), 3.0, {"units": "km"})},
        {"x": ("x", [0.0, 1], {"units": "mm"})},
    )
    given.to_netcdf(file := tmp_path / "run.nc")
    simshard.save_to_disk(out, simshard.read_run if from_file else lambda _: given, {"a": [file]})
    schema = simshard.open_dataset(out).schema
    assert (schema["CoordinateX"].units, schema["L"].units) == ("mm", "km")
