"""A name stands for the same arrays wherever it is given."""

import pickle
import sys

import netCDF4
import numpy as np
import pytest
import pyvista
from batches import whole
from meshes import reference, unpacked
from plain import Stages
from shapes import box, sample_of

import simshard
from simshard.config.sources import ReadOptions
from simshard.drawing.fields import scene_with, zones_with_points
from simshard.maintenance.export import export
from simshard.model.feature_names import leaf_names, names_of
from simshard.model.reports import IngestRefusedError
from simshard.model.tree import data_array, walk
from simshard.sources.choosing import FieldSelector

PATHS = ["Base/Inlet/p", "Base/Outlet/p", "Base/Inlet/rho", "Copy/Base/Inlet/p"]


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("rho", "Base/Inlet/rho"),
        ("Outlet/p", "Base/Outlet/p"),
        ("Base/Inlet/p", "Base/Inlet/p"),
        ("ho", None),
        ("Inlet", None),
    ],
)
def test_a_name_is_a_whole_path_or_else_a_tail_of_whole_components(name, path):
    assert names_of(PATHS).arrays(name) == ([path] if path else [])


def test_an_ambiguous_name_lists_its_paths_everywhere(out):
    def build(_):
        zones = [
            [name, None, [["p", np.ones(2), [], "DataArray_t"]], "FlowSolution_t"]
            for name in ("A", "B")
        ]
        return simshard.Sample({0.0: ["CGNSTree", None, zones, "CGNSTree_t"]})

    simshard.save_to_disk(out, build, {"train": [0]})
    train = simshard.open_dataset(out)["train"]
    for features in (train[0], *train.loader()):
        with pytest.raises(KeyError, match='"p" could be any of A/p, B/p; give more of the path'):
            features["p"]
    with pytest.raises(ValueError, match=r"could be any of A/p\.max, B/p\.max; .* in backticks"):
        train.where("p.max > 0")


def write_exodus(path):
    """A cube with a lettered vector on its points and on its cell, and a field of a side set."""
    points = reference("HEXA_8")
    variables = {
        **{f"coord{axis}": column for axis, column in zip("xyz", points.T, strict=True)},
        "connect1": np.arange(1, 9, dtype="i4")[None],
        "time_whole": [1.0],
        "name_nod_var": ["displ_x", "displ_y", "displ_z", "temp"],
        **{f"vals_nod_var{n}": np.arange(8.0)[None] * n + n for n in (1, 2, 3, 4)},
        "name_elem_var": ["VelocityX", "VelocityY"],
        **{f"vals_elem_var{n}eb1": [[50.0 + n]] for n in (1, 2)},
        "eb_prop1": np.int32([1]),
        "ss_prop1": np.int32([1]),
        "ss_names": ["bottom"],
        "elem_ss1": np.int32([1]),
        "side_ss1": np.int32([5]),
        "name_sset_var": ["temp"],
        "vals_sset_var1ss1": [[-7.0]],
    }
    with netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as file:
        file.createDimension("time_step", None)
        file.createDimension("num_dim", 3)
        for name, values in variables.items():
            values = np.array(values)
            if values.dtype.kind == "U":
                values = values.astype("S40")[:, None].view("S1")
            axes = [file.createDimension(f"{name}{n}", size) for n, size in enumerate(values.shape)]
            axes[0] = "time_step" if name.startswith(("vals", "time")) else axes[0]
            file.createVariable(name, values.dtype, axes)[:] = values
        file["connect1"].elem_type = "HEX8"


@pytest.fixture(scope="module")
def campaigns(tmp_path_factory):
    """For each solver: its folder of one run, and that run's last step as a dataset and export."""
    folder = tmp_path_factory.mktemp("solvers")
    found = {}
    for solver in ("openfoam", "exodus"):
        (runs := folder / solver).mkdir()
        if solver == "openfoam":
            (unpacked("ramp", folder / "ramp") / "runs" / "case_01").rename(runs / "run")
        else:
            write_exodus(runs / "run.e")
        Stages(runs, folder / f"{solver}-dataset").ingest(times={"last": 1})
        dataset = simshard.open_dataset(folder / f"{solver}-dataset")
        exported = export(dataset, "run", None, folder / f"{solver}-run.vtm").path
        found[solver] = runs, dataset["train"], exported
    return found


