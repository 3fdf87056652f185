"""Reads a Tecplot ASCII file, with a step for each time, and a solution file with its grid file.

VTK's reader is not used. Without a word, it drops shared variables, misplaces the values of a zone
with passive or cell-centred ones, and misreads `3*7` and `1D2`.
"""

from collections import Counter
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from simshard.model.errors import MissingFileError, SampleError
from simshard.model.meshes.mesh import Fields, Mesh
from simshard.model.meshes.zones import tree_of
from simshard.model.tree import Array, Node, as_characters
from simshard.model.wording import counted, listed
from simshard.sources.formats.damage import reporting_misfits
from simshard.sources.formats.lazy_sample import TIMESTAMP, LazySample
from simshard.sources.formats.references import record_link
from simshard.sources.formats.tecplot.coordinates import coordinates_among, names_a_coordinate
from simshard.sources.formats.tecplot.files import file_type, grid_files, grids_beside
from simshard.sources.formats.tecplot.records import first_width, records_of
from simshard.sources.formats.tecplot.times import steps_of
from simshard.sources.formats.tecplot.zone import Zone
from simshard.sources.formats.text_numbers import float_or_none

_UNREAD = ("TEXT", "GEOMETRY", "CUSTOMLABELS", "VARAUXDATA")


def read_tecplot(path: Path, notes: list[str]) -> LazySample:
    """Find a file's zones and times, and the grid file if it is a solution file."""
    grid = None
    for grid_path in grid_files(path):
        record_link(grid_path)
        grid = _TecplotFile(grid_path, notes)
    file = _TecplotFile(path, notes, grid)
    steps = steps_of(file.zones, file.title, file.coincide, notes)
    file.forget()
    trees = steps or {0.0: file.zones}
    last = max(trees)
    return LazySample(
        {time: partial(file.tree, zones, time == last) for time, zones in trees.items()},
        timed=bool(steps),
        constants=(grid.constants if grid else {}) | file.constants,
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


def _without_grid(path: Path) -> MissingFileError:
    if grids := grids_beside(path):
        return MissingFileError(
            f"{path.name} is a Tecplot solution file, and its name does not show which of the grid "
            f"files {listed((grid.name for grid in grids), 4)} is its own. Put each grid in a "
            "folder with its solutions"
        )
    return MissingFileError(
        f"{path.name} is a Tecplot solution file, and no file with FILETYPE=GRID is beside it. "
        "Copy or link its grid file there"
    )


class _TecplotFile:
    """The zones of a file, which may take their values and their cells from earlier ones."""

    def __init__(self, path: Path, notes: list[str], grid: "_TecplotFile | None" = None) -> None:
        records = records_of(path)
        names = next((record.words() for record in records if record.keyword == "VARIABLES"), [])
        headers = [record for record in records if record.keyword == "ZONE"]
        if headers and not names:  # Tecplot calls them so
            names = [f"V{n + 1}" for n in range(first_width(path, headers[0]))]
        if not (names and headers):
            raise SampleError(f"{path.name} has no ZONE or numbers")
        if any(record.keyword == "VARIABLES" and record.words() != names for record in records):
            raise SampleError(f"{path.name} lists other VARIABLES for its later zones")
        if not grid and not names_a_coordinate(names) and file_type(path) == "SOLUTION":
            raise _without_grid(path)
        if unread := [key for key in _UNREAD if any(record.keyword == key for record in records)]:
            notes.append(f"Not carried from Tecplot: its {listed(unread)}.")
        self.title = next((" ".join(r.words()) for r in records if r.keyword == "TITLE"), "")
        shared = [r.settings(auxiliary=True) for r in records if r.keyword == "DATASETAUXDATA"]
        self.constants = _as_values({name: text for own in shared for name, text in own.items()})
        self.zones: list[Zone] = []
        for header in headers:
            self.zones.append(Zone(path, header, self.zones, len(names), has_cells=not grid))
        if any(zone.has_neighbours for zone in self.zones):
            notes.append("Not carried from Tecplot: which faces are neighbours.")
        self._grid = grid
        # A solution on a moving mesh has points of its own.
        has_points = not grid or names_a_coordinate(names)
        seen = Counter[str](grid._fields if grid else ())
        self._names: list[str] = []
        for name in names:
            seen[name] += 1
            self._names.append(name if seen[name] == 1 else f"{name}~{seen[name]}")
        dimension = max(zone.dimension for zone in self.zones)
        self._axes = coordinates_among(self._names, dimension, path.name) if has_points else {}
        self._fields: list[str] = [
            n for i, n in enumerate(self._names) if i not in self._axes.values()
        ]
        # A step's zones, and those that they share with, are read once for that step.
        self._data = lru_cache(4)(lambda index: self.zones[index].read(self._axes.values()))

    def forget(self) -> None:
        """Free the numbers that were read, since a series keeps all its files."""
        self._data.cache_clear()
        if self._grid:
            self._grid.forget()

    def coincide(self, one: Zone, other: Zone) -> bool:
        """Return whether two zones of one size have the same points."""
        if self._grid:
            return (other.index - one.index) % len(self._grid.zones) == 0
        if one.is_empty or other.is_empty:
            return False
        first, second = self._values(one)[0], self._values(other)[0]
        return all(np.array_equal(first.get(n, ()), second.get(n, ())) for n in self._axes.values())

    def tree(self, zones: list[Zone], is_last: bool, time: float) -> Node:
        """Return the tree of the zones of one time."""
        meshes = []
        values: Fields = {}
        for number, zone in enumerate(zones, 1):
            if zone.is_empty and not all(other.is_empty for other in zones):
                continue  # such as a rank that has no part of a slice
            meshes.append(mesh := self._mesh(zone, zones))
            if len(zones) > 1:
                mesh.name = self._name(zone, zones, number)
            own = _as_values(zone.record.settings(auxiliary=True))
            values |= {f"{mesh.name}_{n}" if len(zones) > 1 else n: v for n, v in own.items()}
        if is_last:
            self.forget()
        with reporting_misfits(self.zones[0].path.name):
            return tree_of(meshes, values, time)

    def _name(self, zone: Zone, step: list[Zone], number: int) -> str:
        """Return a zone's name, which must not change with time as its title often does."""
        if self._grid and (name := self._grid_zone(zone, step).name):
            return name
        if zone.time is not None and zone.strand:
            strand = [other for other in self.zones if other.strand == zone.strand]
            place = [other for other in step if other.strand == zone.strand].index(zone)
            zone = strand[place] if strand[place].time == strand[0].time else zone
        elif zone.time is not None and sum(other.name == zone.name for other in self.zones) == 1:
            is_transient = len({other.time for other in self.zones} - {None}) > 1
            return f"Zone_{number}" if is_transient or not zone.name else zone.name
        return zone.name or f"Zone_{number}"

    def _grid_zone(self, zone: Zone, step: list[Zone]) -> Zone:
        """Return the zone of the grid file that has the same place as a solution's."""
        assert self._grid
        zones = self._grid.zones
        if len(zones) not in (len(self.zones), len(step)):
            raise SampleError(
                f"{zone.path.name} has {counted(len(step), 'zone')} at a time, and its grid file "
                f"{zones[0].path.name} has {len(zones):,}"
            )
        is_whole = len(zones) == len(self.zones)
        own = zones[zone.index if is_whole else sum(other.index < zone.index for other in step)]
        if not all(a == b or not (a and b) for a, b in zip(zone.size, own.size, strict=False)):
            raise zone.error(f"has another size than zone {own.index + 1} of {own.path.name}")
        return own

    def _values(self, zone: Zone) -> tuple[dict[int, Array], set[int]]:
        """Return a zone's values by variable, shared ones too, and which are on its cells."""
        values, on_cells = {}, set()
        for variable in range(len(self._names)):
            owner = zone
            while variable in owner.shared:
                owner = self.zones[owner.shared[variable]]
            if variable in (own := self._data(owner.index).values):
                values[variable] = own[variable]
                on_cells |= {variable} & owner.on_cells
        return values, on_cells

    def _mesh(self, zone: Zone, step: list[Zone]) -> Mesh:
        values, on_cells = self._values(zone)
        if self._grid:
            mesh = self._grid._mesh(self._grid_zone(zone, step), [])
            if self._axes:
                mesh.points = self._points(zone, values, on_cells)
        else:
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
        if len({len(column) for column in columns.values()}) > 1:
            raise zone.error("shares coordinates with a zone of another size")
        zeros = np.zeros_like(next(iter(columns.values())), np.float32)
        return np.array([columns.get(axis, zeros) for axis in "xyz"]).T
