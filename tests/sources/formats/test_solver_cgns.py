"""CGNS as solvers write it: by the CGNS library (`data/make_cgns.c`), and by pyCGNS."""

import numpy as np
import pytest
from meshes import (
    OUTWARD_FACES,
    elements_of,
    members_of,
    reference,
    unpacked,
    volumes,
    zone_of,
    zones,
)
from samples import assert_same

import simshard
from simshard.model.tree import as_text, child, data_array, new_tree, text_node

pytest.importorskip("plaid", reason="pyplaid is not installed")


@pytest.mark.parametrize("form", ["adf", "adf64", "hdf5"])
def test_a_mixed_section_a_linked_grid_and_three_steps(tmp_path, form):
    sample = simshard.read_run(unpacked("cgns", tmp_path) / form)
    assert sample.times == [0.5, 1.5, 2.5]
    assert_same(simshard.read_run(tmp_path / "hdf5/flow.cgns"), sample)
    read = sample.to_plaid()
    cells, height = read.get_elements(time=1.5), read.get_field("Height", "CellCenter", time=1.5)
    assert {kind: len(nodes) for kind, nodes in cells.items()} == {
        "PYRA_5": 2,
        "HEXA_8": 1,
        "QUAD_4": 1,
    }
    assert (height.tolist(), height.dtype) == ([2.25, 0.75, 1.5], "f4")
    assert read.get_nodes(time=1.5)[cells["PYRA_5"][:, 4], 2].tolist() == [2, -1]
    assert volumes(zone_of(sample)) == pytest.approx([1 / 3, 1 / 3, 1])


@pytest.mark.parametrize("form", ["adf", "adf64", "hdf5"])
def test_a_cut_or_missing_file_is_named(tmp_path, form):
    folder = unpacked("cgns", tmp_path) / form
    whole = (folder / "grid.cgns").read_bytes()
    for size in range(100, len(whole) // 2, 700):
        (folder / "grid.cgns").write_bytes(whole[:size])
        with pytest.raises(simshard.SimshardError, match=r"grid.cgns is (cut short|not a whole)"):
            simshard.read_run(folder / "flow.cgns")
    (folder / "grid.cgns").unlink()
    with pytest.raises(simshard.SimshardError, match=r"not there \(grid.cgns:/Base/fluid/Grid"):
        simshard.read_run(folder)


def numbers(values):
    return np.asfortranarray(np.array(values, "i4"))


def section(name, code, first, last, values):
    span = ["ElementRange", numbers([first, last]), [], "IndexRange_t"]
    return [
        name,
        numbers([code, 0]),
        [span, data_array("ElementConnectivity", numbers(values))],
        "Elements_t",
    ]


def grid(name="GridCoordinates", scale=1):
    columns = zip("XYZ", reference("HEXA_8").T * scale, strict=True)
    return [
        name,
        None,
        [data_array(f"Coordinate{x}", c.copy()) for x, c in columns],
        "GridCoordinates_t",
    ]


def solution(name, value):
    return [name, None, [data_array("p", np.full(8, float(value)))], "FlowSolution_t"]


def pointers(name, *names):
    characters = np.array([list(each.ljust(32)) for each in names], "S1")
    return ["Steps", None, [data_array(name, characters.T)], "ZoneIterativeData_t"]


def write(folder, *nodes, cells=1, **clock):
    import CGNS.MAP

    kind = text_node("ZoneType", "Unstructured", "ZoneType_t")
    below = [["fluid", numbers([[8, cells, 0]]), [kind, grid(), *nodes], "Zone_t"]]
    if clock:
        arrays = [data_array(name, np.array(values)) for name, values in clock.items()]
        below.append(["Clock", numbers([len(arrays[0][1])]), arrays, "BaseIterativeData_t"])
    tree = new_tree()
    tree[2].append(["Base", numbers([3, 3]), below, "CGNSBase_t"])
    CGNS.MAP.save(str(folder / "a.cgns"), tree)
    return folder / "a.cgns"


def test_whatever_names_an_element_follows_it_out_of_an_old_mixed_section(tmp_path):
    faces = [7, 1, 2, 6, 5, 5, 1, 4, 2, 7, 2, 3, 7, 6, 5, 2, 4, 3]
    where = [
        text_node("GridLocation", "FaceCenter", "GridLocation_t"),
        ["PointRange", numbers([[3, 4]]), [], "IndexRange_t"],
    ]
    on_faces = [
        "Skin",
        None,
        [where[0], data_array("corners", numbers([4, 3, 4, 3]))],
        "FlowSolution_t",
    ]
    boundaries = ["ZoneBC", None, [["wall", text_node("", "BCWall")[1], where, "BC_t"]], "ZoneBC_t"]
    path = write(
        tmp_path,
        section("cell", 17, 1, 1, range(1, 9)),
        section("skin", 20, 2, 5, faces),
        boundaries,
        on_faces,
    )
    zone = zone_of(simshard.read_run(path))
    wall = members_of(child(child(zone, "ZoneBC"), "wall"))
    assert [elements_of(zone)[n][1].tolist() for n in wall] == [[1, 4, 2], [2, 3, 7, 6]]
    assert members_of(child(zone, "skin")).tolist() == [2, 4, 3, 5]
    assert child(child(zone, "FaceCenterFields"), "corners")[1].tolist() == [4, 4, 3, 3]


def test_polyhedra_from_before_cgns_4_with_faces_in_two_sections(tmp_path):
    below, around = (
        [4, 1, 2, 3, 4],
        [4, 5, 6, 7, 8, 4, 1, 2, 6, 5, 4, 2, 3, 7, 6, 4, 3, 4, 8, 7, 4, 1, 5, 8, 4],
    )
    sections = [
        ("floor", 22, 1, 1, below),
        ("cell", 23, 2, 2, [6, -1, 3, 4, 5, 6, 7]),
        ("rest", 22, 3, 7, around),
    ]
    sample = simshard.read_run(write(tmp_path, *(section(*each) for each in sections)))
    assert volumes(zone_of(sample)) == pytest.approx([1])
    assert sample["Elements_NGON_n/ElementStartOffset"].tolist() == list(range(0, 25, 4))


def test_a_grid_that_moves_is_the_one_grid_of_its_step(tmp_path):
    steps = pointers("GridCoordinatesPointers", "GridCoordinates", "Moved")
    path = write(tmp_path, grid("Moved", 2), steps, TimeValues=[0.0, 1.0])
    read = simshard.read_run(path).to_plaid()
    assert [read.get_nodes(time=time).max() for time in (0, 1)] == [1, 2]


@pytest.mark.parametrize(
    ("nodes", "clock", "expected"),
    [
        (
            [pointers("FlowSolutionPointers", "S10", "Null", "S9")],
            "TimeValues",
            {1: 10, 9: None, 10: 9},
        ),
        ([], "IterationValues", {1: None, 9: 9, 10: 10}),
        ([solution("S2", 2)], "TimeValues", {1: 2, 9: 9, 10: 10}),
    ],
)
def test_solutions_go_to_steps_by_pointer_by_number_or_in_order(tmp_path, nodes, clock, expected):
    path = write(
        tmp_path, solution("S10", 10), solution("S9", 9), *nodes, **{clock: [1.0, 9.0, 10.0]}
    )
    read = simshard.read_run(path).to_plaid()
    found = {time: read.get_field("p", time=time) for time in read.get_all_time_values()}
    assert {time: None if p is None else p[0] for time, p in found.items()} == expected


def test_solutions_that_nothing_places_are_read_only_at_the_last_time(runs, stages):
    path = write(runs, solution("Mean", 1), solution("Last", 2), TimeValues=[1.0, 2.0])
    with pytest.raises(simshard.UsageError, match=r"(?s)time of Mean, Last.*times: {last: 1}"):
        simshard.read_run(path)
    stages.ingest(times={"last": 1})
    (sample,) = simshard.open_dataset(stages.out)["train"]
    assert (sample.times, sample["Mean/p"][0], sample["Last/p"][0]) == ([2], 1, 2)


def test_a_steady_solution_gets_plaids_name_and_keeps_its_own(tmp_path):
    sample = simshard.read_run(write(tmp_path, solution("FlowSolution#Init", 1)))
    assert list(zones(sample)) == ["Base/fluid"]
    assert as_text(sample["VertexFields/OriginalName"]) == "FlowSolution#Init"


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ([("a", 17, 1, 2, range(1, 9))], 'section "a" should have 2 HEXA_8 elements'),
        ([("a", 20, 1, 1, [17, 1, 2])], "stops making sense"),
        ([("a", 5, 1, 1, [1, 2, 3]), ("b", 5, 1, 1, [1, 2, 4])], "ranges .* overlap"),
    ],
)
def test_sections_that_make_no_sense_are_refused(tmp_path, sections, message):
    with pytest.raises(simshard.SimshardError, match=message):
        simshard.read_run(write(tmp_path, *(section(*each) for each in sections)))


