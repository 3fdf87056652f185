"""The ledger: the quarantined and held runs, and those that were read again and found unchanged."""

from collections.abc import Collection, Mapping
from typing import Any

from simshard.model.handoffs import Held, Quarantined, Rejection
from simshard.model.manifest import Record
from simshard.store.catalog.rows import RunFingerprint
from simshard.store.state.file import StateFile


class Ledger(Record):
    """What ingests know of runs beyond the catalog, by run id."""

    quarantined: dict[str, Quarantined] = {}
    held: dict[str, Held] = {}
    # By run, files that were touched or copied but still give the stored sample.
    confirmed: dict[str, RunFingerprint] = {}
    # The runs that have gone to quarantine since a run last passed, oldest first.
    failed_in_a_row: list[str] = []
    # By run, the checksum of the files that last gave its sample, and their `solver_run_id`.
    solver_runs: dict[str, tuple[str, str]] = {}
    # By run, the checksums of the dictionaries that its stored results were first read with.
    dictionaries: dict[str, dict[str, str]] = {}
    # The names of the parameters that runs have been given.
    parameters: list[str] = []
    # Those of them that the runs stated themselves, which no row may change after a purge.
    own_parameters: list[str] = []

    def source_of(self, row: Mapping[str, Any]) -> RunFingerprint | None:
        """Return the state of the files that last gave a catalog row's sample."""
        return self.confirmed.get(row["run"]) or row["source"]

    def is_news(self, entry: Quarantined) -> bool:
        """Return False for a run in quarantine, unless other files fail a check in another way.

        A purge changes why a run cannot be read, and is no new failure.
        """
        earlier = self.quarantined.get(entry.run)
        if not (earlier and earlier.accepted):
            return True
        is_other = entry.fingerprint != earlier.fingerprint and entry.reason != earlier.reason
        return is_other and entry.was_read

    def without(self, runs: Collection[str]) -> "Ledger":
        """Return a copy that knows nothing of these runs."""
        return Ledger(
            quarantined={run: own for run, own in self.quarantined.items() if run not in runs},
            held={run: own for run, own in self.held.items() if run not in runs},
            confirmed={run: own for run, own in self.confirmed.items() if run not in runs},
            failed_in_a_row=[run for run in self.failed_in_a_row if run not in runs],
            solver_runs={run: own for run, own in self.solver_runs.items() if run not in runs},
            dictionaries={run: own for run, own in self.dictionaries.items() if run not in runs},
            parameters=self.parameters,
            own_parameters=self.own_parameters,
        )


LEDGER = StateFile[Ledger](
    "quarantine.json",
    Ledger,
    empty=Ledger(),
    holds="the quarantined and held runs, and those that were read again and found unchanged",
    without_it="the next ingest reads those runs again",
)


def rejections(quarantined: Mapping[str, Quarantined]) -> list[Rejection]:
    """List quarantined runs with their reasons, in order of id."""
    return [Rejection(run=run, reason=quarantined[run].reason) for run in sorted(quarantined)]
