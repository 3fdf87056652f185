"""LS-DYNA's d3plot: real families, and those that the tests write from the database manual."""

import json
import logging
import re
import sys
import tracemalloc
import warnings
from importlib import import_module

import numpy as np
import pytest
from d3plot import CUBE, END, Family
from meshes import (
    assert_straight_cells_are_in_cgns_order,
    elements_of,
    members_of,
    points_of,
    read_noting,
    reference,
    volumes,
    zone_of,
)
from samples import shared_data

import simshard
from simshard.model.errors import SampleError
from simshard.model.tree import children
from simshard.sources.formats.lazy_sample import QuietNote
from simshard.sources.formats.structural.dyna import read_dyna
from simshard.sources.formats.structural.dyna_family import family

BRICK = [1, 2, 3, 4, 5, 6, 7, 8, 1]
STRESSES = {"ioshl1": 1000, "ioshl2": 1000}
NAN = np.nan


def read(path):
    return read_noting(path)[0]


def regions(sample):
    found = children(zone_of(sample), "ZoneSubRegion_t")
    return {region[0]: members_of(region).tolist() for region in found}


def on_all_cells(sample, name):
    """A field's last values on the solids, the shells and the beams, or NaN where it is absent."""
    groups = [
        {own[0]: own[1] for own in node[2]} for node in children(zone_of(sample), "FlowSolution_t")
    ]
    cells = (group for group in groups if "elem_num_map" in group)
    return np.concatenate([own.get(name, NAN * own["elem_num_map"]) for own in cells])


def moving(folder, *files, name="d3plot", **options):
    """A brick that has moved by its time along each axis. Each of `files` lists its times."""
    model = Family(solids=[BRICK], **options)
    states = ([[time, model.points + time] for time in times] for times in files)
    return model.write(folder, *states, name=name)


def mixed(folder, word=4):
    """A solid, a thick shell, a beam and two shells, of which the second is deleted at the end."""
    model = Family(
        *(CUBE, [BRICK], [[*BRICK[:8], 2]], [[1, 7, 3, 0, 0, 3]]),
        *([[1, 2, 3, 4, 4], [5, 6, 7, 7, 4]], word),
        **STRESSES,
        **{"nglbv": 6, "it": 11, "iv": 1, "nv3d": 7, "nv3dt": 21, "nv1d": 6, "nv2d": 25},
        **{"ioshl4": 1000, "maxint": -10003},
    )
    model.parts = {70: b"block", 5: b"", 30: b"wing", 8: b"wing"}
    ones = np.ones((8, 3))
    states = [
        [
            *(time, [1, 2, 3 + time, 0, 0, 0], model.points + time * ones),
            *(300 + np.arange(8), np.zeros(8), ones * [4, 5, 6]),
            *(100 + np.arange(7), 200 + np.arange(21), 300 + np.arange(6), 400 + np.arange(50)),
            [1, 2, 4, 0 if time else 4, 3],
        ]
        for time in (0, 0.5)
    ]
    return model.write(folder, states)


@pytest.mark.parametrize("name", ["d3plot_solid_shell", "d3plot_beam", "d3plot_erosion"])
def test_real_families_have_the_expected_values(name):
    folder = shared_data("structural")
    expected = json.loads((folder / "expected.json").read_text())[f"{name}/d3plot"]
    sample, (block,) = read(folder / name), expected["blocks"]
    points, last = points_of(zone_of(sample)), sample.times[-1]
    assert sample.times == expected["times"]
    assert len(points) == block["n_points"]
    assert len(elements_of(zone_of(sample))) == block["n_cells"]
    assert np.allclose(np.transpose([points.min(0), points.max(0)]).ravel(), block["bounds"])
    for field in block["fields"]:
        values = sample[field["name"], last]
        assert (values.dtype, values.size) == (field["dtype"], field["size"])
        highest = field.get("max_all_nodes", field["max"])
        assert (values.min(), values.max()) == (field["min"], highest)
        assert values.sum(dtype=float) == pytest.approx(field["sum"])
    assert on_all_cells(sample, "deleted").sum() == (18 if name == "d3plot_erosion" else 0)


