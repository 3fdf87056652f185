"""Stacking, normalising each channel, and choosing steps."""

import numpy as np
import pytest
from batches import whole
from samples import flip, sample
from shapes import box, sample_of
from vtk_files import write
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData

import simshard
from simshard.transforms import geometry, grid

VELOCITY = {"velocity": {"components": ["u", "v"]}}


def on_grid(seed, **more):
    random = np.random.default_rng(seed)
    velocity = random.normal([1000, 0], [50, 0.002], (12, 10, 2))
    named = {"velocity": velocity, "label": random.integers(0, 3, (12, 10)), "Re": 100 * seed}
    return simshard.Sample.from_arrays(named | more)


@pytest.fixture
def grids(saved):
    return saved(*map(on_grid, range(4)), schema=VELOCITY)


def test_each_channel_is_normalised_and_labels_stay(grids):
    loader = grids.loader(shuffle=False, normalize=True)
    (batch,), plain = loader, whole(grids)
    assert batch["velocity"].mean(axis=(0, 1, 2)) == pytest.approx([0, 0], abs=1e-9)
    assert batch["velocity"].std(axis=(0, 1, 2)) == pytest.approx([1, 1])
    assert (batch["label"].tobytes(), batch["Re"].std()) == (plain["label"].tobytes(), 1)
    assert loader.denormalize("velocity", batch["velocity"]) == pytest.approx(plain["velocity"])
    joined = whole(grids, normalize=True, collate="concat")["velocity"]
    assert (joined == batch["velocity"].reshape(-1, 10, 2)).all()


def test_min_max_scaling_goes_from_zero_to_one(grids):
    loader = grids.loader(normalize=True, scaling="minmax")
    (batch,) = loader
    for extreme, expected in [(np.min, 0), (np.max, 1)]:
        assert [*extreme(batch["velocity"], axis=(0, 1, 2)), extreme(batch["Re"])] == [expected] * 3
    assert loader.denormalize("Re", 1) == 300


def test_a_wide_field_on_a_mesh_has_channels_and_a_history_has_none(saved):
    wide = np.random.default_rng(0).normal(np.arange(12), 1, (16, 12))
    made = [sample(n, Y=wide) for n in range(2)]
    made[0]["Global/history"], made[1]["Global/history"] = [1.0, 3.0], [1.0, 3.0, 1.0, 3.0]
    batch = whole(saved(*made), normalize=True)
    assert batch["Y"].mean(axis=(0, 1)) == pytest.approx(np.zeros(12), abs=1e-12)
    assert batch["history"].tolist() == [[-1, 1, 0, 0], [-1, 1, -1, 1]]


def test_the_training_split_is_read_once_and_serves_the_others(out):
    ids = {"train": range(3), "test": [3]}
    simshard.save_to_disk(out, lambda n: on_grid(n + 50), ids, schema=VELOCITY)
    dataset = simshard.open_dataset(out)
    seen = whole(dataset["train"])["velocity"]
    expected = (dataset["test"][0]["velocity"] - seen.mean((0, 1, 2))) / seen.std((0, 1, 2))
    (shard,) = out.glob("data/train/*")
    for given in (True, True, dataset["train"]):
        assert whole(dataset["test"], normalize=given)["velocity"][0] == pytest.approx(expected)
        # A second pass over the training samples would fail.
        shard.write_bytes(shard.read_bytes().replace(seen[1].tobytes()[:64], bytes(64)))
    with pytest.raises(simshard.DamageError):
        dataset["train"][1]
    own = whole(dataset["test"], normalize=dataset["test"])["velocity"]
    assert own.std(axis=(0, 1, 2)) == pytest.approx([1, 1])
    with pytest.raises(ValueError, match=r"channels of Global/velocity apart\. Give the split"):
        dataset["test"].loader(normalize=dataset["train"].stats)


def test_a_mixture_pools_each_channel(saved):
    both = simshard.mix([saved(on_grid(0)), saved(on_grid(1), on_grid(2), schema=VELOCITY)])
    assert whole(both, normalize=True)["velocity"].std(axis=(0, 1, 2)) == pytest.approx([1, 1])


