"""Real solvers' files, against figures that other libraries read from them."""

import json
import re
from collections import Counter
from functools import cache

import numpy as np
import pytest
from meshes import (
    elements_of,
    members_of,
    points_of,
    read_noting,
    reference,
    volumes,
    zone_of,
    zones,
)
from samples import assert_same, shared_data

import simshard
from simshard.checks.mesh import mesh_faults
from simshard.model.tree import as_text, child, children, text_of, value_of

CGNS = ["sqnz_s.adf", "sparc_fields", "multiple_zones_fields", "cgnslib_vers-4400"]
ONE_MESH = [
    *(f"vtk/{name}" for name in ("office.binary.vtk", "notch_stress_fixed.vtk")),
    *(f"vtk/{name}" for name in ("kiefer_bracket.vtu", "polyhedron2pieces.vtu")),
    "vtk/ogs_mech_serial/mesh.pvd",
    "xdmf/ogs_elder/elder.xdmf",
    "xdmf/fenics/no_checkpoint.xdmf",
    "npz/bird_bsd_dataset.npz",
]
EXODUS = ["exodus/mug.e", "exodus/biplane.exo", "exodus/block_crush_1.ex2"]
PARALLEL, FOAM = "vtk/ogs_mech_parallel/mesh.pvd", "openfoam/cavity/case.foam"
CASES = [*(f"cgns/{name}.cgns" for name in CGNS), *ONE_MESH, *EXODUS, PARALLEL, FOAM]
TYPES = {
    **{"HEXAHEDRON": "HEXA_8", "WEDGE": "PENTA_6", "QUADRATIC_TETRA": "TETRA_10"},
    **{"PYRAMID": "PYRA_5", "POLYHEDRON": "NFACE_n", "TRIANGLE": "TRI_3"},
    **{"QUADRILATERAL": "QUAD_4", "TETRAHEDRON": "TETRA_4"},
}


@cache
def expected():
    return json.loads((shared_data("solver_files") / "expected.json").read_text())


@cache
def read(case):
    sample, warned = read_noting(shared_data("solver_files") / case)
    assert bool(warned) == (case == PARALLEL)
    assert sample.times == (expected()[case]["times"] or [0])
    return sample


def field_in(holder, name):
    arrays = [(text_of(n, "OriginalName", n[0]), n[1]) for n in children(holder, "DataArray_t")]
    whole = [value for own, value in arrays if own == name]
    parts = whole or [value for own, value in arrays if re.fullmatch(rf"{re.escape(name)}_\d", own)]
    return np.stack(parts, axis=-1)


def assert_matches(values, figures, dtype=None):
    assert (values.size, values.dtype) == (figures["size"], dtype or figures["dtype"]), figures
    found = [values.min(), values.max(), values.sum(dtype=float)]
    slack = abs(values).sum(dtype=float) * (1e-7 if dtype else 1e-13)
    assert found == pytest.approx([figures[key] for key in ("min", "max", "sum")], abs=slack, rel=0)


def holder_of(sample, zone, location):
    if location in ("Vertex", "CellCenter"):
        return child(zone, f"{location}Fields")
    return child(sample.data[sample.times[-1]], "Global")


def test_every_case_is_tested():
    assert sorted(CASES) == sorted(expected())


@pytest.mark.parametrize("name", CGNS)
def test_cgns(name):
    sample, blocks = read(case := f"cgns/{name}.cgns"), expected()[case]["blocks"]
    assert list(zones(sample)) == [block["name"] for block in blocks]
    for block, zone in zip(blocks, zones(sample).values(), strict=True):
        assert zone[1].prod(axis=0)[:2].tolist() == [block["n_points"], block["n_cells"]]
        assert Counter(kind for kind, _ in elements_of(zone).values()) == block["cell_types"]
        assert [each[0] for each in children(child(zone, "ZoneBC"), "BC_t")] == block["bcs"]
        for field in block["fields"]:
            values = value_of(holder_of(sample, zone, field["location"]), field["name"])
            assert list(values.shape) == field["shape"]
            assert_matches(values, field)


@pytest.mark.parametrize("case", ONE_MESH)
def test_one_mesh(case):
    sample, (block,) = read(case), expected()[case]["blocks"]
    zone = zone_of(sample) if block["n_points"] else None
    if zone:
        assert zone[1].tolist() == [[block["n_points"], block["n_cells"], 0]]
        assert points_of(zone).dtype == block["points_dtype"]
        counts = Counter(kind for kind, _ in elements_of(zone).values() if kind != "NGON_n")
        assert counts == {TYPES[name.upper()]: n for name, n in block["cell_types"].items()}
    if "bounds" in block:
        points = points_of(zone)
        assert np.ravel([points.min(axis=0), points.max(axis=0)], "F").tolist() == block["bounds"]
    for field in block["fields"]:
        assert_matches(field_in(holder_of(sample, zone, field["location"]), field["name"]), field)


