"""One split, as a sequence of samples."""

import operator
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import SupportsIndex, overload

import numpy as np

from simshard.model.sample import Sample
from simshard.model.tree import Array
from simshard.model.wording import counted
from simshard.reading.selection import Times, select_paths


class Split(Sequence[Sample]):
    def __init__(self, name: str, length: int, node_types: dict[str, str]) -> None:
        self.name = name
        self._length = length
        # Of the whole dataset: a feature that only other splits have is absent, not unknown.
        self.node_types = node_types

    @abstractmethod
    def scan(
        self, positions: Iterable[int], paths: Collection[str] | None, times: Times | None = None
    ) -> Iterator[Sample]:
        """The samples at valid positions, with only the data at exactly `paths` if given."""

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Sample]:
        return self.scan(range(len(self)), None)

    @overload
    def __getitem__(self, position: SupportsIndex) -> Sample: ...
    @overload
    def __getitem__(self, position: slice) -> list[Sample]: ...
    def __getitem__(self, position: SupportsIndex | slice) -> Sample | list[Sample]:
        if isinstance(position, slice):
            return list(self.scan(range(len(self))[position], None))
        return self.read(position)

    @property
    def ids(self) -> Array:
        """Every position."""
        return np.arange(len(self))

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

    def checked(self, position: SupportsIndex) -> int:
        """`position` counted from the start."""
        if not -len(self) <= operator.index(position) < len(self):
            raise IndexError(f"no sample {position} in {self!r}")
        return operator.index(position) % len(self)

    def __repr__(self) -> str:
        return f"<Split {self.name!r}: {counted(len(self), 'sample')}>"
