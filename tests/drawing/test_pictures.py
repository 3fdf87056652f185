"""Any sample can be drawn, or is passed over."""

import io

import numpy as np
import PIL.Image
import pytest
from samples import sample, tree_of

from simshard import Sample
from simshard.drawing.sample import sample_picture

CLOUD = np.random.default_rng(0).random((16, 3))


def colours(png):
    pixels = np.asarray(PIL.Image.open(io.BytesIO(png)).convert("RGB"), int)[:, :400]
    return len(np.unique(pixels[np.ptp(pixels, axis=2) > 30], axis=0))


@pytest.mark.parametrize(
    "drawn",
    [
        sample(0, steps=2),
        sample(0, pressure=np.arange(18)),
        sample(0, points=CLOUD, triangles=None),
        sample(0, points=CLOUD, tetrahedra=np.arange(16).reshape(4, 4), pressure=np.arange(4)),
        sample(0, points=CLOUD[:, :1], triangles=None),
        sample(0, pressure=np.r_[np.nan, np.inf, np.arange(14) * 1j]),
        Sample({0: tree_of(**{"$\\bad{$ \u6d41": CLOUD.reshape(2, 4, 6)})}, run="$x^$"),
    ],
)
def test_the_field_is_drawn_in_colour_and_the_same_each_time(drawn):
    picture = sample_picture(drawn)
    assert colours(picture) > 3
    assert sample_picture(drawn) == picture


def test_a_sample_without_numbers_has_no_picture():
    assert sample_picture(Sample({0: tree_of(name=np.array([b"a", b"b"]), q=None)})) is None
