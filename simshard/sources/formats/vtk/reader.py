"""Reads the VTK family of formats, and follows the files that list other files."""

import json
import re
from collections import defaultdict
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from xml.etree.ElementTree import Element

from simshard.model.errors import AmbiguousError, SampleError
from simshard.model.meshes.pieces import drop_ghost_marks
from simshard.model.meshes.zones import tree_of
from simshard.model.ordering import NUMBER, unnumbered
from simshard.model.tree import Node
from simshard.model.wording import listed
from simshard.sources.formats.damage import reporting_misfits
from simshard.sources.formats.declared import declared_series
from simshard.sources.formats.lazy_sample import LazySample, NameNote, by_time
from simshard.sources.formats.references import check_inside, existing_file, referred_file
from simshard.sources.formats.vtk.legacy import (
    has_only_field_data,
    legacy_field_data,
    legacy_parts,
    legacy_time,
)
from simshard.sources.formats.vtk.parts import (
    INSIDE,
    NamedMesh,
    joined_pieces,
    tree_of_parts,
)
from simshard.sources.formats.vtk.xml_file import xml_type
from simshard.sources.formats.vtk.xml_mesh import parallel_grid, xml_part, xml_time
from simshard.sources.formats.xml import read_xml
from simshard.sources.results.ranks import have_one_mesh

VTK_MARK = rb"(?i:\s*# vtk DataFile)|(\xef\xbb\xbf)?\s*(<[?!].*)?<VTKFile\b"
_IN_PIECES = ("PUnstructuredGrid", "PPolyData")
_IN_EXTENTS = ("PImageData", "PRectilinearGrid", "PStructuredGrid")
_IN_BLOCKS = ("vtkMultiBlockDataSet", "vtkPartitionedDataSet", "vtkPartitionedDataSetCollection")
_LISTS = (*_IN_PIECES, *_IN_EXTENTS, *_IN_BLOCKS, "Collection")
_MAX_DEPTH = 8


def read_vtk(path: Path, notes: list[str]) -> LazySample:
    """Open a VTK file as one step, or a `.pvd` or `.series` file as many."""
    if path.suffix == ".series" or xml_type(path) == "Collection":
        return _series(path, notes)
    time = _own_time(path, 0)
    return LazySample({time or 0.0: partial(_tree, [("", path)], notes)}, timed=time is not None)


def read_pieces(paths: list[Path], notes: list[str]) -> LazySample:
    """Open the files that the ranks of a parallel solver wrote for one step, as one mesh."""

    def tree(time: float) -> Node:
        whole = joined_pieces(
            "", [part for path in paths for part in _parts(path, "", notes, 0)], notes
        )
        drop_ghost_marks(whole.mesh)
        return tree_of([whole.mesh], whole.values, time)

    time = _own_time(paths[0], 0)
    return LazySample({time or 0.0: tree}, timed=time is not None)


def listed_files(path: Path) -> list[Path]:
    """Return the files that a VTK file lists, if it is of a kind that lists any."""
    if path.suffix == ".series":
        return [referred_file(name, path) for _, _, name in _entries(path)]
    items = read_xml(path).iter() if xml_type(path) in _LISTS else ()
    return [referred_file(name, path) for item in items if (name := _file_in(item))]


def _file_in(item: Element) -> str | None:
    return item.get("file") or item.get("Source")


def _entries(path: Path) -> list[tuple[float | None, tuple[str, str], str]]:
    """Return the time, the name and number of the model's part, and the file of each entry."""
    if path.suffix == ".series":
        files = json.loads(path.read_bytes())["files"]
        return [
            (float(entry["time"]), ("", ""), _whole_name(entry["name"], path)) for entry in files
        ]
    return [
        (
            float(item.attrib["timestep"]) if item.get("timestep") else None,
            (item.get("name") or item.get("group") or "", item.get("part", "")),
            item.attrib["file"],
        )
        for item in read_xml(path).iter("DataSet")
    ]


def _whole_name(name: str, series: Path) -> str:
    """Complete a name in `job.vtk.series`, where `foamToVTK -legacy` has `_5` for `job_5.vtk`."""
    stem = Path(series.stem)
    return f"{stem.stem}{name}{stem.suffix}" if re.fullmatch("_[0-9]+", name) else name


