"""Collects what the checks need to know of a sample, besides its catalog row.

It runs in the workers, and so imports no pandas.
"""

from typing import TypedDict

import numpy as np

from simshard.checks.mesh import ConnectivityRange, SizeCheck, measure_mesh
from simshard.codec.flatten import FlatSample
from simshard.model.tree import Node
from simshard.store.catalog.rows import FeatureRow


class Summary(TypedDict):
    """The facts about one sample that the checks use, as they are stored in a part's notes."""

    notes: list[str]  # from its reader
    last_time: float
    fits: list[SizeCheck]
    reaches: list[ConnectivityRange]
    # By path, where the first such value is, in words.
    first_nan: dict[str, str]
    first_inf: dict[str, str]


def summarise(
    data: dict[float, Node], flat: FlatSample, rows: list[FeatureRow], notes: list[str]
) -> Summary:
    """Measure a sample's mesh, and locate the first NaN and infinity of each feature."""
    size_checks, ranges = measure_mesh(data)
    features = [n for n, each in enumerate(flat.outline.features) if each.kind != "structure"]
    pairs = list(zip(features, rows, strict=True))
    return Summary(
        notes=notes,
        last_time=flat.times[-1],
        fits=size_checks,
        reaches=ranges,
        first_nan={row["path"]: _first(flat, each, np.isnan) for each, row in pairs if row["nan"]},
        first_inf={row["path"]: _first(flat, each, np.isinf) for each, row in pairs if row["inf"]},
    )


def _first(flat: FlatSample, feature: int, test: np.ufunc) -> str:
    """Return the time and index of the first value that passes `test`, in words."""
    arrays = (
        (time, flat.blocks[feature][index].array)
        for time, index in zip(flat.times, flat.outline.features[feature].at, strict=True)
        if index is not None
    )
    hits = ((time, test(array)) for time, array in arrays if array.dtype.kind in "fc")
    time, hit = next((time, hit) for time, hit in hits if hit.any())
    index = ", ".join(map(str, np.unravel_index(hit.argmax(), hit.shape or 1)))
    return f"t={time:g}, index {index}"
