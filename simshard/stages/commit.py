"""Commit: make a wave's verified shards the next version."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from simshard.config.settings import Config
from simshard.model.errors import SimshardError
from simshard.model.handoffs import Batch, Discovery, Screening, ShardPlan, Tally, VerifiedShard
from simshard.model.reports import IngestRefusedError, IngestReport
from simshard.stages.accounting import check_accounted_for
from simshard.stages.finished import note_markers
from simshard.stages.stored_runs import metadata_for, origin_of, stored_runs
from simshard.store.commit import commit, next_manifest, settle
from simshard.store.local import Folder
from simshard.store.state.ledger import Ledger, read_ledger, rejections, write_ledger
from simshard.store.state.saved_settings import remember
from simshard.writing.derived_files import views


def is_due(
    folder: Folder, base_version: int, plans: list[ShardPlan], verified: list[VerifiedShard]
) -> bool:
    """False if an earlier try got as far as the manifest. That commit is then finished."""
    if [each.plan for each in verified] != plans:
        raise SimshardError("The verified shards are not the planned ones. Nothing was committed.")
    current = folder.current()
    if current and current.version > base_version:
        settle(folder, views)
        return False
    return True


def commit_wave(
    config: Config,
    discovery: Discovery,
    screening: Screening,
    verified: list[VerifiedShard],
    later_waves: Sequence[Sequence[Batch]],
) -> Tally:
    """No version is made if neither the samples nor the metadata change."""
    folder = Folder(config.output)
    if is_due(folder, screening.base_version, screening.plans, verified):
        base = folder.current()
        draft = next_manifest(folder, base, verified, config.layout)
        stored = stored_runs(folder.including_staged(), draft)
        ledger = Ledger.model_validate_json(screening.ledger_file.read_bytes())
        check_accounted_for(discovery, stored, ledger, screening.tally.changed, later_waves)
        # The ledger goes first: after a crash in between, a run that passed is simply new again.
        write_ledger(folder, ledger)
        remember(folder, origin_of(config), config)
        metadata = metadata_for(config, base, stored)
        if verified or (base and base.metadata != metadata):
            update = {"metadata": metadata, "change": screening.change}
            commit(folder, draft.model_copy(update=update), views)
    for part in screening.parts:
        for file in folder.parts.glob(f"{part.batch.stem.name}.*"):
            file.unlink()
    return screening.tally


def standing(output: Path) -> dict[str, Any]:
    """The fields of a `Standing`."""
    manifest = Folder(output).current()
    return {
        "output": output,
        "version": manifest.version if manifest else 0,
        "num_samples": manifest.num_samples if manifest else {},
    }


def finish(config: Config, discovery: Discovery, tally: Tally) -> IngestReport:
    """After the last wave, or in place of any if there is nothing to do."""
    folder = Folder(config.output)
    remember(folder, origin_of(config), config)
    note_markers(config, discovery, tally)
    shutil.rmtree(folder.parts, ignore_errors=True)
    return report(config, tally)


def report(config: Config, tally: Tally) -> IngestReport:
    quarantined = rejections(read_ledger(Folder(config.output)).quarantined)
    result = IngestReport(**tally.model_dump(), **standing(config.output), quarantined=quarantined)
    if not (result.version or result.waiting or config.finished):
        raise IngestRefusedError("Every run failed. Nothing was committed.", quarantined)
    return result
