"""The features and samples that a problem definition selects."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from simshard.model.errors import UsageError
from simshard.model.wording import listed
from simshard.reading.selection import select_paths
from simshard.reading.view import View

ROLE_KEYS = ("input_features", "output_features")
_ROLES = ("train", "test")

Definition = Mapping[str, Any]
NodeTypes = Mapping[str, str]


def find_definition(problem: Any, view: View) -> Definition:
    """Return the definition that `problem` is or names, or raise `UsageError`."""
    if isinstance(problem, str):
        known: dict[str, Any] = {}
        for subset in view.subsets:
            known |= subset.split.problem_definitions | known
        if problem not in known:
            raise UsageError(
                f'No problem definition is called "{problem}"; there are: {listed(known)}.'
            )
        problem = known[problem]
    if not isinstance(problem, Mapping) or not all(
        isinstance(problem.get(key), list | tuple) for key in ROLE_KEYS
    ):
        raise UsageError(
            "problem is the name of a problem definition, or a mapping with the lists "
            "input_features and output_features."
        )
    return problem


def inputs_and_outputs(definition: Definition, known: NodeTypes) -> list[set[str]]:
    """Return two sets: the paths of the definition's inputs, and those of its outputs."""
    given, wanted = (_entries(definition[key], known) for key in ROLE_KEYS)
    outputs = set[str]().union(*wanted)
    # A node above an output does not make an input of it.
    inputs = set[str]().union(*(own if own <= outputs else own - outputs for own in given))
    for key, paths in zip(ROLE_KEYS, (inputs, outputs), strict=True):
        if definition[key] and not _has_arrays(paths, known):
            raise UsageError(
                f"The problem's {key}, {listed(definition[key])}, give no field or mesh array. "
                "A node among the inputs stands for what is below it, except the outputs."
            )
    return [inputs, outputs]


def _entries(names: Iterable[str], known: NodeTypes) -> list[set[str]]:
    """Return the paths that each name selects.

    PLAID's lists also name the nodes above a feature. Those are left out, since they would select
    the feature's siblings too.
    """
    found = {name: _paths_of(name, known) for name in names}
    return [
        paths
        for name, paths in found.items()
        if not (_without_times(name, known) in known and any(o < paths for o in found.values()))
    ]


def _has_arrays(paths: Iterable[str], known: NodeTypes) -> bool:
    return any(known[path] in ("DataArray_t", "IndexArray_t") for path in paths)


def _paths_of(name: str, known: NodeTypes) -> set[str]:
    return select_paths([_without_times(name, known)], known)


def _without_times(name: str, known: Collection[str]) -> str:
    """Return the path that a `<path>_times` in PLAID's lists belongs to, or else `name`."""
    stem = name.removesuffix("_times")
    return stem if name not in known and stem in known else name


def for_features(
    definitions: Mapping[str, Definition], known: NodeTypes, kept: set[str]
) -> dict[str, Definition]:
    """Return the definitions for a copy of the dataset that has only the paths `kept`.

    A definition that loses all its inputs or all its outputs is left out.
    """
    result = dict(definitions)
    for title, definition in definitions.items():
        try:
            roles = inputs_and_outputs(definition, known)
        except (KeyError, TypeError, UsageError):
            # It does not describe the whole dataset either, and is copied as it is.
            continue
        for key, paths in zip(ROLE_KEYS, roles, strict=True):
            if paths and not _has_arrays(paths & kept, known):
                del result[title]
                break
            names = [name for name in definition[key] if _paths_of(name, known) & paths & kept]
            result[title] = {**result[title], key: names}
    return result


def for_splits(
    definitions: Mapping[str, Definition], splits: Collection[str]
) -> dict[str, Definition]:
    """Return the definitions for a copy of the dataset that has only these splits.

    A definition that names only other splits is left out.
    """
    result: dict[str, Definition] = {}
    for title, definition in definitions.items():
        keys = (f"{role}_split" for role in _ROLES)
        roles = {
            key: {split: ids for split, ids in given.items() if split in splits}
            for key in keys
            if isinstance(given := definition.get(key), Mapping) and given
        }
        named = [split for role in roles.values() for split in role]
        if named or not roles:
            # PLAID wants each role to name a split that is there, if only with no samples.
            result[title] = {**definition, **{k: own or {named[0]: []} for k, own in roles.items()}}
    return result


def restricted(view: View, definition: Definition, role: str | None = None) -> View:
    """Return the view with only the samples that the definition lists for its split.

    If the definition does not mention the split, that is all of them.
    """
    subset = view.subsets[0]
    name = subset.split.name
    by_role = {
        use: definition[f"{use}_split"][name]
        for use in _ROLES
        if name in (definition.get(f"{use}_split") or ())
    }
    # An empty list gives way to the other role's samples.
    by_role = {use: own for use, own in by_role.items() if len(own)} or by_role
    lists = [own for use, own in by_role.items() if use == (role or use)]
    if role and not lists:
        raise UsageError(f'The problem definition\'s {role}_split has nothing of "{name}".')
    if len(lists) > 1 and len(lists[0]):
        raise UsageError(
            f'The problem definition has samples of "{name}" both for training and for '
            'testing. Choose with role="train" or role="test".'
        )
    if not lists or isinstance(lists[0], str):
        return view
    return view.take(np.flatnonzero(np.isin(subset.stored(np.arange(len(view))), list(lists[0]))))
