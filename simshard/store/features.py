"""A sample taken apart: the skeletons of its trees, and each node's values through time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.manifest import Kind
from simshard.model.tree import Array, Node
from simshard.store.files import checksum

# Booleans, numbers, strings and dates: whatever is the same value wherever its bytes go.
STORABLE_KINDS = "biufcSUmM"

_SEQUENCES = list, tuple
_KIND_BELOW: dict[str, Kind] = {
    "GridCoordinates_t": "mesh",
    "Elements_t": "mesh",
    "BaseIterativeData_t": "structure",
    "ZoneIterativeData_t": "structure",
}


class Block(NamedTuple):
    """An array, and its little-endian bytes."""

    array: Array
    raw: Array
    xxh3: str

    @classmethod
    def of(cls, array: Array, fortran: bool) -> "Block":
        is_big = array.dtype.str[0] == ">"
        little = array.astype(array.dtype.newbyteorder("<")) if is_big else array
        raw = np.ascontiguousarray(little.T if fortran else little).reshape(-1).view(np.uint8)
        return cls(array, raw, checksum(raw))


def is_fortran(array: Array) -> bool:
    return array.flags.f_contiguous and not array.flags.c_contiguous


@dataclass
class Feature:
    """One node through time. `at[step]` is its place in `blocks`, or None without a value."""

    names: tuple[str, ...]
    kind: Kind
    at: list[int | None]
    blocks: list[Block] = field(default_factory=list)

    @property
    def path(self) -> str:
        return "/".join(self.names)


class Flat(NamedTuple):
    """In `trees`, a node's value is its place in `features`. `tree_at[step]` picks the tree."""

    times: list[float]
    trees: list[Node]
    tree_at: list[int]
    features: list[Feature]


def trees_of(sample: Any) -> dict[float, Node]:
    """The trees of anything whose `.data` maps time to a CGNS tree, in order of time."""
    data = getattr(sample, "data", None)
    if not isinstance(data, Mapping):
        raise SampleError(
            "expected a sample, whose .data maps each time to a CGNS tree, "
            f"but got {type(sample).__name__}"
        )
    return {_time(key): data[key] for key in sorted(data, key=_time)}


def flatten(data: dict[float, Node]) -> Flat:
    """Take apart what `trees_of` gave."""
    walker = _Walker(len(data))
    trees: dict[Any, int] = {}
    tree_at = [
        trees.setdefault(walker.skeleton(tree, step, None, "field", {}), len(trees))
        for step, tree in enumerate(data.values())
    ]
    return Flat(list(data), list(trees), tree_at, walker.features)


def _time(key: object) -> float:
    if isinstance(key, Integral):
        return int(key)
    if not isinstance(key, Real) or math.isnan(key):
        raise SampleError(f"a time must be a number, but one is {key!r}")
    return float(key)


class _Walker:
    def __init__(self, steps: int) -> None:
        self.features: list[Feature] = []
        self._steps = steps
        self._numbers: dict[tuple[Any, ...], int] = {}
        self._by_content: dict[tuple[Any, ...], int] = {}
        self._by_identity: dict[tuple[int, int], int] = {}

    def skeleton(
        self,
        node: Any,
        step: int,
        parent: tuple[str, ...] | None,
        array_kind: Kind,
        seen: dict[tuple[str, ...], int],
    ) -> tuple[Any, ...]:
        if not _is_node(node):
            where = f'a child of "{"/".join(parent)}"' if parent else "the top of a tree"
            raise SampleError(f"{where} is not a CGNS node [name, value, children, type]")
        name, value, below, label = node
        names = () if parent is None else (*parent, name)
        # Counting repeats keeps apart siblings that have one name.
        repeat = seen[names] = seen.get(names, -1) + 1
        kind: Kind = "structure"
        if label == "DataArray_t":
            kind = array_kind
        elif label == "IndexArray_t":
            kind = "mesh"

        number = None
        if value is not None or kind == "field":
            number = self._numbers.setdefault((names, repeat, kind), len(self.features))
            if number == len(self.features):
                self.features.append(Feature(names, kind, [None] * self._steps))
            if value is not None:
                self.features[number].at[step] = self._place(number, value)
        array_kind = _KIND_BELOW.get(label, array_kind)
        return (
            name,
            number,
            tuple([self.skeleton(each, step, names, array_kind, seen) for each in below]),
            label,
        )

    def _place(self, number: int, value: Any) -> int:
        if (number, id(value)) not in self._by_identity:
            feature = self.features[number]
            array = _storable(value, feature.path)
            block = Block.of(array, fortran := is_fortran(array))
            content = (number, array.dtype.str, array.shape, fortran, block.xxh3)
            place = self._by_content.setdefault(content, len(feature.blocks))
            if place == len(feature.blocks):
                feature.blocks.append(block)
            self._by_identity[number, id(value)] = place
        return self._by_identity[number, id(value)]


def _is_node(node: Any) -> bool:
    return (
        isinstance(node, _SEQUENCES)
        and len(node) == 4
        and isinstance(node[0], str)
        and isinstance(node[2], _SEQUENCES)
        and isinstance(node[3], str)
    )


def _storable(value: Any, path: str) -> Array:
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise SampleError(f'"{path}" is a masked array; store its values and its mask separately')
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise SampleError(f'"{path}" is not an array: {error}') from error
    if array.dtype.kind not in STORABLE_KINDS or not array.dtype.itemsize:
        raise SampleError(
            f'"{path}" has dtype {array.dtype}; only booleans, numbers, fixed-width strings '
            "and dates can be stored"
        )
    return array
