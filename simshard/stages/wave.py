"""The runs of one wave as they were read, beside what the dataset knows of them."""

import json
from functools import cached_property
from typing import Any

from simshard.config.settings import Config
from simshard.model.handoffs import Discovery, Part
from simshard.model.naming import parameter_name
from simshard.sources.runs import walk_runs
from simshard.stages.discover import DiscoveredRuns
from simshard.stages.part_table import RunResult, read_table
from simshard.stages.stored_runs import RunRecords, recipe_of, source_of
from simshard.store.catalog.recipes import recipe_id
from simshard.store.catalog.rows import LOST_ORIGIN, changed_parameters
from simshard.store.local import LocalStore
from simshard.store.stored_split import StoredSplit, stored_split

Results = dict[str, RunResult]


class Wave:
    """A wave's results by run. Screening changes the state of those that it holds or rejects."""

    def __init__(self, config: Config, discovery: Discovery, parts: list[Part]) -> None:
        self.config, self.discovery = config, discovery
        self.folder = LocalStore(config.output)
        self.records = RunRecords(config)
        self.stored, self.base = self.records.rows, self.records.manifest
        self.splits = self.base.splits if self.base else {}
        origins = {row["origin"] for row in self.stored.values()}
        recipe = recipe_of(config)
        self.recipe_id = recipe_id(recipe)
        self.records.book.compare_with(recipe, origins)

        tables = [read_table(part.batch) for part in parts]
        self.recipes = {recipe_id(table.recipe): table.recipe for table in tables}
        self.unread = {pattern for table in tables for pattern in table.unread}
        discovered: DiscoveredRuns = json.loads(discovery.runs_file.read_bytes())
        # As discovery took them. A reading by another recipe may find other links.
        self.listed = {run["id"]: run["fingerprint"] for run in discovered["runs"]}
        by_id = {result.run["id"]: result for table in tables for result in table.results}
        # In the order of discovery, so that the shards do not depend on the batches.
        self.results = {r["id"]: by_id[r["id"]] for r in discovered["runs"] if r["id"] in by_id}
        self.is_last = not self.listed or next(reversed(self.listed)) in self.results
        for result in self.in_state("read").values():
            result.row["source"] = source_of(result.run)
        removed = [run for run, state in discovered["states"].items() if state == "removed"]
        self.withdrawn = {run: self.stored.pop(run) for run in removed if run in self.stored}

    @cached_property
    def stored_splits(self) -> dict[str, StoredSplit]:
        """The stored samples, by split."""
        return {name: stored_split(self.folder, split) for name, split in self.splits.items()}

    @cached_property
    def may_read_unknown_files(self) -> bool:
        """Whether a user's reader could take files beside the runs, which are not tracked."""
        config = self.config
        if not (config.reader and config.runs.is_dir()) or self.discovery.parent:
            return False
        folders = (folder for folder in walk_runs(config, config.output) if folder.chosen)
        return any(len(folder.entries) > len(folder.chosen) for folder in folders)

    def in_state(self, state: str) -> Results:
        """Return the results that are "read", "failed", "changed" or "held"."""
        return {run: result for run, result in self.results.items() if result.state == state}

    def equals_stored(self, run: str, *columns: str) -> bool:
        """Return whether a run that was read has its stored sample's values in these columns."""
        old, new = self.stored.get(run), dict(self.results[run].row)
        return old is not None and all(old[column] == new[column] for column in columns)

    def changed_labels(self, run: str) -> dict[str, list[Any]]:
        """Return the old and the new value of each stored parameter that a run is given anew.

        A run's own single values are left out, since they may be results. A parent dataset does
        not say which are which.
        """
        result = self.results[run]
        given = set(map(parameter_name, result.run["parameters"]))
        return {
            name: values
            for name, values in changed_parameters(self.stored[run], result.row).items()
            if values[0] is not None and (name in given or self.discovery.parent)
        }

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
