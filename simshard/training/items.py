"""Numbering and reading a split's items, which are its samples or windows of their steps."""

import json
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from simshard.codec.arrays import ReadPlan
from simshard.codec.description import FeatureInfo, parse_time
from simshard.model.errors import DamageError, SampleError, UsageError
from simshard.model.sample import Sample
from simshard.model.tree import GLOBAL, Array
from simshard.model.wording import counted, printable
from simshard.reading.catalog import stored_column
from simshard.reading.view import Subset, View
from simshard.store.shard_reader import StoredSample


class ItemData(NamedTuple):
    """One item as it was read: its arrays, or with `collate=None` its sample."""

    run: str
    times: list[float]
    # By path: an array for each time, or just one for a feature without a time axis.
    values: dict[str, list[Array]]
    sample: Sample | None = None


class ItemReader:
    """Numbers the items of a view, and reads them by number."""

    def __init__(self, view: View, window: int | None, stride: int) -> None:
        self.view, self._window, self._stride = view, window, stride
        first = view.subsets[0]
        steps = np.array(stored_column(first, "steps"), np.int64)
        self._is_transient = bool(window or (steps > 1).any())
        steps = steps[first.stored(np.arange(len(view)))]
        counts = np.maximum((steps - window) // stride + 1, 0) if window else np.ones_like(steps)
        if short := int((counts == 0).sum()):
            message = f"{counted(short, 'sample')} of {first.split} "
            message += f"{'has' if short == 1 else 'have'} fewer time steps than window={window}"
            if short == len(view):
                raise UsageError(f"{message}. The longest has {steps.max()}.")
            warnings.warn(f"{message}, and will not be read.", stacklevel=2)
        read = np.minimum(counts * window, steps) if window else steps
        self.fraction_of_steps = float(read.sum() / steps.sum()) if steps.any() else 1
        self.starts = np.concatenate([[0], np.cumsum(counts)])
        per_shard = np.bincount(first.shard_numbers(np.arange(len(view))), counts)
        self.per_shard = [int(count) for count in per_shard if count]

    def __len__(self) -> int:
        return int(self.starts[-1])

    def sample_indices(self, numbers: Array) -> Array:
        """Return the index in the view of the sample that each item is from."""
        return np.searchsorted(self.starts, numbers, "right") - 1

    def time_dependent(self, paths: Collection[str]) -> set[str]:
        """Return the paths that need a time axis in a batch.

        That is none if all samples have one step and there is no window, and otherwise all but the
        parameters and a static mesh.
        """
        found: set[str] = set()
        for subset, own in zip(self.view.subsets, self.view.paths_by_subset(paths), strict=True):
            is_first = subset is self.view.subsets[0]
            if self._is_transient and (
                is_first or max(stored_column(subset, "steps"), default=0) > 1
            ):
                found |= own - _parameters(subset, own) - _static_meshes(subset, own)
        return found

    def read_sample(self, number: int, paths: Collection[str] | None) -> ItemData | DamageError:
        """Read an item as a `Sample`, or return its error if it is damaged."""
        index, steps = self._locate(number)
        (sample,) = self.view.attempts([index], paths, steps if self._window else None)
        if isinstance(sample, DamageError):
            return sample
        return ItemData(str(sample.run), sample.times, {}, sample)

    def read_arrays(
        self, number: int, paths: Collection[str], timed: Collection[str], is_whole: bool
    ) -> ItemData | DamageError:
        """Read an item as arrays by path, or return its error if it is damaged.

        The paths in `timed` get an array for each time. `is_whole` says that all of the sample is
        wanted, so that it can be fetched at once.
        """
        index, steps = self._locate(number)
        item: ItemData | None = None
        for subset, own in zip(self.view.subsets, self.view.paths_by_subset(paths), strict=True):
            if item and not own:
                continue
            times = item.times if item else steps
            load = partial(_read_item, times=times, paths=own, timed=timed, verify=subset.verify)
            (part,) = subset.lookup.attempts(subset.each_stored([index]), load, float(is_whole))
            if isinstance(part, DamageError):
                return part
            item = item._replace(values=item.values | part.values) if item else part
        assert item
        return item

    def _locate(self, number: int) -> tuple[int, slice]:
        """Return the index of an item's sample, and the item's steps in it."""
        index = int(self.sample_indices(np.array(number)))
        first = (number - int(self.starts[index])) * self._stride
        return index, slice(first, first + self._window if self._window else None)


def _parameters(subset: Subset, paths: Collection[str]) -> set[str]:
    """Return those of `paths` that are numbers in `Global` which no sample changes in time."""
    if not (scalars := [path for path in paths if path.startswith(GLOBAL + "/")]):
        return set()
    rows = map(json.loads, stored_column(subset, "parameters"))
    steady = Counter(f"{GLOBAL}/{name}" for row in rows for name in row)
    return {path for path in scalars if steady[path] == subset.stats[path].num_samples}


def _static_meshes(subset: Subset, paths: Collection[str]) -> set[str]:
    """Return those of `paths` that are mesh arrays which do not change in time.

    The catalog does not record this, so the first sample that can be read stands for all.
    """

    def moving(stored: StoredSample) -> set[str]:
        features = stored.description["features"]
        return {f["path"].rpartition("/")[0] for f in features if len(f["arrays"]) > 1}

    meshes = {path for path in paths if subset.stats[path].kind == "mesh"}
    for position in subset.lookup.starts[:-1] if meshes else ():
        (found,) = subset.lookup.attempts([position], moving)
        if not isinstance(found, DamageError):
            return {path for path in meshes if path.rpartition("/")[0] not in found}
    return meshes


def _read_item(
    stored: StoredSample,
    times: slice | list[float],
    paths: Collection[str],
    timed: Collection[str],
    verify: bool,
) -> ItemData:
    """Read one item's arrays from a stored sample.

    For a view's first subset, `times` is a slice of the steps. For the others it is the times of
    those steps.
    """
    description = stored.description
    stored_times = list(map(parse_time, description["times"]))
    times = stored_times[times] if isinstance(times, slice) else times
    step_at = {time: step for step, time in enumerate(stored_times)}
    steps = [step_at.get(time) for time in times]
    wanted = ReadPlan()
    slots: dict[str, list[int]] = {}
    for feature in description["features"]:
        path = printable(feature["path"])
        if path not in paths or path in slots or not feature["arrays"] or not steps:
            continue
        where = f'Run {description["run"]}: "{path}"'
        indices = []
        is_parameter = path not in timed and path.startswith(GLOBAL + "/")
        for time, index in zip(times, _array_indices(feature, steps, is_parameter), strict=True):
            if index is None:
                raise SampleError(
                    f"{where} changes in time, but has no value at t={time:g}. "
                    "Leave it out with features=, or take the samples with collate=None."
                )
            indices.append(index)
        if path not in timed and len(set(indices)) > 1:
            raise SampleError(
                f"{where} changes in time, unlike in the split's first sample, so it has no time "
                "axis. Leave it out with features=, or take the samples with collate=None."
            )
        slot_of = wanted.add(feature, sorted(set(indices)))
        slots[path] = [slot_of[index] for index in (indices if path in timed else indices[:1])]
    arrays = stored.loader(verify).load(wanted)
    values = {path: [np.atleast_1d(arrays[slot]) for slot in own] for path, own in slots.items()}
    return ItemData(description["run"], times, values)


def _array_indices(
    feature: FeatureInfo, steps: Sequence[int | None], is_parameter: bool
) -> list[int | None]:
    """Return which of the feature's stored arrays applies at each step, or None if none does.

    A value that is there from the first step and never changes applies at all times, and a mesh
    applies until the next one. A parameter has no time, so it may be stored at any step.
    """
    at = feature["at"]
    if len(feature["arrays"]) == 1 and (is_parameter or at[0] is not None):
        return [0] * len(steps)
    if feature["kind"] == "mesh":
        last = None
        at = [last := last if index is None else index for index in at]
    return [None if step is None else at[step] for step in steps]
