"""`ArrayReader`, which reads the arrays of any sample of a view without building trees."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from simshard.codec.description import Description
from simshard.codec.outline import Feature, Outline, Steps
from simshard.model.errors import DamageError, SampleError
from simshard.model.sample import Sample
from simshard.model.times import format_time
from simshard.model.tree import Array
from simshard.model.wording import listed
from simshard.reading.arrays.cache import MemoryCache
from simshard.reading.arrays.points import (
    READS_WHOLE,
    Draw,
    Rows,
    choose_rows,
    read_rows,
    reads_whole,
)
from simshard.reading.arrays.zones import MeshCache, Place, zone_at
from simshard.reading.view import View
from simshard.store.stored_sample import StepArrays, StoredSample
from simshard.store.stored_split import Load

T = TypeVar("T")
# Gives the array to read a feature into, from its path, shape and dtype.
AllocateFeature = Callable[[str, tuple[int, ...], np.dtype[Any]], Array]

# Of JSON, which takes several times as much once it is parsed.
_DESCRIPTION_BYTES = 8 << 20


class Request(NamedTuple):
    """Which features to read of each item, and how."""

    paths: Sequence[Sequence[str]]  # for each of the view's subsets
    timed: Collection[str]  # those that get an array for each step
    strict: Collection[str]  # those for which a missing step is an error
    is_whole: bool = False  # whether all of the sample is wanted, and so can be fetched at once
    places: Mapping[str, Place] = {}  # of those paths of which only some points are wanted


@dataclass(slots=True)
class Item:
    """Some steps of a sample: as arrays, or else as the trees of a `Sample`."""

    run: str
    times: Sequence[float]
    # By path: an array for each time, or just one for a feature without a time axis.
    values: dict[str, StepArrays] = field(default_factory=dict)
    rows: dict[Place, Rows] = field(default_factory=dict)
    notes: set[str] = field(default_factory=set)  # what the user should hear of
    sample: Sample | None = None


class ArrayReader:
    """Reads a view's samples, and raises `DamageError` at a damaged one.

    It keeps the latest descriptions, and what follows from meshes.
    """

    def __init__(self, view: View) -> None:
        self.view, self.meshes = view, MeshCache()
        self._descriptions = MemoryCache[Description](_DESCRIPTION_BYTES)
        self._splits = [subset.split.keeping_open() for subset in view.subsets]

    def load(self, subset: int, index: int, work: Load[T], is_whole: bool = False) -> T:
        """Return `work(sample)` for a sample in one of the view's subsets."""
        position = self.view.subsets[subset].position_of(index)
        return self._load_stored(subset, position, work, is_whole)

    def _load_stored(self, subset: int, position: int, work: Load[T], is_whole: bool = False) -> T:
        def load(sample: StoredSample) -> T:
            sample.description = self._descriptions.get((subset, position), _described, sample)
            return work(sample)

        return self._splits[subset].read(position, load, is_whole)

    def examples(self, paths: Iterable[str]) -> dict[str, tuple[Outline, Feature]]:
        """Return, by path, the outline and feature of the first stored sample that has a value."""
        found: dict[str, tuple[Outline, Feature]] = {}
        for number, own in enumerate(self.view.paths_by_subset(list(paths))):
            split = self._splits[number]
            missing = {path for path in own & split.stats.keys() if split.stats[path].dtypes}
            damage = []
            for position in range(len(split)):
                if not missing:
                    break
                try:
                    outline = self._load_stored(number, position, lambda sample: sample.outline)
                except DamageError as error:
                    damage.append(error)
                    continue
                found |= {path: (outline, f) for path in missing if (f := outline.find(path))}
                missing -= found.keys()
            if len(damage) == len(split) > 0:
                raise damage[0]
        return found

    def read(
        self,
        index: int,
        steps: Sequence[int],
        request: Request,
        draw: Draw | None = None,
        allocate: AllocateFeature | None = None,
    ) -> Item:
        """Read steps of a sample.

        `steps` counts those of the view's first subset. The others give theirs at the same times.
        """
        times: Sequence[float] = ()

        def read_first(sample: StoredSample) -> Item:
            nonlocal times
            times = sample.outline.time_values
            item = Item(sample.run, [times[step] for step in steps])
            return self._add(item, sample, steps, request.paths[0], request, draw, allocate)

        def read_joined(paths: Sequence[str], sample: StoredSample) -> Item:
            own_steps = sample.outline.steps_at(item.times, times)
            return self._add(item, sample, own_steps, paths, request, draw, allocate)

        item = self.load(0, index, read_first, request.is_whole)
        for subset, paths in enumerate(request.paths[1:], 1):
            if paths:
                self.load(subset, index, partial(read_joined, paths), request.is_whole)
        return item

    def _add(
        self,
        item: Item,
        sample: StoredSample,
        steps: Steps,
        paths: Sequence[str],
        request: Request,
        draw: Draw | None,
        allocate: AllocateFeature | None,
    ) -> Item:
        """Read some of a sample's features into an item."""
        outline, incomplete = sample.outline, set()
        for path in paths if steps else ():
            if not (feature := outline.find(path)):
                continue
            own_steps, is_complete = _steps_to_read(item, path, outline, feature, steps, request)
            if not is_complete:
                incomplete.add(path.rpartition("/")[2])
            own_part = partial(allocate, path) if allocate else np.empty
            if draw and (place := request.places.get(path)):
                rows = _chosen(item, outline, steps[0] or 0, place, draw)
                values = read_rows(sample, feature, own_steps, place, rows, own_part, self.meshes)
                if reads_whole(sample, feature, rows):
                    item.notes.add(READS_WHOLE)
            else:
                values = sample.read(feature, own_steps, None, own_part)
            item.values[path] = values
        if incomplete:
            item.notes.add(
                f"Some steps have no value for {listed(sorted(incomplete))}. There they are false "
                'in batch.masks, or NaN with collate="concat". Leave those steps out with times=, '
                "or the features with features=."
            )
        return item


