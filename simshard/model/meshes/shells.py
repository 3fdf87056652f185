"""Finds the shells and beams that a zone has beside cells of a higher dimension.

A tree holds them as it holds boundary faces. So a structural solver's zone says that it is one.
"""

from functools import cached_property

import numpy as np

from simshard.model.meshes.cells import POLYHEDRA, CellBlock, joined_ids, with_ids
from simshard.model.meshes.elements import STRUCTURE
from simshard.model.meshes.faces import all_among
from simshard.model.meshes.shapes import narrowed
from simshard.model.meshes.zone_view import CELLS, POINTS, ZoneView
from simshard.model.meshes.zones import grid_location, location_of, point_set
from simshard.model.tree import Array, Node, child

# The dimension of shells and of beams, by the location of their fields.
LOWER_LOCATIONS = {"FaceCenter": 2, "EdgeCenter": 1}


class LowerCells(ZoneView):
    """A view of a zone in which its shells, or its beams, are the cells."""

    def __init__(self, zone: ZoneView, dimension: int) -> None:
        super().__init__(zone.base, zone.node)
        self.dimension, self._blocks = dimension, zone.elements_of(dimension)
        self.cell_ids = np.sort(joined_ids(block.ids for block in self._blocks))
        self.num_cells = len(self.cell_ids)
        self.shapes = {POINTS: zone.shapes[POINTS], CELLS: (self.num_cells,)}
        location = location_of(dimension, zone.dimension)
        name, where = f"{location}Fields", point_set(narrowed(self.cell_ids + 1))
        new = [name, None, [grid_location(location), where], "FlowSolution_t"]
        self.holder: Node = child(zone.node, name) or new

    @cached_property
    def cells(self) -> list[CellBlock]:
        return [own._replace(ids=np.searchsorted(self.cell_ids, own.ids)) for own in self._blocks]

    def solutions(self, location: str) -> list[Node]:
        return [self.holder] if location == CELLS else super().solutions(location)


def is_structure(zone: ZoneView) -> bool:
    """Return whether a zone's elements are a structural solver's, and none is a boundary face."""
    return child(zone.node, STRUCTURE) is not None


def shells_and_beams(zone: ZoneView) -> list[LowerCells]:
    """Return a view for each lower dimension in which a structure has elements."""
    lower = range(zone.dimension - 1, 0, -1) if is_structure(zone) and zone.has_lower_cells else ()
    return [LowerCells(zone, dimension) for dimension in lower if zone.elements_of(dimension)]


def by_dimension(zone: ZoneView) -> list[ZoneView]:
    """Return a zone, and then the views of its shells and beams."""
    return [zone, *shells_and_beams(zone)]


def holders_of_shells(zone: ZoneView) -> list[str]:
    """Return the names of the nodes that hold the fields of a zone's shells and beams."""
    return [view.holder[0] for view in shells_and_beams(zone)]


def lower_elements(zone: ZoneView, dimension: int) -> Array:
    """Return the ids of the shells or beams of a zone whose cells have a higher dimension.

    Unless it is a structure, those are the elements with a point that no cell has.
    """
    ids = joined_ids(block.ids for block in zone.elements_of(dimension))
    if is_structure(zone) or not ids.size:
        return ids
    solids = [block for block in zone.cells if block.element != POLYHEDRA]
    polyhedra = (block for block in zone.cells if block.element == POLYHEDRA)
    faces = with_ids(zone.elements_of(2), joined_ids(abs(own.values) - 1 for own in polyhedra))
    is_used = np.zeros(zone.num_points + 1, bool)
    for block in solids + faces:
        is_used[block.values] = True
    blocks = zone.elements_of(dimension)
    return joined_ids(block.ids[~all_among(block.rows, is_used)] for block in blocks)
