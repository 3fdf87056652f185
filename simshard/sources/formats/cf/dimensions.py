"""Says what the dimensions of an xarray dataset are: by their names and marks, or as declared."""

from typing import Any

import numpy as np

from simshard.model.declared_axes import check_rank, declared_axes
from simshard.model.errors import SampleError
from simshard.model.meshes.axis_choices import AmbiguousAxesError, declaring_choice
from simshard.model.meshes.named_zone import PLURALS, TIME_KEYS
from simshard.model.schema import COMPONENT, TIME
from simshard.model.wording import listed
from simshard.sources.formats.cf.coordinates import (
    TIME_NAMES,
    Evidence,
    clocks_in,
    dates_along,
    directions_in,
    has_time_units,
    increases,
    is_marked_time,
    places_along,
    text_of,
)

_STEPS = ("step", "steps", "timestep", "time_step", "lead_time", "forecast_period", "frame")
_SINCE_1970 = "seconds since 1970-01-01"
_COMPONENTS = ("component", "components", "comp", "channel", "channels", "variable", "var", "field")


def time_dimensions(dataset: Any) -> list[str]:
    """Return the dimensions that may be time, by name or by the marks of the CF conventions."""
    own = dataset.variables
    times = [
        n for n in dataset.dims if n.lower() in TIME_NAMES or (n in own and is_marked_time(own[n]))
    ]
    return times or [name for name in dataset.dims if name.lower() in _STEPS]


def along_time(
    dataset: Any, declared: dict[str, str], space: set[str]
) -> tuple[Any, dict[str, str]]:
    """Return the dataset with its times as a dimension's coordinates, and each dimension's axis.

    `space` are the dimensions of meshes. Raise `AmbiguousError` if time is in doubt.
    """
    time = next((name for name, axis in declared.items() if axis == TIME), None)
    time = time or _time_dimension(dataset, declared, space)
    clock = _clock(dataset, time)
    if clock and not time:
        dataset = dataset.set_coords(clock).expand_dims(clock)
    elif clock and clock != time:
        dataset = dataset.swap_dims({time: clock})
        if time in TIME_KEYS and time in dataset.variables:  # which only counts the steps
            dataset = dataset.rename_vars({time: f"{time}_index"})
    elif time and not clock and (seconds := dates_along(dataset, time)) is not None:
        dataset = dataset.assign_coords({time: (time, seconds, {"units": _SINCE_1970})})
    return dataset, _with_time(dataset, declared, clock or time)


def _time_dimension(dataset: Any, declared: dict[str, str], space: set[str]) -> str | None:
    times = [name for name in time_dimensions(dataset) if name not in declared]
    if not times:
        taken = {*declared, *space, *directions_in(dataset)}
        evidence = {
            name: max(found.values())
            for name in dataset.dims
            if name not in taken and not is_component(dataset, name)
            if (found := _telling_clocks(dataset, name))
        }
        times = [name for name, own in evidence.items() if own == max(evidence.values())]
    elif times == ["T"] and not has_time_units(dataset["T"]):
        marked = [own for own in clocks_in(dataset, ("T",)).values() if own.is_marked]
        if not marked:
            raise _which_is_time(dataset, declared, ["T", None])
    longer = [name for name in times if dataset.sizes[name] > 1]
    if longer[1:]:
        raise _which_is_time(dataset, declared, [*longer])
    return next(iter(longer or times), None)


def _telling_clocks(dataset: Any, dimension: str) -> dict[str, Evidence]:
    """Return the lists that show a dimension to be time."""
    if not (clocks := clocks_in(dataset, (dimension,))):
        return {}
    variables = dataset.variables
    # Along an axis or a list of stations, a date may say when something happened there.
    is_space = dimension.lower() in ("x", "y", "z") or bool(places_along(dataset, dimension))
    is_space |= any("cf_role" in v.attrs and v.dims == (dimension,) for v in variables.values())
    has_fields = any(own.ndim > 1 and dimension in own.dims for own in variables.values())

    def tells(name: str, evidence: Evidence) -> bool:
        if not increases(variables[name].values):  # and is refused for that
            return evidence.is_sure and has_fields and not is_space
        is_named = evidence.is_named and (evidence.is_coordinate or name.lower() != "t")
        is_likely = is_named or not (is_space or dimension in variables)
        return evidence.is_sure or (is_likely and dataset.sizes[dimension] > 1)

    return {name: evidence for name, evidence in clocks.items() if tells(name, evidence)}


