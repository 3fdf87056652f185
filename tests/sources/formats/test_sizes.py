"""Arrays must fit their mesh, and a file must be able to hold what it claims, in every format."""

import base64
import re
import shutil
import tracemalloc
from dataclasses import replace

import h5py
import numpy as np
import pytest
from ensight_files import write_case
from meshes import read_noting, unpacked
from test_adapters import fluent_case, fluent_data, vtkhdf
from test_xdmf import MESH, field, item
from test_xdmf import write as write_xdmf
from vtk_files import CUBE, cube, grid, listing, with_fields, write
from vtkmodules.vtkCommonDataModel import vtkImageData

import simshard
from simshard.model.errors import SampleError
from simshard.model.lazy_array import LazyArray
from simshard.model.meshes.cells import POLYHEDRA, CellBlock, Cells
from simshard.model.meshes.mesh import InternalFaces, Mesh, Region
from simshard.model.meshes.pieces import joined
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.zones import tree_of, zone_of
from simshard.model.tree import child


def triangle(nodes=(0, 1, 2), **more):
    cells = Cells([CellBlock("TRI_3", np.arange(1), np.array([nodes]))], owns_blocks=True)
    return replace(Mesh(np.eye(3), cells), **more)


def polyhedron(faces, points):
    block = CellBlock(POLYHEDRA, np.arange(1), Ragged.of_table(np.array([faces])))
    return triangle(cells=Cells([block], Ragged.of_table(np.array([points]))))


def unread(*shape):
    return LazyArray(shape, float, lambda: pytest.fail("it was loaded"))


def assert_refused_at_once(path, message):
    tracemalloc.start()
    try:
        with pytest.raises(SampleError, match=message):
            simshard.read_run(path)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


ONE = np.array([0])


@pytest.mark.parametrize(
    ("mesh", "message"),
    [
        (triangle(point_fields={"U": unread(4, 3)}), '"U" has 4 values for 3 points'),
        (triangle(cell_fields={"p": unread(2)}, name="wing"), '2 values for 1 cells in "wing"'),
        (triangle(cell_fields={"p": unread(0)}, fields_on_all_cells=False), "0 values for 1 cells"),
        (triangle((0, 1, 3)), "its cells name points 0 to 3, but they go from 0 to 2"),
        (triangle((0, 1, -1)), "its cells name points -1 to 1"),
        (polyhedron([1, -2], [0, 1, 2]), "its polyhedra name faces 0 to 1"),
        (polyhedron([1], [0, 1, 3]), "its cells name points 0 to 3"),
        (triangle(regions=[Region("a", ONE - 1)]), 'the members of "a" name cells -1 to -1'),
        (triangle(regions=[Region("a", ONE + 3, True)]), 'the members of "a" name points 3 to 3'),
        (triangle(regions=[Region("a", ONE, fields={"p": unread(2)})]), "2 values for 1 members"),
        (triangle(internal_faces=InternalFaces(ONE, ONE + 1, {})), "inner faces name cells 1"),
        (triangle(internal_faces=InternalFaces(ONE, ONE, {"phi": unread(2)})), "for 1 inner faces"),
    ],
)
def test_a_mesh_that_contradicts_itself_becomes_no_zone(mesh, message):
    with pytest.raises(SampleError, match=message):
        tree_of([mesh], {}, 0.0)


def test_steps_that_share_cells_are_each_checked_and_no_field_is_loaded():
    mesh = triangle(point_fields={"U": unread(3, 3)}, cell_fields={"p": unread(1)})
    assert zone_of(mesh)[1].tolist() == zone_of(mesh)[1].tolist() == [[3, 1, 0]]
    with pytest.raises(SampleError, match="name points 0 to 2, but they go from 0 to 1"):
        zone_of(replace(mesh, points=np.eye(3)[:2]))


def test_the_misfits_of_pieces_do_not_cancel():
    pieces = [triangle(cell_fields={"p": np.ones(count)}) for count in (2, 0)]
    with pytest.raises(SampleError, match="2 values for 1 cells"):
        joined(pieces, [])


