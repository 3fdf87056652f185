"""`Split`, a sequence of stored samples."""

import operator
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, overload

import numpy as np

from simshard.model.errors import DamageError, UsageError
from simshard.model.sample import Sample
from simshard.model.tree import Array
from simshard.model.wording import counted
from simshard.reading import catalog
from simshard.reading.loadable import Loadable
from simshard.reading.selection import Times, select_paths
from simshard.reading.skipping import DamageHandler, OnError
from simshard.reading.view import View
from simshard.reading.where import matching
from simshard.store.lookup import raising

if TYPE_CHECKING:
    import pandas

    from simshard.reading.pipeline import Pipeline


class Split(Sequence[Sample], Loadable):
    def __init__(
        self, name: str, view: View, node_types: dict[str, str], on_error: OnError
    ) -> None:
        self.name = name
        self.view = view
        # Of the whole dataset: a feature that only other splits have is absent, not unknown.
        self.node_types = node_types
        self.damage_handler = DamageHandler(on_error)

    def attempts(
        self, positions: Iterable[int], paths: Collection[str] | None, times: Times | None = None
    ) -> Iterator[Sample | DamageError]:
        """Internal: yield the sample at each position, or its error if it is damaged.

        The positions must be in range. Only the data at exactly `paths` is read, unless that is
        None.
        """
        return self.view.attempts(positions, paths, times)

    def scan(
        self, positions: Iterable[int], paths: Collection[str] | None, times: Times | None = None
    ) -> Iterator[Sample]:
        """Internal: yield the samples as `attempts` does, but raise at a damaged one."""
        return raising(self.attempts(positions, paths, times))

    def __len__(self) -> int:
        return len(self.view)

    def __iter__(self) -> Iterator[Sample]:
        return self.damage_handler.without_damage(self.attempts(range(len(self)), None))

    @overload
    def __getitem__(self, position: SupportsIndex) -> Sample: ...
    @overload
    def __getitem__(self, position: slice) -> list[Sample]: ...
    def __getitem__(self, position: SupportsIndex | slice) -> Sample | list[Sample]:
        if isinstance(position, slice):
            return list(self.scan(range(len(self))[position], None))
        return self.read(position)

    def __getitems__(self, positions: Iterable[SupportsIndex]) -> list[Sample]:
        """Return a batch of samples, for torch's `DataLoader`."""
        # Trees cannot be stacked, so torch is told to leave a batch of samples as a list.
        if collate := sys.modules.get("torch.utils.data._utils.collate"):
            collate.default_collate_fn_map.setdefault(Sample, lambda batch, **_: list(batch))
        return list(map(self.read, positions))

    @property
    def ids(self) -> Array:
        """Every position."""
        return np.arange(len(self))

    @property
    def skipped(self) -> int:
        """How many damaged samples iteration has left out, with `on_error="skip"`."""
        return self.damage_handler.count

    @property
    def stats(self) -> dict[str, dict[str, Any]]:
        """By feature path: `min`, `max`, `mean` and `variance` of its `count` finite values."""
        return {path: stats.model_dump() for path, stats in catalog.stats_of(self.view).items()}

    @property
    def catalog(self) -> "pandas.DataFrame":
        """A row per sample, from the catalog files alone.

        After `run`, `split`, `position`, `steps` and `nbytes` come the parameters by name, and
        each other feature's `<path>.min`, `.max`, `.mean` and `.variance`.
        """
        import pandas

        records = catalog.records(self.view)
        return pandas.DataFrame(records, columns=None if records else catalog.FIXED_COLUMNS)

    def read(
        self,
        position: SupportsIndex,
        features: Iterable[str] | None = None,
        times: Times | None = None,
    ) -> Sample:
        """One sample, or only some `features` and time steps of it; no other data is read.

        A feature is a path, or any stretch of one: `pressure`, `GridCoordinates`. `times` counts
        steps: a slice, a step's number, or several.
        """
        paths = None if features is None else select_paths(features, self.node_types)
        (sample,) = self.scan([self.checked(position)], paths, times)
        return sample

    def where(self, condition: str) -> "Split":
        """The samples whose row of the catalog meets a condition, such as
        `"mach > 0.8 and pressure.max < 2e5"`. No shard is read, and no code is run."""
        if not isinstance(condition, str):
            raise UsageError('where takes a condition as text, such as "mach > 0.8".')
        with_statistics = re.search("|".join(catalog.STATISTICS), condition) is not None
        view = self.view.take(matching(condition, catalog.records(self.view, with_statistics)))
        return Split(self.name, view, self.node_types, self.damage_handler.on_error)

    def join(self, other: "Split", missing: Literal["raise", "drop"] = "raise") -> "Split":
        """These samples, each with the features of the sample of `other` that has its run id."""
        if not isinstance(other, Split):
            raise UsageError('join takes a split of another dataset, as in other["train"].')
        if missing not in ("raise", "drop"):
            raise UsageError(f'missing is "raise" or "drop", not {missing!r}.')
        view = catalog.joined(self.view, other.view, missing == "drop")
        return Split(
            self.name, view, other.node_types | self.node_types, self.damage_handler.on_error
        )

    def webdataset(
        self, *, shardshuffle: bool = False, rank: int | None = None, world_size: int | None = None
    ) -> "Pipeline":
        """A webdataset pipeline of checked, undecoded samples, each with its mesh. Ranks and
        workers share the samples, so that a pass has each exactly once."""
        from simshard.reading.pipeline import Pipeline, RawSamples

        return Pipeline(RawSamples(self.view, self.damage_handler, shardshuffle, rank, world_size))

    def _splits_and_weights(self) -> tuple[Sequence["Split"], None]:
        return [self], None

    def checked(self, position: SupportsIndex) -> int:
        """Internal: return `position` counted from the start, or raise `IndexError`."""
        number, size = operator.index(position), len(self)
        if not -size <= number < size:
            raise IndexError(f"no sample {position} in {self!r}")
        return number % size

    def __repr__(self) -> str:
        return f"<Split {self.name!r}: {counted(len(self), 'sample')}>"
