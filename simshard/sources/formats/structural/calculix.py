"""Reads a CalculiX `.frd`, in text or binary. pyvista-frd-reader parses its mesh."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import NoReturn

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import Cells
from simshard.model.meshes.mesh import COMPONENT_NAMES, Fields, Mesh, Region
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shapes import narrowed
from simshard.model.meshes.solver_numbers import ELEMENT_NUMBERS, NODE_NUMBERS
from simshard.model.tree import Array
from simshard.sources.formats.damage import reporting_damage
from simshard.sources.formats.extras import import_extra
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.formats.structural.calculix_blocks import (
    FrdFile,
    ResultBlock,
    SetHeader,
    check_finished,
)
from simshard.sources.formats.structural.result_sets import Analysis, ResultSet, sample_of_sets
from simshard.sources.formats.text_numbers import float_or_none
from simshard.sources.formats.vtk.cells import cells_of

FRD_MARK = rb" {4}1C[^\n]*\n {4}(1U|2C)"
_ANALYSES: dict[int, Analysis] = {0: "static", 1: "transient", 2: "modal", 4: "buckling"}
# The names of components, by how CalculiX's own end.
_COMPONENTS = {"1 2 3": "x y z", "X Y Z": "x y z", "XX YY ZZ XY YZ ZX": "xx yy zz xy yz xz"}


def read_calculix(path: Path, notes: list[str]) -> LazySample:
    """Read a `.frd`, with a step for each increment, mode or frequency."""
    check_finished(path)
    with _reporting_damage(path):
        file = FrdFile(path)
    if not file.results:
        raise SampleError(
            f"{path.name} holds no results. Ask ccx for them with *NODE FILE or *EL FILE or, if it "
            "is only a mesh, list it in exclude"
        )
    model, sets = _Model(file, notes), list[ResultSet]()
    for blocks in _by_set(file.results):
        header, analysis = blocks[0].header, _analysis(blocks)
        load_step = header.load_step
        # ccx gives every buckling step the number 1, and starts it with its static state.
        if sets and _ANALYSES.get(header.analysis_type) == "buckling":
            load_step = sets[-1].load_step + (analysis == "static")
        sets.append(ResultSet(analysis, header.value, load_step, partial(model.read, blocks)))
    return replace(sample_of_sets(sets), is_whole=True)


def _reporting_damage(path: Path, *errors: type[Exception]) -> AbstractContextManager[None]:
    return reporting_damage(path.name, ValueError, LookupError, TypeError, *errors)


def _by_set(blocks: list[ResultBlock]) -> list[list[ResultBlock]]:
    """Group the blocks into sets. A field that comes again starts another, so none is lost."""
    sets: list[list[ResultBlock]] = []
    for block in blocks:
        last = sets[-1] if sets else []
        if last and all(own.header == block.header and own.name != block.name for own in last):
            last.append(block)
        else:
            sets.append([block])
    return sets


def _analysis(blocks: list[ResultBlock]) -> Analysis:
    header = blocks[0].header
    # The modes of a complex frequency analysis have no type of their own.
    other: Analysis = "static" if header.nodal_diameter is None else "modal"
    analysis = _ANALYSES.get(header.analysis_type, other)
    # Steady-state dynamics has the type of a transient, but imaginary parts or no increments.
    is_complex = any(block.name.endswith("I") for block in blocks)
    has_no_time = header.increment == 0 and header.value and not header.text
    if analysis == "transient" and (is_complex or has_no_time):
        return "harmonic"
    return "static" if analysis == "buckling" and not header.value else analysis


def _global_values(header: SetHeader) -> Fields:
    """Return what tells a set apart, beside its value."""
    if header.nodal_diameter not in (None, -1):
        return {"nodal_diameter": np.array([header.nodal_diameter], np.int64)}
    # Under a periodic load that is not harmonic, the sets are times in the period of a frequency.
    frequency = float_or_none(header.text) if header.increment == 0 else None
    return {} if frequency is None else {"load_frequency": np.array([frequency])}


class _Model:
    """The mesh of a file, which is read once, and takes the fields of any set."""

    def __init__(self, file: FrdFile, notes: list[str]) -> None:
        self._file, self._notes = file, notes
        self._library = import_extra("pyvista_frd", "calculix", file.path)

    def read(self, blocks: list[ResultBlock]) -> tuple[list[Mesh], Fields]:
        """Return the mesh with the fields of one set, and that set's values for `Global`."""
        with _reporting_damage(self._file.path, self._library.FRDError):
            mesh = self._mesh
            fields = {block.name: self._field(block) for block in blocks}
        remarks = {
            ("point", block.name): {COMPONENT_NAMES: "\n".join(_component_names(block.components))}
            for block in blocks
            if block.components[1:]
        }
        mesh = replace(mesh, point_fields=fields | mesh.point_fields, field_remarks=remarks)
        return [mesh], _global_values(blocks[0].header)

    @cached_property
    def _mesh(self) -> Mesh:
        file = self._file
        with self._library.NativeFile.from_bytes(file.mesh_bytes()) as native:
            # The library passes over what it cannot parse.
            nodes, elements = file.nodes.records, file.elements.records
            if native.diagnostics or (native.n_points, native.n_cells) != (nodes, elements):
                raise ValueError(
                    f"its {nodes:,} nodes and {elements:,} elements cannot all be read"
                )
            points = np.array(native.points)
            rows = Ragged(
                narrowed(np.array(native.cell_connectivity)), np.array(native.cell_offsets)
            )
            cells = cells_of(np.array(native.cell_types), rows, _no_polyhedra, points, self._notes)
            return Mesh(
                points,
                cells,
                {NODE_NUMBERS: narrowed(np.array(native.node_ids))},
                {ELEMENT_NUMBERS: narrowed(np.array(native.cell_ids))},
                regions=list(self._regions(cells)),
                remarks={"FlatAxis": "None"} if self._are_shells(points, cells) else {},
            )

    def _are_shells(self, points: Array, cells: Cells) -> bool:
        """Return whether 2-D cells lie or move out of the plane of x and y, as only shells can."""
        if cells.dimension != 2:
            return False
        blocks = [block for block in self._file.results if block.name == "DISP"]
        moves = (self._file.values(block)[1] for block in blocks[:1] + blocks[1:][-1:])
        sizes = (np.abs(own).max(axis=0, initial=0) for own in (points - points[:1], *moves))
        return any(size[2:].sum() > 1e-6 * size.max() for size in sizes)

    def _regions(self, cells: Cells) -> Iterator[Region]:
        """Yield the cells of each material. A region has one dimension, so it may take several."""
        file, seen = self._file, set()
        for dimension, span in cells.spans.items():
            ids = np.sort(cells.order[span])
            materials = file.materials[ids]
            order = np.argsort(materials, kind="stable")
            distinct, starts = np.unique(materials[order], return_index=True)
            for material, own in zip(
                distinct.tolist(), np.split(ids[order], starts[1:]), strict=True
            ):
                name = file.material_name(material)
                yield Region(f"{name}_{dimension}D" if material in seen else name, own)
                seen.add(material)

    def _field(self, block: ResultBlock) -> Array:
        """Return a block's values for all the nodes, masked where it has none."""
        numbers, values = self._file.values(block)
        values = values if block.components[1:] else values[:, 0]
        nodes = self._mesh.point_fields[NODE_NUMBERS]  # the library sorts them
        if np.array_equal(numbers, nodes):
            return np.array(values, order="F")
        rows = np.searchsorted(nodes, numbers).clip(max=len(nodes) - 1)
        is_known = nodes[rows] == numbers
        if not is_known.all():
            self._note(f"{block.name} has values at nodes that the mesh lacks. They are left out.")
        rows, values = rows[is_known], values[is_known]
        zeros = np.zeros((len(nodes), *values.shape[1:]), values.dtype)
        field: Array = np.ma.array(zeros, mask=True)
        field[rows] = values
        if not np.array_equal(field[rows], values, equal_nan=True):
            self._note(f"{block.name} has several values at some nodes. Only the last is kept.")
        return field

    def _note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.append(text)


def _no_polyhedra(ids: Array) -> NoReturn:
    raise ValueError("it has polyhedra, which CalculiX does not write")


def _component_names(own: list[str]) -> list[str]:
    """Return the usual names for a vector's or a tensor's components, or else CalculiX's."""
    for ends, names in _COMPONENTS.items():
        start = own[0].removesuffix(ends.split()[0])
        if own == [start + end for end in ends.split()]:
            return names.split()
    return own
