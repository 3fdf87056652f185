"""`Schema`, the mapping from a feature's name to what its numbers mean."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple

from simshard.model.errors import UsageError
from simshard.model.feature_names import FieldPaths, NameIndex, is_global, leaf_name, names_of
from simshard.model.manifest import Kind, Manifest, NodeType
from simshard.model.meshes.solver_numbers import is_numbering
from simshard.model.naming import HISTORY, INSTANT
from simshard.model.schema import (
    CELL,
    COMPONENT,
    DEFAULT_PROBLEM,
    FACE,
    POINT,
    TIME,
    Facts,
    FactsByPath,
    FeatureSchema,
    Origin,
    StoredSchema,
)
from simshard.model.steps import StepKind, common_kind
from simshard.model.wording import listed
from simshard.store.catalog.contents import dataset_contents
from simshard.store.schema.facts import agree, differing_key, merged, shown

_FIRST_AXES = {
    **{"GridCoordinates": POINT, "VertexFields": POINT, "CellCenterFields": CELL},
    **{"FaceCenterFields": CELL, "EdgeCenterFields": CELL, "InternalFaceFields": FACE},
}


class SchemaSource(NamedTuple):
    """What one dataset's schema is made of."""

    nodes: Mapping[str, NodeType]
    kinds: Mapping[str, Kind]  # of its features. Without any, every data array is a field
    stored: StoredSchema
    problem: Mapping[str, Any] | None
    steps: StepKind = TIME

    @classmethod
    def of(cls, manifest: Manifest, stored: StoredSchema | None = None) -> "SchemaSource":
        """Return a manifest's, with `stored` in place of the schema that it lacks."""
        splits = manifest.splits.values()
        stored = manifest.stored_schema or stored or StoredSchema()
        return cls(
            dataset_contents(manifest).nodes,
            {path: stats.kind for split in splits for path, stats in split.stats.items()},
            stored,
            manifest.metadata.problem_definitions.get(DEFAULT_PROBLEM),
            _steps_of(manifest, stored),
        )

    def facts(self) -> FactsByPath:
        """Return the facts of each feature. Where none is stored, the nodes show some."""
        arrays = (path for path, node in self.nodes.items() if node.type == "DataArray_t")
        kinds = self.kinds or dict.fromkeys(arrays, "field")
        return {
            path: (self.stored.stated.get(path) or self._shown_by_nodes(path, kind))
            | self.stored.declared.get(path, {})
            for path, kind in kinds.items()
        }

    def _shown_by_nodes(self, path: str, kind: Kind) -> Facts:
        ndim = self.nodes[path].ndim if path in self.nodes else 1
        first = _FIRST_AXES.get(leaf_name(path.rpartition("/")[0]))
        is_grid = "/".join([*path.split("/")[:2], "AxisNames"]) in self.nodes
        facts = Facts(axes=[first] if ndim == 1 and not is_grid else [None] * ndim)
        facts["origin"] = "mesh" if kind == "mesh" else "result"
        if is_global(path) and leaf_name(path).startswith(INSTANT):
            facts["axes"] = [TIME]
        elif is_global(path) and ndim == 1 and not path.endswith(HISTORY):
            facts["origin"] = "result" if path + HISTORY in self.nodes else "constant"
        return facts


def _steps_of(manifest: Manifest, stored: StoredSchema) -> StepKind:
    """Return what a dataset's steps are. Those of a sample that does not say so are times."""
    stating = {path: facts["steps"] for path, facts in stored.stated.items() if "steps" in facts}
    kinds: list[StepKind] = []
    for split in manifest.splits.values():
        counts = {path: split.stats[path].num_samples for path in stating if path in split.stats}
        kinds += [stating[path] for path in counts]
        if max(counts.values(), default=0) < split.num_samples:
            kinds.append(TIME)
    return common_kind(kinds or [TIME])


