"""The parameters of OpenFOAM cases, and the `problem`, that `simshard init` proposes."""

import math
import re

import campaigns
import numpy as np
import pytest
from samples import write_run, write_runs
from vtk_files import cube, write

import simshard
from simshard.cli.init.case_entries import differing_entries
from simshard.cli.init.interview import Interview
from simshard.config.loader import load_config
from simshard.model.errors import SampleError
from simshard.sources.entries import Entry
from simshard.sources.formats.openfoam.setup import entry_values
from simshard.sources.parameters.per_run import from_case

HEADER = "FoamFile { format ascii; class dictionary; }\n"
REGIONS = """regions (
    boxToCell {{ box (0 0 -1) (0.1461 {} 1); fieldValues ( volScalarFieldValue alpha.water 1 ); }}
    boxToCell {{ box (1 0 -1) (2 {} 1); }} );"""


def proposed(runs, texts):
    """The parameters, by name, of cases that each have one of these dictionaries."""
    cases = [Entry(f"case_{number}", runs / f"case_{number}") for number in range(len(texts))]
    for case, text in zip(cases, texts, strict=True):
        (case.path / "system").mkdir(parents=True)
        (case.path / "system/someDict").write_text(HEADER + text)
    entries = differing_entries(cases, [], Interview(runs, lambda _: None, {}, {}))
    rows = [from_case(entries, case)[1] for case in cases]
    return {name: [float(row[name]) for row in rows] for name in rows[0]}


def vertices(points):
    return f"vertices ({' '.join(f'({x:.6g} {y:.6g} 0)' for x, y in points)});"


@pytest.mark.parametrize("heights", [[0.3, 0.4], [0.3, 0.4, 0.7], [0.3, 0.4, 0.7, 0.1, 0.2, 0.9]])
def test_vertices_that_follow_one_height_are_one_parameter(heights, runs):
    texts = [vertices((n, height * n + n / 7) for n in range(24)) for height in heights]
    (values,) = proposed(runs, texts).values()
    assert values == pytest.approx([height + 1 / 7 for height in heights], abs=1e-5)


def test_vertices_that_turn_by_one_angle_are_one_parameter(runs):
    texts = [
        vertices((n * math.cos(angle), n * math.sin(angle)) for n in range(24))
        for angle in (0.1, 0.9, 0.3, 0.4, 1.2)
    ]
    assert list(proposed(runs, texts)) == ["vertices_1_x"]


def test_two_lengths_that_vary_apart_are_two_parameters(runs):
    sizes = [(1, 5), (2, 5), (1, 7), (2, 7)]
    texts = [vertices((w * n, h * n + w) for n in range(12)) for w, h in sizes]
    texts = [text.replace("(0 1 0)", "(0 0 0)").replace("(0 2 0)", "(0 0 0)") for text in texts]
    assert proposed(runs, texts) == {"vertices_1_x": [1, 2, 1, 2], "vertices_1_y": [6, 7, 8, 9]}


def test_a_height_inside_a_list_of_regions_is_found(runs):
    found = proposed(runs, [REGIONS.format(0.2, 5), REGIONS.format(0.3, 4)])
    assert list(found.values()) == [[0.2, 0.3], [5, 4]]
    assert next(iter(found)) == "box_1_y"


def test_a_value_that_is_set_once_and_used_in_lists_is_one_parameter(runs):
    texts = [f"H {height}; {REGIONS.format('$H', '$H')}" for height in (0.2, 0.3)]
    assert proposed(runs, texts) == {"H": [0.2, 0.3]}


def test_a_path_leads_into_lists(runs):
    text = REGIONS.format(0.2, 5) + 'p 2((0 1) (#calc "1+1" 3)); q (a { #if $X\nv 1;\n#endif\n});'
    (runs / "dict").write_text(text)
    paths = ["regions/boxToCell/box/1/1", "regions/0/box/1", "regions/1/box/1/1", "p/1/1"]
    assert entry_values(runs, "dict", paths) == [["0.2"], ["0.1461", "0.2", "1"], ["5"], ["3"]]
    for path, words in (("p/2", "no entry"), ("p/1/0", "not a plain"), ("q/a/v", "depends on")):
        with pytest.raises(SampleError, match=words):
            entry_values(runs, "dict", [path])


def problem(tmp_path):
    return load_config(tmp_path / "simshard.yaml").problem.model_dump()


