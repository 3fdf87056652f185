"""Gathers a dataset's parameters, results, field statistics and outliers, without its shards."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simshard.drawing.fields import with_named_component
from simshard.drawing.statistics import OUTLIER_DISTANCE, FieldStatistics, distances, noise_level
from simshard.model.feature_names import NameIndex, names_of
from simshard.model.handoffs import Quarantined
from simshard.model.manifest import Manifest
from simshard.model.tree import GLOBAL, Array
from simshard.report.charts import ChartVariable
from simshard.store.catalog.table import read_catalog
from simshard.store.local import LocalStore
from simshard.store.schema.mapping import Schema

# What an outlier has for a statistic, if it is a single number.
OF_A_RESULT = "value"
# A smaller difference from the median makes no outlier, however well the other samples agree.
_MIN_SHARE_OF_RANGE = 0.01


class Outlier(NamedTuple):
    """A statistic of one sample's field that lies far from the median of all samples."""

    distance: float
    row: int
    path: str
    statistic: str
    value: float
    median: float


class Findings:
    """The single numbers and the field statistics of all samples, as columns.

    Every array has a value for each sample of every split, and NaN where the sample has none.
    """

    def __init__(
        self,
        folder: LocalStore,
        manifest: Manifest,
        schema: Schema,
        quarantined: Mapping[str, Quarantined],
    ) -> None:
        self._schema = schema
        columns = ["run", "split", "position", "parameters", "features"]
        table = read_catalog(folder, manifest.shards, columns)
        self.runs: list[str] = table["run"].to_pylist()
        self.positions: list[int] = table["position"].to_pylist()
        self.split_of: list[str] = table["split"].to_pylist()
        self.splits = {
            name: np.array([split == name for split in self.split_of], bool)
            for name in manifest.splits
        }
        self.statistics = FieldStatistics(table["features"])
        self.num_quarantined = len(quarantined)
        self.texts: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
        numbers: dict[str, Array] = defaultdict(lambda: np.full(len(self.runs), np.nan))
        for row, parameters in enumerate(map(json.loads, table["parameters"].to_pylist())):
            for name, value in parameters.items():
                if isinstance(value, str):
                    self.texts[name][value, self.split_of[row]] += 1
                elif not schema.describes_mesh(f"{GLOBAL}/{name}"):
                    numbers[name][row] = value
        self.parameters: list[ChartVariable] = []
        self.results: list[ChartVariable] = []
        names = names_of(f"{GLOBAL}/{name}" for name in numbers)
        for name, values in numbers.items():
            own = [entry.numbers.get(name, np.nan) for entry in quarantined.values()]
            kind = self.results if self._is_result(name, names, manifest) else self.parameters
            units = self.units(f"{GLOBAL}/{name}")
            kind.append(ChartVariable(name, values, np.array(own, float), units))
        outputs = {path for name in schema.outputs for path in schema.paths(name).arrays}
        self.outputs = {name for name in numbers if f"{GLOBAL}/{name}" in outputs}
        self.field_paths = [
            path
            for path in self.statistics.field_paths
            if path.removeprefix(f"{GLOBAL}/") not in numbers and not schema.describes_mesh(path)
        ]

    def label(self, path: str) -> str:
        """Return a path, with the name of its component in the place of the number."""
        return with_named_component(path, self._schema.facts.get(path, {}).get("components", []))

    def units(self, path: str) -> str | None:
        """Return the units of an array, if they are known."""
        return self._schema[path].units if path in self._schema else None

    def _is_result(self, name: str, names: NameIndex, manifest: Manifest) -> bool:
        """Go by the problem definitions, or else by the schema's origin."""
        path = f"{GLOBAL}/{name}"
        for role in ("output_features", "input_features"):
            for definition in manifest.metadata.problem_definitions.values():
                if any(path in names.arrays(given) for given in definition.get(role) or ()):
                    return role == "output_features"
        return path in self._schema and self._schema[path].origin != "parameter"

    def noise_in(self, result: ChartVariable) -> float:
        """Return the size up to which a result is only rounding."""
        return noise_level(np.nanmin(result.values), np.nanmax(result.values), self._largest_result)

    @cached_property
    def _largest_result(self) -> float:
        return max(float(np.nanmedian(abs(result.values))) for result in self.results)

    def _least_deviation(self, path: str) -> float:
        """Return the deviation that stands in where samples agree more closely than that."""
        low, _, high = self.statistics.columns[path]
        visible = _MIN_SHARE_OF_RANGE * float(np.nanmedian(high - low)) / OUTLIER_DISTANCE
        return max(visible, self.statistics.rounding(path))

    def sample_counts(self) -> dict[str, int]:
        """Return, by path, how many samples have each field and each result."""
        values = {path: self.statistics.columns[path].mean for path in self.field_paths}
        values |= {f"{GLOBAL}/{result.name}": result.values for result in self.results}
        return {path: int(np.isfinite(own).sum()) for path, own in values.items()}

    def outliers(self) -> list[Outlier]:
        """Return the most extreme outlier of each sample that has one, the farthest first."""
        columns = [
            (path, statistic, values, self._least_deviation(path))
            for path in self.field_paths
            for statistic, values in self.statistics.columns[path]._asdict().items()
        ]
        columns += [
            (f"{GLOBAL}/{result.name}", OF_A_RESULT, result.values, self.noise_in(result))
            for result in self.results
        ]
        worst: dict[int, Outlier] = {}
        for path, statistic, values, rounding in columns:
            found, median = distances(values, rounding)
            for row in map(int, np.flatnonzero(found > OUTLIER_DISTANCE)):
                outlier = Outlier(found[row], row, path, statistic, values[row], median)
                worst[row] = max(outlier, worst.get(row, outlier))
        return sorted(worst.values(), reverse=True)