@pytest.mark.parametrize("word", [4, 8])
def test_each_kind_of_element_gets_its_own_values_and_nan_for_the_others(tmp_path, word):
    mixed(tmp_path, word)
    sample = read(tmp_path)
    assert (points_of(zone_of(sample)) == CUBE).all()
    assert sample["displacement", 0.5].dtype == f"f{word}"
    assert (sample["displacement", 0.5] == 0.5).all()
    assert (sample["velocity", 0.5] == [4, 5, 6]).all()
    assert (sample["temperature", 0.5] == 300 + np.arange(8)).all()
    assert (sample["node_num_map"] == 10 * np.arange(1, 9)).all()
    assert sample["total_energy", 0.5] == 3.5
    expected = {
        "elem_num_map": [100, 400, 300, 301, 200],
        "deleted": [0, 0, 0, 1, 0],
        "stress_5": [105, 205, 405, NAN, NAN],
        "stress_inner_0": [NAN, 207, 407, NAN, NAN],
        "plastic_strain": [106, 206, 406, NAN, NAN],
        "plastic_strain_outer": [NAN, 220, 420, NAN, NAN],
        "thickness": [NAN, NAN, 421, NAN, NAN],
        "bending_moment_1": [NAN, NAN, NAN, NAN, 304],
    }
    for name, values in expected.items():
        np.testing.assert_array_equal(on_all_cells(sample, name), values, name)


def test_parts_are_named_by_title_and_else_by_their_number_in_the_input(tmp_path):
    expected = {"block": [1], "part_5": [2], "wing_8": [3, 4], "wing_30": [5]}
    assert regions(read(mixed(tmp_path))) == expected


def test_a_beam_has_no_orientation_node_and_a_collapsed_shell_is_a_triangle(tmp_path):
    elements = elements_of(zone_of(read(mixed(tmp_path))))
    found = {element: nodes.tolist() for element, nodes in elements.values()}
    assert (found["BAR_2"], found["TRI_3"]) == ([1, 7], [5, 6, 7])


def test_collapsed_bricks_are_the_shapes_that_they_stand_for(tmp_path):
    patterns = {
        "12455555": ("TETRA_4", 1 / 6),
        "12445555": ("TETRA_4", 1 / 6),
        "12345555": ("PYRA_5", 1 / 3),
        "12345588": ("PENTA_6", 1 / 2),
        "12445688": ("PENTA_6", 1 / 2),
        "12345678": ("HEXA_8", 1),
    }
    model = Family(solids=[[*map(int, nodes), 1] for nodes in patterns])
    zone = zone_of(read(model.write(tmp_path, [[0, CUBE]])))
    elements, sizes = zip(*patterns.values(), strict=True)
    assert tuple(element for element, _ in elements_of(zone).values()) == elements
    assert np.allclose(volumes(zone), sizes)
    assert_straight_cells_are_in_cgns_order(zone)


def test_ten_node_tetrahedra_keep_their_midside_nodes_if_those_are_on_their_edges(tmp_path):
    points = reference("TETRA_10")
    model = Family(points, [BRICK, [1, 2, 3, 4, 4, 4, 4, 4, 1]], nel8=-2)
    model.after_numbers = [9, 10, 0, 0]
    zone = zone_of(read(model.write(tmp_path, [[0, points]])))
    assert [element for element, _ in elements_of(zone).values()] == ["TETRA_10", "TETRA_4"]
    assert_straight_cells_are_in_cgns_order(zone)
    model.after_numbers = [10, 9, 0, 0]
    with pytest.raises(SampleError, match="midside nodes"):
        read(model.write(tmp_path, [[0, points]]))


def test_other_counts_of_integration_points_are_kept_apart_and_have_a_mean(tmp_path):
    model = Family(CUBE, [BRICK], shells=[[1, 2, 3, 4, 1]], nv3d=56, nv2d=35, maxint=5, **STRESSES)
    layers = [*range(100, 121), *[0] * 6, 127, *[0] * 7]  # the fourth has failed, and is the last
    sample = read(model.write(tmp_path, [[0, CUBE, np.arange(56), layers]]))
    np.testing.assert_array_equal(on_all_cells(sample, "stress_1"), [25.5, 81])
    np.testing.assert_array_equal(on_all_cells(sample, "plastic_strain"), [30.5, 116.5])
    assert "stress_inner" not in sample
    np.testing.assert_array_equal(on_all_cells(sample, "stress_ip3_1"), [15, 115])
    np.testing.assert_array_equal(on_all_cells(sample, "plastic_strain_ip8"), [55, NAN])
    assert regions(sample) == {"steel_1_solid": [1], "steel_1_shell": [2]}


def test_rigid_shells_without_data_do_not_shift_the_others(tmp_path):
    model = Family(shells=[[1, 2, 3, 4, 1], [5, 6, 7, 8, 2]], ndim=5, nv2d=21, **STRESSES)
    model.parts, model.before_mesh = {1: b"punch", 2: b"blank"}, [1, 2, 20, 24]
    sample = read(model.write(tmp_path, [[0, CUBE, 1 + np.arange(21)]]))
    np.testing.assert_array_equal(on_all_cells(sample, "stress_0"), [NAN, 1])


