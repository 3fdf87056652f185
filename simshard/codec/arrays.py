"""Plans the reads of some arrays, and turns stored bytes back into the arrays that were given."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from simshard.codec.blocks import STORABLE_KINDS
from simshard.codec.description import MemberInfo
from simshard.codec.outline import ArraySpec
from simshard.model.errors import DamageError
from simshard.model.tree import Array


class ReadPlan:
    """How to get some arrays. One plan serves every sample that has the same outline."""

    def __init__(self, specs: Sequence[ArraySpec]) -> None:
        self.specs = specs
        # For each spec, its array if the description holds that.
        self.inline = [None if spec.inline is None else inline_array(spec) for spec in specs]
        # The positions of the others. Those of a group are neighbours, so one read gives them all.
        self.groups: list[list[int]] = []
        following = None
        for position, (_, _, _, inline, member, block) in enumerate(specs):
            if inline is None:
                if (member, block) != following:
                    self.groups.append([])
                self.groups[-1].append(position)
                following = member, block + 1


def array_from(raw: Any, spec: ArraySpec, member: MemberInfo | None = None) -> Array:
    """View the bytes of a member's block, or of an inline array, as the array of a spec.

    Another byte order or axis order than the stored one takes a copy.
    """
    dtype_name, shape, fortran, _, _, _ = spec
    dtype, stored_dtype = _given_and_little_endian(dtype_name)
    is_fortran = member["fortran"] if member else fortran
    if member and member["dtype"][0] == ">":
        stored_dtype = dtype
    array: Array | None
    try:
        array = np.ndarray(shape, stored_dtype, raw, 0, None, "F" if is_fortran else "C")
    except (TypeError, ValueError):
        array = None
    if array is None or array.nbytes != len(raw) or -1 in shape:
        raise DamageError(f"an array of {len(raw):,} bytes claims the shape {list(shape)}")
    if dtype is stored_dtype and fortran == is_fortran:
        return array
    return np.asarray(array, dtype, order="F" if fortran else "C")


@lru_cache(1024)
def inline_array(spec: ArraySpec) -> Array:
    """Return an array that the description holds. Most recur in every sample: do not change it."""
    return array_from(spec.inline, spec)


@lru_cache(1024)
def plain_size(dtype: str, shape: tuple[int, ...]) -> int | None:
    """Return the bytes of an array of little-endian numbers, or None for another or an empty one.

    The stored bytes of such an array are those that it has in memory.
    """
    if dtype[:1] in "<|" and dtype[1:2] in "biufc" and min(shape, default=1) > 0:
        return math.prod(shape) * np.dtype(dtype).itemsize
    return None


@lru_cache
def _given_and_little_endian(name: str) -> tuple[np.dtype[Any], np.dtype[Any]]:
    dtype = np.dtype(name)
    if dtype.kind not in STORABLE_KINDS:
        raise DamageError(f"an array claims the dtype {dtype}, which is never stored")
    return dtype, dtype.newbyteorder("<") if dtype.str[0] == ">" else dtype
