"""Which stored samples a split stands for, after any filters and joins."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from simshard.model.errors import DamageError
from simshard.model.manifest import FeatureStats, Manifest
from simshard.model.sample import Sample
from simshard.model.tree import Array, Node, child
from simshard.reading.selection import Times, select_steps
from simshard.store.description import parse_time
from simshard.store.extras import StoredExtras
from simshard.store.folder import Folder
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
        return not isinstance(self.lookup.location, Folder)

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

    def share_of(self, paths: Collection[str] | None) -> float:
        """About how much of the stored bytes lie at `paths`. It is 1 only for everything."""
        if paths is None:
            return 1
        sizes = {
            path: stats.count * np.dtype(stats.dtypes[0].replace("text", "S1")).itemsize
            for path, stats in self.stats.items()
            if stats.kind == "field" and stats.dtypes
        }
        return sum(sizes.get(path, 0) for path in paths) / (sum(sizes.values()) + 1)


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
            def load(stored: StoredSample) -> Sample:
                if times is None:
                    return stored.load(None, wanted, side.verify)
                held = list(map(parse_time, stored.description["times"]))
                if side is self.sides[0]:
                    steps = select_steps(times, len(held))
                    selected[:] = [held[step] for step in steps]
                else:
                    steps = np.flatnonzero(np.isin(held, selected)).tolist()
                return stored.load(steps, wanted, side.verify)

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
