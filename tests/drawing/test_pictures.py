"""Any sample can be drawn, or is passed over."""

import io

import numpy as np
import PIL.Image
import pytest
from samples import sample, tree_of

import simshard
from simshard import Sample
from simshard.drawing.panels import PICTURE_WIDTH
from simshard.drawing.sample import overview
from simshard.store.local import LocalStore

CLOUD = np.random.default_rng(0).random((16, 3))
CHAIN = np.column_stack([np.arange(15), np.arange(1, 16)])


def picture_of(given, out):
    if not out.exists():
        simshard.save_to_disk(out, lambda _: given, {"train": [0]})
    return overview(LocalStore(out), LocalStore(out).manifest(), "train", 0)


def colours(png):
    """Count the colours in the first picture, above its colour bar."""
    pixels = np.asarray(PIL.Image.open(io.BytesIO(png)), int)[:340, :PICTURE_WIDTH]
    return len(np.unique(pixels[np.ptp(pixels, axis=2) > 30], axis=0))


@pytest.mark.parametrize(
    "drawn",
    [
        sample(0, steps=2),
        sample(0, pressure=np.arange(18)),
        sample(0, points=CLOUD, triangles=None),
        sample(0, points=CLOUD, triangles=None, lines=CHAIN),
        sample(0, points=CLOUD[:, :2], triangles=None, lines=CHAIN),
        sample(0, points=CLOUD, tetrahedra=np.arange(16).reshape(4, 4), pressure=np.arange(4)),
        sample(0, points=CLOUD[:, :1], triangles=None),
        sample(0, points=np.where(CLOUD > 0.9, np.nan, CLOUD)),
        sample(0, pressure=np.r_[np.nan, np.inf, np.arange(14) * 1j]),
        sample(0, pressure=np.r_[1e308, -1e308, np.arange(14)]),
        sample(0, pressure=np.arange(16) * 1e-100),
        Sample({0: tree_of(**{"$\\bad{$ \u6d41": CLOUD.reshape(2, 4, 6)})}, run="$x^$"),
        {"__key__": "a", "u.npy": CLOUD.reshape(8, 6)},
    ],
)
def test_the_field_is_drawn_in_colour_and_the_same_each_time(drawn, out):
    picture = picture_of(drawn, out)
    assert colours(picture) > 3
    assert picture_of(drawn, out) == picture


def test_up_in_space_is_up_in_the_picture(out):
    flat = sample(0)
    png = picture_of(sample(0, pressure=flat["CoordinateY"]), out)
    column = np.asarray(PIL.Image.open(io.BytesIO(png)), int)[:, 280]
    (red, _, blue), (low_red, _, low_blue) = column[105], column[330]
    assert (red > 200, blue < 60, low_red < 80, low_blue > 80) == (True,) * 4


@pytest.mark.parametrize(
    "given", [Sample({0: tree_of(name=np.array([b"a", b"b"]), q=None)}), sample(0, pressure=None)]
)
def test_a_sample_without_fields_has_no_picture(given, out):
    assert picture_of(given, out) is None
