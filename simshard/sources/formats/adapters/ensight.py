"""Reads an EnSight Gold case, with each part as a zone.

Its lists of values do not say how long they are, so each is measured against the geometry. VTK's
reader does not do that, and gives memory that it never set for elements that have no values.
"""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.mesh import Fields, Mesh
from simshard.model.meshes.pieces import without_ghosts
from simshard.model.meshes.sizes import check_bare_grid, check_indices
from simshard.model.tree import Array, Node
from simshard.model.wording import listed
from simshard.sources.formats.adapters.ensight_case import Case, CaseLine, parse_case
from simshard.sources.formats.adapters.ensight_files import EnsightFile
from simshard.sources.formats.adapters.ensight_geometry import GHOST, EnsightPart, read_geometry
from simshard.sources.formats.adapters.ensight_steps import CaseFiles
from simshard.sources.formats.damage import reporting_misfits
from simshard.sources.formats.lazy_sample import LazySample, NameNote
from simshard.sources.formats.vtk.parts import NamedMesh, tree_of_parts

_Parts = dict[int, EnsightPart]
# The file's components in the order in which they are stored. A symmetric tensor ends xz, yz there.
_COMPONENTS = {"scalar": [0], "vector": [0, 1, 2], "tensor sym": [0, 1, 2, 3, 5, 4]}
_COMPONENTS["tensor asym"] = list(range(9))
_NODES = "coordinates"
# The NaN that VTK gives an undefined value, bit for bit, as stored samples have it.
_UNDEFINED = np.uint32(0x7FC00001).view(np.float32)


def read_ensight(path: Path, notes: list[str]) -> LazySample:
    """Find a case's times. Each step is read when it is wanted."""
    case = parse_case(path)
    if not case.is_gold:
        raise SampleError(
            f"{path.name} is in the EnSight 6 format, which is not read. Export it as EnSight Gold"
        )
    reader = _CaseReader(path, case, notes)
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


class _CaseReader:
    """Reads the steps of one case, and keeps the latest geometry."""

    def __init__(self, path: Path, case: Case, notes: list[str]) -> None:
        self._path, self._case, self._notes = path, case, notes
        self._files = CaseFiles(path, case)
        self._latest: dict[int, _Parts] = {}

    def tree(self, own_time: float, time: float) -> Node:
        """Read the step at `own_time`, as a tree at `time`."""
        model = self._case.model
        parts = self._geometry(model_step := model.latest_step(own_time))
        # The values first, which show if a uniform block's size is false before it is made.
        fields: dict[tuple[int, bool], Fields] = {}
        for item in self._case.variables:
            if (step := item.step_at(own_time)) is not None:
                for number, own in self._variable(item, step, parts).items():
                    fields.setdefault((number, item.is_on_cells), {}).update(own)
        with reporting_misfits(Path(model.files(model_step)[0]).name):
            meshes = []
            for number, part in parts.items():
                point_fields = part.point_marks | fields.get((number, False), {})
                cell_fields = part.cell_marks | fields.get((number, True), {})
                if part.is_implicit and not (point_fields or cell_fields):
                    check_bare_grid(part.num_points)
                mesh = without_ghosts(Mesh(part.points, part.cells, point_fields, cell_fields))
                meshes.append(NamedMesh(part.name, mesh, {}))
            for item in self._case.constants if meshes else ():
                if item.words[1:] and (step := item.step_at(own_time)) is not None:
                    meshes[0].values[item.name] = np.array([item.words[step]], np.float64)
            return tree_of_parts(meshes, self._path.name, time)

    def _geometry(self, step: int) -> _Parts:
        """Return the parts at a step, with what they leave out taken from the step that has it."""
        if step not in self._latest:
            model = self._case.model
            parts = read_geometry(self._files.open(model, step)[0])
            if model.cells_step not in (None, step):
                self._latest = {step: self._moved(parts, model.cells_step or 0)}
            else:
                self._latest = {step: self._completed(parts, step)}
        return self._latest[step]

    def _moved(self, parts: _Parts, cells_step: int) -> _Parts:
        """Return the parts of `cells_step` with the points of `parts`."""
        source = next(iter(self._latest.values()), None)
        source = source or read_geometry(self._files.open(self._case.model, cells_step)[0])
        own, before = ({n: part.num_points for n, part in p.items()} for p in (parts, source))
        if own != before:
            raise SampleError(
                f'{self._path.name} says "change_coords_only", and its parts or their numbers of '
                "nodes change"
            )
        return {number: _with_points(part, parts[number]) for number, part in source.items()}

    def _completed(self, parts: _Parts, step: int) -> _Parts:
        """Give the parts that say what has not changed, and leave that out, what they last had."""
        for earlier in reversed(range(step)):
            if not (lacking := [number for number, part in parts.items() if _is_partial(part)]):
                break
            source = self._latest.get(earlier)
            source = source or read_geometry(self._files.open(self._case.model, earlier)[0])
            for number in (number for number in lacking if number in source):
                own, before = parts[number], source[number]
                if own.num_points and before.num_points not in (0, own.num_points):
                    raise SampleError(
                        f'part {number} of {self._path.name} says "{own.change}", and its number '
                        "of nodes changes"
                    )
                parts[number] = _with_points(before, own) if own.num_points else before
        return parts

    def _variable(self, item: CaseLine, step: int, parts: _Parts) -> dict[int, Fields]:
        """Return, by part, a variable's field. A complex vector is two."""
        real, *others = (_read_values(file, item, parts) for file in self._files.open(item, step))
        if not real:
            self._notes.append(NameNote(f'"{item.name}" is not carried: its file has no values.'))
        if not others:
            return {number: {item.name: values} for number, values in real.items()}
        if real.keys() != (imaginary := others[0]).keys():
            raise SampleError(f"{listed(item.files(step))} have values for different parts")
        if "scalar" in item.kind:
            return {n: {item.name: np.column_stack([real[n], imaginary[n]])} for n in real}
        return {n: {f"{item.name}_r": real[n], f"{item.name}_i": imaginary[n]} for n in real}