def _series(path: Path, notes: list[str]) -> LazySample:
    if not (entries := _entries(path)):
        raise SampleError(f"{path.name} lists no files")
    by_part = defaultdict(list)
    for time, part, file in entries:
        by_part[part].append((time or 0.0, existing_file(file, path, VTK_MARK)))
    steps: dict[float, list[tuple[str, Path]]] = defaultdict(list)
    is_timed = any(time is not None for time, _, _ in entries)
    for (name, number), files in by_part.items():
        label = name or (f"part_{number}" if len(by_part) > 1 else "")
        groups = [(time, list(dict.fromkeys(own))) for time, own in groupby(files, itemgetter(0))]
        if is_timed and not _are_pieces([[file for _, file in own] for _, own in groups], path):
            groups = [(time, [entry]) for time, own in groups for entry in own]
        for time, (_, own) in by_time([time for time, _ in groups], groups, notes).items():
            steps[time] += [(label, file) for _, file in own]
    return LazySample(
        {time: partial(_tree, steps[time], notes) for time in sorted(steps)}, timed=is_timed
    )


def _are_pieces(groups: list[list[Path]], path: Path) -> bool:
    """Return whether the files that a list has in a row at each time are the pieces of one step.

    Otherwise they are steps whose times were written with too few digits.
    """
    fullest = max(groups, key=len)
    if len({unnumbered(str(file)) for file in fullest}) > 1 or len(fullest) == 1:
        return True
    declared = declared_series()
    if declared.kind == "parts":
        return True
    if path.suffix == ".series" or min(map(len, groups)) == 1:
        return False
    opens = [[partial(read_vtk, file) for file in files] for files in groups[:2]]
    if have_one_mesh(*opens[0][:2]):
        return False
    # Pieces have a number of their own, or come again at the next time. A moving mesh does neither.
    numbers = (NUMBER.findall(str(file)) for files in groups for file in files)
    has_two = sum(len(set(column)) > 1 for column in zip(*numbers, strict=False)) > 1
    if has_two or len(groups) == 1 or have_one_mesh(opens[0][0], opens[1][0]):
        return True
    if declared.kind in ("numbered", "restart"):
        return False
    raise AmbiguousError(
        f"{path.name} lists several files at each time, such as {fullest[0].name} and "
        f"{fullest[1].name}. They may be pieces, or steps whose times have too few digits.",
        [declared.choice("parts", "the pieces of each step"), *declared.for_repeated_times()],
    )


def _own_time(path: Path, depth: int) -> float | None:
    if xml_type(path) in _LISTS:
        files = [file for file in listed_files(path)[:1] if file.is_file() and depth < _MAX_DEPTH]
        for file in files:
            check_inside(file, f'"{file.name}" in {path.name}', VTK_MARK)
        return _own_time(files[0], depth + 1) if files else None
    return xml_time(path) if xml_type(path) else legacy_time(path)


def _tree(files: list[tuple[str, Path]], notes: list[str], time: float) -> Node:
    if len(files) == 1 and has_only_field_data(files[0][1]):
        return tree_of([], legacy_field_data(files[0][1], notes), time)
    with reporting_misfits(source := listed(file.name for _, file in files)):
        parts = [part for name, file in files for part in _parts(file, name, notes, 0)]
        return tree_of_parts(parts, source, time)


def _parts(path: Path, name: str, notes: list[str], depth: int) -> list[NamedMesh]:
    kind = xml_type(path)
    if kind not in _LISTS:
        with reporting_misfits(path.name):
            return [xml_part(path, name, notes)] if kind else legacy_parts(path, name, notes)
    if depth > _MAX_DEPTH:
        raise SampleError(f"{path.name} lists files that list it again")
    root = read_xml(path)
    if kind in _IN_EXTENTS:
        sources = [
            existing_file(piece.get("Source", ""), path, VTK_MARK) for piece in root.iter("Piece")
        ]
        return [parallel_grid(path, sources, name, notes)]
    parts = _listed_parts(root, path, name, notes, depth)
    own = {array.get("Name", "") for data in root.iter("FieldData") for array in data}
    if lost := own.difference(*(part.values for part in parts)):
        notes.append(
            NameNote(f"Field data in a list of files is not carried: {listed(sorted(lost))}.")
        )
    return parts


def _listed_parts(
    item: Element, path: Path, name: str, notes: list[str], depth: int
) -> list[NamedMesh]:
    if file := _file_in(item):
        return _parts(existing_file(file, path, VTK_MARK), name, notes, depth + 1)
    parts = []
    for element in item:
        if element.tag != "FieldData":
            inner = INSIDE.join(filter(None, [name, element.get("name")]))
            parts += _listed_parts(element, path, inner, notes, depth)
    in_pieces = item.tag in (*_IN_PIECES, "vtkPartitionedDataSet", "Piece", "Partitions")
    return [joined_pieces(name, parts, notes)] if in_pieces and parts else parts
