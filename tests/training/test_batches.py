"""What a batch holds: ragged meshes, windows of time, problems and normalisation."""

import numpy as np
import pytest
from batches import whole
from plain import Stages
from samples import PRESSURE, arrays, sample

import simshard
from simshard.store.base import manifest_bytes
from simshard.store.local import LocalStore

SIDES, STEPS = (3, 5, 4, 3, 4), (4, 6, 5, 4, 4)
X = "Base_2_2/Zone/GridCoordinates/CoordinateX"
FIT = {
    "input_features": ["Base_2_2", "Base_2_2/Zone", X, X + "_times", "Global/mach"],
    "output_features": [PRESSURE],
    "train_split": {"train": [0, 2]},
    "test_split": {"test": "all"},
}


def pressure(i):
    return 1e5 + 10 * arrays(i, SIDES[i], STEPS[i])["pressure"]


def build(i):
    nodes = SIDES[i] ** 2
    more = {"mach": i / 10, "blades": 3 + i, "wing": "naca", "wall": np.arange(nodes) % 2}
    more |= {"lift": np.arange(STEPS[i]) * float(i), "pressure": None if i == 4 else pressure(i)}
    return sample(i, side=SIDES[i], steps=STEPS[i], **more)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("dataset")
    ids = {"train": range(3), "test": [3], "withheld": [4]}
    simshard.save_to_disk(root, build, ids, pb_defs={"fit": FIT})
    return simshard.open_dataset(root)


def saved(out, *samples):
    simshard.save_to_disk(out, samples.__getitem__, {"train": range(len(samples))})
    return simshard.open_dataset(out)["train"]


def test_padding_keeps_every_value_and_masks_the_rest(dataset):
    batch = whole(dataset["train"])
    shapes = {name: batch[name].shape for name in ("pressure", "lift", "mach", "CoordinateX")}
    assert shapes == {
        "pressure": (3, 6, 25),
        "lift": (3, 6, 1),
        "mach": (3, 1),
        "CoordinateX": (3, 25),
    }
    for i in range(3):
        assert (
            batch["pressure"][i][batch.masks["pressure"][i]].tolist()
            == pressure(i).ravel().tolist()
        )
        assert batch["wall"][i, STEPS[i] - 1].sum() == SIDES[i] ** 2 // 2
    assert not batch["pressure"][~batch.masks["pressure"]].any()
    assert np.isnan(batch.times).sum(axis=1).tolist() == [2, 0, 1]
    assert ("wing" in batch, batch["ElementConnectivity"].dtype) == (False, np.int32)
    with pytest.raises(KeyError, match='Did you mean "pressure"'):
        batch["presure"]


def test_windows_are_items_and_concatenate_with_offsets(dataset):
    batch = whole(dataset["train"], window=3, stride=2, collate="concat")
    windows = [(0, 0), (1, 0), (1, 2), (2, 0), (2, 2)]
    offsets = batch.offsets["pressure"]
    assert offsets.tolist() == batch.offsets["CoordinateX"].tolist() == [0, 9, 34, 59, 75, 91]
    for n, (i, first) in enumerate(windows):
        assert (batch.runs[n], batch.times[n, 0], batch["mach"][n]) == (str(i), first / 4, i / 10)
        own = batch["pressure"][:, offsets[n] : offsets[n + 1]]
        assert own.tobytes() == pressure(i)[first : first + 3].tobytes()


def test_samples_that_are_too_short_or_do_not_concatenate_are_named(dataset):
    with pytest.warns(UserWarning, match="1 sample of train has fewer time steps than window=5"):
        assert whole(dataset["train"], window=5).runs == ["1", "1", "2"]
    with pytest.raises(ValueError, match=r"runs 0, 1, 2.*number of time steps.*window"):
        whole(dataset["train"], collate="concat")


def test_a_steady_dataset_has_no_time_axis_and_a_lacking_field_no_values(out):
    split = saved(out, sample(0, q=np.ones(16, ">f4")), sample(1, side=3))
    batch = whole(split, collate="concat")
    assert (batch["pressure"].shape, batch.offsets["q"].tolist()) == ((25,), [0, 16, 16])
    assert [each["q"].shape for each in split.loader(1, shuffle=False)] == [(1, 16), (1, 0)]


def moving(seed, steps=(1, 2)):
    built = sample(seed, steps=3)
    for step in steps:
        later = sample(seed, steps=3, points=arrays(0)["points"] + [step, 0])
        built.data[step / 4] = later.data[step / 4]
    return built