@pytest.mark.parametrize(
    ("solver", "name", "holder", "arrays"),
    [
        ("openfoam", "p", "CellCenterFields", ["p"]),
        ("openfoam", "U", "CellCenterFields", ["U_0", "U_1", "U_2"]),
        ("openfoam", "Zone/p", "CellCenterFields", ["p"]),
        ("openfoam", "Zone/U", "CellCenterFields", ["U_0", "U_1", "U_2"]),
        ("openfoam", "ramp/p", "ramp", ["p"]),
        ("openfoam", "outlet/U", "outlet", ["U_0", "U_1", "U_2"]),
        ("exodus", "displ", "VertexFields", ["displ_x", "displ_y", "displ_z"]),
        ("exodus", "Zone/displ", "VertexFields", ["displ_x", "displ_y", "displ_z"]),
        ("exodus", "Velocity", "CellCenterFields", ["VelocityX", "VelocityY"]),
        ("exodus", "temp", "VertexFields", ["temp"]),
        ("exodus", "bottom/temp", "bottom", ["temp"]),
    ],
)
def test_a_name_gives_the_same_values_everywhere(campaigns, solver, name, holder, arrays, out):
    runs, train, exported = campaigns[solver]
    sample, leaf = train[0], name.rpartition("/")[2]
    paths = [f"Base_3_3/Zone/{holder}/{array}" for array in arrays]
    nodes = dict(walk(tree := sample.data[sample.times[0]]))
    expected = np.column_stack([nodes[path][1] for path in paths])
    is_on_patch = not holder.endswith("Fields")

    block = pyvista.read(exported)[holder if is_on_patch else "Zone"]
    answers = {
        "sample": sample[name],
        "read": train.read(0, [name])[name],
        "batch": whole(train)[name][0],
        "batch of it": whole(train, features=[name])[name][0],
        "stack": whole(train, features=[name]).stack([name])[0],
        "export": (block.point_data if holder == "VertexFields" else block.cell_data)[leaf],
    }
    for asked, answer in answers.items():
        assert np.array_equal(np.reshape(answer, expected.shape), expected), asked

    low, high = float(expected.min()), float(expected.max())
    assert len(train.where(f"`{name}.min` == {low!r} and `{name}.max` == {high!r}")) == 1

    scene, title = scene_with(zones_with_points(tree), paths[0])
    assert (title, scene.paths_of(title), scene.is_domain) == (leaf, [paths], not is_on_patch)

    # A check and `fields` take all that a name stands for, and so the patches' values too.
    checks = {"required": [name], "fields": {name: {"max": high - 1e-3 * (abs(high) + 1)}}}
    highest = arrays[expected.max(axis=0).argmax()]
    with pytest.raises(IngestRefusedError, match=f'field "{highest}" goes up to') as refusal:
        Stages(runs, out).ingest(times={"last": 1}, fields=[name], checks=checks)
    assert "required" not in str(refusal.value)
    kept = simshard.Sample({0.0: FieldSelector(ReadOptions(fields=[name])).tree(tree)})
    assert np.array_equal(kept[name], sample[name])


def test_a_check_and_a_selection_still_reach_the_patches(campaigns, out):
    runs, train, _ = campaigns["exodus"]
    assert train.read(0, ["temp"])["bottom/temp"] == -7
    with pytest.raises(IngestRefusedError, match='field "bottom/temp" goes down to -7'):
        Stages(runs, out).ingest(fields=["temp"], checks={"fields": {"temp": {"min": 0}}})


