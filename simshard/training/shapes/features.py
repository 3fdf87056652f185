"""The dicts of a batch, which find a feature by its name."""

from typing import Any, TypeVar

import numpy as np

from simshard.model.errors import UsageError
from simshard.model.feature_names import (
    FieldPaths,
    check_is_name,
    fields_matching,
    find_field,
    find_path,
    has_path,
    leaf_names,
    paths_matching,
)
from simshard.model.meshes.zone_view import SOLUTIONS
from simshard.model.wording import did_you_mean, listed
from simshard.training.shapes.memory import Buffers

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


def without_patches(name: str, paths: tuple[str, ...]) -> tuple[str, ...]:
    """Return the paths that a name stands for, less those on a patch if it has the whole zone's."""
    found = paths_matching(name, paths)
    whole = [path for path in found if _holder(path) in SOLUTIONS.values()]
    zones = tuple({"/".join(path.split("/")[:2]) + "/" for path in whole})
    return tuple(path for path in found if path in whole or not path.startswith(zones))


def _holder(path: str) -> str:
    return path.rpartition("/")[0].rpartition("/")[2]


def field_called(name: str, paths: tuple[str, ...]) -> FieldPaths:
    """Return the one array or vector that a name stands for, or raise `KeyError`."""
    check_is_name(name)
    if found := find_field(name, without_patches(name, paths)):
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
        if any(each.shape != first.shape for each in components):
            shapes = map("{} {}".format, leaf_names(paths), (tuple(e.shape) for e in components))
            raise UsageError(f"Some samples lack a component: the batch has {listed(shapes)}.")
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
