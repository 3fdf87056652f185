"""Rebuilds a sample from its description and its members' bytes."""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from io import BytesIO
from typing import Any, NamedTuple

from simshard.codec.arrays import ArrayLoader, Fetch, ReadPlan
from simshard.codec.description import Description, FeatureInfo, header_of, member_size, parse_time
from simshard.codec.extras import StoredExtras
from simshard.codec.members import check_member
from simshard.codec.skeletons import CACHE_SIZE
from simshard.model.sample import Keyed, Sample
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


class _Step(NamedTuple):
    """How to build the tree of one time step."""

    time: float
    skeleton: Node
    slots: tuple[int, ...]  # for each of the plan's features, the slot of its array


class _DecodePlan(NamedTuple):
    """How to build a sample, for any description that has the same outline."""

    read_plan: ReadPlan
    features: tuple[int | None, ...]  # None for no value, and the number of each that is read
    steps: list[_Step]
    # An edit at one time must not change another. So an array that repeats is copied into a further
    # slot, unless it is a mesh, which is too large for that and becomes read-only.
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
    arrays = loader.load(plan.read_plan)
    for slot in plan.frozen:
        arrays[slot].flags.writeable = False
    arrays += [
        a.copy("K") if a.flags.writeable else a for a in map(arrays.__getitem__, plan.copied)
    ]
    data = {}
    for time, skeleton, slots in plan.steps:
        values = dict(zip(plan.features, map(arrays.__getitem__, slots), strict=True))
        (data[time],) = _build_nodes([skeleton], values)
    sample = Sample(data, description["run"])
    if "key" in description:
        headers = {m["name"]: header_of(m) for m in description["members"] if "dtype" in m}
        sample.keyed = Keyed(description["key"], headers)
    return sample


def _build_nodes(skeletons: list[Node], values: dict[int | None, Any]) -> list[Node]:
    return [
        [name, values[number], _build_nodes(below, values) if below else [], label]
        for name, number, below, label in skeletons
    ]


@lru_cache(CACHE_SIZE)
def _plan(request: _Request) -> _DecodePlan:
    paths, features = request.paths, request.features
    steps = range(len(request.times)) if request.steps is None else request.steps
    read_plan = ReadPlan()
    # For each feature that is read, its slot at each step.
    columns: dict[int | None, list[int]] = {None: [0] * len(steps)}
    # The features that are not read, but are above some that are.
    ancestors, ancestor_paths = set(), _ancestor_paths(paths or ())
    for number, feature in enumerate(features):
        if paths is None or feature["path"] in paths or _is_inline(feature):
            at = feature["at"]
            indices: Iterable[int] = range(len(feature["arrays"]))
            if request.steps is not None:
                at = [at[step] for step in steps]
                indices = sorted({index for index in at if index is not None})
            columns[number] = list(map(read_plan.add(feature, indices).__getitem__, at))
        elif feature["path"] in ancestor_paths:
            ancestors.add(number)

    copied: list[int] = []
    frozen: list[int] = []
    for key, column in columns.items() if len(steps) > 1 else ():
        if key is not None and features[key]["kind"] == "mesh":
            frozen += [slot for slot, uses in Counter(column).items() if slot and uses > 1]
            continue
        used = set()
        for step, slot in enumerate(column):
            if slot and slot in used:
                column[step] = len(read_plan.inline) + len(copied)
                copied.append(slot)
            used.add(slot)

    skeletons = request.trees
    if paths is not None:
        skeletons = [
            _pruned([name, value, below, label], columns, ancestors) or [name, None, [], label]
            for name, value, below, label in skeletons
        ]
    planned = [
        _Step(parse_time(request.times[step]), skeletons[request.tree_at[step]], slots)
        for step, slots in zip(steps, zip(*columns.values(), strict=True), strict=True)
    ]
    return _DecodePlan(read_plan, tuple(columns), planned, copied, frozen)


def _ancestor_paths(paths: Iterable[str]) -> set[str]:
    """Return the path of every node above `paths`. The root's is empty."""
    split_paths = (path.split("/") for path in paths)
    return {"", *("/".join(names[:depth]) for names in split_paths for depth in range(len(names)))}


def _pruned(node: Node, read: Container[int | None], ancestors: set[int]) -> Node | None:
    """Return the skeleton with only the features that are read, and the nodes above them."""
    name, number, below, label = node
    kept = [each for other in below if (each := _pruned(other, read, ancestors))]
    if number in read:
        return [name, number, kept, label]
    return [name, None, kept, label] if kept and number in ancestors else None


def decode_extras(description: Description, fetch: Fetch, verify: bool) -> StoredExtras:
    """Fetch the sample's extras. They stay encoded until they are asked for."""
    encoded = {}
    for number, member in enumerate(description["members"]):
        if "dtype" not in member:
            encoded[member["name"]] = content = fetch(number, 0, member_size(member)).tobytes()
            if verify:
                check_member(member, BytesIO(content))
    return StoredExtras(encoded)


def _is_inline(feature: FeatureInfo) -> bool:
    return feature["kind"] == "structure" and all("hex" in info for info in feature["arrays"])
