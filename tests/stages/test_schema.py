"""A dataset knows the axes, components, units and origin of its features, and keeps them true."""

import json
import pickle
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import xarray
from plain import Stages

import simshard
from simshard.maintenance.partial_download import download_part
from simshard.maintenance.restore import restore
from simshard.model.errors import AmbiguousError, UsageError
from simshard.model.schema import FeatureSchema
from simshard.remote.openers import open_store
from simshard.stages.dropped_settings import check_no_settings_dropped
from simshard.store.cache import NO_CACHE
from simshard.store.catalog.feature_rows import feature_groups
from simshard.store.local import LocalStore

DATA = Path(__file__).parents[1] / "data"
MESH = {"points": [[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]], "triangles": [[0, 1, 2]]}
PROBLEM = {"inputs": ["nu"], "outputs": ["U", "p"]}

# A run is a JSON file with a seed, and the units that it states for p.
READER = f"""
import json
import numpy as np
import simshard
from simshard.model.tree import text_node, walk

def read(path):
    seed, units = json.loads(path.read_text())
    random = np.random.default_rng(seed).random
    sample = simshard.Sample.from_arrays({MESH} | dict(p=random(3), U=random((3, 2)), nu=seed / 8))
    for name, node in walk(sample.data[0.0]):
        if units and name.endswith("/p"):
            node[2].append(text_node("Units", units))
    return sample
"""


@pytest.fixture
def ingest(stages, reader):
    """Write runs as `name=units`, and ingest."""
    own, seeds = reader(READER), iter(range(100))

    def write_and_ingest(units=(), **settings):
        for name, stated in dict(units).items():
            (stages.runs / f"{name}.json").write_text(json.dumps([next(seeds), stated]))
        return stages.ingest(reader=own, **settings)

    return write_and_ingest


def schema(folder):
    return simshard.open_dataset(folder).schema


def unpacked(name, folder):
    with tarfile.open(DATA / name) as tar:
        tar.extractall(folder, filter="data")
    return folder


def test_a_vector_is_one_entry_and_declaring_it_reads_no_run(ingest, stages, out):
    ingest({"a": None, "b": None})
    assert schema(out)["U"] == FeatureSchema(axes=["point", "component"], origin="result")
    assert "U" in list(schema(out))
    assert "U_0" not in list(schema(out))
    assert [schema(out)[name].origin for name in ("nu", "CoordinateX")] == ["parameter", "mesh"]

    assert ingest().version == 1

    declared = {"U": {"components": ["u", "v"], "units": "m/s"}, "points": {"units": "mm"}}
    report = ingest(schema=declared | {"time": {"units": "s"}})
    assert (report.version, report.passed, report.outdated) == (2, 0, 0)
    found = pickle.loads(pickle.dumps(simshard.open_dataset(out)["train"])).schema
    assert (found["U"].components, found["U_1"].components) == (["u", "v"], ["v"])
    assert (found["U"].units, found["CoordinateY"].units, found.time_units) == ("m/s", "mm", "s")
    assert ingest(schema=declared | {"time": {"units": "s"}}).version == 2

    with pytest.raises(UsageError, match=r"would drop settings .* schema"):
        check_no_settings_dropped(stages.config())
    shutil.rmtree(out / ".simshard")
    with pytest.raises(UsageError, match=r"would drop settings .* schema"):
        check_no_settings_dropped(stages.config())
    ingest(schema={})
    assert schema(out)["U"].units is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"schema": {"Uu": {"units": "m/s"}}}, 'no feature matches "Uu". Did you mean "U"'),
        ({"schema": {"U": {"components": list("xyz")}}}, "3 names, but .* has 2 components"),
        ({"schema": {"p": {"units": "kPa"}}}, "is kPa, but the files state Pa"),
        ({"schema": {"U": {"units": "m"}, "U_*": {"units": "s"}}}, "both match"),
        ({"problem": {"inputs": "mu", "outputs": "p"}}, 'problem.inputs: no feature matches "mu"'),
        ({"problem": {"inputs": "U_0", "outputs": "U"}}, "both an input and an output"),
    ],
)
def test_settings_that_do_not_fit_are_refused_and_lose_nothing(ingest, out, settings, message):
    with pytest.raises(UsageError, match=message):
        ingest({"a": "Pa"}, **settings)
    report = ingest()
    assert (report.version, report.added, report.quarantined) == (1, 1, [])
    with pytest.raises(UsageError, match=message):
        ingest(**settings)
    assert simshard.open_dataset(out).version == 1