class Schema(Mapping[str, FeatureSchema]):
    """The axes, components, units and origin of each feature, as a read-only mapping.

    Get one from `Dataset.schema` or `Split.schema`; the constructor is not public. It takes any
    name that `sample[...]` takes, and lists each feature under its shortest name, with the inputs
    and outputs first. A vector or tensor is one entry.

    Examples
    --------
    >>> schema = simshard.open_dataset("dataset").schema
    >>> schema["pressure"]
    FeatureSchema(axes=['time', 'point'], components=None, units=None, origin='result')
    """

    def __init__(self, sources: Sequence[Callable[[], SchemaSource]]) -> None:
        self._given = sources  # they are called when the schema is first used

    @classmethod
    def joined(cls, schemas: Iterable["Schema"]) -> "Schema":
        """Internal: return the schema of several datasets' features. The first goes first."""
        distinct = list({id(schema): schema for schema in schemas}.values())
        if len(distinct) == 1:
            return distinct[0]
        return cls([source for schema in distinct for source in schema._given])

    @cached_property
    def _sources(self) -> list[SchemaSource]:
        return [given() for given in self._given]

    @cached_property
    def facts(self) -> FactsByPath:
        """Internal: all that is known of each array, by its path."""
        found: FactsByPath = {}
        for source in self._sources:
            found |= {path: own | found.get(path, {}) for path, own in source.facts().items()}
        return found

    @cached_property
    def _names(self) -> NameIndex:
        return names_of(list(self.facts))

    @cached_property
    def _fields(self) -> dict[str, FieldPaths]:
        """Each feature by its shortest name, in the dataset's order."""
        fields = []
        for path in self.facts:
            vector = self._names.owners.get(path)
            is_one = vector and not vector.is_lettered and self._is_uniform(vector)
            fields.append(vector if vector and is_one else FieldPaths(path, (path,)))
        return {self._shortest(field): field for field in dict.fromkeys(fields)}

    def _shortest(self, field: FieldPaths) -> str:
        with suppress(StopIteration):
            return self._names.shortest(field.path)
        return field.path

    def _is_uniform(self, vector: FieldPaths) -> bool:
        """Return whether the arrays have one unit, unlike the parameters `x_0` and `x_1` may."""
        first, *others = (self.facts[path].get("units", "?") for path in vector.arrays)
        return all(agree("units", first, own) for own in others)

    def paths(self, name: str) -> FieldPaths:
        """Return a feature's whole `path`, and in `arrays` those of its components.

        Examples
        --------
        >>> simshard.open_dataset("dataset").schema.paths("pressure").path
        'Base_2_2/Zone/VertexFields/pressure'
        """
        return self._names.one(name)

    def shape(self, name: str) -> list[int | None]:
        """Return the size of each of a feature's `axes`.

        It is None where samples differ, and for time and the points or cells of a mesh.

        Examples
        --------
        >>> simshard.open_dataset("dataset").schema.shape("pressure")
        [None, None]
        """
        field = self.paths(name)
        facts = merged([self.facts[path] for path in field.arrays])
        sizes = facts.get("sizes", [])
        return [*[None] * (len(facts.get("axes", ())) - len(sizes)), *sizes, *field.shape]

    @property
    def steps(self) -> StepKind:
        """What the samples' steps are: "time", "mode", "load_case" or "frequency".

        It is "step" if they are of several kinds.

        Examples
        --------
        >>> simshard.open_dataset("dataset").schema.steps
        'time'
        """
        return common_kind([source.steps for source in self._sources] or [TIME])

    @property
    def time_units(self) -> str | None:
        """The units of the samples' times, if they are stated or declared.

        Examples
        --------
        >>> print(simshard.open_dataset("dataset").schema.time_units)
        None
        """
        declared = [source.stored.facts(TIME) for source in self._sources]
        stated = [facts for facts in self.facts.values() if facts.get("axis") == TIME]
        return next((facts["units"] for facts in (*declared, *stated) if "units" in facts), None)

    @property
    def inputs(self) -> list[str]:
        """The names of the inputs of the problem definition "default", if there is one.

        Examples
        --------
        >>> simshard.open_dataset("dataset").schema.inputs
        []
        """
        return list(dict.fromkeys(self._roles[0].values()))

    @property
    def outputs(self) -> list[str]:
        """The names of the outputs of the problem definition "default", if there is one.

        Examples
        --------
        >>> simshard.open_dataset("dataset").schema.outputs
        []
        """
        return list(dict.fromkeys(self._roles[1].values()))

    @cached_property
    def _roles(self) -> list[dict[str, str]]:
        """For the inputs and for the outputs, the name of each array's feature by its path."""
        problem = next((source.problem for source in self._sources if source.problem), {})
        names = {path: name for name, field in self._fields.items() for path in field.arrays}
        return [
            {path: names[path] for name in given for path in self._names.arrays(str(name))}
            if isinstance(given := problem.get(key), list)
            else {}
            for key in ("input_features", "output_features")
        ]

    @cached_property
    def _has_parameters(self) -> bool:
        return any(facts.get("origin") == "parameter" for facts in self.facts.values())

    def _origin(self, path: str, facts: Facts) -> Origin:
        """Return an origin. An output is no parameter, and nor is a constant beside a table's."""
        if is_numbering(path):
            return "mesh"
        (inputs, outputs), origin = self._roles, facts.get("origin", "result")
        if origin == "constant":
            origin = "result" if self._has_parameters and path not in inputs else "parameter"
        return "result" if origin == "parameter" and path in outputs else origin

    def describes_mesh(self, path: str) -> bool:
        """Internal: return whether there is an array at this path, and its origin is "mesh"."""
        return path in self.facts and self._origin(path, self.facts[path]) == "mesh"

    def __getitem__(self, name: str) -> FeatureSchema:
        feature = self.as_stored(name)
        axes = [self.steps if axis == TIME else axis for axis in feature.axes]
        return feature if axes == feature.axes else feature.model_copy(update={"axes": axes})

    def as_stored(self, name: str) -> FeatureSchema:
        """Internal: return a feature with "time" for the axis of its steps, whatever they are."""
        field = self.paths(name)
        parts = [self.facts[path] for path in field.arrays]
        facts = merged(parts)
        axes, components = list(facts.get("axes", [])), facts.get("components")
        if field.shape:
            components = [name for part in parts for name in part.get("components", ())]
            if len(components) != len(parts):
                components = list("xyz"[: len(parts)]) if field.is_lettered else None
            axes += [COMPONENT] * len(field.shape)
        units = facts.get("units") if self._is_uniform(field) else None
        origin = self._origin(field.arrays[0], facts)
        return FeatureSchema(axes=axes, components=components, units=units, origin=origin)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and super().__contains__(name)

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self.inputs, *self.outputs, *self._fields]))

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"<Schema of {listed(self)}>"


