"""The ledger: the runs in quarantine, and those that were read again and found unchanged."""

from collections.abc import Mapping
from typing import Any

from simshard.model.handoffs import Quarantined, Rejection
from simshard.model.manifest import Record
from simshard.store.catalog.rows import RunFingerprint
from simshard.store.state.file import StateFile


class Ledger(Record):
    """What ingests know of runs beyond the catalog, by run id."""

    quarantined: dict[str, Quarantined] = {}
    # By run, files that were touched or copied but still give the stored sample.
    confirmed: dict[str, RunFingerprint] = {}
    # By run, the mark of files that give only a part of the stored sample, and so are not taken.
    thinned: dict[str, str] = {}
    # The runs that have gone to quarantine since a run last passed, oldest first.
    failed_in_a_row: list[str] = []

    def source_of(self, row: Mapping[str, Any]) -> RunFingerprint | None:
        """Return the state of the files that last gave a catalog row's sample."""
        return self.confirmed.get(row["run"]) or row["source"]


LEDGER = StateFile[Ledger](
    "quarantine.json",
    Ledger,
    empty=Ledger(),
    holds="the quarantined and held runs, and those that were read again and found unchanged",
    without_it="the next ingest reads those runs again",
)
read_ledger = LEDGER.require


def rejections(quarantined: Mapping[str, Quarantined]) -> list[Rejection]:
    """List quarantined runs with their reasons, in order of id."""
    return [Rejection(run=run, reason=quarantined[run].reason) for run in sorted(quarantined)]
