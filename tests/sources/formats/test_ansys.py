"""Ansys results: real ones against independent figures, and written ones for each trap."""

import json
import shutil
import stat
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
from ansys_files import UNDEFINED, write_rst
from meshes import (
    assert_straight_cells_are_in_cgns_order,
    elements_of,
    members_of,
    points_of,
    read_noting,
    zone_of,
)
from samples import shared_data

import simshard
from simshard.maintenance.deletable.find import find_deletable
from simshard.model.errors import MissingFileError, SampleError, UsageError
from simshard.model.tree import child, text_of, walk
from simshard.sources.formats.structural.ansys import family, read_ansys

EXAMPLE = distribution("ansys-mapdl-reader").locate_file("ansys/mapdl/reader/examples/file.rst")
CUBE = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]
EDGES = [(0, 1), (1, 2), (2, 3), (3, 0), (4, 5), (5, 6), (6, 7), (7, 4)]
EDGES += [(0, 4), (1, 5), (2, 6), (3, 7)]
NODES = dict(enumerate(CUBE, 1))
BRICK = {7: (185, 1, list(NODES))}
XYZ = [1, 2, 3]
KIND, UNITS, SECTORS, COMPLEX, ALL_NODES = 8, 20, 21, 33, 49  # items of a file's header


@pytest.fixture
def rst(tmp_path):
    """Write a result, and return its sample and the reader's notes."""

    def write_and_read(nodes, elements, *sets, **more):
        return read_noting(write_rst(tmp_path / "file.rst", nodes, elements, sets, **more))

    return write_and_read


def moved(nodes, scale=1.0, **more):
    """A set whose displacements are the nodes' positions."""
    return {"dofs": XYZ, "NSL": {n: np.multiply(at[:3], scale) for n, at in nodes.items()}, **more}


def with_middles(corners):
    """The nodes by number of a brick of 20 nodes with these corners, and its list of nodes."""
    places = [*corners, *(tuple(np.add(corners[a], corners[b]) / 2) for a, b in EDGES)]
    numbers = {place: 10 * number for number, place in enumerate(dict.fromkeys(places), 1)}
    return {number: place for place, number in numbers.items()}, [numbers[at] for at in places]


def kinds_of(sample):
    return [kind for kind, _ in elements_of(zone_of(sample)).values()]


def remark(sample, field, name):
    node = next(node for _, node in walk(zone_of(sample)) if node[0] == field)
    return text_of(node, name)


@pytest.mark.parametrize(
    "name",
    ["rst_modal_distributed/beam3_0.rst", "rst_rotated/cyc_stress.rst", "rth_steady/file.rth"],
)
def test_real_results_have_the_independent_figures(name):
    folder = shared_data("structural")
    expected = json.loads((folder / "expected.json").read_text())[name]
    sample, _ = read_noting((folder / name).parent)
    (block,), last = expected["blocks"], sample.times[-1]
    points, (field,) = points_of(zone_of(sample)), block["fields"]
    values = sample[field["name"], last]
    assert (len(points), len(kinds_of(sample))) == (block["n_points"], block["n_cells"])
    assert np.column_stack([points.min(0), points.max(0)]).ravel() == pytest.approx(block["bounds"])
    assert np.isfinite(values).sum() == field["size"]
    found = [np.nanmin(values), np.nanmax(values), np.nansum(values)]
    assert found == pytest.approx([field["min"], field["max"], field["sum"]])
    if "sum_by_component" in field:
        assert values.sum(axis=0) == pytest.approx(field["sum_by_component"])
    if "modal" in name:
        assert [sample["frequency", time].item() for time in sample.times] == expected["times"]
        assert set(kinds_of(sample)) == {"BAR_2"}


