"""Numbering the items of splits: their samples, windows of their steps, or pieces of those."""

import json
import warnings
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np

from simshard.codec.outline import Outline, Steps
from simshard.model.errors import DamageError, SampleError, UsageError
from simshard.model.schema import TIME
from simshard.model.tree import GLOBAL, Array
from simshard.model.wording import counted
from simshard.reading.arrays.points import size_of
from simshard.reading.arrays.reader import ArrayReader
from simshard.reading.arrays.zones import Place, first_alike, versions_of_zone
from simshard.reading.catalog import stored_column
from simshard.reading.view import Subset
from simshard.store.stored_sample import StoredSample
from simshard.store.stored_split import map_reads
from simshard.training.options import LoaderOptions

T = TypeVar("T")


class Position(NamedTuple):
    """Where an item is in its split."""

    index: int  # type: ignore[assignment]  # of its sample in the view
    steps: range
    piece: tuple[int, int] | None  # its index among the sample's pieces, and their number


class SplitItems:
    """Numbers the items of one split. `counts` is how many points to take of each place."""

    def __init__(
        self, reader: ArrayReader, options: LoaderOptions, counts: Mapping[Place, int]
    ) -> None:
        self.reader, self.view, self._options = reader, reader.view, options
        first = self.view.subsets[0]
        stored = np.array(stored_column(first, "steps"), np.int64)
        self._is_transient = bool(options.window or (stored > 1).any())
        self._is_transient &= bool(options.window) or not isinstance(options.times, int)
        stored = stored[first.stored(np.arange(len(self.view)))]
        self._steps = list(map(cache(options.steps_among), stored.tolist()))
        if options.time_range:
            chosen = self._of_outlines(options.steps_of)
            # A damaged sample keeps an item, so that it is reported when it is read.
            self._steps = [range(options.span) if steps is None else steps for steps in chosen]
        lengths = np.array(list(map(len, self._steps)), np.int64)
        windows = np.minimum(lengths, 1) if options.has_range else np.ones_like(lengths)
        if options.window:
            windows = np.maximum((lengths - options.span) // options.stride + 1, 0)
        self._report_short_samples(int((windows == 0).sum()), lengths)
        self._pieces = np.ones_like(windows)
        if options.pieces:
            self._pieces = self._count_pieces(counts)
        read = np.minimum(windows * options.window, lengths) if options.window else lengths
        self.fraction_of_steps = float(read.sum() / stored.sum()) if stored.any() else 1
        self.starts = np.concatenate([[0], np.cumsum(windows * self._pieces)])
        self._first_items: list[int] = self.starts.tolist()
        per_shard = np.bincount(first.shard_numbers(np.arange(len(stored))), np.diff(self.starts))
        self.per_shard = [int(count) for count in per_shard if count]

    def _report_short_samples(self, short: int, lengths: Array) -> None:
        if not short:
            return
        options = self._options
        lack = f"fewer time steps than window={options.window}" if options.window else "no step"
        if options.gap > 1:
            lack += f" needs with gap={options.gap}"
        if options.has_range:
            lack += " in the chosen range"
        message = f"{counted(short, 'sample')} of {self.view.subsets[0].split.name} "
        message += f"{'has' if short == 1 else 'have'} {lack}"
        if short == len(lengths):
            longest = f" The longest has {lengths.max()}." if options.window else ""
            raise UsageError(f"{message}.{longest}")
        warnings.warn(f"{message}, and will not be read.", stacklevel=2)

    def _of_outlines(self, work: Callable[[Outline], T], subset: int = 0) -> list[T | None]:
        """Return `work(outline)` for each sample, or None for a damaged one."""

        def attempt(index: int) -> T | None:
            with suppress(DamageError):
                return self.reader.load(subset, index, lambda sample: work(sample.outline))
            return None

        return map_reads(attempt, range(len(self.view)), self.view.subsets[subset].is_remote)

    def _count_pieces(self, counts: Mapping[Place, int]) -> Array:
        """Return, for each sample, into how many pieces its largest zone must be cut."""

        def count(outline: Outline) -> int:
            pieces = [
                -(-size_of(zone, place) // points)
                for place, points in counts.items()
                for zone in versions_of_zone(outline, place.zone)
            ]
            return max(pieces, default=1)

        found = [self._of_outlines(count, subset) for subset in range(len(self.view.subsets))]
        return np.array([max(n or 1 for n in own) for own in zip(*found, strict=True)], int)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def sample_indices(self, numbers: Array) -> Array:
        """Return the index in the view of the sample that each item is from."""
        return np.searchsorted(self.starts, numbers, "right") - 1

    def locate(self, number: int) -> Position:
        """Return which sample, steps and piece an item is."""
        options, index = self._options, bisect_right(self._first_items, number) - 1
        pieces, steps = int(self._pieces[index]), self._steps[index]
        window, piece = divmod(number - self._first_items[index], pieces)
        if options.window:
            steps = steps[window * options.stride :][: options.span : options.gap]
        return Position(index, steps, (piece, pieces) if options.pieces else None)

    def time_dependent(self, paths: Collection[str]) -> set[str]:
        """Return the paths that need a time axis in a batch.

        That is none if all items have one step and there is no window, and otherwise all but the
        parameters and a static mesh.
        """
        found: set[str] = set()
        for subset, own in zip(self.view.subsets, self.view.paths_by_subset(paths), strict=True):
            is_first = subset is self.view.subsets[0]
            if self._is_transient and (
                is_first or max(stored_column(subset, "steps"), default=0) > 1
            ):
                own &= subset.stats.keys()
                found |= own - _parameters(subset, own) - _static_meshes(subset, own)
        return found


class Items:
    """The items of all of a loader's splits, which are numbered through."""

    def __init__(self, sources: Sequence[SplitItems]) -> None:
        self.sources = sources
        self.starts = [0, *accumulate(map(len, sources))]

    def __len__(self) -> int:
        return self.starts[-1]

    def source_of(self, number: int) -> int:
        """Return the index of an item's split."""
        return bisect_right(self.starts, number) - 1

    def locate(self, number: int) -> tuple[int, Position]:
        """Return the index of an item's split, and where the item is in it."""
        source = self.source_of(number)
        return source, self.sources[source].locate(number - self.starts[source])

    def run_of(self, number: int) -> str:
        """Return the id of an item's run."""
        source, position = self.locate(number)
        return self.sources[source].reader.load(0, position.index, lambda sample: sample.run)

    def time_dependent(self, paths: Collection[str]) -> set[str]:
        """Return the paths that need a time axis in any of the splits."""
        return {path for source in self.sources for path in source.time_dependent(paths)}

    def first_array(self, number: int, path: str) -> Array:
        """Return a feature's array at an item's first step. It is empty if there is none."""

        def read(sample: StoredSample, steps: Steps) -> Array | None:
            feature = sample.outline.find(path)
            return sample.read(feature, steps[:1])[0] if feature else None

        found = self._with_sample(number, path, read)
        return np.empty(0) if found is None else found.ravel()

    def from_mesh(
        self, number: int, path: str, work: Callable[..., Array], *arguments: Hashable, moves: bool
    ) -> list[Array]:
        """Return `work(zone, *arguments)` for each step of an item, or none if it lacks the zone.

        `path` is that of one of the zone's coordinates. `moves` says whether the result depends on
        where the points are. Steps that have the same mesh share one result.
        """
        zone = "/".join(path.split("/")[:2])
        meshes = self.sources[self.source_of(number)].reader.meshes

        def at_steps(sample: StoredSample, steps: Steps) -> list[Array]:
            if not sample.outline.find(path):
                return []
            alike = first_alike(sample.outline)
            firsts = [None if step is None else alike[step] for step in steps]
            try:
                results = {
                    step: meshes.get(sample, zone, step, work, *arguments, moves=moves)
                    for step in set(firsts)
                }
            except SampleError as error:
                raise SampleError(f"Run {sample.run}: {error}.") from None
            return [results[step] for step in firsts]

        return self._with_sample(number, path, at_steps)

    def _with_sample(self, number: int, path: str, work: Callable[[StoredSample, Steps], T]) -> T:
        """Return `work(sample, steps)` for an item, in the subset that the path is read from."""
        source, (index, steps, _) = self.locate(number)
        reader = self.sources[source].reader
        subset = next((n for n, own in enumerate(reader.view.paths_by_subset([path])) if own), 0)
        first = reader.load(0, index, lambda sample: sample.outline)
        times = [first.time_values[step] for step in steps]
        return reader.load(
            subset, index, lambda own: work(own, own.outline.steps_at(times, first.time_values))
        )


def _parameters(subset: Subset, paths: Collection[str]) -> set[str]:
    """Return those of `paths` that are numbers in `Global` which no sample changes in time."""
    if not (scalars := [path for path in paths if path.startswith(GLOBAL + "/")]):
        return set()
    rows = map(json.loads, stored_column(subset, "parameters"))
    steady = Counter(f"{GLOBAL}/{name}" for row in rows for name in row)
    return {path for path in scalars if steady[path] == subset.stats[path].num_samples}


def _static_meshes(subset: Subset, paths: Collection[str]) -> set[str]:
    """Return those of `paths` that are mesh arrays which change in no sample of the dataset.

    Arrays below one node, such as the coordinates, have a time axis together.
    """
    if not (meshes := {path for path in paths if subset.stats[path].kind == "mesh"}):
        return meshes
    schema = subset.split.schema
    moving = {
        path.rpartition("/")[0]
        for path, stats in subset.stats.items()
        if stats.kind == "mesh" and TIME in schema.as_stored(path).axes
    }
    return {path for path in meshes if path.rpartition("/")[0] not in moving}
