"""Reads LS-DYNA's `d3plot` with its family of files, a state at a time."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.mesh import COMPONENT_NAMES, Fields, Mesh
from simshard.model.meshes.sizes import check_sizes
from simshard.model.tree import Array
from simshard.sources.formats.damage import reporting_damage
from simshard.sources.formats.lazy_sample import LazySample, QuietNote
from simshard.sources.formats.structural.dyna_database import Database
from simshard.sources.formats.structural.dyna_family import State, adapted_meshes
from simshard.sources.formats.structural.dyna_mesh import element_rows, undeformed_mesh
from simshard.sources.formats.structural.result_sets import ResultSet, sample_of_sets

_ENERGIES = ("kinetic_energy", "internal_energy", "total_energy")
_AT_NODES = ("displacement", "velocity", "acceleration", "temperature", "heat_flux")
# By lasso's names, those that have a value at each integration point.
_AT_INTEGRATION_POINTS = {"stress": "stress", "effective_plastic_strain": "plastic_strain"}
_OF_ELEMENTS = {
    "shell": ("thickness",),
    "beam": ("axial_force", "shear_force", "bending_moment", "torsion_moment"),
}
# By their number. `s` and `t` are the axes of a beam's cross section.
_COMPONENTS = {2: "s\nt", 3: "x\ny\nz", 6: "xx\nyy\nzz\nxy\nyz\nxz"}
# What the solver writes unasked, and is not read.
_ROUTINE = re.compile(r"global |part |rigid wall |shell (bending|shear|normal|unknown|internal) ")
_RIGID = 20  # the type of material
# Any parts of the mesh that are not read, by the header's count of them.
_LEFT_OUT = {
    "n_shells_8_nodes": "the midside nodes of shells",
    "n_solids_20_node_hexas": "the midside nodes of hexahedra",
}


def read_dyna(path: Path, notes: list[str]) -> LazySample:
    """Read the family that begins with `path`. A state is read only when its step is."""
    if adapted := adapted_meshes(path):
        raise SampleError(
            f"{path.name} is of an adaptive run, whose mesh changes in {adapted[0].name}. That is "
            "not read. Move the files of one mesh to a folder of their own to read those"
        )
    database = Database(path)
    with reporting_damage(path.name, LookupError, SampleError, problem="is damaged"):
        results = _Results(database)
    left_out = results.left_out()
    for note, is_routine in ((str, False), (QuietNote, True)):
        if names := [name for name in left_out if bool(_ROUTINE.match(name)) == is_routine]:
            notes.append(note(f"Left out of {path.name}: {', '.join(names)}."))
    sets = [
        ResultSet("transient", state.time, 1, partial(results.read, state))
        for state in database.states
    ]
    return sample_of_sets(sets)


class _Results:
    """Puts the arrays of a state on the mesh. Each that is used is taken out of `arrays`."""

    def __init__(self, database: Database) -> None:
        self._database, geometry = database, database.geometry
        self._mesh, self._rows = undeformed_mesh(geometry), element_rows(geometry)
        check_sizes(self._mesh)  # here, where the error gets the file's name
        self._rigid = np.zeros(len(self._mesh.cells.order), bool)
        if (materials := geometry.get("part_material_type")) is not None:
            for kind, rows in self._rows.items():
                self._rigid[rows] = materials[geometry[f"element_{kind}_part_indexes"]] == _RIGID
        if database.rigid_shells not in (0, self._rigid[self._rows.get("shell", slice(0))].sum()):
            raise SampleError("its count of rigid shells does not fit its materials")

    def read(self, state: State) -> tuple[list[Mesh], Fields]:
        """Return the mesh with a state's fields, and the energies of the whole model."""
        return self._take(self._database.arrays(state))

    def left_out(self) -> list[str]:
        """Name what the states and the mesh have that is not read."""
        arrays = self._database.arrays(self._database.states[0])
        self._take(arrays)
        names = [name.removeprefix("element_").replace("_", " ") for name in arrays]
        header = self._database.header
        return names + [what for count, what in _LEFT_OUT.items() if getattr(header, count)]

    def _take(self, arrays: Fields) -> tuple[list[Mesh], Fields]:
        del arrays["timesteps"]
        mesh = self._mesh
        at_points, at_cells = self._point_fields(arrays), self._cell_fields(arrays)
        remarks = {
            (location, name): {COMPONENT_NAMES: _COMPONENTS[values.shape[1]]}
            for location, fields in (("point", at_points), ("cell", at_cells))
            for name, values in fields.items()
            if values.ndim > 1
        }
        mesh = replace(
            mesh,
            point_fields=mesh.point_fields | at_points,
            cell_fields=mesh.cell_fields | at_cells,
            field_remarks=remarks,
        )
        energies = _popped(arrays, "global", _ENERGIES)
        return [mesh], {name: np.array([value]) for name, value in energies.items()}

    def _point_fields(self, arrays: Fields) -> Fields:
        header, points = self._database.header, self._mesh.points
        # lasso and the manual disagree on the order of a thick thermal shell's three temperatures.
        names = [
            n for n in _AT_NODES if n != "temperature" or not header.has_node_temperature_layers
        ]
        fields = {name: own.copy() for name, own in _popped(arrays, "node", names).items()}
        if header.raw_header["iu"] == 1:  # positions, where 2 means displacements
            fields["displacement"] -= points
        if "node_is_alive" in arrays or "sph_deletion" in arrays:
            deleted = arrays.pop("node_is_alive", np.ones(len(points))) == 0
            if "sph_deletion" in arrays:
                deleted[self._database.geometry["sph_node_indexes"]] |= arrays.pop("sph_deletion")
            fields["node_deleted"] = deleted.astype(np.int32)
        return fields

    def _cell_fields(self, arrays: Fields) -> Fields:
        """Return the fields of all elements. Those of deleted and rigid ones are masked."""
        fields: Fields = {}
        undefined = self._rigid
        if self._rows and self._database.header.has_element_deletion_data:
            alive = np.concatenate([arrays.pop(f"element_{kind}_is_alive") for kind in self._rows])
            fields["deleted"], undefined = (alive == 0).astype(np.int32), undefined | (alive == 0)
        parts = defaultdict(list)
        for kind, rows in self._rows.items():
            is_short = kind == "shell" and self._database.rigid_shells
            own = rows.start + np.flatnonzero(~self._rigid[rows]) if is_short else rows
            for name, values in _element_values(arrays, kind):
                parts[name].append((own, values))
        for name, given in parts.items():
            shape, dtype = (len(undefined), *given[0][1].shape[1:]), given[0][1].dtype
            data, mask = np.zeros(shape, dtype), np.ones(shape, bool)
            for own, values in given:
                data[own], mask[own] = values, False
            mask[undefined] = True
            fields[name] = np.ma.array(data, mask=mask)
        return fields