def test_empty_cells_at_the_end_of_pieces_keep_their_rows(tmp_path):
    for number in (0, 1):
        data = grid(CUBE + 2 * number, (5, [0, 1, 2]), (0, []))
        write(with_fields(data, cells={"p": [number, 9]}), tmp_path / f"{number}.vtu")
    pieces = '<Piece Source="0.vtu"/><Piece Source="1.vtu"/>'
    sample, _ = read_noting(listing(tmp_path / "a.pvtu", "PUnstructuredGrid", pieces))
    assert sample["p"].tolist() == [0, 1]


BOX = "0 400 0 400 0 400"


def image(path, data, root="", extent=BOX):
    path.write_text(
        f'<VTKFile type="ImageData" {root}><ImageData WholeExtent="{extent}">'
        f'<Piece Extent="{extent}">{data}</Piece></ImageData></VTKFile>'
    )
    return path


@pytest.mark.parametrize("holder", ["PointData", "CellData"])
@pytest.mark.parametrize("codec", ["", "ZLib", "LZ4", "LZMA"])
def test_a_grid_is_not_made_if_its_file_cannot_hold_its_values(tmp_path, holder, codec):
    header = base64.b64encode(np.array([1, 4 * 401**3, 0, 3], "<u4").tobytes() + b"abc").decode()
    form, text = ("binary", header) if codec else ("ascii", "1 2 3")
    data = f'<DataArray type="Float32" Name="p" format="{form}">{text}</DataArray>'
    root = f'compressor="vtk{codec}DataCompressor"' if codec else ""
    path = image(tmp_path / "a.vti", f"<{holder}>{data}</{holder}>", root)
    assert_refused_at_once(path, r'a\.vti is damaged: it claims 64,...,... values of "p"')


def test_a_large_grid_without_fields_is_not_made(tmp_path):
    (legacy := tmp_path / "a.vtk").write_text(f"# vtk DataFile Version 3.0\nt\nASCII\n{IMAGE}")
    block = ["part", 1, "a", "block uniform", [[400] * 3], [0.0] * 3, [1.0] * 3]
    for path in (image(tmp_path / "a.vti", ""), legacy, write_case(tmp_path, "C", block, {})):
        assert_refused_at_once(path, r"a\.\w+ .*claims a grid of 64,...,... points")


def test_a_compressed_block_cannot_claim_more_than_its_codec_can_give(tmp_path):
    header = base64.b64encode(np.array([1, 2 * 10**9, 0, 3], "<u4").tobytes() + b"abc").decode()
    data = f'<FieldData><DataArray type="Int8" Name="p" format="binary">{header}</DataArray>'
    root = 'compressor="vtkLZ4DataCompressor"'
    path = image(tmp_path / "a.vti", f"{data}</FieldData>", root, "0 1 0 1 0 1")
    assert_refused_at_once(path, 'claims 2,000,000,000 bytes of "p"')


def test_the_box_around_pieces_that_lie_far_apart_is_not_made(tmp_path):
    path = image(tmp_path / "a.vti", '</Piece><Piece Extent="399 400 399 400 399 400">')
    path.write_text(path.read_text().replace(f'Piece Extent="{BOX}', 'Piece Extent="0 1 0 1 0 1'))
    assert_refused_at_once(path, "leave a gap")


@pytest.mark.parametrize("codec", [1, 2, 3])
def test_a_grid_that_compresses_as_well_as_any_can_is_read(tmp_path, codec):
    (data := vtkImageData()).SetDimensions(20, 20, 10)
    with_fields(data, {"p": np.zeros((4000, 100))})
    settings = {"CompressionLevel": 9, "BlockSize": 1 << 22, "EncodeAppendedData": False}
    path = write(data, tmp_path / "a.vti", CompressorType=codec, **settings)
    assert path.stat().st_size < 4000 * 800 / 200
    assert simshard.read_run(path)["p"].shape == (4000, 100)


