"""Says what the dimensions of an xarray dataset are: by their names and marks, or as declared."""

from typing import Any

import numpy as np

from simshard.model.declared_axes import check_rank, declared_axes
from simshard.model.errors import SampleError
from simshard.model.meshes.axis_choices import AmbiguousAxesError, declaring_choice
from simshard.model.meshes.named_zone import PLURALS, TIME_KEYS
from simshard.model.schema import COMPONENT, TIME
from simshard.model.wording import listed

TIME_NAMES = ("time", "t", "times", "valid_time")
_STEPS = ("step", "steps", "timestep", "time_step", "lead_time", "forecast_period", "frame")
_COMPONENTS = ("component", "components", "comp", "channel", "channels", "variable", "var", "field")
_TIME_UNITS = ("s", "ms", "sec", "second", "min", "minute", "h", "hour", "day", "year")


def time_dimensions(dataset: Any) -> list[str]:
    """Return the dimensions that may be time, by name or by the marks of the CF conventions."""
    times = [n for n in dataset.dims if _is_marked(dataset[n]) or n.lower() in TIME_NAMES]
    return times or [name for name in dataset.dims if name.lower() in _STEPS]


def along_its_times(dataset: Any, declared: dict[str, str]) -> Any:
    """Return the dataset with a list such as `time(nt)` as its dimension, if none other is time."""
    for name in () if TIME in declared.values() or time_dimensions(dataset) else TIME_KEYS:
        times = dataset.variables.get(name)
        is_list = times is not None and times.ndim == 1 and times.dims[0] not in declared
        if is_list and times.dtype.kind in "iuf" and times.size > 1 and (np.diff(times) > 0).all():
            return dataset.swap_dims({times.dims[0]: name})
    return dataset


def _is_marked(coordinate: Any) -> bool:
    marks = coordinate.attrs
    return bool(marks.get("axis") == "T" or " since " in str(marks.get("units")))


def is_component(dataset: Any, dimension: str) -> bool:
    """Return whether a dimension is named like one of components, or is labelled with text."""
    return dimension.lower() in _COMPONENTS or dataset[dimension].dtype.kind not in "iuf"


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


def axes_of_dimensions(dataset: Any, declared: dict[str, str]) -> dict[str, str]:
    """Return the axis that each dimension is. Raise `AmbiguousError` if time is in doubt."""
    times = [] if TIME in declared.values() else time_dimensions(dataset)
    times = [name for name in times if name not in declared]
    rivals = [name for name in times[1:] if dataset.sizes[name] > 1]
    if rivals:
        raise _which_is_time(dataset, declared, [times[0], *rivals])
    if times == ["T"] and not _is_marked(dataset["T"]):
        units = str(dataset["T"].attrs.get("units"))
        if units not in _TIME_UNITS and units.removesuffix("s") not in _TIME_UNITS:
            raise _which_is_time(dataset, declared, ["T", None])
    return _with_time(dataset, declared, next(iter(times), None))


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
