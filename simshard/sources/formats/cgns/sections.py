"""Regroups a solver's element sections into one for each type, which is what pyplaid reads.

That can renumber the elements, so whatever names an element is renumbered with them.
"""

from collections import defaultdict

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import POLYHEDRA, CellBlock, by_type, index_array, section
from simshard.model.meshes.elements import dimension_of
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.sections import ElementSection
from simshard.model.meshes.zones import grid_location, location_of, point_set
from simshard.model.tree import Array, Node, as_text, child, children, text_of, walk
from simshard.sources.formats.cgns.parents import with_points_of_parents

_REBUILT = ("ElementRange", "ElementConnectivity", "ElementStartOffset")
_PARENTS = ("ParentElements", "ParentData")


def regroup_sections(base: Node, keep_names: bool) -> None:
    """Regroup the sections of each zone of a base, in place.

    With `keep_names`, a zone that already has one section for each type is left as it is.
    """
    renumbered = {}
    for zone in children(base, "Zone_t"):
        if not keep_names and np.ravel(base[1])[0] == 3:
            _add_cells_of_parents(zone)
        types = [ElementSection(node).element for node in children(zone, "Elements_t")]
        plain = "MIXED" not in types and len(set(types)) == len(types)
        if types and not (keep_names and plain) and (numbers := _regroup(zone)) is not None:
            renumbered[zone[0]] = numbers
    for zone in children(base, "Zone_t") if renumbered else ():
        for _, node in walk(zone):
            if node[3] == "GridConnectivity_t":
                donor = renumbered.get(as_text(node[1]).strip("\0 ").rpartition("/")[2])
                on_points = text_of(node, "GridLocation", "Vertex") == "Vertex"
                for name in ["CellListDonor"] if on_points else ["CellListDonor", "PointListDonor"]:
                    if donor is not None and (listed := child(node, name)):
                        listed[1] = _mapped(listed[1], donor)


def _add_cells_of_parents(zone: Node) -> None:
    """Add a section of polyhedra, if they are given only as the two sides of each face."""
    sections = children(zone, "Elements_t")
    parents = [next(filter(None, (child(node, n) for n in _PARENTS)), None) for node in sections]
    sides = [node for node in parents if node]
    given = list(map(ElementSection, sections))
    if {own.element for own in given} != {"NGON_n"} or len(sides) < len(sections):
        return
    faces = np.concatenate([block.ids + 1 for own in given for block in own.blocks()])
    cells = np.concatenate([node[1][:, :2] for node in sides]).ravel()
    if cells.size != 2 * faces.size or not cells.any():
        raise SampleError(f'the ParentElements of zone "{zone[0]}" do not fit its faces')
    signed = np.column_stack([faces, -faces]).ravel()[cells > 0].astype(cells.dtype)
    numbers, sizes = np.unique(cells[cells > 0], return_counts=True)
    if numbers[-1] - numbers[0] + 1 != len(numbers):
        raise SampleError(f'the ParentElements of zone "{zone[0]}" leave cells without faces')
    # Some writers count the cells from 1, as they do the faces.
    shift = int(faces.max()) if np.isin(numbers, faces).any() else 0
    for node in sides:
        node[1] = node[1].copy()
        node[1][:, :2] += (shift * (node[1][:, :2] > 0)).astype(node[1].dtype)
    rows = Ragged.of(signed[np.argsort(cells[cells > 0], kind="stable")], sizes)
    block = CellBlock(POLYHEDRA, numbers + shift - 1, rows)
    zone[2].append(["Cells", *section(block, int(numbers[0]) + shift, False)[1:]])


