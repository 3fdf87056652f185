"""Turns what a user's constructor, reader or transform returns into a `Sample`.

An object of VTK, PyVista or xarray gives what its file would. None of them is imported here.
"""

import sys
from collections.abc import Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from simshard.codec.given import as_sample
from simshard.model.errors import SampleError
from simshard.model.lazy_array import with_arrays_loaded
from simshard.model.meshes.mesh import Fields
from simshard.model.naming import with_cgns_names
from simshard.model.sample import Sample
from simshard.model.tree import Node
from simshard.sources.formats.labelled import sample_of_groups
from simshard.sources.formats.lazy_sample import LazySample, with_missing_globals
from simshard.sources.formats.vtk.mesh import parts_of_object, values_of_object
from simshard.sources.formats.vtk.parts import INSIDE, NamedMesh, time_among, tree_of_parts


def sample_of(given: Any, notes: list[str]) -> Sample:
    """Return any object that can stand for a sample as one. `notes` gets what is left out."""
    if meshes := meshes_in(given):
        steps = (_step(mesh, time, notes) for time, mesh in meshes.items())
        return as_sample(Sample(dict(steps)))
    if (groups := _xarray_groups(given)) is not None:
        return _loaded(sample_of_groups(groups, Path("the dataset"), notes))
    return as_sample(given)


def meshes_in(given: Any) -> Mapping[float | None, Any]:
    """Return the objects of VTK or PyVista by time. One that is given alone is under None."""
    if _is_vtk(given):
        return {None: given}
    if not (isinstance(given, dict) and any(map(_is_vtk, given.values()))):
        return {}
    if not all(isinstance(time, Real) and _is_vtk(mesh) for time, mesh in given.items()):
        raise SampleError(
            "a dict of meshes must map each time to a mesh. For several zones, return a "
            "pyvista.MultiBlock, and put any parameters in its field_data"
        )
    return given


def _is_vtk(given: Any) -> bool:
    return hasattr(type(given), "IsA") and bool(given.IsA("vtkDataObject"))


def _step(data: Any, time: float | None, notes: list[str]) -> tuple[float, Node]:
    """Return a time and the tree of a mesh or of blocks. By default the field data has the time."""
    own: Fields = {}
    parts = list(_parts(data, "", own, notes))
    if time is None:
        time = time_among(own | (parts[0].values if parts else {})) or 0.0
    tree = tree_of_parts(parts, f"the {type(data).__name__}", time := float(time))
    return time, with_cgns_names(with_missing_globals(tree, time, own))


def _parts(data: Any, name: str, own: Fields, notes: list[str]) -> Iterator[NamedMesh]:
    """Yield the meshes, named as in a `.vtm`. `own` gets the field data of what holds them."""
    if not data.IsA("vtkMultiBlockDataSet"):
        yield from parts_of_object(data, name, notes)
        return
    for key, value in values_of_object(data, notes).items():
        is_taken = key in own and own[key].tobytes() != value.tobytes()
        own[f"{name.replace(INSIDE, '_')}_{key}" if is_taken else key] = value
    for index in range(data.GetNumberOfBlocks()):
        if (block := data.GetBlock(index)) is not None:
            inner = INSIDE.join(filter(None, [name, data.GetMetaData(index).Get(data.NAME())]))
            yield from _parts(block, inner, own, notes)


def _xarray_groups(given: Any) -> dict[str, Any] | None:
    """Return the datasets of one of xarray's objects by their groups, or None for any other."""
    if not (xarray := sys.modules.get("xarray")):
        return None
    if isinstance(given, xarray.DataArray):
        if given.name is None:
            raise SampleError('the DataArray has no name. Give it one, as with .rename("u")')
        given = given.to_dataset()
    if hasattr(xarray, "DataTree") and isinstance(given, xarray.DataTree):
        groups = {node.path.strip("/"): node.to_dataset(inherit=False) for node in given.subtree}
    elif isinstance(given, xarray.Dataset):
        groups = {"": given}
    else:
        return None
    return {name: _with_dates_as_numbers(xarray, dataset) for name, dataset in groups.items()}


def _with_dates_as_numbers(xarray: Any, dataset: Any) -> Any:
    """Return a dataset with dates and durations as a file has them: numbers with their units."""
    for name, given in dataset.variables.items():
        if given.dtype.kind in "mMO":
            dates, durations = xarray.coders.CFDatetimeCoder(), xarray.coders.CFTimedeltaCoder()
            if (numbers := durations.encode(dates.encode(given))) is not given:
                dataset = dataset.assign({name: numbers})  # A coordinate stays one.
    return dataset


def _loaded(lazy: LazySample) -> Sample:
    first = min(lazy.steps)
    trees = {time: step(time) for time, step in sorted(lazy.steps.items())}
    trees[first] = with_missing_globals(trees[first], first, lazy.constants)
    return Sample({time: with_cgns_names(with_arrays_loaded(tree)) for time, tree in trees.items()})
