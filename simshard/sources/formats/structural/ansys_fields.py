"""Reads one set of an Ansys result as fields on points, in the global frame."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from simshard.model.meshes.elements import CORNERS
from simshard.model.tree import Array
from simshard.sources.formats.structural.ansys_file import ResultFile, longs_in, naming_damage
from simshard.sources.formats.structural.ansys_mesh import AnsysMesh, ElementGroup

_UNDEFINED = 2.0**100
_ELEMENTS_AT_ONCE = 1 << 13
_TEMPERATURE = 20
# By record, the names of degrees of freedom. A vector is listed under the number of its x.
_VECTORS = {
    "NSL": {1: "displacement", 4: "rotation", 7: "vector_potential", 10: "velocity"},
    "VSL": {1: "velocity", 4: "angular_velocity"},
    "ASL": {1: "acceleration", 4: "angular_acceleration"},
    "RF": {1: "reaction_force", 4: "reaction_moment"},
}
_SCALARS = {17: "concentration", 19: "pressure", _TEMPERATURE: "temperature", 21: "voltage"}
# By record, its field and the numbers of values that it may have at a corner.
_CornerRecords = dict[str, tuple[str, tuple[int, ...]]]
_STRUCTURAL: _CornerRecords = {
    "ENS": ("stress", (6, 11)),
    "EEL": ("elastic_strain", (7,)),
    "EPL": ("plastic_strain", (7,)),
    "ECR": ("creep_strain", (7,)),
    "ETH": ("thermal_strain", (8,)),
}
_THERMAL: _CornerRecords = {"EGR": ("temperature_gradient", (3,)), "EFX": ("heat_flux", (3,))}
# What Ansys writes for nearly every element unless it is told not to.
ROUTINE = {
    *("misc. data (EMS)", "misc. non-sum values (EMN)", "nodal forces (ENF)"),
    *("volume and energies (ENG)", "element temperatures (EPT)"),
}
_TENSOR = ("xx", "yy", "zz", "xy", "yz", "xz")
_MATRIX, _ROWS, _COLUMNS = [[0, 3, 5], [3, 1, 4], [5, 4, 2]], [0, 1, 2, 0, 1, 0], [0, 1, 2, 1, 2, 2]


class PointField(NamedTuple):
    """A field that is masked where Ansys defines no value, and the names of its components."""

    values: Array
    components: Sequence[str] = ()


class SetReader:
    """Reads the fields of one set from all the files of a result, and lists what it leaves out."""

    def __init__(self, files: Sequence[ResultFile], model: AnsysMesh, index: int) -> None:
        self._files, self._model, self._index = files, model, index
        self.left_out: set[str] = set()

    def fields(self) -> dict[str, PointField]:
        """Return the fields by name."""
        fields: dict[str, PointField] = {}
        for record in _VECTORS:
            fields |= dict(self._named(record, self._at_nodes(record)))
        return fields | self._averages()

    def _freedoms(self, file: ResultFile) -> list[int]:
        """Return the numbers of the set's degrees of freedom, in the order of its records."""
        header = file.record(file.starts[self._index])
        return [int(number) for number in header[20 : 20 + min(header[19], 30)]]

    def _at_nodes(self, record: str) -> dict[int, Array]:
        """Return a record's values in the nodes' own frames, by degree of freedom."""
        columns: dict[int, Array] = {}
        for file in self._files:
            with naming_damage(file.path):
                if not (found := self._rows(file, record)):
                    continue
                numbers, freedoms, values = found
                places = self._model.places(numbers)
            for freedom, own in zip(freedoms, values.T, strict=True):
                if freedom not in columns:
                    columns[freedom] = np.full(len(self._model.numbers), _UNDEFINED)
                is_defined = (own != _UNDEFINED) & (places >= 0)
                columns[freedom][places[is_defined]] = own[is_defined]
        return columns

    def _rows(self, file: ResultFile, record: str) -> tuple[Array, list[int], Array] | None:
        """Return the nodes and the degrees of freedom of a record, and its table of values."""
        header, start = file.set_header(self._index), file.starts[self._index]
        if not header[f"ptr{record}"] or (record == "RF" and not header["nrf"]):
            return None
        pointer, nodes = start + header[f"ptr{record}"], file.solved_nodes
        freedoms = self._freedoms(file)
        if record == "RF":
            if self._files[1:]:  # nothing says whether a node that parts share has all or a share
                self.left_out.add("reactions, which are read only from a combined file")
                return None
            values, count = np.zeros((len(nodes), len(freedoms))), header["nrf"]
            places, forces = file.records(pointer, 2)
            values.reshape(-1)[longs_in(places, count) - 1] = forces[:count]
            return nodes, freedoms, values
        if record != "NSL":
            count = file.record(start + header["ptrEXT"])[126 if record == "VSL" else 127]
            choices = ([own for own in freedoms if own <= last] for last in (3, 6))
            if not (freedoms := next((own for own in choices if len(own) == count), [])):
                self.left_out.add(_VECTORS[record][1])
                return None
        records = file.records(pointer, 2)
        values = next(records).reshape(-1, len(freedoms))
        if len(values) < len(nodes):  # only some nodes were written, which the next record lists
            nodes = nodes[next(records) - 1]
        if len(values) != len(nodes):
            raise ValueError(f"a set has values for {len(values):,} of {len(nodes):,} nodes")
        return nodes, freedoms, values

    def _named(self, record: str, columns: dict[int, Array]) -> Iterator[tuple[str, PointField]]:
        """Yield the vectors, turned to the global frame, and then the other degrees of freedom."""
        for first, name in _VECTORS[record].items():
            if axes := [axis for axis in range(3) if first + axis in columns]:
                values = np.full((len(self._model.numbers), 3), _UNDEFINED)
                values[:, axes] = np.column_stack([columns.pop(first + axis) for axis in axes])
                values = _turned_at_nodes(values, self._model.angles)[:, axes]
                yield name, PointField(self._whole(values, record), ["xyz"[axis] for axis in axes])
        names = self._files[0].library.rst.DOF_REF | _SCALARS
        for freedom, values in columns.items():
            name = names.get(freedom, f"DOF{freedom}")
            if record == "RF":
                name = "reaction_heat_flow" if freedom == _TEMPERATURE else f"reaction_{name}"
            yield name, PointField(self._whole(values, record))

    def _whole(self, values: Array, record: str) -> Array:
        """Return the masked values of all points. A straight edge's middle has its ends' mean."""
        ends = values[self._model.straight_edges]
        middles = np.where((ends == _UNDEFINED).any(axis=1), _UNDEFINED, ends.mean(axis=1))
        values = np.concatenate([values, np.zeros_like(middles) if record == "RF" else middles])
        return np.ma.masked_array(values, values == _UNDEFINED)

    def _averages(self) -> dict[str, PointField]:
        """Return the results of elements, as their mean at each node that is a corner."""
        sums: dict[str, Array] = {}  # a row for each component, and a last one that counts
        size = len(self._model.mesh.points)
        for file in self._files:
            with naming_damage(file.path):
                for name, nodes, values in self._at_corners(file):
                    if name not in sums:
                        sums[name] = np.zeros((values.shape[-1] + 1, size))
                    columns = [*values.reshape(nodes.size, -1).T, 1.0]
                    for total, column in zip(sums[name], columns, strict=True):
                        np.add.at(total, nodes.ravel(), column)
        fields = {}
        for name, totals in sums.items():
            means = (totals[:-1] / np.maximum(totals[-1], 1)).T
            mask = np.repeat(totals[-1, :, None] == 0, means.shape[1], axis=1)
            components = _TENSOR if means.shape[1] == 6 else "xyz"
            fields[name] = PointField(np.ma.masked_array(means, mask), components)
        return fields

    def _at_corners(self, file: ResultFile) -> Iterator[tuple[str, Array, Array]]:
        """Yield batches of a field's name, cells' corners, and the global values at those."""
        if not (offset := file.set_header(self._index)["ptrESL"]):
            return
        start = file.starts[self._index] + offset
        offsets = longs_in(file.record(start), file.geometry["nelm"])
        # With other physics, the records of gradients and fluxes hold those too.
        is_thermal = [own for own in self._freedoms(file) if own > 6] == [_TEMPERATURE]
        known = _STRUCTURAL | _THERMAL if is_thermal else _STRUCTURAL
        for group in (group for group in self._model.groups if group.file is file):
            written = np.flatnonzero(offsets[group.rows])
            for first in range(0, len(written), _ELEMENTS_AT_ONCE):
                rows = written[first : first + _ELEMENTS_AT_ONCE]
                corners = group.block.values[rows, : len(group.corners)]
                own = offsets[group.rows[rows]]
                for name, fits, values in self._of_elements(group, start, own, known):
                    yield name, corners[fits], values

    def _of_elements(
        self, group: ElementGroup, start: int, offsets: Array, known: _CornerRecords
    ) -> Iterator[tuple[str, Array, Array]]:
        """Yield a field's name, which of the elements at `offsets` have it, and their values."""
        file, count, starts = group.file, CORNERS[group.type.shape], start + offsets
        titles = file.library.rst.element_index_table_info
        table, lengths = file.table(start, offsets, len(titles))
        if not lengths.all() or (offsets < 0).any():
            raise ValueError("the list of an element's results is empty")
        index = dict(zip(titles, table.astype(np.int64).T, strict=True))
        angles, has_frame = _frames(group, starts, index.pop("EUL"))
        suffixes = ("_bottom", "_top") if group.type.is_shell else ("",)
        for record in (record for record, own in index.items() if own.any()):
            if record not in known:
                self.left_out.add(f"{titles[record].lower()} ({record})")
                continue
            name, widths = known[record]
            most = max(group.type.surfaces, default=0) * count * max(widths)
            table, lengths = file.table(starts, index[record], most)
            is_left = lengths > 0
            for surfaces, width in product(group.type.surfaces, widths):
                size = surfaces * count * width
                if (fits := has_frame & (lengths == size)).any():
                    is_left &= ~fits
                    stored = table[fits, :size].reshape(-1, surfaces, count, width)
                    for surface, suffix in enumerate(suffixes):
                        values = stored[:, surface, group.corners, :6]
                        if name.endswith("strain"):
                            values[..., 3:] /= 2  # Ansys has engineering shear strains
                        _turn(values, angles[fits][:, group.corners])
                        yield name + suffix, fits, values
            if is_left.any():
                self.left_out.add(f"{name} of {group.type.name}")