IMAGE = "DATASET STRUCTURED_POINTS\nDIMENSIONS 400 400 400\nORIGIN 0 0 0\nSPACING 1 1 1\n"
IMAGE += "POINT_DATA 64000000\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("DATASET POLYDATA\nPOINTS 900000000 float\n", 'claims 900,000,000 values of "POINTS"'),
        ("DATASET POLYDATA\nPOINTS 1 float\n0 0 0\nLINES 1 900000000\n", 'values of "LINES"'),
        (f"{IMAGE}SCALARS p float\nLOOKUP_TABLE default\n", 'claims 64,000,000 values of "p"'),
        (f"{IMAGE}FIELD f 1\np 1 3 float\n", '"p" has 3 values for 64,000,000 points'),
        ("FIELD f 1\np 30000 30000 float\n", 'claims 900,000,000 values of "p"'),
        ("DATASET STRUCTURED_GRID\nDIMENSIONS 400 400 400\nPOINTS 1 float\n", "1 points for a"),
    ],
)
def test_a_legacy_file_cannot_claim_more_than_it_holds(tmp_path, text, message):
    (path := tmp_path / "a.vtk").write_text(f"# vtk DataFile Version 3.0\nt\nASCII\n{text}1 2 3\n")
    assert_refused_at_once(path, rf"a\.vtk .*{message}")


STRUCTURED = '<Topology Type="3DCoRectMesh" Dimensions="400 400 400"/>'
STRUCTURED += f'<Geometry Type="ORIGIN_DXDYDZ">{item([0, 0, 0])}{item([1, 1, 1])}</Geometry>'


def typed(kind, values):
    return field("p", item(values)).replace("Center", f'AttributeType="{kind}" Center')


@pytest.mark.parametrize(
    ("inside", "message"),
    [
        (STRUCTURED + field("p", item([1, 2, 3])), "3 values for 64,000,000 points"),
        (STRUCTURED + field("p", item([1, 2, 3]), "Cell"), "3 values for 63,521,199 cells"),
        (MESH + typed("Scalar", range(16)), "16 values for 8 points"),
        (MESH + typed("Vector", np.ones((16, 3))), "16 values for 8 points"),
        (MESH + typed("Vector", np.ones((3, 8))), "3 components come first"),
        (MESH + typed("Vector", np.ones((3, 2, 4))), "3 components come first"),
        (STRUCTURED, "claims a grid of 64,000,000 points"),
        (re.sub("<Topology", '<Topology Dimensions="5"', MESH), "states 5 cells, and lists 1"),
        (f'{MESH}<Set Name="a" SetType="Node">{item([8], "Int")}</Set>', "name points 8 to 8"),
    ],
    ids=range(9),
)
def test_xdmf_is_not_reshaped_to_fit(tmp_path, inside, message):
    assert_refused_at_once(write_xdmf(tmp_path, f"<Grid>{inside}</Grid>"), rf"a\.xmf .*{message}")


def test_xdmfs_dimensions_may_be_in_fortrans_order_if_hdf5_has_the_true_ones(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["p"] = np.arange(24.0).reshape(8, 3)
    data = field("p", '<DataItem Format="HDF" Dimensions="3 8">a.h5:/p</DataItem>')
    sample = simshard.read_run(write_xdmf(tmp_path, f"<Grid>{MESH}{data}</Grid>"))
    assert sample["p_0"].tolist() == list(range(0, 24, 3))


@pytest.fixture(scope="module")
def foam_case(tmp_path_factory):
    return unpacked("openfoam", tmp_path_factory.mktemp("openfoam")) / "ascii"


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("0.02/p", r"\d+\s*\([^)]*\)", "900000000{0}", "900,000,000 values, and its mesh"),
        ("constant/polyMesh/owner", r"\n\d+\s*\([^)]*\)", "\n900000000{0}", "claims 900,000,000"),
        ("constant/polyMesh/owner", r"\(\s*0", "(900000000", "owner names cells 0 to 900,000,000"),
        ("constant/polyMesh/faces", r"4\(\d+", "4(2000000000", "faces names points 0 to 2,000,"),
    ],
)
def test_openfoam_makes_no_room_for_a_false_count(tmp_path, foam_case, name, old, new, message):
    file = shutil.copytree(foam_case, tmp_path / "case") / name
    file.write_text(re.sub(old, new, file.read_text(), count=1))
    assert_refused_at_once(tmp_path / "case", message)


