"""Which stored samples a split stands for, after any filters and joins."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from simshard.codec.description import parse_time
from simshard.codec.extras import StoredExtras
from simshard.model.errors import DamageError
from simshard.model.manifest import FeatureStats, Kind, Manifest
from simshard.model.sample import Sample
from simshard.model.tree import Array, Node, child
from simshard.reading.selection import Times, select_steps
from simshard.store.local import LocalStore
from simshard.store.lookup import Lookup
from simshard.store.shard_reader import StoredSample

REQUESTS_AT_ONCE = 8


@dataclass(frozen=True, eq=False)
class Side:
    """One dataset's part in a view. Only a join has more than one."""

    manifest: Manifest
    split: str
    lookup: Lookup
    verify: bool
    # For each sample of the view, its position in the stored split. None is all of them.
    positions: Array | None = None

    @property
    def stats(self) -> dict[str, FeatureStats]:
        """Of the whole stored split."""
        return self.lookup.split.stats

    @property
    def is_remote(self) -> bool:
        return not isinstance(self.lookup.location, LocalStore)

    def __len__(self) -> int:
        return self.lookup.split.num_samples if self.positions is None else len(self.positions)

    def stored(self, indices: Array) -> Array:
        return indices if self.positions is None else self.positions[indices]

    def each_stored(self, indices: Iterable[int]) -> Iterable[int]:
        positions = self.positions
        return indices if positions is None else (int(positions[index]) for index in indices)

    def shard_numbers(self, indices: Array) -> Array:
        return np.searchsorted(self.lookup.starts, self.stored(indices), "right") - 1

    def take(self, indices: Array) -> "Side":
        return replace(self, positions=self.stored(indices))

    def share_of(self, paths: Collection[str] | None, steps: float = 1) -> float:
        """About how much of the stored bytes lie at `paths`, in a share of the time steps. It is 1
        only for everything."""
        if paths is None and steps == 1:
            return 1
        stored = self.lookup.split.nbytes + 1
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
    sides: tuple[Side, ...]

    def __len__(self) -> int:
        return len(self.sides[0])

    def take(self, indices: Iterable[int]) -> "View":
        chosen = np.fromiter(indices, np.int64)
        return View(tuple(side.take(chosen) for side in self.sides))

    def by_side(self, paths: Collection[str]) -> list[set[str]]:
        """A feature that several sides have is read from the first."""
        left, parts = set(paths), []
        for side in self.sides:
            parts.append(left & side.lookup.split.contents.nodes.keys())
            left -= side.stats.keys()
        return parts

    def attempts(
        self, indices: Iterable[int], paths: Collection[str] | None, times: Times | None
    ) -> Iterator[Sample | DamageError]:
        """`times` counts the steps of the first side, and the others give those times."""
        selected: list[float] = []

        def read(side: Side, wanted: Collection[str] | None) -> Iterator[Sample | DamageError]:
            def load_first(stored: StoredSample) -> Sample:
                count = len(stored.description["times"])
                steps = None if times is None else select_steps(times, count)
                sample = stored.load(steps, wanted, side.verify)
                selected[:] = sample.data
                return sample

            def load_other(stored: StoredSample) -> Sample:
                held = list(map(parse_time, stored.description["times"]))
                # A single step, such as a label's, holds whatever its time.
                held = selected[:1] if len(held) == 1 else held
                steps = np.flatnonzero(np.isin(held, selected)).tolist()
                # Only a whole sample comes with its extras.
                is_whole = times is None and wanted is None
                sample = stored.load(None if is_whole else steps, wanted, side.verify)
                read = held if is_whole else [held[step] for step in steps]
                trees = dict(zip(read, sample.data.values(), strict=False))
                sample.data = {time: trees[time] for time in selected if time in trees}
                return sample

            load = load_first if side is self.sides[0] else load_other
            share = side.share_of(wanted) if times is None else 0
            return side.lookup.attempts(side.each_stored(indices), load, share)

        if len(self.sides) == 1:
            return read(self.sides[0], paths)
        indices = list(indices)
        parts = [None] * len(self.sides) if paths is None else self.by_side(paths)
        return map(_merged, *map(read, self.sides, parts))


def _merged(*parts: Sample | DamageError) -> Sample | DamageError:
    data: dict[float, Node] = {}
    extras: dict[str, bytes] = {}
    run = None
    for part in parts:
        if isinstance(part, DamageError):
            return part
        run = part.run
        for time, tree in part.data.items():
            _graft(data.setdefault(time, tree), tree)
        if isinstance(part.extras, StoredExtras):
            extras = part.extras.encoded | extras
    return Sample(dict(sorted(data.items())), run, StoredExtras(extras))


def _graft(tree: Node, other: Node) -> None:
    """Give `tree` the nodes of `other` that it lacks."""
    if tree is other:
        return
    if tree[1] is None:
        tree[1] = other[1]
    for node in other[2]:
        if (own := child(tree, node[0])) is None:
            tree[2].append(node)
        else:
            _graft(own, node)
