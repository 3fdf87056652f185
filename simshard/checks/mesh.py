"""Finds the arrays of a sample that do not fit its mesh."""

from typing import TypedDict

from simshard.model.meshes.zone_view import zones_in
from simshard.model.times import format_time
from simshard.model.tree import Node


class MeshFault(TypedDict):
    """A misfit in words, at the first time at which its array has it."""

    path: str
    problem: str
    is_size: bool


def mesh_faults(data: dict[float, Node]) -> list[MeshFault]:
    """Return a sample's misfits, those of size first. Cells that steps share are read once."""
    faults: dict[tuple[str, bool], MeshFault] = {}
    checked: dict[str, list[object]] = {}  # by zone, the cells that were last gone through
    for time in sorted(data):
        for zone in zones_in(data[time]):
            misfits = list(zone.field_misfits())
            cells = [zone.num_points, *(section.identity for section in zone.sections)]
            if checked.get(zone.path) != cells:
                checked[zone.path] = cells
                misfits += zone.element_misfits()
            for path, problem, detail, is_size in misfits:
                if (path, is_size) not in faults:
                    words = f"{problem} at t={format_time(time, list(data))}{detail}"
                    faults[path, is_size] = MeshFault(path=path, problem=words, is_size=is_size)
    return sorted(faults.values(), key=lambda fault: not fault["is_size"])
