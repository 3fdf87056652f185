"""Files that VTK's own writers made."""

import json
import re
import sys

import numpy as np
import pytest
from meshes import (
    assert_straight_cells_are_in_cgns_order,
    elements_of,
    points_of,
    read_noting,
    volumes,
    zone_of,
    zones,
)
from vtk_files import CUBE, cube, grid, listing, with_fields, with_points, write
from vtkmodules import vtkCommonDataModel as model
from vtkmodules import vtkIOXML
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkStringArray

import simshard
from simshard.model.errors import UsageError
from simshard.model.tree import as_text

CELLS = {
    **{"Line": "BAR_2", "QuadraticEdge": "BAR_3", "Pixel": "QUAD_4", "QuadraticTriangle": "TRI_6"},
    **{"QuadraticQuad": "QUAD_8", "BiQuadraticQuad": "QUAD_9", "Tetra": "TETRA_4"},
    **{"QuadraticTetra": "TETRA_10", "Voxel": "HEXA_8", "Hexahedron": "HEXA_8", "Wedge": "PENTA_6"},
    **{"QuadraticWedge": "PENTA_15", "BiQuadraticQuadraticWedge": "PENTA_18", "Pyramid": "PYRA_5"},
    **{"QuadraticPyramid": "PYRA_13", "QuadraticHexahedron": "HEXA_20"},
    "TriQuadraticHexahedron": "HEXA_27",
}


@pytest.mark.parametrize("mirror", [1, -1])
def test_every_cell_is_put_in_cgns_order_from_vtks_own_reference_cell(tmp_path, mirror):
    points, cells = [], []
    for name in CELLS:
        cell = getattr(model, f"vtk{name}")()
        own = np.reshape(cell.GetParametricCoords(), (-1, 3))
        if "Pyramid" in name:  # which VTK takes for a cube whose top is one point
            own[:, :2] *= 1 - own[:, 2:]
        cells.append((cell.GetCellType(), range(len(points), len(points) + len(own))))
        points += list(own * [mirror, 2, 3])
    zone = zone_of(simshard.read_run(write(grid(points, *cells), tmp_path / "a.vtu")))
    assert sorted(kind for kind, _ in elements_of(zone).values()) == sorted(CELLS.values())
    assert_straight_cells_are_in_cgns_order(zone)


def test_lagrange_cells_keep_order_two_and_say_what_higher_orders_lose(tmp_path):
    cell = model.vtkTriQuadraticHexahedron()
    hexahedron = np.reshape(cell.GetParametricCoords(), (-1, 3))
    cubic = [(0, 0, 0), (3, 0, 0), (0, 3, 0), *[(1, 1, 0)] * 7]
    data = grid([*hexahedron, *cubic], (72, range(27)), (69, range(27, 37)))
    sample, warned = read_noting(write(data, tmp_path / "a.vtu"))
    assert [kind for kind, _ in elements_of(zone_of(sample)).values()] == ["HEXA_27", "TRI_3"]
    assert_straight_cells_are_in_cgns_order(zone_of(sample))
    assert "TRI cells of 10 points are stored as TRI_3" in warned


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.vtk", {"FileType": 1}),
        ("a.vtk", {"FileType": 2, "FileVersion": 42}),
        ("a.vtk", {"FileType": 2}),
        ("a.vtu", {"DataMode": 0}),
        ("a.vtu", {"DataMode": 1, "CompressorType": 2, "ByteOrder": 0}),
        ("a.vtu", {"EncodeAppendedData": False, "CompressorType": 0}),
    ],
)
def test_fields_follow_their_cells_and_a_cut_file_is_refused(tmp_path, name, settings, capfd):
    points = [*CUBE, (0.5, 0.5, 2), (0.5, 0.5, -1)]
    data = grid(
        points, (14, [4, 5, 6, 7, 8]), (9, [0, 1, 5, 4]), (12, range(8)), (14, [0, 3, 2, 1, 9])
    )
    vector = np.arange(30, dtype="f4").reshape(10, 3)
    with_fields(data, {"U": vector, "flag": np.ones(10, "u1")}, {"id": np.arange(4, dtype="i2")})
    path = write(data, tmp_path / name, **settings)
    sample = simshard.read_run(path)
    assert volumes(zone_of(sample)) == pytest.approx([1 / 3, 1 / 3, 1])
    assert (sample["CellCenterFields/id"].tolist(), sample["FaceCenterFields/id"].tolist()) == (
        [0, 3, 2],
        [1],
    )
    assert sample["Elements_PYRA_5/OriginalIndices"].tolist() == [0, 3]
    assert [sample[n].dtype for n in ("U_2", "flag", "CellCenterFields/id")] == ["f4", "u1", "i2"]
    assert np.array_equal(sample["U_1"], vector[:, 1])

    whole = path.read_bytes()
    for size in range(0, len(whole) - 2, 37):
        path.write_bytes(whole[:size])
        # A legacy file that ends between two of its sections is a whole file.
        if not re.search(rb"_DATA|FIELD", whole[max(size - 13, 0) : size + 14]) or name != "a.vtk":
            with pytest.raises(simshard.SimshardError, match=name):
                simshard.read_run(path)
    assert capfd.readouterr().err == ""


