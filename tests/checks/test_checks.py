"""What gets a run quarantined, and what the reason says."""

import shutil

import numpy as np
import pytest
from samples import arrays, sample, square, tree_of, write_run, write_runs

from simshard.checks.samples import check_samples
from simshard.checks.summary import summarise
from simshard.codec.blocks import Spool
from simshard.codec.flatten import flatten
from simshard.config.settings import Checks, Encoding
from simshard.model.errors import SampleError
from simshard.model.sample import Sample
from simshard.model.tree import as_characters, child, data_array, walk
from simshard.writing.parts import prepare


def reason(checked, split="train", **checks):
    flat = flatten(checked.data)
    row = prepare(Sample(checked.data, "run"), flat, Encoding(), Spool())[1] | {"split": split}
    summary = summarise(checked.data, flat, row["features"], [], flat.times)
    return check_samples(Checks.model_validate(checks), [(row, summary)]).get("run")


def node(of, name, time=0.0):
    return next(found for _, found in walk(of.data[time]) if found[0] == name)


def with_values(*changes):
    pressure = arrays(0, steps=4)["pressure"]
    for step, index, value in changes:
        pressure[step, index] = value
    return sample(0, steps=4, pressure=pressure)


def test_a_sound_sample_passes():
    sound = sample(0, steps=3, mach=0.8, wing="naca", U=np.ones((16, 2)), volume=np.ones(18))
    assert reason(sound, required=["U_*", "mach"], end_time=0.5) is None


def test_nan_is_counted_and_located_and_the_remedy_works():
    bad = with_values((3, 2, np.nan), (3, 9, np.nan), (1, 7, np.nan))
    assert reason(bad) == (
        'field "pressure" has 3 NaN values (first at t=0.25, index 7). Fix the run and ingest '
        "again, or allow it with checks.fields.pressure.allow_nan."
    )
    assert reason(bad, fields={"pressure": {"allow_inf": True}})
    assert reason(bad, fields={"pressure": {"allow_nan": True}}) is None


def test_infinity_is_its_own_check():
    bad = with_values((2, 5, -np.inf))
    assert "1 infinite value (first at t=0.5, index 5)" in reason(bad)
    assert reason(bad, fields={"*": {"allow_nan": True}})
    assert reason(bad, fields={"*": {"allow_inf": True}}) is None


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"mach": np.nan}, "mach"),
        ({"points": square(4)[0] * [1, np.nan]}, "CoordinateY"),
        ({"mode": np.full(16, complex(1, np.nan))}, "mode"),
    ],
)
def test_nan_is_found_in_scalars_coordinates_and_complex_fields(changes, name):
    assert f'field "{name}" has' in reason(sample(0, **changes))


def test_ranges_include_their_ends_in_the_fields_own_precision():
    checked = sample(0, alpha=np.linspace(0, 0.1, 16, dtype=np.float32))
    assert reason(checked, fields={"alpha": {"min": 0, "max": 0.1}}) is None
    assert "goes up to 0.100000001, above 0.09" in reason(checked, fields={"alpha": {"max": 0.095}})
    assert "goes down to 0, below 1" in reason(checked, fields={"VertexFields/alpha": {"min": 1}})
    assert reason(checked, fields={"alpha": {"max": 1}, "al*": {"max": 0.05}})


def test_a_range_still_holds_where_nan_is_allowed():
    rule = {"pressure": {"allow_nan": True, "max": 50}}
    assert "goes up to 99" in reason(with_values((0, 0, np.nan), (1, 1, 99)), fields=rule)


def test_a_field_must_fit_the_mesh_at_every_time():
    bad = sample(0, steps=3)
    node(bad, "pressure", 0.25)[1] = np.zeros(15)
    assert "has 15 values at t=0.25, but the mesh has 16 points" in reason(bad)
    assert reason(bad, fields={"pressure": {"allow_any_size": True}}) is None

    on_cells = sample(0, volume=np.ones(18))
    node(on_cells, "volume")[1] = np.ones(16)
    assert "has 16 values at t=0, but the mesh has 18 cells" in reason(on_cells)


@pytest.mark.parametrize(
    ("extra", "size"),
    [
        (["Rind", np.array([1, 1, 2, 0]), [], "Rind_t"], 30),
        (["PointList", np.array([[1, 1, 2], [1, 2, 2]]), [], "IndexArray_t"], 3),
        (["PointRange", np.array([[1, 2], [2, 3]]), [], "IndexRange_t"], 4),
        (["GridLocation", as_characters("CellCenter"), [], "GridLocation_t"], 6),
    ],
)
def test_a_structured_solution_is_measured_by_its_own_extent(extra, size):
    checked = sample(0, triangles=None)
    zone = node(checked, "Zone")
    zone[1] = np.array([[4, 3, 0], [3, 2, 0]])
    for wrong in (0, 1):
        zone[2] = [["S", None, [extra, data_array("q", np.ones(size + wrong))], "FlowSolution_t"]]
        assert bool(reason(checked)) == bool(wrong)


@pytest.mark.parametrize(("index", "named"), [(16, "points 1 to 17"), (-1, "points 0 to 16")])
def test_connectivity_must_name_points_that_exist(index, named):
    triangles = square(4)[1]
    triangles[5, 1] = index
    assert f"{named}, but they go from 1 to 16" in reason(sample(0, triangles=triangles))


