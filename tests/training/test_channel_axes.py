"""The channels of an array on no mesh are stated, declared or refused."""

import numpy as np
import pytest
import yaml
from batches import whole
from samples import sample

import simshard


def random(*shape):
    return np.random.default_rng(0).lognormal(size=shape)


def meshless(values, **more):
    return [simshard.Sample.from_arrays({"q": value, **more}) for value in values]


def standardised(values, channels):
    others = tuple(set(range(values.ndim)) - set(channels))
    return (values - values.mean(others, keepdims=True)) / values.std(others, keepdims=True)


@pytest.mark.parametrize(
    ("shape", "declaration", "channels"),
    [
        ((6, 6, 20), {"components": [f"Y{n}" for n in range(20)]}, (3,)),
        ((3, 6, 5), {"components": ["u", "v", "w"]}, (1,)),
        ((6, 5, 2, 2), {"axes": ["x", "y", "component", "component"]}, (3, 4)),
        ((12,), {"components": list("abcdefghijkl")}, (1,)),
        ((4, 4, 4), {"axes": ["x", "component", "y"]}, (2,)),
        ((12, 10, 2), {"axes": ["x", "y", "z"]}, ()),
        ((3,), {"axes": ["x"]}, ()),
    ],
)
def test_the_schema_says_which_axes_are_channels(saved, shape, declaration, channels):
    values = random(3, *shape)
    train = saved(*meshless(values), schema={"q": declaration})
    assert whole(train, normalize=True)["q"] == pytest.approx(standardised(values, channels))


def test_channel_axis_goes_before_the_schema_and_a_name_before_a_pattern(saved):
    values = random(3, 6, 5, 2)
    train = saved(*meshless(values, Re=3), schema={"q": {"components": ["u", "v"]}})
    assert whole(train, channel_axis={"*": None}).stack(["q", "Re"]).shape == (3, 2, 6, 5, 2)
    for given, channels in [({"q": None}, ()), ({"q": 1, "*": None}, (2,))]:
        batch = whole(train, normalize=True, channel_axis=given)
        assert batch["q"] == pytest.approx(standardised(values, channels))
    with pytest.raises(ValueError, match="no axis 3"):
        train.loader(normalize=True, channel_axis={"q": 3})


@pytest.mark.parametrize(
    ("shape", "axis", "channels"),
    [
        ((12, 10, 2), -1, (3,)),
        ((8, 8, 20), -1, (3,)),
        ((3, 8, 8), 0, (1,)),
        ((6, 5, 2, 2), (-2, -1), (3, 4)),
        ((40, 12), -1, (2,)),
        ((3,), -1, (1,)),
    ],
)
def test_open_channels_are_refused_only_where_they_matter_and_each_answer_works(
    saved, shape, axis, channels
):
    values = random(3, *shape)
    train = saved(*meshless(values))
    batch = whole(train)
    assert (batch["q"] == values).all()
    for use in (lambda: batch.stack(["q"]), lambda: train.loader(normalize=True)):
        with pytest.raises(simshard.UsageError, match="nothing says") as refusal:
            use()
    question, *lines = str(refusal.value).splitlines()
    for line, given, axes in zip(lines, (axis, None), (channels, ()), strict=True):
        assert f'channel_axis={{"q": {given}}}' in question
        expected = pytest.approx(standardised(values, axes))
        declared = saved(*meshless(values), **yaml.safe_load(line))
        assert whole(declared, normalize=True)["q"] == expected
        assert whole(train, normalize=True, channel_axis={"q": given})["q"] == expected


def test_components_that_fit_two_axes_settle_nothing(saved):
    train = saved(*meshless(random(2, 2, 9, 2)), schema={"q": {"components": ["u", "v"]}})
    with pytest.raises(ValueError, match="nothing says"):
        train.loader(normalize=True)


def test_a_square_and_a_line_in_time_need_no_key_nor_does_what_lies_on_them(saved):
    values = random(3, 8, 8)
    square = saved(*meshless(values, side=np.arange(8.0), one=random(8, 8, 1)))
    batch = whole(square, normalize=True)
    assert batch["q"] == pytest.approx(standardised(values, ()))
    assert (batch["side"].std(), batch.stack(["q", "one"]).shape) == (
        pytest.approx(1),
        (3, 2, 8, 8),
    )
    values = random(3, 120, 10)
    line = saved(*meshless(values, time=np.arange(120.0)))
    assert whole(line, normalize=True)["q"] == pytest.approx(standardised(values, ()))
    with pytest.raises(ValueError, match=r"axes: \[time, component\]"):
        saved(*meshless(values[:, :5, :6], time=np.arange(5.0))).loader(normalize=True)


