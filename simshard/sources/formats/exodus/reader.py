"""Reads Exodus II as one undisplaced zone, whose blocks and sets are named regions."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.cells import Cells
from simshard.model.meshes.elements import dimension_of
from simshard.model.meshes.mesh import Fields, Mesh, Region, Remarks
from simshard.model.meshes.zones import tree_of
from simshard.model.times import format_time
from simshard.model.tree import Array, Node, as_text
from simshard.model.wording import listed
from simshard.sources.formats.exodus.mesh import count_of, element_blocks, side_faces
from simshard.sources.formats.exodus.netcdf import NetCdf, UnwrittenError
from simshard.sources.formats.lazy_sample import TIMESTAMP, LazySample, by_time

_UNCARRIED = {
    r"vals_(edge|face|eset|fset|blob).*": "variables on edges, faces or blobs",
    r"(edge_es|face_fs)\d+": "edge sets and face sets",
    r"assembly_entity\d+": "assemblies",
    r"frame_coordinates": "coordinate frames",
    r"(node|elem)_map\d+": "named maps",
    r"vals_.*_red_.*": "reduction variables",
}
# By the prefix of a kind of set: the word in its variables' names, and its name if it has none.
_SETS = {"ns": ("nset", "nodeset"), "ss": ("sset", "sideset"), "els": ("elset", "elementset")}
# The end of the name of one processor's share: the number of processors, and its own.
_SHARE = re.compile(
    r"(?i)\.(?:e|exo|ex2|exii|exoii|g|gen|nem|par)(?:-s\.?[0-9]+)?\.([0-9]+)\.[0-9]+$"
)
_FILE_NAME = re.compile(r"\w\.(e|exo|ex2|exii|g|gen)\b")


def read_exodus(path: Path, notes: list[str]) -> LazySample:
    """Open an Exodus II file, and note which kinds of its data are left out."""
    file = NetCdf(path)
    if not {"coord", "coordx"} & file.variables.keys():
        raise SampleError(f"{path.name} is netCDF but not Exodus II: it has no coordinates")
    _check_is_whole(file)
    lost = [
        what
        for name, what in _UNCARRIED.items()
        if any(map(re.compile(name).fullmatch, file.variables))
    ]
    if lost:
        notes.append(f"Not carried from Exodus: its {listed(lost)}.")
    model = _ExodusModel(file, notes)
    try:
        times = file.read_if_present("time_whole")
    except UnwrittenError:
        raise SampleError(f"{path.name} is cut short: a step has no time") from None
    if not times.size:
        return LazySample({0.0: partial(model.tree, None)}, timed=False)
    return LazySample(by_time(times, [partial(model.tree, n) for n in range(times.size)], notes))


def _check_is_whole(file: NetCdf) -> None:
    """Raise `SampleError` if a file's dimensions, or else its name, show it to be a share."""
    name, by_name = file.path.name, _SHARE.search(file.path.name)
    shares = file.dimensions.get("num_processors", int(by_name[1]) if by_name else 1)
    if file.dimensions.get("num_procs_file", 1) < shares:
        raise SampleError(f"{name} is one processor's share of {shares}. Join the shares with epu")


def _remarks(file: NetCdf) -> Remarks:
    """Return the title and the programs, without what says when or where they were written."""
    title = file.texts.get("title", "")
    records = file.read_if_present("qa_records")
    return {
        "Title": "" if TIMESTAMP.search(title) or _FILE_NAME.search(title) else title,
        "Programs": "\n".join(" ".join(map(_text, record[:2])).strip() for record in records),
    }


def _text(characters: Array) -> str:
    return as_text(np.asarray(characters)).partition("\0")[0].strip()


