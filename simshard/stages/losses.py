"""Finds what a stored sample has and a new reading of its run lacks, unless the recipe asks so."""

import json
import math
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress

import numpy as np

from simshard.codec.outline import ArraySpec, Feature
from simshard.config.sources import ReadOptions, Times
from simshard.model.errors import SampleError
from simshard.model.manifest import Recipe
from simshard.model.naming import CLOCK, HISTORY
from simshard.model.times import format_time, is_before, steps_between
from simshard.model.tree import GLOBAL, text_of, walk
from simshard.model.wording import counted, listed, printable
from simshard.sources.choosing import FieldSelector, chosen_times
from simshard.sources.notes import NOTES
from simshard.stages.array_pairs import ArrayPairs, pairs_by_step
from simshard.store.catalog.rows import FeatureRow, Row
from simshard.store.stored_sample import StoredSample


def find_losses(
    old: StoredSample,
    new: StoredSample,
    options: ReadOptions,
    old_recipe: Recipe | None,
    changed_keys: Collection[str],
    is_numbered: bool,
) -> list[str]:
    """Describe the steps and features that `new` lacks.

    `changed_keys` are those in which today's `options` differ from the `old_recipe`.
    `is_numbered` says that the numbers in its files' names stand in for the times of `new`.
    """
    old_times, times = old.outline.time_values, new.outline.time_values
    kept_times, kept = _left_by_recipe(old, options, old_recipe, changed_keys)
    present, losses = _steps_by_name(new, times), []
    if len(times) < len(kept_times):
        losses.append(f"{len(old_times) - len(times):,} of its {len(old_times):,} steps")
    elif rarer := [name for name, steps in kept.items() if present.get(name, steps) < steps]:
        losses.append(f"some steps of {_listed(rarer)}")
    if is_before(times[-1], kept_times[-1], min(np.diff(old_times[-2:]), default=0)):
        now, before = (format_time(t, [*old_times, *times]) for t in (times[-1], old_times[-1]))
        losses.append(f"the times after {now}, up to {before}")
    # Another stride chooses other steps, and so does `times.last` once the run has gone on.
    has_moved_on = options.times.last and times[-1] > old_times[-1]
    if not (losses or has_moved_on or "times.stride" in changed_keys):
        losses += _purged_steps(old, new, kept_times)
    if missing := [name for name, steps in kept.items() if steps and name not in present]:
        losses.append(_listed(missing))
    # A reader may stack a run's files in one array, which a purge then shortens.
    shorter = _shorter(old, new) if times == old_times and not losses else {}
    if shorter and not _has_cut_tables(old, shorter) and _are_cut(old, new, shorter):
        losses.append(f"a part of {_listed(shorter)}")
    if not (losses or changed_keys) and has_nothing_new(old, new):
        losses += _lost_descriptions(old, new, is_numbered)
    return losses


def _purged_steps(old: StoredSample, new: StoredSample, times: list[float]) -> list[str]:
    """Describe the `times` that a run has lost, if it is the stored run and was continued since."""
    steps = new.outline.steps_at(times)
    gone = [time for time, step in zip(times, steps, strict=True) if step is None]
    # Two runs may well start alike.
    first = old.outline.time_values[0]
    if gone and any(is_same for time, is_same in compare_steps(old, new).items() if time != first):
        return [f"the steps at {listed([format_time(time, times) for time in gone], 3)}"]
    return []


def _lost_descriptions(old: StoredSample, new: StoredSample, is_numbered: bool) -> list[str]:
    """Describe what a reading with the stored values no longer says about them."""
    old_times, times = old.outline.time_values, new.outline.time_values
    if None in new.outline.steps_at(old_times):
        # That happens once the list that stated the times is gone.
        are_numbers = is_numbered and len(times) == len(old_times)
        end, number = format_time(old_times[-1], old_times), format_time(times[-1], times)
        return [f"its times: the step at {end} would be at {number}"] if are_numbers else []
    texts = {feature.path: feature for feature in new.outline.features}
    cut = []
    for feature in old.outline.features:
        is_text = feature.kind == "structure" and any(s.dtype == "|S1" for s in feature.specs)
        if is_text and feature.names[-1] != NOTES:
            now = texts.get(feature.path)
            before, after = _lines(old, feature), _lines(new, now) if now else Counter()
            if after < before:
                cut.append(feature.path)
    return [f"text of {_listed(cut)}"] if cut else []


def _lines(sample: StoredSample, feature: Feature) -> Counter[bytes]:
    """Count the lines in all the texts of a feature."""
    texts = sample.arrays(feature.specs)
    return Counter(line for text in texts for line in text.tobytes().splitlines())


