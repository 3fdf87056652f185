"""What a number in a name or a repeated time means is stated, declared or refused."""

import json

import numpy as np
import pytest
from meshes import read_noting, zones
from vtk_files import cube, listing, write

import simshard
from simshard.cli.init.loose_steps import check_are_runs
from simshard.model.errors import AmbiguousError
from simshard.sources.results.gather import find_results
from simshard.sources.runs import list_runs

EPOCH = 1_700_000_000


def write_files(folder, names, times=None):
    """Write files of one mesh, whose `p` counts them."""
    for index, name in enumerate(names.split()):
        stated = {"TimeValue": [float(times[index])]} if times else {}
        write(cube(float(index), **stated), folder / f"{name}.vtu")
    return folder


def write_list(path, entries):
    items = "".join(f'<DataSet timestep="{time}" file="{name}.vtu"/>' for name, time in entries)
    return listing(path, "Collection", items)


def history(sample):
    return {time: sample["p", time].item() for time in sample.times}


def choices(path, **settings):
    with pytest.raises(AmbiguousError) as refused:
        simshard.read_run(path, **settings)
    return [choice.settings for choice in refused.value.choices]


def answers(path):
    """Return what each choice of a run's question makes of it."""
    return [read_noting(path, **settings)[0] for settings in choices(path)]


@pytest.mark.parametrize(
    ("names", "times"),
    [
        ("flow_0001 flow_0002", [1, 2]),
        ("out-3 out-10", [3, 10]),
        ("step9 step12", [9, 12]),
        ("duct_7_5 duct_7_10", [5, 10]),
        ("volume_7_100 volume_7_200", [100, 200]),
        ("flow2d_1 flow2d_2", [1, 2]),
        ("100/p 200/p", [100, 200]),
        ("t0p25 t0p5 t1", [0.25, 0.5, 1]),
        ("t-0.5 t0 t1e1", [-0.5, 0, 10]),
        ("t_0.5_step_10 t_1.5_step_30", [0.5, 1.5]),
    ],
)
def test_names_that_say_time_or_plain_output_need_no_key(tmp_path, names, times):
    sample = simshard.read_run(write_files(tmp_path / "duct_7", names))
    assert history(sample) == {time: index for index, time in enumerate(times)}


@pytest.mark.parametrize(
    ("names", "stated"),
    [
        (" ".join(f"alpha_{angle}" for angle in range(20)), None),
        ("mode_0001 mode_0002", None),
        ("mode_0001 mode_0002", [0, 0]),
        ("alpha_4 alpha_8", [500, 500]),
        ("alpha_-4 alpha_4", None),
        ("alpha4.0 alpha4.5", None),
        ("outlet_1 outlet_2", None),
        ("flow_4deg flow_8deg", None),
        ("alpha_4_step_100 alpha_8_step_200", None),
    ],
)
def test_other_names_are_refused_and_each_choice_settles_it(tmp_path, names, stated):
    steps, parts = answers(write_files(tmp_path / "a", names, stated))
    assert list(history(steps).values()) == list(range(len(names.split())))
    assert (len(parts.times), len(zones(parts))) == (1, len(names.split()))


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("alpha_{}", None),
        ("alpha_{}/flow", None),
        ("alpha_{0}/flow_1 alpha_{0}/flow_2", [1, 2, 1, 2]),
        ("alpha_{0}/flow_1 alpha_{0}/flow_2", [1, 2, 1.5, 2.5]),
    ],
)
def test_the_question_offers_the_pattern_that_makes_each_a_run(stages, runs, name, times):
    write_files(runs / "wing", f"{name.format(4)} {name.format(8)}", times)
    (result,) = find_results([runs / "wing"], "wing", stages.config())
    with pytest.raises(AmbiguousError) as refused:
        result.read([])
    stages.ingest(**refused.value.choices[-1].settings)
    assert stages.ids() == ["wing/alpha_4", "wing/alpha_8"]


def test_an_answer_concerns_only_the_files_in_question(tmp_path):
    write_files(tmp_path, "flow_1 flow_2 rotor_1 rotor_2")
    _, parts = answers(tmp_path)
    assert (parts.times, len(zones(parts))) == ([1, 2], 3)


