"""One sample's row in the catalog."""

import json
import math
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, cast

import numpy as np
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from simshard.codec.checksums import checksum, checksum_of_json
from simshard.codec.flatten import FlatSample
from simshard.codec.outline import Outline
from simshard.codec.skeletons import CACHE_SIZE
from simshard.model.manifest import KEY, Kind
from simshard.model.tree import GLOBAL, Array, as_text, dtype_label
from simshard.model.wording import printable
from simshard.store.catalog.moments import Moments, merge, moments_of

_MAX_TEXT_PARAMETER_LENGTH = 256
# The origin in a row that a repair had to make anew, since the catalog was lost.
LOST_ORIGIN = ""


class FeatureRow(TypedDict):
    """The statistics of one feature of one sample, over all its time steps."""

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
    """The state of a run's files when they gave the sample."""

    fingerprint: str  # a checksum of their names, sizes and times, and of its parameters
    nbytes: int
    modified: float
    marked: float | None  # when it was marked as finished


class Row(TypedDict):
    """A sample's row in the catalog. `docs/format.md` explains each column."""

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
    recipe: str | None
    accepted: str | None


class _RowTemplate(NamedTuple):
    """What a feature's row takes from the outline alone."""

    feature: int
    labels: dict[str, Any]  # its path, kind and dtype
    at: list[int]  # the index of each step's array, for those that count in the statistics


def feature_rows(flat: FlatSample) -> list[FeatureRow]:
    """Compute the statistics of each field and mesh array, over all time steps."""
    rows = []
    for number, labels, at in _row_templates(flat.outline):
        blocks = flat.blocks[number]
        if len(at) == 1:
            moments = moments_of(blocks[at[0]].array)
        else:
            per_block = {index: moments_of(blocks[index].array) for index in set(at)}
            moments = merge([per_block[index] for index in at]) if at else Moments()
        row = {**labels, **moments.statistics(), "finite": moments.finite}
        row["nan"], row["inf"] = moments.nan, moments.inf
        rows.append(cast(FeatureRow, row))
    return rows


@lru_cache(CACHE_SIZE)
def _row_templates(outline: Outline) -> list[_RowTemplate]:
    templates = []
    for number, feature in enumerate(outline.features):
        if feature.kind != "structure":
            dtypes = [np.dtype(spec.dtype) for spec in feature.specs]
            # Statistics of node numbers mean nothing, and connectivity is often the largest array.
            skipped = "iu" if feature.kind == "mesh" else ""
            at = [i for i in feature.at if i is not None and dtypes[i].kind not in skipped]
            dtype = dtype_label(dtypes[0]) if dtypes else None
            labels = {"path": printable(feature.path), "kind": feature.kind, "dtype": dtype}
            templates.append(_RowTemplate(number, labels, at))
    return templates


def parameters_of(flat: FlatSample, other_key: str | None = None) -> str:
    """Return, as JSON, each single number or short text in `Global` that is constant in time.

    A keyed sample whose key is not its run's id gives that as `other_key`.
    """
    found: dict[str, Any] = {KEY: other_key} if other_key else {}
    for feature, blocks in zip(flat.outline.features, flat.blocks, strict=True):
        if feature.is_parameter:
            value = _scalar(blocks[0].array)
            if value is not None:
                found[printable(feature.names[-1])] = value
    return json.dumps(found)


def changed_parameters(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Return the old and the new value of each parameter that differs between two rows of a run.

    A value is None where the row has none, as after an empty cell.
    """
    before, after = json.loads(old["parameters"]), json.loads(new["parameters"])
    pairs = {name: [before.get(name), after.get(name)] for name in before | after}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def describe_changes(changes: Mapping[str, list[Any]]) -> str:
    """Return changed parameters as text, such as `nu 0.01 -> 0.02, steel "A2" -> none`."""

    def shown(value: Any) -> str:
        return "none" if value is None else json.dumps(value, ensure_ascii=False)

    parts = (f"{name} {shown(old)} -> {shown(new)}" for name, (old, new) in changes.items())
    return printable(", ".join(parts))


def is_keyed(row: Row) -> bool:
    """Return whether the row is a keyed sample's."""
    return f'"{KEY}":[]' in row["contents"]


def own_key_of(row: Mapping[str, Any]) -> str:
    """Return the WebDataset key in a keyed sample's row."""
    key: str = json.loads(row["parameters"]).get(KEY, row["run"])
    return key


def _scalar(array: Array) -> Any:
    if array.size == 1 and array.dtype.kind == "f":
        number = float(array.item())
        return number if math.isfinite(number) else None
    if array.dtype == "S1" and array.ndim == 1 and array.size <= _MAX_TEXT_PARAMETER_LENGTH:
        return as_text(array)
    return array.item() if array.size == 1 and array.dtype.kind in "biu" else None


def content_checksum(
    flat: FlatSample, joined: Collection[str], members: Mapping[str, bytes]
) -> str:
    """Return a checksum of a sample's times and values, by which duplicates are found.

    The run's id and the parameters `joined` from a table are left out: a result file that was
    copied under another name is a duplicate, although its row differs. `members` are a keyed
    sample's extras, which may be all that it has.
    """
    outline, numbers = _content_outline(flat.outline, frozenset(joined))
    sums = [block.xxh3 for number in numbers for block in flat.blocks[number].values()]
    sums += [name.lower() + checksum(data) for name, data in members.items()]
    return checksum((outline + "".join(sums)).encode())


@lru_cache(CACHE_SIZE)
def _content_outline(outline: Outline, joined: frozenset[str]) -> tuple[str, list[int]]:
    """Return a checksum of the features that count, and their numbers in order of name."""
    counting = sorted(
        (names, number)
        for number, (names, kind, _, _) in enumerate(outline.features)
        if names[:1] != (GLOBAL,) or (kind == "field" and names[-1] not in joined)
    )
    described = []
    for names, number in counting:
        feature = outline.features[number]
        # Without the byte order, which the stored bytes do not have either.
        specs = [(s.dtype[1:], s.shape, s.fortran, (s.inline or b"").hex()) for s in feature.specs]
        described.append((names, feature.at, specs))
    return checksum_of_json([outline.times, described]), [number for _, number in counting]
