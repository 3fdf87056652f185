"""Renders the report as a page that needs no other file and no network."""

from collections import Counter
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from simshard.drawing.canvas import data_url, to_png
from simshard.drawing.statistics import OUTLIER_DISTANCE
from simshard.model.errors import UsageError
from simshard.model.manifest import Manifest
from simshard.model.paths import local_path
from simshard.model.reports import KnownDamage, Report
from simshard.model.schema import TIME
from simshard.model.steps import about_steps
from simshard.model.wording import display_path, format_bytes, format_number
from simshard.report import charts, sections
from simshard.report.findings import Findings
from simshard.report.samples import SampleDrawer
from simshard.report.wrapping import wrapped
from simshard.store.catalog.contents import dataset_contents
from simshard.store.catalog.feature_rows import feature_groups, first_outline
from simshard.store.history import list_versions
from simshard.store.integrity.damage import note_damage
from simshard.store.local import LocalStore
from simshard.store.schema.earlier import stored_schema
from simshard.store.state.known_damage import known_damage
from simshard.store.state.ledger import LEDGER, rejections
from simshard.store.state.recipe_status import recipe_status
from simshard.store.state.saved_settings import SETTINGS

_MAX_ROWS = 200


class WrittenReport(Report, KnownDamage):
    """The result of `simshard report`: where the page is, and the damage that it shows."""

    path: Path

    def lines(self) -> list[str]:
        return [f"Wrote {display_path(self.path)}.", *self.damage_lines()]


def write_report(dataset: Path, output: Path | None) -> WrittenReport:
    """Write a dataset's report to `output`, or to `NAME-report.html` in the current folder."""
    folder = LocalStore(dataset)
    manifest = folder.manifest()
    name = folder.root.resolve().name
    path = local_path(output or f"./{name}-report.html")
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{path} would be overwritten with a web page. Give a name in .html.")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(
        png=to_png, url=data_url, size=format_bytes, number=format_number, wrapped=wrapped
    )
    template = environment.from_string(files("simshard.report").joinpath("page.html").read_text())
    context = _template_context(folder, manifest)
    page = template.render(name=name, manifest=manifest, max_rows=_MAX_ROWS, **context)
    damage = context["damage"]
    path.write_text(page, encoding="utf-8", errors="backslashreplace")
    return WrittenReport(path=path, damage=damage.damage, repair_with=damage.repair_with)


def _template_context(folder: LocalStore, manifest: Manifest) -> dict[str, Any]:
    """Return the tables, charts and pictures that the template shows."""
    quarantined = LEDGER.read(folder).quarantined
    schema = stored_schema(folder, manifest)
    found = Findings(folder, manifest, schema, quarantined)
    samples, outliers = SampleDrawer(folder, manifest, found), found.outliers()

    def ranges(variables: list[charts.ChartVariable]) -> dict[str, list[str]]:
        masks = found.splits.values()
        return {
            variable.label: [_range(variable.values[mask]) for mask in masks]
            for variable in variables
        }

    return {
        "found": found,
        "step_axis": schema.steps,
        "steps": "times" if schema.steps == TIME else "steps",
        "about_steps": about_steps(schema.steps),
        "feature_groups": feature_groups(schema, manifest, first_outline(folder, manifest)),
        "colours": dict(zip(found.splits, charts.colours(len(found.splits)), strict=True)),
        "samples": samples.typical(),
        "result_ranges": ranges(found.results),
        "results": sections.results(found),
        "parameter_ranges": ranges(found.parameters),
        "texts": {name: _commonest(counts, found) for name, counts in found.texts.items()},
        "coverage": sections.coverage(found),
        "pairs": sections.pairs(found),
        "fields": sections.fields(found, dataset_contents(manifest), samples.wall_paths()),
        "outliers": outliers,
        "outlier_notes": sections.outlier_notes(found, bool(outliers)),
        "outlier_distance": OUTLIER_DISTANCE,
        "drawn_outliers": samples.outliers(outliers),
        "quarantined": rejections(quarantined),
        "was_ingested": bool(SETTINGS.read(folder).sources),
        "status": recipe_status(folder, manifest),
        "versions": list_versions(folder, manifest),
        "damage": _damage(folder, manifest, samples),  # last, after all reading
    }


def _damage(folder: LocalStore, manifest: Manifest, samples: SampleDrawer) -> KnownDamage:
    """Record the damage that reading the samples has met, and return all that is known."""
    if samples.errors and (found := note_damage(folder, *samples.errors.values())).damage:
        return found
    return known_damage(folder, manifest)


def _range(values: Any) -> str:
    present = values[np.isfinite(values)]
    if not present.size:
        return ""
    low, high = format_number(present.min()), format_number(present.max())
    return low if low == high else f"{low} to {high}"


def _commonest(counts: Counter[tuple[str, str]], found: Findings) -> dict[str, Any]:
    totals = Counter[str]()
    for (value, _), count in counts.items():
        totals[value] += count
    commonest = [value for value, _ in totals.most_common(12)]
    rows = {value: [counts[value, split] for split in found.splits] for value in commonest}
    return {"rows": rows, "distinct": len(totals)}
