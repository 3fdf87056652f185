"""What the catalog says of a dataset's parameters and fields. No shard is read."""

import json
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from simshard.model.manifest import Manifest
from simshard.model.tree import GLOBAL, Array
from simshard.store.catalog.table import read_catalog
from simshard.store.local import LocalStore

FIGURES = ("min", "mean", "max")
# In robust standard deviations from the median. Parameter studies have long tails of their own.
OUTLYING = 6
_FEWEST_FOR_OUTLIERS = 8


class Outlier(NamedTuple):
    distance: float
    row: int
    path: str
    figure: str
    value: float
    median: float


class Findings:
    """Every array has a value for each sample of every split, NaN where the sample has none."""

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
                self.fields[path] = {figure: self._blank() for figure in FIGURES}
            for figure, values in self.fields[path].items():
                values[row] = np.nan if feature[figure] is None else feature[figure]

    def outliers(self) -> list[Outlier]:
        """Each sample's most extreme finding, the farthest first."""
        worst: dict[int, Outlier] = {}
        for path, figures in self.fields.items():
            for figure, values in figures.items():
                distances, median = _distances(values)
                for row in map(int, np.flatnonzero(distances > OUTLYING)):
                    found = Outlier(distances[row], row, path, figure, values[row], median)
                    worst[row] = max(found, worst.get(row, found))
        return sorted(worst.values(), reverse=True)


def _distances(values: Array) -> tuple[Array, float]:
    present = values[np.isfinite(values)]
    if present.size < _FEWEST_FOR_OUTLIERS:
        return np.zeros(values.size), np.nan
    with np.errstate(all="ignore"):
        median = float(np.median(present))
        deviations = abs(present - median)
        # Where most values are equal, the median deviation is 0 and the mean one stands in.
        spread = 1.4826 * np.median(deviations) or 1.2533 * deviations.mean()
        # Differences in the last digits of float32 are rounding, however regular the rest is.
        return abs(values - median) / max(spread, 1e-6 * abs(median), 1e-300), median