@pytest.mark.parametrize(
    ("names", "times"),
    [
        ("t0_25 t0_5", [0.25, 0.5]),
        ("flow_0_25 flow_0_75 flow_1_25", [0.25, 0.75, 1.25]),
        ("t0_25 t1", [0.25, 1]),
        ("0_25 0_50", [0.25, 0.5]),
        ("flow1.25 flow1.5", [1.25, 1.5]),
    ],
)
def test_the_digits_of_a_fraction_are_never_a_whole_time(tmp_path, names, times):
    folder = write_files(tmp_path / "run_0", names)
    again = choices(folder, series="time")[0]
    assert simshard.read_run(folder, **again).times == times
    assert history(answers(folder)[0]) == {time: index for index, time in enumerate(times)}


def test_ranks_are_joined_where_series_says_so(tmp_path):
    for step, rank in np.ndindex(2, 2):
        write(cube(10.0 * step + rank, shift=rank), tmp_path / f"flow_{step}_{rank}.vtu")
    assert {"series": "ranks"} in choices(tmp_path)
    assert simshard.read_run(tmp_path, series="ranks")["p", 1].tolist() == [10, 11]


def test_numbered_arrays_follow_the_rule_but_for_components(tmp_path):
    for folder, stem, numbers in (
        ("a", "step", (0, 1)),
        ("b", "alpha", (4, 8)),
        ("c", "u", (0, 1)),
        ("d", "u", ("0001", "0002")),
    ):
        (tmp_path / folder).mkdir()
        for number in numbers:
            np.save(tmp_path / folder / f"{stem}_{number}", np.full(5, int(number)))
    assert simshard.read_run(tmp_path / "a").times == [0, 1]
    assert [sample.times for sample in answers(tmp_path / "b")] == [[4, 8], [0]]
    assert simshard.read_run(tmp_path / "c")["u_1"].tolist() == [1] * 5
    assert [sample.times for sample in answers(tmp_path / "d")] == [[1, 2], [0]]


@pytest.mark.parametrize("source", ["", "a.pvd", "a.vtu.series"])
@pytest.mark.parametrize("times", [[1, 2, 2, 3], [1, 1, 2, 2]])
def test_steps_whose_times_collide_are_dropped_only_on_request(tmp_path, source, times):
    names = "flow_0 flow_1 flow_2 flow_3"
    write_files(tmp_path, names, None if source else times)
    entries = list(zip(names.split(), times, strict=True))
    if source == "a.pvd":
        write_list(tmp_path / source, entries)
    elif source:
        files = [{"name": f"{name}.vtu", "time": time} for name, time in entries]
        (tmp_path / source).write_text(json.dumps({"files": files}))
    kept, restarted = answers(tmp_path / source)
    assert history(kept) == {0: 0, 1: 1, 2: 2, 3: 3}
    assert history(restarted) == {time: index for index, time in enumerate(times)}


def test_a_time_that_goes_back_shows_a_restart_but_not_among_angles(tmp_path):
    sample, warned = read_noting(write_files(tmp_path / "a", "out_0 out_1 out_2", [1, 2, 1]))
    assert (history(sample), "several steps at t=1" in warned) == ({1: 2, 2: 1}, True)
    assert choices(write_files(tmp_path / "b", "alpha_0 alpha_4 alpha_8", [500, 300, 500]))