def cgns(path, change):
    """Write a triangle with a field and a boundary, after `change` has had its zone."""

    def add(parent, name, value, below, label):
        group = parent.create_group(name)
        kind = "C1" if value is not None and value.dtype.kind == "S" else "R8"
        group.attrs.update(name=name, label=label, type=kind)
        if value is not None:
            group[" data"] = (value.view("i1") if kind == "C1" else value).T
        for node in below:
            add(group, *node)

    wall = Region("wall", ONE, True, "BCWall")
    (base,) = tree_of([triangle(point_fields={"p": np.ones(3)}, regions=[wall])], {}, 0.0)[2][-1:]
    change(child(base, "Zone"))
    with h5py.File(path, "w") as file:
        file[" format"] = b"IEEE_LITTLE_32"
        add(file, *base)
    return path


def setting(path, value):
    def change(node):
        for name in path.split("/"):
            node = child(node, name)
        node[1] = np.array(value)

    return change


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("GridCoordinates/CoordinateY", [0.0] * 4, "has 4 values, but the mesh has 3 points"),
        ("Elements_TRI_3/ElementConnectivity", [1, 2, 4], "names points 1 to 4"),
        ("Elements_TRI_3/ElementRange", [1, 10**12], "1,000,000,000,000"),
        ("ZoneBC/wall/PointList", [[4]], 'the members of "wall" name points or elements 3 to 3'),
    ],
)
def test_a_cgns_mesh_that_contradicts_itself_is_refused(tmp_path, path, value, message):
    assert_refused_at_once(cgns(tmp_path / "a.cgns", setting(path, value)), message)


def test_a_cgns_field_that_does_not_fit_is_left_to_the_check_that_can_allow_it(tmp_path):
    sample, notes = read_noting(cgns(tmp_path / "a.cgns", setting("VertexFields/p", [1.0] * 4)))
    assert "4 values, but the mesh has 3 points. To store it, checks.fields.p.allow_any" in notes
    assert "ReaderNotes" not in sample


def edited(path, changes):
    """Replace datasets. A tuple is the shape of one that was never written, and None deletes."""
    with h5py.File(path, "a") as file:
        for name, value in changes.items():
            holder, _, attribute = name.partition("@")
            if attribute:
                file[holder].attrs[attribute] = value
                continue
            attributes = dict(file.pop(name).attrs) if name in file else {}
            if isinstance(value, tuple):
                file.create_dataset(name, value, "f8", chunks=True).attrs.update(attributes)
            elif value is not None:
                file.create_dataset(name, data=value).attrs.update(attributes)
    return path


def test_values_that_cgns_never_wrote_are_refused(tmp_path):
    path = cgns(tmp_path / "a.cgns", lambda _: None)
    edited(path, {"Base_2_3/Zone/VertexFields/p/ data": (3,)})
    assert_refused_at_once(path, r"a\.cgns.*never written")


def transient(path, changes):
    steps = {"Values": [0.1, 0.2, 0.4], "CellDataOffsets/p": [0, 1, 2], "NumberOfParts": [1] * 3}
    steps |= {f"{name}Offsets": [0] * 3 for name in ("Part", "Point", "Cell", "ConnectivityId")}
    own = {f"Steps/{name}": values for name, values in steps.items()}
    own |= {"Steps@NSteps": 3, "CellData/p": [5.0, 6.0, 7.0]} | changes
    return edited(vtkhdf(cube(), path), {f"VTKHDF/{name}": value for name, value in own.items()})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Steps/CellDataOffsets/p": None}, "rows 0 to 0. Write Steps/CellDataOffsets/p"),
        ({"Steps/CellDataOffsets/p": [0, 0, 0]}, '"CellData/p" has 3 rows, and by their offsets'),
        ({"Steps/CellDataOffsets/p": [1, 2, 3]}, "take the rows 1 to 1, 2 to 2, 3 to 3"),
        ({"Steps/CellDataOffsets/p": [0, 1]}, "has 2 rows for 3 steps"),
        ({"Steps/PointDataOffsets/x": [0, 1, 2], "PointData/x": np.ones(10)}, "0 to 7, 1 to 8"),
        ({"Points": np.tile(CUBE, (3, 1))}, '"Points" has 24 rows'),
        ({"Steps/PartOffsets": [0, 1, 2]}, '"NumberOfPoints" has 1 rows for 3 partitions'),
        ({"Steps@NSteps": 2}, "NSteps = 2, and 3 Values"),
        ({"NumberOfPoints": [10**10]}, '"Points" has 8 rows'),
        ({"NumberOfConnectivityIds": [4]}, '"Connectivity" has 8 rows'),
        ({"Offsets": [1, 8]}, "offsets of its cells go from 1 to 8"),
        ({"FieldData/g": [1.0, 2.0, 3.0]}, "has no Steps/FieldDataOffsets/g"),
        ({"CellData/p": (3,)}, "never written"),
    ],
)
def test_vtkhdfs_offsets_must_divide_its_arrays_among_its_steps(tmp_path, changes, message):
    with pytest.raises(SampleError, match=rf"a\.vtkhdf.*{message}"):
        simshard.read_run(transient(tmp_path / "a.vtkhdf", changes))


