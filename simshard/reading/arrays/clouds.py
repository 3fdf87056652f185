"""What the argument `points` means for a split, and samples that have only some of their points."""

import operator
import secrets
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from simshard.codec.outline import Feature, Outline
from simshard.model.errors import UsageError
from simshard.model.feature_names import leaf_names, names_of
from simshard.model.meshes.shells import LOWER_LOCATIONS
from simshard.model.meshes.solver_numbers import is_numbering
from simshard.model.meshes.zone_view import CELLS, POINTS
from simshard.model.meshes.zones import grid_location
from simshard.model.sample import Sample
from simshard.model.tree import (
    SHUFFLED,
    Node,
    child,
    children,
    data_array,
    new_base,
    text_node,
)
from simshard.model.wording import did_you_mean, listed
from simshard.reading import catalog
from simshard.reading.arrays.points import READS_WHOLE, Draw
from simshard.reading.arrays.reader import ArrayReader, Item, Request
from simshard.reading.arrays.zones import Place, place_of, zone_at
from simshard.reading.selection import StepChoice, select_paths, select_steps
from simshard.reading.view import View

Points = int | Mapping[str, int]

_ADVICE = "Read them apart, or bring them to the same points with the transform point_cloud."
_AXES = ("CoordinateX", "CoordinateY", "CoordinateZ")


class PointPlan(NamedTuple):
    """How many points to take where, and the features that can be had with them."""

    counts: dict[Place, int]
    places: dict[str, Place]  # of each field and coordinate, by path
    others: list[str]  # the paths that lie in no zone, and are read whole
    notes: list[str]
    fraction_read: float  # of the arrays, going by the first sample


def checked_points(points: Any) -> Points:
    """Return the argument `points` with plain integers, or raise `UsageError`."""
    given = points if isinstance(points, Mapping) else {"": points}
    try:
        counts = {zone: operator.index(count) for zone, count in given.items()}
        is_valid = min(counts.values()) > 0 and all(isinstance(zone, str) for zone in counts)
    except (TypeError, ValueError):
        is_valid = False
    if not is_valid or any(count is True for count in given.values()):
        raise UsageError(
            f'give a positive integer of points, or one for each zone as in {{"wing": 4096}}; '
            f"got {points!r}."
        )
    return counts if isinstance(points, Mapping) else counts[""]


def zone_of(path: str, types: Mapping[str, str]) -> str | None:
    """Return the path of the zone that a feature is in, or None."""
    zone = "/".join(path.split("/")[:2])
    return zone if types.get(zone) == "Zone_t" else None


def coordinates_of(zone: str, paths: Collection[str]) -> list[str]:
    """Return those of the paths that are a zone's coordinates."""
    return [path for axis in _AXES if (path := f"{zone}/GridCoordinates/{axis}") in paths]


def plan_points(
    points: Points,
    readers: Sequence[ArrayReader],
    types: Mapping[str, str],
    paths: Collection[str],
    names: Iterable[str],
) -> PointPlan:
    """Decide which of the selected `paths` are read at which points. `names` selected them.

    A zone gives its cells if any of its cell fields is selected, and otherwise its points.
    """
    zones = [zone for zone, label in types.items() if label == "Zone_t"]
    coordinates = {path: zone for zone in zones for path in coordinates_of(zone, types)}
    in_zones = [path for path in paths if zone_of(path, types)]
    examples: dict[str, tuple[Outline, Feature]] = {}
    for reader in readers:
        examples |= reader.examples({*in_zones, *coordinates} - examples.keys())
    found = {path: place_of(*example) for path, example in examples.items()}
    coordinates = {path: zone for path, zone in coordinates.items() if found.get(path)}
    deciding = [path for path in in_zones if not is_numbering(path)] or in_zones
    selected = {place for path in deciding if (place := found.get(path))}
    counts = _counts(points, list(dict.fromkeys(coordinates.values())), selected)

    chosen = {place.zone: place for place in counts}
    fields = [path for path in in_zones if path in examples and examples[path][1].kind == "field"]
    places = {path: chosen[zone] for path, zone in coordinates.items() if zone in chosen}
    places |= {path: place for path in fields if (place := found[path]) and place in counts}
    where = listed(counts)
    for name in names:
        own = select_paths([name], types) & found.keys()
        if own and not own & places.keys():
            raise UsageError(
                f'points= takes {where}, and "{name}" has no value for each of those. {_ADVICE}'
            )
    dropped = {path: at for path in fields if (at := found[path]) and path not in places}
    lower = {own for own in dropped.values() if own.location in LOWER_LOCATIONS}
    _check_namesakes([path for path, own in dropped.items() if own not in lower], places, readers)
    results = (path for path in fields if not is_numbering(path))
    lost = sorted(set(leaf_names(results)) - set(leaf_names(places)))
    lost += [str(own) for own in sorted(lower) if Place(own.zone, CELLS) in counts]
    notes = [f"points= takes {where}, and leaves out {listed(lost)}."] if lost else []

    views = [zone_at(examples[coordinates_of(zone, examples)[0]][0], zone, 0) for zone in chosen]
    sizes = [view.num_points if view and view.points_before_subsampling else 0 for view in views]
    fraction = min(sum(counts.values()) / sum(sizes), 1) if all(sizes) else 1
    others = [path for path in paths if not zone_of(path, types)]
    return PointPlan(counts, places, others, notes, fraction)


