"""Commit: make a wave's verified shards the next version."""

from collections.abc import Iterable

from simshard.model.config import Config
from simshard.model.errors import SimshardError
from simshard.model.handoffs import (
    IngestRefusedError,
    IngestReport,
    Screening,
    Tally,
    VerifiedShard,
)
from simshard.model.manifest import Metadata, Shard
from simshard.stages.known import metadata_for, stored_runs
from simshard.stages.views import views
from simshard.store.commit import commit, next_manifest, settle
from simshard.store.folder import Folder
from simshard.store.ledger import Ledger, read_ledger, rejections, write_ledger


def by_split(verified: Iterable[VerifiedShard]) -> dict[str, dict[int, Shard]]:
    shards: dict[str, dict[int, Shard]] = {}
    for each in verified:
        shards.setdefault(each.plan.split, {})[each.plan.number] = each.shard
    return shards


def commit_wave(config: Config, screening: Screening, verified: list[VerifiedShard]) -> Tally:
    """No version is made if neither the samples nor the metadata change."""
    if [each.plan for each in verified] != screening.plans:
        raise SimshardError("The verified shards are not the planned ones. Nothing was committed.")
    folder = Folder(config.output)
    base = folder.current()
    if base and base.version > screening.base_version:
        # An earlier try got as far as the manifest.
        settle(folder, views)
    else:
        # The ledger goes first: after a crash in between, a run that passed is simply new again.
        write_ledger(folder, Ledger.model_validate_json(screening.ledger_file.read_bytes()))
        draft = next_manifest(folder, base, by_split(verified), Metadata(), config.layout)
        metadata = metadata_for(config, base, stored_runs(folder.including_staged(), draft))
        if verified or (base and base.metadata != metadata):
            commit(folder, draft.model_copy(update={"metadata": metadata}), views)
    for part in screening.parts:
        part.batch.file(".tar").unlink(missing_ok=True)
    return screening.tally


def report(config: Config, tally: Tally) -> IngestReport:
    folder = Folder(config.output)
    manifest, quarantined = folder.current(), rejections(read_ledger(folder).quarantined)
    if manifest is None:
        raise IngestRefusedError("Every run failed. Nothing was committed.", quarantined)
    return IngestReport(
        **tally.model_dump(),
        output=folder.root,
        version=manifest.version,
        num_samples=manifest.num_samples,
        quarantined=quarantined,
    )
