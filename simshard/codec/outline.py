"""`Outline`, which says which array each feature has at each step, and what is a parameter."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, NamedTuple, TypeVar, cast

from simshard.codec.skeletons import NodeNames
from simshard.model.manifest import Kind
from simshard.model.naming import INSTANT
from simshard.model.times import matching_steps
from simshard.model.tree import GLOBAL
from simshard.model.wording import printable

# Step numbers. None stands for a time that the sample does not have, as in a join.
Steps = Sequence[int | None]
Function = TypeVar("Function", bound=Callable[..., Any])

# The types of a zone's children that are its mesh: its points, its cells and its boundaries.
MESH_TYPES = ("GridCoordinates_t", "Elements_t", "ZoneBC_t")


class ArraySpec(NamedTuple):
    """One array as it was given, and where its bytes are."""

    dtype: str  # as text, since numpy calls some different dtypes equal
    shape: tuple[int, ...]
    fortran: bool
    inline: bytes | None  # its bytes, if they lie in the description and not in a member
    # Only an encoded array that is not inline has these.
    member: int = -1
    block: int = -1


class Feature(NamedTuple):
    """One node of the tree, through all time steps."""

    names: NodeNames
    kind: Kind
    at: tuple[int | None, ...]  # for each step, the index of the array that it stores, or None
    specs: tuple[ArraySpec, ...]

    @property
    def path(self) -> str:
        return "/".join(self.names)

    @property
    def is_mesh(self) -> bool:
        """Whether it is an array of a mesh, or a node of a boundary, which may have no array."""
        return self.kind == "mesh" or (self.kind == "structure" and self.names[2:3] == ("ZoneBC",))

    @property
    def is_steady(self) -> bool:
        """Whether it has one array, from the first step."""
        return len(self.specs) == 1 and self.at[0] is not None and not self.is_instant

    @property
    def is_parameter(self) -> bool:
        """Whether it is a value in `Global` that does not change in time."""
        is_global = self.kind == "field" and self.names[:-1] == (GLOBAL,)
        return len(self.specs) == 1 and is_global and not self.is_instant

    @property
    def is_instant(self) -> bool:
        """Whether it is a table's column, which holds only at its own steps, even if constant."""
        is_named = self.names[0] == GLOBAL and self.names[-1].startswith(INSTANT)
        return is_named and any(index is not None for index in self.at[1:])