def test_a_real_result_obeys_hookes_law_and_balances_its_load():
    sample, _ = read_noting(shared_data("structural") / "rst_rotated")
    stress, strain = sample["stress"], sample["elastic_strain"]
    assert stress[:, 3:] == pytest.approx(2e5 / 1.3 * strain[:, 3:], abs=1e-6)
    # It is symmetric about x = y, but the nodes of one of its two supports are turned.
    assert sample["reaction_force"].sum(axis=0) == pytest.approx(
        [-24.49365, -24.49365, 0], abs=1e-4
    )
    assert remark(sample, "stress_3", "ComponentNames") == "xy"
    assert remark(sample, "stress_3", "Units") == "MPa"
    assert len(members_of(child(child(zone_of(sample), "ZoneBC"), "_DISPZEROUY"))) == 50


def test_a_real_heat_flux_runs_down_the_gradient_of_the_temperature():
    sample, _ = read_noting(shared_data("structural") / "rth_steady")
    flux, gradient = sample["heat_flux"], sample["temperature_gradient"]
    assert np.nanmax(flux) > 1000
    assert np.allclose(flux, -45 * gradient, atol=0.1, equal_nan=True)


def test_real_quadratic_cells_are_kept_and_have_stresses_only_at_corners():
    sample, notes = read_noting(EXAMPLE)
    zone = zone_of(sample)
    assert_straight_cells_are_in_cgns_order(zone)
    assert set(kinds_of(sample)) == {"HEXA_20"}
    corners = np.unique([nodes[:8] - 1 for _, nodes in elements_of(zone).values()])
    assert np.array_equal(np.flatnonzero(np.isfinite(sample["stress", 6.0][:, 0])), corners)
    assert sample["stress", 6.0][corners, 2].sum() == pytest.approx(18659917264.6)
    assert not notes
    assert b"nodal forces (ENF)" in sample["ReaderNotes"].tobytes()


@pytest.mark.parametrize(
    ("spelling", "linear", "quadratic"),
    [
        ("01234567", "HEXA_8", "HEXA_20"),
        ("01224566", "PENTA_6", "PENTA_15"),
        ("01234444", "PYRA_5", "PYRA_13"),
        ("01224444", "TETRA_4", "TETRA_10"),
    ],
)
def test_a_brick_with_repeated_corners_is_the_simpler_cell(rst, spelling, linear, quadratic):
    nodes, listed = with_middles([CUBE[int(corner)] for corner in spelling])
    elements = {1: (185, 1, listed[:8]), 2: (186, 1, listed)}
    # The stress at each corner is its position, twice.
    stress = [nodes[node] * 2 for node in listed[:8]]
    sample, _ = rst(nodes, elements, moved(nodes, ENS={1: stress, 2: stress}))
    assert kinds_of(sample) == [linear, quadratic]
    assert_straight_cells_are_in_cgns_order(zone_of(sample))
    count = len(set(spelling))
    assert np.array_equal(sample["stress"][:count, 3:], points_of(zone_of(sample))[:count])


def test_triangles_of_both_spellings_keep_their_middle_nodes(rst):
    nodes = dict(enumerate([*CUBE[:3], (0.5, 0, 0), (1, 0.5, 0), (0.5, 0.5, 0)], 1))
    elements = {1: (183, 1, [1, 2, 3, 4, 5, 6]), 2: (281, 1, [1, 2, 3, 3, 4, 5, 3, 6])}
    sample, _ = rst(nodes, elements, moved(nodes))
    found = [(kind, own.tolist()) for kind, own in elements_of(zone_of(sample)).values()]
    assert found == [("TRI_6", [1, 2, 3, 4, 5, 6])] * 2


def test_a_dropped_middle_node_is_one_new_point_on_its_straight_edge(rst):
    nodes, listed = with_middles(CUBE)
    del nodes[listed[9]], nodes[listed[19]]
    listed[9] = listed[19] = 0
    elements = {1: (186, 1, listed), 2: (186, 1, listed[:19]), 3: (186, 1, listed[:8])}
    sample, _ = rst(nodes, elements, moved(nodes))
    assert kinds_of(sample) == ["HEXA_20", "HEXA_20", "HEXA_8"]
    assert_straight_cells_are_in_cgns_order(zone_of(sample))
    assert sample["node_num_map"].tolist() == [*nodes, 0, 0]
    assert np.array_equal(sample["displacement"], points_of(zone_of(sample)))