def _described(sample: StoredSample) -> tuple[Description, int]:
    """Return a sample's description, and what it counts for in the cache."""
    return sample.description, sample.entry["json_size"] + 2048


def _steps_to_read(
    item: Item, path: str, outline: Outline, feature: Feature, steps: Steps, request: Request
) -> tuple[Steps, bool]:
    """Return the steps at which to read a feature, and whether it has a value at all of them.

    They are the item's own, or just one if the feature has no time axis and does not change.
    """
    is_timed = path in request.timed
    indices = outline.indices(feature, steps, timeless=not is_timed)
    is_complete = None not in indices
    if not is_complete and path in request.strict:
        raise SampleError(
            f'Run {item.run}: "{path}" changes in time, but has no value at '
            f"t={format_time(item.times[indices.index(None)], item.times)}. Leave that step out "
            "with times=, or the feature with features=."
        )
    if is_timed:
        return steps, is_complete
    if len(set(indices)) == 1:
        # A value without a time may lie at a step that is not the item's.
        return [feature.at.index(indices[0])] if is_complete else steps[:1], is_complete
    raise unexpected_change(item.run, f'"{path}"')


def unexpected_change(run: str, what: str) -> SampleError:
    """Return the error for a mesh that moves, although the batches have no time axis for it."""
    return SampleError(
        f"Run {run}: {what} changes in time, unlike in the split's first sample, so it has no time "
        "axis. This dataset's schema does not record that, but that of a copy will: "
        "`simshard ingest DATASET COPY`. Or take one step with times=, or use collate=None."
    )


def _chosen(item: Item, outline: Outline, step: int, place: Place, draw: Draw) -> Rows:
    """Return the item's points in a zone, and choose them if this is its first feature there."""
    if place not in item.rows:
        if not (zone := zone_at(outline, place.zone, step)):
            raise SampleError(f'Run {item.run}: "{place.zone}" does not say how large it is.')
        item.rows[place] = choose_rows(zone, place, draw)
    return item.rows[place]
