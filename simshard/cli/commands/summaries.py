"""Formats the commands' results as lines of text."""

from pathlib import Path

from simshard.cli.commands.inspection import DatasetFacts
from simshard.model.handoffs import Rejection
from simshard.model.manifest import FeatureStats
from simshard.model.reports import (
    IngestReport,
    Publication,
    held_lines,
    rejection_lines,
    state_lines,
)
from simshard.model.tree import GLOBAL
from simshard.model.wording import counted, display_path, format_bytes, format_number, listed

_MAX_FEATURES = 40


def ingest_lines(report: IngestReport) -> list[str]:
    """Return an ingest's counts, its publication and the quarantine as text."""
    return [
        *report.lines(),
        *(publication_lines(report.publication) if report.publication else ()),
        *_quarantine_lines(report.quarantined, report.reread_with or report.output),
    ]


def _quarantine_lines(runs: list[Rejection], target: Path | str) -> list[str]:
    return state_lines(runs, "In quarantine:", "quarantined", target)


def publication_lines(publication: Publication) -> list[str]:
    """Return a sentence on where a version is published, and what was sent."""
    # The files may have come with an earlier try of this same command, whose reply was lost.
    sent = "no file was left to send"
    if publication.uploaded_files:
        sent = f"sent {counted(publication.uploaded_files, 'file')}"
        sent += f" ({format_bytes(publication.uploaded_bytes)})"
    if publication.deleted_files:
        sent += f", deleted {counted(publication.deleted_files, 'superseded file')}"
    if publication.pruned_versions:
        sent += f", pruned {counted(len(publication.pruned_versions), 'old version')}"
    where = publication.url
    if publication.tag:
        visibility = "private" if publication.private else "public"
        where += f" ({visibility}), with the tag {publication.tag}"
    return [
        f"Version {publication.version} is published at {where}: {sent}, "
        f"checked {publication.checked_files:,}."
    ]


def info_lines(facts: DatasetFacts) -> list[str]:
    """Return the text of `simshard info`: tables of splits and features, and the quarantine."""
    splits = [
        [name, f"{count:,}", f"{facts.num_shards[name]:,}", format_bytes(facts.nbytes[name])]
        for name, count in facts.num_samples.items()
    ]
    by_path: dict[str, list[FeatureStats]] = {}
    for features in facts.features.values():
        for path, stats in features.items():
            by_path.setdefault(path, []).append(stats)
    about = {key: facts.infos.get(key) for key in ("owner", "license")}
    about["derived from"] = facts.parent and facts.parent.summary
    about["removed"] = facts.removed and listed(facts.removed)
    about["problem definitions"] = ", ".join(facts.problem_definitions)
    no_quarantine = "Nothing is in quarantine."
    if isinstance(facts.path, str):
        no_quarantine = "For quarantined, accepted and outdated runs, give the dataset's folder."
    elif facts.is_ledger_damaged:
        no_quarantine = "The quarantined and held runs are unknown, since their record is damaged."
    return [
        f"{display_path(facts.path)}: version {facts.version}, committed {facts.created}",
        *(f"{key}: {value}" for key, value in about.items() if value),
        *facts.damage_lines(),
        "",
        *_table([["split", "samples", "shards", "size"], *splits]),
        "",
        *_table([["feature", "dtype", "samples", "min", "max"], *_feature_rows(by_path)]),
        "",
        *_recipe_lines(facts),
        *rejection_lines(facts.accepted, "Accepted despite the checks:", "--json"),
        *held_lines(facts.held, facts.reread_with, facts.path),
        *(_quarantine_lines(facts.quarantined, facts.reread_with or facts.path) or [no_quarantine]),
    ]


def _recipe_lines(facts: DatasetFacts) -> list[str]:
    lines = []
    for recipe in facts.recipes:
        lines += [f"{recipe.heading()}:", *(f"  {line}" for line in recipe.lines())]
    if facts.without_recipe:
        samples = counted(facts.without_recipe, "sample")
        lines.append(f"The recipe of {samples} is unknown. An ingest with --reread records it.")
    return [*lines, *facts.outdated_lines(), ""] if lines else []


def _feature_rows(by_path: dict[str, list[FeatureStats]]) -> list[list[str]]:
    """Return every parameter and single result, then some series of results, then some fields."""
    scalars, series, fields, meshes = (list[list[str]]() for _ in range(4))
    for path, splits in by_path.items():
        if not path.startswith(f"{GLOBAL}/"):
            group = fields if splits[0].kind == "field" else meshes
        else:
            group = scalars if all(own.count <= own.num_samples for own in splits) else series
        group.append(_feature_row(path, splits))
    return [*scalars, *_first_rows(series), *_first_rows([*fields, *meshes])]


def _first_rows(rows: list[list[str]]) -> list[list[str]]:
    if len(rows) <= _MAX_FEATURES:
        return rows
    return [*rows[:_MAX_FEATURES], [f"and {len(rows) - _MAX_FEATURES:,} more, which --json lists"]]


def _feature_row(path: str, splits: list[FeatureStats]) -> list[str]:
    low = min((stats.min for stats in splits if stats.min is not None), default=None)
    high = max((stats.max for stats in splits if stats.max is not None), default=None)
    return [
        path,
        ", ".join(sorted({dtype for stats in splits for dtype in stats.dtypes})),
        f"{sum(stats.num_samples for stats in splits):,}",
        format_number(low),
        format_number(high),
    ]


def _table(rows: list[list[str]]) -> list[str]:
    """Align rows as a table, with the first column to the left and the others to the right."""
    full = [row for row in rows if len(row) == len(rows[0])]
    widths = [max(map(len, column)) for column in zip(*full, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]
