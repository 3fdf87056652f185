"""Each list of an EnSight variable is measured against the geometry, in every form of file."""

import numpy as np
import pytest
from ensight_files import FORMS, content, coordinates, geometry, write_case
from meshes import elements_of, volumes, zone_of
from vtk_files import CUBE

import simshard
from simshard.model.errors import SampleError
from simshard.sources.formats.adapters.ensight import read_ensight

NAN = np.nan
SQUARE = coordinates([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
TRIANGLE = ["tria3", 1, [[1, 2, 3]]]
WING = ["part", 1, "wing", *SQUARE, *TRIANGLE, "quad4", 1, [[1, 2, 3, 4]]]
ONES = [1.0] * 4
every_form = pytest.mark.parametrize("form", FORMS)


def read(folder, form, parts, variables, **settings):
    return simshard.read_run(write_case(folder, form, parts, variables, **settings))


@every_form
def test_what_was_not_written_is_nan(tmp_path, form):
    variables = {
        "scalar per element: lacking": ["part", 1, "quad4", 7.0],
        "scalar per node: undefined": ["part", 1, "coordinates undef", -9.0, [1.0, -9.0, 0.0, 4.0]],
        "vector per node: some": ["part", 1, "coordinates partial", 2, [4, 2], *[[5.0, 6.0]] * 3],
        "scalar per element: mixed": [
            "part",
            1,
            "quad4 undef",
            0.0,
            0.0,
            "tria3 partial",
            1,
            1,
            2.0,
        ],
    }
    sample = read(tmp_path, form, WING, variables)
    np.testing.assert_equal(
        [sample[name].tolist() for name in ("lacking", "undefined", "some_2", "mixed")],
        [[NAN, 7], [1, NAN, 0, 4], [NAN, 6, NAN, 5], [2, NAN]],
    )


@pytest.mark.parametrize("form", ["ascii", "C", "Fortran big"])
@pytest.mark.parametrize(
    ("kind", "items", "message"),
    [
        ("vector per node", ["coordinates", *[[0.0] * 5] * 3], "4 nodes of part 1 need: 3 are"),
        ("vector per node", ["coordinates", *[[1.0] * 3] * 3], "9 numbers for the 4 nodes.*12"),
        ("scalar per element", ["tria3", [1.0, 2.0], "quad4", 3.0], "1 tria3 elements.*1 are left"),
        ("vector per element", ["tria3", 1.0, "quad4", ONES[1:]], "1 numbers for the 1 tria3"),
        ("scalar per element", ["hexa8", 1.0], "the 0 hexa8 elements"),
        ("scalar per element", ["coordinates", ONES], "the 0 nodes"),
        ("scalar per node", ["coordinates partial", 1, 5, 1.0], "rows 4 to 4"),
        ("scalar per node", ["coordinates", ONES, "part", 2], "the geometry has no such part"),
        ("scalar per node", ["coordinates", ONES, "part", 1], "for part 1 twice"),
        ("scalar per element", ["tri"], "cut short or damaged: it has 'tri"),
        ("scalar per node", [], "cut short: part 1 has no values"),
    ],
)
def test_values_that_do_not_fit_their_part_are_refused(tmp_path, form, kind, items, message):
    with pytest.raises(SampleError, match=rf"^a\.p .*{message}"):
        read(tmp_path, form, WING, {f"{kind}: p": ["part", 1, *items]})


@pytest.mark.parametrize("form", ["ascii", "C"])
@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([*SQUARE, "tria3", 1, [[1, 2, 5]]], "its cells name points 0 to 4"),
        ([*SQUARE, "tria3", 1, [[1, 2, 3]] * 2], "3 are left"),
        ([*SQUARE, "tria3", 2 * 10**9], "claims 2,000,000,000 tria3 elements"),
        (["coordinates", 2 * 10**9], "claims 2,000,000,000 nodes"),
        (["block", [[1000] * 3], ONES], "should have 3,000,000,000"),
    ],
)
def test_a_geometry_that_contradicts_itself_is_refused(tmp_path, form, items, message):
    with pytest.raises(SampleError, match=rf"^a\.geo .*{message}"):
        read(tmp_path, form, ["part", 1, "wing", *items], {})


