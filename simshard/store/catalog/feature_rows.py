"""Orders and words a dataset's schema, alike for `info`, the report and the card."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

from simshard.codec.outline import Outline
from simshard.model.errors import SimshardError
from simshard.model.feature_names import FieldPaths, is_global
from simshard.model.manifest import FeatureStats, Manifest
from simshard.model.meshes.zone_view import SOLUTION_TYPES
from simshard.model.schema import COMPONENT, TIME, FeatureSchema
from simshard.model.wording import format_number
from simshard.store.base import Store
from simshard.store.catalog.contents import dataset_contents
from simshard.store.schema.mapping import Schema
from simshard.store.stored_split import stored_split

# The groups in their order, each with the number of its rows that a short listing has. None is all.
_GROUPS = {
    "Inputs": None,
    "Outputs": None,
    "Fields": 40,
    "Parameters": None,
    "Single results": 12,
    "Fields on patches": 6,
    "Series of results": 4,
    "Mesh": 3,
}


class FeatureRow(NamedTuple):
    """One feature in words. A vector or a tensor is one row. The text is not escaped."""

    feature: str
    shape: str
    components: str
    units: str
    origin: str
    dtype: str
    samples: str
    min: str
    max: str


class FeatureGroup(NamedTuple):
    """Some rows under a title. A short listing has only the first `limit`."""

    title: str
    rows: list[FeatureRow]
    limit: int


def feature_groups(
    schema: Schema, manifest: Manifest, example: Outline | None = None
) -> list[FeatureGroup]:
    """Return a row for each feature, with the inputs and outputs first.

    The sizes of the axes are those in `example`, or else those on which all samples agree.
    """
    roles = dict.fromkeys(schema.outputs, "Outputs") | dict.fromkeys(schema.inputs, "Inputs")
    nodes, splits = dataset_contents(manifest).nodes, manifest.splits.values()
    solutions = {path for path, node in nodes.items() if node.type in SOLUTION_TYPES}
    groups: dict[str, list[FeatureRow]] = {title: [] for title in _GROUPS}
    # A solver's loose arrays must not push the mesh's own fields out of a short listing.
    names = sorted(schema, key=lambda n: n not in roles and is_global(schema.paths(n).path))
    for name in names:
        feature, field = schema.as_stored(name), schema.paths(name)
        stats = [[s.stats[path] for s in splits if path in s.stats] for path in field.arrays]
        title = roles.get(name) or _group_of(feature, field.path, solutions)
        groups[title].append(_row(name, feature, _shape(schema, name, example), stats))
    return [
        FeatureGroup(title, rows, _GROUPS[title] or len(rows))
        for title, rows in groups.items()
        if rows
    ]


def first_outline(store: Store, manifest: Manifest) -> Outline | None:
    """Read the outline of the dataset's first sample, if there is one and it is whole."""
    if name := manifest.first_filled_split:
        # Whoever reads that sample's values is told of the damage.
        with suppress(SimshardError, OSError):
            return stored_split(store, manifest.splits[name]).read(0, lambda own: own.outline)
    return None


def _group_of(feature: FeatureSchema, path: str, solutions: set[str]) -> str:
    if feature.origin in ("mesh", "parameter"):
        return "Mesh" if feature.origin == "mesh" else "Parameters"
    if not is_global(path):
        holder = path.rpartition("/")[0]
        return "Fields" if holder in solutions or holder.count("/") < 2 else "Fields on patches"
    axes = [axis for axis in feature.axes if axis != COMPONENT]
    # A row of numbers beside a mesh, such as the column of a solver's table, is no field.
    if axes == [TIME] or (axes == [None] and solutions):
        return "Series of results"
    return "Fields" if axes else "Single results"


def _sizes_in(example: Outline, field: FieldPaths, changes: bool) -> list[int | None]:
    """Return a feature's shape in one sample, with None where its steps differ."""
    if not (own := example.find(field.arrays[0])):
        return []
    steps = example.indices(own, range(len(example.times)))
    along = [set(sizes) for sizes in zip_longest(*{spec.shape for spec in own.specs})]
    sizes = [found.pop() if len(found) == 1 else None for found in along]
    return [len(steps) - steps.count(None), *sizes] if changes else sizes


def _shape(schema: Schema, name: str, example: Outline | None) -> str:
    """Return a shape such as `(time: 21, cell: 400, component: 3)`, or `(time, cell, ?)`."""
    axes, sizes, field = schema[name].axes, schema.shape(name), schema.paths(name)
    if not axes:
        return "scalar"
    own = _sizes_in(example, field, schema.as_stored(name).axes[0] == TIME) if example else []
    count = len(axes) - len(field.shape)
    # A single value is stored with one axis, which the schema does not count.
    if len(own) >= count and own[count:] in ([], [1]):
        sizes[:count] = own[:count]
    pairs = ([part for part in pair if part is not None] for pair in zip(axes, sizes, strict=True))
    return f"({', '.join(': '.join(map(str, pair)) or '?' for pair in pairs)})"


def _row(
    name: str, feature: FeatureSchema, shape: str, stats: Sequence[Sequence[FeatureStats]]
) -> FeatureRow:
    """Word one feature. `stats` has, for each of its arrays, those of each split."""
    parts = [part for array in stats for part in array]
    cells = (
        name,
        shape,
        " ".join(feature.components or ()),
        feature.units or "",
        feature.origin,
        ", ".join(sorted({dtype for part in parts for dtype in part.dtypes})),
        f"{max(sum(part.num_samples for part in array) for array in stats):,}",
        format_number(min((part.min for part in parts if part.min is not None), default=None)),
        format_number(max((part.max for part in parts if part.max is not None), default=None)),
    )
    return FeatureRow(*(cell.replace("\n", " ") for cell in cells))
