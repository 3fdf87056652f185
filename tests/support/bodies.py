"""Meshes to draw, as named arrays."""

import numpy as np

from simshard import Sample
from simshard.model.tree import data_array, text_node


def block(x, y, z):
    """A box of hexahedra, from the coordinates along each axis."""
    points = np.stack(np.meshgrid(x, y, z, indexing="ij"), axis=-1).reshape(-1, 3)
    first = np.arange(len(points)).reshape(len(x), len(y), len(z))[:-1, :-1, :-1].reshape(-1, 1)
    face = np.array([0, len(y) * len(z), (len(y) + 1) * len(z), len(z)])
    return {"points": points, "hexahedra": first + np.r_[face, face + 1]}


def beam(length=1.0, width=0.1, height=0.2):
    return block(np.linspace(0, length, 11), np.linspace(0, width, 4), np.linspace(0, height, 4))


def far_field(around=64, outwards=60):
    """Quadrilaterals around a circle of radius 1, which grow out to a radius of 200."""
    angles = np.linspace(0, 2 * np.pi, around, endpoint=False)
    z = (np.geomspace(1, 200, outwards)[:, None] * np.exp(1j * angles)).ravel()
    own = np.arange(z.size).reshape(outwards, around)
    beside = np.roll(own, -1, axis=1)
    quads = np.stack([own[:-1], own[1:], beside[1:], beside[:-1]], axis=-1).reshape(-1, 4)
    return {"points": np.column_stack([z.real, z.imag]), "quads": quads}


def structured(shape, ghosts=0):
    """A grid of unit cells, with each cell's first index as a field, inside any ghost layers."""
    axes = [np.asfortranarray(axis, float) for axis in np.indices(shape)]
    coordinates = [data_array(f"Coordinate{n}", each) for n, each in zip("XYZ", axes, strict=False)]
    field = np.pad(axes[0][(slice(-1),) * len(shape)], ghosts, constant_values=-99)
    solution = [text_node("GridLocation", "CellCenter", "GridLocation_t"), data_array("i", field)]
    solution += [["Rind", np.full(2 * len(shape), ghosts), [], "Rind_t"]] * bool(ghosts)
    below = [
        text_node("ZoneType", "Structured", "ZoneType_t"),
        ["GridCoordinates", None, coordinates, "GridCoordinates_t"],
        ["Fields", None, solution, "FlowSolution_t"],
    ]
    zone = ["Zone", np.array([[size, size - 1, 0] for size in shape]), below, "Zone_t"]
    base = ["Base", np.array([len(shape)] * 2), [zone], "CGNSBase_t"]
    return Sample({0: ["CGNSTree", None, [base], "CGNSTree_t"]})
