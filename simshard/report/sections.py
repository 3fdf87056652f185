"""Chooses the charts of each section of the report, and says what they leave out."""

import re
from collections.abc import Iterable
from itertools import combinations, pairwise, zip_longest
from typing import NamedTuple

import numpy as np
import pandas as pd

from simshard.drawing.fields import rank
from simshard.drawing.statistics import MIN_SAMPLES_FOR_OUTLIERS, any_zone
from simshard.model.feature_names import leaf_name
from simshard.model.manifest import Contents
from simshard.model.meshes.zone_view import SOLUTION_TYPES
from simshard.model.tree import Array
from simshard.model.wording import counted, listed
from simshard.report import charts
from simshard.report.charts import ChartVariable
from simshard.report.findings import Findings

_MAX_CHARTS = 24
_MAX_PAIRED = 7
_PARAMETERS_OF_A_RESULT = 6
_FIELDS_AS_RESULTS = 3
_MAX_LISTED = 200


class Chart(NamedTuple):
    """A PNG, and a text that says what it shows."""

    description: str
    png: bytes


class ReportSection(NamedTuple):
    """Some charts, and sentences about them."""

    charts: list[Chart]
    notes: list[str]


def coverage(found: Findings) -> ReportSection:
    """Chart the histogram of each parameter that varies."""
    varying, masks = _varying(found.parameters), list(found.splits.values())
    drawn = [
        Chart(
            f"Histogram of {variable.name}",
            charts.histograms({variable.label: variable.values}, masks),
        )
        for variable in varying[:_MAX_CHARTS]
    ]
    return ReportSection(
        drawn, _named("No chart for", (variable.name for variable in varying[_MAX_CHARTS:]))
    )


def pairs(found: Findings) -> ReportSection:
    """Chart the parameters against each other, which shows the gaps in a design."""
    varying = _varying(found.parameters)
    chosen, notes = list(combinations(varying, 2)), []
    if len(varying) > _MAX_PAIRED:
        chosen = list(pairwise(varying))[:_MAX_CHARTS]
        notes = [
            f"{len(varying):,} parameters vary, which is too many to show every pair. Each is "
            "shown against the next.",
            *_named("No chart for", (variable.name for variable in varying[_MAX_CHARTS + 1 :])),
        ]
    return ReportSection([_scatter(found, *pair) for pair in chosen], notes)


def results(found: Findings) -> ReportSection:
    """Chart each result against the parameters. Without results, the fields' peaks stand in."""
    if len(found.runs) < 2:
        return ReportSection([], ["It takes at least two samples to see how a result varies."])
    parameters, notes = _varying(found.parameters), []
    shown = _varying(found.results)
    noise = [
        variable.name
        for variable in shown
        if np.nanmax(abs(variable.values)) < found.noise_in(variable)
    ]
    shown = sorted(
        (variable for variable in shown if variable.name not in noise),
        key=lambda variable: (
            variable.name not in found.outputs,
            not re.fullmatch("c_?[dl]|drag|lift", variable.name, re.I),
        ),
    )
    if not shown and (shown := _varying(_field_results(found))[: 2 * _FIELDS_AS_RESULTS]):
        notes.append(
            "No single number is known as a result, so the fields' statistics stand in. If one is, "
            "name it among the outputs of the setting problem."
        )
    if not parameters or not shown:
        lacking = "result" if parameters else "numeric parameter"
        return ReportSection([], [f"No {lacking} varies from sample to sample."])
    count = min(len(parameters), _PARAMETERS_OF_A_RESULT)
    if count < len(parameters):
        notes.append(
            f"Each result is shown against the {count} of the {len(parameters):,} parameters with "
            "which it has the strongest rank correlation."
        )
    limit = _MAX_CHARTS // count
    drawn = [
        _scatter(found, parameter, result)
        for result in shown[:limit]
        for parameter in _most_related(parameters, result, count)
    ]
    notes += _named("No chart for", (variable.name for variable in shown[limit:]))
    notes += _named("Zero but for rounding:", noise)
    is_placed = np.isfinite([variable.quarantined for variable in parameters]).any(axis=0)
    if unplaced := int((~is_placed).sum()):
        notes.append(f"{counted(unplaced, 'run')} in quarantine had no parameters to be marked at.")
    return ReportSection(drawn, notes)


