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
    # Whether a feature that lacks a step, or changes unexpectedly, is an error.
    is_strict: bool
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

    def attempt(
        self, subset: int, index: int, work: Callable[[OpenSample], T], is_whole: bool = False
    ) -> T | DamageError:
        """Return `work(sample)` for a sample in one of the view's subsets, or its damage."""
        (position,) = self.view.subsets[subset].each_stored([index])
        return self._attempt_stored(subset, position, work, is_whole)

    def _attempt_stored(
        self, subset: int, position: int, work: Callable[[OpenSample], T], is_whole: bool = False
    ) -> T | DamageError:
        own = self.view.subsets[subset]

        def describe(stored: StoredSample) -> tuple[tuple[Description, Layout], int]:
            layout = self._latest.get(subset)
            if layout is None or layout.features is not stored.description["features"]:
                layout = self._latest[subset] = Layout(stored.description)
            return (stored.description, layout), stored.entry["json_size"] + 2048

        def load(stored: StoredSample) -> T:
            described = self._described.get((subset, position), partial(describe, stored))
            stored.description, layout = described
            return work(OpenSample(stored, layout, own.verify, self._derived))

        (result,) = own.lookup.attempts([position], load, float(is_whole))
        return result

    def examples(self, paths: Iterable[str]) -> Iterator[tuple[str, Layout]]:
        """Yield each path with the layout of the first stored sample that has a value there."""
        for number, own in enumerate(self.view.paths_by_subset(list(paths))):
            subset = self.view.subsets[number]
            missing = {path for path in own & subset.stats.keys() if subset.stats[path].dtypes}
            for position in range(subset.lookup.starts[-1]):
                if not missing:
                    break
                layout = self._attempt_stored(number, position, lambda sample: sample.layout)
                if not isinstance(layout, DamageError):
                    found = {path for path in missing if layout.track(path)}
                    missing -= found
                    yield from ((path, layout) for path in found)

    def read(
        self,
        index: int,
        steps: Sequence[int],
        request: Request,
        draw: Draw | None = None,
        allocate: Callable[[str, tuple[int, ...], np.dtype[Any]], Array] | None = None,
    ) -> Item | DamageError:
        """Read steps of a sample, or return its error if it is damaged.

        `steps` counts those of the view's first subset. The others give theirs at the same times.
        """
        item: Item | None = None
        incomplete: set[str] = set()

        def read_part(paths: Sequence[str], sample: OpenSample) -> Item:
            times = sample.layout.times
            own_steps: Sequence[int | None] = steps
            if item:
                step_at = {time: step for step, time in enumerate(times.tolist())}
                own_steps = [step_at.get(time) for time in item.times.tolist()]
            part = item or Item(sample.stored.description["run"], times[steps], {}, {}, set())
            for path in paths if steps else ():
                if not (track := sample.layout.track(path, path in request.timed)):
                    continue
                indices = _indices(part, path, track, own_steps, request)
                if None in indices:
                    incomplete.add(path.rpartition("/")[2])
                if draw and (place := request.places.get(path)):
                    part.values[path] = _points(
                        sample, track, indices, own_steps, place, draw, part
                    )
                else:
                    part.values[path] = sample.steps(
                        track, indices, partial(allocate, path) if allocate else np.empty
                    )
            return part

        for subset, paths in enumerate(request.paths):
            if paths or not item:
                found = self.attempt(subset, index, partial(read_part, paths), request.is_whole)
                if isinstance(found, DamageError):
                    return found
                item = found
        assert item
        if incomplete:
            item.notes.add(
                f"Some steps have no value for {listed(sorted(incomplete))}. There they are false "
                'in batch.masks, or NaN with collate="concat". Leave those steps out with times=, '
                "or the features with features=."
            )
        return item


def _indices(
    item: Item, path: str, track: Track, steps: Sequence[int | None], request: Request
) -> list[int | None]:
    """Return which of a feature's arrays applies at each step, or the one that applies at all."""
    at = track.indices
    # A value that holds at all of a joined sample's times also holds at those that it lacks.
    otherwise = 0 if len(track.info["arrays"]) == 1 and at[0] == 0 else None
    indices = [otherwise if step is None else at[step] for step in steps]
    if None in indices and request.is_strict:
        raise SampleError(
            f'Run {item.run}: "{path}" changes in time, but has no value at '
            f"t={item.times[indices.index(None)]:g}. Leave that step out with times=, or the "
            "feature with features=."
        )
    if path in request.timed:
        return indices
    if len(set(indices)) == 1:
        return indices[:1]
    if request.is_strict:
        raise SampleError(
            f'Run {item.run}: "{path}" changes in time, unlike in the split\'s first sample, so it '
            "has no time axis. Leave it out with features=, or take the samples with collate=None."
        )
    item.notes.add(MESH_MOVES)
    return indices


def _points(
    sample: OpenSample,
    track: Track,
    indices: list[int | None],
    steps: Sequence[int | None],
    place: Place,
    draw: Draw,
    item: Item,
) -> Steps:
    """Read the item's points of a feature, and choose them if this is the first in its zone."""
    if place not in item.rows:
        if not (zone := sample.layout.zone(place.zone, steps[0] or 0)):
            raise SampleError(f'Run {item.run}: "{place.zone}" does not say how large it is.')
        item.rows[place] = choose_rows(zone, place, draw)
    rows = item.rows[place]
    if track.info["kind"] == "mesh" and not rows.ranges:
        # A cell's centre moves along one axis also when its corners move along another.
        keys: list[Any] = list(range(len(indices)))
    else:
        keys = indices
    read: dict[Any, Array] = {}
    for key, index, step in zip(keys, indices, steps, strict=False):
        if index is not None and key not in read:
            read[key] = read_rows(sample, track, index, step or 0, place, rows, item.notes)
    return [read.get(key) for key in keys]
