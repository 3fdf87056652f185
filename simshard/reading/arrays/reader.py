"""`ArrayReader`, which goes from a member's bytes to arrays, for any sample of a view."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from simshard.codec.description import Description
from simshard.model.errors import DamageError, SampleError
from simshard.model.tree import Array
from simshard.model.wording import listed
from simshard.reading.arrays.cache import MemoryCache
from simshard.reading.arrays.layout import Layout, Place, Track
from simshard.reading.arrays.opened import OpenSample, Steps
from simshard.reading.arrays.points import Draw, Rows, choose_rows, read_rows
from simshard.reading.view import View
from simshard.store.shard_reader import StoredSample

T = TypeVar("T")
# Gives the array to read a feature into, from its path, shape and dtype.
AllocateFeature = Callable[[str, tuple[int, ...], np.dtype[Any]], Array]

MESH_MOVES = (
    "The mesh changes in time in some samples, but not in the split's first. It has a time axis "
    "only in the batches that have such a sample."
)
# Of JSON, which takes several times as much once it is parsed.
_DESCRIPTION_BYTES = 8 << 20
_DERIVED_BYTES = 256 << 20


class Request(NamedTuple):
    """Which features to read of each item, and how."""

    paths: Sequence[Sequence[str]]  # for each of the view's subsets
    timed: Collection[str]  # those that get an array for each step
    strict: Collection[str]  # those for which a missing step or an unexpected change is an error
    is_whole: bool = False  # whether all of the sample is wanted, and so can be fetched at once
    places: Mapping[str, Place] = {}  # of those paths of which only some points are wanted


class Item(NamedTuple):
    """The arrays of some steps of a sample."""

    run: str
    times: Array
    # By path: an array for each time, or just one for a feature without a time axis.
    values: dict[str, Steps]
    rows: dict[Place, Rows]
    notes: set[str]  # what the user should hear of


class ArrayReader:
    """Reads a view's samples. It keeps the latest descriptions, and what follows from meshes."""

    def __init__(self, view: View) -> None:
        self.view = view
        self._described = MemoryCache[tuple[Description, Layout]](_DESCRIPTION_BYTES)
        self._derived = MemoryCache[Array](_DERIVED_BYTES)
        self._latest: dict[int, Layout] = {}
        self._splits = [subset.split.keeping_open() for subset in view.subsets]

    def attempt(
        self, subset: int, index: int, work: Callable[[OpenSample], T], is_whole: bool = False
    ) -> T | DamageError:
        """Return `work(sample)` for a sample in one of the view's subsets, or its damage."""
        positions = self.view.subsets[subset].positions
        position = index if positions is None else int(positions[index])
        return self._attempt_stored(subset, position, work, is_whole)

    def _attempt_stored(
        self, subset: int, position: int, work: Callable[[OpenSample], T], is_whole: bool = False
    ) -> T | DamageError:
        def load(stored: StoredSample) -> T:
            key = subset, position
            stored.description, layout = self._described.get(key, self._describe, subset, stored)
            return work(OpenSample(stored, layout, self._splits[subset].verify, self._derived))

        return self._splits[subset].attempt(position, load, is_whole)

    def _describe(
        self, subset: int, stored: StoredSample
    ) -> tuple[tuple[Description, Layout], int]:
        """Return a sample's description and layout, and what they count for in the cache."""
        layout = self._latest.get(subset)
        if layout is None or layout.features is not stored.description["features"]:
            layout = self._latest[subset] = Layout(stored.description)
        return (stored.description, layout), stored.entry["json_size"] + 2048

    def examples(self, paths: Iterable[str]) -> Iterator[tuple[str, Layout]]:
        """Yield each path with the layout of the first stored sample that has a value there."""
        for number, own in enumerate(self.view.paths_by_subset(list(paths))):
            subset = self.view.subsets[number]
            missing = {path for path in own & subset.stats.keys() if subset.stats[path].dtypes}
            damage = []
            for position in range(len(subset.split)):
                if not missing:
                    break
                layout = self._attempt_stored(number, position, lambda sample: sample.layout)
                if isinstance(layout, DamageError):
                    damage.append(layout)
                else:
                    found = {path for path in missing if layout.track(path)}
                    missing -= found
                    yield from ((path, layout) for path in found)
            if len(damage) == len(subset.split) > 0:
                raise damage[0]

    def read(
        self,
        index: int,
        steps: Sequence[int],
        request: Request,
        draw: Draw | None = None,
        allocate: AllocateFeature | None = None,
    ) -> Item | DamageError:
        """Read steps of a sample, or return its error if it is damaged.

        `steps` counts those of the view's first subset. The others give theirs at the same times.
        """
        item: Item | None = None
        for subset, paths in enumerate(request.paths):
            if paths or not item:
                read = partial(_read_part, item, steps, paths, request, draw, allocate)
                found = self.attempt(subset, index, read, request.is_whole)
                if isinstance(found, DamageError):
                    return found
                item = found
        assert item
        return item


