"""Turns a structural solver's sets of results into steps, which need not be times."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.elements import STRUCTURE
from simshard.model.meshes.mesh import Fields, Mesh
from simshard.model.meshes.zone_view import zones_in
from simshard.model.meshes.zones import descriptors, tree_of
from simshard.model.schema import UNDEFINED, Origin
from simshard.model.steps import STEP_KIND, STEP_ORIGIN, StepKind, common_kind, step_name
from simshard.model.tree import GLOBAL, Array, Node, child, children
from simshard.sources.formats.lazy_sample import LazySample

Analysis = Literal["static", "transient", "modal", "buckling", "harmonic"]
# The kind of an analysis's steps, and the name under which their value is kept in `Global`.
_ANALYSES: dict[Analysis, tuple[StepKind, str]] = {
    "static": ("load_case", "solver_time"),
    "transient": ("time", "solver_time"),
    "modal": ("mode", "frequency"),
    "buckling": ("mode", "buckling_factor"),
    "harmonic": ("frequency", "frequency"),
}
_LOAD_STEP = "load_step"
# The analyses whose value the solver finds. The others are given theirs.
_EIGENPROBLEMS = ("modal", "buckling")
_GAPS = {UNDEFINED: "NaN where the solver defines no value"}


class ResultSet(NamedTuple):
    """All that a solver wrote for one increment, state, mode or frequency.

    A field that is not defined everywhere is a masked array.
    """

    analysis: Analysis
    value: float  # its time, its frequency in cycles for a unit of time, or its buckling factor
    load_step: int  # the solver's number of the step that it belongs to
    read: Callable[[], tuple[list[Mesh], Fields]]  # the meshes, and the values for `Global`


def sample_of_sets(sets: Sequence[ResultSet]) -> LazySample:
    """Return a sample with a step for each set. No two sets are ever merged."""
    if not all(math.isfinite(own.value) for own in sets):
        raise SampleError("the times or frequencies of its results are not all finite")
    kind, gaps = _kind_of(sets), _Gaps()
    labels = [{} for _ in sets] if kind == "time" else list(_labels_of(sets))
    steps = (partial(_tree, own, labels[n], kind, gaps, n) for n, own in enumerate(sets))
    return LazySample(
        dict(zip(_positions(sets, kind), steps, strict=True)),
        step_kind=kind,
        step_samples=partial(_step_samples, sets),
    )


def _kind_of(sets: Sequence[ResultSet]) -> StepKind:
    """Return what the steps are. Static increments count as times, unless each is a whole step."""
    analyses = {own.analysis for own in sets}
    if analyses == {"static"} and 1 < len(sets) == len({own.load_step for own in sets}):
        return "load_case"
    if analyses <= {"static", "transient"}:
        return "time" if all(a.value <= b.value for a, b in pairwise(sets)) else "step"
    return common_kind(_ANALYSES[analysis][0] for analysis in analyses)


def _positions(sets: Sequence[ResultSet], kind: StepKind) -> list[float]:
    """Return the number that takes the place of each step's time."""
    values = [float(own.value) for own in sets]
    if kind == "time":
        # A time that was written twice becomes the next float, so that both steps are kept.
        return list(accumulate(values, lambda last, now: max(now, math.nextafter(last, math.inf))))
    if kind in ("load_case", "frequency") and all(a < b for a, b in pairwise(values)):
        return values
    return [float(number) for number in range(1, len(sets) + 1)]


def _labels_of(sets: Sequence[ResultSet]) -> Iterator[Fields]:
    """Yield what each set is, as values for `Global`. All get the same names."""
    names = dict.fromkeys(_ANALYSES[own.analysis][1] for own in sets)
    has_modes = any(_ANALYSES[own.analysis][0] == "mode" for own in sets)
    modes = Counter[int]()
    for own in sets:
        kind, own_name = _ANALYSES[own.analysis]
        modes[own.load_step] += kind == "mode"
        labels = {_LOAD_STEP: np.array([own.load_step], np.int64)}
        if has_modes:
            labels["mode"] = np.array([modes[own.load_step] if kind == "mode" else 0], np.int64)
        yield labels | {
            name: np.ma.array([float(own.value)], mask=name != own_name) for name in names
        }