def fields(found: Findings, contents: Contents, walls: set[str]) -> ReportSection:
    """Chart the statistics of the fields that differ between samples. `walls` are their paths."""
    statistics, masks = found.statistics, list(found.splits.values())
    zero = [path for path in found.field_paths if statistics.is_zero(path)]
    same = [path for path in found.field_paths if _is_always_the_same(found, path)]
    same = [path for path in same if path not in zero]
    nodes = contents.nodes
    holders = {any_zone(path): nodes.get(path.rpartition("/")[0]) for path in nodes}
    groups: dict[str, list[str]] = {"domain": [], "wall": [], "other": []}
    for path in _by_rank(set(found.field_paths) - {*zero, *same}, found):
        holder = holders.get(any_zone(path))
        is_whole = holder and holder.type in SOLUTION_TYPES
        group = "wall" if any_zone(path) in walls else "domain" if is_whole else "other"
        groups[group].append(path)
    # In turn, so that the walls have charts however many fields the domain has.
    chosen = [p for pair in zip_longest(groups["domain"], groups["wall"]) for p in pair if p]
    chosen = [*chosen, *groups["other"]][:_MAX_CHARTS]
    ordered = [path for group in groups.values() for path in group]
    drawn = [
        Chart(found.label(path), charts.histograms(_labelled_statistics(found, path), masks))
        for path in ordered
        if path in chosen
    ]
    notes = [
        *_named("No chart for", (path for path in ordered if path not in chosen)),
        *_named("Zero everywhere, but for rounding:", zero),
        *_named("With the same statistics in every sample:", same),
    ]
    return ReportSection(drawn, notes)


def outlier_notes(found: Findings, has_outliers: bool) -> list[str]:
    """Say what could not be searched for outliers, and whether the rest has none."""
    least, counts = MIN_SAMPLES_FOR_OUTLIERS, found.sample_counts()
    if len(found.runs) < least:
        return [f"Not searched: it takes at least {least} samples, and this has {len(found.runs)}."]
    if not counts:
        return ["Not searched: the samples have no numeric field or result."]
    rare = [path for path, count in counts.items() if count < least]
    notes = _named(f"Not searched, since fewer than {least} samples have them:", rare)
    if not has_outliers and len(rare) < len(counts):
        notes.append("The other fields and results have none." if rare else "None.")
    return notes


def _labelled_statistics(found: Findings, path: str) -> dict[str, Array]:
    columns, units = found.statistics.columns[path]._asdict(), found.units(path)
    return {charts.with_units(name, units): values for name, values in columns.items()}


def _varying(variables: Iterable[ChartVariable]) -> list[ChartVariable]:
    return [
        variable
        for variable in variables
        if np.nanmin(variable.values) < np.nanmax(variable.values)
    ]


def _named(start: str, names: Iterable[str]) -> list[str]:
    """Return a sentence that lists the names, if there are any."""
    return [f"{start} {listed(own, _MAX_LISTED)}."] if (own := list(names)) else []


def _scatter(found: Findings, across: ChartVariable, up: ChartVariable) -> Chart:
    png = charts.scatter(across, up, list(found.splits.values()))
    return Chart(f"{up.name} against {across.name}", png)


def _most_related(
    parameters: list[ChartVariable], result: ChartVariable, count: int
) -> list[ChartVariable]:
    """Return the `count` parameters that have most to do with a result, in their own order."""
    if len(parameters) <= count:
        return parameters
    ranks = pd.DataFrame(dict(enumerate(variable.values for variable in parameters))).rank()
    with np.errstate(all="ignore"):
        strengths = ranks.corrwith(pd.Series(result.values).rank()).abs().fillna(0)
    return [parameters[index] for index in sorted(strengths.nlargest(count).index)]


def _field_results(found: Findings) -> Iterable[ChartVariable]:
    """Yield the greatest magnitude and the mean of each field, the main ones first."""
    none = np.full(found.num_quarantined, np.nan)
    taken = set()
    for path in _by_rank(found.field_paths, found):
        columns, name = found.statistics.columns[path], leaf_name(found.label(path))
        if name in taken:
            continue  # the same on a patch, or in another zone
        taken.add(name)
        for title, values in ((f"max |{name}|", columns.sizes), (f"mean {name}", columns.mean)):
            if np.nanmax(values) - np.nanmin(values) > found.statistics.rounding(path):
                yield ChartVariable(title, values, none, found.units(path))


def _is_always_the_same(found: Findings, path: str) -> bool:
    columns = np.array(found.statistics.columns[path])
    differences = np.nanmax(columns, axis=1) - np.nanmin(columns, axis=1)
    is_in_several = np.isfinite(columns[0]).sum() > 1
    return bool(is_in_several and differences.max() <= found.statistics.rounding(path))


def _by_rank(paths: Iterable[str], found: Findings) -> list[str]:
    """Sort fields with the likeliest to matter first, and otherwise as the samples have them."""
    order = {path: number for number, path in enumerate(found.field_paths)}
    return sorted(paths, key=lambda path: (rank(leaf_name(path)), order[path]))