def _is_partial(part: EnsightPart) -> bool:
    return part.change in ("no_change", "coord_change") and not part.lists


def _with_points(part: EnsightPart, moved: EnsightPart) -> EnsightPart:
    return replace(
        part,
        num_points=moved.num_points,
        make_points=moved.make_points,
        cells_from=part.cells_from or part,
    )


def _read_values(file: EnsightFile, item: CaseLine, parts: _Parts) -> dict[int, Array]:
    """Return one step of a variable by part, with NaN wherever a part that has it has no value."""
    components = next(order for kind, order in _COMPONENTS.items() if kind in item.kind)
    found: dict[int, Array] = {}
    file.skip_description()
    words = file.keywords()
    while words:
        if words[0] != "part":
            raise SampleError(f'{file.path.name} has "{words[0]}" before any "part"')
        if (number := file.part_number()) not in parts or number in found:
            problem = "twice" if number in found else "and the geometry has no such part"
            raise SampleError(f"{file.path.name} has values for part {number} {problem}")
        part = parts[number]
        lists = part.lists if item.is_on_cells else [(_NODES, part.num_points)]
        ends = list(accumulate(count for _, count in lists))
        waiting = [(kind, range(end - n, end)) for (kind, n), end in zip(lists, ends, strict=True)]
        sections = []
        while (words := file.keywords()) and words[0] != "part":
            kind = words[0] if item.is_on_cells else _NODES
            spans = [span for own, span in waiting if own == kind]
            # A type that the geometry lists twice has a list of values for each, or one for both.
            if spans[1:] and file.surplus() != len(components) * sum(map(len, spans)):
                spans = spans[:1]
            waiting = [(own, span) for own, span in waiting if own != kind or span not in spans]
            count = sum(map(len, spans))
            unit = "nodes" if kind == _NODES else f"{kind} elements"
            what = f"the {count:,} {unit} of part {number}"
            sections.append((spans, _read_list(file, words[1:], len(components), count, what)))
        if not (words or sections) and any(ends):
            raise SampleError(f"{file.path.name} is cut short: part {number} has no values")
        if any(values.size for _, values in sections):
            own = sum(count for kind, count in lists if not kind.startswith(GHOST))
            found[number] = _placed(sections, ends[-1], components)[:own]
    return found


def _read_list(file: EnsightFile, options: list[str], width: int, count: int, what: str) -> Array:
    """Read one list of `count` values, as a row for each of `width` components."""
    if "partial" in options:
        rows = file.integers(file.count(f"values for {what}"), what) - 1
        with reporting_misfits(file.path.name):
            check_indices(rows, count, f"the partial values for {what}", "rows")
        given = file.floats(width * len(rows), what).reshape(width, -1)
        values = np.full((width, count), _UNDEFINED, np.float32)
        values[:, rows] = given
    else:
        undefined = file.floats(1, what)[0] if "undef" in options else None
        values = file.floats(width * count, what).reshape(width, count)
        if undefined is not None:
            values[values == undefined] = _UNDEFINED
    file.end_list(what)
    return values


def _placed(sections: list[tuple[list[range], Array]], count: int, components: list[int]) -> Array:
    """Return a row for each of `count` places, from lists of values for some ranges of them."""
    whole = np.full((len(components), count), _UNDEFINED, np.float32)
    for spans, values in sections:
        for span, end in zip(spans, accumulate(map(len, spans)), strict=True):
            whole[:, span.start : span.stop] = values[components, end - len(span) : end]
    return whole.T if components[1:] else whole[0]
