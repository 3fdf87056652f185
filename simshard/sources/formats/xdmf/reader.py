"""Reads XDMF 2 and 3, with their data in HDF5, in binary files or in the XML itself."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate
from operator import mul
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import Cells
from simshard.model.meshes.mesh import Fields, Mesh, Region
from simshard.model.meshes.sizes import SizeError, check_bare_grid, check_rows
from simshard.model.meshes.zones import tree_of
from simshard.model.tree import Array, Node
from simshard.sources.formats.damage import reporting_misfits
from simshard.sources.formats.lazy_sample import TIMESTAMP, LazySample, NameNote, by_time
from simshard.sources.formats.xdmf.document import NotCarriedError, XdmfDocument, setting, sizes_of
from simshard.sources.formats.xdmf.mesh import cells_of, grid_shape, kind_of, points_of

_MAX_DEPTH = 32
_INFORMATION = "Information"
# The components that each type of attribute may have, in two dimensions and in three.
_WIDTHS = {"scalar": [1], "vector": [2, 3], "tensor6": [3, 6], "tensor": [4, 9]}


def read_xdmf(path: Path, notes: list[str]) -> LazySample:
    """Find an XDMF file's grids, and return a step for each of their times."""
    reader = _GridReader(XdmfDocument(path), notes)
    grids = defaultdict(list)
    for domain in reader.document.below(reader.document.root, "Domain"):
        reader.parents[domain] = reader.document.root
        for time, grid in reader.grids(domain, None, 0):
            grids[time].append(grid)
    if not grids:
        raise SampleError(f"{path.name} holds no grid")
    # A grid without a time is there at every one.
    steady = grids.pop(None, [])
    steps = {time: steady + own for time, own in grids.items() if time is not None} or {0.0: steady}

    def tree(own: list[Element], time: float) -> Node:
        with reporting_misfits(path.name):
            return reader.tree(own, time)

    return LazySample({t: partial(tree, steps[t]) for t in sorted(steps)}, timed=bool(grids))


class _Attribute(NamedTuple):
    """One field as it is stored, with its `AttributeType` if that is stated."""

    name: str
    centre: str
    array: Array
    kind: str

    def rows(self, count: int) -> Array:
        """Return a row for each of `count` places if it has those, and otherwise its own rows."""
        array = self.array
        if array.size == count:
            return array.ravel()
        if not count or array.size % count:
            return array if self.kind in _WIDTHS.keys() - {"scalar"} else array.ravel()
        width, shape = array.size // count, np.squeeze(array).shape
        if count in accumulate(shape, mul, initial=1):
            return array.reshape(count, width)
        if shape[0] == width:
            raise SizeError(
                f'"{self.name}" has the shape {list(shape)}, whose {width} components come first. '
                "XDMF has them last, so transpose the values, or reverse the Dimensions if those "
                "are in Fortran's order"
            )
        return array.reshape(count, width) if width in _WIDTHS.get(self.kind, [width]) else array


