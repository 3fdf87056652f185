"""Random point clouds. Apart from the workloads, whose import of PLAID would be timed."""

import numpy as np

import simshard
import simshard.transforms


def cloud_arrays(points: int, number: int) -> dict[str, np.ndarray]:
    """Return random points with a vector and two scalars: 8 float32 values for each."""
    shapes = {"points": (3,), "U": (3,), "p": (), "nut": ()}
    random = np.random.default_rng(number)
    return {name: random.random((points, *s), np.float32) for name, s in shapes.items()}


def cloud(points: int, number: int) -> simshard.Sample:
    """Return those arrays as a shuffled cloud."""
    sample = simshard.Sample.from_arrays(cloud_arrays(points, number))
    return simshard.transforms.point_cloud(sample)
