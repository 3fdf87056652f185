"""Reads one zone of a Tecplot ASCII file: its values, and its cells."""

import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simshard.model.errors import AmbiguousError, Choice, SampleError
from simshard.model.meshes.cells import POLYGONS, POLYHEDRA, CellBlock, Cells
from simshard.model.meshes.shapes import grid_cells, narrowed, right_handed
from simshard.model.tree import Array, nodes_per_element
from simshard.sources.formats.declared import declared_series
from simshard.sources.formats.tecplot.faces import polygons_of, polyhedra_of
from simshard.sources.formats.tecplot.packing import (
    evident_packing,
    line_widths,
    neighbours,
    starts_lines,
)
from simshard.sources.formats.tecplot.records import TecplotRecord, last_width, numbers_in, text_of
from simshard.sources.formats.text_numbers import check_last_number, float_or_none, from_fortran

_ELEMENTS = {
    "LINESEG": "BAR_2",
    "TRIANGLE": "TRI_3",
    "QUADRILATERAL": "QUAD_4",
    "TETRAHEDRON": "TETRA_4",
    "BRICK": "HEXA_8",
    "POLYGON": POLYGONS,
    "POLYHEDRON": POLYHEDRA,
}
_DIMENSIONS = {"BAR_2": 1, "TRI_3": 2, "QUAD_4": 2, POLYGONS: 2}
# Without `ET`, by the points in a line of the connectivity. Four are a quadrilateral.
_BY_WIDTH = {2: "BAR_2", 3: "TRI_3", 8: "HEXA_8"}
_DTYPES = {
    "SINGLE": "f4",
    "DOUBLE": "f8",
    "LONGINT": "i4",
    "SHORTINT": "i2",
    "BYTE": "u1",
    "BIT": "u1",
}
# Which faces touch which, also in other zones. Those numbers follow a zone's cells.
_NEIGHBOURS = ("FACENEIGHBORCONNECTIONS", "NUMCONNECTEDBOUNDARYFACES")
# Eight significant digits, or an exponent of 38 or more.
_BEYOND_SINGLE = re.compile(
    rb"[1-9](?:\.?[0-9]){7}|[-+eEdD]0?(?:3[89]|[4-9][0-9]|[1-9][0-9]{2})\b(?!\.)"
)


class ZoneData(NamedTuple):
    """The numbers that a zone has itself, and does not share with another."""

    values: dict[int, Array]  # by the variable's index
    connectivity: Array


