"""A sample taken apart: its outline, which similar samples share, and its arrays' bytes."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from simshard.codec.checksums import checksum
from simshard.codec.skeletons import CACHE_SIZE, Listing, Names, listing_of, skeletons_of
from simshard.model.errors import SampleError
from simshard.model.manifest import Kind
from simshard.model.tree import Array, Node

# Booleans, numbers, strings and dates: whatever is the same value wherever its bytes go.
STORABLE_KINDS = "biufcSUmM"
# Structural arrays up to this size lie in the description.
_INLINE_BYTES = 256
_LITTLE = "<|=" if sys.byteorder == "little" else "<|"

# An array's dtype and shape, whether it is column-major, and its bytes if they are inline. The
# dtype is text, since numpy calls some different ones equal.
ArraySpec = tuple[str, tuple[int, ...], bool, bytes | None]
# An array, its little-endian bytes, and their checksum.
ArrayBlock = tuple[Array, Array, str]


class Feature(NamedTuple):
    """One node through time. `at[step]` is its place in `forms`, or None without a value."""

    names: Names
    kind: Kind
    at: tuple[int | None, ...]
    forms: tuple[ArraySpec, ...]

    @property
    def path(self) -> str:
        return "/".join(self.names)


@dataclass(frozen=True, eq=False)
class Outline:
    """All of a sample but the bytes of its members. Similar samples have the very same object, so
    what follows from it is worked out once. `tree_at[step]` picks among the skeletons."""

    times: tuple[str, ...]
    trees: tuple[Any, ...]
    tree_at: tuple[int, ...]
    features: tuple[Feature, ...]


class FlatSample(NamedTuple):
    times: list[float]
    outline: Outline
    blocks: list[dict[int, ArrayBlock]]  # for each feature, by place. Inline arrays have none.


def trees_of(sample: Any) -> dict[float, Node]:
    """The trees of anything whose `.data` maps time to a CGNS tree, in order of time."""
    data = getattr(sample, "data", None)
    if not isinstance(data, Mapping):
        raise SampleError(
            "expected a sample, whose .data maps each time to a CGNS tree, "
            f"but got {type(sample).__name__}"
        )
    return {_time(key): data[key] for key in sorted(data, key=_time)}


def _time(key: object) -> float:
    if isinstance(key, Integral):
        return int(key)
    if not isinstance(key, Real) or math.isnan(key):
        raise SampleError(f"a time must be a number, but one is {key!r}")
    return float(key)


def flatten(data: dict[float, Node]) -> FlatSample:
    """Take apart what `trees_of` gave."""
    listings: dict[Listing, int] = {}
    steps = [
        (listings.setdefault(listing, len(listings)), values)
        for listing, values in map(listing_of, data.values())
    ]
    skeletons = skeletons_of(tuple(listings))
    columns: list[list[Any]] = [[None] * len(steps) for _ in skeletons.features]
    for step, (number, values) in enumerate(steps):
        for owner, value in zip(skeletons.owners[number], values, strict=True):
            columns[owner][step] = value

    features, blocks = [], []
    for (names, kind), column in zip(skeletons.features, columns, strict=True):
        at, forms, held = _distinct(column, names, kind == "structure")
        features.append((names, kind, at, forms))
        blocks.append(held)
    tree_at = tuple([skeletons.tree_of[number] for number, _ in steps])
    outline = _outline(tuple(map(repr, data)), skeletons.trees, tree_at, tuple(features))
    return FlatSample(list(data), outline, blocks)


@lru_cache(CACHE_SIZE)
def _outline(
    times: tuple[str, ...], trees: tuple[Any, ...], tree_at: tuple[int, ...], features: Any
) -> Outline:
    return Outline(times, trees, tree_at, tuple(map(Feature._make, features)))


def _distinct(
    column: list[Any], names: Names, may_inline: bool
) -> tuple[tuple[int | None, ...], tuple[ArraySpec, ...], dict[int, ArrayBlock]]:
    """For each step the place of its value among the distinct ones, and their forms and blocks."""
    if len(column) == 1 and column[0] is not None:
        form, block = _taken_apart(column[0], names, may_inline)
        return (0,), (form,), {0: block} if block else {}
    by_identity: dict[int, int | None] = {id(None): None}
    by_content: dict[tuple[ArraySpec, str | None], int] = {}
    blocks: dict[int, ArrayBlock] = {}
    for value in column:
        if id(value) not in by_identity:
            form, block = _taken_apart(value, names, may_inline)
            place = by_content.setdefault((form, block and block[2]), len(by_content))
            by_identity[id(value)] = place
            if block:
                blocks.setdefault(place, block)
    at = tuple([by_identity[id(value)] for value in column])
    return at, tuple([form for form, _ in by_content]), blocks


def _taken_apart(value: Any, names: Names, may_inline: bool) -> tuple[ArraySpec, ArrayBlock | None]:
    array = value if type(value) is np.ndarray else _as_array(value, names)
    dtype, fortran = array.dtype, array.ndim > 1 and array.flags.fnc
    if dtype.kind not in STORABLE_KINDS or not dtype.itemsize:
        raise SampleError(
            f'"{"/".join(names)}" has dtype {dtype}; only booleans, numbers, fixed-width strings '
            "and dates can be stored"
        )
    if may_inline and array.nbytes <= _INLINE_BYTES:
        return (
            dtype.str,
            array.shape,
            fortran,
            _little_endian(array).tobytes("F" if fortran else "C"),
        ), None
    return (dtype.str, array.shape, fortran, None), block_of(array, fortran)


def _as_array(value: Any, names: Names) -> Array:
    path = "/".join(names)
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise SampleError(f'"{path}" is a masked array; store its values and its mask separately')
    try:
        return np.asarray(value)
    except ValueError as error:
        raise SampleError(f'"{path}" is not an array: {error}') from error


def block_of(array: Array, fortran: bool) -> ArrayBlock:
    raw = _little_endian(array).ravel("F" if fortran else "C").view(np.uint8)
    return array, raw, checksum(raw)


def _little_endian(array: Array) -> Array:
    dtype = array.dtype
    return array if dtype.byteorder in _LITTLE else array.astype(dtype.newbyteorder("<"))
