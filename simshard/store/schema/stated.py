"""Finds what one sample states about its arrays. Nearly all of that is in its outline."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, cast, get_args

import numpy as np

from simshard.codec.outline import ArraySpec, Feature, Outline, once_per_outline
from simshard.codec.skeletons import CACHE_SIZE
from simshard.model.components import OPENFOAM_COMPONENTS
from simshard.model.feature_names import FieldPaths, is_global, leaf_name, names_of
from simshard.model.naming import HISTORY, cgns_name
from simshard.model.sample import Sample
from simshard.model.schema import CELL, COMPONENT, FACE, POINT, TIME, Facts, FactsByPath, Origin
from simshard.model.steps import STEP_KIND, STEP_ORIGIN, StepKind
from simshard.model.tree import GLOBAL, as_text, child
from simshard.model.units import without_date
from simshard.model.wording import printable
from simshard.store.schema.conventions import cgns_units, openfoam_units
from simshard.store.schema.facts import common_sizes, parsed

_DESCRIPTORS = (
    *("Units", "Dimensions", "ComponentNames", "AxisNames", "AxisName", "OriginalName"),
    *(STEP_KIND, STEP_ORIGIN),
)
# Nodes of these types hold for all that lies below their parent.
_INHERITED = ("DataClass_t", "DimensionalUnits_t", "GridLocation_t", "ZoneType_t")
_EXPONENTS, _GRID = "DimensionalExponents_t", "grid"
_INTERNAL_FACES = "InternalFaceFields"
TIME_UNITS = f"{GLOBAL}/time_units"
_COORDINATES = ("x", "y", "z", "r", "theta", "lon", "lat", "longitude", "latitude")

Axes = list[str | None]
_Lines = dict[int, str | None]


class _ArrayNode(NamedTuple):
    """An array of the skeletons, and the feature numbers of the nodes that describe it."""

    number: int
    path: str
    holder: str  # the CGNS type of its parent
    about: dict[str, int]


class _ArrayForm(NamedTuple):
    """What an array's facts take from its values. Samples of other sizes mostly share it."""

    kind: str
    changes: bool
    sizes: tuple[int | None, ...]  # empty for a single value
    coordinates: tuple[str | None, ...]  # the one that each axis follows, if it lies on no mesh


def stated_by(sample: Sample, outline: Outline, noted: FactsByPath) -> str:
    """Return `stated_in` the outline, with the units of the times and what its reader `noted`."""
    base = child(sample.data[min(sample.data)], GLOBAL) if sample.data else None
    if base and (node := child(base, leaf_name(TIME_UNITS))) and np.asarray(node[1]).dtype == "S1":
        noted = noted | {node[0]: Facts(units=without_date(as_text(node[1])))}
    return _with_noted(stated_in(outline), json.dumps(noted)) if noted else stated_in(outline)


@lru_cache(CACHE_SIZE)
def _with_noted(stated: str, noted: str) -> str:
    arrays = parsed(stated)
    known = {
        stored: own for name, own in parsed(noted).items() for stored in (name, cgns_name(name))
    }
    for path, facts in arrays.items():
        own = known.get(leaf_name(path) if is_global(path) else facts.get("axis", ""), {})
        if own.get("units"):
            facts.setdefault("units", own["units"])
        steady = [axis for axis in facts["axes"] if axis != TIME]
        if is_global(path) and steady and len(steady) == len(own.get("axes", ())):
            facts["axes"][-len(steady) :] = own["axes"]
    return json.dumps(arrays)


@once_per_outline
def stated_in(outline: Outline) -> str:
    """Return, as JSON, the facts of each of a sample's arrays by its path."""
    trees, features = outline.trees, outline.features
    frozen = tuple(map(_frozen, trees)) if isinstance(trees[:1] and trees[0], list) else trees
    arrays, describing = _nodes_of(tuple(frozen))
    lines = _coordinate_lines([features[array.number] for array in arrays])
    zones = (array.about.get("ZoneType_t") for array in arrays)
    forms = tuple(
        _form(features[array.number], None if zone is None else features[zone], lines)
        for array, zone in zip(arrays, zones, strict=True)
    )
    return _as_json(tuple(frozen), tuple([features[n].specs for n in describing]), forms)


def _frozen(node: Sequence[Any]) -> tuple[Any, ...]:
    return node[0], node[1], tuple(map(_frozen, node[2])), node[3]


