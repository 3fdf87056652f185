"""What a problem definition asks of a split: which features, and which samples."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from simshard.model.errors import UsageError
from simshard.model.wording import listed
from simshard.reading.selection import select_paths
from simshard.reading.view import View

_FEATURES = ("input_features", "output_features")
_ROLES = ("train_split", "test_split")

Definition = Mapping[str, Any]


def find_definition(problem: Any, view: View) -> Definition:
    if isinstance(problem, str):
        known: dict[str, Any] = {}
        for side in view.sides:
            known |= side.manifest.metadata.problem_definitions | known
        if problem not in known:
            raise UsageError(
                f'No problem definition is called "{problem}"; there are: {listed(known)}.'
            )
        problem = known[problem]
    if not isinstance(problem, Mapping) or not all(
        isinstance(problem.get(key), list | tuple) for key in _FEATURES
    ):
        raise UsageError(
            "problem is the name of a problem definition, or a mapping with the lists "
            "input_features and output_features."
        )
    return problem


def inputs_and_outputs(definition: Definition, known: Collection[str]) -> list[set[str]]:
    # PLAID's lists have `<path>_times` beside each path.
    given = [
        [n if n in known else _without_times(n, known) for n in definition[k]] for k in _FEATURES
    ]
    found = {name: select_paths([name], known) for names in given for name in names}
    # They may also have the nodes above a feature. A whole zone would make inputs of the outputs.
    above = {
        name
        for name, paths in found.items()
        if name in known and any(other < paths for other in found.values())
    }
    return [set().union(*(found[name] for name in names if name not in above)) for names in given]


def _without_times(name: str, known: Collection[str]) -> str:
    stem = name.removesuffix("_times")
    return stem if stem in known else name


def restricted(view: View, definition: Definition) -> View:
    """Only the samples that the definition lists, if it lists any of this split."""
    side = view.sides[0]
    lists = [
        definition[role][side.split]
        for role in _ROLES
        if side.split in (definition.get(role) or ())
    ]
    if len(lists) > 1:
        raise UsageError(
            f'The problem definition has samples of "{side.split}" both for training and for '
            'testing. Pass a copy without one of them, as in definition | {"test_split": {}}.'
        )
    if not lists or isinstance(lists[0], str):
        return view
    return view.take(np.flatnonzero(np.isin(side.stored(np.arange(len(view))), list(lists[0]))))
