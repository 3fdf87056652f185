"""Reads the cells of one piece of a `.vtu` or `.vtp` file, in VTK's own types."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shapes import index_dtype, narrowed
from simshard.model.tree import Array
from simshard.sources.formats.vtk.cells import POLYHEDRON
from simshard.sources.formats.vtk.xml_arrays import XmlArray, arrays_in
from simshard.sources.formats.vtk.xml_file import XmlFile

# The tags of a `.vtp`, in the order of its cell data, with the type of their cells.
POLY_DATA = {"Verts": 2, "Lines": 4, "Polys": 7, "Strips": 6}
_LAGRANGE_HEXAHEDRON = 72
_ANY_SIZE = 2**63 - 1


class CellList(NamedTuple):
    """The cells of one tag, such as `Cells` or `Polys`."""

    types: Array
    rows: Ragged  # each cell's points
    # The polyhedra's faces, and each polyhedron's faces counted from 0.
    polyhedra: tuple[Ragged, Ragged] | None = None


def read_cells(file: XmlFile, piece: Element, tag: str, num_points: int) -> CellList:
    """Return the cells in one tag of a piece, which must have some."""
    count = int(piece.attrib[f"NumberOf{tag}"])
    arrays = _CellArrays(file, piece, tag)
    rows = arrays.rows("connectivity", "offsets", count, num_points)
    if tag in POLY_DATA:
        return CellList(np.full(count, POLY_DATA[tag], np.uint8), rows)
    types = arrays["types"].numbers(count)
    if file.version < (2, 1):
        # That version swapped the last two upright edges. Other orders keep only their corners.
        old = np.flatnonzero(types == _LAGRANGE_HEXAHEDRON)
        first = rows.offsets[old][rows.offsets[old + 1] - rows.offsets[old] == 27] + 18
        rows.values[first], rows.values[first + 1] = rows.values[first + 1], rows.values[first]
    ids = np.flatnonzero(types == POLYHEDRON)
    if not ids.size:
        return CellList(types, rows)
    if "faces" in arrays.by_name:
        ends = arrays["faceoffsets"].indices(count, _ANY_SIZE)[ids]
        stream = arrays["faces"].indices(int(ends.max()), num_points)
        return CellList(types, rows, _from_stream(stream, ends, file.path.name))
    cells = arrays.rows("polyhedron_to_faces", "polyhedron_offsets", count, _ANY_SIZE).take(ids)
    faces = arrays.rows("face_connectivity", "face_offsets", None, num_points)
    return CellList(types, rows, (faces, Ragged(narrowed(cells.values), cells.offsets)))


class _CellArrays:
    """The arrays that describe the cells of one tag."""

    def __init__(self, file: XmlFile, piece: Element, tag: str) -> None:
        self.by_name, self._tag = arrays_in(file, piece.findall(tag), []), tag
        self._file = file.path.name

    def __getitem__(self, name: str) -> XmlArray:
        if name not in self.by_name:
            raise SampleError(f'the {self._tag} of {self._file} lack the array "{name}"')
        return self.by_name[name]

    def rows(self, values: str, ends: str, count: int | None, limit: int) -> Ragged:
        """Return the rows that an array of values and one of the rows' ends make up."""
        last = self[ends].free_values() if count is None else self[ends].numbers(count)
        total = int(last[-1]) if last.size else 0
        if last.size and (last[0] < 0 or (last[1:] < last[:-1]).any()):
            raise SampleError(f'the array "{ends}" in {self._file} does not increase')
        offsets = np.zeros(last.size + 1, index_dtype(total))
        offsets[1:] = last
        del last
        return Ragged(self[values].indices(total, limit), offsets)


def _from_stream(stream: Array, ends: Array, name: str) -> tuple[Ragged, Ragged]:
    """Split a stream that has each cell's number of faces, and each face's size and points."""
    problem = SampleError(f'the arrays "faces" and "faceoffsets" in {name} do not fit together')
    starts = np.concatenate([[0], ends[:-1]])
    if (ends <= starts).any():
        raise problem
    counts = stream[starts]
    if (counts < 0).any() or (counts >= ends - starts).any():
        raise problem
    cells = Ragged.of(narrowed(np.arange(counts.sum())), counts)
    is_point = np.ones(stream.size, bool)
    is_point[starts] = False
    sizes, positions = np.empty(cells.values.size, stream.dtype), starts + 1
    # The first face of every cell, then the second, and so on.
    for face, which in _having(counts):
        at = positions[which]
        if (at >= ends[which]).any() or (stream[at] < 0).any():
            raise problem
        is_point[at] = False
        sizes[cells.offsets[which] + face] = stream[at]
        positions[which] += stream[at] + 1
    if (positions != ends).any():
        raise problem
    return Ragged.of(stream[is_point], sizes), cells


def _having(counts: Array) -> Iterator[tuple[int, Array]]:
    """Yield 0, 1, 2 and so on, each with the indices of the counts that are larger."""
    number, which = 0, np.arange(len(counts))
    while (which := which[counts[which] > number]).size:
        yield number, which
        number += 1
