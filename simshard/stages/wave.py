"""The runs of one wave as they were read, beside what the dataset knows of them."""

import json
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from simshard.config.settings import Config
from simshard.model.errors import DamageError
from simshard.model.handoffs import Discovery, Held, Part
from simshard.model.wording import printable
from simshard.stages.decide import Seen, decide
from simshard.stages.discover import DiscoveredRuns
from simshard.stages.losses import find_losses, has_nothing_new
from simshard.stages.part_table import RunResult, read_table
from simshard.stages.stored_runs import RunRecords, recipe_of, source_of
from simshard.store.catalog.recipes import recipe_id
from simshard.store.catalog.rows import LOST_ORIGIN
from simshard.store.local import LocalStore
from simshard.store.shard_bytes import ShardBytes
from simshard.store.stored_sample import StoredSample
from simshard.store.stored_split import StoredSplit, stored_split

Results = dict[str, RunResult]


class Wave:
    """A wave's results by run. Screening turns those that it rejects into failures."""

    def __init__(self, config: Config, discovery: Discovery, parts: list[Part]) -> None:
        self.config, self.discovery = config, discovery
        self.folder = LocalStore(config.output)
        self.records = RunRecords(config)
        self.stored, self.base = self.records.rows, self.records.manifest
        self.splits = self.base.splits if self.base else {}
        origins = {row["origin"] for row in self.stored.values()}
        self.records.book.compare_with(recipe_of(config), origins)

        tables = [read_table(part.batch) for part in parts]
        self.recipes = {recipe_id(table.recipe): table.recipe for table in tables}
        self.unread = {pattern for table in tables for pattern in table.unread}
        discovered: DiscoveredRuns = json.loads(discovery.runs_file.read_bytes())
        by_id = {result.run["id"]: result for table in tables for result in table.results}
        # In the order of discovery, so that the shards do not depend on the batches.
        self.results = {r["id"]: by_id[r["id"]] for r in discovered["runs"] if r["id"] in by_id}
        for result in self.in_state("read").values():
            result.row["source"] = source_of(result.run)
        removed = [run for run, state in discovered["states"].items() if state == "removed"]
        self.withdrawn = {run: self.stored.pop(run) for run in removed if run in self.stored}

    def in_state(self, state: str) -> Results:
        """Return the results that are "read", "failed" or "changed"."""
        return {run: result for run, result in self.results.items() if result.state == state}

    def equals_stored(self, run: str, *columns: str) -> bool:
        """Return whether a run that was read has its stored sample's values in these columns."""
        old, new = self.stored.get(run), dict(self.results[run].row)
        return old is not None and all(old[column] == new[column] for column in columns)

    def why_not_its_own(self, run: str) -> str | None:
        """Say why the stored sample with a run's id is another's, or return None if it is not."""
        if (old := self.stored.get(run)) is None:
            return None
        if old["source"] is None:
            return "a sample that save_to_disk wrote has this id. Rename the run."
        if old["origin"] in self._origins or self.config.checks.allow_other_folder:
            return None
        return (
            "a run from another folder has this id. Rename it, or let it replace that run with "
            "checks.allow_other_folder."
        )

    @cached_property
    def _origins(self) -> set[str]:
        # The same results under the same id show where this folder was copied from.
        same = (run for run in self.in_state("read") if self.equals_stored(run, "content"))
        return {LOST_ORIGIN, *self.discovery.origins, *(self.stored[r]["origin"] for r in same)}

    def hold_of(self, run: str) -> Held | None:
        """Compare a run that was read with its stored sample, and return its hold if it is held."""
        row, staged = self.stored.get(run), self.results[run].staged
        if not (row and staged) or self.why_not_its_own(run):
            return None
        # Any reading is better than a damaged sample.
        with suppress(DamageError), Path(staged["tar"]).open("rb", buffering=0) as file:
            new = StoredSample(ShardBytes(file), staged["entry"])
            return self._stored_splits[row["split"]].read(
                row["position"], partial(self._hold, run, new)
            )
        return None

    @cached_property
    def _stored_splits(self) -> dict[str, StoredSplit]:
        return {name: stored_split(self.folder, split) for name, split in self.splits.items()}

    def _hold(self, run: str, new: StoredSample, old: StoredSample) -> Held | None:
        record, result = self.records[run], self.results[run]
        fingerprint = result.run["fingerprint"]
        seen = Seen(
            fingerprint,
            # A derived dataset follows its parent, where the run was held if it had to be.
            replace=self.discovery.options.replaces(run) or self.discovery.parent is not None,
            losses=find_losses(old, new, self.config, record.outdated_keys or ()),
        )
        if (decision := decide(record, seen)).state != "held":
            return None
        return Held(
            reason=decision.reason,
            source=printable(str(self.config.runs)),
            fingerprint=fingerprint,
            recipe=result.row["recipe"],
            is_remnant=not record.has_same_files(fingerprint) and has_nothing_new(old, new),
        )