def test_a_legacy_file_that_ends_inside_a_number_is_not_filled_up(tmp_path):
    path = write(with_fields(cube(), {"x": np.full(8, 1.25)}), tmp_path / "a.vtk")
    whole = path.read_bytes().rstrip()
    path.write_bytes(whole[:-11])
    with pytest.raises(simshard.SimshardError, match="cut short"):
        simshard.read_run(path)
    path.write_bytes(whole)
    assert simshard.read_run(path)["x"].tolist() == [1.25] * 8
    path.write_bytes(whole[:-1])
    with pytest.raises(simshard.SampleError, match="no line end after its last number"):
        simshard.read_run(path)


def test_polygons_strips_lines_and_polyhedra(tmp_path):
    surface = with_points(model.vtkPolyData(), [*CUBE, (0.5, 1.5, 0)])
    surface.Allocate()
    for kind, nodes in [(4, [0, 1, 2]), (7, [0, 1, 2, 8, 3]), (5, [0, 1, 2]), (6, [4, 5, 7, 6])]:
        surface.InsertNextCell(kind, len(nodes), nodes)
    sample = simshard.read_run(
        write(with_fields(surface, cells={"id": np.arange(4)}), tmp_path / "a.vtp")
    )
    found = [(kind, (nodes - 1).tolist()) for kind, nodes in elements_of(zone_of(sample)).values()]
    assert found == [
        ("NGON_n", [0, 1, 2, 8, 3]),
        *(("TRI_3", nodes) for nodes in ([0, 1, 2], [4, 5, 7], [7, 5, 6])),
        *(("BAR_2", nodes) for nodes in ([0, 1], [1, 2])),
    ]
    assert sample["CellCenterFields/id"].tolist() == [1, 2, 3, 3]

    ring = [(0, 0), (1, 0), (1, 1), (0.5, 2), (0, 1)]
    solid = grid([(x, y, z) for z in (0, 1) for x, y in ring], (15, range(10)))
    assert volumes(zone_of(simshard.read_run(write(solid, tmp_path / "a.vtu")))) == pytest.approx(
        [1.5]
    )


def test_cells_that_are_points_are_a_set_of_points_with_their_values(tmp_path):
    pytest.importorskip("plaid", reason="pyplaid is not installed")
    data = with_fields(
        grid(CUBE, (1, [6]), (12, range(8)), (2, [0, 1])), cells={"id": np.arange(3)}
    )
    sample = simshard.read_run(write(data, tmp_path / "a.vtu"))
    assert list(sample.to_plaid().get_elements()) == ["HEXA_8"]
    assert sample.to_plaid().get_nodal_tags()["PointCells"].tolist() == [0, 1, 6]
    assert sample["PointCells/PointList"].tolist() == [[7, 1, 2]]
    assert (sample["PointCells/id"].tolist(), sample["CellCenterFields/id"]) == ([0, 2, 2], [1])


