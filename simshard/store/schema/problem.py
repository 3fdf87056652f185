"""Turns the setting `problem` into PLAID's problem definition "default"."""

from collections.abc import Collection, Mapping

from simshard.model.errors import UsageError
from simshard.model.feature_names import NameIndex, is_global, names_of, short_path
from simshard.model.manifest import Manifest, Metadata, split_order
from simshard.model.schema import DEFAULT_PROBLEM, StoredSchema
from simshard.model.wording import listed
from simshard.store.schema.declared import no_such_feature

Roles = Mapping[str, list[str]]  # the names of the "inputs" and of the "outputs"
_Sides = dict[str, dict[str, list[str]]]  # for both, the paths that each name stands for


def _paths(name: str, names: NameIndex, before: Collection[str]) -> list[str]:
    """Return the arrays that a name stands for. A zone's field goes before its patches'.

    One that has since become both a parameter's and a field's keeps its meaning from `before`.
    """
    if name == "points" and not names.resolve(name):
        name = "GridCoordinates/*"
    paths = [path for field in names.preferred(name) for path in field.arrays]
    kinds = {is_global(path) for path in paths if path in before and not names.is_pattern(name)}
    return [path for path in paths if not kinds or is_global(path) in kinds]


def _by_name(roles: Roles, names: NameIndex, metadata: Metadata | None) -> _Sides:
    definition = metadata.problem_definitions.get(DEFAULT_PROBLEM, {}) if metadata else {}
    return {
        role: {name: _paths(name, names, definition.get(key) or ()) for name in roles[role]}
        for role, key in (("inputs", "input_features"), ("outputs", "output_features"))
    }


def _inputs_and_outputs(sides: _Sides, names: NameIndex) -> tuple[list[str], list[str]]:
    """Return the paths of both. A pattern leaves out what the other side gives by its name."""
    exact = [{p for n in own if not names.is_pattern(n) for p in own[n]} for own in sides.values()]
    inputs, outputs = (
        [p for paths in own.values() for p in paths if p in named or p not in named_opposite]
        for own, named, named_opposite in zip(sides.values(), exact, reversed(exact), strict=True)
    )
    return list(dict.fromkeys(inputs)), list(dict.fromkeys(outputs))


def check_problem(roles: Roles, paths: Collection[str], metadata: Metadata | None) -> None:
    """Raise `UsageError` unless each name gives some of these features, and no feature twice."""
    names = names_of(list(paths))
    sides = _by_name(roles, names, metadata)
    for role, name in ((role, name) for role, own in sides.items() for name in own):
        if not (found := sides[role][name]):
            raise no_such_feature(f"problem.{role}", name, names)
        if not names.is_pattern(name) and len(set(map(is_global, found))) > 1:
            meanings = dict.fromkeys(short_path(field.path) for field in names.preferred(name))
            raise UsageError(
                f'problem.{role}: "{name}" is both a parameter and a field. Write one of: '
                f"{listed(meanings)}."
            )
    inputs, outputs = _inputs_and_outputs(sides, names)
    if both := [path for path in inputs if path in outputs]:
        shared = listed(map(short_path, both))
        raise UsageError(f"problem: a feature cannot be both an input and an output: {shared}.")
    if not (inputs and outputs):
        role, other = ("outputs", "inputs") if inputs else ("inputs", "outputs")
        raise UsageError(f"problem.{role} match nothing but the {other}.")


def with_problem(
    metadata: Metadata,
    manifest: Manifest,
    schema: StoredSchema | None,
    old: StoredSchema | None = None,
) -> Metadata:
    """Return the metadata with the definition that `schema` gives for the manifest's samples.

    One that came from the `old` schema goes when the setting does.
    """
    roles = schema and schema.problem
    if not (roles or (old and old.problem)):
        return metadata
    definitions = dict(metadata.problem_definitions)
    definitions.pop(DEFAULT_PROBLEM, None)
    splits = sorted((name for name, n in manifest.num_samples.items() if n), key=split_order)
    names = names_of(list(dict.fromkeys(p for name in splits for p in manifest.splits[name].stats)))
    inputs, outputs = (
        _inputs_and_outputs(_by_name(roles, names, metadata), names) if roles else ([], [])
    )
    if inputs and outputs and set(inputs).isdisjoint(outputs):
        # PLAID wants exactly one split for each use, if only with no samples.
        train = next((name for name in splits if not name.startswith(("test", "val"))), None)
        others = [name for name in splits if not name.startswith("train") and name != train]
        test = min(others, key=lambda name: not name.startswith("test"), default=None)
        definitions[DEFAULT_PROBLEM] = {
            "input_features": inputs,
            "output_features": outputs,
            "train_split": {train: "all"} if train else {test: []},
            "test_split": {test: "all"} if test else {train: []},
        }
    return metadata.model_copy(update={"problem_definitions": definitions})
