"""Applies the setting `schema` to what a dataset's samples state."""

import math
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from simshard.config.schema import Declaration
from simshard.model.errors import AmbiguousError, Choice, UsageError
from simshard.model.feature_names import FieldPaths, NameIndex, leaf_name, leaf_names, names_of
from simshard.model.schema import COMPONENT, TIME, Facts, FactsByPath, StoredSchema
from simshard.model.wording import counted, did_you_mean, listed
from simshard.store.schema.facts import COMPARED, ComparedKey, agree, allows, by_path, merged, shown


def matching(name: str, names: NameIndex) -> list[FieldPaths]:
    """Return what a name stands for, or else the arrays that fit it as a shell's pattern."""
    whole = (path for path in names.types if fnmatchcase(f"/{path}", f"*/{name}"))
    return names.resolve(name) or [FieldPaths(path, (path,)) for path in whole]


def no_such_feature(key: str, name: str, names: NameIndex) -> UsageError:
    """Return the error for a name in the setting `key` that matches nothing."""
    fields = (names.owners[p].path if p in names.owners else p for p in names.types)
    known = dict.fromkeys(leaf_names(fields))
    return UsageError(
        f'{key}: no feature matches "{name}".{did_you_mean(name, known)} '
        f"The features are: {listed(known, 30)}."
    )


class Declarations:
    """What the setting `schema` says of each of these arrays."""

    def __init__(self, declarations: Mapping[str, Declaration], stated: FactsByPath) -> None:
        self.facts: FactsByPath = {}
        self._given, self._names = declarations, names_of(list(stated))
        self._declaring: dict[tuple[str, ComparedKey], str] = {}  # the name, by path and key
        self._faults: list[UsageError] = []
        self._idle: list[str] = []
        for name, declaration in declarations.items():
            fields = [*matching(name, self._names), *_coordinates(name, stated)]
            if name == TIME or (name in ("t", "times") and not fields):
                self._add(name, TIME, Facts(units=declaration.units) if declaration.units else {})
                fields += _coordinates(TIME, stated) if name != TIME else []
            # Axes alone may be those of an array in the files that becomes no feature.
            elif not fields and (declaration.units or declaration.components):
                self._idle.append(name)
            for field in fields:
                for path, facts in self._apply(name, field, stated[field.arrays[0]]):
                    self._add(name, path, facts)

    def _apply(self, name: str, field: FieldPaths, stated: Facts) -> Iterator[tuple[str, Facts]]:
        declaration = self._given[name]
        axes = None if field.shape else _unnamed_axes(declaration, stated)
        components = declaration.components or []
        sizes = [len(field.arrays)] if field.shape else _numbers_of_components(stated, axes)
        if components and len(components) not in sizes:
            has = counted(sizes[0], "component") if len(sizes) == 1 else "no such axis"
            self._faults.append(
                UsageError(
                    f"schema.{name}.components has {counted(len(components), 'name')}, but "
                    f'"{field.path}" has {has}.'
                )
            )
            components = []
        for number, path in enumerate(field.arrays):
            facts = Facts(axes=axes) if axes else Facts()
            if declaration.units:
                facts["units"] = declaration.units
            if components:
                own = slice(number, number + 1) if field.shape else slice(None)
                facts["components"] = components[own]
            if wrong := declaration.instead_of:
                # Names count in their order, or runs with swapped components would get in.
                names = [wrong[-len(components) :][own]] if components else []
                facts["instead_of"] = {"units": [*wrong], "components": [*names]}
            yield path, facts

    def _add(self, name: str, path: str, facts: Facts) -> None:
        known = self.facts.get(path, {})
        for key in (key for key in COMPARED if key in facts):
            other = self._declaring.setdefault((path, key), name)
            if key in known and not agree(key, known[key], facts[key]):
                self._faults.append(
                    UsageError(
                        f'schema.{other} and schema.{name} both match "{path}", with the {key} '
                        f"{shown(known[key])} and {shown(facts[key])}. Narrow one of them."
                    )
                )
        if facts:
            self.facts[path] = facts | known

    def check_fit(self, paths: Iterable[str] | None) -> None:
        """Raise `UsageError` if a declaration does not fit, or matches none of all the `paths`."""
        for name in self._idle:
            if paths is not None and not matching(name, names_of(list(paths))):
                raise no_such_feature("schema", name, self._names)
        if self._faults:
            raise self._faults[0]

    def check(self, stated: FactsByPath, who: str = "the files state") -> None:
        """Raise `UsageError` if a declaration contradicts these facts."""
        for (path, key), name in self._declaring.items():
            if (own := stated.get(path, {}).get(key)) and not allows(self.facts[path], key, own):
                declared = getattr(self._given[name], key)
                if key == "components" and (vector := self._names.owners.get(path)):
                    path = vector.path
                    own = [c for p in vector.arrays for c in stated.get(p, {}).get(key, ())]
                raise AmbiguousError(
                    f"schema.{name}.{key} is {shown(declared)}, but {who} {shown(own)} for "
                    f'"{leaf_name(path)}". Nothing is converted.',
                    [
                        choice_of(name, f"{shown(own)} is right", **{key: own}),
                        choice_of(
                            name, f"{shown(own)} is wrong", **{key: declared}, instead_of=own
                        ),
                    ],
                )