def test_a_thermal_file_has_no_displacement(tmp_path):
    flux = np.arange(24).reshape(8, 3)
    sample = read(Family(solids=[BRICK], iu=0, it=2).write(tmp_path, [[1, np.arange(8), flux]]))
    assert "displacement" not in sample
    assert (sample["temperature"] == np.arange(8)).all()
    assert (sample["heat_flux"] == flux).all()


def test_layered_temperatures_and_midside_nodes_of_shells_are_named_as_left_out(tmp_path):
    model = Family(shells=[[1, 2, 3, 4, 1]], it=3, iv=1, nel48=1)
    model.after_numbers = [1, 5, 6, 7, 8]
    sample, notes = read_noting(model.write(tmp_path, [[1, CUBE, np.zeros(48), np.ones(24)]]))
    assert (sample["velocity"] == 1).all()
    assert "temperature" not in sample
    assert "node temperature, the midside nodes of shells" in notes


def test_a_file_that_holds_displacements_keeps_them(tmp_path):
    path = Family(solids=[BRICK], iu=2).write(tmp_path, [[1, np.full(24, 0.25)]])
    assert (read(path)["displacement"] == 0.25).all()


def test_sph_particles_are_points_and_their_own_values_are_named_as_left_out(tmp_path):
    model = Family(nmsph=2)
    model.before_mesh, model.after_numbers = [11, 1, *[0] * 9], [3, 1, 8, 1]
    path = model.write(tmp_path, [[0, CUBE, [1, 0.1, -1, 0.1]]])
    sample, notes = read_noting(path)
    assert regions(sample) == {"steel": [3, 8]}
    assert sample["node_deleted"].tolist() == [0] * 7 + [1]
    assert "sph radius" in str(notes)


@pytest.mark.parametrize("name", ["d3plot", "job.d3plot", "a+b (1).ptf"])
def test_a_family_of_any_name_is_one_result_in_the_order_of_its_numbers(tmp_path, name):
    count = 101 if name == "d3plot" else 2
    moving(tmp_path, *([time] for time in range(count)), name=name)
    sample = read(tmp_path)
    assert sample.times == list(range(count))
    assert (sample["displacement", count - 1] == count - 1).all()


def test_states_that_share_a_time_are_both_kept(tmp_path):
    model = Family(solids=[BRICK])
    sample = read(model.write(tmp_path, [[1, model.points + 1]], [[1, model.points + 2]]))
    assert [sample["displacement", time][0, 0] for time in sample.times] == [1, 2]


def test_states_may_follow_the_mesh_in_its_file(tmp_path):
    model = Family(solids=[BRICK])
    path = model.write(tmp_path, [[2, CUBE]])
    path.write_bytes(model.closed(model.mesh() + model.floats(0, CUBE, 1, CUBE)))
    assert read(path).times == [0, 1, 2]


def split_family(folder):
    """The mesh and two states, each in three files."""
    model = Family(np.arange(1200).reshape(-1, 3), [BRICK])
    states = [model.floats(time, model.points + time) for time in (1, 2)]
    whole = [model.closed(data) for data in (model.mesh() + model.titles(), *states)]
    files = [part for data in whole for part in (data[:2048], data[2048:4096], data[4096:])]
    for number, data in enumerate(files):
        (folder / f"d3plot{f'{number:02}' if number else ''}").write_bytes(data)
    return folder / "d3plot"


def test_keyword_lines_after_the_titles_are_no_states(tmp_path):
    model = Family(solids=[BRICK])
    path = model.write(tmp_path, [[2, CUBE]])
    keywords = model.ints(900100, 1) + b"*KEYWORD".ljust(80)
    path.write_bytes(model.closed(model.mesh() + model.titles() + keywords))
    assert read(path).times == [2]


def test_a_mesh_and_a_state_may_span_files(tmp_path):
    sample = read(split_family(tmp_path))
    assert sample.times == [1, 2]
    assert (sample["displacement", 2] == 2).all()
    (tmp_path / "d3plot08").unlink()
    with pytest.raises(SampleError, match="d3plot08 is missing"):
        read(tmp_path)


