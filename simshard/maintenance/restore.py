"""Restore: make a new version in which runs are as an earlier version had them."""

from collections.abc import Collection, Mapping
from typing import Any

from simshard.config.settings import DatasetConfig
from simshard.execution import progress
from simshard.maintenance.listing import (
    Listing,
    Place,
    following,
    list_samples,
    positions,
    shards_holding,
)
from simshard.maintenance.rebuild import Rebuilder
from simshard.maintenance.restore_conflicts import UNCHANGED, Neighbours, check_keys
from simshard.maintenance.restore_plan import plan_restore
from simshard.maintenance.salvage import salvage
from simshard.model.errors import DamageError, UsageError
from simshard.model.handoffs import Rejection
from simshard.model.manifest import Change, Manifest, Metadata
from simshard.model.reports import DatasetStatus, rejection_lines
from simshard.model.wording import command_line, counted, did_you_mean, display_path, listed
from simshard.stages.commit import dataset_status
from simshard.store.commit import commit, next_manifest
from simshard.store.local import LocalStore
from simshard.store.schema.restored import restored_schema
from simshard.store.state.ledger import LEDGER
from simshard.writing.derived_files import derived_files
from simshard.writing.parts import PackableSample
from simshard.writing.read_back import write_and_verify
from simshard.writing.workspace import workspace

_MAX_LISTED = 20
_MAX_IN_COMMAND = 200


class Restoration(DatasetStatus):
    """The result of `simshard restore`."""

    restored_from: int
    runs: list[str] = []  # those whose sample changed or came back
    repaired: list[str] = []  # those that had the same sample, but damaged
    later: list[str] = []  # after a restore of all runs, those that the old version lacks
    duplicates: list[Rejection] = []

    def lines(self) -> list[str]:
        def named(runs: list[str]) -> str:
            return f"{counted(len(runs), 'run')} ({listed(runs, _MAX_LISTED)})"

        source, lines = f"version {self.restored_from}", []
        if self.runs:
            lines.append(f"Restored {named(self.runs)} from {source}.")
            lines.append(
                "An ingest leaves a restored run alone, unless you name it with --replace."
            )
        if self.repaired:
            lines.append(f"Repaired {named(self.repaired)} from {source}.")
        lines = lines or [
            f"Nothing was restored, since no run differs from its sample in {source}."
        ]
        if self.later:
            lines.append(f"Kept {named(self.later)} that {source} does not have.")
        if 0 < len(self.later) <= _MAX_IN_COMMAND:
            remove = command_line("remove", display_path(self.output), ids=self.later)
            lines += ["To take out what was kept:", remove]
        elif self.later:
            lines.append("To take them out, give `simshard remove` the runs that --json lists.")
        duplicates = rejection_lines(self.duplicates, "warning: some are duplicates:", "--json")
        return [*lines, *duplicates, *super().lines()]


def restore(config: DatasetConfig, version: int, runs: Collection[str] = ()) -> Restoration:
    """Give runs the samples that they had in `version`, or without `runs` all that it has.

    Each sample gets its old split and key, and so its old place among the others. Runs that
    were added later stay. No version is made if nothing differs.
    """
    folder = LocalStore(config.output)
    folder.committed()
    with workspace(config) as executor:
        base, ledger = folder.committed(), LEDGER.require(folder)
        old = _kept_version(folder, base, version)
        then, now = list_samples(folder, old), list_samples(folder, base)
        before, present = _by_run(then), _by_run(now)
        _check_known(folder, version, runs, before, present)
        wanted = set(runs or before)
        changed = {run for run in wanted if before[run] != present.get(run)}
        damaged = _damaged_runs(folder, now, wanted - changed)
        later = [] if runs else [run for run in present if run not in before]
        duplicates = []
        if restoring := changed | damaged:
            is_mixed = any(present[run] != before.get(run) for run in present.keys() - restoring)
            schema = restored_schema(folder, base, old, is_mixed)
            restored = _whole_samples(folder, version, then, restoring)
            plans, dropped = plan_restore(
                config, base, Rebuilder(config, executor), now, then, restored
            )
            progress.expect("write", len(plans), "shards")
            verified = []
            for plan in plans:
                verified.append(write_and_verify(plan))
                progress.advance("write")
            draft = next_manifest(folder, base, verified, base.layout, dropped, recipes=old.recipes)
            staged = folder.including_staged()
            check_keys(staged, draft, {plan.split for plan in plans})
            neighbours = Neighbours(folder, base, draft, then, changed)
            neighbours.check_no_leak(config)
            duplicates = neighbours.duplicates()
            added = sum(len(before[run]) for run in restoring if run not in present)
            replaced = len(restored) - added
            change = Change(action="restore", added=added, replaced=replaced, restored_from=version)
            update = {
                "metadata": _metadata(base, old, now, then, list_samples(staged, draft)),
                "removed": [run for run in base.removed if run not in changed],
                "restored": base.restored | dict.fromkeys(sorted(changed), version),
                "parent": base.parent if runs or later else old.parent,
                "change": change,
                "stored_schema": schema,
            }
            # First, or after a crash it could vouch that today's files give a restored sample.
            LEDGER.write(folder, ledger.without(changed))
            commit(folder, draft.model_copy(update=update), derived_files)
        return Restoration(
            **dataset_status(config.output),
            restored_from=version,
            runs=sorted(changed),
            repaired=sorted(damaged),
            later=later,
            duplicates=duplicates,
        )


