"""Unpacks a variable's values, and makes NaN of those that are missing or were never written."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from simshard.model.tree import Array
from simshard.sources.formats.exodus.netcdf import default_fill
from simshard.sources.formats.lazy_sample import NameNote

# In a variable's `encoding`: its dimensions in the file, and the `StoredChunks` along them.
STORED = "simshard_stored"
# In a variable's `encoding`: whether the netCDF library filled it before it was written.
PREFILLED = "simshard_prefilled"
_PACKING = ("scale_factor", "add_offset")
_MARKERS = ("_FillValue", "missing_value")
_LIMITS = ("valid_range", "valid_min", "valid_max")
_APPLIED = {*_PACKING, *_MARKERS, *_LIMITS, "_Unsigned"}


def decoded(dataset: Any, index: Mapping[str, int], notes: list[str]) -> Any:
    """Read a dataset's numbers. `index` is where it was taken from a file with more dimensions."""
    xarray, dataset, changed = sys.modules["xarray"], dataset.copy(), dict[str, Any]()
    for name, variable in dataset.variables.items():
        if variable.dtype.kind not in "iuf" or (raw := variable.values).dtype.hasobject:
            continue
        attrs = variable.attrs
        # A dimension's coordinates cannot be missing, and xarray's unpacking leaves limits behind.
        if variable.dims == (name,) or any(key in variable.encoding for key in _PACKING):
            attrs = {key: value for key, value in attrs.items() if key not in _LIMITS}
        values, missing = _unpacked(raw, attrs, variable.encoding.get(PREFILLED, False))
        if STORED in variable.encoding:
            dimensions, stored = variable.encoding[STORED]
            at = [index[d] if d in index else np.arange(variable.sizes[d]) for d in dimensions]
            missing = missing | stored.missing(at)
        # Runs agree in dtype, whether or not they have missing values.
        if missing.any() or (values.dtype.kind != "f" and any(_numbers(attrs, *_MARKERS))):
            values = with_nan(values, missing)
        if values.dtype.kind != "f" and missing.any():
            changed[f"{name}_missing"] = variable.dims, missing
            notes.append(
                NameNote(
                    f'"{name}" has integers too large for float64, so its missing values are not '
                    f'NaN. "{name}_missing" is true at them.'
                )
            )
        kept = {key: value for key, value in variable.attrs.items() if key not in _APPLIED}
        if not isinstance(variable, xarray.IndexVariable):
            variable.data, variable.attrs = values, kept  # which is far quicker than assigning
        elif values is not raw:
            changed[name] = variable.dims, values, kept
    return dataset.assign(changed) if changed else dataset


def with_nan(values: Array, missing: Array) -> Array:
    """Return values with NaN where they are `missing`, unless an integer would lose bits by it."""
    dtype = np.promote_types(values.dtype, np.float32) if values.dtype.kind in "biu" else None
    floats = values.astype(dtype or values.dtype)
    if dtype and values.dtype.itemsize == 8:
        with np.errstate(invalid="ignore"):
            is_exact = (floats.astype(values.dtype) == values) & (
                floats < np.iinfo(values.dtype).max
            )
        if not (is_exact | missing).all():
            return values
    floats[missing] = np.nan
    return floats


def has_usable_packing(variable: Any) -> bool:
    """Return whether a variable's scale and offset, if it has any, are each one finite number."""
    given = [np.asarray(variable.attrs[key]) for key in _PACKING if key in variable.attrs]
    return all(v.size == 1 and v.dtype.kind in "iuf" and np.isfinite(v).all() for v in given)