def test_a_moving_mesh_has_a_time_axis_and_is_never_taken_for_a_still_one(tmp_path):
    batch = whole(saved(tmp_path / "a", moving(0), moving(1, ())), window=3)
    assert batch["CoordinateX"][:, :, 0].tolist() == [[0, 1, 2], [0, 0, 0]]
    assert (batch["CoordinateY"].ndim, batch["ElementConnectivity"].ndim) == (3, 2)
    later = saved(tmp_path / "b", moving(0, ()), moving(1))
    for still, moved in [later.loader(1, shuffle=False, features=name) for name in ("*", X)]:
        assert (
            still["CoordinateX"][0, :, 0].tolist() == still.points[0, :, 0, 0].tolist() == [0] * 3
        )
        assert moved["CoordinateX"][0, :, 0].tolist() == [0, 1, 2]
    points = whole(later, features="pressure").points
    assert points[:, :, 0, 0].tolist() == [[0, 0, 0], [0, 1, 2]]


def test_a_later_mesh_that_moves_needs_a_copy_where_no_schema_records_it(tmp_path, out):
    saved(tmp_path / "old", moving(0, ()), moving(1))
    manifest = LocalStore(tmp_path / "old").manifest().model_copy(update={"stored_schema": None})
    for name in ("manifest.json", "versions/1.json"):
        (tmp_path / "old" / name).write_bytes(manifest_bytes(manifest))
    old = simshard.open_dataset(tmp_path / "old")["train"]
    for use in (lambda: whole(old), lambda: whole(old, features="pressure").points):
        with pytest.raises(ValueError, match=r"Run 1: .* changes in time, unlike.*simshard ingest"):
            use()
    Stages(tmp_path / "old", out).ingest()
    assert whole(simshard.open_dataset(out)["train"])["CoordinateX"].shape == (2, 3, 16)


def test_a_field_is_never_made_up_for_a_step_that_lacks_it(out):
    gappy = sample(0, steps=3)
    del gappy["pressure", 0.25]
    split = saved(out, gappy)
    with pytest.raises(ValueError, match=r"pressure.* has no value at t=0\.25"):
        whole(split, features="pressure")
    with pytest.warns(UserWarning, match="Some steps have no value for .*pressure"):
        assert whole(split).masks["pressure"][0].sum(axis=1).tolist() == [16, 0, 16]
    with pytest.warns(UserWarning, match="Some steps have no value for .*pressure"):
        values = whole(split, collate="concat")["pressure"]
    assert np.isnan(values).sum(axis=1).tolist() == [0, 16, 0]


def test_a_problem_gives_its_inputs_outputs_and_samples(dataset):
    batch = whole(dataset["train"], problem="fit", features=["wall"])
    assert (batch.runs, len(batch.arrays)) == (["0", "2"], 4)
    assert (sorted(batch.inputs), list(batch.outputs)) == ([X, "Global/mach"], [PRESSURE])
    assert whole(dataset["withheld"], problem="fit").outputs == {}
    both = FIT | {"test_split": {"train": [1]}}
    with pytest.raises(ValueError, match="both for training and for testing"):
        whole(dataset["train"], problem=both)
    assert whole(dataset["train"], problem=both | {"train_split": {}}).runs == ["1"]


def test_normalisation_is_by_the_training_split_whichever_is_read(dataset):
    train = whole(dataset["train"], normalize=True)
    values = train["pressure"][train.masks["pressure"]]
    assert (values.mean(), values.std()) == pytest.approx((0, 1), abs=1e-9)
    assert train["blades"][:, 0] == pytest.approx([-(1.5**0.5), 0, 1.5**0.5])
    assert (train["wall"].dtype.kind, train["CoordinateX"].max()) == ("i", 1)

    for options, used in [
        ({"normalize": True}, [0, 1, 2]),
        ({"normalize": True, "problem": "fit"}, [0, 2]),
        ({"normalize": dataset["train"].where("mach > 0").stats}, [1, 2]),
    ]:
        seen = np.concatenate([pressure(i).ravel() for i in used])
        loader = dataset["test"].loader(**options)
        (batch,) = loader
        assert batch["pressure"][0] == pytest.approx((pressure(3) - seen.mean()) / seen.std())
        assert loader.denormalize("pressure", batch["pressure"][0]) == pytest.approx(pressure(3))
    withheld = dataset["withheld"].loader(problem="fit", normalize=True)
    assert withheld.denormalize("pressure", 0) == pytest.approx(1e5, abs=5)


def test_a_constant_becomes_zero_and_a_mixture_pools_its_statistics(tmp_path):
    splits = [
        saved(tmp_path / str(i), sample(i, q=np.full(16, 0.1), r=np.full(16, i, "f4")))
        for i in (1, 3)
    ]
    batch = whole(simshard.mix(splits), normalize=True)
    assert np.abs(batch["q"]).max() < 1e-15
    assert (batch["r"][:, 0].tolist(), batch["r"].dtype) == ([-1, 1], np.float32)