def test_connectivity_must_be_as_long_as_its_elements_need():
    bad = sample(0)
    node(bad, "ElementConnectivity")[1] = bad["ElementConnectivity"][:-1]
    assert "53 values at t=0, but the mesh has 18 elements of 3 points" in reason(bad)


def with_section(code, connectivity, starts):
    checked = sample(0)
    section = node(checked, "Elements_TRI_3")
    section[1] = np.array([code, 0])
    child(section, "ElementRange")[1] = np.array([1, 2])
    child(section, "ElementConnectivity")[1] = np.array(connectivity)
    if starts:
        section[2].append(data_array("ElementStartOffset", np.array(starts)))
    return checked


@pytest.mark.parametrize(
    ("code", "connectivity", "starts"),
    [
        (20, [17, *range(1, 9), 5, 1, 2, 16], None),
        (20, [17, *range(1, 9), 5, 1, 2, 16], [0, 9, 13]),
        (22, [17, *[1] * 17, 3, 1, 2, 16], None),
        (22, [1, 2, 3, 1, 2, 16], [0, 3, 6]),
        (23, [1, -2, 1, -2], [0, 2, 4]),
    ],
)
def test_mixed_and_polyhedral_sections_are_checked_without_their_markers(
    code, connectivity, starts
):
    assert reason(with_section(code, connectivity, starts)) is None
    beyond = [*connectivity[:-1], connectivity[-1] * 2]
    assert "out of range" in reason(with_section(code, beyond, starts))


def test_a_mixed_section_that_breaks_off_is_refused():
    with pytest.raises(SampleError, match="stops making sense at entry 4"):
        reason(with_section(20, [5, 1, 2, 3, 5, 1], None))


def test_required_fields_differ_by_split_and_none_is_not_a_value():
    required = {"*": ["CoordinateX"], "train": ["pressure"]}
    withheld = sample(0, mach=0.5)
    node(withheld, "pressure")[1] = None
    assert reason(withheld, "test", required=required) is None
    assert 'lacks "pressure", required in train (it has mach)' in reason(
        withheld, required=required
    )


def test_a_run_must_reach_the_end_time_but_for_rounding():
    assert "cut short at t=0.5, before t=1" in reason(sample(0, steps=3), end_time=1)
    summed = sample(0, steps=10, time=np.cumsum([0.1] * 10))
    assert summed.times[-1] < 1
    assert reason(summed, end_time=1) is None


def test_several_faults_are_reported_together():
    found = reason(sample(0, pressure=np.full(3, np.nan)), required=["U"])
    assert all(part in found for part in ("3 NaN values", "mesh has 16 points", 'lacks "U"'))


def test_panderas_switch_does_not_switch_the_checks_off():
    from pandera.config import config_context

    with config_context(validation_enabled=False):
        assert reason(sample(0, mach=np.nan))


def test_duplicates_are_found_within_and_across_splits_and_ingests(stages, runs, tmp_path):
    table = tmp_path / "table.csv"
    table.write_text(
        "run,set\nrun_0,train\nrun_1,train\nrun_2,test\nsame,train\nleak,test\na,test\n"
    )
    settings = {"parameters": table, "splits": {"column": "set"}}
    write_runs(runs, range(2))
    shutil.copy(runs / "run_0.npz", runs / "same.npz")
    (same,) = stages.ingest(**settings).quarantined
    assert (same.run, same.reason[:46]) == (
        "same",
        "it is an exact duplicate of run_0 in train. De",
    )

    write_runs(runs, [2])
    np.savez_compressed(runs / "leak.npz", **dict(reversed(arrays(1).items())))
    nearly = arrays(1)["pressure"]
    nearly[0] = np.nextafter(nearly[0], 9)
    write_run(runs, "a", 1, pressure=nearly)
    report = stages.ingest(**settings)
    assert [each.run for each in report.quarantined] == ["leak", "same"]
    assert "duplicate of run_1 in train" in report.quarantined[0].reason

    report = stages.ingest(**settings, checks={"allow_duplicates": True})
    assert (report.num_samples, report.quarantined) == ({"train": 3, "test": 3}, [])


def test_runs_that_swap_their_results_are_not_duplicates(stages, runs):
    write_runs(runs, range(2))
    stages.ingest()
    write_run(runs, "run_0", 1)
    write_run(runs, "run_1", 0)
    assert stages.ingest().replaced == 2


def test_a_rule_that_matches_no_field_is_reported(stages, runs):
    write_runs(runs, [0])
    (warning,) = stages.ingest(checks={"fields": {"presure": {"max": 0}}}).warnings
    assert (
        'checks.fields.presure matches no field, so it checked nothing. Did you mean "pressure"'
        in warning
    )


def test_a_transposed_array_is_no_duplicate():
    square = np.arange(9.0).reshape(3, 3)
    rows = [
        prepare(Sample({}, "run"), flatten({0: tree_of(u=u)}), Encoding(), Spool())[1]
        for u in (square, square.T)
    ]
    assert rows[0]["content"] != rows[1]["content"]
