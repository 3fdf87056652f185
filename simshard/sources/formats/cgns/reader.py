"""Reads CGNS from any solver, and PLAID's sample folders."""

from collections.abc import Callable
from functools import cache, partial
from itertools import chain
from pathlib import Path

import numpy as np

from simshard.model.errors import MissingFileError, SampleError
from simshard.model.meshes.sizes import SizeError, check_indices
from simshard.model.meshes.zone_view import CELLS, POINTS, ZoneView, point_set_of
from simshard.model.meshes.zones import grid_location
from simshard.model.times import format_time
from simshard.model.tree import Node, child, children, new_time_node, text_of, walk
from simshard.model.wording import listed
from simshard.sources.formats.cgns.file import load_tree
from simshard.sources.formats.cgns.sections import regroup_sections
from simshard.sources.formats.cgns.steps import Timeline, times_of
from simshard.sources.formats.damage import reporting_misfits
from simshard.sources.formats.lazy_sample import Advice, LazySample, at_time, by_time

_SUBSETS = ("BC_t", "ZoneSubRegion_t", "FlowSolution_t")
_CLOCKS = ("CGNSBase_t", "BaseIterativeData_t", "DataArray_t")


def read_cgns(path: Path, notes: list[str]) -> LazySample:
    """Read a CGNS file's times. The whole tree is loaded when the first step is wanted."""
    bases = children(load_tree(path, _CLOCKS.__contains__), "CGNSBase_t")
    clocks = [by_time(times, range(len(times)), notes) for times in map(times_of, bases)]
    times = sorted({time for clock in clocks for time in clock})
    by_plaid = len(times) == 1 and all(child(base, "Time") for base in bases)

    @cache
    def timelines() -> tuple[Node, list[Timeline]]:
        tree = load_tree(path)
        for base in children(tree, "CGNSBase_t"):
            _mark_locations(base)
            regroup_sections(base, keep_names=by_plaid)
            with reporting_misfits(path.name):
                for zone in children(base, "Zone_t"):
                    _check_sizes(ZoneView(base[0], zone), notes)
        version = child(tree, "CGNSLibraryVersion")
        if version and any(node[0] == "ElementStartOffset" for _, node in walk(tree)):
            # Polygons are now as CGNS 4 has them.
            version[1] = np.maximum(version[1], 4)
        own = children(tree, "CGNSBase_t")
        return tree, [Timeline(base, keep_names=by_plaid) for base in own]

    steps = {time: partial(_step, timelines, clocks, time) for time in times or [0.0]}
    return LazySample(dict(steps), timed=bool(times))


def _step(
    timelines: Callable[[], tuple[Node, list[Timeline]]],
    clocks: list[dict[float, int]],
    own_time: float,
    time: float,
) -> Node:
    tree, lines = timelines()
    below = [node for node in tree[2] if node[3] != "CGNSBase_t"]
    for line, clock in zip(lines, clocks, strict=True):
        if not clock or own_time in clock:
            below.append(line.base_at(clock.get(own_time, 0), new_time_node(own_time)))
    return at_time([tree[0], None, below, tree[3]], own_time, time)


def _check_sizes(zone: ZoneView, notes: list[str]) -> None:
    """Raise `SizeError` for a zone whose mesh contradicts itself, as `zone_of` does for a `Mesh`.

    A field is stored as it is, so one that does not fit is left to the checks, which may allow it.
    """
    fields = list(zone.field_misfits())
    coordinates = (own for own in fields if own.path.startswith(f"{zone.path}/GridCoordinates/"))
    for misfit in chain(coordinates, zone.element_misfits()):
        raise SizeError(misfit.problem + misfit.detail)
    for misfit in fields:
        key = f"checks.fields.{misfit.path.rpartition('/')[2]}.allow_any_size"
        notes.append(Advice(f"{misfit.problem}{misfit.detail}. To store it, {key} is needed."))
    # Writers list faces where the location says points, so only what is neither is refused.
    most = max([zone.num_points, zone.num_cells, *(section.ids.stop for section in zone.sections)])
    for _, node in walk(zone.node):
        if node[3] in _SUBSETS and text_of(node, "GridLocation", POINTS) in (POINTS, CELLS):
            members = np.asarray(point_set_of(node)[1]) - 1
            check_indices(members, most, f'the members of "{node[0]}"', "points or elements")


def _mark_locations(base: Node) -> None:
    """Give a `GridLocation` to each holder of fields that lacks one.

    CGNS leaves out a location that is the default, and pyplaid then fails on every field.
    """
    for zone in children(base, "Zone_t"):
        for _, node in list(walk(zone)):
            holds_fields = node[3] in ("FlowSolution_t", "UserDefinedData_t")
            if holds_fields and not (child(node, "GridLocation") or child(node, "gridlocation")):
                placed = child(node, "PointList") or child(node, "PointRange")
                on_mesh = placed or node[3] == "FlowSolution_t"
                node[2].insert(0, grid_location("Vertex" if on_mesh else "Null"))


def read_sample_folder(folder: Path) -> LazySample:
    """Read PLAID's `meshes/mesh_*.cgns`, one file per time step, exactly as stored."""
    if old := [file.name for file in folder.glob("*.csv") if _is_old_plaid_table(file)]:
        raise SampleError(
            f"{listed(old)} would be lost: this sample is from before PLAID 1.0. "
            "Convert it with PLAID, or name a reader in simshard.yaml"
        )
    files = sorted((folder / "meshes").glob("mesh_*.cgns"))
    data: dict[float, Node] = {}
    for step, file in enumerate(files):
        if file.name != (expected := f"mesh_{step:09d}.cgns"):
            raise MissingFileError(f"meshes/{expected} is missing, though later steps are there")
        tree = load_tree(file)
        times = np.unique([t for base in children(tree, "CGNSBase_t") for t in times_of(base)])
        if len(times) > 1:
            raise SampleError(f"{file.name} holds {len(times)} times, where PLAID writes one")
        time = float(times[0]) if len(times) else 0.0
        if time in data:
            raise SampleError(f"{file.name} is at t={format_time(time)}, like an earlier step")
        data[time] = tree
    return LazySample.of(data)


def _is_old_plaid_table(file: Path) -> bool:
    return file.name == "scalars.csv" or file.name.startswith("time_series_")