@dataclass(frozen=True, eq=False)
class Outline:
    """All of a sample but its run and the bytes of its members.

    Similar samples share one object, so what follows from it is worked out once for all of them.
    """

    times: tuple[str, ...]  # as text, since `datasets` rounds JSON's numbers to ten digits
    trees: Sequence[Any]  # the distinct skeletons
    tree_at: tuple[int, ...]  # for each step, the index of its skeleton
    features: tuple[Feature, ...]
    remembered: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def time_values(self) -> list[float]:
        """The times, each as the integer or float that it was."""
        return [int(text) if text.lstrip("-").isdecimal() else float(text) for text in self.times]

    def find(self, path: str) -> Feature | None:
        """Return the feature at a path, or None if the sample never has a value there."""
        return self._by_path.get(path)

    def steps_at(self, times: Sequence[float], among: Sequence[float] = ()) -> list[int | None]:
        """Return the step at each of another sample's times, or None where there is none.

        `among` are all of that sample's times, whose steps limit what counts as rounding.
        """
        steps = list(map(self._step_by_time.get, times))
        if None not in steps:
            return steps
        return matching_steps(self.time_values, times, among=among)

    def indices(self, feature: Feature, steps: Steps, timeless: bool = False) -> list[int | None]:
        """Return, for each step, the index of the feature's array that holds there, or None.

        A feature that has one array, from the first step, holds at every time. A mesh holds until
        the next one. With `timeless` the value is wanted without a time, so a parameter or a mesh
        that has one array gives that, whichever step stores it.
        """
        is_steady, held = feature.is_steady, self._held_meshes.get(feature.names)
        if is_steady and not held:
            return [0] * len(steps)
        if timeless and len(feature.specs) == 1 and (feature.is_parameter or feature.is_mesh):
            return [0] * len(steps)
        at, at_other_times = held or feature.at, 0 if is_steady else None
        if isinstance(steps, range) and steps.step > 0:
            return list(at[steps.start : steps.stop : steps.step])
        return [at_other_times if step is None else at[step] for step in steps]

    def is_regular(self, feature: Feature) -> bool:
        """Return whether a feature's arrays are alike, and are one member's blocks in order."""
        first = feature.specs[0]
        if first.inline is not None or len(feature.specs) == 1:
            return first.block == 0
        if (key := ("regular", first.member)) not in self.remembered:
            blocks = range(len(feature.specs))
            self.remembered[key] = feature.specs == tuple([(*first[:5], n) for n in blocks])
        return bool(self.remembered[key])

    @cached_property
    def _by_path(self) -> dict[str, Feature]:
        # Of siblings that have one name, the first counts.
        features = reversed(self.features)
        return {printable(feature.path): feature for feature in features if feature.specs}

    @cached_property
    def _step_by_time(self) -> dict[float, int]:
        return {time: step for step, time in enumerate(self.time_values)}

    @cached_property
    def _held_meshes(self) -> dict[NodeNames, list[int | None]]:
        """The index at each step, for those parts of a mesh that some steps do not store."""
        gapped = [feature for feature in self.features if None in feature.at and feature.is_mesh]
        cells = {zone: self._cells_at(zone) for zone in {feature.names[:2] for feature in gapped}}
        held = {feature.names: _held(feature, cells[feature.names[:2]]) for feature in gapped}
        zones = self._passing_zones() if held else {}
        for names, indices in held.items():
            if zone := zones.get(names[:2]):
                pairs = zip(indices, zone.at, strict=True)
                held[names] = [None if own is None else index for index, own in pairs]
        return held

    def _passing_zones(self) -> dict[NodeNames, Feature]:
        """Return the zones that are gone at a step which lacks them, as a spray of drops may be.

        Their mesh changes or starts late, and they have no field that holds at every time.
        """
        names = {f.names[:2] for f in self.features if f.kind == "mesh" and not f.is_steady}
        names -= {f.names[:2] for f in self.features if f.kind == "field" and f.is_steady}
        return {feature.names: feature for feature in self.features if feature.names in names}

    def _cells_at(self, zone: NodeNames) -> list[Hashable]:
        """Return a key for each step, which is equal where a zone has the same cells.

        Those of a structured zone follow from the shape of its points, and no others outlast that.
        """
        parts = [feature for feature in self.features if feature.names[:2] == zone]
        sections = [part.at for part in parts if part.names[-1] == "ElementConnectivity"]
        points = next((part for part in parts if part.names[-1].startswith("Coordinate")), None)
        keys: list[Hashable] = []
        cells = shape = None
        for step in range(len(self.times)):
            if set(own := tuple([at[step] for at in sections])) - {None}:
                cells = own
            if points and (index := points.at[step]) is not None:
                shape = points.specs[index].shape
            keys.append((cells, shape))
        return keys


def _held(feature: Feature, cells: list[Hashable]) -> list[int | None]:
    """Fill each gap with the array before it. Sections and boundaries end when the cells change."""
    is_coordinate = feature.names[-1].startswith("Coordinate")
    indices: list[int | None] = []
    latest = latest_cells = None
    for index, own_cells in zip(feature.at, cells, strict=True):
        if index is not None:
            latest, latest_cells = index, own_cells
        indices.append(latest if is_coordinate or own_cells == latest_cells else None)
    return indices


def once_per_outline(function: Function) -> Function:
    """Cache a function of an outline and of hashable arguments, as long as the outline lives."""

    @wraps(function)
    def cached(outline: Outline, *arguments: Hashable) -> Any:
        key = function.__qualname__, arguments
        if key not in outline.remembered:
            outline.remembered[key] = function(outline, *arguments)
        return outline.remembered[key]

    return cast(Function, cached)
