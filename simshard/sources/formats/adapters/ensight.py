"""Reads an EnSight Gold case, with each part as a zone.

VTK is given one step at a time, as a steady case. Given the whole case, it fills in a variable at
times that it lacks, and never returns if only some files hold many steps. It also drops the
constants, and reads zeros past the end of an ASCII file. Both are made up for here.
"""

import re
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.pieces import GHOSTS
from simshard.model.tree import Array, Node
from simshard.model.vtk.library import complaints_raised, vtk_module
from simshard.model.wording import listed
from simshard.sources.formats.adapters.ensight_case import Case, CaseLine, parse_case
from simshard.sources.formats.adapters.ensight_steps import StepFile, StepFiles
from simshard.sources.formats.lazy_sample import LazySample, NameNote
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
    if not case.is_gold:
        raise SampleError(
            f"{path.name} is in the EnSight 6 format, whose values VTK misreads. "
            "Export it as EnSight Gold"
        )
    reader = _Reader(path, case, notes)
    counts = Counter((item.name, item.is_on_cells) for item in case.variables)
    if twice := [name for (name, _), count in counts.items() if count > 1]:
        notes.append(
            NameNote(f"It has several variables called {listed(twice)}. Only the last is read.")
        )
    if case.unread:
        notes.append(f"Not carried from EnSight: its {listed(dict.fromkeys(case.unread))}.")
    steps = {time: partial(reader.tree, time) for time in case.times or [0.0]}
    steady = (item for item in case.constants if len(item.words) == 1)
    constants = {item.name: np.array(item.words, np.float64) for item in steady}
    return LazySample(dict(steps), timed=bool(case.times), constants=constants)


class _Reader:
    """Reads the steps of one case."""

    def __init__(self, path: Path, case: Case, notes: list[str]) -> None:
        self.path, self.case, self.notes = path, case, notes
        self.module = vtk_module("vtkIOEnSight", "Reading EnSight files")
        self.files = StepFiles(path, case)

    def tree(self, own_time: float, time: float) -> Node:
        """Read the step at `own_time`, as a tree at `time`."""
        model = self.case.model
        own_step = model.latest_step(own_time)
        variables = [
            (item, step)
            for item in self.case.variables
            if (step := item.step_at(own_time)) is not None
        ]
        cells_step = own_step if model.cells_step is None else model.cells_step
        parts = self._parts(cells_step, variables)
        if cells_step != own_step:
            self._move_points(parts, self._parts(own_step, []))
        _add_constants(parts, self.case, own_time)
        return tree_of_parts(parts, self.path.name, time)

    def _parts(self, model_step: int, variables: list[tuple[CaseLine, int]]) -> list[NamedMesh]:
        """Write a steady case of these steps, have VTK read it, and check what it read."""
        is_checked = not self.files.is_binary  # VTK notices the end of a binary file
        with TemporaryDirectory(prefix="simshard-ensight-") as name:
            folder = Path(name)
            [geometry] = self.files.put_in(folder, self.case.model, model_step)
            values = [(item, self.files.put_in(folder, item, step)) for item, step in variables]
            if is_checked:
                _check_geometry(geometry)
            (folder / "step.case").write_text(_steady_case(geometry, values))
            with complaints_raised(self.path):
                reader = self.module.vtkGenericEnSightReader()
                reader.SetCaseFileName(str(folder / "step.case"))
                reader.Update()
            parts = list(parts_of_object(reader.GetOutputDataObject(0), "", self.notes))
            has_ghosts = any(GHOSTS in mesh.cell_fields for _, mesh, _ in parts)
            for number, (item, files) in enumerate(values):
                if not (read := _rename(parts, _alias(number), item)):
                    self.notes.append(
                        NameNote(f'"{item.name}" is not carried: VTK finds no values of it.')
                    )
                elif is_checked:
                    for file in files:
                        _check_variable(file, item, read, has_ghosts)
        return parts

    def _move_points(self, parts: list[NamedMesh], moved: list[NamedMesh]) -> None:
        """Give `parts` the points of `moved`, which may have no cells."""
        if [len(part.mesh.points) for part in parts] != [len(part.mesh.points) for part in moved]:
            raise SampleError(
                f'{self.path.name} says "change_coords_only", and its parts or their numbers of '
                "nodes change"
            )
        for part, other in zip(parts, moved, strict=True):
            part.mesh.points = other.mesh.points


def _alias(number: int) -> str:
    """Return a variable's name for VTK, which misreads a name with a space or a leading digit."""
    return f"simshard{number}"


def _steady_case(geometry: StepFile, variables: list[tuple[CaseLine, list[StepFile]]]) -> str:
    """Return the text of a case file that has no times."""
    lines = ["FORMAT", "type: ensight gold", "GEOMETRY", f"model: {geometry.path.name}"]
    lines.append("VARIABLE")
    for number, (item, files) in enumerate(variables):
        names = " ".join(file.path.name for file in files)
        frequency = " 1.0" if item.is_complex else ""
        lines.append(f"{item.kind}: {_alias(number)} {names}{frequency}")
    return "\n".join(lines) + "\n"


def _rename(parts: list[NamedMesh], alias: str, item: CaseLine) -> list[Array]:
    """Give a variable its own name in each part, and return its arrays."""
    arrays = []
    for _, mesh, _ in parts:
        fields = mesh.cell_fields if item.is_on_cells else mesh.point_fields
        for ending in ("", "_r", "_i"):  # VTK splits a complex vector in two
            if alias + ending in fields:
                arrays.append(fields.pop(alias + ending))
                fields[item.name + ending] = arrays[-1]
    return arrays


def _add_constants(parts: list[NamedMesh], case: Case, time: float) -> None:
    """Give the first part the values at `time` of the constants that change."""
    for item in case.constants if parts else ():
        if item.words[1:] and (step := item.step_at(time)) is not None:
            parts[0].values[item.name] = np.array([item.words[step]], np.float64)


def _cut_short(file: StepFile, why: str) -> SampleError:
    return SampleError(f"{file.source.name} is cut short: {why}")


def _ascii_content(file: StepFile) -> bytes:
    """Return the content of an ASCII file, unless it has a number that VTK would misread."""
    if found := _MISREAD.search(content := file.path.read_bytes()):
        raise SampleError(
            f"{file.source.name} has the number {found[1].decode()}, which VTK would misread"
        )
    return content


def _check_geometry(file: StepFile) -> None:
    """Raise `SampleError` if the last list of nodes or elements in an ASCII file is not whole."""
    content = _ascii_content(file)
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


def _check_variable(file: StepFile, item: CaseLine, read: list[Array], has_ghosts: bool) -> None:
    """Raise `SampleError` unless an ASCII file has a line for each value that was `read`."""
    content = _ascii_content(file)
    body = content.partition(b"\n")[2]
    # One number follows each "part", and the others are values.
    lines = len(re.findall(rb"(?m)^[ \t]*\S", _KEYWORD.sub(b"", body)))
    lines -= len(re.findall(rb"(?m)^\s*part\s*$", body))
    needed = sum(int(np.count_nonzero(~np.isnan(array))) for array in read) // len(item.words)
    if lines < needed:
        raise _cut_short(file, f"it has {lines:,} lines of values, and its parts need {needed:,}")
    if lines > needed and not (has_ghosts or re.search(rb"(?i)undef|partial|nan", body)):
        raise SampleError(f"{file.source.name} has {lines:,} values, and its parts need {needed:,}")
