"""Turns the setting `problem` into PLAID's problem definition "default"."""

from collections.abc import Collection, Mapping

from simshard.model.errors import UsageError
from simshard.model.feature_names import NameIndex, is_global, names_of, short_path
from simshard.model.manifest import Manifest, Metadata, split_order
from simshard.model.schema import DEFAULT_PROBLEM, StoredSchema
from simshard.model.wording import listed
from simshard.store.schema.declared import no_such_feature

Roles = Mapping[str, list[str]]  # the names of the "inputs" and of the "outputs"


def _paths(name: str, names: NameIndex) -> list[str]:
    """Return the arrays that a name stands for. A zone's field goes before its patches'."""
    if name == "points" and not names.resolve(name):
        name = "GridCoordinates/*"
    return [path for field in names.preferred(name) for path in field.arrays]


def _inputs_and_outputs(roles: Roles, names: NameIndex) -> tuple[list[str], list[str]]:
    """Return the paths of both. A pattern leaves out what the other side gives by its name."""
    sides = [roles["inputs"], roles["outputs"]]
    exact = [{p for n in own if not names.is_pattern(n) for p in _paths(n, names)} for own in sides]
    inputs, outputs = (
        [p for name in own for p in _paths(name, names) if p in named or p not in named_opposite]
        for own, named, named_opposite in zip(sides, exact, reversed(exact), strict=True)
    )
    return list(dict.fromkeys(inputs)), list(dict.fromkeys(outputs))


def check_problem(roles: Roles, paths: Collection[str]) -> None:
    """Raise `UsageError` unless each name gives some of these features, and no feature twice."""
    names = names_of(list(paths))
    for role, name in ((role, name) for role, own in roles.items() for name in own):
        if not (found := _paths(name, names)):
            raise no_such_feature(f"problem.{role}", name, names)
        if not names.is_pattern(name) and len(set(map(is_global, found))) > 1:
            meanings = dict.fromkeys(short_path(field.path) for field in names.preferred(name))
            raise UsageError(
                f'problem.{role}: "{name}" is both a parameter and a field. Write one of: '
                f"{listed(meanings)}."
            )
    inputs, outputs = _inputs_and_outputs(roles, names)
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
    paths = dict.fromkeys(path for name in splits for path in manifest.splits[name].stats)
    inputs, outputs = _inputs_and_outputs(roles, names_of(list(paths))) if roles else ([], [])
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
