"""Checks of a zone's geometry, from the reference elements that the CGNS standard draws."""

import tarfile
import warnings
from pathlib import Path

import numpy as np

import simshard
from simshard.model.tree import ELEMENT_TYPES, child, children, value_of, walk

# Each node by its coordinates in a reference element, in halves, in the standard's order.
REFERENCE = {
    "BAR": "000 200 100",
    "TRI": "000 200 020 100 110 010",
    "QUAD": "000 200 220 020 100 210 120 010 110",
    "TETRA": "000 200 020 002 100 110 010 001 101 011",
    "PYRA": "000 200 220 020 002 100 210 120 010 001 101 111 011 110",
    "PENTA": "000 200 020 002 202 022 100 110 010 001 201 021 102 112 012 101 111 011",
    "HEXA": "000 200 220 020 002 202 222 022 100 210 120 010 001 201 221 021 102 212 122 012 "
    "110 101 211 121 011 112 111",
}
OUTWARD_FACES = {
    "TETRA": "132 124 234 314",
    "PYRA": "1432 125 235 345 415",
    "PENTA": "1254 2365 3146 132 456",
    "HEXA": "1432 1265 2376 3487 1584 5678",
}


def reference(element):
    shape, size = element.split("_")
    return np.array([list(map(int, node)) for node in REFERENCE[shape].split()[: int(size)]]) / 2


def unpacked(name, folder):
    with tarfile.open(Path(__file__).parents[1] / "data" / f"{name}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def read_noting(path, **settings):
    """The sample, and what the reader warned of."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        sample = simshard.read_run(path, **settings)
    return sample, " ".join(str(warning.message) for warning in caught)


def zones(sample, time=None):
    tree = sample.data[sample.times[-1] if time is None else time]
    return {path: node for path, node in walk(tree) if node[3] == "Zone_t"}


def zone_of(sample, time=None):
    (zone,) = zones(sample, time).values()
    return zone


def points_of(zone):
    arrays = children(child(zone, "GridCoordinates"), "DataArray_t")
    return np.column_stack([array[1].ravel() for array in arrays])


def elements_of(zone):
    """By number, each element's type and its values as stored."""
    found = {}
    for section in children(zone, "Elements_t"):
        first, last = value_of(section, "ElementRange")
        values, offsets = (
            value_of(section, f"Element{n}") for n in ("Connectivity", "StartOffset")
        )
        rows = (
            values.reshape(last - first + 1, -1)
            if offsets is None
            else np.split(values, offsets[1:-1])
        )
        assert not found.keys() & set(range(first, last + 1))
        found |= {first + n: (ELEMENT_TYPES[section[1][0]], row) for n, row in enumerate(rows)}
    return dict(sorted(found.items()))


def members_of(node):
    return value_of(node, "PointList").ravel()


def _cones(corners):
    """The signed volumes between the origin and faces, of shape (..., corners, 3)."""
    centre = corners.mean(axis=-2, keepdims=True)
    return (np.cross(corners, np.roll(corners, -1, axis=-2)) * centre).sum(axis=(-1, -2)) / 6


def volumes(zone):
    """Signed, in the order of the cells."""
    points, found = points_of(zone).astype(float), []
    points -= points.mean(axis=0)
    for section in children(zone, "Elements_t"):
        element, values = ELEMENT_TYPES[section[1][0]], value_of(section, "ElementConnectivity")
        shape, size = [*element.split("_"), ""][:2]
        if shape in OUTWARD_FACES:
            nodes = points[values.reshape(-1, int(size)) - 1]
            faces = ([int(n) - 1 for n in face] for face in OUTWARD_FACES[shape].split())
            found += list(sum(_cones(nodes[:, face]) for face in faces))
        elif shape == "NFACE":
            every = elements_of(zone)
            for kind, faces in every.values():
                if kind == element:
                    found.append(
                        sum(np.sign(f) * _cones(points[every[abs(f)][1] - 1]) for f in faces)
                    )
    return np.array(found)


def assert_straight_cells_are_in_cgns_order(zone):
    """Each must be an affine image of the reference element, and not a mirror image."""
    points = points_of(zone)
    for element, nodes in elements_of(zone).values():
        if element.split("_")[0] in REFERENCE:
            basis = np.column_stack([reference(element), np.ones(len(nodes))])
            mapping = np.linalg.lstsq(basis, points[nodes - 1])[0]
            assert np.allclose(basis @ mapping, points[nodes - 1], atol=1e-6), element
    assert (volumes(zone) > 0).all()
