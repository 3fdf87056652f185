"""Reads STL surfaces, in ASCII or binary."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import CellBlock, Cells
from simshard.model.meshes.mesh import Mesh, Region
from simshard.model.meshes.zones import tree_of
from simshard.model.tree import Array
from simshard.sources.formats.damage import check_not_truncated
from simshard.sources.formats.lazy_sample import LazySample

_HEADER = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_STARTS_AS_TEXT = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*solid[^\0]*")
_SOLID = re.compile(rb"(?i)(?:\xef\xbb\xbf)?\s*solid[ \t]*([^\r\n]*)")
_END = re.compile(rb"(?i)end ?solid[^\r\n]*\s*")
_VERTEX = re.compile(rb"(?i)vertex\s+(\S+\s+\S+\s+\S+)")


def read_stl(path: Path, notes: list[str]) -> LazySample:
    """Read a surface of triangles. Equal corners become one point, and named solids regions."""
    data = path.read_bytes()
    count = int.from_bytes(data[_HEADER - 4 : _HEADER], "little")
    end = _HEADER + count * _FACET.itemsize
    # A binary file may start with "solid" too.
    if end != len(data) and _STARTS_AS_TEXT.fullmatch(data[:1024]):
        corners, regions = _from_text(data, path)
    else:
        check_not_truncated(path, len(data), end)
        if len(data) - end >= _FACET.itemsize:
            raise SampleError(f"{path.name} holds more than the {count:,} triangles that it counts")
        corners, regions = np.frombuffer(data, _FACET, count, _HEADER)["corners"].reshape(-1, 3), []
    if not len(corners):
        raise SampleError(f"{path.name} holds no triangles")
    points, triangles = _merged(corners)
    cells = Cells([CellBlock("TRI_3", np.arange(len(triangles)), triangles)])
    mesh = Mesh(points, cells, regions=regions)
    return LazySample({0.0: partial(tree_of, [mesh], {})}, timed=False)


def _from_text(data: bytes, path: Path) -> tuple[Array, list[Region]]:
    """Return the corners of all triangles, and a region for each solid if there are several."""
    blocks, position, first = [], 0, 0
    members: dict[str, list[Array]] = {}
    while position < len(data):
        start = _SOLID.match(data, position)
        if not start or not (end := _END.search(data, start.end())):
            raise SampleError(f'{path.name} is cut short or damaged: it lacks an "endsolid"')
        body = data[start.end() : end.start()]
        corners = np.array(b" ".join(_VERTEX.findall(body)).split(), np.float64).reshape(-1, 3)
        if len(corners) != 3 * body.lower().count(b"endfacet"):
            raise SampleError(f"{path.name} has a facet that does not have three corners")
        if count := len(corners) // 3:
            name = start[1].strip().decode(errors="replace") or "solid"
            members.setdefault(name, []).append(first + np.arange(count))
        blocks.append(corners)
        position, first = end.end(), first + count
    regions = [Region(name, np.concatenate(own)) for name, own in members.items()]
    return np.concatenate(blocks), regions if len(regions) > 1 else []


def _merged(corners: Array) -> tuple[Array, Array]:
    """Return the distinct points in the order of the file, and each triangle's three."""
    _, first, inverse = np.unique(corners, axis=0, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return corners[first[order]], np.argsort(order).astype(np.int32)[inverse].reshape(-1, 3)