def test_beams_lose_their_orientation_nodes_and_contact_is_left_out(rst):
    elements = BRICK | {1: (188, 1, [1, 2, 8]), 2: (189, 2, [1, 3, 2, 8]), 3: (21, 3, [5])}
    elements |= {4: (174, 4, [1, 2, 3, 4]), 5: (184, 4, [1, 2])}
    components = [("TIP", 1, [2, 5, -7]), ("FRAME", 2, [1, -2, 4]), ("PAIR", 2, [4])]
    sample, notes = rst(NODES, elements, moved(NODES), components=components)
    zone = zone_of(sample)
    cells = [(kind, own.tolist()) for kind, own in elements_of(zone).values()]
    assert cells[1:] == [("BAR_2", [1, 2]), ("BAR_3", [1, 3, 2])]
    assert "left out: CONTA174 (1), MPC184 (1)" in notes
    regions = {
        n[0]: members_of(n).tolist()
        for _, n in walk(zone)
        if n[0][0] in "mTFP" and child(n, "PointList") and n[0] != "PointCells"
    }
    assert regions == {
        **{"material_1": [1], "material_1_1d": [2], "material_2": [3], "material_3": [5]},
        **{"TIP": [2, 5, 6, 7], "FRAME": [2, 3]},
    }


def test_cells_go_by_their_numbers_and_shells_are_no_flat_domain(rst):
    elements = {9: (181, 1, [1, 2, 3, 4]), 4: (181, 2, [5, 6, 7, 8])}
    sample, _ = rst(NODES, elements, moved(NODES))
    zone = zone_of(sample)
    assert (sample["elem_num_map"].tolist(), elements_of(zone)[1][1][0]) == ([4, 9], 5)
    assert members_of(child(zone, "material_2")).tolist() == [1]
    assert text_of(zone, "FlatAxis") == "None"


def test_every_vector_of_a_turned_node_is_global(rst):
    # Turned about z and then about its own x, the node's x, y and z are the global y, z and x.
    nodes = NODES | {2: (1, 0, 0, 90, 90, 0)}
    own = {"dofs": [1, 2, 3, 4, 5, 6], "NSL": {2: [1, 2, 3, 4, 5, 6]}, "VSL": {2: [7, 8, 9]}}
    sample, _ = rst(nodes, BRICK, own | {"RF": {(2, 0): 10, (2, 4): 20}})
    names = ["displacement", "rotation", "velocity", "reaction_force", "reaction_moment"]
    expected = [[3, 1, 2], [6, 4, 5], [9, 7, 8], [0, 10, 0], [0, 0, 20]]
    assert np.allclose([sample[name][1] for name in names], expected)
    assert np.isnan(np.delete(sample["displacement"], 1, axis=0)).all()


@pytest.mark.parametrize("angles", [[90, 90, 0], [90, 90, 0] * 8])
def test_stresses_and_strains_of_a_turned_element_are_global(rst, angles):
    results = {"ENS": {7: [1, 2, 3, 4, 5, 6] * 8}, "EEL": {7: [1, 2, 3, 8, 10, 12, 99] * 8}}
    sample, _ = rst(NODES, BRICK, moved(NODES, EUL={7: angles}, **results))
    assert np.allclose(sample["stress"], [3, 1, 2, 6, 4, 5])
    assert np.allclose(sample["elastic_strain"], [3, 1, 2, 6, 4, 5])


def test_each_degree_of_freedom_has_its_name_and_is_nan_where_a_node_lacks_it(rst):
    nodes = {1: (0, 0, 0, 90, 0, 0), 2: (1, 0, 0), 3: (1, 1, 0), 4: (0, 1, 0)}
    rows = {node: [1, 2, UNDEFINED if node > 1 else 3, 300, 5] for node in nodes}
    own = {"dofs": [1, 2, 6, 20, 21], "NSL": rows}
    sample, _ = rst(nodes, {1: (182, 1, [1, 2, 3, 4])}, own)
    assert np.allclose(sample["displacement"], [[-2, 1], [1, 2], [1, 2], [1, 2]])
    assert np.array_equal(sample["rotation_0"], [3, np.nan, np.nan, np.nan], equal_nan=True)
    assert remark(sample, "rotation_0", "ComponentNames") == "z"
    assert (sample["temperature"][0], sample["voltage"][0]) == (300, 5)
    assert not child(zone_of(sample), "FlatAxis")