@every_form
def test_ids_extents_and_ghosts_are_passed_over(tmp_path, form):
    parts = ["extents", [[0.0, 1.0]] * 3, "part", 300, "2", *SQUARE[:2], [9, 8, 7, 6], *SQUARE[2:]]
    parts += ["g_tria3", 1, 5, [[1, 3, 4]], "nsided", 1, 6, 3, [[1, 2, 3]]]
    variables = {"scalar per element: p": ["part", 300, "g_tria3", 1.0, "nsided", 2.0]}
    sample = read(tmp_path, form, parts, variables, ids="given")
    assert sample["p"].tolist() == [2]
    assert sample["ElementConnectivity"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("form", ["ascii", "C"])
@pytest.mark.parametrize("lists", [["tria3", [1.0, 2.0]], ["tria3", 1.0, "tria3", 2.0]])
def test_a_part_may_list_a_type_twice(tmp_path, form, lists):
    parts = ["part", 1, "wing", *SQUARE, *TRIANGLE, *TRIANGLE]
    variables = {"scalar per element: p": ["part", 1, *lists]}
    assert read(tmp_path, form, parts, variables)["p"].tolist() == [1, 2]


def test_polyhedra_curved_bars_and_symmetric_tensors_are_put_in_order(tmp_path):
    faces = [[1, 4, 2], [1, 2, 5], [2, 4, 5], [4, 1, 5]]
    parts = ["part", 1, "a", *coordinates(CUBE), "nfaced", 1, 4, [3] * 4, faces]
    tensor = ["part", 1, "nfaced", 11.0, 22.0, 33.0, 12.0, 13.0, 23.0]
    sample = read(tmp_path, "C", parts, {"tensor symm per element: s": tensor})
    assert volumes(zone_of(sample)) == pytest.approx([1 / 6])
    assert sample["s"].tolist() == [[11, 22, 33, 12, 23, 13]]
    sample = read(tmp_path, "C", ["part", 1, "a", *SQUARE, "bar3", 1, [[1, 2, 3]]], {})
    assert elements_of(zone_of(sample))[1][1].tolist() == [1, 3, 2]


@pytest.mark.parametrize("form", ["ascii", "Fortran"])
@pytest.mark.parametrize(
    "block",
    [
        ["block", [[3, 2, 1]], [0.0, 2.0, 4.0] * 2, [0.0] * 3 + [1.0] * 3, [0.0] * 6],
        ["block rectilinear range", [[9, 9, 9]], [[4, 6, 1, 2, 3, 3]], [0.0, 2.0, 4.0, 0, 1, 0]],
        ["block uniform iblanked", [[3, 2, 1]], [0.0] * 3, [2.0, 1.0, 1.0], [1] * 6],
    ],
)
def test_a_block_loses_its_ghost_cells(tmp_path, form, block):
    parts = ["part", 1, "a", *block, "ghost_flags", [1, 0], "element_ids", [7, 8]]
    sample = read(
        tmp_path, form, parts, {"scalar per element: p": ["part", 1, "block", [5.0, 6.0]]}
    )
    assert (sample["CoordinateX"].tolist(), sample["p"].tolist()) == ([2, 4, 2, 4], [6])


def test_a_uniform_block_is_not_made_before_its_values_fit(tmp_path):
    parts = ["part", 1, "a", "block uniform", [[10**5] * 3], [0.0] * 3, [1.0] * 3]
    with pytest.raises(SampleError, match=r"a\.p is cut short, or does not fit its geometry"):
        read(tmp_path, "C", parts, {"scalar per node: p": ["part", 1, "block", ONES]})


def test_fortrans_exponents_are_read(tmp_path):
    case = write_case(tmp_path, "ascii", WING, {"scalar per node: p": []})
    (tmp_path / "a.p").write_text("p\npart\n1\ncoordinates\n1.5D+01\n0.25-100\nnan\n-2\n")
    np.testing.assert_equal(simshard.read_run(case)["p"], [15, 0, NAN, -2])


def test_microsofts_words_for_nan_and_infinity_are_not_read_as_one(tmp_path):
    case = write_case(tmp_path, "ascii", WING, {"scalar per node: p": []})
    (tmp_path / "a.p").write_text("p\npart\n1\nblock\n1.#QNAN\n-1.#INF0e+000\n-nan(ind)\n2 # m\n")
    np.testing.assert_equal(simshard.read_run(case)["p"], [NAN, -np.inf, NAN, 2])


@pytest.mark.parametrize(
    ("form", "name", "old", "new"),
    [
        ("ascii", "a.p", b"values\n", b""),
        ("ascii", "a.p", b"values\n", b"# by a script\n\nvalues\n"),
        ("ascii", "a.p", b"coordinates", b"coordinate"),
        ("ascii", "a.p", b"coordinates", b"quad4"),
        ("ascii", "a.geo", b" id ", b" ids "),
        ("ascii", "a.geo", b"a\nb\n", b"#\n" * 9 + b"element id is off\nb\n"),
        ("ascii", "a.geo", b"1\nwing\ncoordinates\n         4", b"1 ! a\nb\ncoordinates\n4 nodes"),
        ("C", "a.geo", b" id ", b"_id "),
        ("C", "a.p", np.float32(4).tobytes(), np.float32(4).tobytes() + b"\0"),
    ],
)
def test_the_loose_forms_that_vtk_reads_are_read(tmp_path, form, name, old, new):
    values = ["part", 1, "coordinates", [1.0, 2.0, 3.0, 4.0]]
    case = write_case(tmp_path, form, WING, {"scalar per node: p": values})
    whole = (tmp_path / name).read_bytes()
    assert old in whole
    (tmp_path / name).write_bytes(whole.replace(old, new))
    assert simshard.read_run(case)["p"].tolist() == [1, 2, 3, 4]


def test_a_text_that_ends_inside_its_last_number_is_refused(tmp_path):
    case = write_case(tmp_path, "ascii", WING, {"scalar per node: p": ["part", 1, "block", ONES]})
    whole = (tmp_path / "a.p").read_bytes()
    (tmp_path / "a.p").write_bytes(whole[:-1])
    assert simshard.read_run(case)["p"].tolist() == ONES
    (tmp_path / "a.p").write_bytes(whole[:-2])
    with pytest.raises(SampleError, match=r"a\.p may be cut short"):
        simshard.read_run(case)


@pytest.mark.parametrize("form", ["ascii", "C"])
def test_each_part_may_leave_out_what_has_not_changed(tmp_path, form):
    for step in range(3):
        moved = coordinates([[step, 0, 0], [5, 0, 0], [5, 1, 0]])
        parts = ["part no_change", 1, "still", *([] if step else [*SQUARE, *TRIANGLE])]
        parts += ["part coord_change", 2, "moving", *moved, *([] if step else TRIANGLE)]
        parts += ["part conn_change", 3, "new", *SQUARE, "bar2", 1, [[1, step + 2]]]
        (tmp_path / f"a.geo{step}").write_bytes(geometry(form, *parts))
    (tmp_path / "a.p").write_bytes(content(form, "p", "part", 1, "tria3", 3.0))
    (tmp_path / "a.case").write_text(
        "FORMAT\ntype: ensight gold\nGEOMETRY\nmodel: 1 a.geo* changing_geometry_per_part\n"
        "VARIABLE\nscalar per element: p a.p\nTIME\ntime set: 1\nnumber of steps: 3\n"
        "filename numbers: 0 1 2\ntime values: 0 1 2\n"
    )
    for tree in (
        simshard.read_run(tmp_path).data[2],
        read_ensight(tmp_path / "a.case", []).steps[2](2),  # without the steps before it
    ):
        last = simshard.Sample({2: tree})
        assert last["still/CellCenterFields/p"].tolist() == [3]
        assert last["moving/GridCoordinates/CoordinateX"].tolist() == [2, 5, 5]
        assert last["moving/Elements_TRI_3/ElementConnectivity"].tolist() == [1, 2, 3]
        assert last["new/Elements_BAR_2/ElementConnectivity"].tolist() == [1, 4]