@pytest.mark.parametrize("sizes", [{"x": 6, "y": 6, "z": 4}, {"t": 5, "x": 7}])
def test_an_array_whose_axes_all_have_coordinates_needs_no_key(saved, sizes):
    values = random(3, *sizes.values())
    train = saved(*meshless(values, **{name: random(size) for name, size in sizes.items()}))
    assert whole(train, normalize=True)["q"] == pytest.approx(standardised(values, ()))


def test_an_offered_axis_is_not_one_that_has_another_length(saved):
    arrays = {"u": (("x",), random(8)), "x": random(8), "inlet": random(3)}
    with pytest.raises(ValueError, match=r"inlet: \{axes: \[y\]"):
        saved(simshard.Sample.from_arrays(arrays)).loader(normalize=True)


def test_channel_axis_may_repeat_what_a_grid_says_of_its_fields(saved):
    named = {"v": (("x", "y", "component"), random(6, 5, 2)), "p": (("x", "y"), random(6, 5))}
    train = saved(simshard.Sample.from_arrays(named))
    batch = whole(train, normalize=True, channel_axis={"v": -1, "p": None})
    assert batch.stack(["v", "p"]).std(axis=(0, 2, 3)) == pytest.approx([1, 1, 1])
    with pytest.raises(ValueError, match="for arrays on no mesh"):
        train.loader(channel_axis={"v": None})


def test_stacking_takes_the_only_reading_that_gives_one_grid(saved):
    values = random(2, 12, 10, 5)
    loader = saved(*meshless(values, mask=random(12, 10), inlet=random(3))).loader(shuffle=False)
    stacked = next(iter(loader)).stack(names := ["q", "mask", "inlet"])
    assert stacked.shape == (2, 9, 12, 10)
    assert (stacked[:, :5] == np.moveaxis(values, -1, 1)).all()
    assert (loader.denormalize(names, stacked, axis=1) == stacked).all()

    made = sample(0)
    made["Global/shape"], made["Global/curve"] = np.arange(12.0), np.arange(16.0)
    batch = whole(saved(made))
    for name, first in (("pressure", 1), ("points", 2)):
        assert batch.stack([name, "shape"])[0, :, first:].tolist() == [[*range(12)]] * 16
    with pytest.raises(ValueError, match=r'"curve" has the shape \(16,\)'):
        batch.stack(["pressure", "curve"])


def test_channels_that_differ_between_samples_or_datasets_are_refused(saved):
    uneven = saved(*meshless([random(9, 2), random(9, 3)]))
    with pytest.raises(ValueError, match="differ in their numbers of channels of Global/q"):
        uneven.loader(normalize=True, channel_axis={"q": -1})
    splits = [
        saved(*meshless([random(2, 3)]), schema={"q": {"axes": axes}})
        for axes in (["x", "component"], ["component", "x"])
    ]
    with pytest.raises(ValueError, match="schemas disagree"):
        simshard.mix(splits).loader(normalize=True)


def test_keyed_samples_take_a_schema_and_their_bare_shards_channel_axis(saved):
    values = random(3, 6, 5, 2)
    keyed = [{"__key__": f"s{n}", "q.npy": value} for n, value in enumerate(values)]
    train = saved(*keyed, schema={"q": {"components": ["u", "v"]}})
    assert whole(train, normalize=True)["q"] == pytest.approx(standardised(values, (3,)))
    (shard,) = train.folder.glob("data/train/*")
    (bare := train.folder.with_name(f"{train.folder.name}.tar")).write_bytes(shard.read_bytes())
    (ordinary,) = simshard.open_dataset(bare).values()
    assert whole(ordinary, channel_axis={"q": -1}).stack(["q"]).shape == (3, 2, 6, 5)
    with pytest.raises(ValueError, match="channel_axis"):
        whole(ordinary).stack(["q"])
