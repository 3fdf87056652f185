"""Reads Fluent's `.cas.h5` with its `.dat.h5` files, each of which is a step.

VTK builds the cells. The values are read here, since VTK knows only the one data file that is named
like the case, and no time.
"""

import glob
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np

from simshard.model.errors import AmbiguousError, Choice, SampleError
from simshard.model.meshes.mesh import Mesh
from simshard.model.meshes.sizes import SizeError, check_indices, check_rows
from simshard.model.meshes.zones import tree_of
from simshard.model.ordering import natural
from simshard.model.tree import Array, Node
from simshard.model.vtk.library import complaints_raised, vtk_module
from simshard.model.wording import listed
from simshard.sources.formats.damage import reporting_misfits
from simshard.sources.formats.declared import declared_series
from simshard.sources.formats.hdf5 import check_written, objects_below, open_hdf5, values_of
from simshard.sources.formats.lazy_sample import LazySample, NameNote, by_time
from simshard.sources.formats.nested_arrays import texts_of
from simshard.sources.formats.vtk.mesh import mesh_of
from simshard.sources.results.numbering import named_like_steps

CASE, DATA = ".cas.h5", ".dat.h5"
# A cell zone's mesh, with the numbers of its cells in the whole case, counted from 1.
_FluentZone = tuple[Mesh, range]


def read_fluent(path: Path, notes: list[str]) -> LazySample:
    """Open a case with all its data files, or one data file with its case."""
    is_case = path.name.endswith(CASE)
    case, files = (path, data_files(path)) if is_case else (_case_of(path), [path])
    if case is None:
        raise SampleError(
            f"{path.name} holds Fluent's values, and its {CASE} file is not beside it"
        )
    zones = cache(partial(_zones, case, notes))
    if not files:
        notes.append(f"{case.name} has no {DATA} file beside it, so only its mesh is read.")
        return LazySample({0.0: partial(_tree, zones, None, notes)}, timed=False)
    times = list(map(_flow_time, files))
    if files[1:] and len(set(times)) == 1:
        _check_are_steps(case, files)
    steps = by_time(times, [partial(_tree, zones, file, notes) for file in files], notes)
    return LazySample(dict(steps), timed=list(steps) != [0])


def _check_are_steps(case: Path, files: list[Path]) -> None:
    """Raise `AmbiguousError` unless data files of one flow time are named or declared as steps."""
    declared, stem = declared_series(), case.name.removesuffix(CASE)
    # Fluent saves an iteration under the case's name, as `room-1-00200.dat.h5`.
    is_saved = re.compile(rf"{re.escape(stem)}(-[0-9]+)?-[0-9]{{5,}}{DATA}").fullmatch
    names = [file.name for file in files]
    if declared.kind or all(map(is_saved, names)) or named_like_steps(names, stem):
        return
    as_runs = declared.as_runs(f"*{DATA}") or [Choice("a run each", {"pattern": f"*{DATA}"})]
    raise AmbiguousError(
        f"The data files {listed(names, 4)} have one flow time, and their names do not say that "
        "they are steps.",
        [declared.choice("numbered", "steps of one sample, numbered from 0"), *as_runs],
    )


def data_files(case: Path) -> list[Path]:
    """Return the data files that belong to a case file. Any other file has none."""
    if not case.name.endswith(CASE):
        return []
    start = "" if _only_case(case.parent) else glob.escape(case.name.removesuffix(CASE))
    files = (file for file in case.parent.glob(f"{start}*{DATA}") if _case_of(file) == case)
    return sorted((f for f in files if f.name[0] != "."), key=lambda file: natural(file.name))


def _case_of(data: Path) -> Path | None:
    """Return the case whose name is the longest start of a data file's, or else the only case."""
    ends = [found.start() for found in re.finditer(r"[-_.]", data.name.removesuffix("dat.h5"))]
    named = (data.with_name(data.name[:end] + CASE) for end in reversed(ends))
    return next((case for case in named if case.is_file()), None) or _only_case(data.parent)


def _only_case(folder: Path) -> Path | None:
    cases = folder.glob(f"[!.]*{CASE}")
    first, second = next(cases, None), next(cases, None)
    return None if second else first


def _flow_time(data: Path) -> float:
    with open_hdf5(data) as file:
        settings = "".join(texts_of(file["settings"].get("Data Variables", "")))
    found = re.search(r"\(flow-time ([-+.0-9eE]+)\)", settings)
    return float(found[1]) if found else 0.0