def test_the_odd_run_is_quarantined_whatever_its_place_or_the_spelling(ingest, out):
    report = ingest({"a": "kPa", "b": "Pa", "c": "N m-2"})
    assert [entry.run for entry in report.quarantined] == ["a"]
    assert "schema: {p: {units: Pa, instead_of: kPa}}" in report.quarantined[0].reason

    # The dataset's unit holds against any number of new runs. A run that states none passes.
    report = ingest({"d": "kPa", "e": None}, checks={"accept": ["d"]})
    assert [entry.run for entry in report.quarantined] == ["a", "d"]
    assert ingest(schema={"p": {"units": "Pa", "instead_of": "kPa"}}).added == 2
    assert schema(out)["p"].units == "Pa"


def test_a_tie_of_units_is_asked_and_each_answer_settles_it(ingest, out):
    with pytest.raises(AmbiguousError, match="Pa in a; kPa in b") as raised:
        ingest({"a": "Pa", "b": "kPa"})
    report = ingest(**raised.value.choices[1].settings)
    assert ([entry.run for entry in report.quarantined], schema(out)["p"].units) == (["a"], "kPa")


def test_a_wrong_unit_is_corrected_by_the_key_or_in_all_files(ingest, stages, out):
    ingest({"a": "Pa", "b": "Pa"})
    with pytest.raises(AmbiguousError) as raised:
        ingest(schema={"p": {"units": "bar"}})
    assert ingest(**raised.value.choices[1].settings).passed == 0
    assert schema(out)["p"].units == "bar"

    assert ingest({"a": "kPa", "b": "kPa"}, schema={}).replaced == 2
    assert schema(out)["p"].units == "kPa"
    with pytest.raises(UsageError, match="units Pa in version 1, and kPa now"):
        restore(stages.saved_config(), 1, ["a"])
    restore(stages.saved_config(), 1, [])
    assert schema(out)["p"].units == "Pa"