def find_losses_by_row(old: Row, new: Row, times: Times) -> list[str]:
    """Describe what a reading lacks, where the old sample is damaged and only its row is known.

    Nothing shows that a smaller or a narrower array has new values, so these always count as lost.
    """
    # A table may have no row at the last step, where an earlier release took its last row.
    with_history = {name.removesuffix(HISTORY) for name in _names(new)}
    if missing := _names(old) - _names(new) - with_history:
        return [_listed(sorted(missing))]
    has_fewer_steps = new["steps"] < old["steps"]
    # Only a sample of unknown recipe can have steps that the range of times asks to leave out.
    has_range = times.start is not None or times.end is not None
    if has_fewer_steps and (old["recipe"] or not has_range):
        return [counted(old["steps"] - new["steps"], "step")]
    features = {feature["path"]: feature for feature in new["features"]}
    pairs = [
        (feature, features[feature["path"]])
        for feature in old["features"]
        if feature["path"] in features
    ]
    if narrowed := [was["path"] for was, now in pairs if _width(now) < _width(was)]:
        return [f"digits of {_listed(narrowed)}"]
    smaller = [was["path"] for was, now in pairs if _count(now) < _count(was)]
    # It also stored the rows after the last step, so only a later start shortens a table.
    starts_later = any(was["min"] != now["min"] for was, now in pairs if CLOCK in was["path"])
    if any(path.endswith(HISTORY) for path in smaller) and not starts_later:
        smaller = [path for path in smaller if not path.startswith(f"{GLOBAL}/")]
    return [f"values of {_listed(smaller)}"] if smaller and not has_fewer_steps else []


def has_nothing_new(old: StoredSample, new: StoredSample) -> bool:
    """Return whether the stored sample has all the values of the new one, as after a purge.

    Arrays are compared by checksum, since they may now have other times and paths.
    """
    known = {old.checksum_of(spec) for feature in _results(old) for spec in feature.specs}
    shorter, has_fewer_steps = _shorter(old, new), len(new.outline.times) < len(old.outline.times)
    for feature in _results(new):
        # A lone array in Fortran's order is stored in that order, and so has another checksum.
        is_reordered = has_fewer_steps and len(feature.specs) == 1 and feature.specs[0].fortran
        is_known = known.issuperset(map(new.checksum_of, feature.specs))
        if not (is_known or is_reordered or feature.path in shorter):
            return False
    return _are_parts(old, new, shorter)


def _are_parts(old: StoredSample, new: StoredSample, shorter: ArrayPairs) -> bool:
    """Return whether each shortened array has only values of the stored one."""
    return all(
        np.isin(new.arrays([part])[0], old.arrays([whole])[0]).all()
        for whole, part in shorter.values()
    )


def _are_cut(old: StoredSample, new: StoredSample, shorter: ArrayPairs) -> bool:
    """Return whether the arrays that have shrunk are parts of the stored ones.

    Any array of the same size may differ, since a reader may compute it from those, as a mean.
    A run with a coarser mesh has new values in its smaller arrays, or other cells.
    """
    for feature in _results(new):
        stored = old.outline.find(feature.path)
        is_resized = stored and _num_values(stored.specs[0]) != _num_values(feature.specs[0])
        is_values = feature.kind == "field" and np.dtype(feature.specs[0].dtype).kind in "fc"
        if is_resized and not (feature.path in shorter and is_values):
            return has_nothing_new(old, new)
    return _are_parts(old, new, shorter)


def has_same_fields(old: StoredSample, new: StoredSample) -> bool:
    """Return whether the fields at the new sample's last step are all the old sample's.

    The first step may differ without a rerun, since it can be the initial conditions.
    """
    known = {f.path: set(map(old.checksum_of, f.specs)) for f in _results(old)}
    last, is_known = [len(new.outline.times) - 1], []
    for feature in _results(new):
        if feature.kind == "field" and feature.names[0] != GLOBAL and feature.path in known:
            indices = (i for i in new.outline.indices(feature, last) if i is not None)
            is_known += [new.checksum_of(feature.specs[i]) in known[feature.path] for i in indices]
    return bool(is_known) and all(is_known)


def compare_steps(old: StoredSample, new: StoredSample) -> dict[float, bool]:
    """Return, for each time of both samples, whether the fields that vary are the same there."""
    times, is_same = old.outline.time_values, dict[float, bool]()
    steps = new.outline.steps_at(times)
    for path in {feature.path for sample in (old, new) for feature in _varying_fields(sample)}:
        if not (feature := old.outline.find(path)):
            continue
        for step, before, after in pairs_by_step(old.outline, feature, new.outline, steps):
            if steps[step] is not None:
                is_equal = old.checksum_of(before) == new.checksum_of(after)
                is_same[times[step]] = is_same.get(times[step], True) and is_equal
    return dict(sorted(is_same.items()))


def left_over_times(old: StoredSample, steps: dict[float, bool]) -> list[float]:
    """Return the times that still have the stored fields, after an earlier step has got others.

    Two runs that have once differed do not meet again to the last bit, unless all is at rest.
    `steps` is the result of `compare_steps`.
    """
    first_new = next((time for time, is_same in steps.items() if not is_same), math.inf)
    later = [time for time, is_same in steps.items() if is_same and time > first_new]

    def is_at_rest(time: float) -> bool:
        step = old.outline.time_values.index(time)
        specs = (f.specs[at] for f in _varying_fields(old) if (at := f.at[step]) is not None)
        return not any(np.count_nonzero(old.arrays([spec])[0]) for spec in specs)

    return [] if all(map(is_at_rest, later)) else later