def _zones(case: Path, notes: list[str]) -> list[_FluentZone]:
    module = vtk_module("vtkIOFLUENTCFF", "Reading Fluent's files")
    with open_hdf5(case) as file:
        with reporting_misfits(case.name):
            _check_mesh(file["meshes/1"], case)
        cells, faces = (file[f"meshes/1/{kind}/zoneTopology"] for kind in ("cells", "faces"))
        ends = zip(
            cells["minId"][()].tolist(), cells["maxId"][()].tolist(), _names(cells), strict=True
        )
        spans = {
            range(first, last + 1): name for first, last, name in sorted(ends) if last >= first
        }
        notes.append(NameNote(f"Its face zones are not carried: {listed(_names(faces), 12)}."))
    # Under another name, so that VTK finds no data file to read beside it.
    with TemporaryDirectory() as folder, complaints_raised(case, harmless=r"(?i)data file|\.dat"):
        (alone := Path(folder, f"mesh{CASE}")).symlink_to(case.absolute())
        with open_hdf5(alone):  # from here, its links may lead to other files
            reader = module.vtkFLUENTCFFReader()
        reader.SetFileName(str(alone))
        reader.Update()
    output = reader.GetOutput()
    blocks = [output.GetBlock(number) for number in range(output.GetNumberOfBlocks())]
    if [block.GetNumberOfCells() for block in blocks] != list(map(len, spans)):
        raise SampleError(
            f"VTK does not find the cells that the zones of {case.name} list, as happens after "
            "adaption. Export the case as EnSight or CGNS"
        )
    names = spans.values() if len(spans) > 1 else ["Zone"]
    meshes = [replace(mesh_of(b, notes), name=n) for b, n in zip(blocks, names, strict=True)]
    return list(zip(meshes, spans, strict=True))


def _check_mesh(mesh: h5py.Group, case: Path) -> None:
    """Raise `SampleError` unless the arrays hold what the case counts, for which VTK makes room."""
    counts = {kind: mesh.attrs[f"{kind[:-1]}Count"].item() for kind in ("nodes", "faces", "cells")}
    for names, item in objects_below({(kind,): mesh[kind] for kind in counts}, case):
        if is_array := isinstance(item, h5py.Dataset):
            check_written(item)
        what = f'the ids in "{"/".join(names)}"'
        if "minId" in item.attrs and (ids := _span(item)):
            check_indices(np.array([ids[0], ids[-1]]) - 1, counts[names[0]], what, names[0])
            if names[1] in ("coords", "nodes", "c0", "c1"):
                check_rows({item.name: item if is_array else item["nnodes"]}, len(ids), names[0])
            if names[1] in ("c0", "c1"):  # where 0 is no cell
                check_indices(values_of(item), counts["cells"] + 1, what, "cells")
    for kind, name in (("nodes", "coords"), ("faces", "nodes")):
        if counts[kind] > (found := sum(len(_span(own)) for own in mesh[kind][name].values())):
            raise SizeError(f"it counts {counts[kind]:,} {kind}, and holds {found:,}")
    if counts["cells"] > counts["faces"]:
        raise SizeError(f"it counts {counts['cells']:,} cells, and {counts['faces']:,} faces")


def _names(zones: h5py.Group) -> list[str]:
    return texts_of(zones["name"])[0].rstrip(";").split(";")


def _tree(
    zones: Callable[[], list[_FluentZone]], data: Path | None, notes: list[str], time: float
) -> Node:
    if data is None:
        return tree_of([mesh for mesh, _ in zones()], {}, time)
    with open_hdf5(data) as file, reporting_misfits(data.name):
        on_cells = dict(_variables(file, "cells"))
        last = max(
            (_span(part).stop for own in on_cells.values() for part in own.values()), default=1
        )
        if last != (count := zones()[-1][1].stop):
            raise SampleError(
                f"{data.name} is for {last - 1:,} cells, and its case has {count - 1:,}"
            )
        meshes = []
        for mesh, cells in zones():
            values = {name: _values(variable, cells) for name, variable in on_cells.items()}
            fields = {name: value for name, value in values.items() if value is not None}
            meshes.append(replace(mesh, cell_fields=fields))
        if on_faces := [name for name, _ in _variables(file, "faces")]:
            notes.append(NameNote(f"Its values on faces are not carried: {listed(on_faces, 30)}."))
        results = [
            *file["results"],
            *(name for phase in file["results/1"].values() for name in phase),
        ]
        if others := sorted(set(results) - {"1", "cells", "faces"}):
            notes.append(NameNote(f"Not carried from Fluent: its {listed(others)}."))
    return tree_of(meshes, {}, time)


def _variables(file: h5py.File, location: str) -> Iterator[tuple[str, h5py.Group]]:
    """Yield the variables of all phases. Those of any but the first have its name before them."""
    for phase, group in file["results/1"].items():
        for name, variable in group.get(location, {}).items():
            if isinstance(variable, h5py.Group):
                yield name if phase == "phase-1" else f"{phase}_{name}", variable


def _span(section: h5py.Dataset) -> range:
    return range(section.attrs["minId"].item(), section.attrs["maxId"].item() + 1)


def _values(variable: h5py.Group, cells: range) -> Array | None:
    """Return a variable's values in one zone, or None if it has none there, as in a solid."""
    values = None
    for section in variable.values():
        check_rows({section.name: section}, len(own := _span(section)), "cells")
        start, stop = max(own.start, cells.start), min(own.stop, cells.stop)
        if start < stop:
            rows = values_of(section, slice(start - own.start, stop - own.start))
            if values is None:
                values = np.full((len(cells), *rows.shape[1:]), np.nan)
            values[start - cells.start : stop - cells.start] = rows
    return values
