"""Each sample's least, mean and greatest value of every field, as the catalog has them."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from simshard.drawing.canvas import MAX_MAGNITUDE
from simshard.model.feature_names import leaf_name
from simshard.model.manifest import Manifest
from simshard.model.meshes.solver_numbers import is_numbering
from simshard.model.tree import Array
from simshard.store.base import Store
from simshard.store.catalog.table import read_catalog

# In robust standard deviations from the median. Parameter studies have long tails of their own.
OUTLIER_DISTANCE = 6
MIN_SAMPLES_FOR_OUTLIERS = 8
# A share of a quantity's size. Differences in the last digits of float32 are rounding.
_ROUNDING = 1e-6
# More zones than this are the blocks of one domain.
_MAX_ZONES = 8
_SAMPLES_FOR_SCALES = 2000
_MIN_SHARDS, _MAX_SHARDS = 8, 200
# Looser than the rule for vectors, since `SXZ` too is to be measured against `SXX`.
_COMPONENT_SUFFIX = re.compile(r"(?<=.)([_ .-]?[xyzXYZ]|(_\d)+)$", re.S)


class Columns(NamedTuple):
    """One field's statistics. Each has a value for every sample, and NaN where it has none."""

    min: Array
    mean: Array
    max: Array

    @property
    def sizes(self) -> Array:
        """The largest magnitude in each sample."""
        return np.asarray(np.fmax(abs(self.min), abs(self.max)))


class PlotScale(NamedTuple):
    """The range of an axis or a colour bar."""

    low: float
    high: float
    # If not 0, the scale is logarithmic beyond this distance from zero.
    linear_up_to: float = 0


