"""Transforms in an ingest: the configuration, the stream of steps, and the user's own functions."""

import tracemalloc

import h5py
import numpy as np
import pytest
from ingests import reasons
from samples import square, write_run, write_runs

import simshard
from simshard import UsageError
from simshard.codec import blocks
from simshard.config.loader import load_config


def first(out):
    return simshard.open_dataset(out)["train"][0]


def failure(stages, runs, function, **options):
    write_run(runs, "bad", 0, **options)
    with pytest.raises(simshard.SimshardError, match="Nothing was committed") as refused:
        stages.ingest(transforms=[function])
    return reasons(refused.value)["bad"]


def test_the_entries_are_read_as_people_type_them(tmp_path):
    (tmp_path / "simshard.yaml").write_text(
        "runs: r\noutput: o\nchecks: {functions: m:ok, accept: 007}\ntransforms:\n"
        "- surface: walls\n- surface:\n- geometry:\n- distance: [a, b]\n- grid: [4, 4]\n"
        "- grid: {shape: [2, 2], bounds: [[0, 1], [-1e-3, 2]]}\n- point_cloud: {keep: 0.1}\n"
        "- m:f\n- {function: m:g, folder: code}\n"
    )
    config = load_config(tmp_path / "simshard.yaml")
    assert [each.as_data for each in config.transforms] == [
        {"surface": ["walls"]},
        "surface",
        "geometry",
        {"distance": {"to": ["a", "b"]}},
        {"grid": {"shape": [4, 4]}},
        {"grid": {"shape": [2, 2], "bounds": [0, 1, -0.001, 2]}},
        {"point_cloud": {"keep": 0.1}},
        "m:f",
        "m:g",
    ]
    assert [each.folder for each in config.user_functions] == [
        tmp_path,
        tmp_path / "code",
        tmp_path,
    ]
    assert config.checks.accept == ["007"]
    assert type(config).model_validate_json(config.model_dump_json()) == config


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("[geomtry]", 'Did you mean "geometry"'),
        ("[mine: add_cp]", "write mine:add_cp without a space"),
        ("[mine.py:f]", "not of the form module:function"),
        ("[{surface: [a], geometry: {}}]", "an entry of its own"),
        ("[{surface: [a], geometry: }]", "an entry of its own"),
        ("{surface: [a]}", "valid list"),
        ("[distance]", "transforms.0.distance.to"),
        ("[geometry: {area: true}]", 'unknown key "area"'),
        ("[grid: {shape: [4, 4], bounds: [0, 1]}]", "for each axis"),
        ("[grid: [9999, 9999, 9999]]", "at most 134,217,728 points"),
        ("[point_cloud: {keep: 1000}]", "less than or equal to 1"),
    ],
)
def test_a_mistake_in_an_entry_is_named(tmp_path, typed, message):
    (tmp_path / "simshard.yaml").write_text(f"runs: r\noutput: o\ntransforms: {typed}\n")
    with pytest.raises(UsageError, match=message):
        load_config(tmp_path / "simshard.yaml")


def test_each_step_gets_the_parameters_and_the_result_of_the_transform_before(
    stages, runs, out, own_code
):
    write_run(runs, "mach_2", 0, steps=3, note="wet")
    scale = own_code("""
        def f(sample):
            assert len(sample.times) == 1 and sample.run == "mach_2"
            sample["force"] = sample["volume"].sum() * sample["mach"] * sample.times[0]
            sample["Cp"] = sample["pressure"] / sample["mach"]
            sample["twice"] = 2 * sample["mach"]
            del sample["pressure"], sample["note"]
            return sample
    """)
    stages.ingest(transforms=["geometry", scale], parameters={"run_name": "mach_{mach}"})
    stored, read = first(out), simshard.read_run(runs / "mach_2.npz")
    for time in read.times:
        assert np.array_equal(stored["Cp", time], read["pressure", time] / 2)
        assert stored["force", time] == pytest.approx(2 * time)
    assert not {"pressure", "note"} & {path.rpartition("/")[2] for path in stored.features}
    with pytest.raises(KeyError, match=r"at time 0\.25"):
        stored["mach", 0.25]
    assert simshard.open_dataset(out)["train"].catalog.loc[0, ["mach", "twice"]].tolist() == [2, 4]


def test_a_change_in_place_reaches_its_own_step_once(stages, runs, out, own_code):
    write_run(runs, "a", 0, side=20, steps=3, U=np.ones((400, 2)))
    function = own_code("""
        def f(sample):
            sample["CoordinateX"] *= 2
            sample["CoordinateY"][:] += 1
            velocity = sample["U"]
            sample["U"][:, 0] = 5
            velocity[:, 1] += 1
            return sample
    """)
    stages.ingest(transforms=[function])
    stored = first(out)
    for time in stored.times:
        assert (stored["CoordinateX", time].max(), stored["CoordinateY", time].max()) == (2, 2)
        assert np.unique(stored["U", time], axis=0).tolist() == [[5, 2]]


def test_a_function_may_return_a_new_sample_or_named_arrays(stages, runs, out, own_code):
    write_run(runs, "a", 0, steps=2, mach=0.3)
    function = own_code("""
        def f(sample):
            edges = simshard.transforms.surface(sample)
            arrays = {"points": edges["CoordinateX"][:, None], "p": edges["pressure"]}
            return simshard.Sample.from_arrays(arrays, extras={"how.txt": "edges"})
    """)
    stages.ingest(transforms=[function])
    stored = first(out)
    assert (stored.times, stored["p", 0.25].shape, stored["mach"]) == ([0, 0.25], (12,), 0.3)
    assert stored["Base_1_1/Time/TimeValues", 0.25] == 0.25
    assert stored.extras["how.txt"] == "edges"


