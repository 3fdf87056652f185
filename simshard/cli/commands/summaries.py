"""Formats the commands' results as lines of text."""

from pathlib import Path

from simshard.cli.commands.inspection import DatasetFacts
from simshard.model.handoffs import Rejection
from simshard.model.reports import (
    IngestReport,
    Publication,
    held_lines,
    rejection_lines,
    state_lines,
)
from simshard.model.wording import counted, display_path, format_bytes, listed
from simshard.store.catalog.feature_rows import FeatureGroup, FeatureRow

_STEPS = {
    "mode": "modes",
    "load_case": "load cases",
    "frequency": "frequencies",
    "step": "of several kinds",
}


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
    about = {key: facts.infos.get(key) for key in ("owner", "license")}
    about["steps"] = _STEPS.get(facts.steps)
    about["units of time"] = facts.time_units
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
        *_feature_lines(facts.feature_groups),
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


def _feature_lines(groups: list[FeatureGroup]) -> list[str]:
    """Return one table with a heading for each group, and without columns that are empty."""
    shown = [row for group in groups for row in group.rows[: group.limit]]
    columns = [name for name in FeatureRow._fields if any(getattr(row, name) for row in shown)]
    rows = [columns]
    for title, own, limit in groups:
        rows.append([f"{title}:"])
        for row in own[:limit]:
            rows.append([f"  {row.feature}", *(getattr(row, name) for name in columns[1:])])
        if len(own) > limit:
            rows.append([f"  and {len(own) - limit:,} more, which --json lists"])
    return _table(rows, columns.index("samples")) if groups else ["There are no features."]


def _table(rows: list[list[str]], num_left: int = 1) -> list[str]:
    """Align rows as a table: the first `num_left` columns to the left, the others to the right."""
    full = [row for row in rows if len(row) == len(rows[0])]
    widths = [max(map(len, column)) for column in zip(*full, strict=True)]
    return [
        "  ".join(
            cell.ljust(widths[column]) if column < num_left else cell.rjust(widths[column])
            for column, cell in enumerate(row)
        ).rstrip()
        for row in rows
    ]
