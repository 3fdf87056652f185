"""Which features a loader reads, by its `features`, `problem` and `points`."""

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from simshard.model.manifest import FeatureStats
from simshard.model.naming import INSTANT
from simshard.model.tree import GLOBAL
from simshard.reading.arrays.clouds import PointPlan, plan_points
from simshard.reading.arrays.reader import ArrayReader
from simshard.reading.problem import Definition, inputs_and_outputs
from simshard.reading.selection import select_paths
from simshard.training.options import LoaderOptions

_NUMBERS = ("bool", "int", "uint", "float", "complex")


class Selection(NamedTuple):
    """The features of a loader."""

    # By path, those that are loaded. A test split may withhold the outputs, and then lacks them.
    loaded: dict[str, FeatureStats]
    named: set[str]  # the paths that `features` and the problem stand for
    required: set[str]  # those of them that must have a value at every step
    inputs: set[str]
    outputs: set[str]
    reads_all: bool  # whether neither was given, so that all numbers are loaded
    points: PointPlan | None


def select_features(
    readers: Sequence[ArrayReader],
    definitions: Sequence[Definition],
    types: Mapping[str, str],
    options: LoaderOptions,
) -> Selection:
    """Decide what to load, given each split's problem definition, which may be empty."""
    features = options.features or []
    roles = [inputs_and_outputs(problem, types) for problem in definitions if problem]
    inputs, outputs = ({path for role in roles for path in role[side]} for side in (0, 1))
    named = inputs | outputs | select_paths(features, types)
    # No table has a row at the time that a run starts from, which must not stop "Global/*".
    instants = {path for path in named if path.startswith(f"{GLOBAL}/{INSTANT}")}
    asked_for = select_paths((name for name in features if INSTANT in name), types)
    required = (named - instants) | asked_for | inputs | outputs

    subsets = (subset for reader in readers for subset in reader.view.subsets)
    stored = {path: s for subset in subsets for path, s in subset.stats.items() if s.dtypes}
    reads_all = options.features is None and not roles
    numbers = {p for p, s in stored.items() if all(t.startswith(_NUMBERS) for t in s.dtypes)}
    paths, plan = numbers if reads_all else named & stored.keys(), None
    if options.points is not None and any(len(reader.view) for reader in readers):
        plan = plan_points(options.points, readers, types, sorted(paths), features)
        paths = {*plan.places, *plan.others}
        for note in plan.notes:
            warnings.warn(note, stacklevel=5)
    loaded = {path: stats for path, stats in stored.items() if path in paths}
    return Selection(loaded, named, required, inputs, outputs, reads_all, plan)
