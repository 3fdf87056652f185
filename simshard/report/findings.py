"""Gathers a dataset's parameters, field statistics and outliers from its catalog alone."""

import json
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from simshard.model.manifest import Manifest
from simshard.model.tree import GLOBAL, Array
from simshard.store.catalog.table import read_catalog
from simshard.store.local import LocalStore

STATISTICS = ("min", "mean", "max")
# In robust standard deviations from the median. Parameter studies have long tails of their own.
OUTLIER_DISTANCE = 6
_MIN_SAMPLES_FOR_OUTLIERS = 8


class Outlier(NamedTuple):
    """A statistic of one sample's field that lies far from the median of all samples."""

    distance: float
    row: int
    path: str
    statistic: str
    value: float
    median: float


class Findings:
    """The parameters and field statistics of all samples, as columns.

    Every array has a value for each sample of every split, and NaN where the sample has none.
    """

    def __init__(self, folder: LocalStore, manifest: Manifest) -> None:
        columns = ["run", "split", "position", "parameters", "features"]
        table = read_catalog(folder, manifest.shards, columns)
        self.runs: list[str] = table["run"].to_pylist()
        self.positions: list[int] = table["position"].to_pylist()
        self.split_of: list[str] = table["split"].to_pylist()
        self.splits = {
            name: np.array([each == name for each in self.split_of], bool)
            for name in manifest.splits
        }
        self.numbers: dict[str, Array] = defaultdict(self._blank)
        self.texts: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
        self.fields: dict[str, dict[str, Array]] = {}
        for row, parameters in enumerate(map(json.loads, table["parameters"].to_pylist())):
            for name, value in parameters.items():
                if isinstance(value, str):
                    self.texts[name][value, self.split_of[row]] += 1
                else:
                    self.numbers[name][row] = value
        for row, features in enumerate(table["features"]):
            for feature in features.as_py():
                self._add(row, feature)

    def _blank(self) -> Array:
        return np.full(len(self.runs), np.nan)

    def _add(self, row: int, feature: dict[str, Any]) -> None:
        path = feature["path"]
        is_parameter = path.removeprefix(f"{GLOBAL}/") in self.numbers
        if feature["kind"] == "field" and feature["finite"] and not is_parameter:
            if path not in self.fields:
                self.fields[path] = {statistic: self._blank() for statistic in STATISTICS}
            for statistic, values in self.fields[path].items():
                values[row] = np.nan if feature[statistic] is None else feature[statistic]

    def outliers(self) -> list[Outlier]:
        """Return the most extreme outlier of each sample that has one, the farthest first."""
        worst: dict[int, Outlier] = {}
        for path, statistics in self.fields.items():
            for statistic, values in statistics.items():
                distances, median = _distances(values)
                for row in map(int, np.flatnonzero(distances > OUTLIER_DISTANCE)):
                    found = Outlier(distances[row], row, path, statistic, values[row], median)
                    worst[row] = max(found, worst.get(row, found))
        return sorted(worst.values(), reverse=True)


def _distances(values: Array) -> tuple[Array, float]:
    """Return the distances from the median in robust standard deviations, and the median."""
    present = values[np.isfinite(values)]
    if present.size < _MIN_SAMPLES_FOR_OUTLIERS:
        return np.zeros(values.size), np.nan
    with np.errstate(all="ignore"):
        median = float(np.median(present))
        deviations = abs(present - median)
        # Where most values are equal, the median deviation is 0 and the mean one stands in.
        spread = 1.4826 * np.median(deviations) or 1.2533 * deviations.mean()
        # Differences in the last digits of float32 are rounding, however regular the rest is.
        return abs(values - median) / max(spread, 1e-6 * abs(median), 1e-300), median