class _ExodusModel:
    """An Exodus file's mesh, which is read once, and its variables at each step."""

    def __init__(self, file: NetCdf, notes: list[str]) -> None:
        self._file, self._notes = file, notes
        self._known_names: dict[str, list[str]] = {}

    def tree(self, step: int | None, time: float) -> Node:
        """Return the tree of one step or, if `step` is None, of the mesh alone."""
        mesh, keys = self._mesh
        if step is None:
            return tree_of([mesh], {}, time)
        regions = [
            replace(region, fields=region.fields | self._variables(kind, suffix, step))
            for region, (kind, suffix) in zip(mesh.regions, keys, strict=True)
        ]
        solids = [
            region
            for region, (kind, _) in zip(regions, keys, strict=True)
            if kind == "elem" and self._is_highest(region.members[0])
        ]
        cell_fields = dict(mesh.cell_fields)
        # A variable that some blocks lack stays with the blocks that have it.
        for name in self._names("name_elem_var"):
            if solids and all(name in region.fields for region in solids):
                cell_fields[name] = np.zeros(len(mesh.cells.order), solids[0].fields[name].dtype)
                for region in solids:
                    cell_fields[name][region.members] = region.fields.pop(name)
        point_fields = self._variables("nod", "", step) or self._together("nod", step)
        mesh = replace(
            mesh,
            point_fields=mesh.point_fields | point_fields,
            cell_fields=cell_fields,
            regions=regions,
        )
        scalars = {name: value[None] for name, value in self._together("glo", step).items()}
        return tree_of([mesh], scalars, time)

    def _is_highest(self, element: int) -> bool:
        cells = self._mesh[0].cells
        return bool(cells.numbers[element] <= next(iter(cells.spans.values())).stop)

    def _names(self, variable: str, count: int = 0, fallback: str = "variable") -> list[str]:
        """Return the names in a variable, made distinct and with none blank."""
        if variable not in self._known_names:
            given = list(map(_text, self._file.read_if_present(variable))) or [""] * count
            ids = variable.replace("_names", "_prop1")
            stated = self._file.read_if_written(ids, []).tolist() if ids != variable else []
            numbers = stated or range(1, len(given) + 1)
            names: dict[str, None] = {}
            for name, number in zip(given, numbers, strict=True):
                names[name if name and name not in names else f"{name or fallback}_{number}"] = None
            self._known_names[variable] = list(names)
        return self._known_names[variable]

    def _variables(self, kind: str, suffix: str, step: int) -> Fields:
        names = enumerate(self._names(f"name_{kind}_var"), 1)
        stored = {name: f"vals_{kind}_var{number}{suffix}" for number, name in names}
        return {n: self._at(step, v, n) for n, v in stored.items() if v in self._file.variables}

    def _at(self, step: int, variable: str, name: str) -> Array:
        if step < self._file.variables[variable].shape[0]:
            with suppress(UnwrittenError):
                return self._file.read(variable, step)
        when = format_time(self._file.read("time_whole")[step])
        raise SampleError(f'it is cut short: "{name}" was not written at t={when}')

    def _together(self, kind: str, step: int) -> Fields:
        """Read variables that share one array: the global ones, and nodal ones in old files."""
        if (variable := f"vals_{kind}_var") not in self._file.variables:
            return {}
        values = self._at(step, variable, variable)
        return dict(zip(self._names(f"name_{kind}_var", len(values)), values, strict=True))

    def _attributes(self, variable: str, names: str) -> Fields:
        columns = np.ascontiguousarray(self._file.read_if_written(variable, self._notes).T)
        if not len(columns):
            return {}
        return dict(zip(self._names(names, len(columns), "attribute"), columns, strict=True))

    def _own_numbers(self, variable: str) -> Fields:
        """Return the solver's numbers for nodes or elements, unless they only count from 1."""
        numbers = self._file.read_if_written(variable, self._notes)
        return {} if (numbers == np.arange(1, len(numbers) + 1)).all() else {variable: numbers}

    def _points(self) -> Array:
        file = self._file
        if "coord" in file.variables:
            return file.read("coord").T
        return np.array([file.read(f"coord{x}") for x in "xyz" if f"coord{x}" in file.variables]).T

    def _sets(self, prefix: str, members: str) -> Iterator[tuple[int, str, Array]]:
        if count := count_of(self._file, prefix):
            for number, name in enumerate(
                self._names(f"{prefix}_names", count, _SETS[prefix][1]), 1
            ):
                if (variable := f"{members}_{prefix}{number}") in self._file.variables:
                    yield number, name, self._file.read(variable)

    def _factors(self, suffix: str) -> Fields:
        factors = self._file.read_if_written(f"dist_fact_{suffix}", self._notes)
        return {} if (factors == 1).all() else {"distribution_factors": factors}

    @cached_property
    def _mesh(self) -> tuple[Mesh, list[tuple[str, str]]]:
        """Return the mesh, and for each region the kind and suffix of its variables' names."""
        file, points = self._file, self._points()
        blocks, faces = element_blocks(file, points, self._notes)
        names = self._names("eb_names", count_of(file, "eb"), "block") if blocks else []
        regions: dict[tuple[str, str], Region] = {}

        def add(prefix: str, number: int, region: Region) -> None:
            if any(region.name == other.name for other in regions.values()):
                region.name += f"_{_SETS[prefix][1]}"
            region.fields |= self._factors(f"{prefix}{number}")
            regions[_SETS[prefix][0], f"{prefix}{number}"] = region

        own_numbers = self._own_numbers("elem_num_map")
        highest = max((dimension_of(block.cells.element) for block in blocks), default=0)
        for number, block, _ in blocks:
            fields = self._attributes(f"attrib{number}", f"attrib_name{number}")
            if dimension_of(block.element) < highest:
                fields |= {name: values[block.ids] for name, values in own_numbers.items()}
            regions["elem", f"eb{number}"] = Region(names[number - 1], block.ids, fields=fields)
        cells = [block.cells for block in blocks]
        first = sum(len(block.ids) for block in cells)
        for number, name, elements in self._sets("ss", "elem"):
            sides = list(side_faces(blocks, elements, file.read(f"side_ss{number}"), first))
            if sum(len(side.ids) for side in sides) != len(elements) or any(
                len(side.ids) and dimension_of(side.element) == highest for side in sides
            ):
                # The faces of shells would count as cells, so the set names the shells themselves.
                fields = {"side": file.read(f"side_ss{number}")}
                add("ss", number, Region(name, elements - 1, boundary="BCGeneral", fields=fields))
                continue
            add("ss", number, Region(name, first + np.arange(len(elements)), boundary="BCGeneral"))
            cells += sides
            first += len(elements)
        for number, name, nodes in self._sets("ns", "node"):
            add("ns", number, Region(name, nodes - 1, of_points=True, boundary="BCGeneral"))
        for number, name, elements in self._sets("els", "elem"):
            add("els", number, Region(name, elements - 1))
        mesh = Mesh(
            points,
            Cells(cells, faces),
            self._own_numbers("node_num_map") | self._attributes("nattrb", "nattrib_name"),
            own_numbers,
            fields_on_all_cells=False,
            regions=list(regions.values()),
            remarks=_remarks(file),
        )
        return mesh, list(regions)