def _varying_fields(sample: StoredSample) -> list[Feature]:
    fields = (feature for feature in sample.outline.features if feature.kind == "field")
    return [feature for feature in fields if len(feature.specs) > 1 and not feature.is_instant]


def _left_by_recipe(
    sample: StoredSample, options: ReadOptions, recipe: Recipe | None, changed_keys: Collection[str]
) -> tuple[list[float], dict[str, int]]:
    """Apply what has changed in `times` and `fields` to a stored sample, without reading an array.

    What any other key leaves out cannot be told from a loss of files, and so counts as lost. So
    does everything, if the recipe would leave nothing.
    """
    times, dropped = sample.outline.time_values, set[str]()
    choice = {key: value for key, value in options.times if f"times.{key}" in changed_keys}
    if recipe and "stride" in choice:
        # The stored steps have had their own stride already.
        earlier = recipe.settings.get("times", {}).get("stride", 1)
        choice["stride"] = math.ceil(choice["stride"] / earlier)
    with suppress(SampleError):
        times = chosen_times(times, Times(**choice))
    if any(key.startswith("fields.") for key in changed_keys):
        selector = FieldSelector(options.model_copy(update={"float32": False}))
        with suppress(SampleError):
            for tree in sample.load(lazy=True).data.values():
                dropped |= dict(walk(tree)).keys() - dict(walk(selector.tree(tree))).keys()
    counts = _steps_by_name(sample, times)
    return times, {name: steps for name, steps in counts.items() if name not in dropped}


def _steps_by_name(sample: StoredSample, times: list[float]) -> dict[str, int]:
    """Count at how many of these times each feature is stored. Parameters and extras count once."""
    steps = [step for step in sample.outline.steps_at(times) if step is not None]
    counts = {member["name"]: 1 for member in sample.members if "dtype" not in member}
    # Fields first, since a reason names only a few.
    for feature in sorted(sample.outline.features, key=lambda feature: feature.kind != "field"):
        if feature.kind != "structure":
            # A table's column needs a second step, and a final value needs its own.
            stored = sum(feature.at[step] is not None for step in steps[feature.is_instant :])
            if feature.is_parameter:
                stored = int(stored > 0 or feature.at[0] is not None)
            counts[feature.path] = stored
    return counts


def _listed(names: Iterable[str]) -> str:
    return listed(map(printable, names), 3)


def _results(sample: StoredSample) -> list[Feature]:
    """Return the fields and the mesh, without the parameters, which may be corrected meanwhile."""
    return [
        feature
        for feature in sample.outline.features
        if feature.kind != "structure"
        and not feature.is_instant  # which repeats a history, and which earlier releases lack
        and not (feature.is_parameter and _num_values(feature.specs[0]) == 1)
    ]


def _shorter(old: StoredSample, new: StoredSample) -> ArrayPairs:
    """Return the old and the new array of each feature that has only one, which has shrunk."""
    before, after = (
        {f.path: f.specs[0] for f in sample.outline.features if len(f.specs) == 1}
        for sample in (old, new)
    )
    return {
        path: (before[path], spec)
        for path, spec in after.items()
        if path in before and _num_values(spec) < _num_values(before[path])
    }


def _has_cut_tables(old: StoredSample, shorter: ArrayPairs) -> bool:
    """Return whether only rows after the last step are gone, which an earlier release stored."""
    nodes, last = dict(walk(old.step(0))), old.outline.time_values[-1]
    clocks = [
        (old.arrays([whole])[0], _num_values(part))
        for path, (whole, part) in shorter.items()
        if path in nodes and (text_of(nodes[path], "OriginalName") or path).endswith(CLOCK)
    ]
    return bool(clocks) and all(len(steps_between(t, None, last)) <= rows for t, rows in clocks)


def _num_values(spec: ArraySpec) -> int:
    """Return how many values an array has. A text is one."""
    return 1 if spec.dtype == "|S1" else math.prod(spec.shape)


def _names(row: Row) -> set[str]:
    """Return the paths of a sample's features, and the names of its extras."""
    members = json.loads(row["contents"])["members"]
    extras = (name for name, arrays in members.items() if not arrays)
    return {*(feature["path"] for feature in row["features"]), *extras}


def _width(feature: FeatureRow) -> int:
    """Return the bytes in a value of a floating-point feature, and 0 for any other."""
    is_float = str(feature["dtype"]).startswith(("float", "complex"))
    return np.dtype(feature["dtype"]).itemsize if is_float else 0


def _count(feature: FeatureRow) -> int:
    return feature["finite"] + feature["nan"] + feature["inf"]