@lru_cache(CACHE_SIZE)
def _nodes_of(trees: tuple[Any, ...]) -> tuple[list[_ArrayNode], list[int]]:
    """Return the arrays, and the numbers of all the features that describe them."""
    found: dict[str, _ArrayNode] = {}
    for tree in trees:
        for array in _arrays_below(tree, "", {}):
            known = found.setdefault(array.path, array)
            known.about.update(array.about | known.about)
    return list(found.values()), sorted({n for own in found.values() for n in own.about.values()})


def _arrays_below(node: Sequence[Any], above: str, about: dict[str, int]) -> Iterator[_ArrayNode]:
    _, _, children, holder = node
    about = about | _numbers(children, labels=_INHERITED)
    if holder == "Zone_t" and (grid := _numbers(children, ["AxisNames"])):
        about[_GRID] = grid["AxisNames"]
    for node_below in children:
        name, number, below, label = node_below
        if label == "DataArray_t" and number is not None:
            own = _numbers(below, _DESCRIPTORS, (*_INHERITED, _EXPONENTS))
            # Exponents of a current or an amount of substance would be missing from the units.
            if any(inner[3] == "AdditionalExponents_t" for c in below for inner in c[2]):
                own.pop(_EXPONENTS, None)
            yield _ArrayNode(number, printable(above + name), holder, about | own)
        elif below and not label.endswith("IterativeData_t"):
            yield from _arrays_below(node_below, f"{above}{name}/", about)


def _numbers(
    nodes: Sequence[Any], names: Sequence[str] = (), labels: Sequence[str] = ()
) -> dict[str, int]:
    """Return the feature numbers of the descriptors with these names, and of nodes by type."""
    return {
        label if label in labels else name: number
        for name, number, _, label in nodes
        if number is not None and (label in labels or (label == "Descriptor_t" and name in names))
    }


def _coordinate_lines(features: list[Feature]) -> _Lines:
    """Return the 1-D coordinate in `Global` of each size, or None where several have that."""
    lines: _Lines = {}
    for names, _, _, specs in features:
        is_named = names[0] == GLOBAL and names[-1].lower() in _COORDINATES
        if is_named and len(specs) == 1 and len(shape := specs[0].shape) == 1 and shape[0] > 1:
            lines[shape[0]] = None if shape[0] in lines else names[-1]
    return lines


def _form(feature: Feature, zone_type: Feature | None, lines: _Lines) -> _ArrayForm:
    names, kind, _, specs = feature
    sizes, changes = specs[0].shape if specs else (), len(specs) > 1
    if zone_type and not (zone_type.specs[0].inline or b"").startswith(b"Structured"):
        # The number of points or cells is left out, or few samples would have the same facts.
        return _ArrayForm(kind, changes, (None, *sizes[1:])[: len(sizes)], ())
    is_text = specs and specs[0].dtype == "|S1" and len(sizes) == 1
    if not zone_type and (is_text or all(math.prod(spec.shape) == 1 for spec in specs)):
        return _ArrayForm(kind, changes or feature.is_instant, (), ())
    followed: Axes = []
    if names[0] == GLOBAL:
        followed = [lines.get(size) if sizes.count(size) == 1 else None for size in sizes]
        if len(sizes) == 1 and not changes and names[-1].lower() in _COORDINATES:
            followed = [names[-1]]
    shapes = {spec.shape for spec in specs}
    return _ArrayForm(
        kind, changes, tuple(common_sizes(list(shapes))[: len(sizes)]), tuple(followed)
    )


@lru_cache(CACHE_SIZE)
def _as_json(
    trees: tuple[Any, ...], specs: tuple[tuple[ArraySpec, ...], ...], forms: tuple[_ArrayForm, ...]
) -> str:
    arrays, describing = _nodes_of(trees)
    values = {number: _values(own) for number, own in zip(describing, specs, strict=True)}
    names, found = names_of([array.path for array in arrays]), FactsByPath()
    for array, form in zip(arrays, forms, strict=True):
        # The manifest's contents say all there is to say of connectivity that does not change.
        if form.kind != "field" and not form.changes and array.holder != "GridCoordinates_t":
            continue
        path, about = array.path, {key: values[n] for key, n in array.about.items() if values[n]}
        first = {key: own[0] for key, own in about.items()}
        axes = _axes(array, form, first)
        facts = found[path] = Facts(axes=[TIME, *axes] if form.changes else axes, origin="result")
        if form.kind == "mesh" or (is_global(path) and form.coordinates == (leaf_name(path),)):
            facts["origin"] = "mesh"
        elif path == TIME_UNITS:
            facts.update({"origin": "mesh", "axis": TIME})
        elif is_global(path) and not facts["axes"]:
            # A solver's table gives its last row as a single value, beside the column's history.
            spellings = leaf_name(path), first.get("OriginalName", leaf_name(path))
            if not any(f"{GLOBAL}/{cgns_name(own + HISTORY)}" in names.types for own in spellings):
                facts["origin"] = "constant"
        if any(form.sizes):
            facts["sizes"] = list(form.sizes)
        if "AxisName" in first:
            facts["axis"] = first["AxisName"]
        if first.get(STEP_KIND) in get_args(StepKind):
            facts["steps"] = cast(StepKind, first[STEP_KIND])
        if first.get(STEP_ORIGIN) in get_args(Origin):
            facts["origin"] = cast(Origin, first[STEP_ORIGIN])
        if units := _units(leaf_name(path), about):
            facts["units"] = units
        if components := _components(path, first, names.owners.get(path)):
            facts["components"] = components
    _describe_fluxes_on_patches(found)
    return json.dumps(found)


