"""One sample's row in the catalog."""

import json
import math
from collections.abc import Collection
from functools import cache
from typing import Any, cast

import numpy as np
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from simshard.model.manifest import Kind
from simshard.model.tree import GLOBAL, Array, as_text
from simshard.model.wording import printable
from simshard.store.features import Feature, Flat
from simshard.store.files import checksum_of_json
from simshard.store.moments import Moments, merge, moments_of

_LONGEST_TEXT_PARAMETER = 256


class FeatureRow(TypedDict):
    path: str
    kind: Kind
    dtype: str | None
    finite: int
    min: float | None
    max: float | None
    mean: float | None
    variance: float | None
    nan: int
    inf: int


class Source(TypedDict):
    """A run's files, as they were when they gave the sample."""

    fingerprint: str
    nbytes: int
    modified: float
    marked: float | None  # when it was marked as finished


class Row(TypedDict):
    run: str
    split: str
    key: str
    origin: str | None
    source: Source | None
    checksum: str
    content: str
    nbytes: int
    steps: int
    parameters: str
    contents: str
    features: list[FeatureRow]


def feature_rows(flat: Flat) -> list[FeatureRow]:
    return [_feature_row(feature) for feature in flat.features if feature.kind != "structure"]


def _feature_row(feature: Feature) -> FeatureRow:
    # Statistics of node numbers mean nothing, and connectivity is often the largest array.
    per_block = [
        Moments()
        if feature.kind == "mesh" and block.array.dtype.kind in "iu"
        else moments_of(block.array)
        for block in feature.blocks
    ]
    moments = merge([per_block[place] for place in feature.at if place is not None])
    row = {
        "path": printable(feature.path),
        "kind": feature.kind,
        "dtype": _dtype_name(feature.blocks[0].array) if feature.blocks else None,
        "finite": moments.finite,
        **moments.figures(),
        "nan": moments.nan,
        "inf": moments.inf,
    }
    return cast(FeatureRow, row)


def _dtype_name(array: Array) -> str:
    return "text" if array.dtype.kind in "SU" else _name_of(array.dtype)


@cache
def _name_of(dtype: np.dtype[Any]) -> str:
    """numpy works it out anew each time, in Python."""
    return dtype.name


def parameters_of(flat: Flat) -> str:
    """As JSON, each single number or short text in `Global` that does not change in time."""
    found = {}
    for feature in flat.features:
        if feature.kind == "field" and feature.names[:-1] == (GLOBAL,) and len(feature.blocks) == 1:
            value = _scalar(feature.blocks[0].array)
            if value is not None:
                found[printable(feature.names[-1])] = value
    return json.dumps(found)


def _scalar(array: Array) -> Any:
    if array.dtype == "S1" and array.ndim == 1 and array.size <= _LONGEST_TEXT_PARAMETER:
        return as_text(array)
    if array.size == 1 and array.dtype.kind == "f":
        number = float(array.flat[0])
        return number if math.isfinite(number) else None
    return array.item() if array.size == 1 and array.dtype.kind in "biu" else None


def content_checksum(flat: Flat, joined: Collection[str]) -> str:
    """Equal for samples with the same times and values, whatever the run is called.

    Parameters `joined` from a table are left out: a result file that was copied under another
    name is a duplicate, although its row differs.
    """

    def counts(feature: Feature) -> bool:
        in_global = feature.names[:1] == (GLOBAL,)
        return not in_global or (feature.kind == "field" and feature.names[-1] not in joined)

    values = [
        (f.names, f.at, [(_name_of(b.array.dtype), b.array.shape, b.xxh3) for b in f.blocks])
        for f in sorted(filter(counts, flat.features), key=lambda feature: feature.names)
    ]
    return checksum_of_json([flat.times, values])