def _step_samples(sets: Sequence[ResultSet]) -> dict[str, LazySample]:
    """Return each set as a sample of its own, by a name such as `mode#3`."""
    counts, samples = Counter[StepKind](), {}
    are_times = _kind_of(sets) == "time"
    for own, labels in zip(sets, _labels_of(sets), strict=True):
        kind = "time" if are_times else _ANALYSES[own.analysis][0]
        counts[kind] += 1
        step = partial(_tree, own, labels, "time", _Gaps(), 0)
        samples[step_name(kind, counts[kind])] = LazySample({0.0: step}, timed=False)
    return samples


def _tree(
    own: ResultSet, labels: Fields, kind: StepKind, gaps: "_Gaps", step: int, time: float
) -> Node:
    meshes, values = own.read()
    values = values | labels
    filled = (gaps.filled(step, mesh) for mesh in meshes)
    tree = tree_of(filled, {name: _with_nan(value) for name, value in values.items()}, time)
    gaps.drop_lacking(step, tree)
    for node in base[2] if (base := child(tree, GLOBAL)) else ():
        if node[0] in values and _has_only_gaps(values[node[0]]):
            node[2] += descriptors(_GAPS)
        if node[0] in labels and not np.ma.is_masked(labels[node[0]]):
            node[2] += descriptors({STEP_ORIGIN: _origin_of(node[0], own.analysis)})
        if node[0] in labels and kind != "time":
            node[2] += descriptors({STEP_KIND: kind})
    return tree


def _origin_of(label: str, analysis: Analysis) -> Origin:
    if label == _LOAD_STEP:
        return "mesh"
    return "result" if label != "mode" and analysis in _EIGENPROBLEMS else "parameter"


class _Gaps:
    """Writes NaN where fields are undefined, and marks them so that the checks pass those.

    A field is also undefined at the steps after its first that lack it. If it were left out there,
    the values of a first step would hold at all the others.
    """

    def __init__(self) -> None:
        # By mesh, location and name: the first step, an array that is all gaps, and the remarks.
        self._seen: dict[tuple[str, str, str], tuple[int, Array, dict[str, str]]] = {}
        # By its path, the first step at which a field has a value on cells of one dimension.
        self._defined: dict[tuple[str, str, str], int] = {}

    def filled(self, step: int, mesh: Mesh) -> Mesh:
        """Return a step's mesh with plain arrays."""
        fields = {"point": dict(mesh.point_fields), "cell": dict(mesh.cell_fields)}
        remarks = dict(mesh.field_remarks)
        for (zone, location, name), (first, blank, said) in self._seen.items():
            if zone == mesh.name and first < step and name not in fields[location]:
                fields[location][name], remarks[location, name] = blank, said
        for location, arrays in fields.items():
            for name, value in arrays.items():
                said = remarks.get((location, name), {})
                if value.dtype.kind in "fc":
                    zeros = np.broadcast_to(np.zeros((), value.dtype), value.shape)
                    blank = np.ma.array(zeros, mask=np.broadcast_to(True, value.shape))
                    self._seen.setdefault((mesh.name, location, name), (step, blank, said))
                if _has_only_gaps(value):
                    remarks[location, name] = said | _GAPS
                arrays[name] = _with_nan(value)
        return replace(
            mesh,
            point_fields=fields["point"],
            cell_fields=fields["cell"],
            field_remarks=remarks,
            remarks=mesh.remarks | {STRUCTURE: "Elements of lower dimensions are shells and beams"},
        )

    def drop_lacking(self, step: int, tree: Node) -> None:
        """Take out what a zone's solids, shells or beams have never had, as a solid's thickness.

        One that they have had stays, even if all of them are deleted.
        """
        for zone in zones_in(tree):
            holders = [h for h in children(zone.node, "FlowSolution_t") if h[0] != "VertexFields"]
            for holder in holders if holders[1:] else ():
                kept = []
                for node in holder[2]:
                    path = zone.path, holder[0], node[0]
                    if not (child(node, UNDEFINED) and np.isnan(node[1]).all()):
                        self._defined[path] = min(step, self._defined.get(path, step))
                    if self._defined.get(path, math.inf) <= step:
                        kept.append(node)
                holder[2] = kept


def _has_only_gaps(value: Array) -> bool:
    """Return whether an array has masked values, and no NaN that the solver wrote."""
    return np.ma.is_masked(value) and not np.isnan(np.ma.filled(value, 0)).any()


def _with_nan(value: Array) -> Array:
    return np.asarray(np.ma.filled(value, np.nan) if np.ma.is_masked(value) else value)
