"""Takes a sample apart into its outline, which similar samples share, and its arrays' bytes."""

import math
from collections.abc import Mapping
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from simshard.codec.blocks import (
    STORABLE_KINDS,
    Block,
    SpooledBlock,
    block_of,
    is_fortran,
    little_endian,
)
from simshard.codec.outline import ArraySpec, Feature, Outline
from simshard.codec.skeletons import CACHE_SIZE, Listing, NodeNames, listing_of, skeletons_of
from simshard.model.errors import SampleError
from simshard.model.manifest import Kind
from simshard.model.tree import Array, Node

# Structural arrays up to this size lie in the description.
_INLINE_BYTES = 256


class FlatSample(NamedTuple):
    """A sample taken apart into its outline and its arrays."""

    times: list[float]
    outline: Outline
    # For each feature, its blocks by the index of the array. Inline arrays have none.
    blocks: list[dict[int, Block]]


def trees_of(sample: Any) -> dict[float, Node]:
    """Return the trees, in order of time, of anything whose `.data` maps time to a CGNS tree."""
    data = getattr(sample, "data", None)
    if not isinstance(data, Mapping):
        raise SampleError(
            "expected a sample: a dict of arrays, a PyVista mesh, an xarray dataset, or an object "
            f"whose .data maps each time to a CGNS tree, but got {type(sample).__name__}"
        )
    return {_time(key): data[key] for key in sorted(data, key=_time)}


def _time(key: object) -> float:
    if isinstance(key, Integral):
        return int(key)
    if not isinstance(key, Real) or math.isnan(key):
        raise SampleError(f"a time must be a number, but one is {key!r}")
    return float(key)


def flatten(data: dict[float, Node]) -> FlatSample:
    """Take apart the trees that `trees_of` returned, and checksum each distinct array."""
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
        feature, own_blocks = _flatten_feature(names, kind, column)
        features.append(feature)
        blocks.append(own_blocks)
    tree_at = tuple([skeletons.tree_of[number] for number, _ in steps])
    outline = _shared_outline(tuple(map(repr, data)), skeletons.trees, tree_at, tuple(features))
    return FlatSample(list(data), outline, blocks)


_shared_outline = lru_cache(CACHE_SIZE)(Outline)


def _flatten_feature(
    names: NodeNames, kind: Kind, values: list[Any]
) -> tuple[Feature, dict[int, Block]]:
    """Find the distinct arrays among a node's values, of which there is one for each step."""
    if len(values) == 1 and values[0] is not None:
        spec, block = _flatten_array(values[0], names, kind)
        return Feature(names, kind, (0,), (spec,)), {0: block} if block else {}
    # A mesh that stands still is often one object at every step, and is then hashed only once.
    by_identity: dict[int, int | None] = {id(None): None}
    by_content: dict[tuple[ArraySpec, str | None], int] = {}
    blocks: dict[int, Block] = {}
    for value in values:
        if id(value) not in by_identity:
            spec, block = _flatten_array(value, names, kind)
            index = by_content.setdefault((spec, block.xxh3 if block else None), len(by_content))
            by_identity[id(value)] = index
            if block:
                blocks.setdefault(index, block)
    at = tuple([by_identity[id(value)] for value in values])
    return Feature(names, kind, at, tuple([spec for spec, _ in by_content])), blocks


def _flatten_array(value: Any, names: NodeNames, kind: Kind) -> tuple[ArraySpec, Block | None]:
    if type(value) is SpooledBlock:
        return ArraySpec(value.dtype.str, value.shape, value.fortran, None), value
    array = value if type(value) is np.ndarray else _as_array(value, names)
    dtype, fortran = array.dtype, is_fortran(array)
    if dtype.kind not in STORABLE_KINDS or not dtype.itemsize:
        raise SampleError(
            f'"{"/".join(names)}" has dtype {dtype}; only booleans, numbers, fixed-width strings '
            "and dates can be stored"
        )
    if kind == "structure" and array.nbytes <= _INLINE_BYTES:
        inline = little_endian(array).tobytes("F" if fortran else "C")
        return ArraySpec(dtype.str, array.shape, fortran, inline), None
    return ArraySpec(dtype.str, array.shape, fortran, None), block_of(array, fortran)


def _as_array(value: Any, names: NodeNames) -> Array:
    path = "/".join(names)
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise SampleError(f'"{path}" is a masked array; store its values and its mask separately')
    try:
        return np.asarray(value)
    except ValueError as error:
        raise SampleError(f'"{path}" is not an array: {error}') from error
