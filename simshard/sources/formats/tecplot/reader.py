"""Reads a Tecplot ASCII file, with a step for each `SOLUTIONTIME`.

VTK's reader is not used. Without a word, it drops shared variables, misplaces the values of a zone
with passive or cell-centred ones, and misreads `3*7` and `1D2`.
"""

import re
from collections import Counter, defaultdict
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from simshard.model.declared_axes import declared_axes
from simshard.model.errors import AmbiguousError, SampleError
from simshard.model.meshes.axis_choices import declaring_choice
from simshard.model.meshes.mesh import Fields, Mesh
from simshard.model.meshes.zones import tree_of
from simshard.model.schema import POINT
from simshard.model.tree import Array, Node, as_characters
from simshard.model.wording import listed
from simshard.sources.formats.lazy_sample import TIMESTAMP, LazySample
from simshard.sources.formats.tecplot.records import records_of
from simshard.sources.formats.tecplot.zone import Zone
from simshard.sources.formats.text_numbers import check_last_number, float_or_none

# As in `X`, `CoordinateX`, `x-coordinate`, `X [m]` and `x/c`.
_COORDINATE = re.compile(r"(?i)(?:coord(?:inate)?[ _]?)?([xyz])(?:[ _-]?coord\w*|\s*[(\[].*|/\w+)?")
_UNREAD = ("TEXT", "GEOMETRY", "CUSTOMLABELS", "VARAUXDATA")


def read_tecplot(path: Path, notes: list[str]) -> LazySample:
    """Find a file's zones and times. A zone without a time is there at every one."""
    records = records_of(path)
    names = next((record.words() for record in records if record.keyword == "VARIABLES"), [])
    headers = [record for record in records if record.keyword == "ZONE"]
    if not (names and headers):
        raise SampleError(f"{path.name} has no {'ZONE' if names else 'VARIABLES'}")
    if any(record.keyword == "VARIABLES" and record.words() != names for record in records):
        raise SampleError(f"{path.name} lists other VARIABLES for its later zones")
    if unread := [key for key in _UNREAD if any(record.keyword == key for record in records)]:
        notes.append(f"Not carried from Tecplot: its {listed(unread)}.")
    check_last_number(path)
    file = _TecplotFile(
        [Zone(path, header, n, len(names)) for n, header in enumerate(headers)], names
    )
    by_time = defaultdict(list)
    has_strands = any(zone.strand for zone in file.zones)
    for zone in file.zones:
        # Among zones that change with time, strand 0 marks those that do not.
        zone.time = None if has_strands and zone.strand == 0 else zone.time
        by_time[zone.time].append(zone)
    steady = by_time.pop(None, [])
    steps = {time or 0.0: steady + zones for time, zones in by_time.items()} or {0.0: steady}
    shared = [r.settings(auxiliary=True) for r in records if r.keyword == "DATASETAUXDATA"]
    return LazySample(
        {time: partial(file.tree, steps[time]) for time in sorted(steps)},
        timed=bool(by_time),
        constants=_as_values({name: text for own in shared for name, text in own.items()}),
    )


def _as_values(texts: dict[str, str]) -> Fields:
    """Return auxiliary data as numbers or text, without what would tell equal results apart."""
    values = {}
    for name, text in texts.items():
        if (number := float_or_none(text)) is not None:
            values[name] = np.array([number])
        elif text and not TIMESTAMP.search(text):
            values[name] = as_characters(text)
    return values