def test_a_stress_of_zero_counts_and_one_that_was_not_written_does_not(rst):
    elements = {number: (185, 1, list(NODES)) for number in (1, 2, 3)}
    sample, _ = rst(NODES, elements, moved(NODES, ENS={1: [6] * 88, 2: [0] * 48}))
    assert (sample["stress"] == 3).all()


def test_stresses_through_a_section_are_left_out_by_name(rst):
    elements = BRICK | {1: (181, 1, [1, 2, 3, 4]), 2: (186, 1, list(NODES))}
    stress = {7: [1] * 48, 1: [50] * 48, 2: [70] * 48}
    sample, notes = rst(NODES, elements, moved(NODES, ENS=stress, EUL={2: [10] * 26}))
    assert (sample["stress"] == 1).all()
    assert "stress of SHELL181, stress of SOLID186" in notes


@pytest.mark.parametrize("surfaces", [2, 3])
def test_a_shell_has_global_stresses_at_its_bottom_and_top(rst, surfaces):
    stress = np.repeat([-1, 2, 0.5][:surfaces], 4)[:, None] * [1, 2, 3, 4, 5, 6]
    # The second shell's layer is turned, and so it does not count.
    frames = {1: [90, 90, 0] * 4 + [0], 2: [0] * 12 + [45]}
    elements = dict.fromkeys(frames, (181, 1, [1, 2, 3, 4]))
    own = moved(NODES, ENS={1: stress, 2: 9 * stress}, EUL=frames)
    sample, notes = rst(NODES, elements, own, header={UNITS: 6})
    assert np.allclose(sample["stress_bottom"][:4], [-3, -1, -2, -6, -4, -5])
    assert np.allclose(sample["stress_top"][:4], [6, 2, 4, 12, 8, 10])
    assert remark(sample, "stress_top_0", "Units") == "MPa"
    assert "stress of SHELL181" in notes


@pytest.mark.parametrize(("kind", "steps"), [(5, "time"), (6, "frequency")])
def test_a_response_by_mode_superposition_is_read(tmp_path, kind, steps):
    path = write_rst(tmp_path / "file.rst", NODES, BRICK, [moved(NODES)], {KIND: kind})
    assert read_ansys(path, []).step_kind == steps


def test_routine_records_give_no_warning_but_count_as_lost_with_the_files(stages, runs):
    elements = BRICK | {8: (154, 1, [1, 2, 3, 4])}
    own = moved(NODES, ENG={7: [1] * 11}, ENL={7: [1] * 80})
    write_rst(runs / "a/file.rst", NODES, elements, [own])
    warned = str(stages.ingest().warnings)
    lost = str(find_deletable(stages.out).left_out.notes)
    assert [name in warned for name in ("ENL", "ENG", "SURF154")] == [True, False, False]
    assert all(name in lost for name in ("ENL", "ENG", "SURF154"))


def test_a_set_that_lacks_a_result_does_not_take_anothers(rst):
    sets = moved(NODES, ENS={7: [1] * 48}), moved(NODES, 2, time=2.0)
    sample, _ = rst(NODES, BRICK, *sets)
    assert np.isnan(sample["stress", 2.0]).all()
    assert np.array_equal(sample["displacement", 2.0], 2 * np.array(CUBE))


@pytest.mark.parametrize(("kind", "times"), [(3, [50, 50, 60, 60]), (2, [-1, 50, -2, 60])])
def test_the_two_parts_of_a_complex_set_are_one_step(rst, kind, times):
    sets = [moved(NODES, n + 1, time=time, header={19: n % 2}) for n, time in enumerate(times)]
    sample, _ = rst(NODES, BRICK, *sets, header={KIND: kind, COMPLEX: 1})
    assert [sample["frequency", time].item() for time in sample.times] == [50, 60]
    last = sample.times[-1]
    assert np.array_equal(sample["displacement", last], 3 * np.array(CUBE))
    assert np.array_equal(sample["displacement_imaginary", last], 4 * np.array(CUBE))


