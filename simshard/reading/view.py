"""Which stored samples a split stands for, after any filters and joins."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from simshard.codec.checksums import checksum
from simshard.codec.extras import StoredExtras
from simshard.model.errors import DamageError
from simshard.model.manifest import FeatureStats, Kind
from simshard.model.sample import Sample
from simshard.model.tree import Array, Node, child
from simshard.reading.selection import StepChoice, select_steps
from simshard.store.stored_sample import StoredSample
from simshard.store.stored_split import Load, StoredSplit

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Subset:
    """Chosen samples of one stored split, in a chosen order."""

    split: StoredSplit
    # For each sample of the view, its position in the stored split. None is all of them.
    positions: Array | None = None

    @property
    def stats(self) -> dict[str, FeatureStats]:
        """The statistics of the whole stored split, not only of the chosen samples."""
        return self.split.stats

    @property
    def is_remote(self) -> bool:
        return self.split.is_remote

    def __len__(self) -> int:
        return len(self.split) if self.positions is None else len(self.positions)

    def stored(self, indices: Array) -> Array:
        """Return the position in the stored split of each index into this subset."""
        return indices if self.positions is None else self.positions[indices]

    def position_of(self, index: int) -> int:
        """Return the position in the stored split of one index into this subset."""
        return index if self.positions is None else int(self.positions[index])

    def read(self, index: int, load: Load[T], share: float) -> T:
        """Return what `StoredSplit.read` does, for the sample at an index."""
        return self.split.read(self.position_of(index), load, share)

    def attempts(
        self, indices: Sequence[int], load: Load[T], share: float
    ) -> Iterator[T | DamageError]:
        """Yield what `StoredSplit.attempts` does, for the samples at these indices."""
        positions = indices if self.positions is None else self.positions[indices].tolist()
        return self.split.attempts(positions, load, share)

    def checksum_of_positions(self) -> str:
        """Return a checksum of which stored samples these are, and of their order."""
        return checksum(self.stored(np.arange(len(self))).astype("<i8"))

    def shard_numbers(self, indices: Array) -> Array:
        """Return each sample's shard, as an index into the stored split's list of shards."""
        return np.searchsorted(self.split.starts, self.stored(indices), "right") - 1

    def take(self, indices: Array) -> "Subset":
        """Return the subset of the samples at these indices."""
        return replace(self, positions=self.stored(indices))

    def fraction_read(self, paths: Collection[str] | None, steps: float = 1) -> float:
        """Estimate the fraction of the stored bytes that reading `paths` takes.

        `steps` is the fraction of the time steps that is read. The result is 1 only if everything
        is read.
        """
        if paths is None and steps == 1:
            return 1
        stored = self.split.nbytes + 1
        fields = min(self._bytes("field"), stored - 1)
        if paths is None:
            return 1 - (1 - steps) * fields / stored
        # A member's header, its padding and its part of the description take about 1 kB.
        framing = 1024 * sum(stats.num_samples for stats in self.stats.values())
        others = max(stored - 1 - fields - framing, 0)
        # The statistics count an array that repeats each time, and the shards hold it once.
        meshes = min(self._bytes("mesh"), others)
        # They have no count for connectivity, which is taken to be the rest.
        rest = others - meshes
        cells = {path for path, s in self.stats.items() if s.kind == "mesh" and not s.count}
        return (
            steps * fields * self._bytes("field", paths) / (self._bytes("field") or 1)
            + meshes * self._bytes("mesh", paths) / (self._bytes("mesh") or 1)
            + rest * len(cells.intersection(paths)) / (len(cells) or 1)
        ) / stored

    def _bytes(self, kind: Kind, paths: Collection[str] | None = None) -> int:
        return sum(
            stats.count * np.dtype(stats.dtypes[0].replace("text", "S1")).itemsize
            for path, stats in self.stats.items()
            if stats.kind == kind and stats.dtypes and (paths is None or path in paths)
        )


@dataclass(frozen=True)
class View:
    """The samples of a `Split`: one subset, or after a join one for each joined split.

    All subsets have the same length, and the same run at each index.
    """

    subsets: tuple[Subset, ...]

    def __len__(self) -> int:
        return len(self.subsets[0])

    def take(self, indices: Iterable[int]) -> "View":
        """Return the view of the samples at these indices."""
        chosen = np.fromiter(indices, np.int64)
        return View(tuple(subset.take(chosen) for subset in self.subsets))

    def paths_by_subset(self, paths: Collection[str]) -> list[set[str]]:
        """Return the paths to read from each subset. A common feature comes from the first."""
        remaining, parts = set(paths), []
        for subset in self.subsets:
            parts.append(remaining & subset.split.nodes.keys())
            remaining -= subset.stats.keys()
        return parts

    def read(self, index: int, paths: Collection[str] | None, times: StepChoice | None) -> Sample:
        """Read one sample from all subsets. Each step of a partial read has all that holds there.

        `times` counts the steps of the first subset. The others give what holds at those times.
        """
        is_whole, parts = paths is None and times is None, self._parts(paths)
        among: list[float] = []

        def load_first(stored: StoredSample) -> Sample:
            among[:] = stored.outline.time_values if parts[1:] else ()
            steps = None if times is None else select_steps(times, len(stored.outline.times))
            return stored.load(steps, parts[0], fill=not is_whole)

        sample = self.subsets[0].read(index, load_first, is_whole)
        for number in range(1, len(parts)):
            load = partial(_load_joined, list(sample.data), among, parts[number], is_whole)
            _merged(sample, self.subsets[number].read(index, load, is_whole))
        return sample

    def attempts(
        self, indices: Sequence[int], paths: Collection[str] | None = None
    ) -> Iterator[Sample | DamageError]:
        """Yield the sample at each index with its steps as stored, or its error if damaged."""
        parts, times = self._parts(paths), list[float]()

        def load_first(stored: StoredSample) -> Sample:
            times[:] = stored.outline.time_values
            return stored.load(None, parts[0])

        sides: list[Iterator[Sample | DamageError]] = []
        for subset, own in zip(self.subsets, parts, strict=True):
            load = partial(_load_joined, times, times, own, paths is None) if sides else load_first
            sides.append(subset.attempts(indices, load, subset.fraction_read(own)))
        return map(_merged, *sides) if sides[1:] else sides[0]

    def _parts(self, paths: Collection[str] | None) -> Sequence[Collection[str] | None]:
        is_divided = paths is not None and len(self.subsets) > 1
        return self.paths_by_subset(paths or ()) if is_divided else [paths] * len(self.subsets)


def _load_joined(
    times: list[float],
    among: list[float],
    paths: Collection[str] | None,
    is_whole: bool,
    stored: StoredSample,
) -> Sample:
    sample = stored.load_at(times, paths, among)
    if is_whole:
        sample.extras = stored.extras()
    return sample


def _merged(*parts: Sample | DamageError) -> Sample | DamageError:
    """Give the first sample what the joined ones have at the same times, or return any error."""
    if damage := [part for part in parts if isinstance(part, DamageError)]:
        return damage[0]
    sample, *others = (part for part in parts if isinstance(part, Sample))
    for other in others:
        for time, tree in other.data.items():
            _graft(sample.data[time], tree)
        if isinstance(sample.extras, StoredExtras) and isinstance(other.extras, StoredExtras):
            sample.extras = StoredExtras(other.extras.encoded | sample.extras.encoded)
        sample.keyed = sample.keyed or other.keyed
    return sample


def _graft(tree: Node, other: Node) -> None:
    """Give `tree` the nodes of `other` that it lacks."""
    _, value, children, _ = tree
    _, other_value, other_children, _ = other
    if value is None:
        tree[1] = other_value
    for node in other_children:
        if (own := child(tree, node[0])) is None:
            children.append(node)
        else:
            _graft(own, node)
