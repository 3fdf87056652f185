"""Renders the report as a page that needs no other file and no network."""

from collections import Counter
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from simshard.drawing import charts
from simshard.drawing.canvas import data_url
from simshard.drawing.sample import stored_picture
from simshard.model.errors import DamageError, UsageError
from simshard.model.manifest import Manifest
from simshard.model.paths import local_path
from simshard.model.reports import Report
from simshard.model.wording import display_path, format_bytes, format_number
from simshard.report.findings import OUTLIER_DISTANCE, Findings
from simshard.store.history import list_versions
from simshard.store.local import LocalStore
from simshard.store.lookup import Lookup
from simshard.store.state.ledger import read_ledger, rejections
from simshard.store.state.recipe_status import recipe_status

_MAX_CHARTS = 24
_MAX_PAIRED = 4
_MAX_ROWS = 200
_PICTURES_OF_OUTLIERS = 3


class WrittenReport(Report):
    """The result of `simshard report`: where the page is."""

    path: Path

    def lines(self) -> list[str]:
        return [f"Wrote {display_path(self.path)}."]


def write_report(dataset: Path, output: Path | None) -> WrittenReport:
    """Write a dataset's report to `output`, or to `NAME-report.html` in the current folder."""
    folder = LocalStore(dataset)
    manifest = folder.manifest()
    name = folder.root.resolve().name
    path = local_path(output or f"./{name}-report.html")
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{path} would be overwritten with a web page. Give a name in .html.")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(png=data_url, size=format_bytes, number=format_number)
    template = environment.from_string(files("simshard.report").joinpath("page.html").read_text())
    page = template.render(
        name=name, manifest=manifest, max_rows=_MAX_ROWS, **_template_context(folder, manifest)
    )
    path.write_text(page, encoding="utf-8", errors="backslashreplace")
    return WrittenReport(path=path)


def _template_context(folder: LocalStore, manifest: Manifest) -> dict[str, Any]:
    """Return the tables, charts and pictures that the template shows."""
    found = Findings(folder, manifest)
    varying = {k: v for k, v in found.numbers.items() if np.nanmin(v) < np.nanmax(v)}
    paired = dict(islice(varying.items(), _MAX_PAIRED))
    outliers = found.outliers()
    firsts = [int(mask.argmax()) for mask in found.splits.values() if mask.any()]
    shown = dict.fromkeys([*firsts, *(each.row for each in outliers[:_PICTURES_OF_OUTLIERS])])
    return {
        "found": found,
        "ranges": {
            name: [_range(values[mask]) for mask in found.splits.values()]
            for name, values in found.numbers.items()
        },
        "texts": {name: _commonest(counts) for name, counts in found.texts.items()},
        "coverage": [
            charts.histograms({name: values}, found.splits)
            for name, values in islice(varying.items(), _MAX_CHARTS)
        ],
        "pairs": charts.pairs(paired, found.splits) if len(paired) > 1 else None,
        "fields": {
            path: charts.histograms(statistics, found.splits)
            for path, statistics in islice(found.fields.items(), _MAX_CHARTS)
        },
        "outliers": outliers,
        "outlier_distance": OUTLIER_DISTANCE,
        "pictures": {row: _picture(folder, manifest, found, row) for row in shown},
        "quarantined": rejections(read_ledger(folder).quarantined),
        "status": recipe_status(folder, manifest),
        "versions": list_versions(folder, manifest),
    }


def _range(values: Any) -> str:
    present = values[np.isfinite(values)]
    if not present.size:
        return ""
    low, high = format_number(present.min()), format_number(present.max())
    return low if low == high else f"{low} to {high}"


def _commonest(counts: Counter[tuple[str, str]]) -> dict[str, Any]:
    totals = Counter[str]()
    for (value, _), count in counts.items():
        totals[value] += count
    return {
        "values": [value for value, _ in totals.most_common(12)],
        "distinct": len(totals),
        "counts": counts,
    }


def _picture(folder: LocalStore, manifest: Manifest, found: Findings, row: int) -> bytes | str:
    """Return a PNG of the sample in a row of the findings, or a sentence on why there is none."""
    lookup = Lookup(folder, manifest.splits[found.split_of[row]])
    try:
        (png,) = lookup.each([found.positions[row]], stored_picture)
    except DamageError as error:
        return str(error)
    return png or "It has no field to draw."