def _clock(dataset: Any, time: str | None) -> str | None:
    """Return the variable that has the times along `time`, or without that the one time."""
    variables = dataset.variables
    if time in variables and variables[time].dtype.kind in "iuf":
        own = variables[time]
        if is_marked_time(own) or text_of(own, "units") not in ("", "1"):
            return time

    def is_usable(name: str, evidence: Evidence) -> bool:
        values = variables[name].values
        if not time:
            return (evidence.is_sure or evidence.is_coordinate) and bool(np.isfinite(values))
        is_likely = time not in variables and (evidence.is_named or increases(values))
        return evidence.is_sure or name == time or is_likely

    candidates = clocks_in(dataset, (time,) if time else ())
    found = {name: evidence for name, evidence in candidates.items() if is_usable(name, evidence)}
    best = [name for name, evidence in found.items() if evidence == max(found.values())]
    if any(not np.array_equal(variables[name], variables[best[0]]) for name in best[1:]):
        chosen = [name for name in best if declared_axes(name) is not None]
        if len(chosen) != 1:
            axes = [TIME] if time else []
            raise AmbiguousAxesError(
                f"each of the variables {listed(best)} may be the steps' time.",
                [declaring_choice(f'"{name}" is time', {name: axes}) for name in best],
            )
        return str(chosen[0])
    return next(iter(best), None)


def is_component(dataset: Any, dimension: str) -> bool:
    """Return whether a dimension is named like one of components, or is labelled with text."""
    labels = dataset.variables.get(dimension)
    is_text = labels is not None and labels.dtype.kind not in "iuf"
    return dimension.lower() in _COMPONENTS or is_text


def declared_dimensions(dataset: Any) -> dict[str, str]:
    """Return the axis that each dimension is declared to be, through any variable that has it."""
    axes: dict[str, tuple[str, str]] = {}
    for name, variable in dataset.variables.items():
        ranks = [variable.ndim] if name in dataset.data_vars else []
        if (declared := declared_axes(str(name), *ranks)) is not None:
            check_rank(name, variable.shape, declared)
            for dimension, axis in zip(variable.dims, declared, strict=True):
                known, source = axes.setdefault(dimension, (axis, name))
                if known != axis:
                    raise SampleError(
                        f'the dimension "{dimension}" is declared as {known} for "{source}", '
                        f'and as {axis} for "{name}"'
                    )
    return {dimension: axis for dimension, (axis, _) in axes.items()}


def _with_time(dataset: Any, declared: dict[str, str], time: str | None) -> dict[str, str]:
    def axis(name: str) -> str:
        if name == time:
            return TIME
        if is_component(dataset, name):
            return COMPONENT
        return f"{name}_" if name in (TIME, *PLURALS) else name

    return {name: declared.get(name) or axis(name) for name in dataset.dims}


def _which_is_time(
    dataset: Any, declared: dict[str, str], candidates: list[str | None]
) -> AmbiguousAxesError:
    by_size = sorted(dataset.variables.items(), key=lambda item: -item[1].size)
    choices = []
    for time in candidates:
        axes = _with_time(dataset, declared, time)
        name, variable = next(item for item in by_size if (time or candidates[0]) in item[1].dims)
        meaning = f'"{time}" is time' if time else f'"{candidates[0]}" is an axis of a grid'
        choices.append(declaring_choice(meaning, {name: [axes[own] for own in variable.dims]}))
    names = listed(f'"{name}"' for name in candidates if name)
    if None in candidates:
        return AmbiguousAxesError(f"the dimension {names} may be time or a temperature.", choices)
    return AmbiguousAxesError(f"each of the dimensions {names} may be the steps' time.", choices)