def _kept_version(folder: LocalStore, base: Manifest, version: int) -> Manifest:
    if version in (kept := folder.history(base)):
        return base if version == base.version else folder.read_version(version)
    why = ""
    if 0 < version < base.oldest_version:
        why = f", since it was overwritten or downloaded at version {base.oldest_version}"
    elif 0 < version < base.version:
        why = " any more, since it was pruned or lost"
    raise UsageError(
        f"{folder.root} has no version {version}{why}. Its versions, newest first, are "
        f"{listed(reversed(kept))}. {UNCHANGED}"
    )


def _by_run(listing: Listing) -> dict[str, dict[Place, str]]:
    """Return the checksums of each run's samples. Only `save_to_disk` gives a run several."""
    by_run: dict[str, dict[Place, str]] = {}
    for samples in listing.values():
        for sample in samples:
            by_run.setdefault(sample.run, {})[sample.place] = sample.checksum
    return by_run


def _check_known(
    folder: LocalStore,
    version: int,
    runs: Collection[str],
    before: Collection[str],
    present: Collection[str],
) -> None:
    if lacking := [run for run in runs if run not in before]:
        names = listed(f'"{run}"' for run in lacking)
        hint = "" if lacking[0] in present else did_you_mean(lacking[0], before)
        hint = hint or " `simshard log` with --run lists the versions that have a run."
        raise UsageError(
            f"Version {version} of {folder.root} has no run {names}.{hint} {UNCHANGED}"
        )


def _damaged_runs(folder: LocalStore, now: Listing, runs: set[str]) -> set[str]:
    """Return those of the runs whose present sample, or its catalog row, is damaged."""
    shards, damaged = shards_holding(now, runs), set[str]()
    progress.expect("verify", len(shards), "shards")
    for shard in shards:
        damaged.update(s.run for s in salvage(folder, shard) if not (s.entry and s.row))
        progress.advance("verify")
    return damaged & runs


def _whole_samples(
    folder: LocalStore, version: int, then: Listing, runs: set[str]
) -> dict[Place, PackableSample]:
    """Return the runs' samples in the old version, once each has matched its checksums."""
    samples = {}
    for shard in shards_holding(then, runs):
        for sample in (sample for sample in salvage(folder, shard) if sample.run in runs):
            if not (sample.entry and sample.row):
                file = shard.tar if sample.row else shard.catalog
                raise DamageError(
                    f"{sample.run} cannot be restored, since version {version} has it in "
                    f"{file.path}, which is damaged or missing. {UNCHANGED}"
                )
            item = PackableSample(tar=sample.tar, entry=sample.entry, row=sample.row)
            samples[shard.split, sample.key] = item
    return samples


def _metadata(base: Manifest, old: Manifest, now: Listing, then: Listing, new: Listing) -> Metadata:
    """Return today's metadata, with each sample that comes back in its old problem definitions."""
    present, final = positions(now), positions(new)
    today = following(base.metadata, present, final)
    earlier = following(old.metadata, positions(then), final)
    back = {(place[0], index) for place, index in final.items() if place not in present}
    for name, definition in today.problem_definitions.items():
        for role in ("train_split", "test_split"):
            was = _index_lists(earlier.problem_definitions.get(name, {}), role)
            for split, own in _index_lists(definition, role).items():
                definition[role][split] = _merged(own, was.get(split, []), split, back)
    return today


def _index_lists(definition: Mapping[str, Any], role: str) -> dict[str, list[int]]:
    """Return a problem definition's indices by split, except where it says "all"."""
    splits = definition[role] if isinstance(definition.get(role), dict) else {}
    return {split: own for split, own in splits.items() if isinstance(own, list)}


def _merged(own: list[int], was: list[int], split: str, back: set[tuple[str, int]]) -> list[int]:
    """Return a definition's indices with those that come back, in their old order."""
    if not (coming := {index for index in was if (split, index) in back}):
        return own
    wanted, known = {*own, *coming}, set(was)
    return [i for i in was if i in wanted] + [i for i in own if i not in known]