def test_a_cyclic_model_is_its_sector_without_the_solvers_copy(rst):
    nodes = NODES | {number + 8: at for number, at in NODES.items()}
    elements = BRICK | {14: (185, 1, list(range(9, 17)))}
    header = {SECTORS: 12, 19: 7, 32: 8}
    sample, notes = rst(nodes, elements, moved(nodes, harmonic=2), header=header | {KIND: 2})
    assert (sample["node_num_map"].tolist(), sample["elem_num_map"].tolist()) == ([*NODES], [7])
    assert sample["harmonic_index"] == 2
    assert "one of 12 sectors" in notes
    with pytest.raises(SampleError, match="harmonics that must be added"):
        rst(nodes, elements, moved(nodes, harmonic=2), header=header)


@pytest.mark.parametrize(
    ("own", "header", "reason"),
    [
        ({}, {KIND: 8}, "an analysis that is not read"),
        ({"header": {149: 5}}, {}, "remeshed"),
        ({"header": {6: 999999}}, {}, "did not converge in load step 1"),
        ({}, {COMPLEX: 1}, "complex results"),
        ({"dofs": [1]}, {}, "values for 24 of 8 nodes"),
    ],
)
def test_what_would_be_misread_is_refused(rst, own, header, reason):
    with pytest.raises(SampleError, match=rf"file\.rst .*{reason}"):
        rst(NODES, BRICK, moved(NODES) | own, header=header)


def test_compressed_records_give_the_same_values_or_are_refused(rst):
    nodes, listed = with_middles(CUBE)
    results = {"ENS": {1: np.arange(48) % 5, 2: np.arange(24) % 3}, "EUL": {1: [0, 30, 0]}}
    model = nodes, {1: (186, 1, listed), 2: (187, 1, [10, 20, 40, 50])}, moved(nodes, **results)
    plain, packed = rst(*model)[0], rst(*model, packing="sparse")[0]
    for name in ("displacement", "stress"):
        assert np.array_equal(plain[name], packed[name], equal_nan=True)
    for packing in ("zlib", "unknown"):
        with pytest.raises(SampleError, match=r"file\.rst .*/FCOMP,RST,0"):
            rst(*model, packing=packing)


