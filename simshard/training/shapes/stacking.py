"""Joining features into one array of channels."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from simshard.model.errors import UsageError
from simshard.model.feature_names import ambiguous, check_is_name, names_of
from simshard.model.wording import listed
from simshard.training.shapes.features import library_of
from simshard.training.shapes.specs import FeatureSpec

# The name that stands for `batch.points`, unless a feature has it.
POSITIONS = "points"


class Channels(NamedTuple):
    """An array of a batch that is to become channels."""

    name: str
    array: Any
    spec: FeatureSpec
    is_timed: bool
    offsets: Any  # with "concat"


def paths_to_stack(names: Iterable[str], paths: tuple[str, ...]) -> list[str]:
    """Return the paths that the names stand for, in the order of their channels.

    Those of a pattern are in alphabetical order. Values on a patch count only if a name stands for
    nothing else.
    """
    index, found = names_of(paths), list[str]()
    for name in [names] if isinstance(names, str) else names:
        check_is_name(name)
        index.check_not_shared(name)
        if not (fields := index.preferred(name)):
            found += [POSITIONS] if name == POSITIONS else index.one(name).arrays
        elif len(fields) > 1 and not index.is_pattern(name):
            raise ambiguous(name, (field.path for field in fields))
        else:
            # Splits may list their features in other orders, and a model needs one.
            runs = [field.arrays for field in fields if not field.is_lettered]
            runs += [(path,) for field in fields if field.is_lettered for path in field.arrays]
            found += [path for run in sorted(runs) for path in run]
    if not found:
        raise UsageError('stack takes a list of features, as in stack(["p", "U"]).')
    return found


def stacked(
    parts: Sequence[Channels], channels_first: bool | None, grid: tuple[int, ...] | None
) -> Any:
    """Return the parts as one array. `grid` is the shape to give to a flat axis of nodes.

    A parameter is repeated at every node, and what has no time axis at every step.
    """
    library, pads = library_of(parts[0].array), parts[0].offsets is None
    fields = [part for part in parts if not part.spec.is_uniform]
    arrays = [_with_channels_last(part, fields[0] if fields else None) for part in parts]
    own = [a for a, part in zip(arrays, parts, strict=True) if not part.spec.is_uniform]
    layouts = {
        (p.spec.place, a.shape[2:-1], _as_tuple(p.offsets))
        for a, p in zip(own, fields, strict=True)
    }
    if len({layout[1:] for layout in layouts}) > 1 or len({p for p, _, _ in layouts if p}) > 1:
        shapes = map(_described, fields)
        raise UsageError(f"These do not lie on the same points: {listed(shapes)}.")
    nodes = tuple((own or arrays)[0].shape[2:-1])
    front = arrays[0].shape[0], max(array.shape[1] for array in arrays)
    # A parameter in float64 is not to widen the fields, nor to overflow their float16.
    floats = [array for array in own if _is_float(array) and array.shape[-1]]
    dtype = _common_dtype(floats or [array for array in arrays if array.shape[-1]])
    if floats and len(fields) < len(parts):
        dtype = library.promote_types(dtype, library.float32)
    arrays = [library.broadcast_to(_cast(a, dtype), (*front, *nodes, a.shape[-1])) for a in arrays]
    if channels_first is None:
        channels_first = pads and bool(grid or any(part.spec.is_grid for part in fields))
    if channels_first:
        arrays = [library.moveaxis(array, -1, 2) for array in arrays]
    result = library.concatenate(arrays, 2 if channels_first else -1)
    result = np.ascontiguousarray(result) if library is np else result.contiguous()
    if grid:
        shape = (result.shape[2], *grid) if channels_first else (*grid, result.shape[-1])
        result = result.reshape(*front, *shape)
    result = result if any(part.is_timed for part in parts) else result[:, 0]
    return result if pads else result[0]


def _described(part: Channels) -> str:
    place = f" on {part.spec.place}" if part.spec.place else ""
    return f"{part.name} {tuple(part.array.shape)}{place}"


def _with_channels_last(part: Channels, field: Channels | None) -> Any:
    """Return an array as (item, step, nodes or grid, channel). With "concat" it is one item."""
    _, array, spec, is_timed, offsets = part
    array = array if offsets is None else array[None]
    array = array if is_timed else array[:, None]
    if spec.is_uniform:
        rank = len(field.spec.shape) - len(field.spec.channel_axes) if field else 0
        if offsets is None:
            return array.reshape(*array.shape[:2], *[1] * rank, -1)
        if len(set(np.diff(_as_tuple(offsets)))) > 1:
            raise UsageError(f'"{part.name}" has not as many values in each item of the batch.')
        array = array.reshape(1, array.shape[1], len(offsets) - 1, *[1] * (rank - 1), -1)
        sizes = np.diff(_as_tuple(field.offsets)) if field else 1
        return array[:, :, np.repeat(np.arange(len(offsets) - 1), sizes)]
    count = len(spec.channel_axes)
    if offsets is not None and -len(spec.shape) in spec.channel_axes:
        raise UsageError(f'"{part.name}" has its channels first, and so needs collate="pad".')
    array = library_of(array).moveaxis(array, spec.channel_axes, tuple(range(-count, 0)))
    rank = array.ndim - count
    return array.reshape(*array.shape[:rank], math.prod(array.shape[rank:]))


def _as_tuple(offsets: Any) -> tuple[int, ...]:
    return () if offsets is None else tuple(offsets.tolist())


def _is_float(array: Any) -> bool:
    return any(kind in str(array.dtype) for kind in ("float", "complex"))


def _common_dtype(arrays: Sequence[Any]) -> Any:
    dtype = arrays[0].dtype
    for array in arrays:
        dtype = library_of(array).promote_types(dtype, array.dtype)
    return dtype


def _cast(array: Any, dtype: Any) -> Any:
    if "complex" in str(array.dtype):
        return array
    return array.astype(dtype, copy=False) if isinstance(array, np.ndarray) else array.to(dtype)