def test_a_function_can_ask_for_all_steps(stages, runs, out, own_code, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_HELD_BYTES", 0)
    write_run(runs, "a", 0, side=20, steps=4, mach=0.3)
    mean = own_code("""
        @simshard.all_steps
        def f(sample):
            last = sample.times[-1]
            sample["mean", last] = np.mean([sample["pressure", t] for t in sample.times], axis=0)
            return simshard.Sample({last: sample.data[last]})
    """)
    stages.ingest(transforms=["geometry", mean, "cells_to_points"], float32=True)
    stored, pressure = first(out), np.load(runs / "a.npz")["pressure"]
    assert (stored.times, stored["mach"], stored["VertexFields/volume"].dtype) == (
        [0.75],
        0.3,
        "f4",
    )
    assert np.array_equal(stored["mean"], pressure.mean(axis=0).astype("f4"))


def test_float32_comes_after_the_transforms(stages, runs, out):
    write_run(runs, "far", 0, points=square(4)[0] + 1e9)
    stages.ingest(transforms=["geometry"], float32=True)
    assert first(out)["volume"].dtype == first(out)["CoordinateX"].dtype == "f4"
    assert first(out)["volume"].sum() == pytest.approx(1)


def test_a_long_run_goes_through_in_the_memory_of_a_few_steps(stages, runs, out, own_code):
    points, triangles = square(200)
    with h5py.File(runs / "long.h5", "w") as file:
        file["points"], file["triangles"], file["time"] = points, triangles, np.arange(100.0)
        file["pressure"] = np.random.default_rng(0).random((100, len(points)))
    function = own_code(
        "def f(sample):\n    sample['q'] = sample['pressure'] + 1\n    return sample"
    )
    settings = {"transforms": [function, "surface"], "checks": {"functions": [function]}}
    write_run(runs, "warm", 0)
    stages.ingest(**settings, pattern="warm*")
    tracemalloc.start()
    try:
        stages.ingest(**settings)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(simshard.open_dataset(out)["train"][1].times) == 100
    assert peak < 100 * len(points) * 8 * 0.75


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("raise simshard.Reject('mass imbalance of 3%')", "mass imbalance of 3%"),
        (
            "return 1 / 0",
            "mine:f failed at t=0: ZeroDivisionError: division by zero (mine.py, line 4).",
        ),
        (
            "return sample['presure']",
            'mine:f failed at t=0: no feature "presure". '
            'Did you mean "pressure"? (mine.py, line 4).',
        ),
        (
            "sample['p'] = 1",
            "mine:f returns None, and a transform must return a sample "
            "with at least one time step. End it with `return sample`.",
        ),
        (
            "return simshard.Sample({9: sample.data[0]})",
            "mine:f returns other times than the one that it was given. "
            "To change them, decorate it with @simshard.all_steps.",
        ),
    ],
)
def test_a_rejection_has_exactly_its_reason_and_a_bug_its_line(
    stages, runs, own_code, body, reason
):
    function = own_code(f"def f(sample):\n    {body}")
    assert failure(stages, runs, function, steps=2) == reason


@pytest.mark.parametrize("maker", ["dict", "simshard.Sample.from_arrays"])
def test_a_functions_ambiguous_array_is_settled_by_a_pair_and_no_line_is_offered(
    stages, runs, own_code, maker
):
    function = own_code(
        f"def f(sample):\n    return {maker}(dict(time=[0, 1], v=[[1, 2], [3, 4]]))"
    )
    write_run(runs, "run", 0)
    with pytest.raises(UsageError, match=r'mine:f.* a pair such as "v"') as refused:
        stages.ingest(transforms=[function])
    assert "schema" not in str(refused.value)


def test_a_built_in_that_fails_or_infers_says_so(stages, runs):
    assert failure(stages, runs, {"surface": "wall"}).startswith(
        'surface: it has no patch or zone "wall"'
    )
    write_run(runs, "bad", 0, k=np.ones(18))
    assert stages.ingest(transforms=["point_cloud"]).warnings == [
        "bad: point_cloud takes the cells, and averages pressure onto them. "
        "To choose, set its key `at`."
    ]


def test_code_that_cannot_be_imported_stops_the_ingest_and_quarantines_nothing(
    stages, runs, out, own_code
):
    write_runs(runs, [1])
    with pytest.raises(UsageError, match=r"transforms: cannot import mine.*\(mine.py, line 3\)"):
        stages.ingest(transforms=[own_code("undefined")])
    with pytest.raises(UsageError, match=r"No module named 'absent' \(mine.py, line 4\)"):
        stages.ingest(transforms=[own_code("def f(sample):\n    import absent")])
    assert not (out / ".simshard" / "quarantine.json").exists()


def test_the_users_module_is_no_run(stages, runs):
    write_runs(runs, [1])
    (runs / "mine.py").write_text("def f(sample):\n    return sample\n")
    (runs / "ours.py").write_text("def f(sample):\n    pass\n")
    transform, check = ({"function": f"{name}:f", "folder": runs} for name in ("mine", "ours"))
    report = stages.ingest(transforms=[transform], checks={"functions": [check]})
    assert (report.added, report.quarantined) == (1, [])