def test_a_condition_needs_one_number(campaigns):
    with pytest.raises(ValueError, match=r"Name a component: displ_x\.mean, displ_y"):
        campaigns["exodus"][1].where("displ.mean > 0")


@pytest.mark.parametrize(
    ("arrays", "vectors"),
    [
        ("displ_z displ_x displ_y", {"displ": "displ_x displ_y displ_z"}),
        ("VelocityX VelocityY Ux Uy", {"Velocity": "VelocityX VelocityY", "U": "Ux Uy"}),
        ("flux_x flux_y", {"flux": "flux_x flux_y"}),
        ("velocityx velocityy", {"velocity": "velocityx velocityy"}),
        ("Ux Uy U", {}),
        ("Ux Uz V_x Vy W_x W_Y x y", {}),
        ("SXX SXY SYX SYY tau_xx tau_xy S_x_x S_x_y", {}),
    ],
)
def test_which_lettered_arrays_form_a_vector(arrays, vectors):
    found = names_of(arrays.split()).vectors
    assert {name: " ".join(vector.arrays) for name, vector in found.items()} == vectors


def kept_by(steps, **fields):
    """The names of the fields that each of a run's steps keeps."""
    selector, kept = FieldSelector(ReadOptions(fields=fields)), []
    for step in steps:
        paths = simshard.Sample({0.0: selector.tree(step.data[0.0])}).features
        kept.append(sorted(leaf_names(path for path in paths if "Fields/" in path)))
    return kept


def with_fields(*names, **parameters):
    made = sample_of(box(), **parameters)
    for name in names:
        made[f"VertexFields/{name}"] = np.ones(125)
    return made


def test_fields_excludes_and_renames_a_lettered_vector():
    steps = [with_fields("displ_x", "displ_y")]
    (everything,) = kept_by(steps)
    assert kept_by(steps, exclude=["displ"]) == [[n for n in everything if "displ" not in n]]
    assert kept_by(steps, include=["displ"], rename={"displ": "u"}) == [["u_x", "u_y"]]


def test_a_name_that_something_else_has_does_not_reach_a_lettered_vector():
    first, later = with_fields("Ux", "Uy", U=2.0), with_fields("Ux", "Uy")
    for name in ("U", "?"):
        assert all({"Ux", "Uy"} <= set(own) for own in kept_by([first, later], exclude=[name]))
    assert {"Ux", "Uy"} <= set(kept_by([with_fields("Ux", "Uy", "U_0")], exclude=["U"])[0])
    assert (first["U"].tolist(), first["VertexFields/U"].shape) == ([2], (125, 2))


def test_the_shortest_name_of_a_path_stands_for_it_alone():
    paths = ["B/Z/VertexFields/p", "B/Z/in/p", "B/Z/in/T", "B/Y/in/T", "B/Z/in/k", "Global/k"]
    names = list(map(names_of(paths).shortest, paths))
    assert names == ["p", "in/p", "Z/in/T", "Y/in/T", "in/k", "Global/k"]


def test_a_pattern_stacks_lettered_components_in_alphabetical_order(out):
    made = sample_of(box())
    for number, name in enumerate(["v_x", "v_x_mean", "v_y"]):
        made[name] = np.full(125, number)
    simshard.save_to_disk(out, lambda _: made, {"train": [0]})
    assert whole(simshard.open_dataset(out)["train"]).stack(["v_*"])[0, 0].tolist() == [0, 1, 2]


def test_a_pattern_gives_the_components_whose_name_an_array_has():
    made = with_fields("U_0", "U_1")
    made["U_2"], made["speed"] = np.ones(125), np.ones(125)
    dict(walk(made.data[0.0]))["Base_3_3/Zone/VertexFields/speed"][0] = "U"
    assert (made["U"].shape, made["U_*"].shape) == ((125,), (125, 3))


def test_a_tensor_is_whole_in_an_export_too():
    made = sample_of(box())
    made["S"] = np.random.default_rng(0).random((125, 3, 3))
    assert np.array_equal(made.to_pyvista()["Zone"]["S"], made["S"].reshape(125, 9))


