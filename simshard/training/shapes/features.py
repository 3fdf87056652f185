"""The dicts of a batch, which find a feature by its name."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from simshard.model.errors import UsageError
from simshard.model.feature_names import NameIndex, check_is_name, leaf_names, names_of
from simshard.model.wording import listed
from simshard.training.shapes.memory import Buffers

T = TypeVar("T")


def library_of(array: Any) -> Any:
    """Return numpy for an array, and torch for a tensor. Their functions have the same names."""
    if isinstance(array, np.ndarray):
        return np
    import torch

    return torch


class FeatureDict(dict[str, T]):
    """A dict of arrays by path, which also finds one by its name, and gives a vector whole."""

    buffers: Buffers | None = None  # where whole vectors get their memory
    _names: NameIndex | None = None

    def _names_for(self, name: str) -> NameIndex:
        """Return the index of the keys, which is made again if they have changed."""
        if self._names and len(self._names.types) == len(self):
            paths = {path for field in self._names.preferred(name) for path in field.arrays}
            if paths and paths <= self.keys():
                return self._names
        self._names = names_of(self.keys())
        return self._names

    def __missing__(self, name: str) -> T:
        check_is_name(name)
        _, paths, shape = self._names_for(name).one(name)
        return self.whole(paths, shape) if shape else self[paths[0]]

    def whole(self, paths: Sequence[str], shape: tuple[int, ...]) -> T:
        """Return the arrays at these paths as one, with `shape` as its last axes."""
        components: list[Any] = [self[path] for path in paths]
        first, out = components[0], None
        if any(array.shape != first.shape for array in components):
            shapes = map("{} {}".format, leaf_names(paths), (tuple(e.shape) for e in components))
            raise UsageError(f"Some samples lack a component: the batch has {listed(shapes)}.")
        if self.buffers and all(type(array) is np.ndarray for array in components):
            out = self.buffers.empty(
                tuple(paths), (*first.shape, len(paths)), np.result_type(*components)
            )
        whole: T = library_of(first).stack(components, -1, out=out).reshape(*first.shape, *shape)
        return whole

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(self._names_for(name).preferred(name))

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


class OffsetDict(FeatureDict[T]):
    """The offsets of a batch. Those of a vector are those of any of its components."""

    def whole(self, paths: Sequence[str], shape: tuple[int, ...]) -> T:
        return self[paths[0]]
