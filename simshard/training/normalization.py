"""Standardising by the statistics of the training split."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from simshard.model.errors import UsageError
from simshard.model.manifest import FeatureStats
from simshard.model.tree import GLOBAL, Array
from simshard.model.wording import listed
from simshard.reading.catalog import pooled, stats_of
from simshard.reading.problem import Definition, restricted
from simshard.reading.view import Side, View
from simshard.store.lookup import Lookup


class Scale(NamedTuple):
    mean: float
    deviation: float

    def applied(self, array: Array) -> Array:
        # In float64: float32 cannot hold the mean of a field that hardly varies.
        scaled = (array.astype(np.float64) - self.mean) / self.deviation
        return scaled.astype(np.promote_types(array.dtype, np.float32), copy=False)


def training_stats(
    views: Sequence[View], definitions: Sequence[Definition]
) -> dict[str, FeatureStats]:
    """Of each dataset's training split, whichever split is being read; pooled over a mixture."""
    by_path: dict[str, dict[Hashable, FeatureStats]] = defaultdict(dict)
    for view, definition in zip(views, definitions, strict=True):
        taken: set[str] = set()
        for side in view.sides:
            training = _training_part(side, definition if side is view.sides[0] else {})
            stats, samples = stats_of(training), _identity(training.sides[0])
            for path in stats.keys() - taken:
                by_path[path][samples] = stats[path]
            taken.update(stats)
    return {path: pooled(each.values()) for path, each in by_path.items()}


def _identity(side: Side) -> Hashable:
    """Equal for the same samples, however often their dataset was opened."""
    tars = tuple(shard.tar.xxh3 for shard in side.lookup.split.shards)
    return tars, side.stored(np.arange(len(side))).tobytes()


def _training_part(side: Side, definition: Definition) -> View:
    splits = side.manifest.splits
    candidates = [
        [name for name in definition.get("train_split") or () if name in splits],
        [side.split] if side.split.startswith("train") and "train" not in splits else [],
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
    lookup = Lookup(side.lookup.location, splits[names[0]])
    whole = View((Side(side.manifest, names[0], lookup, side.verify),))
    return restricted(whole, {"train_split": definition.get("train_split")})


def scales(
    wanted: Mapping[str, FeatureStats], training: Mapping[str, FeatureStats]
) -> dict[str, Scale]:
    """Meshes keep their shape, and integer fields, which are usually labels, their values."""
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
