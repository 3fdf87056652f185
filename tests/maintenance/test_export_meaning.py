"""An export means in ParaView what the schema says: tensors, and grids with named axes."""

import pytest
import pyvista
from in_process import invoke
from meshes import read_noting, unpacked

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
