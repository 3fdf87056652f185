"""Scaling features, channel by channel, by the statistics of the training split."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from simshard.model.errors import UsageError
from simshard.model.feature_names import is_global
from simshard.model.manifest import FeatureStats
from simshard.model.tree import Array
from simshard.model.wording import listed
from simshard.reading.arrays.reader import ArrayReader
from simshard.reading.catalog import pooled, stats_of
from simshard.reading.problem import Definition, restricted
from simshard.reading.view import Subset, View
from simshard.store.catalog.moments import Moments
from simshard.store.catalog.records import STATISTICS
from simshard.training.options import LoaderOptions
from simshard.training.scales import Scale
from simshard.training.shapes.specs import FeatureSpec, FeatureSpecs
from simshard.training.statistics import Tables, identity, measure, merged


class Statistics:
    """The statistics that a loader scales by, whichever split it reads."""

    def __init__(
        self,
        views: Sequence[View],
        definitions: Sequence[Definition],
        specs: FeatureSpecs,
        options: LoaderOptions,
        may_skip: bool,
    ) -> None:
        self._views, self._definitions = views, definitions
        self._specs, self._options, self._may_skip = specs, options, may_skip

    @cached_property
    def _training(self) -> dict[str, dict[Subset, FeatureStats]]:
        """By path, the distinct sets of training samples that have it, with their statistics."""
        given = self._options.normalize
        subsets = (
            [given.subsets]
            if isinstance(given, View)
            else map(_training_subsets, self._views, self._definitions)
        )
        by_path: dict[str, dict[str, tuple[Subset, FeatureStats]]] = defaultdict(dict)
        for joined in subsets:
            taken: set[str] = set()
            for subset in joined:
                stats, samples = stats_of(View((subset,))), identity(subset)
                for path in stats.keys() - taken:
                    by_path[path][samples] = subset, stats[path]
                taken.update(stats)
        return {path: dict(own.values()) for path, own in by_path.items()}

    def scales(
        self, wanted: Mapping[str, FeatureStats], chosen: Collection[str]
    ) -> dict[str, Scale | None]:
        """Return the scale of each feature, or None for one that stays as it is.

        Meshes keep their shape, and integer fields, which are usually labels, keep their values.
        """
        given = self._options.normalize
        if given is False:
            return dict.fromkeys(wanted)
        training, readers = given, []
        if not isinstance(given, dict):
            training = {path: pooled(own.values()) for path, own in self._training.items()}
            readers = self._readers(self._training)
        # A prediction of what this split withholds is still turned back into its units.
        wanted = {**{path: training[path] for path in training if path in chosen}, **wanted}
        fields = [path for path, own in wanted.items() if own.kind == "field"]
        specs = self._specs.of(fields, readers)
        labels = self._specs.describing_mesh
        # One that is undefined everywhere has nothing to scale.
        fields = [p for p in fields if wanted[p].count or p not in training or training[p].count]
        moments = {
            path: _as_moments(path, training.get(path))
            for path in fields
            if _is_scaled(path, training.get(path, wanted[path]), specs.get(path), path in labels)
        }
        # Where all values are equal, the channels would be scaled alike anyway.
        self._specs.require_channels(
            path for path in moments if training[path].min != training[path].max
        )
        several = {p: spec for p, spec in specs.items() if p in moments and spec.num_channels > 1}
        moments |= self._of_channels(several)
        return dict.fromkeys(wanted) | {path: self._scale(table) for path, table in moments.items()}

    def _of_channels(self, specs: Mapping[str, FeatureSpec]) -> dict[str, Array]:
        """Return the statistics of each channel of these features."""
        if not specs:
            return {}
        if isinstance(self._options.normalize, dict):
            raise UsageError(
                f"A split's stats do not tell the channels of {listed(specs)} apart. Give the "
                "split itself, as in normalize=train."
            )
        found = self._measure(specs, None)
        if uneven := [p for p, spec in specs.items() if p not in found and not spec.is_in_zone]:
            raise UsageError(
                f"The training samples differ in their numbers of channels of {listed(uneven)}. If "
                f'that axis has no channels, pass channel_axis={{"{uneven[0]}": None}}.'
            )
        return found

    def _scale(self, moments: Array) -> Scale:
        low, high, mean, variance = _columns(np.nan_to_num(moments)).values()
        shift, divisor = (
            (low, high - low) if self._options.scaling == "minmax" else (mean, np.sqrt(variance))
        )
        return Scale(np.asarray(shift), np.where((low == high) | (divisor == 0), 1.0, divisor))

    def of_differences(self, scales: Mapping[str, Scale | None]) -> list[dict[str, Any]]:
        """Return the statistics of the differences between steps, for each feature so scaled."""
        found, specs = [], self._specs.of(scales, self._readers(scales))
        self._specs.require_channels(scales)
        moments = self._measure(specs, self._options)
        for path, scale in scales.items():
            if path not in moments:
                raise UsageError(
                    f'The training split has no two steps of "{path}" that are '
                    f"{self._options.gap} apart, or its channels differ between samples."
                )
            divisor, columns = scale.divisor if scale else 1, _columns(moments[path])
            found.append(
                {
                    key: column / divisor ** (1 + (key == "variance"))
                    for key, column in columns.items()
                }
            )
        return found

    def _readers(self, paths: Iterable[str]) -> list[ArrayReader]:
        return [ArrayReader(View((subset,))) for subset in self._subsets_with(paths)]

    def _subsets_with(self, paths: Iterable[str]) -> list[Subset]:
        return list(
            dict.fromkeys(subset for path in paths for subset in self._training.get(path, ()))
        )

    def _measure(
        self, specs: Mapping[str, FeatureSpec], steps: LoaderOptions | None
    ) -> dict[str, Array]:
        """Go through each set of training samples once, for all the features that it has.

        The result lacks a feature whose number of channels varies.
        """
        tables: Tables = defaultdict(list)
        for subset in self._subsets_with(specs):
            axes = {
                p: f.channel_axes for p, f in specs.items() if subset in self._training.get(p, ())
            }
            for path, own in measure(subset, axes, self._may_skip, steps).items():
                tables[path] = merged(tables[path] + own)
        return {
            path: _shaped(own[0], specs[path])
            for path, own in tables.items()
            if list(map(len, own)) == [specs[path].num_channels]
        }


def _is_scaled(path: str, stats: FeatureStats, spec: FeatureSpec | None, is_of_mesh: bool) -> bool:
    if spec and not spec.is_in_zone and not spec.shape[0]:
        return False
    may_be_uniform = spec is None or spec.is_uniform or (spec.is_open and len(spec.shape) == 1)
    is_parameter = is_global(path) and may_be_uniform and not is_of_mesh
    return _is_float(stats) or (is_parameter and any("int" in dtype for dtype in stats.dtypes))


def _is_float(stats: FeatureStats) -> bool:
    return any(dtype.startswith("float") for dtype in stats.dtypes)


def _columns(moments: Array) -> dict[str, Array]:
    """Return the min, max, mean and variance of an array whose last axis is `Moments`."""
    return {key: moments[..., Moments._fields.index(key)] for key in STATISTICS}


def _as_moments(path: str, stats: FeatureStats | None) -> Array:
    """Return a feature's stored statistics as a row of `Moments`."""
    if stats is None or stats.mean is None or stats.variance is None:
        raise UsageError(
            f'"{path}" cannot be normalised: the training split has no statistics of it.'
        )
    return np.array(Moments(stats.count, **stats.model_dump(include=set(STATISTICS))), float)


