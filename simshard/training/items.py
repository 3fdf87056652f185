"""The items of a split, which are its samples or windows of their time steps, and reading one."""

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
from simshard.reading.view import Side, View
from simshard.store.shard_reader import StoredSample


class Item(NamedTuple):
    run: str
    times: list[float]
    # By path: an array for each time, or just one for a feature without a time axis.
    values: dict[str, list[Array]]
    sample: Sample | None = None


class Items:
    def __init__(self, view: View, window: int | None, stride: int) -> None:
        self.view, self._window, self._stride = view, window, stride
        first = view.sides[0]
        steps = np.array(stored_column(first, "steps"), np.int64)
        self._is_transient = bool(window or (steps > 1).any())
        steps = steps[first.stored(np.arange(len(view)))]
        counts = np.maximum((steps - window) // stride + 1, 0) if window else np.ones_like(steps)
        if short := int((counts == 0).sum()):
            said = f"{counted(short, 'sample')} of {first.split} "
            said += f"{'has' if short == 1 else 'have'} fewer time steps than window={window}"
            if short == len(view):
                raise UsageError(f"{said}. The longest has {steps.max()}.")
            warnings.warn(f"{said}, and will not be read.", stacklevel=2)
        read = np.minimum(counts * window, steps) if window else steps
        self.share_of_steps = float(read.sum() / steps.sum()) if steps.any() else 1
        self.starts = np.concatenate([[0], np.cumsum(counts)])
        per_shard = np.bincount(first.shard_numbers(np.arange(len(view))), counts)
        self.per_shard = [int(count) for count in per_shard if count]

    def __len__(self) -> int:
        return int(self.starts[-1])

    def samples_of(self, numbers: Array) -> Array:
        return np.searchsorted(self.starts, numbers, "right") - 1

    def changing(self, paths: Collection[str]) -> set[str]:
        """Those that need a time axis: all but the parameters, and a mesh that stands still."""
        found: set[str] = set()
        for side, own in zip(self.view.sides, self.view.by_side(paths), strict=True):
            is_first = side is self.view.sides[0]
            if self._is_transient and (
                is_first or max(stored_column(side, "steps"), default=0) > 1
            ):
                found |= own - _parameters(side, own) - _still_meshes(side, own)
        return found

    def read_sample(self, number: int, paths: Collection[str] | None) -> Item | DamageError:
        index, steps = self._locate(number)
        (sample,) = self.view.attempts([index], paths, steps if self._window else None)
        if isinstance(sample, DamageError):
            return sample
        return Item(str(sample.run), sample.times, {}, sample)

    def read_arrays(
        self, number: int, paths: Collection[str], timed: Collection[str], is_whole: bool
    ) -> Item | DamageError:
        index, steps = self._locate(number)
        item: Item | None = None
        for side, own in zip(self.view.sides, self.view.by_side(paths), strict=True):
            if item and not own:
                continue
            times = item.times if item else steps
            load = partial(_item, times=times, paths=own, timed=timed, verify=side.verify)
            (part,) = side.lookup.attempts(side.each_stored([index]), load, float(is_whole))
            if isinstance(part, DamageError):
                return part
            item = item._replace(values=item.values | part.values) if item else part
        assert item
        return item

    def _locate(self, number: int) -> tuple[int, slice]:
        index = int(self.samples_of(np.array(number)))
        first = (number - int(self.starts[index])) * self._stride
        return index, slice(first, first + self._window if self._window else None)


def _parameters(side: Side, paths: Collection[str]) -> set[str]:
    """The numbers in `Global` that no sample changes in time."""
    if not (scalars := [path for path in paths if path.startswith(GLOBAL + "/")]):
        return set()
    rows = map(json.loads, stored_column(side, "parameters"))
    steady = Counter(f"{GLOBAL}/{name}" for row in rows for name in row)
    return {path for path in scalars if steady[path] == side.stats[path].num_samples}


def _still_meshes(side: Side, paths: Collection[str]) -> set[str]:
    """The catalog does not say, so the first sample that can be read stands for all."""

    def moving(stored: StoredSample) -> set[str]:
        features = stored.description["features"]
        return {f["path"].rpartition("/")[0] for f in features if len(f["arrays"]) > 1}

    meshes = {path for path in paths if side.stats[path].kind == "mesh"}
    for position in side.lookup.starts[:-1] if meshes else ():
        (found,) = side.lookup.attempts([position], moving)
        if not isinstance(found, DamageError):
            return {path for path in meshes if path.rpartition("/")[0] not in found}
    return meshes


def _item(
    stored: StoredSample,
    times: slice | list[float],
    paths: Collection[str],
    timed: Collection[str],
    verify: bool,
) -> Item:
    """`times` is the steps of a sample's first side, and for its others the times of those."""
    description = stored.description
    held = list(map(parse_time, description["times"]))
    times = held[times] if isinstance(times, slice) else times
    step_at = {time: step for step, time in enumerate(held)}
    steps = [step_at.get(time) for time in times]
    wanted = ReadPlan()
    slots: dict[str, list[int]] = {}
    for feature in description["features"]:
        path = printable(feature["path"])
        if path not in paths or path in slots or not feature["arrays"] or not steps:
            continue
        where = f'Run {description["run"]}: "{path}"'
        places = []
        is_parameter = path not in timed and path.startswith(GLOBAL + "/")
        for time, place in zip(times, _places(feature, steps, is_parameter), strict=True):
            if place is None:
                raise SampleError(
                    f"{where} changes in time, but has no value at t={time:g}. "
                    "Leave it out with features=, or take the samples with collate=None."
                )
            places.append(place)
        if path not in timed and len(set(places)) > 1:
            raise SampleError(
                f"{where} changes in time, unlike in the split's first sample, so it has no time "
                "axis. Leave it out with features=, or take the samples with collate=None."
            )
        slot_of = wanted.add(feature, sorted(set(places)))
        slots[path] = [slot_of[place] for place in (places if path in timed else places[:1])]
    arrays = stored.loader(verify).load(wanted)
    values = {path: [np.atleast_1d(arrays[slot]) for slot in own] for path, own in slots.items()}
    return Item(description["run"], times, values)


def _places(
    feature: FeatureInfo, steps: Sequence[int | None], is_parameter: bool
) -> list[int | None]:
    """A value that is there from the first step and never changes holds at all times, and a mesh
    holds until the next. A parameter has no time, so any step may have it."""
    at = feature["at"]
    if len(feature["arrays"]) == 1 and (is_parameter or at[0] is not None):
        return [0] * len(steps)
    if feature["kind"] == "mesh":
        last = None
        at = [last := last if place is None else place for place in at]
    return [None if step is None else at[step] for step in steps]
