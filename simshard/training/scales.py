"""`Scale`, which normalises a feature's values, and the way back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from simshard.model.errors import SampleError, UsageError
from simshard.model.tree import Array
from simshard.store.stored_sample import StepArrays
from simshard.training.shapes.specs import FeatureSpec


class Scale(NamedTuple):
    """What is subtracted from a feature, and what it is then divided by.

    Each has a value for each channel, in a shape that broadcasts against the feature's arrays.
    """

    shift: Array
    divisor: Array

    def apply(self, steps: StepArrays) -> StepArrays:
        """Return the arrays scaled, as floats of at least 32 bits. A single array is reused."""
        if not isinstance(steps, np.ndarray):
            return [None if array is None else self._scaled(array) for array in steps]
        return self._scaled(steps, steps if steps.dtype in (np.float32, np.float64) else None)

    def _scaled(self, array: Array, out: Array | None = None) -> Array:
        if array.size and not _fits(self.shift.shape, array.shape):
            raise SampleError(
                f"has the shape {array.shape}, and so other channels than in the training split"
            )
        if out is None:
            out = np.empty(array.shape, np.promote_types(array.dtype, np.float32))
        if array.size:
            # In float64: float32 cannot hold the mean of a field that hardly varies.
            shifted = np.subtract(array, self.shift, dtype=np.float64)
            np.divide(shifted, self.divisor, out=out, casting="same_kind")
        return out


_UNCHANGED = Scale(np.array(0.0), np.array(1.0))


def components_last(components: Sequence[Array], shape: tuple[int, ...]) -> Array:
    """Return a figure for each of a vector's components, laid out as the whole vector is."""
    stacked = np.stack(components, -1)
    return stacked.reshape(stacked.shape[:-1] + shape)


def joined(scales: Sequence[Scale | None], shape: tuple[int, ...]) -> Scale | None:
    """Return the scale of a whole vector, from those of its components."""
    if not any(scales):
        return None
    shifts, divisors = zip(*(scale or _UNCHANGED for scale in scales), strict=True)
    return Scale(components_last(shifts, shape), components_last(divisors, shape))


def along_axis(
    features: Sequence[tuple[Scale | None, FeatureSpec | None]], values: Any, axis: int
) -> Scale:
    """Return the scale of stacked features, whose channels are along one axis of `values`."""
    parts = [
        [
            np.broadcast_to(term.ravel(), spec.num_channels if spec else term.size)
            for term in scale or _UNCHANGED
        ]
        for scale, spec in features
    ]
    shift, divisor = (np.concatenate(terms) for terms in zip(*parts, strict=True))
    shape = tuple(np.shape(values))
    if not -len(shape) <= axis < len(shape) or shape[axis] != len(shift):
        raise UsageError(
            f"The features have {len(shift)} channels, which is not the length of axis {axis} in "
            f"{shape}. Say where they are, as in axis=1."
        )
    after = [1] * (len(shape) - 1 - axis % len(shape))
    return Scale(shift.reshape(-1, *after), divisor.reshape(-1, *after))


def unscaled(values: Any, scale: Scale | None, name: str) -> Any:
    """Return normalised values, an array or a tensor, in their stored units."""
    if scale is None:
        return values
    if scale.shift.size == 1:
        return values * scale.divisor.item() + scale.shift.item()
    shape = tuple(np.shape(values))
    if len(shape) < scale.shift.ndim or not _fits(scale.shift.shape, shape):
        raise UsageError(
            f"The channels of {name} lie as in {scale.shift.shape}, which does not fit the end of "
            f"{shape}. Say where they are, as in axis=1."
        )
    if hasattr(values, "new_tensor"):
        values = values if values.is_floating_point() else values.float()
        return values * values.new_tensor(scale.divisor) + values.new_tensor(scale.shift)
    dtype = np.promote_types(np.asarray(values).dtype, np.float32)
    return (values * scale.divisor + scale.shift).astype(dtype)


def _fits(channels: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    return all(own in (1, size) for own, size in zip(channels[::-1], shape[::-1], strict=False))
