"""From a description and its members' bytes back to a sample."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from simshard.model.errors import DamageError
from simshard.model.sample import Sample
from simshard.model.tree import Array, Node
from simshard.store.description import ArrayInfo, Description, FeatureInfo, parse_time
from simshard.store.extras import StoredExtras
from simshard.store.features import STORABLE_KINDS
from simshard.store.files import checksum

# (member, offset in it, size) -> those bytes
Fetch = Callable[[int, int, int], Array]


def decode(
    description: Description,
    fetch: Fetch,
    steps: Sequence[int],
    paths: Collection[str] | None,
    verify: bool,
) -> Sample:
    """Rebuild the given time steps, with only the data at `paths` unless that is None.

    Small structural nodes are always there, so that the result is a valid CGNS tree.
    """
    features = description["features"]
    values = {
        number: _values(description, feature, steps, fetch, verify)
        for number, feature in enumerate(features)
        if paths is None or feature["path"] in paths or _is_inline(feature)
    }

    # The nodes that are not read, but lead to some that are.
    leading = {
        n for n, f in enumerate(features) if n not in values and _holds_any(f["path"], paths)
    }
    data = {}
    for place, step in enumerate(steps):
        skeleton = description["trees"][description["tree_at"][step]]
        tree = _build(skeleton, place, values, leading) or [skeleton[0], None, [], skeleton[3]]
        data[parse_time(description["times"][step])] = tree
    return Sample(data, description["run"])


def _build(
    node: Node, place: int, values: dict[int, list[Array | None]], leading: set[int]
) -> Node | None:
    # Not a closure: one that calls itself would keep the arrays until the next garbage collection.
    name, number, below, label = node
    built = [each for n in below if (each := _build(n, place, values, leading))] if below else []
    if number in values:
        return [name, values[number][place], built, label]
    return [name, None, built, label] if number is None or (built and number in leading) else None


def decode_extras(description: Description, fetch: Fetch, verify: bool) -> StoredExtras:
    encoded = {}
    for number, member in enumerate(description["members"]):
        if "dtype" not in member:
            ((offset, size, xxh3),) = member["blocks"]
            encoded[member["name"]] = fetch(number, offset, size).tobytes()
            if verify and checksum(encoded[member["name"]]) != xxh3:
                raise DamageError(f'"{member["name"]}" does not match its checksum')
    return StoredExtras(encoded)


def _is_inline(feature: FeatureInfo) -> bool:
    return feature["kind"] == "structure" and all("hex" in info for info in feature["arrays"])


def _holds_any(path: str, paths: Collection[str] | None) -> bool:
    return not path or any(other.startswith(path + "/") for other in paths or ())


def _values(
    description: Description, feature: FeatureInfo, steps: Sequence[int], fetch: Fetch, verify: bool
) -> list[Array | None]:
    places = [feature["at"][step] for step in steps]
    arrays = load_arrays(description, feature, {p for p in places if p is not None}, fetch, verify)
    values = list(map(arrays.get, places))  # type: ignore[arg-type]
    if len(places) - places.count(None) == len(arrays):
        return values
    # An edit at one time must not change another. Meshes are too large to copy per step.
    used = set()
    for step, (place, array) in enumerate(zip(places, values, strict=True)):
        if array is not None and place in used and array.flags.writeable:
            if feature["kind"] == "mesh":
                array.flags.writeable = False
            else:
                values[step] = array.copy(order="K")
        used.add(place)
    return values


def load_arrays(
    description: Description, feature: FeatureInfo, places: set[int], fetch: Fetch, verify: bool
) -> dict[int, Array]:
    """Some of a feature's arrays, by their place in its list."""
    arrays = {}
    neighbours: list[list[tuple[int, ArrayInfo]]] = []
    previous = None
    for place in sorted(places):
        info = feature["arrays"][place]
        if "hex" in info:
            raw = np.frombuffer(bytearray.fromhex(info["hex"]), np.uint8)
            arrays[place] = _typed(raw, info, info.get("fortran", False))
            continue
        if previous != (info["member"], info["block"] - 1):
            neighbours.append([])
        neighbours[-1].append((place, info))
        previous = info["member"], info["block"]

    for group in neighbours:
        number = group[0][1]["member"]
        member = description["members"][number]
        blocks = [member["blocks"][info["block"]] for _, info in group]
        start = blocks[0][0]
        fetched = fetch(number, start, blocks[-1][0] + blocks[-1][1] - start)
        for (place, info), (offset, size, xxh3) in zip(group, blocks, strict=True):
            raw = fetched[offset - start : offset - start + size]
            if verify and checksum(raw) != xxh3:
                raise DamageError(f'"{feature["path"]}" does not match its checksum')
            arrays[place] = _typed(raw, info, member["fortran"])
    return arrays


def _typed(raw: Array, info: ArrayInfo, stored_fortran: bool) -> Array:
    dtype, little = _dtypes(info["dtype"])
    shape, fortran = info["shape"], info.get("fortran", False)
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != raw.size:
        raise DamageError(f"an array of {raw.size:,} bytes claims the shape {shape}")
    array: Array = np.ndarray(shape, little, raw, order="F" if stored_fortran else "C")
    if dtype is little and fortran == stored_fortran:
        return array
    return np.asarray(array, dtype, order="F" if fortran else "C")


@lru_cache
def _dtypes(name: str) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """As it was given, and as it is stored."""
    dtype = np.dtype(name)
    if dtype.kind not in STORABLE_KINDS:
        raise DamageError(f"an array claims the dtype {dtype}, which is never stored")
    return dtype, dtype.newbyteorder("<") if dtype.str[0] == ">" else dtype
