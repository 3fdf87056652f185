"""Reads the grids of `.vti`, `.vtr` and `.vts` files, whose pieces each fill a box of indices."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.lazy_array import LazyArray
from simshard.model.meshes.cells import Cells
from simshard.model.meshes.mesh import Mesh
from simshard.model.meshes.pieces import GHOSTS
from simshard.model.meshes.shapes import grid_cells, grid_points, image_points
from simshard.model.meshes.sizes import check_bare_grid
from simshard.model.tree import Array
from simshard.sources.formats.vtk.xml_file import XmlFile
from simshard.sources.formats.vtk.xml_pieces import XmlPiece, add_fields


def grid_mesh(whole: XmlFile, files: Sequence[XmlFile], notes: list[str]) -> Mesh:
    """Return the grid that the pieces in `files` make up. `whole` lists them, or is the one."""
    tags = [(file, tag) for file in files for tag in file.dataset.findall("Piece")]
    pieces = [piece for file, tag in tags if (piece := _piece(file, tag)).counts["point"]]
    if not pieces:
        return Mesh(np.empty((0, 3), np.float32), Cells([]))
    extents = np.array([_extent(piece.tag, "Extent") for piece in pieces])
    extent = np.column_stack([extents[..., 0].min(axis=0), extents[..., 1].max(axis=0)])
    # One rank's file may give the extent of all ranks, and is then read as its own box.
    if whole not in files and not np.array_equal(extent, _extent(whole.dataset, "WholeExtent")):
        raise SampleError(f"the pieces of {whole.path.name} do not fill its WholeExtent")
    if sum(piece.counts["point"] for piece in pieces) < math.prod(_sizes(extent, "point")):
        raise _gap(whole.path.name)
    _check_claims(pieces)
    grid = _JoinedGrid(whole.path.name, extent, pieces, extents)
    points = grid.points(whole.dataset)
    mesh = Mesh(points, grid_cells(_sizes(extent, "point"), points))
    add_fields(mesh, pieces, grid.join, notes)
    return mesh


def _gap(name: str) -> SampleError:
    return SampleError(f"the pieces of {name} leave a gap in its extent")


def _extent(tag: Element, key: str) -> Array:
    """Return the first and the last index along each axis, as rows."""
    return np.array(tag.attrib[key].split(), np.int64).reshape(3, 2)


def _sizes(extent: Array, location: str) -> list[int]:
    """Return the points or cells along each axis. An axis of one point counts as one cell."""
    points = [max(int(last) - int(first) + 1, 0) for first, last in extent]
    return points if location == "point" else [n - 1 if n > 1 else n for n in points]


def _piece(file: XmlFile, tag: Element) -> XmlPiece:
    extent = _extent(tag, "Extent")
    counts = {location: math.prod(_sizes(extent, location)) for location in ("point", "cell")}
    return XmlPiece(file, tag, counts)


def _check_claims(pieces: list[XmlPiece]) -> None:
    """Measure the pieces' extents, which cost their files nothing, by their arrays."""
    bare = 0
    for piece in pieces:
        claims = [
            (array, piece.counts["cell" if holder == "CellData" else "point"])
            for holder in ("Points", "PointData", "CellData")
            for array in piece.arrays(holder, []).values()
        ]
        for array, count in claims:
            array.check_claim(count)
        bare += 0 if claims else piece.counts["point"]
    check_bare_grid(bare)


class _JoinedGrid:
    """Puts the values of pieces into the box that they fill together."""

    def __init__(self, name: str, extent: Array, pieces: list[XmlPiece], extents: Array) -> None:
        self._name, self._extent, self._pieces, self._extents = name, extent, pieces, extents

    def points(self, dataset: Element) -> Array:
        if dataset.tag.endswith("ImageData"):
            origin, spacing, direction = (
                np.array(dataset.get(key, default).split(), np.float64)
                for key, default in (
                    ("Origin", "0 0 0"),
                    ("Spacing", "1 1 1"),
                    ("Direction", "1 0 0 0 1 0 0 0 1"),
                )
            )
            return image_points(self._extent, origin, spacing, direction.reshape(3, 3))
        read = XmlPiece.points if dataset.tag.endswith("StructuredGrid") else _rectilinear_points
        return np.asarray(self.join("point", list(map(read, self._pieces))))

    def join(self, location: str, parts: list[Any]) -> Any:
        if len(parts) == 1:
            return parts[0]
        shape = (math.prod(_sizes(self._extent, location)), *parts[0].shape[1:])
        dtype = np.result_type(*(part.dtype for part in parts))
        return LazyArray(shape, dtype, partial(self._filled, location, parts, dtype))

    def _filled(self, location: str, parts: list[Any], dtype: np.dtype[Any]) -> Array:
        """Return the values in the whole box. Where pieces overlap, a ghost's value gives way."""
        sizes, inner = _sizes(self._extent, location)[::-1], parts[0].shape[1:]
        values, is_set = np.empty((*sizes, *inner), dtype), np.zeros(sizes, bool)
        for piece, extent, part in zip(self._pieces, self._extents, parts, strict=True):
            own = _sizes(extent, location)[::-1]
            starts = (extent - self._extent)[::-1, 0]
            box = tuple(slice(start, start + size) for start, size in zip(starts, own, strict=True))
            wins = np.ones(own, bool)
            if ghosts := piece.arrays(f"{location.title()}Data", []).get(GHOSTS):
                wins = ~is_set[box] | (ghosts.numbers(wins.size).reshape(own) & 1 == 0)
            values[box][wins] = np.reshape(np.asarray(part), (*own, *inner))[wins]
            is_set[box] = True
        if not is_set.all():
            raise _gap(self._name)
        return values.reshape(-1, *inner)


def _rectilinear_points(piece: XmlPiece) -> Array:
    axes = list(piece.arrays("Coordinates", []).values())
    if len(axes) != 3:
        raise SampleError(f"{piece.file.path.name} lacks the coordinates of its three axes")
    sizes = _sizes(_extent(piece.tag, "Extent"), "point")
    return grid_points([axis.numbers(size) for axis, size in zip(axes, sizes, strict=True)])
