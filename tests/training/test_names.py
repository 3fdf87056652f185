"""A name means the same everywhere, and the default loader takes whatever was ingested."""

import warnings

import campaigns
import numpy as np
import pytest
from batches import whole
from meshes import unpacked
from samples import SHARED, arrays, sample, shared_data, write_run

import simshard

VELOCITY = np.arange(32.0).reshape(16, 2)
LONG = "a_velocity_whose_name_is_too_long_for_cgns"


def leaves(paths):
    return sorted(path.rpartition("/")[2] for path in paths if "Fields" in path)


@pytest.mark.parametrize("name", ["U", "U_*", "U_?", "VertexFields/U", "VertexFields/U_*"])
def test_a_vectors_name_and_pattern_mean_the_same_everywhere(name, stages, runs, out):
    write_run(runs, "good", 0, U=VELOCITY, Ux=np.ones(16))
    write_run(runs, "fast", 1, U=VELOCITY * [1, 10], Ux=np.ones(16))
    checks = {"required": [name], "fields": {name: {"max": 100}}}
    report = stages.ingest(checks=checks, fields=[name, "pressure"])
    assert [(each.run, "U_1" in each.reason) for each in report.quarantined] == [("fast", True)]
    train = simshard.open_dataset(out)["train"]
    assert leaves(train[0].features) == ["U_0", "U_1", "pressure"]
    read, batch = train.read(0, [name]), whole(train, features=[name])
    assert leaves(read.features) == leaves(batch) == ["U_0", "U_1"]
    assert name in read
    assert name in batch
    assert read[name].tolist() == batch[name][0].tolist() == VELOCITY.tolist()
    assert batch.masks[name].shape == batch.stack([name]).shape == (1, 16, 2)
    assert whole(train, features=[name], collate="concat").offsets[name].tolist() == [0, 16]


def test_tensors_long_names_and_stars_in_names(saved):
    stress = np.arange(64.0).reshape(16, 2, 2)
    named = arrays(0, S=stress, y=np.ones(16), **{LONG: VELOCITY, "y*": np.zeros(16)})
    train = saved(simshard.Sample.from_arrays(named))
    for name, value in [
        ("S", stress),
        ("S_*", stress),
        ("S_1", stress[:, 1]),
        (LONG, VELOCITY),
        ("y*", np.zeros(16)),
    ]:
        assert train.read(0, name)[name].tolist() == value.tolist()
        assert whole(train, features=name)[name][0].tolist() == value.tolist()
    made = train[0]
    made["pres*"] = np.ones(16)
    assert made["pressure"].tolist() == named["pressure"].tolist()
    with pytest.raises(KeyError, match="could be any of"):
        whole(train)["*"]


def test_a_pattern_without_a_slash_does_not_reach_into_the_nodes_above(stages, runs):
    write_run(runs, "a", 0, V=np.ones(16), U=VELOCITY)
    write_run(runs, "b", 1, V=np.ones(16), U=VELOCITY + 1)
    # `V*` would fit VertexFields, and brackets that name nothing are still a choice of characters.
    report = stages.ingest(
        checks={"fields": {"V*": {"max": 1}, "U_[0]": {"max": 30}}, "required": ["*Fields*"]}
    )
    assert [each.run for each in report.quarantined] == ["b"]


SHARED_NAME = 'Write "Global/U" for the parameter, or "VertexFields/U" for the field'


@pytest.mark.parametrize("field", [VELOCITY, VELOCITY[:, 0]])
@pytest.mark.parametrize("parameter", [{"U": 2.5}, {"U_0": 2.5, "U_1": 0.5}])
def test_a_name_of_both_a_parameter_and_a_field_is_refused_with_names_that_work(
    saved, field, parameter
):
    made = sample(0, **parameter)
    made["VertexFields/U"] = field
    train = saved(made)
    loader, batch = train.loader(normalize=True), whole(train)
    for use in (
        lambda: made["U"],
        lambda: made.__setitem__("U", field),
        lambda: made.__setitem__("U", 1.0),
        lambda: made.__delitem__("U"),
        lambda: batch["U"],
        lambda: batch.masks.get("U"),
        lambda: batch.stack(["U"]),
        lambda: train.read(0, ["U"]),
        lambda: train.loader(features=["U"]),
        lambda: train.loader(problem={"input_features": ["U"], "output_features": ["pressure"]}),
        lambda: loader.denormalize("U", field),
        lambda: loader.denormalize(["U"], field),
        lambda: loader.difference_stats("U"),
    ):
        with pytest.raises(KeyError, match=SHARED_NAME):
            use()
    for both in (made, batch, whole(train, features=["U*"])):
        assert "U" in both
        assert np.ravel(both["VertexFields/U"]).tolist() == field.ravel().tolist()
        assert np.ravel(both["Global/U"]).tolist() == list(parameter.values())
    assert whole(train, features=["VertexFields/U"])["U"][0].tolist() == field.tolist()


