"""The dicts of a batch, which find a feature by its name."""

from typing import Any, TypeVar

import numpy as np

from simshard.model.feature_names import (
    FieldPaths,
    check_is_name,
    fields_matching,
    find_field,
    find_path,
    has_path,
    leaf_names,
)
from simshard.model.wording import did_you_mean, listed
from simshard.training.shapes.room import Buffers

T = TypeVar("T")


def library_of(array: Any) -> Any:
    """Return numpy for an array, and torch for a tensor. Their functions have the same names."""
    if isinstance(array, np.ndarray):
        return np
    import torch

    return torch


def unknown_feature(name: str, paths: tuple[str, ...]) -> KeyError:
    """Return the error for a name that stands for none of the paths."""
    leaves = list(dict.fromkeys(leaf_names(paths)))
    return KeyError(f'no feature "{name}" among {listed(leaves)}.{did_you_mean(name, leaves)}')


def field_called(name: str, paths: tuple[str, ...]) -> FieldPaths:
    """Return the one array or vector that a name stands for, or raise `KeyError`."""
    check_is_name(name)
    if found := find_field(name, paths):
        return found[1]
    if path := find_path(name, paths):
        return FieldPaths([path])
    raise unknown_feature(name, paths)


class FeatureDict(dict[str, T]):
    """A dict of arrays by path, which also finds one by its name, and gives a vector whole."""

    buffers: Buffers | None = None  # where whole vectors get their memory

    def __missing__(self, name: str) -> T:
        paths, shape = field_called(name, tuple(self))
        return self.whole(paths, shape) if shape else self[paths[0]]

    def whole(self, paths: list[str], shape: tuple[int, ...]) -> T:
        """Internal: return the arrays at these paths as one, with `shape` as its last axes."""
        components: list[Any] = [self[path] for path in paths]
        first, out = components[0], None
        if self.buffers and all(type(each) is np.ndarray for each in components):
            out = self.buffers.empty(
                tuple(paths), (*first.shape, len(paths)), np.result_type(*components)
            )
        whole: T = library_of(first).stack(components, -1, out=out).reshape(*first.shape, *shape)
        return whole

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        return (
            super().__contains__(name)
            or has_path(name, self)
            or bool(fields_matching(name, tuple(self)))
        )

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


class OffsetDict(FeatureDict[T]):
    """The offsets of a batch. Those of a vector are those of any of its components."""

    def whole(self, paths: list[str], shape: tuple[int, ...]) -> T:
        return self[paths[0]]
