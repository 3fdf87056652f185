"""Reshapes or leaves out the variables that would otherwise make a whole file unreadable."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from simshard.model.wording import listed
from simshard.sources.formats.cf.coordinates import TIME_NAMES, is_marked_time, text_of
from simshard.sources.formats.cf.values import has_usable_packing
from simshard.sources.formats.exodus.netcdf import default_fill
from simshard.sources.formats.lazy_sample import NameNote, QuietNote

# In the `encoding` of a dataset that has no odd variables left: the notes for each of its samples.
NOTES = "simshard_notes"


def left_out(reason: str, names: list[str]) -> str:
    """Return the note for variables that are not read."""
    return NameNote(f"Left out for {reason}: {listed(names)}.")


def without_odd_variables(dataset: Any, earlier: Sequence[str] = ()) -> Any:
    """Return a dataset without the variables that cannot be read, and with `NOTES` of them."""
    if NOTES in dataset.encoding:
        return dataset
    notes = list(earlier)
    odd: dict[str, list[str]] = {}
    for name, variable in dataset.variables.items():
        if reason := _oddity(dataset, str(name), variable):
            odd.setdefault(reason, []).append(name)
    for reason, names in odd.items():
        note = left_out(reason, names)
        is_usual = all("grid_mapping_name" in dataset.variables[name].attrs for name in names)
        notes.append(QuietNote(note) if is_usual else note)
    dataset = dataset.drop_vars([name for own in odd.values() for name in own])
    for name, variable in dataset.variables.items():
        # Such as FVCOM's `siglay(siglay, node)`, which is not that dimension's coordinates.
        if name in dataset.dims and variable.dims != (name,):
            dataset = dataset.drop_vars(name).assign({f"{name}_values": variable})
    dataset.encoding = dataset.encoding | {NOTES: notes}
    return dataset


def without_blank_coordinates(dataset: Any, notes: list[str]) -> Any:
    """Return a decoded dataset without coordinates that have no value, unlike their fields."""
    variables = dataset.variables

    def is_blank(variable: Any) -> bool:
        return bool(variable.dtype.kind == "f" and np.isnan(variable.values).all())

    blank = [
        name
        for name in dataset.dims
        if name in variables and is_blank(variables[name])
        if any(
            name in v.dims and v.dtype.kind in "iuf" and not is_blank(v) for v in variables.values()
        )
    ]
    if not blank:
        return dataset
    notes.append(left_out("having no value", blank))
    return dataset.drop_vars(blank)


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
    if variable.dtype.kind == "O":
        try:
            variable.to_numpy()
        except UnicodeError:
            return "not being in its encoding"
    # Such as a map projection, which has only attributes.
    if not variable.ndim and text_of(variable, "cf_role") != "mesh_topology":
        fill = default_fill(variable.dtype)
        if fill is not None and variable.values == fill:
            return "having no value"
    return None


def _is_time_of_fields(dataset: Any, dimension: str) -> bool:
    is_time = str(dimension).lower() in TIME_NAMES or is_marked_time(dataset[dimension])
    return is_time and any(dimension in own.dims for own in dataset.data_vars.values())
