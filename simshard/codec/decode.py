"""From a description and its members' bytes back to a sample."""

from collections import Counter
from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from io import BytesIO
from typing import Any, NamedTuple

from simshard.codec.arrays import ArrayLoader, Fetch, ReadPlan
from simshard.codec.description import Description, FeatureInfo, member_size, parse_time
from simshard.codec.extras import StoredExtras
from simshard.codec.members import check_member
from simshard.codec.skeletons import CACHE_SIZE
from simshard.model.sample import Sample
from simshard.model.tree import Node


@dataclass(frozen=True)
class _Request:
    """What to read, and the parts of a description that say where it is.

    Similar samples give equal requests, and so share one plan. Lists cannot be hashed, so the cache
    tells them apart by comparing them.
    """

    steps: tuple[int, ...] | None
    paths: frozenset[str] | None
    times: Sequence[str] = field(hash=False)
    features: Sequence[FeatureInfo] = field(hash=False)
    trees: Sequence[Node] = field(hash=False)
    tree_at: Sequence[int] = field(hash=False)


class _Plan(NamedTuple):
    wanted: ReadPlan
    numbers: tuple[int | None, ...]  # None, and each feature that is read
    # Each step's time and skeleton, and the slot of each of `numbers`.
    steps: list[tuple[float, Node, tuple[int, ...]]]
    # An edit at one time must not change another. So a repeat is a copy, in a further slot, but
    # for a mesh, which is too large for that and becomes read-only.
    copied: list[int]
    frozen: list[int]


def decode(
    description: Description,
    loader: ArrayLoader,
    steps: Sequence[int] | None = None,
    paths: Collection[str] | None = None,
) -> Sample:
    """Rebuild the given time steps, with only the data at `paths`. None is all of either.

    Small structural nodes are always there, so that the result is a valid CGNS tree.
    """
    request = _Request(
        None if steps is None else tuple(steps),
        None if paths is None else frozenset(paths),
        description["times"],
        description["features"],
        description["trees"],
        description["tree_at"],
    )
    plan = _plan(request)
    arrays = loader.load(plan.wanted)
    for slot in plan.frozen:
        arrays[slot].flags.writeable = False
    arrays += [
        a.copy("K") if a.flags.writeable else a for a in map(arrays.__getitem__, plan.copied)
    ]
    data = {}
    for time, skeleton, slots in plan.steps:
        values = dict(zip(plan.numbers, map(arrays.__getitem__, slots), strict=True))
        (data[time],) = _built([skeleton], values)
    return Sample(data, description["run"])


def _built(skeletons: list[Node], values: dict[int | None, Any]) -> list[Node]:
    return [
        [name, values[number], _built(below, values) if below else [], label]
        for name, number, below, label in skeletons
    ]


@lru_cache(CACHE_SIZE)
def _plan(request: _Request) -> _Plan:
    chosen, paths, features = request.steps, request.paths, request.features
    steps = range(len(request.times)) if chosen is None else chosen
    wanted = ReadPlan()
    columns: dict[int | None, list[int]] = {None: [0] * len(steps)}
    # The nodes that are not read, but lead to some that are.
    leading = set()
    for number, feature in enumerate(features):
        if paths is None or feature["path"] in paths or _is_inline(feature):
            at = feature["at"] if chosen is None else [feature["at"][step] for step in steps]
            places = range(len(feature["arrays"])) if chosen is None else _distinct(at)
            columns[number] = list(map(wanted.add(feature, places).__getitem__, at))
        elif not feature["path"] or any(p.startswith(feature["path"] + "/") for p in paths):
            leading.add(number)

    copied: list[int] = []
    frozen: list[int] = []
    for key, column in columns.items() if len(steps) > 1 else ():
        if key is not None and features[key]["kind"] == "mesh":
            frozen += [slot for slot, uses in Counter(column).items() if slot and uses > 1]
            continue
        used = set()
        for step, slot in enumerate(column):
            if slot and slot in used:
                column[step] = len(wanted.inline) + len(copied)
                copied.append(slot)
            used.add(slot)

    skeletons = request.trees
    if paths is not None:
        skeletons = [_pruned(s, columns, leading) or [s[0], None, [], s[3]] for s in skeletons]
    planned = [
        (parse_time(request.times[step]), skeletons[request.tree_at[step]], slots)
        for step, slots in zip(steps, zip(*columns.values(), strict=True), strict=True)
    ]
    return _Plan(wanted, tuple(columns), planned, copied, frozen)


def _distinct(places: list[int | None]) -> list[int]:
    return sorted({place for place in places if place is not None})


def _pruned(node: Node, read: Container[int | None], leading: set[int]) -> Node | None:
    name, number, below, label = node
    kept = [each for other in below if (each := _pruned(other, read, leading))]
    if number in read:
        return [name, number, kept, label]
    return [name, None, kept, label] if kept and number in leading else None


def decode_extras(description: Description, fetch: Fetch, verify: bool) -> StoredExtras:
    encoded = {}
    for number, member in enumerate(description["members"]):
        if "dtype" not in member:
            encoded[member["name"]] = content = fetch(number, 0, member_size(member)).tobytes()
            if verify:
                check_member(member, BytesIO(content))
    return StoredExtras(encoded)


def _is_inline(feature: FeatureInfo) -> bool:
    return feature["kind"] == "structure" and all("hex" in info for info in feature["arrays"])
