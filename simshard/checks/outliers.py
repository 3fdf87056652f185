"""Names the runs whose values are orders of magnitude beyond those of the others."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from simshard.model.feature_names import names_of
from simshard.model.tree import GLOBAL
from simshard.model.wording import shortened

# A sweep over decades has steps of ten. A run that has diverged is much further out.
_GAP = 100
MIN_RUNS = 3
_MAX_SHOWN = 10


def find_outliers(rows: Iterable[Mapping[str, Any]], new: Collection[str]) -> list[str]:
    """Return a warning for each of the `new` runs that stands out among the catalog's `rows`."""
    sizes: dict[str, dict[str, float]] = defaultdict(dict)
    for row in rows:
        for path, size in _sizes(row).items():
            sizes[path][row["run"]] = size
    worst: dict[str, tuple[float, str]] = {}
    for path, by_run in sizes.items():
        if usual := _largest_usual(sorted(by_run.values())):
            for run, size in by_run.items():
                if run in new and size > usual and size / usual > worst.get(run, (0, ""))[0]:
                    name = path.rpartition("/")[2]
                    text = f'"{name}" reaches {size:.3g}, and only {usual:.3g} in the others'
                    worst[run] = size / usual, text
    lines = [
        f"{run} is stored, but {text}. If it has diverged or is in other units, take it out with "
        "`simshard remove`: it distorts the statistics."
        for run, (_, text) in worst.items()
    ]
    return shortened(lines, _MAX_SHOWN, "more runs that stand out.")


def _sizes(row: Mapping[str, Any]) -> dict[str, float]:
    """Return the largest magnitude of each field, and of each vector as a whole."""
    sizes: dict[str, float] = {}
    owners = names_of(feature["path"] for feature in row["features"]).owners
    for feature in row["features"]:
        path = feature["path"]
        is_single = path.startswith(f"{GLOBAL}/") and feature["finite"] <= row["steps"]
        if feature["max"] is None or is_single:
            continue
        stem = owners[path].path if path in owners else path
        if size := max(abs(feature["min"]), abs(feature["max"])):
            sizes[stem] = max(size, sizes.get(stem, 0))
    return sizes


def _largest_usual(sizes: list[float]) -> float | None:
    """Return the size below the first wide gap that has at most half of the sorted sizes above."""
    starts = range((len(sizes) + 1) // 2, len(sizes)) if len(sizes) >= MIN_RUNS else ()
    return next((sizes[at - 1] for at in starts if sizes[at] >= _GAP * sizes[at - 1]), None)