class Zone:
    """A zone's header. Variables and zones are counted from 0."""

    def __init__(
        self,
        path: Path,
        record: TecplotRecord,
        earlier: list["Zone"],
        num_variables: int,
        has_cells: bool = True,
    ) -> None:
        """Read the header of the zone after `earlier`. In a solution file it has no cells."""
        self.path, self.record, self.index = path, record, (index := len(earlier))
        self._has_cells = has_cells
        self._settings = settings = {key: v.upper() for key, v in record.settings().items()}
        self.name = record.settings().get("T", "")
        self.time = None
        if time := settings.get("SOLUTIONTIME"):
            self.time = float_or_none(from_fortran(time.encode()).decode())
            if self.time is None:
                raise self.error(f"has SOLUTIONTIME={time}, which is no number")
        # Tecplot itself writes -2 for a strand that it is to assign.
        is_assigned = not settings.get("STRANDID", "-").startswith("-")
        self.strand = self._number("STRANDID") if is_assigned else None
        if self._number("NV"):
            raise self.error("has NV, which is not read")
        self.has_neighbours = any(map(self._number, _NEIGHBOURS))
        self.is_empty = not record.data and "0" in map(settings.get, ("N", "NODES", "I"))
        stated = re.search("POINT|BLOCK", settings.get("DATAPACKING") or settings.get("F", ""))
        self._packing = stated[0].lower() if stated else None
        self._declared_packing = declared_series().packing
        self.on_cells = _cell_centred(settings.get("VARLOCATION", ""), num_variables)
        # By variable, the zone that has its values. `D` is the older spelling.
        shares = re.findall(r"\[([^]]*)\](?:\s*=\s*(\d+))?", settings.get("VARSHARELIST", ""))
        shares.append((settings.get("D", ""), ""))
        self.shared = {
            n: int(zone or index) - 1 for own, zone in shares for n in _indices(own, num_variables)
        }
        owner = index if "FECONNECT" in settings.get("D", "") else index + 1
        self.cells_from = (self._number("CONNECTIVITYSHAREZONE") or owner) - 1
        if (
            not all(0 <= zone < index for zone in self.shared.values())
            or not 0 <= self.cells_from <= index
        ):
            raise self.error("shares with a zone that does not come before it")
        passive = _indices(settings.get("PASSIVEVARLIST", ""), num_variables)
        self._own = [n for n in range(num_variables) if n not in passive and n not in self.shared]
        types = re.findall(r"(?:(\d{1,4})\*)?([A-Z]+)", settings.get("DT", ""))
        if unknown := {name for _, name in types} - _DTYPES.keys():
            raise self.error(f"has the DT {min(unknown)}, which is no type of Tecplot's")
        self._dtypes = [_DTYPES[name] for count, name in types for _ in range(int(count or 1))]
        self._element = self._element_type(earlier)
        # Its points and cells, or its points along each axis. A size that is not stated is 0.
        self.size = (
            (self._number("N", "NODES", "I"), self._number("E", "ELEMENTS", "J"))
            if self._element
            else (self._number("I"), self._number("J") or 1, self._number("K") or 1)
        )

    @property
    def dimension(self) -> int:
        """How many dimensions its cells have, and at least one."""
        if self._element:
            return _DIMENSIONS.get(self._element, 3)
        return max(sum(size != 1 for size in self.size), 1)

    def error(self, problem: str) -> SampleError:
        """Return an error that names the zone and its file."""
        return SampleError(f"zone {self.index + 1} of {self.path.name} {problem}")

    def _number(self, *keys: str) -> int:
        for key in filter(self._settings.__contains__, keys):
            text = self._settings[key]
            count = float_or_none(text)
            if count is None or not (count.is_integer() and 0 <= count < 1e15):
                raise self.error(f"has {key}={text[:30]}, which is no count")
            return int(count)
        return 0

    def _element_type(self, earlier: list["Zone"]) -> str | None:
        """Return the type of its cells, or None if it is ordered."""
        settings = self._settings
        in_format = "" if self._packing else settings.get("F", "").partition("FE")[2]
        if kind := (settings.get("ZONETYPE") or settings.get("ET", in_format)).removeprefix("FE"):
            found = [own for name, own in _ELEMENTS.items() if kind.startswith(name[: len(kind)])]
            if len(found) != 1 and kind != "ORDERED":
                raise self.error(f"is of the type FE{kind}, which is not read")
            return next(iter(found), None)
        if not (settings.get("F", "").startswith("FE") or self._number("E", "ELEMENTS")):
            return None
        if self.cells_from != self.index:
            return earlier[self.cells_from]._element
        lines = 2 if self._number("E", "ELEMENTS", "J") > 1 else 1  # since the last may be cut
        element = _BY_WIDTH.get(last_width(self.path, self.record, lines), "QUAD_4")
        # Some versions go on with the type of the zone before.
        if (
            self._has_cells
            and element == "QUAD_4"
            and earlier
            and earlier[-1]._element == "TETRA_4"
        ):
            raise self.error("may have quadrilaterals or tetrahedra. Give it an ET")
        return element if self._has_cells else "BAR_2"

    def _counts(self, found: int) -> tuple[int, int]:
        """Count its points and cells. Without `I` or `E`, the numbers `found` tell."""
        if self._element:
            points, cells = self.size[:2]
            if not self.size[1] and (width := self._connectivity_size(1)) and not self.on_cells:
                cells = max(found - points * len(self._own), 0) // width
            return points, cells
        sizes = self._shape(found // max(len(self._own), 1))
        return math.prod(sizes), math.prod(max(size - 1, 1) for size in sizes)

    def _shape(self, points: int) -> list[int]:
        first, *others = self.size
        return [first or points // math.prod(others), *others]

    def read(self, coordinates: Collection[int]) -> ZoneData:
        """Read the numbers that follow the header. `coordinates` are the variables of its axes."""
        text = text_of(self.path, self.record)
        at_most = sum(self._counts(0)) * (len(self._own) + 8) + self._connectivity_size(0)
        is_bounded = all(self.size) and not self.has_neighbours
        try:
            numbers = numbers_in(text, at_most if is_bounded else math.inf, self.path)
        except SampleError:
            raise
        except ValueError as error:
            raise self.error(f"has a word that is no number: {str(error)[:100]}") from error
        points, cells = self._counts(numbers.size)
        if not points and (numbers.size or self._own):
            raise self.error("has no points" if numbers.size == 0 else "does not count its points")
        sizes = [cells if n in self.on_cells else points for n in self._own]
        expected = sum(sizes) + self._connectivity_size(cells)
        if numbers.size != expected and not (self.has_neighbours and numbers.size > expected):
            raise self.error(f"has {numbers.size:,} numbers, and should have {expected:,}")
        values, connectivity = np.split(numbers[:expected], [sum(sizes)])
        with np.errstate(invalid="ignore"):
            indices = connectivity.astype(np.int64)
        if (indices != connectivity).any():
            raise self.error("has fractions where its cells should name their points")
        # An index is whole if another digit would put it out of range.
        if text[-1:].strip() and not (indices.size and indices[-1] * 10 > max(points, cells)):
            check_last_number(self.path)
        if self._packing_of(text, values, indices, coordinates) == "point":
            columns = list(values.reshape(points, len(sizes)).T)
        else:
            columns = np.split(values, np.cumsum(sizes)[:-1]) if sizes else []
        # Tecplot's default is single precision, which would round what has more digits.
        default = (
            "f8"
            if len(self._dtypes) <= max(self._own, default=0) and _BEYOND_SINGLE.search(text)
            else "f4"
        )
        dtypes = dict(enumerate(self._dtypes))
        own = {
            n: self._cast(c, dtypes.get(n, default))
            for n, c in zip(self._own, columns, strict=True)
        }
        return ZoneData(own, narrowed(indices))

    def _cast(self, column: Array, dtype: str) -> Array:
        with np.errstate(all="ignore"):
            cast = column.astype(dtype)
        is_lost = np.isinf(cast) & np.isfinite(column) if cast.dtype.kind == "f" else cast != column
        if is_lost.any():
            raise self.error(f"has the value {column[is_lost][0]:g}, which its DT cannot hold")
        return cast

    def _connectivity_size(self, cells: int) -> int:
        if not (self._element and self._has_cells) or self.cells_from != self.index:
            return 0
        if self._element == POLYHEDRA:
            return 3 * self._number("FACES") + self._number("TOTALNUMFACENODES")
        if self._element == POLYGONS:
            return 4 * self._number("FACES")
        return cells * (nodes_per_element(self._element) or 0)

    def _packing_of(
        self, text: bytes, values: Array, indices: Array, coordinates: Collection[int]
    ) -> str:
        """Return "point" or "block": as it is stated, as it must be, or as it is declared."""
        count, on_cells = len(self._own), self.on_cells & set(self._own)
        if self._packing == "point" and on_cells:
            raise self.error("is packed by point, which cell-centred values cannot be")
        if self._packing or on_cells or self._element in (POLYGONS, POLYHEDRA) or count < 2:
            return self._packing or "block"
        rows, widths = values.reshape(-1, count), line_widths(text, values.size)
        if not self.size[0] or len(rows) < 2:  # blocks cannot do without their size
            is_wrapped = len(set(widths)) > 1 and starts_lines(widths, count)
            if (
                self.size[0]
                or self._declared_packing == "point"
                or is_wrapped
                or set(widths) <= {count}
            ):
                return "point"
            raise self.error(
                f"has lines that do not hold one number for each of its {count} variables. If a "
                "point takes several lines, set tecplot_packing: point"
            )
        cells = indices.reshape(-1, self._connectivity_size(1)) if indices.size else None
        pairs = neighbours([len(rows)] if self._element else self.size, cells)
        axes = [column for column, n in enumerate(self._own) if n in coordinates]
        if packing := self._declared_packing or evident_packing(widths, rows, pairs, axes):
            return packing
        raise AmbiguousError(
            f"{self.error('has no DATAPACKING')}, and its values do not show how they are ordered.",
            [
                Choice("all variables of one point, then the next", {"tecplot_packing": "point"}),
                Choice("one variable at all points, then the next", {"tecplot_packing": "block"}),
            ],
        )

    def cells(self, connectivity: Array, points: Array) -> Cells:
        """Return its cells, given its own connectivity or the one that it shares."""
        shape = self.size[:1] if self._element else self._shape(len(points))
        if math.prod(shape) != len(points):
            raise self.error("shares its points or cells with a zone of another size")
        if not self._element:
            return grid_cells(shape, points)
        if self._element in (POLYGONS, POLYHEDRA):
            cells_of = polygons_of if self._element == POLYGONS else polyhedra_of
            if (cells := cells_of(connectivity, self._number("FACES"), self.size[1])) is None:
                raise self.error("has faces that do not fit its points and cells")
            return cells
        nodes = connectivity.reshape(-1, nodes_per_element(self._element) or 1) - 1
        block = CellBlock(self._element, np.arange(len(nodes)), nodes)
        return Cells([right_handed(block, points)])


def _cell_centred(locations: str, count: int) -> set[int]:
    """Return the variables that `VARLOCATION` puts on the cells, by number or else by position."""
    if "=" not in locations:
        return {n for n, place in enumerate(re.findall(r"\w+", locations)) if place != "NODAL"}
    named = re.findall(r"([-0-9,\s]+)\]?\s*=\s*CELL", locations)
    return {n for spans in named for n in _indices(spans, count)}


def _indices(text: str, count: int) -> set[int]:
    """Return the indices, from 0 and below `count`, that a list such as `1-3,5` names from 1."""
    spans = re.findall(r"(\d+)(?:\s*-\s*(\d+))?", text)
    return {
        n for first, last in spans for n in range(int(first) - 1, min(int(last or first), count))
    }
