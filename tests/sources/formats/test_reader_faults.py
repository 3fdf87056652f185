"""Small files that other readers get wrong, each with the right result."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from meshes import read_noting
from vtk_files import cube, write

import simshard
from simshard.model.errors import SampleError

FOLDER = Path(__file__).parents[2] / "data" / "reader_faults"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
# What the error or the warning must say, for each case that has no right values.
CAUSES = {
    "vtu_piece_lacks_array/a.vtu": 'only some of the pieces in a.vtu have "q"',
    "vtu_too_many_values/a.vtu": '"U" in a.vtu has 9 values, and should have 3',
    "vtk_same_name_twice/a.vtk": "several arrays called u",
    "step_dot_rank_names/run": "a step and a rank",
    "unsupported_result_beside_npy/run": "flow.case",
}
MORE = FOLDER.with_name("more_reader_faults")
MORE_EXPECTED = json.loads((MORE / "expected.json").read_text())
MORE_CAUSES = {"tecplot_repeated_time/a.dat": "several steps in a row at t=1"}
# What is left out of a case that has its right values.
MORE_NOTES = {
    "matlab_object/a.mat": "Not carried, being neither numbers nor text",
    "netcdf_repeated_dimension/a.nc": "links",
}


@pytest.mark.parametrize("case", EXPECTED)
def test_a_case_gives_its_values_or_names_the_cause(case):
    values, allowed = EXPECTED[case]["values"], EXPECTED[case]["or"]
    if values:
        sample, notes = read_noting(FOLDER / case)
        assert not notes
        for name, expected in values.items():
            np.testing.assert_array_equal(sample[name], np.array(expected, float))
    elif allowed == "error" or case == "step_dot_rank_names/run":
        with pytest.raises(SampleError, match=CAUSES[case]):
            simshard.read_run(FOLDER / case)
    else:
        assert CAUSES[case] in read_noting(FOLDER / case)[1]


@pytest.mark.parametrize("case", MORE_EXPECTED)
def test_a_further_case_gives_its_values_or_names_the_cause(case):
    if case in MORE_CAUSES:
        with pytest.raises(SampleError, match=MORE_CAUSES[case]):
            simshard.read_run(MORE / case)
        return
    sample, notes = read_noting(MORE / case)
    assert MORE_NOTES[case] in notes if case in MORE_NOTES else not notes
    for name, expected in MORE_EXPECTED[case]["values"].items():
        np.testing.assert_array_equal(sample[name].ravel(), np.array(expected, float))


def legacy(folder, data):
    whole = (FOLDER / "vtk_same_name_twice/a.vtk").read_text()
    (folder / "a.vtk").write_text(whole[: whole.index("SCALARS")] + data)
    return folder / "a.vtk"


def test_a_legacy_file_may_have_the_exponents_of_fortran(tmp_path):
    data = "SCALARS u1-100 double\nLOOKUP_TABLE default\n1.0D+00 0.25-100 -3\n"
    assert simshard.read_run(legacy(tmp_path, data))["u1-100"].tolist() == [1, 2.5e-101, -3]
    for kind, text, values in (
        ("double", "1.5D2 2 3", [150, 2, 3]),
        ("int", "1-200 3", [1, -200, 3]),
    ):
        path = legacy(tmp_path, f"SCALARS u {kind}\nLOOKUP_TABLE default\n{text}\n")
        assert simshard.read_run(path)["u"].tolist() == values


def test_a_name_is_repeated_only_within_one_section_of_a_legacy_file(tmp_path):
    points, cells = "FIELD f 1\nu 1 3 int\n1 2 3\n", "CELL_DATA 1\nFIELD f 1\nu 1 1 int\n7\n"
    assert not read_noting(legacy(tmp_path, points + cells))[1]
    assert "several arrays called u" in read_noting(legacy(tmp_path, points + points))[1]


def test_a_legacy_file_with_too_many_values_is_not_called_cut_short(tmp_path):
    with pytest.raises(SampleError, match=r"cannot be read\. VTK says"):
        simshard.read_run(legacy(tmp_path, "SCALARS u double\nLOOKUP_TABLE default\n1 2 3 4\n"))


def test_a_name_that_cgns_cannot_hold_still_finds_its_field(stages, runs, out):
    long, unit = "pressure_averaged_over_the_last_ten_seconds", "U [m/s]"
    np.savez(runs / "a.npz", points=np.eye(2), **{long: [1.0, 2.0], unit: [3.0, 4.0]})
    np.savez(runs / "b.npz", points=np.eye(2), **{long: [1.0, 9.0], unit: [3.0, 4.0]})
    report = stages.ingest(checks={"fields": {long: {"max": 5}}})
    assert [each.run for each in report.quarantined] == ["b"]
    sample = simshard.open_dataset(out)["train"].read(0, features=[long, unit])
    assert (sample[f"VertexFields/{long}"].tolist(), sample[unit].tolist()) == ([1, 2], [3, 4])
    assert long in sample


def test_a_name_that_could_have_become_either_of_two_is_ambiguous():
    sample = simshard.Sample.from_arrays({"points": np.eye(2), "a_b": [1, 2], "a/b": [3, 4]})
    with pytest.raises(KeyError, match="could be any of"):
        sample["a/b"]


@pytest.mark.parametrize("options", [{"mode": "r"}, {"mode": "a"}, {"locking": True}])
def test_a_file_that_the_caller_has_open_is_read_and_stays_open(tmp_path, options):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["p"] = [1.0, 2.0]
    with h5py.File(tmp_path / "a.h5", **options) as file:
        dataset = file["p"]
        assert simshard.read_run(tmp_path / "a.h5")["p"].tolist() == dataset[()].tolist()


def test_files_of_one_mesh_that_are_named_like_ranks_are_times(tmp_path):
    for name in ("0000.0", "0000.1", "0001.0", "0001.1"):
        write(cube(float(name)), tmp_path / f"sol_{name}.vtu")
    sample, notes = read_noting(tmp_path)
    assert sample.times == [0, 0.1, 1, 1.1]
    assert not notes
    assert simshard.read_run(tmp_path, series="time").times == sample.times
