"""The built-in transforms. Each takes a sample, and returns a new one.

Examples
--------
>>> edges = simshard.transforms.surface(simshard.read_run("run_0.npz"))
>>> simshard.transforms.geometry(edges)["area"].round(3)
array([1.   , 1.414, 1.   ])
"""

from simshard.transforms.functions import (
    cells_to_points,
    distance,
    geometry,
    grid,
    point_cloud,
    surface,
)

__all__ = ["cells_to_points", "distance", "geometry", "grid", "point_cloud", "surface"]
