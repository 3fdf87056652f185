"""Reads one zone of a Tecplot ASCII file: its values, and its cells."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import POLYHEDRA, CellBlock, Cells
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shapes import grid_cells, narrowed, right_handed
from simshard.model.tree import Array, nodes_per_element
from simshard.sources.formats.tecplot.records import TecplotRecord, numbers_in, text_of

_ELEMENTS = {
    "LINESEG": "BAR_2",
    "TRIANGLE": "TRI_3",
    "QUADRILATERAL": "QUAD_4",
    "TETRAHEDRON": "TETRA_4",
    "BRICK": "HEXA_8",
    "POLYHEDRON": POLYHEDRA,
}
_DTYPES = {
    "SINGLE": "f4",
    "DOUBLE": "f8",
    "LONGINT": "i4",
    "SHORTINT": "i2",
    "BYTE": "u1",
    "BIT": "u1",
}
# Each puts other numbers among a zone's values, or gives its columns another meaning.
_UNREAD = ("NV", "FACENEIGHBORCONNECTIONS", "NUMCONNECTEDBOUNDARYFACES")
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

    def __init__(self, path: Path, record: TecplotRecord, index: int, num_variables: int) -> None:
        self._path, self.record, self.index = path, record, index
        self._settings = settings = {key: v.upper() for key, v in record.settings().items()}
        self.name = record.settings().get("T", "")
        self.time = (
            float(settings["SOLUTIONTIME"].replace("D", "E"))
            if "SOLUTIONTIME" in settings
            else None
        )
        self.strand = self._number("STRANDID") if "STRANDID" in settings else None
        kind = (settings.get("ZONETYPE") or settings.get("ET", "ORDERED")).removeprefix("FE")
        self._element = _ELEMENTS.get(kind)
        for key in (key for key in _UNREAD if settings.get(key, "0") != "0"):
            raise self.error(f"has {key}, which is not read")
        if not self._element and kind != "ORDERED":
            raise self.error(f"is of the type FE{kind}, which is not read")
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
        self._dtypes = [_DTYPES[name] for count, name in types for _ in range(int(count or 1))]

    def error(self, problem: str) -> SampleError:
        """Return an error that names the zone and its file."""
        return SampleError(f"zone {self.index + 1} of {self._path.name} {problem}")

    def _number(self, *keys: str) -> int:
        return next((int(self._settings[key]) for key in keys if key in self._settings), 0)

    def _counts(self, found: int = 0) -> tuple[int, int]:
        """Count its points and its cells. Without `I`, that follows from the values `found`."""
        if self._element:
            return self._number("N", "NODES"), self._number("E", "ELEMENTS")
        sizes = [self._number(axis) or 1 for axis in "IJK"]
        sizes[0] = self._number("I") or found // max(len(self._own), 1)
        return math.prod(sizes), math.prod(max(size - 1, 1) for size in sizes)

    def read(self) -> ZoneData:
        """Read the numbers that follow the header."""
        text = text_of(self._path, self.record)
        at_most = sum(self._counts()) * (len(self._own) + 8) + 4 * self._number("TOTALNUMFACENODES")
        try:
            numbers = numbers_in(text, at_most)
        except ValueError as error:
            raise self.error(f"has a word that is no number: {str(error)[:100]}") from error
        points, cells = self._counts(numbers.size)
        sizes = [cells if n in self.on_cells else points for n in self._own]
        if numbers.size != (expected := sum(sizes) + self._connectivity_size(cells)):
            raise self.error(f"has {numbers.size:,} numbers, and should have {expected:,}")
        values, connectivity = np.split(numbers, [sum(sizes)])
        if self._is_by_point(text):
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
        return ZoneData(own, narrowed(connectivity.astype(np.int64)))

    def _cast(self, column: Array, dtype: str) -> Array:
        with np.errstate(all="ignore"):
            cast = column.astype(dtype)
        is_lost = np.isinf(cast) & np.isfinite(column) if cast.dtype.kind == "f" else cast != column
        if is_lost.any():
            raise self.error(f"has the value {column[is_lost][0]:g}, which its DT cannot hold")
        return cast

    def _connectivity_size(self, cells: int) -> int:
        if not self._element or self.cells_from != self.index:
            return 0
        if self._element == POLYHEDRA:
            return 3 * self._number("FACES") + self._number("TOTALNUMFACENODES")
        return cells * (nodes_per_element(self._element) or 0)

    def _is_by_point(self, text: bytes) -> bool:
        if packing := self._settings.get("DATAPACKING") or self._settings.get("F"):
            return packing.endswith("POINT")
        if self.on_cells or self._element == POLYHEDRA or len(self._own) < 2:
            return False
        # Tecplot's versions differ in their default, so only a line for each point tells.
        lines = [line for line in text[:100_000].splitlines()[:-1] if line.strip()]
        widths = {len(line.split()) for line in lines[: self._counts(len(text))[0]]}
        if widths - {len(self._own)}:
            raise self.error("does not say how its values are ordered. Give it a DATAPACKING")
        return True

    def cells(self, connectivity: Array, points: Array) -> Cells:
        """Return its cells, given its own connectivity or the one that it shares."""
        if not self._element:
            shape = [
                self._number("I") or len(points),
                self._number("J") or 1,
                self._number("K") or 1,
            ]
            return grid_cells(shape, points)
        count = self._counts()[1]
        if self._element != POLYHEDRA:
            block = CellBlock(self._element, np.arange(count), connectivity.reshape(count, -1) - 1)
            return Cells([right_handed(block, points)])
        # Each face's size and points, then the cells on its left, and those that it faces.
        faces = self._number("FACES")
        sizes, nodes, sides = np.split(connectivity, [faces, len(connectivity) - 2 * faces])
        signed = np.concatenate([np.arange(1, faces + 1), -np.arange(1, faces + 1)])[sides > 0]
        owners = sides[sides > 0] - 1
        if sizes.sum() != nodes.size or owners.max(initial=-1) != count - 1:
            raise self.error("has faces that do not fit its points and cells")
        rows = Ragged.of(narrowed(signed[np.argsort(owners, kind="stable")]), np.bincount(owners))
        return Cells([CellBlock(POLYHEDRA, np.arange(count), rows)], Ragged.of(nodes - 1, sizes))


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
