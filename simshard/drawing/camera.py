"""Places a camera without perspective: straight at a plane, or at an angle to a 3-D body."""

from itertools import product
from typing import NamedTuple

import numpy as np

from simshard.model.tree import Array

# Of the image within a picture, in pixels.
WIDTH, HEIGHT = 800, 500
_AZIMUTH, _ELEVATION = np.radians([35, 27])
# A flat domain that is longer than this many times its width is stretched.
_MAX_ASPECT = 12


class Camera(NamedTuple):
    """What an image shows of space."""

    directions: Array  # three rows: to the right, up, and towards the viewer
    centre: Array
    size: Array  # the width and the height that the image covers
    axes: tuple[int, int] | None  # those that go right and up, if it looks straight at a plane

    @classmethod
    def facing(cls, box: Array, axis: int) -> "Camera":
        """Look along `axis` at the plane through the middle of a box."""
        across, up = (other for other in range(3) if other != axis)
        lengths = np.ptp(box, axis=0)[[across, up]]
        size = _fitted(lengths)
        if 0 < _MAX_ASPECT * lengths.min() < lengths.max():
            size = 1.04 * lengths
        return cls(np.eye(3)[[across, up, axis]], box.mean(axis=0), size, (across, up))

    @classmethod
    def oblique(cls, box: Array, whole: Array) -> "Camera":
        """Look at a box from the front left and above. The longest side of `whole` goes across."""
        longest = longest_axis(whole)
        across, up = np.eye(3)[[longest, 1 if longest == 2 else 2]]
        front = np.cross(across, up)
        level = np.cos(_AZIMUTH) * front - np.sin(_AZIMUTH) * across
        towards = np.cos(_ELEVATION) * level + np.sin(_ELEVATION) * up
        right = np.cross(up, level)
        directions = np.array([right, np.cross(towards, right), towards])
        corners = np.array(list(product(*box.T))) @ directions[:2].T
        return cls(directions, box.mean(axis=0), _fitted(np.ptp(corners, axis=0)), None)

    @property
    def pixel(self) -> Array:
        """The width and the height of a pixel in space."""
        return np.asarray(self.size / (WIDTH, HEIGHT))

    def project(self, points: Array) -> Array:
        """Return each point's column, its row from the bottom, and its nearness, in pixels."""
        seen = (points - self.centre) @ self.directions.T / self.pixel[[0, 1, 0]]
        return np.asarray(seen + np.array([WIDTH - 1, HEIGHT - 1, 0]) / 2)

    def plane(self) -> Array:
        """Return the point that each pixel shows of the plane through the centre, row by row."""
        rows, columns = np.divmod(np.arange(WIDTH * HEIGHT), WIDTH)
        offsets = np.column_stack([columns - (WIDTH - 1) / 2, rows - (HEIGHT - 1) / 2])
        return np.asarray(self.centre + (offsets * self.pixel) @ self.directions[:2])


def longest_axis(box: Array) -> int:
    """Return the axis of a box's longest side. An earlier one wins unless it is clearly shorter."""
    return int(np.argmax(np.ptp(box, axis=0) * [1.5, 1.2, 1]))


def grown(box: Array, factor: float) -> Array:
    """Return a box with the same middle, whose sides are `factor` times as long."""
    return np.asarray(box.mean(axis=0) + factor * (box - box.mean(axis=0)))


def _fitted(lengths: Array) -> Array:
    """Return the size of an image with square pixels that holds these lengths."""
    pixel = 1.04 * (lengths / (WIDTH, HEIGHT)).max() or 1.0
    return np.asarray(pixel * np.array([WIDTH, HEIGHT]))