def _describe_fluxes_on_patches(arrays: FactsByPath) -> None:
    """Give a flux on OpenFOAM's patches the meaning that only its internal faces state."""
    for path, facts in arrays.items():
        zone, _, name = path.rsplit("/", 2) if path.count("/") > 2 else ("", "", "")
        inside = arrays.get(f"{zone}/{_INTERNAL_FACES}/{name}", {})
        if "units" in inside:
            facts.setdefault("units", inside["units"])
        if "components" in inside:
            facts.setdefault("components", inside["components"])


def _values(specs: tuple[ArraySpec, ...]) -> list[str]:
    """Return each value that a describing node has, as text."""
    texts = []
    for dtype, shape, fortran, inline, *_ in (spec for spec in specs if spec.inline):
        array = np.frombuffer(inline or b"", np.dtype(dtype).newbyteorder("<"))
        if array.dtype.kind != "S":
            texts.append(" ".join(map(str, array.tolist())) if array.dtype.kind in "iuf" else "")
            continue
        words = [array]
        if len(shape) == 2:  # CGNS pads each word of a list to 32 characters
            table = array.reshape(shape, order="F" if fortran else "C")
            words = list(table.T if shape[0] == 32 else table)
        texts.append(" ".join(w.tobytes().decode(errors="replace").strip("\0 ") for w in words))
    return list(filter(None, texts))


def _axes(array: _ArrayNode, form: _ArrayForm, about: Mapping[str, str]) -> Axes:
    """Name an array's axes but time."""
    count, axes = len(form.sizes), Axes()
    if "AxisNames" in about:
        axes += about["AxisNames"].split("\n")
    elif form.coordinates:
        axes += form.coordinates
    elif about.get("ZoneType_t") == "Structured":
        grid = about[_GRID].split("\n") if _GRID in about else []
        if 0 < len(grid) <= count and array.holder in ("FlowSolution_t", "GridCoordinates_t"):
            axes += [*grid, *[COMPONENT] * (count - len(grid))]
    elif "ZoneType_t" in about and (first := _location(array, about)):
        axes += [first, *[COMPONENT] * (count - 1)]
    return axes if len(axes) == count else [None] * count


def _location(array: _ArrayNode, about: Mapping[str, str]) -> str | None:
    """Return the first axis of an array in an unstructured zone."""
    location = about.get("GridLocation_t")
    if array.holder in ("GridCoordinates_t", "FlowSolution_t", "DiscreteData_t", "ZoneSubRegion_t"):
        return POINT if location in (None, "Vertex") else CELL
    return FACE if leaf_name(array.path.rpartition("/")[0]) == _INTERNAL_FACES else None


def _units(name: str, about: Mapping[str, list[str]]) -> str:
    """Return an array's units. If its steps disagree, the result equals no other run's."""
    if stated := about.get("Units") or list(map(openfoam_units, about.get("Dimensions", ()))):
        return " or ".join(dict.fromkeys(map(without_date, stated)))
    data_class, base_units, exponents = (
        about.get(key, [""])[0] for key in ("DataClass_t", "DimensionalUnits_t", _EXPONENTS)
    )
    try:
        return cgns_units(name, data_class, base_units, list(map(float, exponents.split())))
    except ValueError:
        return ""


def _components(path: str, about: Mapping[str, str], vector: FieldPaths | None) -> list[str]:
    """Return the names of an array's components, or its own name if it is one of a vector's."""
    names = about["ComponentNames"].split("\n") if "ComponentNames" in about else []
    if not vector:
        return names
    if "Dimensions" in about and not names and len(vector.shape) == 1:
        names = list(OPENFOAM_COMPONENTS.get(len(vector.arrays), ()))
    if len(names) == len(vector.arrays):
        return [names[vector.arrays.index(path)]]
    return names if len(names) == 1 else []