def structured(kind, x):
    if kind == "vti":
        data = model.vtkImageData()
        data.SetSpacing(0.5, 2, 3)
        data.SetOrigin(1, 0, 0)
    else:
        data = model.vtkRectilinearGrid() if kind == "vtr" else model.vtkStructuredGrid()
    data.SetExtent(x[0], x[-1], 0, 2, 0, 1)
    axes = [1 + np.array(x) / 2, np.arange(3) * 2.0, np.arange(2) * 3.0]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), -1).transpose(2, 1, 0, 3).reshape(-1, 3)
    for name, axis in zip("XYZ", axes, strict=True) if kind == "vtr" else ():
        getattr(data, f"Set{name}Coordinates")(numpy_to_vtk(axis, deep=True))
    return with_fields(with_points(data, points) if kind == "vts" else data, {"place": points})


@pytest.mark.parametrize("kind", ["vti", "vtr", "vts"])
def test_a_structured_grid_whole_or_in_pieces(tmp_path, kind):
    whole = write(structured(kind, range(4)), tmp_path / f"whole.{kind}")
    name, pieces = f"P{structured(kind, [0]).GetClassName()[3:]}", ""
    for x in ([0, 1, 2], [2, 3]):
        write(structured(kind, x), tmp_path / f"{x[0]}.{kind}")
        pieces += f'<Piece Extent="{x[0]} {x[-1]} 0 2 0 1" Source="{x[0]}.{kind}"/>'
    array = '<PDataArray type="Float64" Name="place" NumberOfComponents="3"/>'
    axes = '<PDataArray type="Float64"/>' * 3
    parallel = tmp_path / f"all.p{kind}"
    parallel.write_text(
        f'<VTKFile type="{name}"><{name} WholeExtent="0 3 0 2 0 1" Origin="1 0 0" Spacing=".5 2 3">'
        f"<PPointData>{array}</PPointData><PPoints>{array}</PPoints>"
        f"<PCoordinates>{axes}</PCoordinates>{pieces}</{name}></VTKFile>"
    )
    for sample in map(simshard.read_run, (whole, parallel)):
        places = np.column_stack([sample[f"place_{axis}"] for axis in range(3)])
        assert np.array_equal(points_of(zone_of(sample)), places)
        assert volumes(zone_of(sample)) == pytest.approx([3] * 6)
        assert sample["GridShape"].tolist() == [4, 3, 2]
    (tmp_path / f"2.{kind}").unlink()
    with pytest.raises(simshard.SimshardError, match=f"refers to 2.{kind}, which is not there"):
        simshard.read_run(parallel)


def test_pieces_lose_their_ghosts_and_share_their_points(tmp_path):
    points = np.concatenate([CUBE, (CUBE + np.array([1, 0, 0]))[[1, 2, 5, 6]]])
    for own in (0, 1):
        data = grid(points, (12, range(8)), (12, [1, 8, 9, 2, 5, 10, 11, 6]))
        ghosts = np.array([own, 1 - own], "u1")
        with_fields(
            data, {"x": points[:, 0]}, {"vtkGhostType": ghosts, "p": 10 + own - 99.0 * ghosts}
        )
        write(data, tmp_path / f"a_{own}.vtu")
    write(grid(np.empty((0, 3))), tmp_path / "a_2.vtu")
    pieces = "".join(f'<Piece Source="a_{n}.vtu"/>' for n in range(3))
    listing(tmp_path / "a.pvtu", "PUnstructuredGrid", pieces)
    sample = simshard.read_run(tmp_path)
    assert (zone_of(sample)[1].tolist(), sample["p"].tolist()) == ([[12, 2, 0]], [10, 11])
    assert np.array_equal(sample["x"], sample["CoordinateX"])
    assert volumes(zone_of(sample)) == pytest.approx([1, 1])
    assert "vtkGhostType" not in sample


