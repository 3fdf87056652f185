"""What the catalog says of a view's samples. No shard is read."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from simshard.model.errors import UsageError
from simshard.model.manifest import FeatureStats, Shard
from simshard.model.wording import counted, listed
from simshard.reading.view import REQUESTS_AT_ONCE, Side, View
from simshard.store.catalog.moments import Moments, merge

FIXED_COLUMNS = ["run", "split", "position", "steps", "nbytes"]
FIGURES = ("min", "max", "mean", "variance")


def stored_column(side: Side, name: str) -> list[Any]:
    """For every sample of the stored split."""
    return [row[name] for row in _stored_rows(side, [name])]


def _stored_rows(side: Side, columns: list[str]) -> list[dict[str, Any]]:
    from simshard.store.catalog.table import read_catalog

    def read(shard: Shard) -> Any:
        return read_catalog(side.lookup.location, [shard], columns).to_pylist()

    # Over a network, waiting for one file after another would take most of the time.
    with ThreadPoolExecutor(REQUESTS_AT_ONCE if side.is_remote else 1) as threads:
        found = [row for part in threads.map(read, side.lookup.split.shards) for row in part]
    for position, row in enumerate(found if "position" in columns else ()):
        row["position"] = position
    return found


def rows(side: Side, columns: list[str]) -> list[dict[str, Any]]:
    found = _stored_rows(side, columns)
    return found if side.positions is None else [found[each] for each in side.positions]


def records(view: View, with_figures: bool = True) -> list[dict[str, Any]]:
    """The rows of `Split.catalog`."""
    columns = [*FIXED_COLUMNS, "parameters", *(["features"] if with_figures else [])]
    first, *others = (list(map(_record, rows(side, columns))) for side in view.sides)
    for other in others:
        for record, more in zip(first, other, strict=True):
            record |= more | record
    return first


def _record(row: dict[str, Any]) -> dict[str, Any]:
    record = {column: row[column] for column in FIXED_COLUMNS}
    parameters = json.loads(row["parameters"])
    for name, value in parameters.items():
        record[f"Global/{name}" if name in FIXED_COLUMNS else name] = value
    for feature in row.get("features", ()):
        path = feature["path"]
        if feature["finite"] and path.removeprefix("Global/") not in parameters:
            record |= {f"{path}.{key}": feature[key] for key in FIGURES}
    return record


def stats_of(view: View) -> dict[str, FeatureStats]:
    stats: dict[str, FeatureStats] = {}
    for side in view.sides:
        own = side.stats
        if side.positions is not None:
            by_path = defaultdict(list)
            for row in rows(side, ["features"]):
                for feature in row["features"]:
                    by_path[feature["path"]].append(_stats_of_sample(feature))
            own = {path: pooled(each) for path, each in by_path.items()}
        stats |= own | stats
    return stats


def _stats_of_sample(feature: dict[str, Any]) -> FeatureStats:
    dtypes = [feature["dtype"]] if feature["dtype"] else []
    return FeatureStats(**feature, dtypes=dtypes, num_samples=1, count=feature["finite"])


def pooled(parts: Iterable[FeatureStats]) -> FeatureStats:
    parts = list(parts)
    figures = np.array([[getattr(part, key) for key in FIGURES] for part in parts], np.float64)
    moments = merge(
        [Moments(p.count, *row) for p, row in zip(parts, figures.tolist(), strict=True)]
    )
    return FeatureStats(
        kind=parts[0].kind,
        dtypes=sorted({dtype for part in parts for dtype in part.dtypes}),
        num_samples=sum(part.num_samples for part in parts),
        count=moments.finite,
        **moments.figures(),
    )


def joined(left: View, right: View, drop_missing: bool) -> View:
    """The samples of `left`, each with the sample of `right` that has its run id."""
    ours, theirs = ([row["run"] for row in rows(v.sides[0], ["run"])] for v in (left, right))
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
    for one in left.sides:
        for other in right.sides:
            _check_agreement(one, other)
    return View(left.sides + right.sides)


def _check_agreement(one: Side, other: Side) -> None:
    """Only the first side's copy of a feature is read, so the other must not say otherwise."""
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
    """As far as figures tell, and to the precision of float32."""
    if None in (figures := [each[key] for key in ("min", "max", "mean") for each in (one, other)]):
        return figures[::2] == figures[1::2]
    tolerance = 1e-6 * max(map(abs, figures))
    pairs = zip(figures[::2], figures[1::2], strict=True)
    return all(math.isclose(ours, theirs, abs_tol=tolerance) for ours, theirs in pairs)
