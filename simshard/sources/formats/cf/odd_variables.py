"""Reshapes or leaves out the variables that would otherwise make a whole file unreadable."""

from typing import Any

from simshard.model.wording import listed
from simshard.sources.formats.cf.coordinates import TIME_NAMES, is_marked_time, text_of
from simshard.sources.formats.cf.values import has_usable_packing
from simshard.sources.formats.exodus.netcdf import default_fill
from simshard.sources.formats.lazy_sample import NameNote


def left_out(reason: str, names: list[str]) -> str:
    """Return the note for variables that are not read."""
    return NameNote(f"Left out for {reason}: {listed(names)}.")


def without_odd_variables(dataset: Any, notes: list[str]) -> Any:
    """Return a dataset without the variables that cannot be read, which `notes` then name."""
    odd: dict[str, list[str]] = {}
    for name, variable in dataset.variables.items():
        if reason := _oddity(dataset, str(name), variable):
            odd.setdefault(reason, []).append(name)
    notes += [left_out(reason, names) for reason, names in odd.items()]
    dataset = dataset.drop_vars([name for own in odd.values() for name in own]) if odd else dataset
    for name, variable in dataset.variables.items():
        # Such as FVCOM's `siglay(siglay, node)`, which is not that dimension's coordinates.
        if name in dataset.dims and variable.dims != (name,):
            dataset = dataset.drop_vars(name).assign({f"{name}_values": variable})
    return dataset


def with_members_apart(dataset: Any) -> Any:
    """Return the dataset with each member of a compound type as a variable, as in plain HDF5."""
    for name, array in dataset.data_vars.items():
        members = array.dtype.names or ()
        if members and not any(array.dtype[member].shape for member in members):
            values = array.values
            apart = {f"{name}_{key}": (array.dims, values[key], array.attrs) for key in members}
            dataset = dataset.drop_vars(name).assign(apart)
    return dataset


def _oddity(dataset: Any, name: str, variable: Any) -> str | None:
    if len(set(variable.dims)) < variable.ndim:
        return "having one dimension twice"
    if not has_usable_packing(variable):
        return "having a scale_factor or add_offset that is not one number"
    # Fields without any step are a run that failed, which is refused later.
    empty = [own for own, size in variable.sizes.items() if not size]
    if empty and not all(_is_time_of_fields(dataset, own) for own in empty):
        return "being empty"
    # Such as a map projection, which has only attributes.
    if not variable.ndim and text_of(variable, "cf_role") != "mesh_topology":
        fill = default_fill(variable.dtype)
        if fill is not None and variable.values == fill:
            return "having no value"
    return None


def _is_time_of_fields(dataset: Any, dimension: str) -> bool:
    is_time = str(dimension).lower() in TIME_NAMES or is_marked_time(dataset[dimension])
    return is_time and any(dimension in own.dims for own in dataset.data_vars.values())