@pytest.mark.parametrize("name", ["d3plot", "d3plot01", "d3plot02"])
def test_a_file_that_is_cut_anywhere_is_named(tmp_path, name):
    model = Family(np.arange(1, 766).reshape(-1, 3), [BRICK], nglbv=2)
    path = model.write(tmp_path, *[[[time, 1, 1, model.points] for time in (0, 1, 2)]] * 2)
    whole = (tmp_path / name).read_bytes()
    marked = [found.end() for found in re.finditer(re.escape(model.floats(-999999)), whole)]
    for size in (*range(0, len(whole), 256), 50, 80, 301, 3072, *marked, len(whole) - 1):
        (tmp_path / name).write_bytes(whole[:size])
        with pytest.raises(SampleError, match=rf"^{name} is cut short"):
            read_dyna(path, [])


@pytest.mark.parametrize("names", [["d3plot"], ["d3plot02"], ["d3plot01", "d3plot02", "d3plot03"]])
def test_a_missing_file_is_named(tmp_path, names):
    moving(tmp_path, [0], [1], [2])
    for name in names:
        (tmp_path / name).unlink()
    with pytest.raises(SampleError, match=f"{names[0]} is missing"):
        read(tmp_path)


def log(path, *times, end=" N o r m a l    t e r m i n a t i o n"):
    lines = (f"   7 t {time:.4E} dt 5.00E-01 write d3plot file   04/13/26\n" for time in times)
    path.write_text("".join(lines) + end)


@pytest.mark.parametrize(("job", "name"), [("", "messag"), ("crash.", "mes0000")])
def test_the_log_shows_a_missing_last_file_and_one_left_from_an_earlier_run(tmp_path, job, name):
    path = moving(tmp_path, [0, 1 / 3], [2], name=job + "d3plot")
    for times in ([0, 1 / 3, 2, 3], [2, 3]):  # the second is of a restart
        log(tmp_path / (job + name), *times)
        with pytest.raises(SampleError, match=f"d3plot03 is missing: {job}{name} .* t=3"):
            read(tmp_path)
    log(tmp_path / (job + name), 0, 1 / 3)
    with pytest.raises(SampleError, match="d3plot02 is left from an earlier run"):
        read(tmp_path)
    assert tmp_path / (job + name) in family(path)


def test_a_log_that_agrees_or_is_cut_or_is_of_another_run_refuses_nothing(tmp_path):
    moving(tmp_path, [0, 1], [2])
    for times in ([0, 1, 2], [2], [0, 0.5, 1, 1.5], [5, 6], []):
        log(tmp_path / "messag", *times)
        assert read(tmp_path).times == [0, 1, 2]
    log(tmp_path / "messag", 0, 1, end="")
    assert read(tmp_path).times == [0, 1, 2]


def test_a_file_that_goes_back_in_time_is_refused_unless_the_log_lists_it(tmp_path):
    moving(tmp_path, [0, 2], [1])
    with pytest.raises(SampleError, match="d3plot02 is left from an earlier run"):
        read(tmp_path)
    log(tmp_path / "messag", 0, 2, 1)
    assert len(read(tmp_path).times) == 3


def test_what_the_solver_writes_unasked_is_noted_without_a_warning(tmp_path):
    notes = []
    read_dyna(mixed(tmp_path), notes)
    assert [type(note) for note in notes if "shell internal energy" in note] == [QuietNote]
    assert [type(note) for note in notes if "mass scaling" in note] == [str]


def test_airbag_particles_do_not_shift_the_states(tmp_path):
    model = Family(solids=[BRICK], npefg=1)
    names = [ord(letter) for name in "abcdefg" for letter in name.ljust(8)]
    model.before_mesh, model.after_numbers = [4, 2, 3, 1, *[2] * 7, *names], [1, 3, 1, 1]
    path = model.write(tmp_path, [[time, model.points + time, np.ones(7)] for time in (0, 1)])
    assert (read(path)["displacement", 1] == 1).all()


def test_a_file_of_another_model_is_refused(tmp_path):
    path, other = moving(tmp_path, [0], [1]), Family(CUBE[:5])
    (tmp_path / "d3plot02").write_bytes(other.closed(other.floats(1, other.points)))
    with pytest.raises(SampleError, match="d3plot02 does not hold whole states"):
        read(path)


@pytest.mark.parametrize(
    ("control", "cause"),
    [
        ({"type": -1}, "BINARY_COMP"),
        ({"type": 1001}, "numbers of 8 bytes"),
        ({"nmmat": 76893465}, "FEMZIP"),
        ({"ndim": 7}, "road"),
        ({"ndim": 8}, "DCOMP"),
        ({"ncfdv1": 67108864}, "fluid"),
        ({"npefg": 10000000}, "discrete element"),
        ({"extra": 64, "quadr": 1}, "quadratic"),
        ({"extra": 64, "penout": 1}, "PENOUT"),
        ({"nv3d": 64, **STRESSES}, "more output for solids"),
        ({"nel4": 1, "nv2d": 18, **STRESSES}, "less output for shells"),
        ({"numnp": 2**30, "narbs": 0}, "cut short"),
    ],
)
def test_output_that_would_be_misread_is_refused(tmp_path, control, cause):
    with pytest.raises(SampleError, match=f"d3plot .*{cause}"):
        read(moving(tmp_path, [0], **control))


