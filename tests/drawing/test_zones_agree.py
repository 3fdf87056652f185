"""The checks, the transforms and the pictures read a zone in the same way."""

import numpy as np
import pytest
from bodies import block, structured
from samples import sample, square

import simshard
from simshard import transforms
from simshard.checks.mesh import mesh_faults
from simshard.drawing import bodies
from simshard.model.tree import ELEMENT_TYPES, as_characters, child, data_array, text_node, walk


def node(of, name):
    return next(found for _, found in walk(of.data[0]) if found[0] == name)


def problems(of):
    return [fault["problem"] for fault in mesh_faults(of.data)]


def grid_with(name, change, ghosts):
    """A grid of 8 by 5 cells whose field `i` is each cell's first index, with one node changed."""
    given = structured((9, 6), ghosts)
    node(given, name)[1] = change(node(given, name)[1])
    return given


@pytest.mark.parametrize(
    ("name", "change", "ghosts"),
    [
        pytest.param("i", lambda i: i.ravel("F"), 0, id="flat"),
        pytest.param("i", lambda i: i.ravel("F"), 1, id="flat with ghost layers"),
        pytest.param("i", lambda i: i[1:-1, 1:-1], 1, id="without its holder's ghost layers"),
        pytest.param("i", lambda i: i[..., None], 1, id="one component"),
        pytest.param("Zone", lambda sizes: sizes.astype(float), 0, id="sizes as floats"),
        pytest.param("Zone", lambda sizes: sizes * [1, 0, 0], 0, id="no number of cells"),
    ],
)
def test_a_field_that_fits_passes_and_is_transformed_and_drawn(studio, name, change, ghosts):
    given = grid_with(name, change, ghosts)
    assert problems(given) == []
    cloud = transforms.point_cloud(given)
    assert cloud["i"].ravel().tolist() == np.floor(cloud["CoordinateX"]).tolist()
    seen = studio.store(given).draw()["i"]
    assert seen.values == pytest.approx(np.floor(seen.places[:, 0]))


@pytest.mark.parametrize("location", ["CellCenter", "CellCenter\0\0"])
@pytest.mark.parametrize("ghosts", [0, 1])
def test_a_misfit_fails_and_is_not_laid_on_the_mesh(studio, location, ghosts):
    given = grid_with("i", lambda i: np.pad(i, (0, 1)), ghosts)
    node(given, "GridLocation")[1] = as_characters(location)
    size, expected = (88, 70) if ghosts else (54, 40)
    words = f'"Base/Zone/Fields/i" has {size} values'
    assert problems(given) == [f"{words} at t=0, but the mesh has {expected} cells"]
    for transform in (transforms.point_cloud, transforms.surface):
        with pytest.warns(UserWarning, match=f"leaves out a field: {words}, but the mesh has"):
            assert "i" not in transform(given)
    assert studio.store(given).draw()["i"].camera is None


@pytest.mark.parametrize("shape", [(8, 5, 3), (40, 3)])
def test_a_vector_that_is_kept_whole_fits_a_grid(shape):
    given = grid_with("i", lambda i: np.dstack([i, i, -i]).reshape(shape, order="F"), 0)
    assert problems(given) == []
    cloud = transforms.point_cloud(given)
    assert cloud["i"].tolist() == np.outer(np.floor(cloud["CoordinateX"]), [1, 1, -1]).tolist()


def test_a_solution_on_listed_elements_is_measured_by_its_list():
    given = sample(0, points=np.column_stack([square(4)[0], np.arange(16.0)]))
    below = [
        text_node("GridLocation", "CellCenter", "GridLocation_t"),
        ["ElementList", np.array([[2, 5]]), [], "IndexArray_t"],
        data_array("q", np.array([7.0, 8.0])),
    ]
    node(given, "Zone")[2].append(["some", None, below, "FlowSolution_t"])
    assert problems(given) == []
    assert transforms.surface(given, "some")["q"].tolist() == [7, 8]
    node(given, "q")[1] = np.ones(18)
    assert problems(given)[0].endswith("has 18 values at t=0, but the mesh has 2 listed entities")


