"""Makes the built-in transform that an entry of `transforms` describes."""

from simshard.config.transforms import Transform
from simshard.transforms.averaging import CellsToPoints
from simshard.transforms.base import BuiltIn
from simshard.transforms.clouds import PointCloud
from simshard.transforms.distances import Distance
from simshard.transforms.measuring import MeasureCells
from simshard.transforms.resampling import Resample
from simshard.transforms.surfaces import Surface


def built_in(entry: Transform, notes: list[str]) -> BuiltIn:
    """Return the transform for one run. It adds to `notes` what it leaves out."""
    if entry.surface:
        return Surface(entry.surface, notes)
    if entry.distance:
        return Distance(entry.distance, notes)
    if entry.grid:
        return Resample(entry.grid, notes)
    if entry.point_cloud:
        return PointCloud(entry.point_cloud, notes)
    return MeasureCells(notes) if entry.geometry else CellsToPoints(notes)