def _shaped(table: Array, spec: FeatureSpec) -> Array:
    """Return a table of channels with its rows on the spec's channel axes."""
    axes = range(min(spec.channel_axes, default=0), 0)
    return table.reshape(*(spec.shape[a] if a in spec.channel_axes else 1 for a in axes), -1)


def _training_subsets(view: View, definition: Definition) -> list[Subset]:
    """Return the training samples of each dataset that a view has joined."""
    return [
        _training_view(subset, definition if subset is view.subsets[0] else {}).subsets[0]
        for subset in view.subsets
    ]


def _training_view(subset: Subset, definition: Definition) -> View:
    """Return the training samples of the dataset that the subset is from."""
    subset.split.check_has_statistics()
    splits = subset.split.siblings
    candidates = [
        [name for name in definition.get("train_split") or () if name in splits],
        [subset.split.name]
        if subset.split.name.startswith("train") and "train" not in splits
        else [],
        ["train"] if "train" in splits else [],
        [name for name in splits if name.startswith("train")],
    ]
    names = next(filter(None, candidates), [])
    if len(names) != 1:
        raise UsageError(
            f"It is not clear which of {listed(splits)} is the training split. "
            "Pass that split or its stats, as in normalize=split or normalize=split.stats."
        )
    if not candidates[0] and names[0] in (definition.get("test_split") or ()):
        raise UsageError(
            f'normalize=True would learn from the problem\'s test samples in "{names[0]}". '
            'Give the problem its train_split too, and choose with role="test".'
        )
    whole = View((Subset(splits[names[0]]),))
    return restricted(whole, {"train_split": definition.get("train_split")})