def test_a_damaged_count_of_names_is_refused_at_once(tmp_path):
    model = Family(solids=[BRICK], npefg=1)
    model.before_mesh = [10**9, 10**9, 1, 1]
    with pytest.raises(SampleError, match="d3plot "):
        read(model.write(tmp_path, [[0, CUBE]]))


def test_an_element_with_a_node_that_is_not_there_names_the_file(tmp_path):
    with pytest.raises(SampleError, match="d3plot is damaged: its cells name points"):
        read(Family(shells=[[1, 2, 3, 9, 1]]).write(tmp_path, [[0, CUBE]]))


def test_an_adaptive_run_is_refused_and_not_cut_at_its_first_mesh(tmp_path):
    moving(tmp_path, [0])
    moving(tmp_path, [1], name="d3plotaa")
    with pytest.raises(SampleError, match=r"adaptive run.*d3plotaa"):
        read(tmp_path)


def test_other_databases_are_named_and_not_taken_for_times(tmp_path):
    moving(tmp_path, [50], name="d3eigv", type=11)
    with pytest.raises(SampleError, match="d3eigv is LS-DYNA"):
        read(tmp_path)
    moving(tmp_path, [0, 1])
    sample, notes = read_noting(tmp_path)
    assert sample.times == [0, 1]
    assert "d3eigv is passed over" in str(notes)


@pytest.mark.parametrize("single_file", [True, False])
def test_what_lasso_writes_is_read(tmp_path, single_file):
    plot, times = import_module("lasso.dyna").D3plot(), np.arange(3.0)
    plot.arrays |= {
        "node_coordinates": np.array(CUBE, float),
        "element_solid_node_indexes": np.arange(8)[None],
        "element_solid_part_indexes": np.array([0]),
        "part_ids": np.array([7]),
        "timesteps": times,
        "node_displacement": CUBE + times[:, None, None],
    }
    plot.write_d3plot(str(tmp_path / "d3plot"), single_file=single_file)
    sample = read(tmp_path)
    assert regions(sample) == {"part_7": [1]}
    assert (sample["displacement", 2] == 2).all()


@pytest.mark.parametrize("single_file", [True, False])
def test_memory_follows_one_state(tmp_path, single_file):
    # Large enough that what other threads and the small objects of lasso take does not count.
    model = Family(np.ones((50_000, 3)), [BRICK])
    path = model.write(tmp_path, [[time, model.points] for time in range(100)])
    states = (tmp_path / "d3plot01").read_bytes()
    if single_file:
        path.write_bytes(model.closed(model.mesh() + states[: states.rindex(model.floats(END))]))
        (tmp_path / "d3plot01").unlink()
    read_dyna(path, [])  # for the imports
    tracemalloc.start()
    try:
        for time, step in read_dyna(path, []).steps.items():
            step(time)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(states) / 5


def test_lasso_leaves_logging_and_warnings_alone_and_says_nothing(tmp_path, monkeypatch, capfd):
    for name in [name for name in sys.modules if name.split(".")[0] == "lasso"]:
        monkeypatch.delitem(sys.modules, name)
    # lasso logs a warning about a word after a shell's layers.
    model = Family(shells=[[1, 2, 3, 4, 1]], nv2d=22, **STRESSES)
    path, filters = model.write(tmp_path, [[0, CUBE, np.ones(22)]]), list(warnings.filters)
    with monkeypatch.context() as patch:
        patch.setattr(logging.root, "handlers", [])
        read_dyna(path, []).first_tree()
        assert logging.root.handlers == logging.getLogger("lasso.dyna.d3plot").filters == []
    assert warnings.filters == filters
    assert capfd.readouterr() == ("", "")


def test_runs_with_deleted_elements_pass_the_checks_and_name_their_components(stages):
    for run in ("a", "b"):
        (stages.runs / run).mkdir(parents=True)
    mixed(stages.runs / "a")
    mixed(stages.runs / "b", 8)
    stages.ingest()
    assert stages.ids() == ["a", "b"]
    schema = simshard.open_dataset(stages.out).schema
    assert " ".join(schema["CellCenterFields/stress"].components) == "xx yy zz xy yz xz"