@pytest.mark.parametrize("first", [1, 8])
def test_polyhedra_that_only_their_faces_parents_give(tmp_path, first):
    faces = [(2, 4, 5), (1, 4, 2), (1, 2, 5), (1, 5, 4), (2, 4, 7), (2, 7, 5), (4, 5, 7)]
    polygons = section("faces", 22, 1, 7, [n for face in faces for n in (3, *face)])
    parents = [(first, first + 1), *[(first, 0)] * 3, *[(first + 1, 0)] * 3]
    polygons[2].append(data_array("ParentElements", numbers(parents)))
    sample = simshard.read_run(write(tmp_path, polygons, cells=2))
    assert volumes(zone_of(sample)) == pytest.approx([1 / 6, 1 / 3])
    one, other = sample["Elements_NFACE_n/ElementRange"].ravel()
    assert sample["faces/ParentElements"][:2].tolist() == [[one, other], [one, 0]]


def sides_of_a_cube(*sides):
    faces = section("walls", 7, 2, 1 + len(sides), [0] * 4 * len(sides))
    faces[2].append(data_array("ParentElements", numbers([[1, 0]] * len(sides))))
    faces[2].append(data_array("ParentElementsPosition", numbers([[side, 0] for side in sides])))
    return section("cube", 17, 1, 1, range(1, 9)), faces


def test_faces_that_are_given_only_as_sides_of_their_cells_get_their_points(tmp_path):
    zone = zone_of(simshard.read_run(write(tmp_path, *sides_of_a_cube(6, 5, 4, 3, 2, 1))))
    faces = ["".join(map(str, nodes)) for _, nodes in list(elements_of(zone).values())[1:]]
    assert faces[::-1] == OUTWARD_FACES["HEXA"].split()
    (tmp_path / "a.cgns").unlink()
    with pytest.raises(simshard.SimshardError, match="side 7 of a HEXA_8, which has no such side"):
        simshard.read_run(write(tmp_path, *sides_of_a_cube(7)))
