"""Decides whether today's reading of a run may take the place of its damaged sample."""

import numpy as np

from simshard.checks.samples import check_samples
from simshard.config.settings import Config
from simshard.model.errors import UsageError
from simshard.model.manifest import Manifest
from simshard.sources.entries import Run, paths_of
from simshard.sources.results.old_readings import check_read_alike
from simshard.stages.losses import find_losses_by_row
from simshard.stages.part_table import RunResult
from simshard.store.catalog.rows import Row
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
    if lacking := "; ".join(find_losses_by_row(old, new.row, config.times)):
        return f"its run is read differently today, and would lose {lacking}. {_TAKE_IT}"
    # Runs often name a mesh outside their folders, whose changes their fingerprints do not show.
    if _has_other_mesh(old, new.row):
        return f"it has another mesh today. Restore any mesh that it shares. {_TAKE_IT}"
    if old["run"] in config.checks.accept:
        return None
    assert new.summary
    new.row["split"] = old["split"]
    failed = check_samples(config.checks, [(new.row, new.summary)]).get(old["run"])
    return failed and f"its run is read differently today, and then {failed}"


def _has_other_mesh(old: Row, new: Row) -> bool:
    """Return whether the coordinates differ by more than their order and rounding can explain."""
    today = {feature["path"]: feature for feature in new["features"]}
    for was in (feature for feature in old["features"] if feature["kind"] == "mesh"):
        before, after = (
            np.array([own["min"], own["max"], own["mean"]], float)
            for own in (was, today[was["path"]])
        )
        if (abs(after - before) > 1e-6 * abs(before).max()).any():
            return True
    return False
