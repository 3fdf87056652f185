"""An export means in ParaView what the schema says: tensors, and grids with named axes."""

import numpy as np
import pytest
import pyvista
import yaml
from in_process import invoke
from meshes import read_noting, unpacked
from samples import arrays, write_run

import simshard
from simshard.model.components import vtk_order

SYMMETRIC = ["xx", "yy", "zz", "xy", "yz", "xz"]
FULL = ["xx", "xy", "xz", "yx", "yy", "yz", "zx", "zy", "zz"]


def exported(out, run, status=0):
    return invoke("export", out, run, "-o", "a.vtm", cwd=out.parent, status=status)


def component_names(data, name):
    array = data.VTKObject.GetArray(name)
    return [array.GetComponentName(n) for n in range(array.GetNumberOfComponents())]


def test_openfoams_tensors_are_as_foam_to_vtk_writes_them(out, tmp_path):
    folder = unpacked("tensors", tmp_path) / "case"
    case, _ = read_noting(folder)
    simshard.save_to_disk(out, lambda _: case, {"train": [0]})
    exported(out, simshard.open_dataset(out)["train"][0].run)
    theirs = pyvista.read(folder / "VTK" / "case_0.vtm")
    expected = {"Zone": theirs["internal"], "floor": theirs["boundary"]["floor"]}
    assert expected["floor"]["UPrime2Mean"][0].tolist() == [21, 24, 26, 22, 25, 23]
    for ours in (pyvista.read(tmp_path / "a.vtm"), case.to_pyvista()):
        for block, wanted in expected.items():
            data = ours[block].cell_data
            for name, names in {"U": list("xyz"), "UPrime2Mean": SYMMETRIC, "gradU": FULL}.items():
                assert data[name].tolist() == wanted.cell_data[name].tolist()
                assert component_names(data, name) == names


@pytest.mark.parametrize(
    ("names", "ordered"),
    [
        ("xx yy zz yz zx xy", "xx yy zz xy yz zx"),
        ("SXX SXY SXZ SYY SYZ SZZ", "SXX SYY SZZ SXY SYZ SXZ"),
        ("S11 S22 S33 S12 S13 S23", "S11 S22 S33 S12 S23 S13"),
        ("xx yx zx xy yy zy xz yz zz", "xx xy xz yx yy yz zx zy zz"),
        ("u_z u_y u_x", "u_x u_y u_z"),
        ("xy yy xx", "xy yy xx"),
        ("Fz Mx My", "Fz Mx My"),
        ("C3 C2 C1", "C3 C2 C1"),
        ("xx yy zz xy yx xz", "xx yy zz xy yx xz"),
        ("b a", "b a"),
    ],
)
def test_only_components_that_name_all_directions_are_reordered(names, ordered):
    names = names.split()
    assert [names[position] for position in vtk_order(names)] == ordered.split()


def test_declared_components_order_a_tensor_and_stay_text(stages, runs, out):
    voigt, odd = ["xx", "yy", "zz", "yz", "xz", "xy"], ['<a> "b"', "c & d"]
    six = np.tile(np.arange(6.0), (16, 1))
    write_run(runs, "run", 0, steps=2, sigma=six, unnamed=six, pair=six[:, :2])
    stages.ingest(schema={"sigma": {"components": voigt}, "pair": {"components": odd}})
    exported(out, "run")
    for step in ("step_000000", "step_000001"):
        data = pyvista.read(out.parent / "a" / f"{step}.vtm")["Zone"].point_data
        assert data["sigma"][0].tolist() == [0, 1, 2, 5, 3, 4]
        assert data["unnamed"][0].tolist() == [0, 1, 2, 3, 4, 5]
        assert (component_names(data, "sigma"), component_names(data, "pair")) == (SYMMETRIC, odd)


@pytest.mark.parametrize(
    "axes", ["x", "time x", "x y", "y time x", "component y x", "x y z", "z y x time", "y z x"]
)
def test_a_grid_has_each_value_at_its_coordinates(stages, runs, out, axes):
    lines = {"x": [0, 1, 3, 7], "y": [0, 2, 3], "z": [1, 2, 4, 5, 9], "time": [0.5, 1.5]}
    lines = {axis: np.array((lines | {"component": [0, 1]})[axis], float) for axis in axes.split()}
    weights = {"x": 1, "y": 10, "z": 100, "time": 1000, "component": 10_000}
    full = np.meshgrid(*lines.values(), indexing="ij")
    u = sum(weights[axis] * values for axis, values in zip(lines, full, strict=True))
    runs.mkdir(exist_ok=True)
    np.savez(runs / "run.npz", u=u, **{k: v for k, v in lines.items() if k != "component"})
    stages.ingest(schema={"u": {"axes": list(lines)}})
    exported(out, "run")
    grid = pyvista.read(out.parent / ("a/step_000001.vtm" if "time" in lines else "a.vtm"))["Zone"]
    expected = grid.points @ [1, 10, 100] + 1500 * ("time" in lines)
    if "component" in lines:
        expected = expected[:, None] + [0, 10_000]
    assert np.array_equal(grid["u"], expected)
    sizes = [len(lines[axis]) for axis in "xyz" if axis in lines]
    assert (grid.n_points, grid.n_cells) == (np.prod(sizes), np.prod(np.subtract(sizes, 1)))
    cells = grid.compute_cell_sizes()[["Length", "Area", "Volume"][len(sizes) - 1]]
    assert abs(cells).sum() == pytest.approx(np.prod(np.ptp(grid.points, axis=0)[: len(sizes)]))


def test_arrays_on_no_mesh_are_refused_with_a_line_that_makes_them_a_grid(stages, runs, out):
    u = np.arange(40.0).reshape(2, 4, 5)
    runs.mkdir(exist_ok=True)
    np.savez(runs / "run.npz", time=[0, 1], u=u, nu=0.1)
    stages.ingest()
    line = exported(out, "run", status=2).stderr.splitlines()[-2]
    assert (line, list(out.parent.glob("a*"))) == ("  schema: {u: {axes: [time, x, y]}}", [])
    stages.ingest(reread=True, **yaml.safe_load(line))
    exported(out, "run")
    grid = pyvista.read(out.parent / "a/step_000001.vtm")["Zone"]
    assert np.array_equal(grid["u"], u[1].ravel("F"))


def test_a_refused_export_leaves_the_earlier_one(out):
    given = {"mesh": arrays(0), "keyed": {"__key__": "keyed", "u.npy": np.ones((3, 4))}}
    for name, status in (("mesh", 0), ("keyed", 2)):
        simshard.save_to_disk(out, given.get, {"train": [name]}, overwrite=True)
        result = exported(out, simshard.open_dataset(out)["train"][0].run, status)
    assert ("no mesh" in result.stderr, "schema" in result.stderr) == (True, False)
    assert pyvista.read(out.parent / "a.vtm")["Zone"].n_points == 16
