"""The zones of a stored sample: where each feature lies, and what follows from a mesh."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from simshard.codec.arrays import inline_array
from simshard.codec.checksums import checksum
from simshard.codec.filling import StepSkeleton, filled_skeletons
from simshard.codec.outline import MESH_TYPES, ArraySpec, Feature, Outline, once_per_outline
from simshard.model.errors import SampleError
from simshard.model.meshes.shells import LOWER_LOCATIONS, is_structure
from simshard.model.meshes.zone_view import CELLS, POINTS, ZoneView
from simshard.model.tree import Array, Node, child, children, is_bookkeeping, text_of
from simshard.model.wording import printable
from simshard.reading.arrays.cache import MemoryCache
from simshard.store.stored_sample import StoredSample

_MESH_PARTS = ("ZoneType_t", *MESH_TYPES)
_CACHE_BYTES = 256 << 20
_NOUNS = {POINTS: "points", CELLS: "cells", "FaceCenter": "shells", "EdgeCenter": "beams"}


class Place(NamedTuple):
    """All the points or all the cells of a zone, or all the shells or beams beside its cells."""

    zone: str
    location: str

    def __str__(self) -> str:
        return f"the {_NOUNS[self.location]} of {self.zone}"


def place_of(outline: Outline, feature: Feature) -> Place | None:
    """Return where a field or coordinate lies, or None if that is not all of a zone."""
    path = printable("/".join(feature.names[:2]))
    zone = zone_at(outline, path, feature.at.index(0)) if len(feature.names) == 4 else None
    if not zone or not (holder := child(zone.node, feature.names[2])):
        return None
    location = text_of(holder, "GridLocation")
    if location in LOWER_LOCATIONS and holder[0] == f"{location}Fields" and is_structure(zone):
        return Place(path, location)
    stand_in = np.broadcast_to(False, feature.specs[0].shape or (1,))
    for location in (POINTS, CELLS):
        holders = zone.solutions(location)
        if location == POINTS:
            holders += children(zone.node, "GridCoordinates_t")
        if any(node is holder for node in holders):
            return None if zone.rows(stand_in, holder, location) is None else Place(path, location)
    return None


def zone_at(outline: Outline, path: str, step: int) -> ZoneView | None:
    """Return a zone with its sizes and descriptors, and without its large arrays."""
    return _zone_view(outline, path, first_alike(outline)[step])


def versions_of_zone(outline: Outline, path: str) -> list[ZoneView]:
    """Return a zone as it is at each step at which it may have changed."""
    return [zone for step in set(first_alike(outline)) if (zone := zone_at(outline, path, step))]


@once_per_outline
def first_alike(outline: Outline) -> list[int]:
    """Return, for each step, the first one that differs from it only in its time and fields."""
    steps = range(len(outline.times))
    columns = [
        outline.indices(feature, steps)
        for feature in outline.features
        if feature.kind != "field" and not is_bookkeeping(feature.path)
    ]
    firsts: dict[Hashable, int] = {}
    keys = zip(outline.tree_at, *columns, strict=True)
    return [firsts.setdefault(key, step) for step, key in enumerate(keys)]


class MeshCache:
    """Keeps what was worked out from a mesh, for all samples that have the same one."""

    def __init__(self) -> None:
        self._results = MemoryCache[Array](_CACHE_BYTES)

    def get(
        self,
        sample: StoredSample,
        zone: str,
        step: int | None,
        work: Callable[..., Array],
        *arguments: Hashable,
        moves: bool,
    ) -> Array:
        """Return `work(view, *arguments)` for a zone at a step. The result is read-only.

        `moves` says whether it depends on where the points are.
        """
        step = None if step is None else first_alike(sample.outline)[step]
        if not (node := _zone_specs(sample.outline, zone, step)):
            raise SampleError(f'zone "{zone}" has no mesh at one of the times that are read')
        mesh = [*node[:2], [part for part in node[2] if part[3] in _MESH_PARTS], node[3]]

        def identity(name: str, spec: ArraySpec) -> Any:
            return (not moves and name.startswith("Coordinate")) or sample.checksum_of(spec)

        def make() -> tuple[Array, int]:
            loaded = _with_values(mesh, lambda _, spec: sample.arrays([spec])[0])
            result = work(ZoneView(zone.partition("/")[0], loaded), *arguments)
            result.flags.writeable = False
            return result, result.nbytes + 1024

        key = checksum(repr(_with_values(mesh, identity)).encode())
        return self._results.get((key, work, arguments), make)


@once_per_outline
def _zone_view(outline: Outline, path: str, step: int) -> ZoneView | None:
    def small_value(_: str, spec: ArraySpec) -> Array | None:
        return None if spec.inline is None else inline_array(spec)

    if node := _zone_specs(outline, path, step):
        # A zone that does not give its size only has features that lie nowhere.
        with suppress(SampleError):
            return ZoneView(path.partition("/")[0], _with_values(node, small_value))
    return None


@once_per_outline
def _zone_specs(outline: Outline, path: str, step: int | None) -> Node | None:
    """Return a zone at a step. If it has no mesh there, take the nearest step that has."""
    coordinate = outline.find(f"{path}/GridCoordinates/CoordinateX")
    if coordinate and step is not None and outline.indices(coordinate, [step]) == [None]:
        stored = [number for number, index in enumerate(coordinate.at) if index is not None]
        step = max((number for number in stored if number < step), default=stored[0])
    return _zones_at(outline, step).get(path)


@once_per_outline
def _zones_at(outline: Outline, step: int | None) -> dict[str, Node]:
    """Return a step's zones by path, with an `ArraySpec` for each value that is no field."""
    (skeleton,) = filled_skeletons(outline, [step])
    return {
        printable(f"{base[0]}/{zone[0]}"): _with_specs(zone, outline, step, skeleton)
        for base in children(skeleton.tree, "CGNSBase_t")
        for zone in children(base, "Zone_t")
    }


def _with_specs(node: Node, outline: Outline, step: int | None, skeleton: StepSkeleton) -> Node:
    name, number, below, label = node
    spec = None
    if number is not None and (feature := outline.features[number]).kind != "field":
        index = skeleton.borrowed.get(number, None if step is None else feature.at[step])
        spec = None if index is None else feature.specs[index]
    return [name, spec, [_with_specs(other, outline, step, skeleton) for other in below], label]


def _with_values(node: Node, value: Callable[[str, ArraySpec], Any]) -> Node:
    """Return a copy of a node, with `value(name, spec)` in the place of each spec."""
    name, spec, below, label = node
    own = None if spec is None else value(name, spec)
    return [name, own, [_with_values(other, value) for other in below], label]
