"""One sample's row in the catalog."""

import json
import math
from collections.abc import Collection
from functools import cache, lru_cache
from typing import Any, cast

import numpy as np
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from simshard.codec.checksums import checksum, checksum_of_json
from simshard.codec.flatten import FlatSample, Outline
from simshard.codec.skeletons import CACHE_SIZE
from simshard.model.manifest import Kind
from simshard.model.tree import GLOBAL, Array, as_text
from simshard.model.wording import printable
from simshard.store.catalog.moments import Moments, merge, moments_of

_MAX_TEXT_PARAMETER_LENGTH = 256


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


class RunFingerprint(TypedDict):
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
    source: RunFingerprint | None
    checksum: str
    content: str
    nbytes: int
    steps: int
    parameters: str
    contents: str
    features: list[FeatureRow]


def feature_rows(flat: FlatSample) -> list[FeatureRow]:
    rows = []
    for number, blank, at in _blank_rows(flat.outline):
        blocks = flat.blocks[number]
        if len(at) == 1:
            moments = moments_of(blocks[at[0]][0])
        else:
            per_block = {place: moments_of(blocks[place][0]) for place in set(at)}
            moments = merge([per_block[place] for place in at]) if at else Moments()
        row = {**blank, **moments.figures(), "finite": moments.finite}
        row["nan"], row["inf"] = moments.nan, moments.inf
        rows.append(cast(FeatureRow, row))
    return rows


@lru_cache(CACHE_SIZE)
def _blank_rows(outline: Outline) -> list[tuple[int, dict[str, Any], list[int]]]:
    """Each feature that has a row: its number, the row without figures, and the places of the
    arrays that count, step by step."""
    found = []
    for number, feature in enumerate(outline.features):
        if feature.kind != "structure":
            dtype = _dtype_name(feature.forms[0][0]) if feature.forms else None
            # Statistics of node numbers mean nothing, and connectivity is often the largest array.
            skipped = "iu" if feature.kind == "mesh" else ""
            at = [p for p in feature.at if p is not None and feature.forms[p][0][1] not in skipped]
            row = {"path": printable(feature.path), "kind": feature.kind, "dtype": dtype}
            found.append((number, row, at))
    return found


@cache
def _dtype_name(dtype: str) -> str:
    """numpy works it out anew each time, in Python."""
    return "text" if dtype[1] in "SU" else np.dtype(dtype).name


def parameters_of(flat: FlatSample) -> str:
    """As JSON, each single number or short text in `Global` that does not change in time."""
    found = {}
    for (names, kind, _, _), blocks in zip(flat.outline.features, flat.blocks, strict=True):
        if kind == "field" and len(blocks) == 1 and names[:-1] == (GLOBAL,):
            value = _scalar(blocks[0][0])
            if value is not None:
                found[printable(names[-1])] = value
    return json.dumps(found)


def _scalar(array: Array) -> Any:
    if array.size == 1 and array.dtype.kind == "f":
        number = float(array.item())
        return number if math.isfinite(number) else None
    if array.dtype == "S1" and array.ndim == 1 and array.size <= _MAX_TEXT_PARAMETER_LENGTH:
        return as_text(array)
    return array.item() if array.size == 1 and array.dtype.kind in "biu" else None


def content_checksum(flat: FlatSample, joined: Collection[str]) -> str:
    """Equal for samples with the same times and values, whatever the run is called.

    Parameters `joined` from a table are left out: a result file that was copied under another
    name is a duplicate, although its row differs.
    """
    outline, numbers = _content_outline(flat.outline, frozenset(joined))
    sums = [xxh3 for number in numbers for _, _, xxh3 in flat.blocks[number].values()]
    return checksum((outline + "".join(sums)).encode())


@lru_cache(CACHE_SIZE)
def _content_outline(outline: Outline, joined: frozenset[str]) -> tuple[str, list[int]]:
    """A checksum of the outline of the features that count, and their numbers, by name."""
    counting = sorted(
        (names, number)
        for number, (names, kind, _, _) in enumerate(outline.features)
        if names[:1] != (GLOBAL,) or (kind == "field" and names[-1] not in joined)
    )
    described = []
    for names, number in counting:
        _, _, at, forms = outline.features[number]
        # Without the byte order, which the stored bytes do not have either.
        plain = [(dtype[1:], *rest, (raw or b"").hex()) for dtype, *rest, raw in forms]
        described.append((names, at, plain))
    return checksum_of_json([outline.times, described]), [number for _, number in counting]
