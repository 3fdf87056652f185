"""Finds the stored values that a new reading has only zeros or NaN for.

That is how a deleted chunk of a Zarr store reads, and an array that was made but never filled.
"""

import math
from collections.abc import Iterator

import numpy as np

from simshard.model.tree import GLOBAL
from simshard.stages.array_pairs import ArrayPairs, pairs_by_step
from simshard.store.stored_sample import StoredSample


def blanked_features(old: StoredSample, new: StoredSample) -> list[str]:
    """List the features that differ at the last step where any does, if only by becoming blank.

    Earlier steps are not judged, since a rerun may well start from rest.
    """
    pairs = next(filter(None, _differences(old, new)), {})
    blanked = []
    for path, (stored, read) in pairs.items():
        if stored.shape != read.shape or np.dtype(read.dtype).kind not in "iufc":
            return []
        (before,), (after,) = old.arrays([stored]), new.arrays([read])
        is_blank, is_same = _is_blank(after), before == after
        if not (is_blank | is_same).all():
            return []
        if (is_blank & ~_is_blank(before)).any():
            blanked.append(path)
    return blanked


def _is_blank(values: np.ndarray) -> np.ndarray:
    return np.asarray((values == 0) | np.isnan(values))


def _differences(old: StoredSample, new: StoredSample) -> Iterator[ArrayPairs]:
    """Yield the arrays that differ at each step from the last, and then those that never vary."""
    steps = new.outline.steps_at(old.outline.time_values)
    by_step: list[ArrayPairs] = [{} for _ in steps]
    steady: ArrayPairs = {}
    for feature in old.outline.features:
        if feature.kind == "structure" or not feature.specs:
            continue
        for step, before, after in pairs_by_step(old.outline, feature, new.outline, steps):
            # A single number may well be corrected to 0.
            is_number = feature.names[0] == GLOBAL and math.prod(before.shape) == 1
            if not is_number and old.checksum_of(before) != new.checksum_of(after):
                pairs = steady if len(feature.specs) == 1 else by_step[step]
                pairs[feature.path] = before, after
    yield from (*reversed(by_step), steady)