def test_damage_in_the_pass_is_an_error_or_skipped(saved):
    train = saved(on_grid(70), on_grid(71), schema=VELOCITY)
    (shard,) = train.folder.glob("data/train/*")
    flip(shard, shard.read_bytes().index(on_grid(70)["velocity"].tobytes()))
    skipping = simshard.open_dataset(train.folder, on_error="skip")["train"].loader(normalize=True)
    mean = on_grid(71)["velocity"].mean(axis=(0, 1))
    assert skipping.denormalize("velocity", np.zeros(2)) == pytest.approx(mean)
    with pytest.raises(simshard.DamageError):
        train.loader(normalize=True)


def test_a_grid_is_stacked_with_its_channels_first(grids, torch):
    loader = grids.loader(shuffle=False, normalize=True)
    (batch,), plain = loader, whole(grids)
    names = ["label", "velocity", "Re"]
    stacked = plain.stack(names)
    assert (stacked.shape, stacked.flags.c_contiguous) == ((4, 4, 12, 10), True)
    assert (stacked[:, 0] == plain["label"]).all()
    assert (stacked[:, 2] == plain["velocity"][..., 1]).all()
    assert (stacked[:, 3] == plain["Re"][..., None]).all()
    assert (plain.stack(names, channels_first=False) == np.moveaxis(stacked, 1, -1)).all()
    tensor = batch.to().stack(names)
    assert loader.denormalize(names, tensor, axis=1).numpy() == pytest.approx(stacked)
    for name in (names, "velocity"):
        with pytest.raises(ValueError, match="as in axis=1"):
            loader.denormalize(name, tensor)


def test_a_structured_zone_and_a_vtk_image_are_grids_too(saved, tmp_path):
    made = grid(sample_of(box()), [5, 4, 3])
    stacked = whole(saved(made), features="T").stack(["points", "T"])
    assert (stacked[0, [0, 3]] == [made["CoordinateX"], made["T"]]).all()

    image = vtkImageData()
    image.SetDimensions(5, 4, 1)
    for holder, count in ((image.GetPointData(), 20), (image.GetCellData(), 12)):
        array = numpy_to_vtk(np.arange(count, dtype=float), deep=True)
        array.SetName(f"of_{count}")
        holder.AddArray(array)
    batch = whole(saved(simshard.read_run(write(image, tmp_path / "image.vti"))))
    assert (batch.stack("of_20") == np.arange(20).reshape(1, 1, 4, 5)).all()
    assert batch.stack(["points", "of_12"])[0, 0].tolist() == [[0.5, 1.5, 2.5, 3.5]] * 3


def test_a_mesh_is_stacked_with_its_channels_last(saved):
    velocity = np.arange(96, dtype=np.float32).reshape(3, 16, 2)
    train = saved(*(sample(n, steps=3, U=velocity + n, mach=n / 10) for n in range(2)))
    loader = train.loader(shuffle=False, normalize=True)
    stacked = whole(train).stack(["U", "mach"])
    assert (stacked.shape, stacked.dtype) == ((2, 3, 16, 3), np.float32)
    assert (stacked[1, ..., :2] == velocity + 1).all()
    joined = whole(train, collate="concat").stack(["U", "mach"])
    assert (joined == np.concatenate(list(stacked), axis=1)).all()
    assert whole(train).stack(["U"], channels_first=True).shape == (2, 3, 2, 16)
    assert whole(train).stack("mach").tolist() == [[0], [0.1]]
    restored = loader.denormalize("U", next(iter(loader))["U"])
    assert restored == pytest.approx(stacked[..., :2], abs=1e-4)


def test_fields_on_other_points_are_not_stacked(saved):
    batch = whole(saved(geometry(sample_of(box()))))
    with pytest.raises(ValueError, match=r"not lie on the same points: T \(1, 125\) on the points"):
        batch.stack(["T", "volume"])
    with pytest.raises(KeyError, match='Did you mean "volume"'):
        batch.stack(["volum"])


