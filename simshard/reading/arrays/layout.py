"""`Layout`: which array each feature has at each step, and which zone it lies on."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from simshard.codec.arrays import ReadPlan
from simshard.codec.checksums import checksum
from simshard.codec.description import Description, FeatureInfo, parse_time
from simshard.model.errors import SampleError
from simshard.model.feature_names import is_global
from simshard.model.meshes.zone_view import CELLS, POINTS, ZoneView
from simshard.model.tree import Node, children
from simshard.model.wording import printable

# Gives what is to stand for a feature's array, from that array's index.
Value = Callable[[FeatureInfo, int], Any]

_MESH_PARTS = ("ZoneType_t", "GridCoordinates_t", "Elements_t")
# The beginnings of the names of little-endian numbers.
_PLAIN_DTYPES = {order + kind for order in "<|" for kind in "biufc"}


class Place(NamedTuple):
    """All the points, or all the cells, of a zone."""

    zone: str
    location: str

    def __str__(self) -> str:
        return f"the {'cells' if self.location == CELLS else 'points'} of {self.zone}"


class Series(NamedTuple):
    """A feature whose arrays are alike, and lie in one member just as they are to be returned."""

    member: int
    dtype: np.dtype[Any]
    dtype_name: str
    shape: tuple[int, ...]
    nbytes: int  # of one array


class Track(NamedTuple):
    """One feature through time."""

    info: FeatureInfo
    # For each step, the index of the array that applies there, or None if none does.
    indices: list[int | None]
    series: Series | None


class Layout:
    """What a sample's description says, other than its run and its checksums.

    Similar samples share one, so each thing is worked out once for all of them.
    """

    def __init__(self, description: Description) -> None:
        self.features = description["features"]
        self.times = np.array(list(map(parse_time, description["times"])), float)
        self._trees, self._tree_at = description["trees"], description["tree_at"]
        self._infos = {printable(f["path"]): f for f in reversed(self.features) if f["arrays"]}
        self._tracks: dict[tuple[str, bool], Track] = {}
        self._mesh_keys: dict[tuple[str, int], str] = {}
        self._views: dict[tuple[str, int], ZoneView | None] = {}

    def track(self, path: str, is_timed: bool = True) -> Track | None:
        """Return a feature's track, or None if the sample has no value for it.

        A value that is there from the first step and never changes applies at all times, and a
        mesh applies until the next one. A parameter or a mesh that has no time axis may be stored
        at any step.
        """
        if (track := self._tracks.get((path, is_timed))) or not (info := self._infos.get(path)):
            return track
        indices = info["at"]
        is_timeless = not is_timed and (is_global(path) or info["kind"] == "mesh")
        if len(info["arrays"]) == 1 and (is_timeless or indices[0] is not None):
            indices = [0] * len(indices)
        elif info["kind"] == "mesh":
            indices = _held(indices)
        track = self._tracks[path, is_timed] = Track(info, indices, _series_of(info))
        return track

    def is_field(self, path: str) -> bool:
        """Return whether a feature is a field, and no part of the mesh."""
        return self._infos[path]["kind"] == "field"

    def shape_of(self, path: str) -> tuple[int, ...]:
        """Return the shape of a feature's first array. A single number has one axis."""
        return tuple(self._infos[path]["arrays"][0]["shape"]) or (1,)

    def place_of(self, path: str) -> Place | None:
        """Return where a field or coordinate lies, or None if that is not all of a zone."""
        if not (holder := self.holders.get(path.rpartition("/")[0])):
            return None
        place, node = holder
        step = self._infos[path]["at"].index(0)
        zone, stand_in = self.zone(place.zone, step), np.broadcast_to(False, self.shape_of(path))
        return place if zone and zone.rows(stand_in, node, place.location) is not None else None

    @cached_property
    def holders(self) -> dict[str, tuple[Place, Node]]:
        """The nodes that hold coordinates or the fields of a whole zone, with their places."""
        found: dict[str, tuple[Place, Node]] = {}
        for tree in dict.fromkeys(self._tree_at):
            views = (self.zone(path, self._tree_at.index(tree)) for path in self._skeletons[tree])
            for zone in filter(None, views):
                path, on_points = printable(zone.path), children(zone.node, "GridCoordinates_t")
                for location in (POINTS, CELLS):
                    for node in zone.solutions(location) + on_points * (location == POINTS):
                        found[f"{path}/{printable(node[0])}"] = Place(path, location), node
        return found

    @cached_property
    def _skeletons(self) -> list[dict[str, Node]]:
        """For each distinct tree, the skeletons of its zones by path."""
        return [
            {
                printable(f"{base[0]}/{zone[0]}"): zone
                for base in children(tree, "CGNSBase_t")
                for zone in children(base, "Zone_t")
            }
            for tree in self._trees
        ]

    def _appearances(self, zone: str, step: int) -> Iterator[tuple[Node, int]]:
        """Yield a zone's skeleton with each step that has it: from `step` back, then onwards."""
        for each in chain(range(step, -1, -1), range(step + 1, len(self._tree_at))):
            if skeleton := self._skeletons[self._tree_at[each]].get(zone):
                yield skeleton, each

    def zone(self, path: str, step: int) -> ZoneView | None:
        """Return a zone with its sizes and descriptors, and without its large arrays."""
        if (path, step) not in self._views:
            view = None
            if found := next(self._appearances(path, step), None):
                # A zone that does not give its size only has features that lie nowhere.
                with suppress(SampleError):
                    view = ZoneView(path.partition("/")[0], self._node(*found, _inline_value))
            self._views[path, step] = view
        return self._views[path, step]

    def sizes_of(self, path: str) -> list[ZoneView]:
        """Return a zone once for each size that it has in time."""
        skeletons = filter(None, (each.get(path) for each in self._skeletons))
        headers = [self.features[number]["at"] for _, number, *_ in skeletons if number is not None]
        steps = {at.index(index) for at in headers for index in set(at) if index is not None}
        return [zone for step in steps if (zone := self.zone(path, step))]

    def mesh_steps(self, zone: str, steps: list[int]) -> list[int]:
        """Return, for each of the steps, the first of them at which a zone has the same mesh."""
        firsts: dict[str, int] = {}
        for step in steps:
            if (zone, step) not in self._mesh_keys:
                self._mesh_keys[zone, step] = checksum(
                    repr(self.mesh(zone, step, _index_itself)).encode()
                )
        return [firsts.setdefault(self._mesh_keys[zone, step], step) for step in steps]

    def mesh(self, zone: str, step: int, value: Value) -> Node:
        """Return a zone's node with only the mesh that applies at a step, and its boundaries.

        `value` gives what is to stand for one of a feature's arrays.
        """
        node = self._zone_with(zone, step, _MESH_PARTS, value)
        boundaries, at = self._latest(zone, step, "ZoneBC_t")
        # Those of another step hold only for the same cells.
        cells = (self._zone_with(zone, each, ["Elements_t"], _index_itself) for each in (step, at))
        if at == step or next(cells) == next(cells):
            node[2] += [self._node(skeleton, at, value) for skeleton in boundaries]
        return node

    def _zone_with(self, zone: str, step: int, labels: Iterable[str], value: Value) -> Node:
        (name, number, _, label), own_step = next(self._appearances(zone, step))
        node = self._node([name, number, [], label], own_step, value)
        for skeletons, at in (self._latest(zone, step, each) for each in labels):
            node[2] += [self._node(skeleton, at, value) for skeleton in skeletons]
        return node

    def _latest(self, zone: str, step: int, label: str) -> tuple[list[Node], int]:
        """Return a zone's children of one type, from the nearest step that has any, and that."""
        if any(zone in each and children(each[zone], label) for each in self._skeletons):
            for skeleton, at in self._appearances(zone, step):
                if found := children(skeleton, label):
                    return found, at
        return [], step

    def _node(self, skeleton: Node, step: int, value: Value) -> Node:
        name, number, below, label = skeleton
        own = None
        if number is not None and (feature := self.features[number])["kind"] != "field":
            index = feature["at"][step]
            index = _held(feature["at"])[step] if index is None else index
            own = None if index is None else value(feature, index)
        return [name, own, [self._node(each, step, value) for each in below], label]


def _held(indices: list[int | None]) -> list[int | None]:
    """Return the indices with each gap filled by the one before it."""
    last = None
    return [last := last if index is None else index for index in indices]


def _index_itself(feature: FeatureInfo, index: int) -> int:
    return index


def _inline_value(feature: FeatureInfo, index: int) -> Any:
    plan = ReadPlan()
    slot = plan.add(feature, [index])[index]
    return plan.inline[slot]


def _series_of(feature: FeatureInfo) -> Series | None:
    first = feature["arrays"][0]
    if "member" not in first or "fortran" in first or first["dtype"][:2] not in _PLAIN_DTYPES:
        return None
    if any(info != first | {"block": block} for block, info in enumerate(feature["arrays"])):
        return None
    dtype, shape = np.dtype(first["dtype"]), tuple(first["shape"]) or (1,)
    nbytes = math.prod(shape) * dtype.itemsize
    return Series(first["member"], dtype, first["dtype"], shape, nbytes) if min(shape) > 0 else None