def _coordinates(names: list[str]) -> dict[str, int]:
    """Return the number of the variable for each axis that has one.

    That is the variable whose declared axis it is, or else the first that is called like it. Those
    found by name must lie side by side, since `Z` may as well be a mixture fraction.
    """
    declared: dict[str, int] = {}
    named: dict[str, int] = {}
    for number, name in enumerate(names):
        if (axes := declared_axes(name, 1)) is not None:
            if axes in (("x",), ("y",), ("z",)):
                declared.setdefault(axes[0], number)
        elif found := _COORDINATE.fullmatch(name):
            named.setdefault(found[1].lower(), number)
    named = {axis: number for axis, number in named.items() if axis not in declared}
    numbers = sorted([*declared.values(), *named.values()])
    apart = {names[n]: axis for axis, n in named.items() if n - numbers[0] > numbers.index(n)}
    if apart:
        raise AmbiguousError(
            f"Its Tecplot variables are {listed(names, 12)}. By name {listed(apart)} would be a "
            f"coordinate, but it does not lie beside {names[numbers[0]]}.",
            [
                declaring_choice("a field", {name: [POINT] for name in apart}),
                declaring_choice("a coordinate", {name: [axis] for name, axis in apart.items()}),
            ],
        )
    return named | declared


class _TecplotFile:
    """The zones of a file, which may take their values and their cells from earlier ones."""

    def __init__(self, zones: list[Zone], names: list[str]) -> None:
        self.zones = zones
        seen: Counter[str] = Counter()
        self._names = []
        for name in names:
            seen[name] += 1
            self._names.append(name if seen[name] == 1 else f"{name}~{seen[name]}")
        self._axes = _coordinates(self._names)
        # A step's zones, and those that they share with, are read once for that step.
        self._data = lru_cache(4)(lambda index: zones[index].read())

    def tree(self, zones: list[Zone], time: float) -> Node:
        """Return the tree of the zones of one time."""
        meshes = []
        values: Fields = {}
        for number, zone in enumerate(zones, 1):
            meshes.append(mesh := self._mesh(zone))
            if len(zones) > 1:
                mesh.name = self._name(zone, number)
            own = _as_values(zone.record.settings(auxiliary=True))
            values |= {f"{mesh.name}_{n}" if len(zones) > 1 else n: v for n, v in own.items()}
        return tree_of(meshes, values, time)

    def _name(self, zone: Zone, number: int) -> str:
        """Return a zone's name, which must not change with time as its title often does."""
        if zone.time is not None and zone.strand:
            strand = [other for other in self.zones if other.strand == zone.strand]
            place = [other for other in strand if other.time == zone.time].index(zone)
            zone = strand[place] if strand[place].time == strand[0].time else zone
        elif zone.time is not None and sum(other.name == zone.name for other in self.zones) == 1:
            is_transient = len({other.time for other in self.zones} - {None}) > 1
            return f"Zone_{number}" if is_transient or not zone.name else zone.name
        return zone.name or f"Zone_{number}"

    def _mesh(self, zone: Zone) -> Mesh:
        values, on_cells = {}, set()
        for variable in range(len(self._names)):
            owner = zone
            while variable in owner.shared:
                owner = self.zones[owner.shared[variable]]
            if variable in (own := self._data(owner.index).values):
                values[variable] = own[variable]
                on_cells |= {variable} & owner.on_cells
        points = self._points(zone, values, on_cells)
        owner = zone
        while owner.cells_from != owner.index:
            owner = self.zones[owner.cells_from]
        mesh = Mesh(points, owner.cells(self._data(owner.index).connectivity, points))
        for variable, value in values.items():
            fields = mesh.cell_fields if variable in on_cells else mesh.point_fields
            fields[self._names[variable]] = value
        return mesh

    def _points(self, zone: Zone, values: dict[int, Array], on_cells: set[int]) -> Array:
        """Take the coordinates out of a zone's values. An axis that it lacks is zero."""
        columns = {a: values.pop(n) for a, n in self._axes.items() if n in values.keys() - on_cells}
        if not columns:
            raise zone.error(f"has no X, Y or Z on its points, but only {listed(self._names)}")
        zeros = np.zeros_like(next(iter(columns.values())), np.float32)
        return np.array([columns.get(axis, zeros) for axis in "xyz"]).T