class FieldStatistics:
    """The statistics of the fields and coordinates in some rows of the catalog.

    `columns` has them by path. Zones that are many, or that differ from sample to sample, are
    merged, and have `*` for their name.
    """

    def __init__(self, features: pa.ChunkedArray) -> None:
        frame = pa.Table.from_struct_array(pc.list_flatten(features)).to_pandas(categories=["path"])
        frame["row"] = pc.list_parent_indices(features).to_numpy()
        frame = frame.dropna(subset="min")
        numbers = list(Columns._fields)
        frame[numbers] = frame[numbers].astype(float).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
        self.columns: dict[str, Columns] = {}
        self.field_paths: list[str] = []
        self._of_all_zones: dict[str, Columns] = {}
        for pattern, own in frame.groupby(frame["path"].map(any_zone), sort=False, observed=True):
            self._of_all_zones[pattern] = merged = _columns_of(own, len(features))
            by_path = own.groupby("path", sort=False, observed=True)
            found = {pattern: merged}
            if by_path.ngroups <= _MAX_ZONES and by_path.size().max() == own["row"].nunique():
                found = {
                    path: merged if by_path.ngroups == 1 else _columns_of(rows, len(features))
                    for path, rows in by_path
                }
            self.columns |= found
            if own["kind"].iloc[0] == "field" and not is_numbering(pattern):
                self.field_paths += found
        # By quantity, so that `U_2` on a wall is measured against all of `U`.
        self._sizes: dict[str, float] = defaultdict(float)
        for path in self.field_paths:
            size = float(np.nanmedian(self.columns[path].sizes))
            self._sizes[_quantity(path)] = max(size, self._sizes[_quantity(path)])
        self._largest = max(self._sizes.values(), default=0.0)

    @classmethod
    def sampled(cls, store: Store, manifest: Manifest) -> "FieldStatistics":
        """Read the statistics of about 2,000 samples, spread over the whole dataset."""
        shards, total = manifest.shards, sum(manifest.num_samples.values())
        wanted = np.clip(_SAMPLES_FOR_SCALES * len(shards) // total, _MIN_SHARDS, _MAX_SHARDS)
        chosen = [shards[index] for index in spread(len(shards), wanted)]
        step = math.ceil(sum(shard.num_samples for shard in chosen) / _SAMPLES_FOR_SCALES)
        tables = (read_catalog(store, [shard], ["features"]) for shard in chosen)
        rows = [table.take(np.arange(0, len(table), step)) for table in tables]
        return cls(pa.concat_tables(rows)["features"])

    def rounding(self, path: str) -> float:
        """Return the size up to which a field's values, and their differences, mean nothing."""
        low, _, high = self._of_all_zones[any_zone(path)]
        noise = noise_level(np.nanmin(low), np.nanmax(high), self._largest)
        return max(_ROUNDING * self._sizes[_quantity(path)], noise)

    def is_zero(self, path: str) -> bool:
        """Return whether a field is zero in every sample, but for rounding."""
        return bool(np.nanmax(self.columns[path].sizes) <= self.rounding(path))

    def varies(self, pieces: Sequence[Sequence[str]]) -> bool:
        """Return whether a field is not uniform in some sample. See `bounds` for `pieces`."""
        if (bounds := self.bounds(pieces)) is None:
            return True
        rounding = max(self.rounding(p) for paths in pieces for p in paths if self._knows(p))
        return bool((bounds.max > bounds.min + rounding).any())

    def scale(self, pieces: Sequence[Sequence[str]]) -> PlotScale | None:
        """Return a range that holds a field in all samples but the outliers, if any has it."""
        if (bounds := self.bounds(pieces)) is None:
            return None
        low, high = float(_usual(bounds.min).min()), float(_usual(bounds.max).max())
        if not -MAX_MAGNITUDE < low <= high < MAX_MAGNITUDE:
            return None
        # Such as a turbulent frequency, whose peak at the wall would leave the rest one colour.
        if 0 < 1000 * low < high and 50 * np.median(bounds.mean) < np.median(bounds.max):
            return PlotScale(low, high, 10 ** math.floor(math.log10(low)))
        # In a sweep over decades, that would be so for all but the largest samples.
        small = float(np.quantile(_usual(bounds.sizes), 0.25))
        if 0 < 20 * small < max(-low, high):
            return PlotScale(low, high, 10 ** math.floor(math.log10(small / 3)))
        return PlotScale(low, high)

    @np.errstate(over="ignore", invalid="ignore")
    def bounds(self, pieces: Sequence[Sequence[str]]) -> Columns | None:
        """Return bounds on a field in each sample that has it, or None if none has.

        `pieces` has, for each zone or patch, the path of the field or those of its components. A
        vector counts by its magnitude, and a field by its values in all zones of its base.
        """
        found = []
        for paths in {tuple(map(any_zone, own)) for own in pieces}:
            if all(map(self._knows, paths)):
                components = np.array([self._of_all_zones[path] for path in paths])
                found.append(components[0] if len(paths) == 1 else _magnitude(components))
        if not found:
            return None
        lows, means, highs = np.swapaxes(found, 0, 1)
        merged = np.array([np.fmin.reduce(lows), np.fmax.reduce(means), np.fmax.reduce(highs)])
        merged = merged[:, np.isfinite(merged).all(axis=0)]
        return Columns(*merged) if merged.size else None

    def span(self, paths: Sequence[str]) -> tuple[float, float] | None:
        """Return the range of a coordinate of some zones, in all samples but the outliers."""
        keys = {path if path in self.columns else any_zone(path) for path in paths}
        if not keys <= self.columns.keys():
            return None
        lows, _, highs = np.swapaxes([self.columns[key] for key in keys], 0, 1)
        low, high = _usual(np.fmin.reduce(lows)), _usual(np.fmax.reduce(highs))
        return float(np.nanmin(low)), float(np.nanmax(high))

    def _knows(self, path: str) -> bool:
        return any_zone(path) in self._of_all_zones


def any_zone(path: str) -> str:
    """Return a path with `*` for its zone's name, if it leads into a zone."""
    base, *rest = path.split("/")
    return "/".join([base, "*", *rest[1:]]) if len(rest) > 2 else path


def noise_level(low: float, high: float, largest: float) -> float:
    """Return the size of the noise in a number that should be zero, beside the `largest` one.

    Noise has both signs. It is tiny in itself too, since the two may be in different units.
    """
    return min(1e-14, 1e-12 * largest) if low < 0 < high else 0.0


def _columns_of(features: pd.DataFrame, count: int) -> Columns:
    """Merge the rows of a field's zones, for each of `count` samples."""
    rows, weights = features["row"].to_numpy(), features["finite"].to_numpy(float)
    low, high = np.full((2, count), np.nan)
    np.fmin.at(low, rows, features["min"].to_numpy())
    np.fmax.at(high, rows, features["max"].to_numpy())
    shares = weights / np.bincount(rows, weights)[rows]
    mean = np.bincount(rows, shares * features["mean"].to_numpy(), count)
    return Columns(low, np.where(np.isnan(low), np.nan, mean), high)


def spread(count: int, limit: int) -> Array:
    """Return up to `limit` evenly spaced indices below `count`, with the first and the last."""
    return np.linspace(0, count - 1, min(count, limit)).round().astype(np.int64)


def distances(values: Array, rounding: float = 0) -> tuple[Array, float]:
    """Return the distances from the median in robust standard deviations, and the median.

    Values that span decades have a long tail, so there a distance is 0 unless the value is far out
    among the logarithms too.
    """
    present = values[np.isfinite(values)]
    if present.size < MIN_SAMPLES_FOR_OUTLIERS:
        return np.zeros(values.size), np.nan
    with np.errstate(all="ignore"):
        median = float(np.median(present))
        found = _deviations(values, max(rounding, _ROUNDING * abs(median)))
        small, large = np.quantile(present / median, [0.25, 0.75])
        if (present / median > 0).all() and large > 4 * small:
            found[_deviations(np.log(values / median), 0) <= OUTLIER_DISTANCE / 2] = 0
    return found, median


def _deviations(values: Array, least: float) -> Array:
    """Return the distances from the median, in units of the usual one or of `least`."""
    present = values[np.isfinite(values)]
    median = np.median(present)
    deviations = abs(present - median)
    # Where most values are equal, the median deviation is 0 and the mean one stands in.
    usual = 1.4826 * np.median(deviations) or 1.2533 * deviations.mean()
    return np.asarray(abs(values - median) / max(usual, least, 1e-300))


def _usual(values: Array) -> Array:
    """Return the values that are no outliers."""
    return np.asarray(values[~(distances(values)[0] > OUTLIER_DISTANCE)])


def _magnitude(components: Array) -> Array:
    """Return bounds on a vector's magnitude, from the statistics of each component."""
    low, mean, high = components.swapaxes(0, 1)
    bounds = [np.clip(0, low, high), mean, np.fmax(abs(low), abs(high))]
    return np.asarray(np.linalg.norm(bounds, axis=1))


def _quantity(path: str) -> str:
    """Return a field's name without its place, and without the suffix of a component."""
    return _COMPONENT_SUFFIX.sub("", leaf_name(path))