def _regroup(zone: Node) -> Array | None:
    """Regroup one zone. Return the new element numbers by old number, if any differs."""
    old = [(node, list(ElementSection(node).blocks())) for node in children(zone, "Elements_t")]
    given = [block for _, own in old for block in own]
    old = [(node, [with_points_of_parents(node, b, given) for b in own]) for node, own in old]
    blocks = by_type(block for _, own in old for block in own)
    if not blocks:
        return None
    order = np.concatenate([block.ids for block in blocks])
    numbers = np.zeros(order.max() + 2, np.int64)
    numbers[order + 1] = np.arange(1, len(order) + 1)
    if order.min() < 0 or np.count_nonzero(numbers) != len(order):
        raise SampleError(f'the element ranges of zone "{zone[0]}" overlap')
    moved = not np.array_equal(order, np.arange(len(order)))
    highest = max(dimension_of(block.element) for block in blocks)
    zone[2] = [node for node in zone[2] if node[3] != "Elements_t"]
    if moved:
        ids = defaultdict(list)
        for block in blocks:
            ids[location_of(dimension_of(block.element), highest)].append(block.ids)
        orders = {at: np.argsort(np.argsort(np.concatenate(own))) for at, own in ids.items()}
        _renumber(zone, numbers, orders)

    sections, first = [], 1
    for block in blocks:
        if block.element == POLYHEDRA:
            block = block.with_values(np.sign(block.values) * _mapped(abs(block.values), numbers))
        sections.append(section(block, first, moved))
        first += len(block.ids)
    taken = {node[0] for node in (*zone[2], *sections)}
    regions = [_region(node, own, numbers, highest, taken) for node, own in old if own]
    zone[2] += [*sections, *regions]
    return numbers if moved else None


def _region(
    old: Node, blocks: list[CellBlock], numbers: Array, highest: int, taken: set[str]
) -> Node:
    """Return a region that stands for one of the old sections.

    Keeps a section's name, which is often all that names a boundary, and its other nodes.
    """
    members = numbers[np.sort(np.concatenate([block.ids for block in blocks])) + 1]
    dimension = max((dimension_of(b.element) for b in blocks if len(b.ids)), default=highest)
    below = [grid_location(location_of(dimension, highest)), point_set(members)]
    for name, value, inside, label in old[2]:
        if name in _PARENTS:
            value = np.asfortranarray(np.hstack([_mapped(value[:, :2], numbers), value[:, 2:]]))
        if name.startswith("Parent"):
            below.append(index_array(name, value))
        elif name not in _REBUILT:
            below.append([name, value, inside, label])
    name = f"Section_{old[0]}" if old[0] in taken else old[0]
    return [name, np.array([dimension], np.int32), below, "ZoneSubRegion_t"]


def _renumber(zone: Node, numbers: Array, orders: dict[str, Array]) -> None:
    """Renumber a zone's element lists, and reorder its arrays to match.

    `orders` sort, by location, the arrays that have a value for each element.
    """
    for _, node in list(walk(zone)):
        location = text_of(node, "GridLocation", "Vertex")
        names = ["ElementList", "ElementRange"]
        if location != "Vertex":
            names += ["PointList", "PointRange"]
        sets = [listing for listing in node[2] if listing[0] in names and listing[1] is not None]
        for listing in sets:
            members = listing[1]
            if listing[0].endswith("Range"):
                _mapped(members, numbers)  # refuses a range that is too long, before it is listed
                members = np.arange(members.min(), members.max() + 1, dtype=members.dtype)[None]
            listing[:] = index_array(listing[0].replace("Range", "List"), _mapped(members, numbers))
        whole = not (sets or child(node, "BCRegionName")) and location in orders
        for array in children(node, "DataArray_t") if whole else ():
            if np.shape(array[1])[:1] == orders[location].shape:
                array[1] = array[1][orders[location]]


def _mapped(old: Array, numbers: Array) -> Array:
    if old.size and not 0 <= old.min() <= old.max() < len(numbers):
        raise SampleError(
            f"it names elements {old.min():,} to {old.max():,}, "
            f"but they go from 1 to {len(numbers) - 1:,}"
        )
    return numbers[old].astype(old.dtype)
