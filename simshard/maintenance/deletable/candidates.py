"""One look at the runs that might be deleted, and the steps that narrow them down."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from simshard.execution import progress
from simshard.maintenance.deletable.groups import RunGroup, groups_of
from simshard.maintenance.deletable.left_out import runs_to_open
from simshard.maintenance.deletable.needs import needed_groups
from simshard.maintenance.status import Campaign, CampaignSurvey
from simshard.model.errors import DamageError, SimshardError, explain
from simshard.model.handoffs import Rejection
from simshard.model.manifest import Manifest, Shard
from simshard.model.reports import Damage
from simshard.model.wording import printable
from simshard.publishing.presence import published_shards
from simshard.sources.entries import Run
from simshard.store.catalog.table import read_catalog
from simshard.store.files import forget_cached
from simshard.store.integrity.damage import manifest_damage, shard_damage
from simshard.store.state.known_damage import add_damage, known_damage

_DAMAGED, _REREAD = "in a damaged shard", "ingest with --reread"


class Candidates:
    """One look at a campaign: its runs by their files, and the reason for each that must stay."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign, folder = campaign, campaign.folder
        self._manifest = manifest = folder.manifest() if folder.current() else None
        if manifest and (foreign := manifest_damage(folder)):
            raise DamageError(foreign[0].problem)
        self.damage = known_damage(folder, manifest)
        self._without_row: set[str] = set()
        try:
            survey = CampaignSurvey(campaign, manifest)
        except DamageError:
            manifest = manifest and self._without_damaged_catalogs(manifest)
            survey = CampaignSurvey(campaign, manifest)
        self.warnings = survey.failures
        self._by_position = {
            name: [shard for shard in split.shards for _ in range(shard.num_samples)]
            for name, split in (manifest.splits.items() if manifest else ())
        }
        self.groups = [group for own in survey.surveys for group in groups_of(own)]
        self.reasons: dict[RunGroup, str] = {}
        for group in self.groups:
            whys = ((entry.id, self._why_stays(entry.id, group)) for entry in group.entries)
            if staying := next((run for run, why in whys if why), None):
                self.reasons[group] = f"in one file with {staying}"
        damaged = {damage.file for damage in self.damage.damage}
        for group in self.going:
            if any(file.path in damaged for s in self.shards_of([group]) for file in s.files):
                self.reasons[group] = _DAMAGED

    @property
    def going(self) -> list[RunGroup]:
        """The groups that nothing speaks against so far."""
        return [group for group in self.groups if group not in self.reasons]

    def withheld(self) -> list[Rejection]:
        """List the runs that have files and must stay, each with its own reason if it has one."""
        return [
            Rejection(run=entry.id, reason=self._why_stays(entry.id, group) or self.reasons[group])
            for group in self.groups
            for entry in group.entries
            if group in self.reasons
        ]

    def shards_of(self, groups: Iterable[RunGroup]) -> set[Shard]:
        """Return the shards that hold the samples of stored runs."""
        rows = (group.survey.records.rows[run["id"]] for group in groups for run in group.runs)
        return {self._by_position[row["split"]][row["position"]] for row in rows}

    def withhold_by(self, why_stays: Callable[[RunGroup], str | None]) -> None:
        """Keep each group for which a function gives a reason, or cannot read its files."""
        for group in self.going:
            try:
                reason = why_stays(group)
            except Exception as error:
                reason = f"not readable ({explain(error).rstrip('.')})"
            if reason:
                self.reasons[group] = printable(reason)

    def withhold_needed(self) -> None:
        """Keep the groups whose files something else needs."""
        self.reasons |= needed_groups(self._campaign, self.groups, set(self.going))

    def withhold_unpublished(self) -> list[str]:
        """Keep the runs whose shards a destination lacks. Return why any could not be asked."""
        errors, folder = [], self._campaign.folder
        for destination in dict.fromkeys(config.destination for config in self._campaign.configs):
            if destination and self._manifest and (shards := self.shards_of(self.going)):
                try:
                    there = published_shards(folder, self._manifest, shards, destination)
                    self._withhold(shards - there, f"not published at {destination.name}")
                except SimshardError as error:
                    self._withhold(shards, f"not known to be published at {destination.name}")
                    errors.append(f"{destination.name} could not be asked. {explain(error)}")
        return errors

    def verify(self) -> set[Shard]:
        """Check every byte of the shards that are still needed, and return those that are whole."""
        folder, shards = self._campaign.folder, self.shards_of(self.going)
        progress.expect("verify", len(shards), "shards")
        found = {}
        for shard in sorted(shards, key=lambda shard: shard.index.path):
            for file in shard.files:
                # The disk must have it, and not only this machine's memory.
                with suppress(DamageError, OSError), folder.open(file) as opened:
                    forget_cached(opened.fileno())
            found[shard] = shard_damage(folder, shard)
            progress.advance("verify")
        damaged = {shard for shard in shards if found[shard]}
        self._withhold(damaged, _DAMAGED)
        self._record([damage for own in found.values() for damage in own])
        return shards - damaged

    def rows(self) -> Iterator[tuple[RunGroup, Run, dict[str, Any]]]:
        """Yield the runs that are to be compared with their samples, each with its catalog row."""
        chosen = {run["id"]: (group, run) for group, run in runs_to_open(self.going)}
        for shard in self.shards_of({group for group, _ in chosen.values()}):
            table = read_catalog(self._campaign.folder, [shard], ["run", "steps", "features"])
            for number, run in enumerate(table["run"].to_pylist()):
                if run in chosen:
                    yield *chosen[run], table.slice(number, 1).to_pylist()[0]

    def _why_stays(self, run: str, group: RunGroup) -> str | None:
        """Say what keeps one run by itself, in words that follow a number of runs."""
        survey = group.survey
        if run in self._without_row:
            return _DAMAGED
        if not (decision := survey.decisions.get(run)):
            return "in no list of splits.file"
        if decision.state != "stored":
            return decision.state
        if survey.records[run].outdated_keys is None:
            return f"of an unknown recipe ({_REREAD})"
        if run in survey.files.doubts:
            return f"not proven to be the files that were read ({_REREAD})"
        return None

    def _withhold(self, shards: set[Shard], reason: str) -> None:
        self.reasons |= {group: reason for group in self.going if self.shards_of([group]) & shards}

    def _record(self, damage: list[Damage]) -> None:
        """Remember damage as every command does, so that no compaction prunes what can mend it."""
        if damage and self._manifest:
            self.damage = add_damage(self._campaign.folder, self._manifest, damage)

    def _without_damaged_catalogs(self, manifest: Manifest) -> Manifest:
        """Return the manifest without the shards whose rows cannot be read."""
        folder, damaged = self._campaign.folder, set()
        for shard in manifest.shards:
            try:
                folder.read(shard.catalog)
            except DamageError:
                damaged.add(shard)
                self._record(shard_damage(folder, shard))
                with suppress(DamageError):
                    self._without_row.update(entry["run"] for entry in folder.index(shard))
        splits = {
            name: split.model_copy(update={"shards": [s for s in split.shards if s not in damaged]})
            for name, split in manifest.splits.items()
        }
        return manifest.model_copy(update={"splits": splits})