def test_the_pieces_in_a_list_are_no_collision(tmp_path):
    for index in range(4):
        write(cube(float(index), shift=index % 2), tmp_path / f"flow_{index}.vtu")
    path = write_list(tmp_path / "a.pvd", [(f"flow_{index}", index // 2) for index in range(4)])
    sample = simshard.read_run(path)
    assert (sample.times, len(zones(sample))) == ([0, 1], 2)


def test_the_steps_of_a_moving_mesh_are_not_taken_for_pieces(tmp_path):
    for index in range(4):
        write(cube(float(index), shift=index), tmp_path / f"flow_{index}.vtu")
    path = write_list(tmp_path / "a.pvd", [(f"flow_{index}", index // 2) for index in range(4)])
    shapes = [(len(sample.times), len(zones(sample))) for sample in answers(path)]
    assert shapes == [(2, 2), (4, 1), (2, 1)]


def test_results_are_joined_by_number_unless_one_may_count_only_its_own_files(tmp_path):
    write_files(tmp_path / "a", "volume_0 volume_4 surface_0 surface_2 surface_4 surface_6")
    assert simshard.read_run(tmp_path / "a").times == [0, 2, 4, 6]
    write_files(tmp_path / "b", "volume_0 volume_1 surface_0 surface_1 surface_2")
    assert [sample.times for sample in answers(tmp_path / "b")] == [[0, 1, 2]]


def test_each_answer_about_a_restart_in_another_folder_settles_it(tmp_path):
    write_files(tmp_path, "try1/flow_1 try1/flow_2 try2/flow_2 try2/flow_3", [1, 2, 2, 3])
    assert [len(sample.times) for sample in answers(tmp_path)] == [4, 3, 3]


def test_a_counted_step_is_not_joined_to_the_time_of_its_number(tmp_path):
    write_files(tmp_path, "volume_0 volume_1 volume_2", [0, 0.5, 1])
    write_files(tmp_path, "surface_0 surface_1 surface_2")
    paired, _ = answers(tmp_path)
    values = [paired["surface/CellCenterFields/p", time].item() for time in paired.times]
    assert (paired.times, values) == ([0, 0.5, 1], [0, 1, 2])


def test_a_lone_step_stays_at_its_time_and_a_geometry_is_at_all(tmp_path):
    write_files(tmp_path, "flow_t0 flow_t0.5 flow_t1 wall_t0.5 hull_3")
    np.savez(tmp_path / "start.npz", time=[0.0], points=np.eye(3), q=np.ones((1, 3)))
    sample = simshard.read_run(tmp_path)
    names = [sorted(path.split("/")[1] for path in zones(sample, time)) for time in sample.times]
    assert names == [["flow_t", "hull", "start"], ["flow_t", "hull", "wall_t"], ["flow_t", "hull"]]


def test_a_lone_file_of_plain_output_is_asked_about(tmp_path):
    write_files(tmp_path, "flow_1 flow_2 surface_2")
    assert choices(tmp_path, series="time")
    assert [len(zones(sample, 1)) for sample in answers(tmp_path)] == [1, 2]


def test_parts_keep_their_steps_and_tiles_get_none(tmp_path):
    rotors = write_files(tmp_path / "a", "rotor1_0001 rotor1_0002 rotor2_0001 rotor2_0002")
    tiles = write_files(tmp_path / "b", "tile_1_1 tile_1_2 tile_2_1 tile_2_2")
    samples = [simshard.read_run(folder, series="parts") for folder in (rotors, tiles)]
    assert [(sample.times, len(zones(sample))) for sample in samples] == [([1, 2], 2), ([0], 4)]


def test_large_times_that_differ_are_not_taken_for_rounding(tmp_path):
    hours = EPOCH + 3600 * np.arange(1, 3)
    write_files(tmp_path, "volume_0 volume_1", list(hours))
    write_files(tmp_path, "surface_0 surface_1", list(hours + 30))
    assert read_noting(tmp_path)[0].times == sorted([*hours, *(hours + 30)])


@pytest.mark.parametrize("has_lists", [False, True])
def test_the_folders_of_foam_to_vtk_are_the_steps_of_one_run(tmp_path, has_lists):
    folder, names = tmp_path / "job/VTK", ("internal", "boundary/wall1", "boundary/wall2")
    for index, time in ((0, 0), (50, 0.25), (100, 0.5)):
        items = ""
        for name in names:
            write(cube(float(index), TimeValue=[float(time)]), folder / f"case_{index}/{name}.vtu")
            items += f'<DataSet name="{name.split("/")[-1]}" file="case_{index}/{name}.vtu"/>'
        if has_lists:
            listing(folder / f"case_{index}.vtm", "vtkMultiBlockDataSet", items)
    sample = simshard.read_run(tmp_path / "job")
    assert (sample.run, sample.times, len(zones(sample))) == ("job", [0, 0.25, 0.5], 3)
    assert sample["internal/CellCenterFields/p", 0.5] == 100


def test_the_series_file_of_legacy_foam_to_vtk_finds_its_steps(tmp_path):
    write(cube(), tmp_path / "job_100.vtk")
    (tmp_path / "job.vtk.series").write_text('{"files": [{"name": "_100", "time": 0.5}]}')
    assert simshard.read_run(tmp_path).times == [0.5]


@pytest.mark.parametrize("names", ["flow_0001 flow_0002", "t0.5 t1.5", "step_1/f step_2/f"])
def test_loose_steps_are_runs_for_an_ingest_and_a_question_for_init(stages, runs, names):
    write_files(runs, names)
    entries = list_runs(stages.config(), stages.out)
    assert [entry.problem for entry in entries] == [None, None]
    with pytest.raises(AmbiguousError, match="named like the time steps of one") as refused:
        check_are_runs(entries, stages.config())
    configs = (stages.config(**choice.settings) for choice in refused.value.choices)
    assert [len(list_runs(config, stages.out)) for config in configs] == [1, 2]


def test_numbered_output_with_parameters_is_no_question(stages, runs):
    write_files(runs, "result_1 result_2")
    config = stages.config(parameters={"run_name": "result_{n}"})
    check_are_runs(list_runs(config, stages.out), config)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a_{}_p0", "a_{}_p0"),
        ("a_{}", "a_fine_{}"),
        ("Re1_a_{}", "Re2_a_{}"),
        ("x_{}", "a_{}"),
        ("out_{}/f", "out_{}/f"),
    ],
)
def test_the_steps_of_an_earlier_run_become_no_runs(stages, runs, old, new):
    write_files(runs, " ".join(map(old.format, range(4))))
    write_files(runs, " ".join(map(new.format, range(2))))
    write_list(runs / "a.pvd", [(new.format(step), step) for step in range(2)])
    report = stages.ingest(checks={"max_failed_share": 1})
    said = [*report.warnings, *(entry.run for entry in report.quarantined)]
    assert (stages.ids(), sum(old.format(3).removesuffix("/f") in text for text in said)) == (
        ["a"],
        1,
    )


def test_a_run_that_was_stored_as_steps_stays_stored_when_it_is_refused(stages, runs, out):
    write_files(runs / "a", "alpha_4 alpha_8")
    write_files(runs / "b", "flow_4 flow_8")
    stages.ingest(series="time")
    stages.ingest()
    assert simshard.open_dataset(out)["train"][0].times == [4, 8]


def test_a_run_that_its_recipe_leaves_ambiguous_is_repaired_with_the_answer(stages, runs, out):
    write_files(runs / "a", "alpha_4 alpha_8")
    # A recipe without `series`, as an earlier release recorded for these files.
    write_files(runs / "b", "flow_4 flow_8")
    stages.ingest(pattern="b")
    (tar,) = out.rglob("*.tar")
    stored = tar.read_bytes()
    tar.unlink()
    for step in (4, 8):
        (runs / f"b/flow_{step}.vtu").rename(runs / f"b/alpha_{step}.vtu")
    assert "series: time" in stages.repair().lost[0].reason
    assert (stages.repair(series="time").ok, tar.read_bytes()) == (True, stored)


@pytest.mark.parametrize("names", ["mass_flow_1 mass_flow_2", "time_step_0.1 time_step_0.2"])
def test_a_quantity_whose_name_ends_like_a_step_is_asked_about(tmp_path, names):
    assert {"series": "time"} in choices(write_files(tmp_path / "a", names))


def test_times_in_two_units_are_not_two_zones(tmp_path):
    assert simshard.read_run(write_files(tmp_path / "a", "t_250ms t_500ms")).times == [250, 500]
    with pytest.raises(simshard.SampleError, match="in different units"):
        simshard.read_run(write_files(tmp_path / "b", "t_500ms t_1s"))