def test_a_file_that_is_cut_anywhere_is_named(tmp_path):
    path = write_rst(tmp_path / "file.rst", NODES, BRICK, [moved(NODES, ENS={7: [1] * 48})])
    whole = path.read_bytes()
    for size in [*range(1, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(SampleError, match=r"file\.rst is cut short"):
            read_ansys(path, [])
    # As a download that reserved its room leaves it.
    for size in range(800, len(whole.rstrip(b"\0")) - 4, 97):
        path.write_bytes(whole[:size].ljust(len(whole), b"\0"))
        with pytest.raises(SampleError, match=r"file\.rst is cut short or damaged"):
            read_ansys(path, []).first_tree()


def test_a_header_of_the_wrong_type_is_named_as_damage(tmp_path):
    path = write_rst(tmp_path / "file.rst", NODES, BRICK, [moved(NODES)])
    words = np.fromfile(path, "<i4")
    words[104] = 0  # its flags now say that it holds floats
    words.tofile(path)
    with pytest.raises(SampleError, match=r"file\.rst is cut short or damaged"):
        read_ansys(path, [])


def write_parts(folder, ranks=(0, 1, 2), time=1.0):
    """Write a column of three bricks as one part for each. Their stress is their number."""
    for rank in ranks:
        nodes = {number + 4 * rank: (x, y, z + rank) for number, (x, y, z) in NODES.items()}
        own = moved(nodes, ENS={rank + 1: [rank + 1] * 48}, time=time)
        elements, more = {rank + 1: (185, 1, list(nodes))}, [("SIDE", 1, [1 + 4 * rank])]
        write_rst(folder / f"job{rank}.rst", nodes, elements, [own], {ALL_NODES: 16}, more)


@pytest.mark.parametrize("name", ["", "job0.rst", "job2.rst"])
def test_a_distributed_run_is_one_mesh_from_any_of_its_parts(tmp_path, name):
    write_parts(tmp_path)
    sample = simshard.read_run(tmp_path / name)
    assert np.array_equal(sample["displacement"], points_of(zone_of(sample)))
    assert sample["stress"][::4, 0].tolist() == [1, 1.5, 2.5, 3]
    assert members_of(child(child(zone_of(sample), "ZoneBC"), "SIDE")).tolist() == [1, 5, 9]


@pytest.mark.parametrize("rank", [0, 1, 2])
def test_a_part_that_is_missing_cut_or_of_another_run_is_named(tmp_path, rank):
    write_parts(tmp_path)
    part = tmp_path / f"job{rank}.rst"
    for size in (2000, 200):
        part.write_bytes(part.read_bytes()[:size])
        with pytest.raises(SampleError, match=f"{part.name} is cut short"):
            simshard.read_run(tmp_path)
    part.unlink()
    with pytest.raises(MissingFileError, match=f"{part.name} is not there"):
        simshard.read_run(tmp_path)
    write_parts(tmp_path, [rank], time=2.0)
    with pytest.raises(SampleError, match=f"{part.name}.* from another run"):
        simshard.read_run(tmp_path)


def test_a_combined_file_stands_for_its_parts_and_a_numbered_result_for_nothing(tmp_path):
    write_parts(tmp_path / "run")
    write_rst(tmp_path / "run/job.rst", NODES, BRICK, [moved(NODES)])
    assert len(simshard.read_run(tmp_path / "run")["displacement"]) == 8
    cases = [write_rst(tmp_path / f"case{n}.rst", NODES, BRICK, [moved(NODES)]) for n in (0, 1)]
    assert family(cases[0]) == []
    shutil.copy(tmp_path / "run/job1.rst", tmp_path / "renamed.rst")
    with pytest.raises(SampleError, match="one part of a distributed run"):
        simshard.read_run(tmp_path / "renamed.rst")


def test_results_with_undefined_values_pass_the_default_checks(stages, runs):
    for run in ("a", "b"):
        nodes, listed = with_middles([tuple(np.multiply(at, ord(run))) for at in CUBE])
        own = moved(nodes, ENS={1: np.arange(48) * ord(run)})
        write_rst(runs / run / "file.rst", nodes, {1: (186, 1, listed)}, [own], {20: 6})
    stages.ingest()
    assert sorted(stages.ids()) == ["a", "b"]


def test_the_missing_library_is_named_with_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ansys.mapdl.reader", None)
    with pytest.raises(UsageError, match=r"simshard\[ansys\]"):
        simshard.read_run(EXAMPLE)


def test_a_result_is_never_opened_for_writing(tmp_path):
    path = write_rst(tmp_path / "file.rst", NODES, BRICK, [moved(NODES)], packing="sparse")
    path.chmod(0o444)
    before = path.stat()
    sample = read_ansys(path, [])
    sample.first_tree()
    # Root may write whatever the file's mode is, but a descriptor's own mode tells.
    opened = [link for link in Path("/proc/self/fd").glob("*") if link.resolve() == path]
    assert not any(link.lstat().st_mode & stat.S_IWUSR for link in opened)
    assert (path.stat().st_ctime_ns, [*tmp_path.iterdir()]) == (before.st_ctime_ns, [path])


def test_reading_changes_no_setting_of_the_process():
    program = f"""
import logging, pathlib, warnings, numpy, pyvista
from simshard.sources.formats.structural.ansys import read_ansys
theme = pyvista.global_theme
theme.cmap = "magma"
state = lambda: (numpy.geterr(), [*warnings.filters], [*logging.root.handlers], theme.to_dict())
before = state()
read_ansys(pathlib.Path({str(EXAMPLE)!r}), []).first_tree()
assert state() == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)
