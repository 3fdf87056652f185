"""Turns named arrays into CGNS trees, by the rules in `docs/formats.md`."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from simshard.model.declared_axes import also_declaring, declared_axes
from simshard.model.errors import Choice, SampleError
from simshard.model.meshes.axes import Axes, Shaped, is_grid_axis, readings_of
from simshard.model.meshes.axis_choices import AmbiguousAxesError, check_settled
from simshard.model.meshes.grids import GridVariable
from simshard.model.meshes.mesh import Fields, Remarks
from simshard.model.meshes.named_cells import CELL_SHAPES
from simshard.model.meshes.named_zone import (
    BOUNDARIES,
    POINT_KEYS,
    RESERVED,
    TIME_KEYS,
    NamedZone,
    not_an_array,
)
from simshard.model.meshes.zones import descriptors, tree_of
from simshard.model.schema import CELL, POINT, TIME
from simshard.model.tree import GLOBAL, Array, Node, as_characters, child
from simshard.model.wording import listed

_MAX_CHOICES = 6


def trees_from_arrays(named: Mapping[str, Any]) -> dict[float, Node]:
    """Return a tree for each time, from a dict that was made in Python."""
    if named and all(map(_is_plain, named.items())):
        # Nothing is to be settled, which takes longer than making the tree of a small sample.
        return {0.0: tree_of([], {name: np.atleast_1d(own) for name, own in named.items()}, 0.0)}
    try:
        arrays = NamedArrays(named)
    except AmbiguousAxesError as error:
        name, own = next(iter(error.choices[0].settings["schema"].items()))
        pair = f'"{name.rpartition("/")[2]}": ({tuple(own["axes"])}, array)'.replace("'", '"')
        question = f"{error.question} In Python, a pair such as {pair} settles that too."
        raise AmbiguousAxesError(question, error.choices) from None
    for zone in arrays.zones:
        kinds = zone.kinds_in_cell_fields
        if kinds != [key for key in (named[zone.name] if zone.name else named) if key in kinds]:
            raise SampleError(
                f"a cell field's values are for the {listed(kinds)}, in this order. "
                "Put the dict's keys in that order too, and the values if they are not"
            )
    return {time: arrays.tree(step, time) for step, time in enumerate(arrays.times)}


class NamedArrays:
    """Arrays that are sorted into times, meshes, grids and fields by their names and axes.

    Any may be a `LazyArray`, which is then not read before a step needs it. `remarks` are the
    descriptors of the arrays, by name.
    """

    def __init__(
        self, named: Mapping[str, Any], remarks: Mapping[str, Remarks] | None = None
    ) -> None:
        try:
            self.zones, self.times, settled = _settled(named)
        except AmbiguousAxesError as doubt:
            choices = list(islice(filter(partial(_works, named), doubt.choices), _MAX_CHOICES))
            if not choices:
                raise SampleError(f"{doubt.question} Declare the axes in schema") from None
            raise AmbiguousAxesError(doubt.question, choices) from None
        self._values: dict[str, GridVariable] = {}
        for zone in self.zones:
            zone.sort(settled, remarks or {})
            if zone.name and not (zone.places or zone.grids):
                raise not_an_array(zone.name)
            for key, value in zone.values.items():
                if (name := zone.path(key).replace("/", "_") if zone.name else key) in self._values:
                    raise SampleError(f'"{zone.path(key)}" would be stored as "{name}"; rename one')
                self._values[name] = value
        self._has_remarks = any(value.remarks for value in self._values.values())

    @property
    def constants(self) -> Fields:
        """Return the values that lie on no mesh and have no time. They are in the first step."""
        return {name: _value(own, 0) for name, own in self._values.items() if not own.timed}

    def tree(self, step: int, time: float) -> Node:
        """Return the tree of one step, labelled with `time`."""
        meshes = filter(None, (zone.mesh(step) for zone in self.zones))
        grids = [grid.zone(step) for zone in self.zones for grid in zone.grids]
        present = {name: own for name, own in self._values.items() if own.timed or step == 0}
        tree = tree_of(meshes, {n: _value(own, step) for n, own in present.items()}, time, grids)
        if self._has_remarks and present and (base := child(tree, GLOBAL)):
            for node, own in zip(base[2][-len(present) :], present.values(), strict=True):
                node[2] += descriptors(own.remarks)
        return tree


def is_mesh_or_time(name: str, ndim: int) -> bool:
    """Return whether an array is, as it stands, the times, points or cells of one sample."""
    return (name in TIME_KEYS and ndim == 1) or (name in (*POINT_KEYS, *CELL_SHAPES) and ndim == 2)


def checked_times(values: Array, key: str) -> list[float]:
    """Return the array `key` as times, or raise `SampleError` unless it is finite and increases."""
    if values.dtype.kind not in "iuf" or not values.size or not np.isfinite(values).all():
        raise SampleError(f'"{key}" must hold one finite number for each time step')
    times = [float(value) for value in values]
    for step in range(1, len(times)):
        if times[step] <= times[step - 1]:
            raise SampleError(
                f'"{key}" must increase, but step {step} is at {times[step]!r} '
                f"after {times[step - 1]!r}"
            )
    return times


def _is_plain(item: tuple[Any, Any]) -> bool:
    """Return whether a dict's item is numbers that neither its name nor a declaration places."""
    name, value = item
    if isinstance(value, np.ndarray):
        is_numbers, rank = value.dtype.kind != "U", value.ndim
    else:
        is_numbers, rank = isinstance(value, int | float), 0
    is_free = type(name) is str and name not in RESERVED
    return is_numbers and is_free and declared_axes(name, rank) is None