def test_a_parallel_run_without_its_ghosts_is_the_serial_mesh():
    def triangles(zone):
        corners = points_of(zone)[[nodes - 1 for _, nodes in elements_of(zone).values()]]
        return sorted(sorted(each) for each in corners.round(12).tolist())

    serial, parallel = (zone_of(read(case)) for case in ("vtk/ogs_mech_serial/mesh.pvd", PARALLEL))
    assert parallel[1].tolist() == serial[1].tolist() == [[58, 90, 0]]
    assert triangles(parallel) == triangles(serial)
    for field in expected()[PARALLEL]["blocks"][0]["fields"]:
        if field["name"] in ("displacement", "sigma_avg"):
            values = field_in(holder_of(None, parallel, field["location"]), field["name"])
            assert (values.min(), values.max()) == (field["min"], field["max"])
    assert "epsilon_ip" in as_text(read(PARALLEL)["ReaderNotes"])


@pytest.mark.parametrize("case", EXODUS)
def test_exodus(case):
    sample, (whole, *blocks) = read(case), expected()[case]["blocks"]
    zone, elements = zone_of(sample), elements_of(zone_of(sample))
    assert (len(points_of(zone)), points_of(zone).dtype) == (whole["n_points"], "float64")
    others = {"PointCells", *(block["name"] for block in blocks)}
    sets = [each for each in children(child(zone, "ZoneBC"), "BC_t") if each[0] not in others]
    assert len(sets) == whole["node_sets"] + whole["side_sets"]
    for field in whole["fields"]:
        assert_matches(value_of(holder_of(sample, zone, field["location"]), field["name"]), field)
    for block in blocks:
        region = child(zone, block["name"])
        point_cells = child(child(zone, "ZoneBC"), block["name"])
        numbers = members_of(point_cells or region)
        points = np.unique(numbers if point_cells else [elements[n][1] for n in numbers])
        assert (len(numbers), len(points)) == (block["n_cells"], block["n_points"])
        for field in block["fields"]:
            values = value_of(region, field["name"])
            if values is None:
                values = value_of(child(zone, "CellCenterFields"), field["name"])[numbers - 1]
            assert_matches(values, field)


def test_openfoam_in_its_own_precision():
    zone, (inside, *patches) = zone_of(read(FOAM)), expected()[FOAM]["blocks"]
    assert zone[1].tolist() == [[inside["n_points"], inside["n_cells"], 0]]
    for field in expected()[FOAM]["float64_fields_foamlib"]:
        holder = "InternalFaceFields" if field["name"] == "phi" else "CellCenterFields"
        assert_matches(field_in(child(zone, holder), field["name"]), field)
    for patch in patches:
        name = patch["name"].removeprefix("boundary/")
        assert len(members_of(child(child(zone, "ZoneBC"), name))) == patch["n_cells"]
        for field in patch["fields"]:
            assert_matches(field_in(child(zone, name), field["name"]), field, "float64")


@pytest.mark.parametrize("case", CASES)
def test_volumes_are_positive_and_middle_nodes_in_the_middle(case):
    assert mesh_faults(read(case).data) == []
    for zone in zones(read(case)).values():
        assert (volumes(zone) > 0).all()
        for element in ("TRI_6", "QUAD_8", "TETRA_10", "HEXA_20"):
            if section := child(zone, f"Elements_{element}"):
                places = reference(element)
                nodes = value_of(section, "ElementConnectivity").reshape(-1, len(places))
                points, corners = points_of(zone)[nodes - 1], (places % 1 == 0).all(axis=1)
                for node in np.flatnonzero(~corners):
                    ends = [
                        np.flatnonzero(corners & (p == places).all(axis=1))
                        for p in 2 * places[node] - places[corners]
                    ]
                    one, other = (points[:, end[0]] for end in ends if end.size)
                    off = np.linalg.norm(points[:, node] - (one + other) / 2, axis=1)
                    assert (off <= 0.4 * np.linalg.norm(one - other, axis=1)).all()


@pytest.mark.parametrize("case", [case for case in CASES if "npz" not in case])
def test_pyplaid_reads_the_result(case):
    pytest.importorskip("plaid", reason="pyplaid is not installed")
    sample, time = read(case).to_plaid(), read(case).times[-1]
    path, zone = next(iter(zones(read(case)).items()))
    where = dict(zip(("base", "zone"), path.split("/"), strict=True), time=time)
    assert np.array_equal(sample.get_nodes(**where), points_of(zone))
    if "polyhedron" not in case:
        counts = {kind: len(nodes) for kind, nodes in sample.get_elements(**where).items()}
        assert counts == Counter(kind for kind, _ in elements_of(zone).values())
    for location in ("Vertex", "CellCenter"):
        for name, value, _, _ in children(child(zone, f"{location}Fields") or zone, "DataArray_t"):
            assert sample.get_field(name, location, **where) is value


def test_all_of_them_go_through_an_ingest_unchanged(stages, runs, out):
    ids = {}
    for case in CASES:
        path = shared_data("solver_files") / case
        path = path.parent if case.count("/") == 2 else path
        (runs / path.name).symlink_to(path)
        ids[path.name if path.is_dir() else path.stem] = case
    report = stages.ingest()
    assert (report.added, report.quarantined) == (17, [])
    for sample in simshard.open_dataset(out)["train"]:
        assert_same(read(ids[sample.run]), sample)