def test_a_tables_units_are_kept_and_cannot_change_under_stored_runs(ingest, stages, out, tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("run,span [mm]\na,1\nb,2\n")
    ingest({"a": None, "b": None}, parameters=table)
    assert (schema(out)["span"].units, schema(out)["span"].origin) == ("mm", "parameter")
    assert schema(out)["nu"].origin == "result"

    table.write_text("run,span [m]\na,1\nb,2\n")
    with pytest.raises(
        AmbiguousError, match="in m, but the same numbers are stored in mm"
    ) as raised:
        ingest(parameters=table)
    ingest(parameters=table, **raised.value.choices[0].settings)
    ingest(parameters=table, schema={})
    assert schema(out)["span"].units == "m"


def test_the_problem_follows_the_dataset_and_plaid_and_the_loader_use_it(ingest, stages, out):
    ingest({"a": None, "b": None}, problem=PROBLEM)
    ingest({"c": None}, problem=PROBLEM, splits={"fractions": {"test": 1}})
    dataset = simshard.open_dataset(out)
    assert list(dataset.schema)[:3] == [*dataset.schema.inputs, *dataset.schema.outputs]
    assert (dataset.schema.inputs, dataset.schema.outputs) == (["nu"], ["U", "p"])
    assert dataset.problem_definitions["default"]["test_split"] == {"test": "all"}
    (batch,) = dataset["train"].loader(batch_size=2, problem="default")
    assert batch.outputs["U"].shape[-1] == 2
    assert list(batch.inputs) == ["Global/nu"]

    stages.remove("c")
    stages.compact()
    definition = simshard.open_dataset(out).problem_definitions["default"]
    assert definition["test_split"] == {"train": []}
    plaid = pytest.importorskip("plaid.problem_definition")
    loaded = plaid.ProblemDefinition.from_path(out / "problem_definitions" / "default.yaml")
    assert loaded.output_features == sorted(definition["output_features"])

    ingest(problem=None)
    assert not simshard.open_dataset(out).problem_definitions


def test_a_derived_dataset_follows_its_parent_through_renames_and_transforms(ingest, out, tmp_path):
    declared = {"U": {"units": "m/s", "components": ["u", "v"]}}
    ingest({"a": "Pa", "b": "Pa"}, schema=declared, problem=PROBLEM)
    child = Stages(out, tmp_path / "child")
    settings = {"fields": {"rename": {"U": "V"}}, "transforms": [{"grid": {"shape": [4, 3]}}]}
    child.ingest(**settings)
    found = schema(child.out)
    assert found["V"] == FeatureSchema(axes=["x", "y", "component"], **declared["U"])
    assert (found["p"].units, found["mask"].origin) == ("Pa", "transform")
    assert (found.shape("V"), found.outputs) == ([4, 3, 2], ["V", "p"])

    ingest(schema={"U": {"units": "cm/s"}}, problem=PROBLEM)
    assert child.ingest(**settings).passed == 0
    assert schema(child.out)["V"].units == "cm/s"


def test_mix_and_join_refuse_other_units(ingest, stages, out, tmp_path):
    ingest({"a": None}, schema={"p": {"units": "Pa"}})
    first = simshard.open_dataset(shutil.copytree(out, tmp_path / "first"))["train"]
    ingest(schema={"p": {"units": "N/m^2"}})
    simshard.mix([first, first.join(simshard.open_dataset(out)["train"])])
    ingest(schema={"p": {"units": "bar"}})
    other = simshard.open_dataset(out)["train"]
    for combine in (first.join, lambda other: simshard.mix([first, other])):
        with pytest.raises(UsageError, match='"p" has the units Pa in one split and bar'):
            combine(other)


def test_an_array_beside_its_coordinate_gets_that_axis(stages, runs, out):
    x, values = np.arange(7.0), np.arange(28.0).reshape(4, 7)
    np.savez(runs / "a.npz", time=np.arange(4.0), x=x, u=values, w=np.ones(5))
    stages.ingest()
    assert [schema(out)[name].axes for name in "uw"] == [["time", "x"], [None]]


def test_cgns_states_units_by_exponents_by_standard_names_and_by_class(stages, runs, reader, out):
    source = f"""
import numpy as np
import simshard
from simshard.model.tree import text_node, walk

def read(path):
    fields = dict.fromkeys(["Pressure", "rate", "scaled", "other"], np.arange(3.0))
    sample = simshard.Sample.from_arrays({MESH} | fields)
    nodes = {{node[0]: node[2] for _, node in walk(sample.data[0.0])}}
    words = "".join(w.ljust(32) for w in ["Kilogram", "Millimeter", "Second", "Kelvin", "Radian"])
    units = np.frombuffer(words.encode(), "S1").reshape(5, 32).T
    nodes["Base_2_2"].append(["DimensionalUnits", units, [], "DimensionalUnits_t"])
    powers = np.array([0, 0, -1, 0, 1], np.float32)
    nodes["rate"].append(["DimensionalExponents", powers, [], "DimensionalExponents_t"])
    nodes["scaled"].append(text_node("DataClass", "NormalizedByDimensional", "DataClass_t"))
    return sample
"""
    (runs / "a.json").write_text("1")
    stages.ingest(reader=reader(source))
    names = ("CoordinateX", "Pressure", "rate", "scaled", "other")
    assert [schema(out)[name].units for name in names] == ["mm", "kg/(mm s^2)", "rad/s", "1", None]


def test_a_released_dataset_of_openfoam_runs_has_a_schema(tmp_path):
    folder = unpacked("release-a4c73ae-tables.tar.xz", tmp_path) / "one" / "dataset"
    found = schema(folder)
    units = [found[name].units for name in ("U", "p", "inlet/phi")]
    assert (units, found["U"].axes) == (["m/s", "m^2/s^2", "m^3/s"], ["cell", "component"])
    with pytest.raises(KeyError, match="could be any of"):
        found["PointList"]
    shutil.rmtree(folder / "data")
    assert schema(folder)["U"].axes == ["cell", "component"]


def test_a_name_may_match_only_a_later_wave(stages, runs, out):
    np.savez(runs / "a.npz", **MESH, p=np.zeros(3), nu=1.0)
    np.savez(runs / "b.npz", **MESH, p=np.ones(3), nu=2.0, k=np.ones(3))
    settings = {"schema": {"k": {"units": "J/kg"}}, "problem": {"inputs": "nu", "outputs": "k"}}
    assert stages.ingest(wave_size=1, checks={"fields": {"k": {"min": 0}}}, **settings).version == 2
    assert (schema(out)["k"].units, schema(out).outputs) == ("J/kg", ["k"])
    stages.remove("b")
    assert not simshard.open_dataset(out).problem_definitions


def test_a_partial_download_keeps_the_schema(ingest, out, tmp_path):
    ingest({"a": "Pa", "b": "Pa"}, schema={"U": {"units": "m/s"}}, problem=PROBLEM)
    remote, part = open_store(out.as_uri(), None, None, False, NO_CACHE), tmp_path / "part"
    download_part(remote, remote.manifest(), LocalStore(part), {"train": [1]}, ["U", "nu"], False)
    assert (schema(part)["U"].units, schema(part).outputs) == ("m/s", ["U"])
    assert "p" not in schema(part)


def test_cf_units_count_also_for_coordinates_and_values_on_no_grid(stages, runs, out):
    for number, units in enumerate(["mm", "m", "metres"]):
        variables = {
            "u": ("x", np.ones(2) * number, {"units": "m s-1"}),
            "g": ((), 1, {"units": "N"}),
        }
        dataset = xarray.Dataset(variables, {"x": ("x", [0.0, 1.0], {"units": units})})
        dataset.to_netcdf(runs / f"run_{number}.nc")
    assert [entry.run for entry in stages.ingest(formats=["netcdf"]).quarantined] == ["run_0"]
    assert [schema(out)[name].units for name in ("u", "g", "CoordinateX")] == ["m s-1", "N", "m"]


def write_series(runs, units_by_run):
    for run, units in units_by_run.items():
        values = {"u": (("time", "x"), np.random.default_rng(ord(run)).random((3, 2)))}
        axes = {"time": ("time", [0.0, 1.0, 2.0], {"units": units}), "x": [0.0, 1.0]}
        xarray.Dataset(values, axes).to_netcdf(runs / f"{run}.nc")


def test_the_units_of_time_are_compared_but_not_the_date_that_they_count_from(stages, runs, out):
    write_series(runs, {"a": "hours since 2020-01-01", "b": "h since 2021-06-01", "c": "seconds"})
    (odd,) = stages.ingest(formats=["netcdf"]).quarantined
    assert (odd.run, schema(out).time_units) == ("c", "hours")
    assert "schema: {time: {units: hours, instead_of: seconds}}" in odd.reason
    declared = {"time": {"units": "h", "instead_of": "s"}}
    assert stages.ingest(formats=["netcdf"], schema=declared).added == 1


def test_a_mistyped_name_with_a_time_axis_does_not_give_the_times_its_units(ingest):
    with pytest.raises(UsageError, match='no feature matches "lft"'):
        ingest({"a": None}, schema={"lft": {"axes": ["time"], "units": "N"}})


def test_the_problem_settles_whether_a_single_value_is_a_result(stages, runs, out, tmp_path):
    def origins(**settings):
        stages.ingest(**settings)
        return [schema(out)[name].origin for name in ("nu", "Cd", "Cl") if name in schema(out)]

    np.savez(runs / "a.npz", **MESH, p=np.zeros(3), nu=1.0, Cd=0.3)
    (tmp_path / "table.csv").write_text("run,span,Cl\na,1,0.5\n")
    assert origins(problem={"inputs": "nu", "outputs": "Cd"}) == ["parameter", "result"]
    problem = {"inputs": "nu", "outputs": "Cl"}
    expected = ["parameter", "result", "result"]
    assert origins(problem=problem, parameters=tmp_path / "table.csv") == expected


def test_a_solvers_table_gives_results_however_long_its_names_are(stages, runs, out):
    unpacked("functions.tar.gz", runs.parent / "all").joinpath("fast").rename(runs / "fast")
    stages.ingest(post_processing=["*"])
    assert {feature.origin for feature in schema(out).values()} == {"mesh", "result"}
    groups = feature_groups(schema(out), LocalStore(out).manifest())
    assert (groups[0].title, [row.feature for row in groups[0].rows]) == ("Fields", ["U", "p"])


def test_a_corrected_unit_holds_in_a_derived_dataset(ingest, out, tmp_path):
    ingest({"a": "Pa", "b": "kPa"}, schema={"p": {"units": "Pa", "instead_of": "kPa"}})
    child = Stages(out, tmp_path / "child")
    assert (child.ingest().added, schema(child.out)["p"].units) == (2, "Pa")
    part = Stages(out, tmp_path / "part")
    assert (part.ingest(exclude=["a"]).added, schema(part.out)["p"].units) == (1, "Pa")


def test_a_corrected_unit_holds_for_another_folder_of_runs(ingest, out, reader, tmp_path):
    ingest({"a": "Pa"}, schema={"p": {"units": "kPa", "instead_of": "Pa"}})
    (other := tmp_path / "other").mkdir()
    (other / "b.json").write_text('[50, "kPa"]')
    assert Stages(other, out).ingest(reader=reader(READER)).added == 1
    assert schema(out)["p"].units == "kPa"


def test_a_feature_takes_its_meaning_along_when_it_goes_and_comes_back(stages, runs, out):
    np.savez(runs / "a.npz", **MESH, p=np.zeros(3))
    np.savez(runs / "b.npz", **MESH, p=np.ones(3), k=np.ones(3))
    stages.ingest(schema={"k": {"units": "J/kg"}}, problem={"inputs": "points", "outputs": "p"})
    assert schema(out).inputs == ["CoordinateX", "CoordinateY"]
    stages.remove("b")
    assert not LocalStore(out).manifest().stored_schema.declared
    restore(stages.saved_config(), 1, ["b"])
    assert schema(out)["k"].units == "J/kg"


def test_renamed_components_do_not_let_in_a_run_that_has_them_swapped(stages, runs, reader):
    stating = READER.replace('"/p"', '("/U_0", "/U_1")')
    stating = stating.replace('"Units", units', '"ComponentNames", units[int(name[-1])]')
    for seed, names in enumerate(["ab", "ab", "ba"]):
        (runs / f"run_{seed}.json").write_text(json.dumps([seed, names]))
    declared = {"U": {"components": ["x", "y"], "instead_of": ["a", "b"]}}
    report = stages.ingest(reader=reader(stating), schema=declared)
    assert [entry.run for entry in report.quarantined] == ["run_2"]


def test_a_name_in_the_problem_keeps_its_meaning_when_a_field_gets_it_too(stages, runs, out):
    problem = {"inputs": "U", "outputs": "p"}
    (table := runs.parent / "table.csv").write_text("run,U\na,1\nb,2\n")
    np.savez(runs / "a.npz", **MESH, p=np.zeros(3))
    stages.ingest(problem=problem, parameters=table)
    np.savez(runs / "b.npz", **MESH, p=np.ones(3), U=np.ones(3))
    assert [stages.ingest(problem=problem, parameters=table).version for _ in "12"] == [2, 2]
    assert [schema(out).paths(name).path for name in schema(out).inputs] == ["Global/U"]
    with pytest.raises(UsageError, match="both a parameter and a field"):
        stages.ingest(problem={"inputs": "p", "outputs": "U"}, parameters=table)


def test_a_state_called_y_is_no_coordinate(stages, runs, out):
    np.savez(runs / "a.npz", time=np.arange(5.0), y=np.arange(15.0).reshape(5, 3))
    stages.ingest()
    assert schema(out)["y"] == FeatureSchema(axes=["time", None], origin="result")


def test_a_second_parent_in_other_units_is_refused(stages, runs, out, tmp_path):
    for name, units in (("a", "Pa"), ("b", "kPa")):
        (runs / name).mkdir()
        np.savez(runs / name / f"{name}.npz", **MESH, p=np.full(3, len(units)))
        Stages(runs / name, tmp_path / name).ingest(schema={"p": {"units": units}})
    Stages(tmp_path / "a", out).ingest()
    with pytest.raises(UsageError, match="kPa in the parent, and Pa in the dataset's other"):
        Stages(tmp_path / "b", out).ingest()