def _coordinates(name: str, stated: FactsByPath) -> list[FieldPaths]:
    """Return the coordinates that `points`, or an axis of a grid, has become."""
    return [
        FieldPaths(path, (path,))
        for path, facts in stated.items()
        if facts.get("axis") == name or (name == "points" and "/GridCoordinates/" in path)
    ]


def choice_of(name: str, meaning: str, **declaration: Any) -> Choice:
    """Return the choice that declares something of one feature."""
    return Choice(meaning, {"schema": {name: declaration}})


def _unnamed_axes(declaration: Declaration, stated: Facts) -> list[str | None] | None:
    """Return the declared axes of an array that was stored as it was given, without their names."""
    own = stated.get("axes", [])
    if not declaration.axes or None not in own:
        return None
    steady: list[str | None] = [axis for axis in declaration.axes if axis != TIME]
    if len(steady) == len(own) - (TIME in own):
        return [TIME, *steady] if TIME in own else steady
    return list(declaration.axes) if len(declaration.axes) == len(own) else None


def _numbers_of_components(stated: Facts, declared_axes: list[str | None] | None) -> list[int]:
    """Return how many components an array may have that is not split into them."""
    axes, sizes = declared_axes or stated.get("axes", []), stated.get("sizes", [])
    pairs = list(zip(reversed(axes), reversed(sizes), strict=False))
    if named := [size for axis, size in pairs if axis == COMPONENT and size]:
        return [math.prod(named)]
    if None in axes or COMPONENT in axes:
        return [size for axis, size in pairs if axis is None and size]
    return [1]


def saved_schema(
    texts: Iterable[str],
    declarations: Mapping[str, Declaration],
    inherited: StoredSchema | None = None,
) -> tuple[StoredSchema, list[str]]:
    """Return the schema of samples that are stored whatever they state, and any warnings.

    `texts` are results of `stated_in`. A copy of a dataset has `inherited` that one's schema.
    """
    found = by_path(texts)
    stated = {path: merged(parts) for path, parts in found.items()}
    if inherited:  # Its problem definitions are copied as they are.
        return StoredSchema(stated=stated | inherited.stated, declared=inherited.declared), []
    declared = Declarations(declarations, stated)
    declared.check_fit(stated or None)
    warnings = []
    for path, parts in found.items():
        for part in parts if path in declared.facts else ():
            declared.check({path: part}, "a sample states")
        for key in COMPARED:
            differing = dict.fromkeys(shown(part[key]) for part in parts if key in part)
            if differing and key not in stated[path] | declared.facts.get(path, {}):
                warnings.append(
                    f'The samples state different {key} for "{leaf_name(path)}", so the schema has '
                    f"none: {listed(differing)}. Nothing was converted."
                )
    return StoredSchema(stated=stated, declared=declared.facts), list(dict.fromkeys(warnings))
