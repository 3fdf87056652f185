"""The check before each commit that no discovered run has been lost on the way."""

import json
from collections.abc import Sequence

from simshard.model.errors import SimshardError
from simshard.model.handoffs import Discovery, RunBatch
from simshard.model.wording import counted, listed
from simshard.sources.entries import without_links
from simshard.stages.discover import DiscoveredRuns
from simshard.stages.stored_runs import StoredRuns
from simshard.store.state.ledger import Ledger


def check_accounted_for(
    discovery: Discovery,
    stored: StoredRuns,
    ledger: Ledger,
    changed: Sequence[str],
    later_waves: Sequence[Sequence[RunBatch]],
) -> None:
    """Fail unless each discovered run is stored, quarantined, held, waiting or in a later wave.

    `stored` and `ledger` are the catalog and the quarantine that are about to be committed, so the
    check trusts no count that a stage reports. `changed` are the runs that were written to while
    they were read, and so wait for the next ingest.
    """
    discovered: DiscoveredRuns = json.loads(discovery.runs_file.read_bytes())
    # Only a reading tells which files a run links to.
    fingerprints = {run["id"]: without_links(run["fingerprint"]) for run in discovered["runs"]}
    postponed = set(changed)
    for batch in (batch for wave in later_waves for batch in wave):
        postponed.update(run["id"] for run in json.loads(batch.file(".runs").read_bytes()))

    def has_outcome(run: str) -> bool:
        recorded = [own[run].fingerprint for own in (ledger.quarantined, ledger.held) if run in own]
        if run in stored and (source := ledger.source_of(stored[run])):
            recorded.append(source["fingerprint"])
        # The outcome of a changed run's earlier files says nothing about its new ones.
        listed = fingerprints.get(run)
        return listed in map(without_links, recorded) if listed else bool(recorded)

    states = discovered["states"]
    due = [run for run in states if states[run] not in ("waiting", "gone", "removed")]
    if lost := [run for run in due if run not in postponed and not has_outcome(run)]:
        raise SimshardError(
            f"{counted(len(lost), 'run')} would be neither stored nor quarantined: {listed(lost)}. "
            "Nothing more was committed, and the next ingest tries again. The runs are not at "
            "fault: if it happens again, report it, with the versions of simshard and Prefect."
        )
