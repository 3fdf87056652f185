"""Reads the marks by which the CF conventions say that a variable is time or an axis of space."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from simshard.model.tree import Array
from simshard.sources.formats.nested_arrays import texts_of

TIME_NAMES = ("time", "t", "times", "valid_time")
# As a variable's name, `t` is as often a temperature.
_CLOCK_NAMES = ("time", "times", "valid_time", "xtime")
_TIME_UNITS = r"m?s|h|(sec|second|min|minute|hour|day|year)s?"
_PLACE_NAMES = ("x", "y", "z", "lon", "lat", "longitude", "latitude")
# For X, Y and Z: the standard names, and the units.
_MARKS = (
    (r"(grid_)?longitude|projection_x_(angular_)?coordinate", r"degrees?_?(east|E)"),
    (r"(grid_)?latitude|projection_y_(angular_)?coordinate", r"degrees?_?(north|N)"),
    (
        r"altitude|height|depth|air_pressure|model_level_number|(atmosphere|ocean)_\w+_coordinate\w*",
        r"[hk]?Pa|[dm]?bar|millibars?",
    ),
)


class Evidence(NamedTuple):
    """What speaks for a variable being the times, the strongest first, so that two compare."""

    is_stated: bool  # by its axis or standard name
    is_marked: bool  # by those, or by units that count from a date
    is_named: bool
    is_coordinate: bool

    @property
    def is_sure(self) -> bool:
        return self.is_stated or (self.is_marked and self.is_named)


def text_of(variable: Any, attribute: str) -> str:
    """Return an attribute as text, or "" if the variable lacks it."""
    return str(variable.attrs.get(attribute, "")).strip()


def bounds_in(dataset: Any) -> set[str]:
    """Return the names of the variables that hold the edges of another's cells."""
    variables = dataset.variables.values()
    return {text_of(own, key) for own in variables for key in ("bounds", "climatology")}


def direction_of(variable: Any) -> int | None:
    """Return 0, 1 or 2 if a coordinate is marked as X, Y or Z."""
    if (axis := text_of(variable, "axis").upper()) in ("X", "Y", "Z"):
        return "XYZ".index(axis)
    name, units = text_of(variable, "standard_name"), text_of(variable, "units")
    for direction, marks in enumerate(_MARKS):
        if re.fullmatch(marks[0], name) or re.fullmatch(marks[1], units):
            return direction
    return 2 if text_of(variable, "positive").lower() in ("up", "down") else None


def directions_in(dataset: Any) -> dict[str, int]:
    """Return the direction of each dimension whose coordinates are marked with one."""
    marked = {d: direction_of(dataset.variables[d]) for d in dataset.dims if d in dataset.variables}
    return {name: direction for name, direction in marked.items() if direction is not None}


def places_along(dataset: Any, dimension: str) -> list[str]:
    """Return the lists along a dimension that are marked or named as positions in space."""
    return [
        name
        for name, own in dataset.variables.items()
        if own.dims == (dimension,) and own.dtype.kind in "iuf"
        # A height or a pressure is as often a result.
        if direction_of(own) in ((0, 1, 2) if name in dataset.coords else (0, 1))
        or text_of(own, "axis").upper() == "Z"
        or str(name).lower() in _PLACE_NAMES
    ]


def along_marked_axes(dataset: Any, taken: set[str]) -> Any:
    """Return the dataset with a list such as `lon(i)` or `x(nx)` as its dimension, if not `taken`.

    It must be the dimension's only coordinate in space, unlike those of a list of stations.
    """
    for dimension in [d for d in dataset.dims if d not in taken and d not in dataset.variables]:
        name, *others = places_along(dataset, dimension) or [""]
        if not name or others or name in dataset.dims:
            continue
        own = dataset.variables[name]
        direction = direction_of(own)
        # Along `x`, a depth is the shape of the bottom.
        fitting = ["xyz".index(dimension)] if dimension in ("x", "y", "z") else range(3)
        is_axis = name.lower() in dimension.lower() if direction is None else direction in fitting
        if is_axis and (increases(own.values) or increases(own.values[::-1])):
            dataset = dataset.swap_dims({dimension: name})
    return dataset


def increases(values: Any) -> bool:
    """Return whether a list of numbers is finite, and each is above the one before."""
    return bool(np.isfinite(values).all() and (values[1:] > values[:-1]).all())


def _is_stated_time(variable: Any) -> bool:
    """Return whether a variable is said to be the time, and not only some date."""
    return text_of(variable, "axis").upper() == "T" or text_of(variable, "standard_name") == "time"


def is_marked_time(variable: Any) -> bool:
    """Return whether a variable has any of the marks of a time."""
    return _is_stated_time(variable) or " since " in text_of(variable, "units").lower()


def has_time_units(variable: Any) -> bool:
    """Return whether a variable is in seconds, days or the like."""
    return bool(re.fullmatch(_TIME_UNITS, text_of(variable, "units")))


def dates_along(dataset: Any, dimension: str) -> Array | None:
    """Return the seconds since 1970 of a dimension's dates, such as WRF's text `Times`."""
    for name, own in dataset.variables.items():
        is_named = name == dimension or str(name).lower() in _CLOCK_NAMES
        if own.dims != (dimension,) or not is_named or own.dtype.kind not in "MOSU":
            continue
        texts = texts_of(own.values.astype(str) if own.dtype.kind == "M" else own.values)
        if all(re.match(r"\d{4}-\d\d-\d\d", str(text)) for text in texts):
            with suppress(ValueError):  # such as the 30th of February in a model's calendar
                dates = np.array([t.replace("_", "T").rstrip("Z ") for t in texts], "M8[us]")
                return dates.astype(np.int64) / 1e6
    return None


def clocks_in(dataset: Any, dimensions: tuple[str, ...]) -> dict[str, Evidence]:
    """Return the variables of just these dimensions that may be the times."""
    bounds, found = bounds_in(dataset), {}
    for name, own in dataset.variables.items():
        if own.dims != dimensions or own.dtype.kind not in "iuf" or name in bounds:
            continue
        is_coordinate = name in dataset.coords
        names = (*_CLOCK_NAMES, "t") if is_coordinate or has_time_units(own) else _CLOCK_NAMES
        is_named = str(name).lower() in names
        if is_named or is_marked_time(own):
            found[name] = Evidence(
                _is_stated_time(own), is_marked_time(own), is_named, is_coordinate
            )
    return found


def inheriting(group: str, groups: dict[str, Any]) -> Any:
    """Return a group with the coordinates and times that the groups above it have for it."""
    dataset = groups[group]
    while group:
        if (above := groups.get(group := group.rpartition("/")[0])) is None:
            continue
        inherited = {
            name: above.variables[name]
            for dimension, size in dataset.sizes.items()
            if dimension not in dataset.variables and above.sizes.get(dimension) == size
            for name in [dimension, *clocks_in(above, (dimension,))]
            if name in above.variables and name not in dataset.variables
        }
        dataset = dataset.assign_coords(inherited) if inherited else dataset
    return dataset
