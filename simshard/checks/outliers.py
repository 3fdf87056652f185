"""Names the runs whose values are orders of magnitude beyond those of the others."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from simshard.model.feature_names import names_of
from simshard.model.meshes.solver_numbers import is_numbering
from simshard.model.tree import GLOBAL
from simshard.model.wording import shortened

# A sweep over decades has steps of ten. A run that has diverged is much further out.
_GAP = 100
MIN_RUNS = 3
_MAX_SHOWN = 10


class Magnitudes:
    """The largest magnitude of each field in each sample. It keeps 16 bytes for each."""

    def __init__(self) -> None:
        self._samples: list[str] = []
        # By path, the number of a sample and its magnitude in turn.
        self._pairs: dict[str, array[float]] = defaultdict(lambda: array("d"))

    def add(self, row: Mapping[str, Any], name: str) -> None:
        """Take in the catalog row of the sample that is called `name`."""
        for path, size in _sizes(row).items():
            self._pairs[path].extend((len(self._samples), size))
        self._samples.append(name)

    def outliers(self) -> dict[str, str]:
        """Return, for each sample that stands out, what its worst field reaches."""
        worst: dict[str, tuple[float, str]] = {}
        for path, pairs in self._pairs.items():
            if usual := _largest_usual(sorted(pairs[1::2])):
                for number, size in zip(pairs[::2], pairs[1::2], strict=True):
                    sample = self._samples[int(number)]
                    if size > usual and size / usual > worst.get(sample, (0, ""))[0]:
                        name = path.rpartition("/")[2]
                        text = f'"{name}" reaches {size:.3g}, and only {usual:.3g} in the others'
                        worst[sample] = size / usual, text
        return {sample: text for sample, (_, text) in worst.items()}


def find_outliers(rows: Iterable[Mapping[str, Any]], new: Collection[str]) -> list[str]:
    """Return a warning for each of the `new` runs that stands out among the catalog's `rows`."""
    magnitudes = Magnitudes()
    for run, row in {row["run"]: row for row in rows}.items():
        magnitudes.add(row, run)
    lines = [
        f"{run} is stored, but {text}. If it has diverged or is in other units, take it out with "
        "`simshard remove`: it distorts the statistics."
        for run, text in magnitudes.outliers().items()
        if run in new
    ]
    return shortened(lines, _MAX_SHOWN, "more runs that stand out.")


def _sizes(row: Mapping[str, Any]) -> dict[str, float]:
    """Return the largest magnitude of each field, and of each vector as a whole."""
    sizes: dict[str, float] = {}
    owners = names_of(feature["path"] for feature in row["features"]).owners
    for feature in row["features"]:
        path = feature["path"]
        is_single = path.startswith(f"{GLOBAL}/") and feature["finite"] <= row["steps"]
        if feature["max"] is None or is_single or is_numbering(path):
            continue
        stem = owners[path].path if path in owners else path
        if size := max(abs(feature["min"]), abs(feature["max"])):
            sizes[stem] = max(size, sizes.get(stem, 0))
    return sizes


def _largest_usual(sizes: list[float]) -> float | None:
    """Return the size below the first wide gap that has at most half of the sorted sizes above."""
    starts = range((len(sizes) + 1) // 2, len(sizes)) if len(sizes) >= MIN_RUNS else ()
    return next((sizes[at - 1] for at in starts if sizes[at] >= _GAP * sizes[at - 1]), None)