def test_parameters_that_vary_are_inputs_and_results_are_outputs(init, runs, tmp_path):
    for number in (1, 2):
        velocity = np.full((16, 2), number / 2)
        write_run(runs / f"run_{number}", "result", number, U=velocity, mask=np.ones(16))
        (runs / f"run_{number}/forces.csv").write_text(f"Fx,Fy\n{number},0\n")
    (tmp_path / "plan.csv").write_text("run,U,rho,wing,Cd\nrun_1,1,1.2,a,0.1\nrun_2,2,1.2,b,0.3\n")
    assert init()[1].added == 2
    outputs = ["pressure", "VertexFields/U", "Cd", "Fx", "Fy"]
    found = problem(tmp_path)
    assert (found["inputs"], sorted(found["outputs"])) == (["Global/U"], sorted(outputs))
    assert "default" in simshard.open_dataset(tmp_path / "dataset").problem_definitions


@pytest.mark.parametrize("campaign", [campaigns.arrays, campaigns.weather])
def test_without_parameters_that_vary_the_examples_work(campaign, init, runs, tmp_path):
    campaign(runs)
    _, report = init(lambda text: re.sub(r"(?m)^# (problem:|schema:)", r"\1", text))
    assert (report.added > 1, report.quarantined) == (True, [])
    assert problem(tmp_path)["inputs"]


def test_the_proposal_takes_the_values_that_come_later(init, stages, runs, tmp_path):
    write_runs(runs, [1, 2])
    (table := tmp_path / "plan.csv").write_text("run,aoa,seed,Cd\nrun_1,0,7,\nrun_2,4,8,\n")
    init()
    assert problem(tmp_path)["inputs"] == ["aoa"]
    table.write_text("run,aoa,seed,Cd\nrun_1,0,7,0.1\nrun_2,2.5,8,0.2\n")
    stages.ingest(**load_config(tmp_path / "simshard.yaml").model_dump(exclude_unset=True))
    sample = simshard.open_dataset(tmp_path / "dataset")["train"][1]
    assert (sample["aoa"], sample["Cd"]) == (2.5, 0.2)


def test_init_over_a_dataset_keeps_its_problem_and_units(init, runs, tmp_path):
    write_runs(runs, [1, 2])
    (tmp_path / "plan.csv").write_text("run,mach\nrun_1,0.1\nrun_2,0.2\n")
    init(lambda text: text + "schema: {pressure: {units: Pa}}\n")
    init()
    dataset = simshard.open_dataset(tmp_path / "dataset")
    assert dataset.schema["pressure"].units == "Pa"
    assert "default" in dataset.problem_definitions


def test_one_whole_number_after_a_quantitys_name_is_a_parameter(init, runs, tmp_path):
    for angle in (0, 4):
        write_run(runs, f"aoa{angle}", angle)
    init()
    assert problem(tmp_path)["inputs"] == ["aoa"]


def test_a_folder_of_foamtovtks_steps_is_not_a_folder_of_runs(init, runs):
    for step in (0, 100):
        write(cube(float(step)), runs / f"case_{step}/internal.vtu")
    (runs / "case.vtm.series").write_text("{}")
    with pytest.raises(simshard.UsageError, match="holds the steps of one run"):
        init()


def test_tables_that_add_to_each_other_are_all_used(init, runs, tmp_path):
    write_runs(runs, [1, 2])
    (tmp_path / "plan.csv").write_text("run,mach\nrun_1,0.1\nrun_2,0.2\n")
    (tmp_path / "results.csv").write_text("case,torque\nrun_1,5\nrun_2,6\n")
    init()
    assert problem(tmp_path) == {"inputs": ["mach"], "outputs": ["pressure", "torque"]}


@pytest.mark.parametrize("jobs", [["job"], ["coarse/job_1", "coarse/job_2"]])
def test_the_steps_that_foamtovtk_writes_are_not_runs(jobs, init, runs, tmp_path):
    for number, job in enumerate(jobs, 1):
        for step in (0, 100):
            folder = runs / job / f"VTK/case_{step}"
            write(cube(float(number + step)), folder / "internal.vtu")
            write(campaigns.patch(number + step), folder / "boundary/inlet.vtu")
    init()
    samples = simshard.open_dataset(tmp_path / "dataset")["train"]
    assert {sample.run: sample.times for sample in samples} == {job: [0, 100] for job in jobs}