def schema_of(manifest: Manifest) -> Schema:
    """Return the schema that a manifest gives by itself."""
    return Schema([partial(SchemaSource.of, manifest)])


def check_same_meaning(schemas: Iterable[Schema], verb: str) -> None:
    """Raise `UsageError` if datasets give one array different units or components."""
    distinct = {id(schema): schema for schema in schemas}.values()
    for one, other in combinations(distinct, 2):
        for name, first, second in _counterparts(one, other):
            if key := differing_key(first, second):
                raise UsageError(
                    f'"{name}" has the {key} {shown(first[key])} in one split and '
                    f"{shown(second[key])} in another, so they cannot be {verb}. Nothing is "
                    "converted: do that with a transform in a derived dataset. If one of them is "
                    "wrong, correct it under `schema` in its configuration."
                )


def _counterparts(one: Schema, other: Schema) -> Iterator[tuple[str, Facts, Facts]]:
    """Yield what two datasets say of the arrays that have one path, or else one name."""
    if one.time_units and other.time_units:
        yield TIME, Facts(units=one.time_units), Facts(units=other.time_units)
    by_name: dict[tuple[str, bool], list[str]] = {}
    for path in (path for path in other.facts if path not in one.facts):
        by_name.setdefault((leaf_name(path), is_global(path)), []).append(path)
    for path, facts in one.facts.items():
        name = leaf_name(path)
        for same in [path] if path in other.facts else by_name.get((name, is_global(path)), ()):
            yield name, facts, other.facts[same]
