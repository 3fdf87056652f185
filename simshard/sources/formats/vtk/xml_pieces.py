"""Reads what the pieces of all VTK XML files have alike: points, and arrays matched by name."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.mesh import COMPONENT_NAMES, Mesh
from simshard.model.meshes.pieces import GHOSTS
from simshard.model.tree import Array
from simshard.model.wording import listed
from simshard.sources.formats.vtk.xml_arrays import XmlArray, arrays_in
from simshard.sources.formats.vtk.xml_file import XmlFile


class XmlPiece(NamedTuple):
    """One `Piece` tag, with its numbers of points and cells."""

    file: XmlFile
    tag: Element
    counts: dict[str, int]  # by "point" and "cell"

    def arrays(self, holder: str, notes: list[str]) -> dict[str, XmlArray]:
        """Return the arrays inside one of its tags, such as `PointData`."""
        return arrays_in(self.file, self.tag.findall(holder), notes)

    def points(self) -> Array:
        """Read the coordinates in its tag `Points`."""
        found = next(iter(self.arrays("Points", []).values()), None)
        if found is None or found.components != 3:
            raise SampleError(f"{self.file.path.name} lacks an array of points of 3 components")
        return found.numbers(self.counts["point"], by_column=True)


def add_fields(
    mesh: Mesh,
    pieces: Sequence[XmlPiece],
    join: Callable[[str, list[Any]], Any],
    notes: list[str],
) -> None:
    """Give a mesh the point and cell data of its pieces.

    `join` takes "point" or "cell" and one array's values in each piece that has any of those.
    """
    for location, fields in (("point", mesh.point_fields), ("cell", mesh.cell_fields)):
        filled = [piece for piece in pieces if piece.counts[location]]
        arrays = [piece.arrays(f"{location.title()}Data", notes) for piece in filled]
        for name in dict.fromkeys(name for own in arrays for name in own):
            if name != GHOSTS:
                _check_alike(name, arrays, filled)
            parts = [
                own[name].field(count) if name in own else np.zeros(count, np.uint8)
                for own, count in zip(arrays, (p.counts[location] for p in filled), strict=True)
            ]
            fields[name] = join(location, parts)
            if name == GHOSTS:
                fields[name] = np.asarray(fields[name])
            elif names := arrays[0][name].component_names:
                mesh.field_remarks[location, name] = {COMPONENT_NAMES: names}


def _check_alike(name: str, arrays: list[dict[str, XmlArray]], pieces: list[XmlPiece]) -> None:
    files = listed(dict.fromkeys(piece.file.path.name for piece in pieces), 3)
    if any(name not in own for own in arrays):
        raise SampleError(f'only some of the pieces in {files} have "{name}"')
    if len({own[name].components for own in arrays}) > 1:
        raise SampleError(f'the pieces in {files} give "{name}" different numbers of components')
