"""Standardising features by the statistics of the training split."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from simshard.model.errors import UsageError
from simshard.model.manifest import FeatureStats
from simshard.model.tree import GLOBAL, Array
from simshard.model.wording import listed
from simshard.reading.catalog import check_has_statistics, pooled, stats_of
from simshard.reading.problem import Definition, restricted
from simshard.reading.view import Subset, View
from simshard.store.lookup import Lookup


class Scale(NamedTuple):
    """The mean and the standard deviation that a feature is normalised by."""

    mean: float
    deviation: float

    def apply(self, array: Array) -> Array:
        """Return the array standardised, as floats of at least 32 bits."""
        # In float64: float32 cannot hold the mean of a field that hardly varies.
        scaled = (array.astype(np.float64) - self.mean) / self.deviation
        return scaled.astype(np.promote_types(array.dtype, np.float32), copy=False)


def training_stats(
    views: Sequence[View], definitions: Sequence[Definition]
) -> dict[str, FeatureStats]:
    """Return the statistics of the views' training splits, pooled, by path.

    They are those of the training split whichever split is being read.
    """
    by_path: dict[str, dict[Hashable, FeatureStats]] = defaultdict(dict)
    for view, definition in zip(views, definitions, strict=True):
        taken: set[str] = set()
        for subset in view.subsets:
            training = _training_view(subset, definition if subset is view.subsets[0] else {})
            stats, samples = stats_of(training), _identity(training.subsets[0])
            for path in stats.keys() - taken:
                by_path[path][samples] = stats[path]
            taken.update(stats)
    return {path: pooled(each.values()) for path, each in by_path.items()}


def _identity(subset: Subset) -> Hashable:
    """Return a key that is equal for the same samples, however often they were opened."""
    tars = tuple(shard.tar.xxh3 for shard in subset.lookup.split.shards)
    return tars, subset.stored(np.arange(len(subset))).tobytes()


def _training_view(subset: Subset, definition: Definition) -> View:
    """Return the training samples of the dataset that the subset is from."""
    check_has_statistics(subset)
    splits = subset.manifest.splits
    candidates = [
        [name for name in definition.get("train_split") or () if name in splits],
        [subset.split] if subset.split.startswith("train") and "train" not in splits else [],
        ["train"] if "train" in splits else [],
        [name for name in splits if name.startswith("train")],
    ]
    names = next(filter(None, candidates), [])
    if len(names) != 1:
        raise UsageError(
            f"normalize=True cannot tell which of {listed(splits)} is the training split. "
            "Pass that split's stats instead, as in normalize=split.stats."
        )
    if not candidates[0] and names[0] in (definition.get("test_split") or ()):
        raise UsageError(
            f'normalize=True would learn from the problem\'s test samples in "{names[0]}". '
            'Give the problem its train_split too, and choose with role="test".'
        )
    lookup = Lookup(subset.lookup.store, splits[names[0]])
    whole = View((Subset(subset.manifest, names[0], lookup, subset.verify),))
    return restricted(whole, {"train_split": definition.get("train_split")})


def scales(
    wanted: Mapping[str, FeatureStats], training: Mapping[str, FeatureStats]
) -> dict[str, Scale]:
    """Return the scale of each wanted feature that is to be normalised.

    Meshes keep their shape, and integer fields, which are usually labels, keep their values.
    """
    found = {}
    for path, own in wanted.items():
        kinds = ("float", "int", "uint") if path.startswith(GLOBAL + "/") else ("float",)
        stats = training.get(path)
        if own.kind != "field" or not _any_of((stats or own).dtypes, kinds):
            continue
        if stats is None or stats.mean is None or stats.variance is None:
            raise UsageError(f'"{path}" cannot be normalised: the training split has no figures.')
        is_constant = stats.min == stats.max or not stats.variance
        found[path] = Scale(stats.mean, 1.0 if is_constant else math.sqrt(stats.variance))
    return found


def _any_of(dtypes: Iterable[str], kinds: tuple[str, ...]) -> bool:
    return any(dtype.startswith(kinds) for dtype in dtypes)