def _element_values(arrays: Fields, kind: str) -> Iterator[tuple[str, Array]]:
    """Yield the fields of one kind of element, for each integration point and for all of them."""
    yield from _popped(arrays, f"element_{kind}", _OF_ELEMENTS.get(kind, ())).items()
    at_points = _popped(arrays, f"element_{kind}", _AT_INTEGRATION_POINTS)
    for name, values in at_points.items():
        count = values.shape[1]
        if (kind, count) == ("solid", 1):
            suffixes = [""]
        elif count == 3:  # only then does the solver write a mid-surface, and write it first
            suffixes = ["", "_inner", "_outer"]
        else:
            suffixes = [f"_ip{number + 1}" for number in range(count)]
            yield _AT_INTEGRATION_POINTS[name], _mean(values, at_points.values())
        for number, suffix in enumerate(suffixes):
            yield _AT_INTEGRATION_POINTS[name] + suffix, values[:, number]


def _mean(values: Array, results: Iterable[Array]) -> Array:
    """Average over the points that have any result, as an element may not fill the file's room."""
    used = np.any([np.atleast_3d(own).any(axis=2) for own in results], axis=0).sum(axis=1)
    return np.asarray(values.sum(axis=1).T / np.maximum(used, 1).astype(values.dtype)).T


def _popped(arrays: Fields, prefix: str, names: Iterable[str]) -> Fields:
    """Take those of the named arrays out of `arrays` that are there."""
    return {name: arrays.pop(f"{prefix}_{name}") for name in names if f"{prefix}_{name}" in arrays}