def _counts(points: Points, meshes: list[str], selected: set[Place]) -> dict[Place, int]:
    """Return how many points to take where, given the places of the selected features."""
    if not meshes:
        raise UsageError("points= needs a mesh or a cloud, and this split has no coordinates.")
    if isinstance(points, int):
        used = [zone for zone in meshes if zone in {place.zone for place in selected}]
        by_zone = dict.fromkeys(used or meshes, points)
    else:
        by_zone = {zone: count for name, count in points.items() for zone in _zones(name, meshes)}
    return {
        Place(zone, CELLS if Place(zone, CELLS) in selected else POINTS): count
        for zone, count in by_zone.items()
    }


def _check_namesakes(
    dropped: list[str], kept: Iterable[str], readers: Sequence[ArrayReader]
) -> None:
    """Raise if a field is left out for one of the same name, which some of its samples lack."""
    by_name = {(*path.split("/")[:2], path.rpartition("/")[2]): path for path in kept}
    pairs = [
        (path, namesake)
        for path in dropped
        if (namesake := by_name.get((*path.split("/")[:2], path.rpartition("/")[2])))
    ]
    for reader in readers if pairs else ():
        for parts in zip(
            *(catalog.rows(part, ["run", "features"]) for part in reader.view.subsets), strict=True
        ):
            own = {feature["path"] for row in parts for feature in row["features"]}
            if lost := [path for path, namesake in pairs if path in own and namesake not in own]:
                name, run = leaf_names(lost)[0], parts[0]["run"]
                raise UsageError(
                    f'Some samples have "{name}" on their points, as run {run} does, and others on '
                    f"their cells. points= takes only one of those. {_ADVICE}"
                )


def _zones(name: str, zones: list[str]) -> list[str]:
    if not (found := names_of(zones).arrays(name)):
        known = [zone.rpartition("/")[2] for zone in zones]
        raise UsageError(
            f'points: there is no zone "{name}" among {listed(known)}.{did_you_mean(name, known)}'
        )
    return found


class CloudReader:
    """Reads samples for `Split.read(points=...)`, and gives each warning once."""

    def __init__(self, view: View, types: Mapping[str, str]) -> None:
        self._reader, self._types = ArrayReader(view), types
        self._warned: set[str] = set()

    def read(
        self,
        index: int,
        names: list[str],
        paths: Collection[str] | None,
        times: StepChoice | None,
        points: Any,
        seed: int | None,
    ) -> Sample:
        """Read some points of a sample. `paths` are what `names` select, or None for all."""
        if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
            raise UsageError(f"seed is an integer from 0; got {seed!r}.")
        wanted = [path for path in self._types if paths is None or path in paths]
        plan = plan_points(checked_points(points), [self._reader], self._types, wanted, names)
        count = self._reader.load(0, index, lambda stored: len(stored.outline.times))
        steps = range(count) if times is None else select_steps(times, count)
        draw = Draw(plan.counts, (secrets.randbits(64) if seed is None else int(seed), index))
        item = read_cloud(self._reader, index, steps, plan, draw)
        for note in sorted({*plan.notes, *item.notes} - self._warned):
            self._warned.add(note)
            warnings.warn(note, stacklevel=3)
        assert item.sample
        return item.sample


def read_cloud(
    reader: ArrayReader, index: int, steps: Sequence[int], plan: PointPlan, draw: Draw
) -> Item:
    """Read steps of a sample as trees, with a cloud of the drawn points for each zone."""
    sample = reader.view.read(index, plan.others, steps)
    paths = [sorted(own) for own in reader.view.paths_by_subset(plan.places)]
    item = reader.read(index, steps, Request(paths, plan.places, (), places=plan.places), draw)
    for step, (time, tree) in enumerate(sample.data.items()):
        for base in children(tree, "CGNSBase_t"):
            base[2] = [node for node in base[2] if node[3] != "Zone_t"]
        for place in item.rows:
            paths_there = [path for path, own in plan.places.items() if own == place]
            name, space = place.zone.partition("/")[0], sum(map(_is_coordinate, paths_there))
            if not (own_base := child(tree, name)):
                tree[2].append(own_base := new_base(name, space, space, time))
            own_base[2].append(_cloud(item, step, place, paths_there))
    return Item(item.run, item.times, notes=item.notes & {READS_WHOLE}, sample=sample)


def _is_coordinate(path: str) -> bool:
    return path.split("/")[2] == "GridCoordinates"


def _cloud(item: Item, step: int, place: Place, paths: list[str]) -> Node:
    """Return a zone whose points are the chosen points or cells. Its fields keep their paths."""
    rows, holders = item.rows[place], dict[str, Node]()
    for path in paths:
        if path in item.values and (value := item.values[path][step]) is not None:
            *_, holder, name = path.split("/")
            new = [holder, None, [grid_location(POINTS)], "FlowSolution_t"]
            new = [holder, None, [], "GridCoordinates_t"] if _is_coordinate(path) else new
            holders.setdefault(holder, new)[2].append(data_array(name, value.copy()))
    below = [
        text_node("ZoneType", "Unstructured", "ZoneType_t"),
        *holders.values(),
        text_node(SHUFFLED, f"{rows.num_chosen} of {rows.original_size}"),
    ]
    return [place.zone.partition("/")[2], np.array([[rows.num_chosen, 0, 0]]), below, "Zone_t"]