def _value(variable: GridVariable, step: int) -> Array:
    if variable.values.ndim == 0 and variable.values.dtype.kind == "U":
        return as_characters(variable.values.item())
    value = variable.at(step)
    return value if value.ndim else np.atleast_1d(value)


def _settled(named: Mapping[str, Any]) -> tuple[list[NamedZone], list[float], dict[str, Axes]]:
    """Return the zones, the times, and each array's axes by its path."""
    if not named:
        raise SampleError("it holds no arrays")
    nested = {k: v for k, v in named.items() if isinstance(v, Mapping) and k != BOUNDARIES}
    zones = [
        NamedZone("", {str(key): value for key, value in named.items() if key not in nested}),
        *(NamedZone(str(k), {str(key): v for key, v in own.items()}) for k, own in nested.items()),
    ]
    clock, times = _take_times(zones)
    shapes: dict[str, Shaped] = {}
    steps = len(times) or max(zone.declared_steps for zone in zones)
    for zone in zones:
        zone.check_steps(steps or 1)
        shapes |= (own := zone.shapes())
        _check_sizes(own, zone.places, steps, clock)
    readings = readings_of(shapes, steps)
    check_settled(shapes, readings, clock, steps)
    times = times or [float(step) for step in range(steps or 1)]
    return zones, times, {path: fitting[0] for path, fitting in readings.items()}


def _take_times(zones: list[NamedZone]) -> tuple[str, list[float]]:
    """Remove the list of times from the zones, and return its name and values."""
    # Without a declared time axis, `t` may be a thickness or a temperature.
    keys = [*TIME_KEYS, *(["t"] if any(zone.declared_steps for zone in zones) else [])]
    clock, times = "", list[float]()
    for zone in zones:
        if found := zone.take_times([*TIME_KEYS] if times else keys):
            name, own = found[0], checked_times(found[1], found[0])
            if times and own != times:
                raise SampleError(f'"{name}" differs from "{clock}", but zones share their times')
            clock, times = clock or name, own
    return clock, times


def _check_sizes(
    arrays: Mapping[str, Shaped], places: Mapping[str, int], steps: int, clock: str
) -> None:
    """Raise `SampleError` unless each declared axis has one length throughout a zone."""
    known = {place: (size, "the mesh") for place, size in places.items()}
    if places and CELL not in places:
        known[CELL] = (0, "the mesh")
    known[TIME] = (steps or 1, f'"{clock}"' if clock else "the sample")
    for name, (shape, axes, _) in arrays.items():
        for axis, size in zip(axes or (), shape, strict=False):
            if axis in (TIME, POINT, CELL) or is_grid_axis(axis):
                expected, source = known.setdefault(str(axis), (size, f'"{name}"'))
                if size != expected:
                    raise SampleError(
                        f'"{name}" has shape {shape} and the axes [{listed(axes or ())}], so '
                        f"{size:,} along {axis}, but {source} has {expected:,}"
                    )


def _works(named: Mapping[str, Any], choice: Choice) -> bool:
    """Return whether the arrays can be read with the axes that a choice declares."""
    axes = {name: own["axes"] for name, own in choice.settings["schema"].items()}
    with suppress(SampleError), also_declaring(axes):
        return bool(_settled(named))
    return False
