"""Reads a field's values inside an OpenFOAM mesh and on its patches."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array
from simshard.model.wording import listed
from simshard.sources.formats.openfoam.directives import UNKNOWN, FoamEntries
from simshard.sources.formats.openfoam.file import FoamFile, word
from simshard.sources.formats.openfoam.mesh import FoamPatch, PolyMesh
from simshard.sources.formats.openfoam.text import WIDTHS

FIELD_CLASS = re.compile(
    r"(vol|surface|point)(Scalar|Vector|SphericalTensor|SymmTensor|Tensor)Field(::\w+)?"
)
# Conditions that write no value because it is that of the cell beside the face.
_AS_INSIDE = ("zeroGradient",)
_AS_INSIDE_FOR_SCALARS = ("symmetry", "symmetryPlane", "slip", "wedge")


class UnknownValueError(SampleError):
    """A value is one that only OpenFOAM can work out, such as `#calc`."""


class FoamField(NamedTuple):
    """One field on one processor's mesh."""

    inside: Array
    patches: list[tuple[FoamPatch, Array]]
    unknown: list[str]  # the patches whose value is there but cannot be worked out
    coupled: list[str]  # those whose values lie on faces that only the running solver has
    skipped: list[str]  # the directives that could not be obeyed
    dimensions: str
    conditions: dict[str, str]  # their types, by patch


def read_field(file: FoamFile, mesh: PolyMesh, location: str, kind: str) -> FoamField:
    """Read a field whose `location` is vol, surface or point, and whose `kind` is like Vector."""
    entries, name = file.dictionary(), file.text.name
    width = WIDTHS[kind[0].lower() + kind[1:]]
    counts = {"vol": mesh.num_cells, "surface": len(mesh.neighbour), "point": mesh.num_points}
    skipped = [directive.text for directive in file.skipped]
    only_inside = "::" in file.kind
    for key in ["value"] if only_inside else ["internalField", "boundaryField"]:
        if key not in entries:
            unread = f"unless in {listed(skipped)}, which is not read"
            raise SampleError(
                f"{name} has no {key}, {unread if skipped else 'and may be cut short'}"
            )
    given = entries["value" if only_inside else "internalField"]
    inside = _values(given, counts[location], width, name, file.text.scalar)
    field = FoamField(inside, [], [], [], skipped, _dimensions(entries.get("dimensions", [])), {})
    as_inside = _AS_INSIDE + (_AS_INSIDE_FOR_SCALARS if width == 1 else ())
    for patch in () if only_inside else mesh.patches:
        own = next(_conditions(entries["boundaryField"], patch), {})
        condition, cells = word(own, "type") or patch.kind, mesh.owner[patch.faces]
        field.conditions[patch.name] = condition
        if location == "point":
            continue
        if patch.kind.startswith("nonConformal") and not len(cells):
            last = (own.get("value") or [None])[-1]
            if isinstance(last, np.ndarray) and last.size > 0:
                field.coupled.append(patch.name)
            continue
        # An empty patch has no values of its own, whichever condition a field gives it.
        is_empty = "empty" in (condition, word(own, "patchType"))
        try:
            if condition == UNKNOWN:
                raise UnknownValueError(name)
            if "value" in own and not is_empty:
                where = f'"{patch.name}" in {name}'
                values = _values(own["value"], len(cells), width, where, file.text.scalar)
            elif location == "surface":
                continue
            elif is_empty or condition in as_inside:
                values = field.inside[cells]
            elif condition == "noSlip":
                values = np.zeros_like(field.inside[cells])
            else:
                continue
        except UnknownValueError:
            field.unknown.append(patch.name)
        else:
            field.patches.append((patch, values))
    return field


def _dimensions(items: list[Any]) -> str:
    """Return a field's dimensions as text: `[0 1 -1 0 0 0 0]`, or units by name."""
    return " ".join(f"[{_dimensions(i)}]" if isinstance(i, list) else str(i) for i in items)


def _conditions(conditions: FoamEntries, patch: FoamPatch) -> Iterator[FoamEntries]:
    """Yield a patch's conditions in OpenFOAM's order: by name, the last group, the last pattern."""
    groups = next(
        (item for item in patch.entries.get("inGroups", ()) if isinstance(item, list)), []
    )
    by_group = [key for key in reversed(conditions) if key in (*groups, patch.kind)]
    keys = [patch.name, f'"{patch.name}"', *by_group]
    if patch.kind != "empty":
        patterns = (key for key in reversed(conditions) if key.startswith('"'))
        keys += (key for key in patterns if re.fullmatch(key[1:-1], patch.name))
    return (conditions[key] for key in keys if isinstance(conditions.get(key), dict))


def _values(items: Any, count: int, width: int, where: str, dtype: np.dtype[Any]) -> Array:
    shape = (count, width) if width > 1 else (count,)
    if not isinstance(items, list) or not items:
        raise UnknownValueError(where)
    form, last = items[0], items[-1]
    if isinstance(last, np.ndarray):
        values = last
    elif not count:
        return np.empty(shape, dtype)
    elif len(items) > 2 + (form == "nonuniform"):
        raise UnknownValueError(where)
    else:
        try:
            values = np.array(last, dtype)
        except (ValueError, TypeError):
            raise UnknownValueError(where) from None
        if form != "nonuniform" and values.size == width:
            return np.full(shape, values.ravel(), dtype)
    if values.size != count * width:
        raise SampleError(
            f"{where} has {len(np.atleast_1d(values)):,} values, and its mesh {count:,}"
        )
    return np.require(values.reshape(shape), requirements=["C", "W"])