def _unpacked(raw: Array, attrs: Mapping[str, Any], is_prefilled: bool) -> tuple[Array, Array]:
    """Return the values in their own units, and which of them are missing."""
    meant = raw.dtype if raw.dtype.kind == "f" else _meant_dtype(raw.dtype, attrs)
    packed = raw if meant == raw.dtype else raw.view(meant)
    packing = {key: attrs[key] for key in _PACKING if key in attrs}
    values = _scaled(packed, packing) if packing else packed

    def as_packed(number: Any) -> Any:
        if raw.dtype.kind == "f":
            with np.errstate(over="ignore"):
                return raw.dtype.type(number)
        # An attribute of an unsigned variable is stored with the same wrong sign.
        fits = number.dtype.kind != "f" and number.astype(raw.dtype) == number
        return number.astype(raw.dtype).view(packed.dtype) if fits else number

    missing = np.zeros(raw.shape, bool)
    for marker in chain(*_numbers(attrs, *_MARKERS)):
        if not np.isnan(marker):
            missing |= packed == as_packed(marker)
    low, high = _limits(attrs)
    if packing and raw.dtype.kind != "f" and any(isinstance(v, np.floating) for v in (low, high)):
        # Limits that are not of the packed type are in the units of the unpacked values.
        own, slack = values, abs(np.asarray(packing.get("scale_factor", 1), float).item()) / 2
        low, high = None if low is None else low - slack, None if high is None else high + slack
    else:
        own, (low, high) = packed, (v if v is None else as_packed(v) for v in (low, high))
    if low is None or high is None or low <= high:
        for limit, is_beyond in ((low, np.less), (high, np.greater)):
            if limit is not None:
                missing |= is_beyond(own, limit)
    if raw.dtype.kind == "f" or (is_prefilled and "_FillValue" not in attrs):
        missing |= _prefilled(raw, missing, bool(packing))
    return values, missing


def _prefilled(raw: Array, missing: Array, is_packed: bool) -> Array:
    """Return which values are netCDF's default fill, and not data that happens to equal it."""
    if (fill := default_fill(raw.dtype)) is None:
        return np.zeros((), bool)
    found = np.asarray(raw == fill)
    if raw.dtype.kind == "f" or not (is_packed or raw.itemsize == 2) or not found.any():
        return found
    others = raw[~(found | missing)].astype(float)
    is_near = np.abs(others - fill) < np.iinfo(raw.dtype).max / 10
    if not (is_near.any() or (fill < 0 and (others >= -1.0 - fill).any())):
        return found
    # The values come close to it, or span their type's whole range. So only records of nothing
    # else are unwritten.
    records = found.reshape(len(found), -1).all(axis=1) & (found[0].size > 1)
    last = np.logical_and.accumulate(records[::-1])[::-1]
    return np.asarray(last.reshape(-1, *[1] * (found.ndim - 1)))


def _meant_dtype(dtype: np.dtype[Any], attrs: Mapping[str, Any]) -> np.dtype[Any]:
    """Return the type that integers stand for, since classic netCDF has no unsigned ones."""
    kind = {"true": "u", "false": "i"}.get(str(attrs.get("_Unsigned")).lower(), dtype.kind)
    low, high = _limits(attrs)
    is_bytes = dtype == np.int8 and isinstance(high, np.integer) and "_Unsigned" not in attrs
    if is_bytes and low is not None and low >= 0 and 127 < high <= 255:
        kind = "u"
    return np.dtype(f"{kind}{dtype.itemsize}").newbyteorder(dtype.byteorder)


def _scaled(packed: Array, packing: Mapping[str, Any]) -> Array:
    xarray = sys.modules["xarray"]
    # With a scale that is an integer, xarray would multiply in that type, and overflow.
    attrs = {k: np.ravel(v)[0] for k, v in packing.items()}
    attrs = {k: v if v.dtype.kind == "f" else np.float64(v) for k, v in attrs.items()}
    flat = xarray.Dataset({"values": ("all", packed.ravel(), attrs)})
    return np.asarray(xarray.decode_cf(flat)["values"].values.reshape(packed.shape))


def _limits(attrs: Mapping[str, Any]) -> tuple[Any, Any]:
    both, low, high = _numbers(attrs, *_LIMITS)
    return (both[0], both[1]) if len(both) == 2 else (next(iter(low), None), next(iter(high), None))


def _numbers(attrs: Mapping[str, Any], *keys: str) -> Iterator[list[Any]]:
    """Yield the numbers of each attribute, which some writers give as text."""
    for key in keys:
        if key not in attrs:
            yield []
            continue
        numbers = np.ravel(attrs[key])
        if numbers.dtype.kind not in "iuf":
            text, numbers = " ".join(map(str, numbers)).replace(",", " "), np.empty(0)
            with suppress(ValueError):
                numbers = np.array([word.rstrip("fF") for word in text.split()], float)
        yield list(numbers)
