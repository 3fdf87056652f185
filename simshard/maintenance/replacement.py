"""Decides whether today's reading of a run may take the place of its damaged sample."""

import json

import numpy as np

from simshard.checks.samples import check_samples
from simshard.config.settings import Config
from simshard.model.errors import UsageError
from simshard.model.manifest import Manifest
from simshard.model.wording import counted, listed
from simshard.sources.entries import Run, paths_of
from simshard.sources.results.old_readings import check_read_alike
from simshard.stages.part_table import RunResult
from simshard.store.catalog.rows import FeatureRow, Row
from simshard.store.state.ledger import Ledger

_TAKE_IT = "To take it all the same, remove the run, undo that with --undo, and ingest."


def is_unchanged(run: Run, row: Row, ledger: Ledger) -> bool:
    """Return whether a run has the files and the parameters that gave a row's sample."""
    sources = row["source"], ledger.confirmed.get(row["run"])
    return any(source and source["fingerprint"] == run["fingerprint"] for source in sources)


def why_held(old: Row, new: RunResult, config: Config, manifest: Manifest) -> str | None:
    """Return why a reading of unchanged files must not replace the sample of `old`, or None."""
    try:
        check_read_alike(manifest, config, [paths_of(new.run)])
    except UsageError as error:
        return str(error)
    if lacking := _lacking(old, new.row, config):
        return f"its run is read differently today, and would lose {lacking}. {_TAKE_IT}"
    if old["run"] in config.checks.accept:
        return None
    assert new.summary
    new.row["split"] = old["split"]
    failed = check_samples(config.checks, [(new.row, new.summary)]).get(old["run"])
    return failed and f"its run is read differently today, and then {failed}"


def _lacking(old: Row, new: Row, config: Config) -> str:
    """Name what the old sample has and the new one does not, or return an empty string."""
    features = {feature["path"]: feature for feature in new["features"]}
    if gone := _names(old) - _names(new):
        return listed(sorted(gone))
    has_fewer_steps = new["steps"] < old["steps"]
    # Only a sample of unknown recipe can have steps that the range of times asks to leave out.
    has_range = config.times.start is not None or config.times.end is not None
    if has_fewer_steps and (old["recipe"] or not has_range):
        return counted(old["steps"] - new["steps"], "step")
    pairs = [(feature, features[feature["path"]]) for feature in old["features"]]
    if narrowed := [was["path"] for was, now in pairs if _width(now) < _width(was)]:
        return f"digits of {listed(narrowed)}"
    smaller = [was["path"] for was, now in pairs if _count(now) < _count(was)]
    return f"values of {listed(smaller)}" if smaller and not has_fewer_steps else ""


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
