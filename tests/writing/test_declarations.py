"""The argument `schema` of `save_to_disk`."""

import numpy as np
import pytest

import simshard

SQUARE = {"time": np.arange(4.0), "x": np.arange(4.0) / 2}
SCHEMA = {"u": {"axes": ["x", "time"], "units": "m/s"}}


def square(number):
    return SQUARE | {"u": number + np.arange(16.0).reshape(4, 4)}


def test_an_ambiguity_shows_the_argument_that_settles_it(out):
    with pytest.raises(
        simshard.SampleError, match=r"(?s)train, id 0: .*Give save_to_disk"
    ) as caught:
        simshard.save_to_disk(out, square, {"train": [0]})
    assert "schema={'u': {'axes': ['x', 'time']}}" in str(caught.value)


def test_declared_axes_and_units_reach_the_workers_and_survive_appending(stages, runs, out):
    simshard.save_to_disk(out, square, {"train": range(3)}, num_proc=2, schema=SCHEMA)
    dataset = simshard.open_dataset(out)
    assert dataset["train"][1]["u", 1].tolist() == [2, 6, 10, 14]
    assert (dataset.schema["u"].axes, dataset.schema["u"].units) == (["time", "x"], "m/s")

    runs.mkdir(exist_ok=True)
    np.savez(runs / "later.npz", **square(7))
    stages.ingest(schema={"u": {"axes": ["x", "time"]}})
    dataset = simshard.open_dataset(out)
    assert (len(dataset["train"]), dataset.schema["u"].units) == (4, "m/s")


def test_components_are_named(out):
    given = {"points": np.eye(3), "U": np.ones((3, 2))}
    schema = {"U": {"components": ["r", "z"]}}
    simshard.save_to_disk(out, dict, {"train": [given]}, schema=schema)
    assert simshard.open_dataset(out).schema["U"].components == ["r", "z"]


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"T": {"unit": "K"}}, "unit"),
        ({"T2": {"units": "K"}}, 'no feature matches "T2"'),
        ({"T": {"units": "degC"}}, r"(?s)states K.*schema=\{'T': \{'units': 'K'\}\}"),
    ],
)
def test_a_declaration_that_does_not_fit_stores_nothing(out, schema, words):
    xarray = pytest.importorskip("xarray")
    given = xarray.Dataset({"T": ("x", [1.0, 2.0], {"units": "K"})})
    with pytest.raises(simshard.UsageError, match=words):
        simshard.save_to_disk(out, lambda _: given, {"train": [0]}, schema=schema)
    assert not (out / "manifest.json").exists()
