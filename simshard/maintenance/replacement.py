"""Decides whether today's reading of a run may take the place of its damaged sample."""

import numpy as np

from simshard.checks.samples import check_samples
from simshard.config.settings import Config
from simshard.model.errors import UsageError
from simshard.model.manifest import Manifest
from simshard.sources.entries import paths_of
from simshard.sources.results.old_readings import check_read_alike
from simshard.stages.losses import find_losses_by_row
from simshard.stages.part_table import RunResult
from simshard.store.catalog.rows import Row
from simshard.store.state.ledger import Ledger

_TAKE_IT = "To take it all the same, remove the run, undo that with --undo, and ingest."
OTHER_LINKS = (
    "the files that it links to are not known to be those that were read, so it may have another "
    f"mesh or other values today. Restore any that has changed. {_TAKE_IT}"
)


def fingerprints_of(row: Row, ledger: Ledger) -> list[str]:
    """Return the fingerprints of the files and parameters that gave a row's sample."""
    return [own["fingerprint"] for own in (row["source"], ledger.confirmed.get(row["run"])) if own]


def why_held(old: Row, new: RunResult, config: Config, manifest: Manifest) -> str | None:
    """Return why a reading of unchanged files must not replace the sample of `old`, or None."""
    try:
        check_read_alike(manifest, config, [paths_of(new.run)])
    except UsageError as error:
        return str(error)
    if lacking := "; ".join(find_losses_by_row(old, new.row, config.times)):
        return f"its run is read differently today, and would lose {lacking}. {_TAKE_IT}"
    # A user's reader may open a mesh outside the run, whose changes no fingerprint shows.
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