class _GridReader:
    """Finds a document's grids, and reads those of one time into a tree."""

    def __init__(self, document: XdmfDocument, notes: list[str]) -> None:
        self.document, self._notes = document, notes
        self.parents: dict[Element, Element] = {}
        self._information_cache: dict[Element, list[str]] = {}
        # Those of the step before, which later steps often include.
        self._known: dict[tuple[Element, Element], tuple[Array, Cells]] = {}

    def grids(
        self, parent: Element, time: float | None, depth: int
    ) -> Iterator[tuple[float | None, Element]]:
        """Yield the uniform grids below `parent`, each after its time."""
        if depth > _MAX_DEPTH:
            raise SampleError("its grids include each other")
        inner = self.document.below(parent, "Grid")
        timed = [(next(iter(self._times(grid)), time), grid) for grid in inner]
        if setting(parent, "CollectionType") == "temporal":
            timed = list(self._in_time(parent, inner).items())
        for own, grid in timed:
            self.parents.setdefault(grid, parent)
            kind = setting(grid, "GridType", default="uniform")
            if kind == "subset":
                self._notes.append(NameNote(f'The subset "{grid.get("Name", "")}" is not carried.'))
            elif kind == "uniform" and not self.document.below(grid, "Grid"):
                yield own, grid
            else:
                yield from self.grids(grid, own, depth + 1)

    def _in_time(self, collection: Element, grids: list[Element]) -> dict[float, Element]:
        times = self._times(collection)
        if len(times) < len(grids):
            firsts = ([grid, *self.document.below(grid, "Grid")[:1]] for grid in grids)
            own = ([time for grid in pair for time in self._times(grid)] for pair in firsts)
            times = [found[0] if found else index for index, found in enumerate(own)]
        return by_time(times[: len(grids)], grids, self._notes)

    def _times(self, grid: Element) -> list[float]:
        for clock in self.document.below(grid, "Time"):
            if value := setting(clock, "Value"):
                return [float(value.split()[0])]
            values = self.document.array(clock).ravel().tolist()
            if setting(clock, "TimeType", "Type") == "hyperslab" and len(values) == 3:
                count = min(int(values[2]), len(self.document.below(grid, "Grid")))
                return [values[0] + values[1] * step for step in range(count)]
            return [float(value) for value in values]
        return []

    def tree(self, grids: list[Element], time: float) -> Node:
        """Read the grids of one time, and merge those that share a mesh."""
        meshes: list[Mesh] = []
        values: Fields = {}
        before, self._known = self._known, {}
        for grid in grids:
            attributes = self._checked_attributes(grid)
            mesh = self._mesh(grid, before)
            self._add_fields(grid, attributes, mesh, values)
            mesh.remarks[_INFORMATION] = "\n".join(self._about(grid))
            # Some writers give each field a grid of its own, over the same mesh.
            if twin := next((other for other in meshes if _can_merge(other, mesh)), None):
                twin.point_fields |= mesh.point_fields
                twin.cell_fields |= mesh.cell_fields
                twin.regions += mesh.regions
                lines = (
                    line for m in (twin, mesh) for line in m.remarks[_INFORMATION].splitlines()
                )
                twin.remarks[_INFORMATION] = "\n".join(dict.fromkeys(lines))
            else:
                meshes.append(mesh)
        if len(meshes) == 1:
            meshes[0].name = "Zone"
        return tree_of(meshes, values, time)

    def _about(self, grid: Element) -> list[str]:
        """Return the `Information` of the grid's ancestors, of the grid, and of its parts."""
        lines, holder = self._information(grid, "", 0), grid
        while holder in self.parents:
            holder = self.parents[holder]
            if holder not in self._information_cache:
                self._information_cache[holder] = self._information(holder, "", 0)
            lines = self._information_cache[holder] + lines
        for tag in ("Topology", "Geometry", "Attribute", "Set"):
            for part in self.document.below(grid, tag):
                lines += self._information(part, f"{part.get('Name') or tag}/", 0)
        return lines

    def _information(self, parent: Element, prefix: str, depth: int) -> list[str]:
        if depth > _MAX_DEPTH:
            raise SampleError("its Information includes itself")
        lines = []
        for item in self.document.below(parent, _INFORMATION):
            name = prefix + (item.get("Name") or _INFORMATION)
            text = " ".join(f"{item.get('Value', '')} {item.text or ''}".split())
            if TIMESTAMP.search(text):
                self._notes.append(
                    NameNote(f'The Information "{name}" is not carried: it has a timestamp.')
                )
            elif text:
                lines.append(f"{name}: {text}")
            if self.document.below(item, "DataItem"):
                self._notes.append(
                    NameNote(f'The arrays of the Information "{name}" are not carried.')
                )
            lines += self._information(item, f"{name}/", depth + 1)
        return lines

    def _mesh(
        self, grid: Element, before: dict[tuple[Element, Element], tuple[Array, Cells]]
    ) -> Mesh:
        name = grid.get("Name") or "Grid"
        geometry, topology = (self.document.below(grid, tag) for tag in ("Geometry", "Topology"))
        if not (geometry and topology):
            raise SampleError(f'its grid "{name}" lacks a geometry or a topology')
        key = geometry[0], topology[0]
        if key in before:
            self._known[key] = before[key]
        elif key not in self._known:
            points = np.asfortranarray(points_of(self.document, *key))
            self._known[key] = points, cells_of(self.document, key[1], points, self._notes)
        return Mesh(*self._known[key], name=name)

    def _checked_attributes(self, grid: Element) -> Iterable[_Attribute]:
        """Return a grid's attributes. A structured one's are checked before its points are made."""
        attributes = self._attributes(grid)
        topologies = self.document.below(grid, "Topology")
        if not (topologies and (shape := grid_shape(topologies[0]))):
            return attributes
        cells = math.prod(max(size - 1, 1) for size in shape)
        places = {"node": (math.prod(shape), "points"), "cell": (cells, "cells")}
        for attribute in (checked := list(attributes)):
            if attribute.centre in places:
                count, unit = places[attribute.centre]
                check_rows({attribute.name: attribute.rows(count)}, count, unit)
        geometries = self.document.below(grid, "Geometry")
        is_implicit = any(kind_of(own).startswith(("origin_", "vx")) for own in geometries)
        if is_implicit and not any(attribute.centre in places for attribute in checked):
            check_bare_grid(math.prod(shape))
        return checked

    def _add_fields(
        self, grid: Element, attributes: Iterable[_Attribute], mesh: Mesh, values: Fields
    ) -> None:
        for attribute in attributes:
            name, centre, array, _ = attribute
            if centre == "node":
                mesh.point_fields[name] = attribute.rows(len(mesh.points))
            elif centre == "cell":
                mesh.cell_fields[name] = attribute.rows(mesh.cells.count)
            elif centre in ("grid", "other"):
                same = name not in values or np.array_equal(values[name].ravel(), array.ravel())
                values[name if same else f"{mesh.name}_{name}"] = np.atleast_1d(array)
            else:
                self._notes.append(NameNote(f'"{name}" is not carried: it lies on each {centre}.'))
        for item in self.document.below(grid, "Set"):
            name, kind = item.get("Name") or "Set", setting(item, "SetType", "Type", default="node")
            if kind not in ("node", "cell"):
                self._notes.append(NameNote(f'The {kind} set "{name}" is not carried.'))
                continue
            members = self.document.array(item).ravel().astype(np.int64)
            fields = {own.name: own.rows(len(members)) for own in self._attributes(item)}
            boundary = "BCGeneral" if kind == "node" else None
            mesh.regions.append(Region(name, members, kind == "node", boundary, fields))

    def _attributes(self, parent: Element) -> Iterator[_Attribute]:
        seen: Counter[tuple[str, str]] = Counter()
        for item in self.document.below(parent, "Attribute"):
            name, centre = item.get("Name") or "Attribute", setting(item, "Center", default="node")
            seen[name, centre] += 1
            if (repeat := seen[name, centre]) > 1:
                self._notes.append(
                    NameNote(f'It has "{name}" again, which is called "{name}~{repeat}".')
                )
                name += f"~{repeat}"
            try:
                if setting(item, "ItemType") == "finiteelementfunction":
                    raise NotCarriedError("it is a checkpoint of degrees of freedom")
                array = self.document.array(item)
                sizes = sizes_of(self.document.below(item, "DataItem")[0])
                kind = setting(item, "AttributeType", "Type")
                is_scalar = kind in ("", "scalar")
                if is_scalar and sizes and array.ndim == 1 and array.size != math.prod(sizes):
                    raise SampleError(f'"{name}" has {array.size:,} values for the shape {sizes}')
                yield _Attribute(name, centre, array, kind)
            except NotCarriedError as error:
                self._notes.append(NameNote(f'"{name}" is not carried: {error}.'))


def _can_merge(one: Mesh, other: Mesh) -> bool:
    if one.point_fields.keys() & other.point_fields or one.cell_fields.keys() & other.cell_fields:
        return False
    if one.cells is other.cells:
        return True
    arrays = [[mesh.points, *(b.values for b in mesh.cells.blocks)] for mesh in (one, other)]
    return len(arrays[0]) == len(arrays[1]) and all(map(np.array_equal, *arrays))
