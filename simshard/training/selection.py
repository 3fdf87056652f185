"""Which features a loader reads, by its `features`, `problem` and `points`."""

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from simshard.model.feature_names import names_of
from simshard.model.manifest import FeatureStats
from simshard.model.meshes.elements import STRUCTURE
from simshard.model.meshes.shells import LOWER_LOCATIONS
from simshard.model.meshes.solver_numbers import is_numbering
from simshard.model.meshes.zone_view import CELLS, SOLUTIONS
from simshard.model.naming import INSTANT
from simshard.model.schema import TIME
from simshard.model.steps import PLURALS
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
    elif options.collate:
        _warn_of_shells(paths, features, types)
    _warn_unless_times(readers, options)
    loaded = {path: stats for path, stats in stored.items() if path in paths}
    return Selection(loaded, named, required, inputs, outputs, reads_all, plan)


def _warn_of_shells(paths: set[str], features: list[str], types: Mapping[str, str]) -> None:
    """Warn if a field's name gives only the solids of a structure whose shells or beams have it."""
    cells = SOLUTIONS[CELLS]
    chosen = select_paths((name for name in features if cells in name), types)
    others = []
    for path in sorted(paths - chosen):
        zone, _, name = path.partition(f"/{cells}/")
        if f"{zone}/{STRUCTURE}" in types and not is_numbering(path):
            namesakes = (f"{zone}/{location}Fields/{name}" for location in LOWER_LOCATIONS)
            others += [own for own in namesakes if own in types]
    if others:
        owner = names_of(types).owners.get(others[0])
        holder, name = (owner.path if owner else others[0]).split("/")[-2:]
        warnings.warn(
            f'"{name}" stands only for "{cells}/{name}", without the shells or beams in '
            f'"{holder}/{name}". Name those that you want in features, or bring all elements '
            "together with the transform cells_to_points or point_cloud.",
            stacklevel=6,
        )


def _warn_unless_times(readers: Sequence[ArrayReader], options: LoaderOptions) -> None:
    """Warn if the options take steps for times, and they are none."""
    if option := "window" if options.span > 1 else "time_range" if options.time_range else "":
        kinds = {reader.view.subsets[0].split.schema.steps for reader in readers} - {TIME}
        for kind in sorted(kinds):
            warnings.warn(
                f"{option}= runs over {PLURALS[kind]} here, and not over times. Choose steps with "
                "times=, or make each an item with window=1.",
                stacklevel=6,
            )