def _frames(group: ElementGroup, starts: Array, offsets: Array) -> tuple[Array, Array]:
    """Return the angles of the elements' frames at each corner, and whether they are known."""
    size = 3 * CORNERS[group.type.shape]
    table, lengths = group.file.table(starts, offsets, size + 2)
    angles = table[:, :size].reshape(len(table), -1, 3)
    if group.type.is_shell:  # the angles of its outer layers follow
        return angles, (size <= lengths) & (lengths <= size + 2) & ~table[:, size:].any(axis=1)
    angles[lengths == 3] = angles[lengths == 3, :1]
    return angles, np.isin(lengths, (0, 3, size))


def _axes(angles: Array) -> Array:
    """Return the matrices whose columns are a frame's axes: turned about z, its x, then its y."""
    from scipy.spatial.transform import Rotation

    return np.asarray(Rotation.from_euler("ZXY", angles, degrees=True).as_matrix())


def _turn(values: Array, angles: Array) -> None:
    """Turn vectors or symmetric tensors from frames with these angles to the global one."""
    if (is_turned := angles.any(axis=-1)).any():
        axes, own = _axes(angles[is_turned]), values[is_turned]
        if own.shape[1] == 3:
            values[is_turned] = (axes @ own[..., None])[..., 0]
        else:
            values[is_turned] = (axes @ own[:, _MATRIX] @ axes.swapaxes(1, 2))[:, _ROWS, _COLUMNS]


def _turned_at_nodes(values: Array, angles: Array) -> Array:
    """Return vectors in the global frame. A component that needs an undefined one is undefined."""
    is_undefined = values == _UNDEFINED
    values = np.where(is_undefined, 0, values)
    _turn(values, angles)
    if (rows := angles.any(axis=1) & is_undefined.any(axis=1)).any():
        needs = np.abs(_axes(angles[rows])) > 1e-12
        is_undefined[rows] = (needs & is_undefined[rows, None]).any(axis=2)
    return np.where(is_undefined, _UNDEFINED, values)
