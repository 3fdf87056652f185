"""Numbered files, files in parts, and the account of which files are read."""

import pytest
from campaigns import cars, patch, ship_in_parts, write_stl
from meshes import read_noting, zones
from samples import assert_same, shared_data, write_runs
from vtk_files import cube, write

import simshard
from simshard.model.errors import AmbiguousError, SampleError


def test_numbered_surfaces_are_what_series_says(tmp_path):
    for number in (1, 2):
        write(patch(number, 5 * number), tmp_path / f"wing_{number}.vtu")
    with pytest.raises(AmbiguousError, match="series: parts"):
        simshard.read_run(tmp_path)
    assert simshard.read_run(tmp_path, series="time").times == [1, 2]
    parts = simshard.read_run(tmp_path, series="parts")
    assert (parts.times, list(zones(parts))) == ([0], ["Base_2_3/wing_1", "Base_2_3/wing_2"])


def test_a_step_and_a_rank_are_not_a_time(tmp_path):
    for step in (0, 1):
        for rank in (0, 1):
            write(cube(10.0 * step + rank, shift=rank), tmp_path / f"sol_{step:04}.{rank}.vtu")
    with pytest.raises(AmbiguousError, match="a step and a rank"):
        simshard.read_run(tmp_path)
    sample = simshard.read_run(tmp_path, series="ranks")
    assert (sample.times, sample["p", 1].tolist()) == ([0, 1], [10, 11])
    assert simshard.read_run(tmp_path, series="time").times == [0, 1]
    (tmp_path / "sol_0001.1.vtu").unlink()
    with pytest.raises(SampleError, match="lacks rank 1"):
        simshard.read_run(tmp_path, series="time")


def test_no_list_of_a_real_run_replaces_another():
    folder = shared_data("more_formats") / "ogs_sandwich"
    assert len(zones(read_noting(folder)[0])) == len(list(folder.glob("*.pvd"))) == 5


def test_a_file_in_parts_is_read_as_the_whole(stages, runs):
    whole = simshard.read_run(write(cube(), runs / "a.vtu"))
    ship_in_parts(runs / "a.vtu", 3)
    for name in ("a.vtu", "a.vtu.01.part"):
        assert_same(whole, simshard.read_run(runs / name))
    assert (stages.ingest().warnings, stages.ids()) == ([], ["a"])


@pytest.mark.parametrize(
    ("lost", "cause"), [(0, "cut short or something else"), (1, "part 1 of a.vtu"), (2, "a.vtu")]
)
def test_a_missing_part_is_an_error(tmp_path, lost, cause):
    ship_in_parts(write(cube(), tmp_path / "a.vtu"), 3)
    (tmp_path / f"a.vtu.{lost:02}.part").unlink()
    with pytest.raises(SampleError, match=cause):
        simshard.read_run(tmp_path)


def test_unread_files_are_listed_and_give_one_warning(stages, runs):
    cars(runs)
    (runs / "run_2/log.txt").touch()
    (runs / "summary.xlsx").touch()
    settings = {"pattern": "run_*", "series": "parts"}
    preview = stages.preview(**settings)
    assert preview.read == ["slices/xNormal_m*.vtu", "slices/xNormal_p*.vtu", "volume_*.vtu.*.part"]
    notable = ["car_*.stl", "forces_*.csv", "forces_fixed_area_*.csv", "summary.xlsx"]
    assert preview.not_read == [*notable[:3], "log.txt", notable[3]]
    (warning,) = stages.ingest(wave_size="1kB", **settings).warnings
    assert (f": {', '.join(notable)}." in warning, "formats: [stl]" in warning) == (True, True)
    assert preview.warnings == [warning]
    assert stages.preview(exclude=["*.csv", "*.stl", "*.xlsx"], **settings).warnings == []


def test_a_geometry_among_the_runs_is_still_no_sample(stages, runs):
    write_runs(runs, range(2))
    write_stl(runs / "wing.stl")
    assert [each.run for each in stages.ingest().quarantined] == ["wing"]


def test_padded_times_of_one_mesh_are_no_ranks(tmp_path):
    for tenth in range(3):
        write(cube(float(tenth)), tmp_path / f"flow_00.{tenth}.vtu")
    assert simshard.read_run(tmp_path).times == [0, 0.1, 0.2]


@pytest.mark.parametrize("name", ["alpha_{}.vtu", "mode{}.vtu", "T_{}/out.vtu"])
def test_one_mesh_does_not_prove_that_files_are_steps(tmp_path, name):
    for number in (2, 4):
        write(cube(float(number)), tmp_path / name.format(number))
    with pytest.raises(AmbiguousError, match="names do not say that they are steps"):
        simshard.read_run(tmp_path)