def test_blocks_are_zones_under_their_names(tmp_path):
    inner, blocks = model.vtkMultiBlockDataSet(), model.vtkMultiBlockDataSet()
    for holder, place, name, data in [
        (inner, 0, "inlet", grid(CUBE[:4], (9, range(4)))),
        (blocks, 0, "fluid", cube(1.0)),
        (blocks, 1, "solid", cube(2.0, 1)),
        (blocks, 3, "boundary", inner),
    ]:
        holder.SetBlock(place, data)
        holder.GetMetaData(place).Set(holder.NAME(), name)
    sample = simshard.read_run(write(blocks, tmp_path / "a.vtm"))
    assert list(zones(sample)) == ["Base_3_3/fluid", "Base_3_3/solid", "Base_2_3/inlet"]
    assert sample["solid/CellCenterFields/p"] == [2]
    blocks.SetFieldData(cube(lift=[1.0]).GetFieldData())
    path = write(blocks, tmp_path / "a.vtm")
    assert "is not carried: lift" in read_noting(path)[1]


def history(sample):
    return {time: sample["p", time].item() for time in sample.times}


def test_a_series_by_its_list_its_own_times_or_its_numbers(tmp_path):
    for step in (2, 10, 1):
        write(cube(float(step)), tmp_path / "numbers" / f"run7_v2_{step}.vtk")
        write(cube(float(step), TimeValue=[step / 4]), tmp_path / "own" / f"{step}" / "flow.vtu")
    with pytest.raises(simshard.SimshardError, match="series: time"):
        simshard.read_run(tmp_path / "numbers")  # nothing in these names says what they count
    assert history(simshard.read_run(tmp_path / "numbers", series="time")) == {1: 1, 2: 2, 10: 10}
    sample = simshard.read_run(tmp_path / "own")
    assert history(sample) == {0.25: 1, 0.5: 2, 2.5: 10}
    assert sample["Base_3_3/Time/TimeValues", 2.5] == [2.5]

    files = [{"name": f"numbers/run7_v2_{n}.vtk", "time": n * 3} for n in (1, 2)]
    (tmp_path / "a.vtk.series").write_text(json.dumps({"files": files}))
    assert history(simshard.read_run(tmp_path / "a.vtk.series")) == {3: 1, 6: 2}

    steps = [(0, 1), (5, 2), (0, 10)]
    items = "".join(f'<DataSet timestep="{t}" file="own\\{n}\\flow.vtu"/>' for t, n in steps)
    sample, warned = read_noting(listing(tmp_path / "a.pvd", "Collection", items))
    assert history(sample) == {0: 10, 5: 2}
    assert "several steps at t=0" in warned


def test_an_xml_file_with_several_steps_inside_is_not_taken_for_one(tmp_path):
    data, writer = cube(), vtkIOXML.vtkXMLUnstructuredGridWriter()
    writer.SetInputData(data)
    writer.SetFileName(str(tmp_path / "a.vtu"))
    writer.SetNumberOfTimeSteps(3)
    writer.Start()
    for time in (0.5, 1.5, 2.5):
        with_fields(data, cells={"p": [2 * time]}).Modified()
        writer.WriteNextTime(time)
    writer.Stop()
    with pytest.raises(simshard.SimshardError, match="holds several steps itself"):
        simshard.read_run(tmp_path / "a.vtu")


def test_files_numbered_by_step_and_processor_are_not_taken_for_steps(tmp_path):
    for name in ("a_0_0", "a_0_1", "a_1_0", "a_1_1"):
        write(cube(), tmp_path / f"{name}.vtu")
    with pytest.raises(simshard.SimshardError, match="numbered, but not as time steps"):
        simshard.read_run(tmp_path)