def squares(steps, **more):
    values = np.arange(steps, dtype=float)[:, None, None] ** 2 * np.ones((16, 2)) * [1, 10]
    return sample(steps, steps=steps, U=values, **more)


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({"window": 3, "gap": 2}, [[0, 2, 4], [1, 3, 5], [2, 4, 6]]),
        ({"window": 2, "gap": 3, "stride": 2, "times": slice(1, None)}, [[1, 4], [3, 6]]),
        ({"window": 2, "times": slice(None, None, 3)}, [[0, 3], [3, 6]]),
        ({"times": slice(-2, None)}, [[5, 6]]),
        ({"time_range": (0.5, 1.0 - 1e-9)}, [[2, 3, 4]]),
        ({"time_range": (1.0, None), "window": 2}, [[4, 5], [5, 6]]),
    ],
)
def test_a_range_and_a_gap_choose_the_steps(saved, options, steps):
    train = saved(squares(7, mach=0.5))
    batch = whole(train, **options)
    assert (batch.times * 4).tolist() == steps
    assert (batch["U"][:, :, 0, 0] == np.square(steps)).all()
    assert batch["mach"].tolist() == [[0.5]] * len(steps)
    assert [
        each.times for each in whole(train, collate=None, **options).samples
    ] == batch.times.tolist()


def test_one_step_has_no_time_axis_and_a_sample_outside_the_range_is_named(saved):
    train = saved(squares(3), squares(5))
    assert whole(train, times=-1)["U"][:, 0].tolist() == [[4, 40], [16, 160]]
    with pytest.warns(UserWarning, match="1 sample of train has no step in the chosen range"):
        assert whole(train, time_range=(0.6, 9)).runs == ["1"]


def test_differences_follow_the_gap_the_range_and_the_normalisation(saved):
    train = saved(squares(5), squares(7))
    later = {"gap": 2, "times": slice(1, None), "normalize": True}
    for options in ({}, later, {"time_range": (0.25, 0.75)}):
        loader = train.loader(100, window=2, **options)
        change = np.diff(next(iter(loader))["U"], axis=1).reshape(-1, 2)
        found = loader.difference_stats("U")
        for key, figure in {
            "min": np.min,
            "max": np.max,
            "mean": np.mean,
            "variance": np.var,
        }.items():
            assert found[key] == pytest.approx(figure(change, axis=0))
    with pytest.raises(ValueError, match="no two steps"):
        saved(sample(0)).loader().difference_stats("pressure")


def test_a_range_of_large_times_is_exact(saved):
    times = 1.7e9 + 60 * np.arange(100)
    train = saved(simshard.Sample.from_arrays({"time": times, "u": np.ones((100, 12))}))
    assert whole(train, time_range=(times[50], times[51])).times.tolist() == [[*times[50:52]]]


def test_the_training_split_decides_which_axes_are_channels(out):
    def rows(count):
        values = np.random.default_rng(count).normal(0, [1, 1000, 1], (count, 3))
        return simshard.Sample.from_arrays({"v": values, "label": np.arange(count % 9 + 1) % 3})

    schema = {"v": {"components": ["x", "y", "z"]}}
    simshard.save_to_disk(out, rows, {"train": [40, 30], "test": [2, 31]}, schema=schema)
    dataset = simshard.open_dataset(out, cache=out.parent / "own cache")
    train, test = (dataset[name].loader(normalize=True) for name in ("train", "test"))
    assert (train.denormalize("v", np.ones(3)) == test.denormalize("v", np.ones(3))).all()
    assert next(iter(test))["label"].dtype.kind == "i"
    assert any((out.parent / "own cache").iterdir())


def test_what_a_sample_lacks_is_not_stacked(saved):
    velocity = np.ones((16, 3))
    train = saved(sample(0, U=velocity[:, :2]), sample(1, extra=2.0, U=velocity))
    for batch in (whole(train), next(iter(train.loader(1, shuffle=False)))):
        with pytest.raises(ValueError, match='Run 0 has no "Global/extra"'):
            batch.stack(["pressure", "extra"])
    with pytest.raises(ValueError, match=r"lack a component.*U_2 \(16,\)"):
        whole(train, collate="concat")["U"]


def test_a_parameter_does_not_overflow_a_narrow_field(saved):
    train = saved(sample(0, half=np.ones(16, np.float16), Re=1e6))
    assert whole(train).stack(["half", "Re"])[0, 0].tolist() == [1, 1e6]
    with pytest.raises(ValueError, match="for arrays on no mesh"):
        train.loader(channel_axis={"half": None})