def with_section(given, element, rows, has_offsets):
    """Replace a sample's only section by one with these rows."""
    section = next(own for own in node(given, "Zone")[2] if own[3] == "Elements_t")
    section[1] = np.array([ELEMENT_TYPES.index(element), 0])
    child(section, "ElementRange")[1] = np.array([1, len(rows)])
    child(section, "ElementConnectivity")[1] = np.concatenate(rows)
    if has_offsets:
        section[2].append(data_array("ElementStartOffset", np.cumsum([0, *map(len, rows)])))
    return given


def faces_then_solids(has_offsets):
    mesh = block(*[np.arange(8.0)] * 3)
    cells, quad, hexa = mesh["hexahedra"] + 1, *map(ELEMENT_TYPES.index, ["QUAD_4", "HEXA_8"])
    rows = [[quad, *cell[:4]] for cell in cells[:30]] + [[hexa, *cell] for cell in cells]
    given = simshard.Sample.from_arrays(mesh | {"x": mesh["points"][cells[:, 0] - 1, 0]})
    return with_section(given, "MIXED", rows, has_offsets)


def polygons(has_offsets):
    points, cells = square(12)
    given = {"points": points, "triangles": cells, "x": points[cells[:, 0], 0]}
    rows = [[*cell] if has_offsets else [3, *cell] for cell in cells + 1]
    return with_section(simshard.Sample.from_arrays(given), "NGON_n", rows, has_offsets)


@pytest.mark.parametrize("has_offsets", [False, True])
def test_a_mixed_section_that_begins_with_faces_is_drawn_as_a_solid(studio, has_offsets):
    drawn = studio.store(faces_then_solids(has_offsets)).draw()
    assert [name for name in drawn if "cut at" in name]


@pytest.mark.parametrize("has_offsets", [False, True])
@pytest.mark.parametrize("make", [faces_then_solids, polygons])
def test_a_large_mesh_is_drawn_at_its_own_cells_in_any_form_of_section(
    studio, monkeypatch, make, has_offsets
):
    monkeypatch.setattr(bodies, "MAX_CELLS", 10)
    given = make(has_offsets)
    assert problems(given) == []
    points, values = studio.store(given).cloud_of("x")
    assert values.tolist() == given["x"].tolist() == points[:, 0].tolist()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ElementStartOffset", "its ElementStartOffset does not end there"),
        ("ElementRange", "they are not the 243 elements of its ElementRange"),
    ],
)
def test_polygons_that_no_transform_can_read_fail_the_check(name, words):
    given = polygons(has_offsets=True)
    node(given, name)[1][-1] += 1
    assert problems(given)[0].endswith(f"has 726 values at t=0, but {words}")
    with pytest.raises(simshard.SampleError, match="which its 726 numbers are not"):
        transforms.geometry(given)


def test_a_section_without_a_range_is_named_and_is_not_taken_for_a_cloud():
    given = sample(0, k=np.ones(18))
    node(given, "ElementRange")[1] = None
    for transform in (transforms.point_cloud, transforms.geometry):
        with pytest.raises(simshard.SampleError, match='"Elements_TRI_3" has no ElementRange'):
            transform(given)


def test_a_range_that_is_no_pair_of_ends_is_named():
    given = sample(0)
    ends = ["PointRange", np.array([1, 2, 3]), [], "IndexRange_t"]
    wall = ["wall", as_characters("BCWall"), [ends], "BC_t"]
    node(given, "Zone")[2].append(["ZoneBC", None, [wall], "ZoneBC_t"])
    with pytest.raises(simshard.SampleError, match='PointRange of "wall" has 3 numbers'):
        transforms.surface(given)
