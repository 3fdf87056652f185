"""Rows, statistics and joins of a view, computed from its catalog without reading a shard."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from simshard.model.errors import UsageError
from simshard.model.manifest import FeatureStats
from simshard.model.wording import counted, listed
from simshard.reading.view import Subset, View
from simshard.store.catalog.moments import Moments, merge
from simshard.store.catalog.records import FIXED_COLUMNS, STATISTICS, record_of


def stored_column(subset: Subset, name: str) -> list[Any]:
    """Return a catalog column for the whole stored split, not only for the subset's samples."""
    return [row[name] for row in subset.split.rows([name])]


def rows(subset: Subset, columns: list[str]) -> list[dict[str, Any]]:
    """Return the catalog rows of the subset's samples, in its order."""
    found = subset.split.rows(columns)
    return found if subset.positions is None else [found[position] for position in subset.positions]


def records(view: View, with_statistics: bool = True) -> list[dict[str, Any]]:
    """Return the rows of `Split.catalog`. In a join, the first subset's value of a column wins."""
    columns = [*FIXED_COLUMNS, "parameters", *(["features"] if with_statistics else [])]
    first, *others = (
        list(map(record_of, rows(subset, [*columns, *_columns_of_ingest(subset)])))
        for subset in view.subsets
    )
    for other in others:
        for record, more in zip(first, other, strict=True):
            record |= more | record
    return first


def _columns_of_ingest(subset: Subset) -> list[str]:
    """Return `accepted` for an ingested split, and `recipe` if its samples differ in that."""
    split = subset.split
    if not split.recipes:
        return []
    return ["accepted"] if len(split) in split.recipes.values() else ["accepted", "recipe"]


def stats_of(view: View) -> dict[str, FeatureStats]:
    """Return each feature's statistics over the view's samples, by path."""
    stats: dict[str, FeatureStats] = {}
    for subset in view.subsets:
        subset.split.check_has_statistics()
        own = subset.stats
        if subset.positions is not None:
            by_path = defaultdict(list)
            for row in rows(subset, ["features"]):
                for feature in row["features"]:
                    by_path[feature["path"]].append(_stats_of_sample(feature))
            own = {path: pooled(parts) for path, parts in by_path.items()}
        stats |= own | stats
    return stats


def _stats_of_sample(feature: dict[str, Any]) -> FeatureStats:
    dtypes = [feature["dtype"]] if feature["dtype"] else []
    return FeatureStats(**feature, dtypes=dtypes, num_samples=1, count=feature["finite"])


def pooled(parts: Iterable[FeatureStats]) -> FeatureStats:
    """Combine the statistics that one feature has in several sets of samples."""
    parts = list(parts)
    values = np.array([[getattr(part, key) for key in STATISTICS] for part in parts], np.float64)
    moments = merge([Moments(p.count, *row) for p, row in zip(parts, values.tolist(), strict=True)])
    return FeatureStats(
        kind=parts[0].kind,
        dtypes=sorted({dtype for part in parts for dtype in part.dtypes}),
        num_samples=sum(part.num_samples for part in parts),
        count=moments.finite,
        **moments.statistics(),
    )


def joined(left: View, right: View, drop_missing: bool) -> View:
    """Return a view that pairs each sample of `left` with that of `right` with its run id."""
    ours, theirs = ([row["run"] for row in rows(v.subsets[0], ["run"])] for v in (left, right))
    found: dict[str, int] = {}
    wanted = set(ours)
    for index, run in enumerate(theirs):
        if found.setdefault(run, index) != index and run in wanted:
            raise UsageError(f'The other split has the run "{run}" twice, so it cannot be joined.')
    if (missing := [run for run in ours if run not in found]) and not drop_missing:
        raise UsageError(
            f"The other split lacks {counted(len(missing), 'run')}: {listed(missing)}. "
            'To leave them out, pass missing="drop".'
        )
    kept = [index for index, run in enumerate(ours) if run in found]
    left = left.take(kept) if missing else left
    right = right.take(found[ours[index]] for index in kept)
    for one in left.subsets:
        for other in right.subsets:
            _check_agreement(one, other)
    return View(left.subsets + right.subsets)


def _check_agreement(one: Subset, other: Subset) -> None:
    """Raise `UsageError` if the subsets have different values of a common feature.

    Only the first subset's copy is read, so a difference would go unnoticed.
    """
    if not (common := one.stats.keys() & other.stats.keys()):
        return
    for pair in zip(rows(one, ["run", "features"]), rows(other, ["features"]), strict=True):
        ours, theirs = ({f["path"]: f for f in row["features"]} for row in pair)
        for path in sorted(common & theirs.keys()):
            if path not in ours or not _agree(ours[path], theirs[path]):
                raise UsageError(
                    f'Both splits have "{path}", with other values in the run {pair[0]["run"]}. '
                    "Store one of them under another name."
                )


def _agree(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Return whether the minimum, maximum and mean are equal, to the precision of float32."""
    if None in (
        values := [feature[key] for key in ("min", "max", "mean") for feature in (one, other)]
    ):
        return values[::2] == values[1::2]
    tolerance = 1e-6 * max(map(abs, values))
    pairs = zip(values[::2], values[1::2], strict=True)
    return all(math.isclose(ours, theirs, abs_tol=tolerance) for ours, theirs in pairs)
