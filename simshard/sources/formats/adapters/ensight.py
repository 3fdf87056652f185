"""Reads an EnSight case, with each part as a zone.

VTK drops the constants, fills in a variable at times that it lacks, and reads zeros past the end of
an ASCII file. All three are made up for here.
"""

import re
from collections import Counter
from functools import partial
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.pieces import GHOSTS
from simshard.model.tree import Array, Node
from simshard.model.wording import listed
from simshard.sources.formats.adapters.ensight_case import Case, Item, parse_case
from simshard.sources.formats.lazy_sample import LazySample, existing_file
from simshard.sources.formats.vtk.library import complaints_raised, vtk_module
from simshard.sources.formats.vtk.mesh import parts_of_object
from simshard.sources.formats.vtk.parts import NamedMesh, tree_of_parts

# A line of words in an ASCII file, and not of numbers.
_KEYWORD = re.compile(rb"(?im)^[ \t]*(?!nan|inf)([a-z][^\r\n]*)")
# Fortran's exponents, and its asterisks for a number that is too wide.
_MISREAD = re.compile(
    rb"\n *+([-+]?[0-9]*+\.[0-9]*+(?:[dD][-+]?[0-9]+|[-+][0-9]{3})|\*{10,12})\r?\n"
)
_IDS = re.compile(rb"(node|element) id (?:given|ignore)")
_ELEMENTS = re.compile(rb"(?:g_)?(?:point|(?:bar|tria|quad|tetra|pyramid|penta|hexa)(\d+))\s*")


def read_ensight(path: Path, notes: list[str]) -> LazySample:
    """Find a case's times. VTK reads each step when it is wanted."""
    case = parse_case(path)
    module = vtk_module("vtkIOEnSight", "EnSight files")
    for item in (each for each in [*case.geometry, *case.variables] if each.is_in_file_set):
        _check_steps_are_there(item, path)
    counts = Counter((item.name, item.kind.endswith("element")) for item in case.variables)
    if twice := [name for (name, _), count in counts.items() if count > 1]:
        notes.append(f"It has several variables called {listed(twice)}. Only the last is read.")
    if case.unread:
        notes.append(f"Not carried from EnSight: its {listed(dict.fromkeys(case.unread))}.")
    steps = {time: partial(_tree, module, path, case, notes, time) for time in case.times or [0.0]}
    steady = (item for item in case.constants if len(item.words) == 1)
    constants = {item.name: np.array(item.words, np.float64) for item in steady}
    return LazySample(dict(steps), timed=bool(case.times), constants=constants)


def _tree(
    module: Any, path: Path, case: Case, notes: list[str], own_time: float, time: float
) -> Node:
    for item in case.geometry:
        for file in _files(item, own_time, path):
            _check_geometry(file, item, case.is_gold)
    variables = [(item, _files(item, own_time, path)) for item in case.variables]
    with complaints_raised(path):
        reader = module.vtkGenericEnSightReader()
        reader.SetCaseFileName(str(path))
        reader.UpdateInformation()
        reader.UpdateTimeStep(own_time)
    parts = list(parts_of_object(reader.GetOutputDataObject(0), "", notes))
    for item, files in variables:
        on_cells = item.kind.endswith("element")
        holders = [mesh.cell_fields if on_cells else mesh.point_fields for _, mesh, _ in parts]
        names = [item.name, *[f"{item.name}_r", f"{item.name}_i"] * item.kind.startswith("complex")]
        found = [(own, name) for own in holders for name in names if name in own]
        if not files:
            for own, name in found:
                del own[name]
        elif not found:
            notes.append(f'"{item.name}" is not carried: VTK finds no values of it.')
        for file in files if case.is_gold else ():
            has_ghosts = any(GHOSTS in mesh.cell_fields for _, mesh, _ in parts)
            _check_variable(file, item, [own[name] for own, name in found], has_ghosts)
    _add_constants(parts, case, own_time)
    return tree_of_parts(parts, path.name, time)


def _files(item: Item, time: float, case: Path) -> list[Path]:
    """Return an item's files at `time`, which must be there, or none if it lacks that time."""
    step = item.step_at(time)
    return [] if step is None else [existing_file(name, case) for name in item.files(step)]


def _add_constants(parts: list[NamedMesh], case: Case, time: float) -> None:
    """Give the first part the values at `time` of the constants that change."""
    for item in case.constants if parts else ():
        if item.words[1:] and (step := item.step_at(time)) is not None:
            parts[0].values[item.name] = np.array([item.words[step]], np.float64)


def _cut_short(file: Path, why: str) -> SampleError:
    return SampleError(f"{file.name} is cut short: {why}")


def _check_steps_are_there(item: Item, case: Path) -> None:
    """Raise `SampleError` if the files of a file set lack a step, which VTK would seek forever."""
    steps = range(len(item.time_set.times) if item.time_set else 1)
    for name, count in Counter(name for step in steps for name in item.files(step)).items():
        file = existing_file(name, case)
        with file.open("rb") as opened, mmap(opened.fileno(), 0, access=ACCESS_READ) as content:
            if (found := len(re.findall(b"END TIME STEP", content))) < count:
                raise _cut_short(file, f"it has {found:,} whole steps of {count:,}")


def _ascii_step(file: Path, item: Item) -> bytes | None:
    """Return the content of an ASCII file of one step. VTK notices the end of a binary one."""
    with file.open("rb") as opened:
        is_text = b"\0" not in opened.read(4096)
    if not is_text or item.is_in_file_set:
        return None
    if found := _MISREAD.search(content := file.read_bytes()):
        raise SampleError(
            f"{file.name} has the number {found[1].decode()}, which VTK would misread"
        )
    return content


def _check_geometry(file: Path, item: Item, is_gold: bool) -> None:
    """Raise `SampleError` if the last list of nodes or elements in an ASCII file is not whole."""
    if not (content := _ascii_step(file, item)) or not is_gold or item.kind != "model":
        return
    *_, last = _KEYWORD.finditer(content)
    count, *numbers = content[last.end() :].split() or [b"1"]
    with_ids = _IDS.findall(content[:1000])
    if element := _ELEMENTS.fullmatch(last[1]):
        is_whole = len(numbers) >= int(count) * (int(element[1] or 1) + (b"element" in with_ids))
    elif last[1].strip() == b"coordinates":
        is_whole = len(numbers) >= int(count) * (3 + (b"node" in with_ids))
    else:
        is_whole = last[1].startswith((b"block", b"nsided", b"nfaced", b"g_n", b"ghost", b"node_i"))
    if not is_whole:
        raise _cut_short(
            file, f'its last "{last[1].decode(errors="replace").strip()}" is not whole'
        )


def _check_variable(file: Path, item: Item, read: list[Array], has_ghosts: bool) -> None:
    """Raise `SampleError` unless an ASCII file has a line for each value that was `read`."""
    if not (content := _ascii_step(file, item)) or "measured" in item.kind or not read:
        return
    body = content.partition(b"\n")[2]
    # One number follows each "part", and the others are values.
    lines = len(re.findall(rb"(?m)^[ \t]*\S", _KEYWORD.sub(b"", body)))
    lines -= len(re.findall(rb"(?m)^\s*part\s*$", body))
    needed = sum(int(np.count_nonzero(~np.isnan(each))) for each in read) // len(item.words)
    if lines < needed:
        raise _cut_short(file, f"it has {lines:,} lines of values, and its parts need {needed:,}")
    if lines > needed and not (has_ghosts or re.search(rb"(?i)undef|partial|nan", body)):
        raise SampleError(f"{file.name} has {lines:,} values, and its parts need {needed:,}")
