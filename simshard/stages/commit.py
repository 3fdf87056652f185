"""Commit: make a wave's verified shards the next version."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from simshard.config.settings import Config
from simshard.model.errors import SimshardError
from simshard.model.handoffs import (
    MAX_NAMED_RUNS,
    Discovery,
    IngestCounts,
    RunBatch,
    Screening,
    ShardPlan,
    VerifiedShard,
)
from simshard.model.reports import IngestRefusedError, IngestReport, Outdated
from simshard.model.wording import listed
from simshard.sources.results.inventory import unread_warning
from simshard.stages.accounting import check_accounted_for
from simshard.stages.decide import runs_in_state
from simshard.stages.finished import note_markers
from simshard.stages.run_files import save_identities
from simshard.stages.schema import is_worth_a_version
from simshard.stages.stored_runs import (
    checks_checksum,
    metadata_for,
    origin_of,
    recipe_of,
    stored_runs,
)
from simshard.store.catalog.recipes import SavedRecipes
from simshard.store.commit import commit, next_manifest
from simshard.store.integrity.recovery import recover
from simshard.store.local import LocalStore
from simshard.store.schema.problem import with_problem
from simshard.store.state.known_damage import known_damage
from simshard.store.state.ledger import LEDGER, Ledger
from simshard.store.state.recipe_status import RecipeStatus, recipe_status
from simshard.store.state.saved_settings import save_settings
from simshard.writing.derived_files import derived_files


def needs_commit(
    folder: LocalStore, base_version: int, plans: list[ShardPlan], verified: list[VerifiedShard]
) -> bool:
    """Check that each planned shard was verified, and return whether to commit.

    It returns False if an earlier try got as far as the manifest, after finishing that commit.
    """
    if [shard.plan for shard in verified] != plans:
        raise SimshardError("The verified shards are not the planned ones. Nothing was committed.")
    current = folder.current()
    if current and current.version > base_version:
        recover(folder, derived_files)
        return False
    return True


def commit_wave(
    config: Config,
    discovery: Discovery,
    screening: Screening,
    verified: list[VerifiedShard],
    later_waves: Sequence[Sequence[RunBatch]],
) -> IngestCounts:
    """Commit a wave's shards and its quarantine, once every run is accounted for.

    No version is made if the samples, the metadata, the schema and the restored runs stay the same.
    """
    folder = LocalStore(config.output)
    if needs_commit(folder, screening.base_version, screening.plans, verified):
        base = folder.current()
        draft = next_manifest(
            folder, base, verified, config.layout, screening.dropped, recipes=screening.recipes
        )
        stored = stored_runs(folder.including_staged(), draft)
        ledger = Ledger.model_validate_json(screening.ledger_file.read_bytes())
        check_accounted_for(discovery, stored, ledger, screening.counts.changed, later_waves)
        # The ledger goes first: after a crash in between, a run that passed is simply new again.
        LEDGER.write(folder, ledger)
        save_identities(folder)
        _save_settings(config, discovery)
        schema, old_schema = screening.stored_schema, draft.stored_schema
        metadata = with_problem(metadata_for(config, base, stored), draft, schema, old_schema)
        ended = set(screening.unrestored)
        restored = {r: v for r, v in draft.restored.items() if r in stored and r not in ended}
        is_changed = base and (base.metadata, base.restored) != (metadata, restored)
        has_new_schema = base and is_worth_a_version(schema, old_schema)
        if verified or screening.dropped or is_changed or has_new_schema:
            update = {
                "stored_schema": schema,
                "metadata": metadata,
                "restored": restored,
                "change": screening.change,
                "parent": discovery.parent or draft.parent,
            }
            commit(folder, draft.model_copy(update=update), derived_files)
    for part in screening.parts:
        for file in folder.parts.glob(f"{part.batch.stem.name}.*"):
            folder.delete(file)
    return screening.counts


def _save_settings(config: Config, discovery: Discovery) -> None:
    recipe = recipe_of(config)
    now = SavedRecipes(latest=recipe, checks=checks_checksum(config))
    ingested = dict.fromkeys(discovery.origins, now)
    for origin, version in discovery.parent_versions.items():
        ingested[origin] = now.model_copy(update={"parent": version})
    save_settings(LocalStore(config.output), config, origin_of(config), ingested)


def dataset_status(output: Path) -> dict[str, Any]:
    """Return the fields of a `DatasetStatus`, for the reports that extend it."""
    folder = LocalStore(output)
    manifest = folder.current()
    return {
        **dict(known_damage(folder, manifest)),
        "output": output,
        "version": manifest.version if manifest else 0,
        "num_samples": manifest.num_samples if manifest else {},
    }


def finish(config: Config, discovery: Discovery, counts: IngestCounts) -> IngestReport:
    """End an ingest, after its last wave or in place of any, and return its report."""
    folder = LocalStore(config.output)
    _save_settings(config, discovery)
    note_markers(config, discovery, counts)
    folder.delete(folder.parts)
    warnings = list(counts.warnings)
    if discovery.pending:
        warnings += unread_warning([*discovery.unread, *counts.unread])
        warnings += _empty_splits(folder, discovery.splits)
    waiting = [*discovery.first_waiting, *counts.changed][:MAX_NAMED_RUNS]
    update = {"warnings": warnings, "first_runs": counts.first_runs | {"waiting": waiting}}
    result = report(config, counts.model_copy(update=update))
    return result.model_copy(update={"gone": discovery.gone, "was_idle": not discovery.has_work})


def _empty_splits(folder: LocalStore, names: list[str]) -> list[str]:
    manifest = folder.current()
    empty = [name for name in names if manifest and not manifest.num_samples.get(name)]
    return [f"The split {name} is empty: no run that was stored belongs to it." for name in empty]


def report(config: Config, counts: IngestCounts) -> IngestReport:
    """Return an ingest's report, or raise if every run failed and there is no dataset."""
    folder = LocalStore(config.output)
    ledger, manifest = LEDGER.require(folder), folder.current()
    quarantined, held = runs_in_state(ledger, "quarantined"), runs_in_state(ledger, "held")
    # First, since it may meet damage, which the report then shows.
    status = recipe_status(folder, manifest) if manifest else None
    result = IngestReport(
        **dict(counts), **dataset_status(config.output), quarantined=quarantined, held=held
    )
    if status:
        result = _with_recipe_status(result, status)
    if not (result.version or result.waiting or config.finished):
        raise IngestRefusedError("Every run failed. Nothing was committed.", quarantined)
    return result


def _with_recipe_status(result: IngestReport, status: RecipeStatus) -> IngestReport:
    update = status.model_dump(include=set(Outdated.model_fields))
    if status.mixed_keys and result.passed and not status.outdated:
        mixed = (
            "The dataset also has samples that are not known to come from these runs, "
            "made with other settings for "
            f"{listed(status.mixed_keys, 20)}."
        )
        update["warnings"] = [*result.warnings, mixed]
    return result.model_copy(update=update)
