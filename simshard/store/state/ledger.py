"""The ledger: the runs in quarantine, and those that were read again and found unchanged."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from simshard.model.handoffs import Quarantined, Rejection
from simshard.model.manifest import Record
from simshard.store.catalog.rows import RunFingerprint
from simshard.store.local import LocalStore

LEDGER_FILE = "quarantine.json"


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


def read_ledger(folder: LocalStore) -> Ledger:
    """Read the dataset's ledger, which is empty if it has no file."""
    path = folder.private / LEDGER_FILE
    try:
        return Ledger.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return Ledger()
    except ValidationError:
        raise folder.damaged_record(LEDGER_FILE) from None


def write_ledger(folder: LocalStore, ledger: Ledger) -> None:
    """Replace the dataset's ledger. An empty one has no file."""
    if ledger == Ledger():
        folder.delete(folder.private / LEDGER_FILE)
    else:
        unused = {key for key in ("thinned", "failed_in_a_row") if not getattr(ledger, key)}
        folder.write(
            folder.private / LEDGER_FILE, ledger.model_dump_json(indent=1, exclude=unused).encode()
        )


def rejections(quarantined: Mapping[str, Quarantined]) -> list[Rejection]:
    """List quarantined runs with their reasons, in order of id."""
    return [Rejection(run=run, reason=quarantined[run].reason) for run in sorted(quarantined)]