def test_steps_of_vtkhdf_may_share_rows(tmp_path):
    changes = {"Steps/CellDataOffsets/p": [1, 0, 1], "CellData/p": [5.0, 6.0]}
    sample = simshard.read_run(transient(tmp_path / "a.vtkhdf", changes))
    assert [sample["p", time].item() for time in sample.times] == [6, 5, 6]


@pytest.mark.parametrize("second", [1, 9])
def test_field_data_that_differs_in_a_later_partition_is_named_as_left_out(tmp_path, second):
    changes = {"FieldData/g": [1.0, second, 2, 2, 3, 3], "Steps/FieldDataOffsets/g": [0, 2, 4]}
    changes["Steps/FieldDataSizes/g"] = [[1, 1]] * 3
    _, notes = read_noting(transient(tmp_path / "a.vtkhdf", changes))
    assert ('Of "g", only the first partition' in notes) == (second == 9)


def test_a_steady_vtkhdf_array_is_not_cut_to_fit(tmp_path):
    path = edited(vtkhdf(cube(), tmp_path / "a.vtkhdf"), {"VTKHDF/PointData/x": np.ones(9)})
    with pytest.raises(SampleError, match='"PointData/x" has 9 rows, and should have 8'):
        simshard.read_run(path)


def test_a_vtkhdf_image_must_have_the_shape_of_its_arrays(tmp_path):
    with h5py.File(path := tmp_path / "a.vtkhdf", "w") as file:
        root = file.create_group("VTKHDF")
        root.attrs.update(Version=[2, 0], Type=np.bytes_("ImageData"), Direction=np.eye(3).ravel())
        root.attrs.update(WholeExtent=[0, 3, 0, 2, 0, 1], Origin=[0.0] * 3, Spacing=[1.0] * 3)
        root["PointData/U"] = np.ones((2, 3, 4, 3))
    assert simshard.read_run(path)["U"].shape == (24, 3)
    for last in (2, 10**7):
        edited(path, {"VTKHDF@WholeExtent": [0, last, 0, 2, 0, 1]})
        assert_refused_at_once(path, r'"PointData/U" has the shape \[2, 3, 4, 3\], and its grid')


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("cas", {"meshes/1@nodeCount": [10**9]}, "counts 1,000,000,000 nodes, and holds 6"),
        ("cas", {"meshes/1@cellCount": [10**9]}, "counts 1,000,000,000 cells, and 7 faces"),
        ("cas", {"meshes/1/nodes/coords/1": np.ones((9, 2))}, "9 values for 6 nodes"),
        ("cas", {"meshes/1/faces/c1/1": [99]}, "name cells 99 to 99"),
        ("cas", {"meshes/1/nodes/coords/1": (6, 2)}, "never written"),
        ("dat", {"results/1/phase-1/cells/SV_T/1": [1.0] * 3}, "3 values for 2 cells"),
        ("dat", {"results/1/phase-1/cells/SV_T/1": (2,)}, "never written"),
    ],
)
def test_fluents_arrays_must_hold_what_it_counts(tmp_path, name, changes, message):
    fluent_case(tmp_path / "a.cas.h5")
    fluent_data(tmp_path / "a.dat.h5", 0)
    edited(tmp_path / f"a.{name}.h5", changes)
    with pytest.raises(SampleError, match=rf"a\.{name}\.h5.*{message}"):
        simshard.read_run(tmp_path)