def test_a_name_that_cgns_cannot_hold_is_shortened_and_kept(tmp_path):
    pytest.importorskip("plaid", reason="pyplaid is not installed")
    long = "Equivalent (von-Mises) Stress (psi)"
    names = [long, long + "!", "U [m/s]", "GridLocation", "Δ température"]
    data = with_fields(cube(), {n: np.full(8, i) for i, n in enumerate(names)} | {long * 2: CUBE})
    solver = vtkStringArray()
    solver.SetName("Time")
    solver.InsertNextValue("noon")
    data.GetFieldData().AddArray(solver)
    sample = simshard.read_run(write(data, tmp_path / "a.vtu"))
    stored = [path.rpartition("/")[2] for path in sample.features if "VertexFields" in path][1:]
    assert stored[0] == "Equivalent (von-Mises) Stre~fad6"
    assert stored[2:5] == ["U [m_s]", "GridLocation~2", "Delta temperature"]
    assert [name[-2:] for name in stored[5:]] == ["_0", "_1", "_2"]
    assert max(len(name.encode()) for name in stored) == 32
    assert [as_text(sample[f"{name}/OriginalName"]) for name in stored[:5]] == names
    assert [sample.to_plaid().get_field(name)[0] for name in stored[:5]] == list(range(5))
    assert as_text(sample["Time~2"]) == "noon"


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ('<DataSet file="http://127.0.0.1:9/a.vtu"/>', "only local files are read"),
        ('<DataSet file="gone.vtu"/>', "refers to gone.vtu, which is not there"),
        ('<DataSet file="a.pvd"/>', "lists files that list it again"),
        ("", "lists no files"),
    ],
)
def test_a_list_of_files_that_leads_nowhere_is_refused(tmp_path, items, message):
    with pytest.raises(simshard.SimshardError, match=message):
        simshard.read_run(listing(tmp_path / "a.pvd", "Collection", items))


def test_entities_never_reach_vtk(tmp_path):
    path = write(cube(), tmp_path / "a.vtu", DataMode=0)
    body = path.read_text().partition("<VTKFile")
    path.write_text('<!DOCTYPE a [<!-- <VTKFile --><!ENTITY a "aaaa">]>' + "".join(body[1:]))
    with pytest.raises(simshard.SimshardError, match="declares XML entities"):
        simshard.read_run(path)


def test_without_vtk_the_error_is_of_the_set_up_and_says_what_to_install(tmp_path, monkeypatch):
    path = write(cube(), tmp_path / "a.vtk")
    monkeypatch.setitem(sys.modules, "vtkmodules.vtkIOLegacy", None)
    with pytest.raises(UsageError, match=r'pip install "simshard\[vtk\]"'):
        simshard.read_run(path)


@pytest.mark.parametrize("name", ["a.vtu", "a.vtk", "a.pvtu"])
def test_components_keep_their_own_names(tmp_path, name):
    data = with_fields(cube(), {"S": CUBE, "Y": np.ones((8, 10))}, {"S": [[1, 2]]})
    points, cells = data.GetPointData(), data.GetCellData()
    for holder, array, names in (
        (points, "S", "rtz"),
        (points, "Y", "abcdefghij"),
        (cells, "S", "uv"),
    ):
        for place, own in enumerate(names):
            holder.GetArray(array).SetComponentName(place, own)
    for file in ("a.vtu", "a.vtk"):
        write(data, tmp_path / file)
    listing(tmp_path / "a.pvtu", "PUnstructuredGrid", '<Piece Source="a.vtu"/>' * 2)
    sample = simshard.read_run(tmp_path / name)
    assert as_text(sample["VertexFields/S_1/ComponentNames"]) == "t"
    assert as_text(sample["CellCenterFields/S_1/ComponentNames"]) == "v"
    assert as_text(sample["Y/ComponentNames"]).split() == list("abcdefghij")


def test_the_names_of_field_datas_components_are_said(tmp_path):
    data = cube(force=[[1, 2]])
    for place, own in enumerate(["lift", "drag"]):
        data.GetFieldData().GetArray("force").SetComponentName(place, own)
    assert "['lift', 'drag']" in read_noting(write(data, tmp_path / "a.vtu"))[1]


def test_blocks_of_one_name_are_told_apart_by_their_parents(tmp_path):
    write(cube(), tmp_path / "a.vtu")
    leaf = '<DataSet name="internal" file="a.vtu"/>'
    items = f'<Block name="fluid">{leaf}<DataSet name="inlet" file="a.vtu"/></Block>'
    items += f'<Block name="solid">{leaf}</Block>'
    sample = simshard.read_run(listing(tmp_path / "a.vtm", "vtkMultiBlockDataSet", items))
    assert [zone[0] for zone in zones(sample).values()] == [
        "fluid_internal",
        "inlet",
        "solid_internal",
    ]