def test_without_a_training_split_normalisation_asks_for_statistics(out):
    simshard.save_to_disk(out, sample, {"a": [0], "b": [1]})
    with pytest.raises(ValueError, match=r"normalize=split\.stats"):
        simshard.open_dataset(out)["a"].loader(normalize=True)


def test_samples_can_stay_as_they_are_for_a_transform(dataset):
    def times(batch):
        return [(each.times, "wall" in each) for each in batch.samples]

    read = whole(dataset["test"], window=3, features="pressure", collate=None, transform=times)
    assert read == [([0, 0.25, 0.5], False), ([0.25, 0.5, 0.75], False)]


def test_to_makes_tensors_and_casts_only_floats(dataset):
    torch = pytest.importorskip("torch", reason="torch is not installed")
    batch = whole(dataset["train"], problem="fit", features=["wall", "wing"]).to(
        "cpu", torch.float32
    )
    assert batch.outputs["pressure"] is batch["pressure"]
    found = [each.dtype for each in (batch["pressure"], batch["wall"], batch.masks[X], batch.valid)]
    assert found == [torch.float32, torch.int64, torch.bool, torch.bool]
    assert batch["wing"][0].tobytes() == b"naca"


def test_one_split_in_two_roles_is_normalised_by_its_training_samples(dataset):
    train, both = dataset["train"], FIT | {"test_split": {"train": [1]}}
    seen = np.concatenate([pressure(i).ravel() for i in (0, 2)])
    for role, runs in [("train", ["0", "2"]), ("test", ["1"])]:
        loader = train.loader(shuffle=False, problem=both, role=role, normalize=True)
        assert next(iter(loader)).runs == runs
        assert loader.denormalize("pressure", 1) == pytest.approx(seen.mean() + seen.std(), 1e-12)
    with pytest.raises(ValueError, match="would learn from the problem's test samples"):
        train.loader(problem=both | {"train_split": {}}, normalize=True)
    with pytest.raises(ValueError, match='test_split has nothing of "train"'):
        train.loader(problem="fit", role="test")


def test_a_node_among_the_inputs_is_all_below_it_but_the_outputs(dataset):
    def inputs(given, wanted):
        problem = {"input_features": given, "output_features": wanted}
        return {p.rpartition("/")[2] for p in whole(dataset["test"], problem=problem).inputs}

    assert inputs(["Global"], ["lift", "wing"]) == {"mach", "blades"}
    assert inputs(["Global", "mach"], ["lift"]) == {"mach"}
    assert inputs(["pressure"], ["pressure"]) == {"pressure"}
    with pytest.raises(ValueError, match="input_features, VertexFields, give no field"):
        inputs(["VertexFields"], ["pressure", "wall"])


def test_a_dataset_counts_once_in_the_statistics_however_many_splits_it_gives(tmp_path):
    one, other = (saved(tmp_path / str(i), sample(i, r=np.full(16, i, "f4"))) for i in (1, 3))
    again = simshard.open_dataset(tmp_path / "1")["train"].where("position == 0")
    assert simshard.mix([one, again, other]).loader(normalize=True).denormalize("r", 0) == 2


def test_a_field_of_the_last_step_alone_is_not_copied_to_earlier_ones(out):
    late = sample(0, steps=3)
    late.data[0.5] = sample(0, wear=np.ones(16), drag=2.0).data[0]
    split = saved(out, late)
    with pytest.raises(ValueError, match=r"wear.* has no value at t=0\."):
        whole(split, features="wear")
    with pytest.warns(UserWarning, match="Some steps have no value for .*wear"):
        assert whole(split).masks["wear"][0].any(axis=1).tolist() == [False, False, True]
    assert whole(split, features="drag")["drag"].tolist() == [[2]]


def test_a_batchs_memory_is_reused_only_once_nothing_refers_to_it(out, torch):
    grids = (simshard.Sample.from_arrays({"u": np.full((400, 400), n)}) for n in range(10))
    kept, addresses = [], set()
    for number, batch in enumerate(saved(out, *grids).loader(1, shuffle=False)):
        addresses.add(batch["u"].ctypes.data)
        assert batch.masks["u"].all()
        batch.masks["u"][:] = False
        kept += [batch["u"][0, 5:]] * (number == 0) + [batch.to()["u"][0].T] * (number == 1)
    assert [float(each.max()) for each in kept] == [0, 1]
    assert len(addresses) <= 4