def test_a_name_is_shared_even_if_no_step_has_both():
    made = sample(0, steps=3, U=2.5)
    for time in made.times[1:]:
        made["VertexFields/U", time] = VELOCITY
    for key in ("U", ("U", 0.0), ("U", 0.25)):
        with pytest.raises(KeyError, match=SHARED_NAME):
            made[key]


def test_a_condition_is_refused_only_where_a_shared_name_could_be_either(saved):
    made = sample(0, U=2.5)
    made["VertexFields/U"] = VELOCITY
    assert len(saved(made).where("U == 2.5 and U.max == 31")) == 1
    del made["Global/U"]
    made["Global/U"] = [2.5, 0.5]
    with pytest.raises(ValueError, match=SHARED_NAME):
        saved(made).where("U.max == 31")
    assert len(saved(made).where("`Global/U.max` == 2.5 and `VertexFields/U.max` == 31")) == 1


def test_a_read_of_later_steps_has_the_parameters(saved):
    train = saved(sample(0, steps=3, mach=0.8, wing="naca", lift=np.arange(3.0)))
    later = train.read(0, times=slice(1, None))
    assert (later["mach", 0.25].item(), later["wing"].tobytes()) == (0.8, b"naca")
    assert [later["lift", time].item() for time in later.times] == [1, 2]
    only = train.read(0, ["pressure", "mach"], times=-1)
    assert (only.times, only["mach"].item(), "wing" in only) == ([0.5], 0.8, False)
    assert "mach" not in train.read(0, ["pressure"], times=-1)
    assert [each["mach"].item() for each in whole(train, window=2, collate=None).samples] == [
        0.8
    ] * 2


def test_a_joined_datasets_parameters_come_with_later_steps(saved):
    other = saved(simshard.Sample.from_arrays({"time": [0, 0.25], "cost": [1.0, 2.0], "cores": 8}))
    assert saved(sample(0, steps=2)).join(other).read(0, times=1)["cores"].item() == 8


def test_the_default_loader_masks_the_flux_that_openfoam_lacks_at_the_start(saved, tmp_path):
    case = simshard.read_run(unpacked("openfoam", tmp_path) / "binary")
    train = saved(case)
    with pytest.warns(UserWarning, match="Some steps have no value for .*phi") as said:
        batch = whole(train)
    assert len(said) == 1
    assert batch.masks["InternalFaceFields/phi"][0].all(axis=1).tolist() == [False, True, True]
    assert (batch["InternalFaceFields/phi"][0, 2] == case["InternalFaceFields/phi", 0.02]).all()
    assert whole(train, features="phi", times=slice(1, None)).masks["InternalFaceFields/phi"].all()
    last = whole(train, times=-1, features=["U", "p"])
    assert (last.stack(["U", "p"])[0, :, :3] == case["CellCenterFields/U", 0.02]).all()
    assert (last["p"][0] == case["CellCenterFields/p", 0.02]).all()
    assert (last["U"][0] == case["CellCenterFields/U", 0.02]).all()
    assert 0 < len(last.part("walls")["U"][0]) < len(last["U"][0])


def assert_loads(split, **channels):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some steps have no value")
        for options in ({}, {"normalize": True, **channels}):
            assert sum(len(batch) for batch in split.loader(**options)) == len(split) > 0


@pytest.mark.parametrize(
    "name", ["nested", "openfoam", "well", "pdebench", "arrays", "cars", "airfoils", "weather"]
)
def test_the_default_loader_takes_what_init_and_ingest_make(name, init, runs, tmp_path):
    if name != "openfoam":
        runs.mkdir(exist_ok=True)
    getattr(campaigns, name)(runs)
    init()
    assert_loads(simshard.open_dataset(tmp_path / "dataset")["train"])


@pytest.mark.filterwarnings("ignore:.*solver_files:UserWarning")
@pytest.mark.parametrize(
    "name", ["cgns/sqnz_s.adf.cgns", "exodus/block_crush_1.ex2", "vtk/ogs_mech_serial/mesh.pvd"]
)
def test_the_default_loader_takes_what_real_solvers_wrote(name, saved):
    shared_data("solver_files")
    # OpenGeoSys keeps the values of integration points as field data, which lies on no mesh.
    channels = {"channel_axis": {"*": None, "epsilon_ip": -1}} if "ogs" in name else {}
    assert_loads(saved(simshard.read_run(SHARED / "solver_files" / name)), **channels)


def test_arrays_with_other_numbers_of_axes_are_padded_too(saved):
    samples = (simshard.Sample.from_arrays({"q": np.ones(shape)}) for shape in [(20,), (20, 12)])
    assert whole(saved(*samples)).masks["q"].sum(axis=(1, 2)).tolist() == [20, 240]


def test_a_vector_of_more_than_ten_components_is_whole(stages, runs, out):
    write_run(runs, "a", 0, c_99=np.ones(16), **{f"c_{n}": np.full(16, n) for n in range(12)})
    stages.ingest(fields=["c"])
    train = simshard.open_dataset(out)["train"]
    assert "c_99" not in train[0]
    assert train.read(0, "c")["c"][0].tolist() == whole(train)["c_*"][0, 0].tolist() == [*range(12)]
