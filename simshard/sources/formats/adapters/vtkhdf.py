"""Reads VTKHDF files, with every step."""

from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from simshard.model.meshes.pieces import GHOSTS
from simshard.model.tree import Node
from simshard.model.vtk.library import complaints_raised, vtk_module
from simshard.model.wording import listed
from simshard.sources.formats.adapters.vtkhdf_layout import checked_times
from simshard.sources.formats.damage import reporting_misfits
from simshard.sources.formats.hdf5 import check_written, objects_below, open_hdf5
from simshard.sources.formats.lazy_sample import LazySample, NameNote, by_time
from simshard.sources.formats.vtk.mesh import parts_of_object
from simshard.sources.formats.vtk.parts import TIME_NAMES, time_among, tree_of_parts

_HOLDERS = ("PointData", "CellData", "FieldData")


def read_vtkhdf(path: Path, notes: list[str]) -> LazySample:
    """Find a file's times and the names of its arrays. VTK reads each step when it is wanted."""
    module = vtk_module("vtkIOHDF", "Reading VTKHDF files")
    names: set[str] = set()
    with open_hdf5(path) as file:
        # This also refuses what leads nowhere or was never written, which VTK fills in.
        for above, item in objects_below({(): file["VTKHDF"]}, path):
            if isinstance(item, h5py.Dataset):
                check_written(item)
                names |= {above[-1]} if above[-2:-1] and above[-2] in _HOLDERS else set()
        with reporting_misfits(path.name):
            times = checked_times(file["VTKHDF"], notes)
        stated = file["VTKHDF"].get("FieldData", {})
        own_time = time_among(
            {name: np.asarray(stated[name]) for name in TIME_NAMES if name in stated}
        )
    times = times or ([] if own_time is None else [own_time])
    steps = [partial(_tree, module, path, names, notes, n) for n in range(len(times) or 1)]
    return LazySample(by_time(times or [0], steps, notes), timed=bool(times))


def _tree(
    module: Any, path: Path, names: set[str], notes: list[str], step: int, time: float
) -> Node:
    with complaints_raised(path):
        reader = module.vtkHDFReader()
        reader.SetFileName(str(path))
        reader.SetStep(step)
        reader.Update()
    with reporting_misfits(path.name):
        parts = list(parts_of_object(reader.GetOutputDataObject(0), "", notes))
        tree = tree_of_parts(parts, path.name, time)
    holders = (
        own for _, mesh, values in parts for own in (mesh.point_fields, mesh.cell_fields, values)
    )
    if lost := names.difference([GHOSTS], *holders):
        notes.append(
            NameNote(f"Not carried, since VTK does not read them: {listed(sorted(lost))}.")
        )
    return tree