def test_a_sample_follows_changes_to_its_trees():
    made = with_fields("a", "V_0", "V_1")
    nodes = dict(walk(made.data[0.0]))
    points, zone = nodes["Base_3_3/Zone/VertexFields"], nodes["Base_3_3/Zone"]
    assert (made["a"][0], made["VertexFields/V"].shape) == (1, (125, 2))
    points[2].append(data_array("V_2", np.ones(125)))
    assert made["VertexFields/V"].shape == (125, 3)
    position = [node[0] for node in points[2]].index("a")
    points[2][position] = data_array("a", np.zeros(125))
    assert made["a"][0] == 0
    points[2][position][0] = "b"
    assert ("b" in made, "a" in made) == (True, False)
    zone[2].append(cells := ["CellCenterFieldsToo", None, [data_array("c", np.ones(64))], "X_t"])
    assert made["b"][0] == 0
    cells[2].append(data_array("b", np.ones(64)))
    with pytest.raises(KeyError, match="could be any of"):
        made["b"]
    made.data[0.0] = with_fields("b").data[0.0]
    assert made["b"][0] == pickle.loads(pickle.dumps(made))["b"][0] == 1


@pytest.mark.parametrize(("name", "shape"), [("U", (125,)), ("V_2", (125, 3))])
def test_a_sample_finds_a_node_that_is_given_a_name_in_use(name, shape):
    made = with_fields("Ux", "Uy", "V_0", "V_1", "other")
    assert made[name[0]].shape == (125, 2)
    dict(walk(made.data[0.0]))["Base_3_3/Zone/VertexFields/other"][0] = name
    assert made[name[0]].shape == shape


def test_a_sample_finds_a_field_that_is_added_to_an_earlier_tree():
    made = simshard.Sample({0.0: with_fields("a").data[0.0], 1.0: with_fields("b").data[0.0]})
    assert made["VertexFields/b"][0] == 1
    points = dict(walk(made.data[0.0]))["Base_3_3/Zone/VertexFields"]
    points[2].append(data_array("b", np.zeros(125)))
    assert made["VertexFields/b"][0] == 0


def test_a_batch_follows_changes_to_its_arrays(campaigns):
    batch = whole(campaigns["exodus"][1])
    assert batch["displ"].shape == (1, 8, 3)
    batch.arrays["Zone/w"] = batch.arrays.pop("Base_3_3/Zone/VertexFields/displ_z")
    assert (batch["displ"].shape, batch["w"].shape) == ((1, 8, 2), (1, 8))


def test_a_name_with_a_star_at_a_later_time_goes_before_the_pattern():
    made = simshard.Sample({0.0: with_fields("y").data[0.0], 1.0: with_fields("y").data[0.0]})
    made["y*", 1.0] = np.zeros(125)
    assert made["y*"][0] == 0


def calls_to_look_up(features, names):
    """How many functions are called, in Python or in C, to look up all the names."""
    calls = []
    sys.setprofile(lambda *_: calls.append(None))
    try:
        for name in names:
            assert name in features
            features[name]
    finally:
        sys.setprofile(None)
    return len(calls)


def test_looking_up_every_field_is_linear_in_their_number(tmp_path):
    counts = []
    for size in (50, 200):
        scalars, vectors = ([f"{kind}{n}" for n in range(size)] for kind in "sv")
        fields = dict.fromkeys(scalars, np.ones(4)) | dict.fromkeys(vectors, np.ones((4, 2)))
        made = simshard.Sample.from_arrays({"points": np.eye(4, 3), **fields})
        simshard.save_to_disk(tmp_path / str(size), lambda _, made=made: made, {"train": [0]})
        batch = whole(simshard.open_dataset(tmp_path / str(size))["train"])
        counts.append([calls_to_look_up(own, fields) for own in (made, batch)])
    assert (np.divide(counts[1], counts[0]) < 4.5).all()