def _read_part(
    item: Item | None,
    steps: Sequence[int | None],
    paths: Sequence[str],
    request: Request,
    draw: Draw | None,
    allocate: AllocateFeature | None,
    sample: OpenSample,
) -> Item:
    """Read a sample's features into a new item, or add those of a joined sample to an item."""
    layout, incomplete = sample.layout, set()
    if item:
        step_at = {time: step for step, time in enumerate(layout.times.tolist())}
        steps = [step_at.get(time) for time in item.times.tolist()]
    else:
        item = Item(sample.stored.description["run"], layout.times[_as_index(steps)], {}, {}, set())
    for path in paths if steps else ():
        if not (track := layout.track(path, path in request.timed)):
            continue
        indices = _indices(item, path, track, steps, request)
        if None in indices:
            incomplete.add(path.rpartition("/")[2])
        own_part = partial(allocate, path) if allocate else np.empty
        if draw and (place := request.places.get(path)):
            own_steps = [step or 0 for step in steps[: len(indices)]]
            rows = _chosen(item, layout, own_steps[0], place, draw)
            item.values[path] = read_rows(
                sample, track, indices, own_steps, place, rows, own_part, item.notes
            )
        else:
            item.values[path] = sample.steps(track, indices, own_part)
    if incomplete:
        item.notes.add(
            f"Some steps have no value for {listed(sorted(incomplete))}. There they are false in "
            'batch.masks, or NaN with collate="concat". Leave those steps out with times=, or the '
            "features with features=."
        )
    return item


def _as_index(steps: Sequence[int | None]) -> Any:
    return slice(steps.start, steps.stop, steps.step) if isinstance(steps, range) else steps


def _indices(
    item: Item, path: str, track: Track, steps: Sequence[int | None], request: Request
) -> list[int | None]:
    """Return which of a feature's arrays applies at each step, or the one that applies at all."""
    at = track.indices
    indices: list[int | None]
    if isinstance(steps, range):
        indices = at[_as_index(steps)]
    else:
        # A value that holds at all of a joined sample's times also holds at those that it lacks.
        otherwise = 0 if len(track.info["arrays"]) == 1 and at[0] == 0 else None
        indices = [otherwise if step is None else at[step] for step in steps]
    if None in indices and path in request.strict:
        raise SampleError(
            f'Run {item.run}: "{path}" changes in time, but has no value at '
            f"t={item.times[indices.index(None)]:g}. Leave that step out with times=, or the "
            "feature with features=."
        )
    if path in request.timed:
        return indices
    if len(set(indices)) == 1:
        return indices[:1]
    if path in request.strict:
        raise SampleError(
            f'Run {item.run}: "{path}" changes in time, unlike in the split\'s first sample, so it '
            "has no time axis. Leave it out with features=, or take the samples with collate=None."
        )
    item.notes.add(MESH_MOVES)
    return indices


def _chosen(item: Item, layout: Layout, step: int, place: Place, draw: Draw) -> Rows:
    """Return the item's points in a zone, and choose them if this is its first feature there."""
    if place not in item.rows:
        if not (zone := layout.zone(place.zone, step)):
            raise SampleError(f'Run {item.run}: "{place.zone}" does not say how large it is.')
        item.rows[place] = choose_rows(zone, place, draw)
    return item.rows[place]
