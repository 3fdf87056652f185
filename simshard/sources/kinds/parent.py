"""Reads a simshard dataset as the source of another, which is then derived from it."""

import json
from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from simshard.codec.checksums import checksum
from simshard.config.loader import read_yaml
from simshard.config.settings import Config
from simshard.model.errors import SampleError, UsageError
from simshard.model.manifest import Manifest, Parent, split_order
from simshard.model.naming import parameter_name
from simshard.model.wording import did_you_mean, listed, printable
from simshard.sources.entries import Entry, Run, Stamp, files_checksum
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.kinds.source import Source
from simshard.sources.stored import in_steps
from simshard.store.base import MANIFEST, manifest_bytes
from simshard.store.catalog.records import FIXED_COLUMNS, record_of
from simshard.store.catalog.table import read_catalog
from simshard.store.catalog.where import matching
from simshard.store.flattened import is_flattened
from simshard.store.local import LocalStore
from simshard.store.names import sample_key
from simshard.store.stored_sample import naming_damage
from simshard.store.stored_split import StoredSplit, stored_split

_COLUMNS = [*FIXED_COLUMNS, "checksum", "parameters", "recipe", "accepted"]


def is_simshard_dataset(folder: Path) -> bool:
    """Return whether simshard has written to the folder, if only to begin its first version."""
    if LocalStore(folder).private.is_dir():
        return True
    if not ((folder / "infos.yaml").is_file() and (folder / "data").is_dir()):
        return False
    backend = read_yaml(folder / "infos.yaml").get("storage_backend")
    return backend == "webdataset" and ((folder / MANIFEST).exists() or not is_flattened(folder))


class ParentSource(Source):
    """The samples of one version of a dataset, which is kept from pruning while this lives."""

    has_jobs = False

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._folder = LocalStore(config.runs)

    @cached_property
    def _manifest(self) -> Manifest | None:
        is_unborn = self._folder.private.is_dir() and not self._folder.current()
        return None if is_unborn else self._folder.manifest()

    @cached_property
    def rows(self) -> dict[str, dict[str, Any]]:
        """The short columns of each sample's catalog row, by its id, with training splits first."""
        shards = self._manifest.shards if self._manifest else []
        rows = read_catalog(self._folder, shards, _COLUMNS).to_pylist()
        unique = len({row["run"] for row in rows}) == len(rows)
        return {
            row["run"] if unique else f"{row['split']}/{sample_key(row['position'])}": row
            for row in sorted(rows, key=lambda row: split_order(row["split"]))
        }

    @cached_property
    def _wanted(self) -> list[str]:
        """The ids of the samples that meet `where`, and that `exclude` does not name."""
        runs = [
            run for run in self.rows if not any(fnmatchcase(run, p) for p in self.config.exclude)
        ]
        if not (self.config.where and self._manifest):
            return runs
        table = read_catalog(self._folder, self._manifest.shards, [*_COLUMNS, "features"])
        # A condition on `accepted` must also hold while no run is.
        records = [{"accepted": None} | record_of(row) for row in table.to_pylist()]
        found = (records[index] for index in matching(self.config.where, records))
        places = {(record["split"], record["position"]) for record in found}
        return [
            run for run in runs if (self.rows[run]["split"], self.rows[run]["position"]) in places
        ]

    @property
    def parent(self) -> Parent | None:
        if not (manifest := self._manifest):
            return None
        name = printable(self.config.runs.name)
        return Parent(name=name, version=manifest.version, created=manifest.created)

    @property
    def parent_version(self) -> tuple[int, str] | None:
        manifest = self._manifest
        return (manifest.version, checksum(manifest_bytes(manifest))) if manifest else None

    def has_version(self, version: tuple[int, str]) -> bool:
        number, xxh3 = version
        if not self._manifest or number not in self._folder.history(self._manifest):
            return False
        return checksum(manifest_bytes(self._folder.manifest(number))) == xxh3

    def entries(self) -> list[Entry]:
        config = self.config
        if config.runs == config.output:
            raise UsageError(f"{config.runs} cannot be both the runs and the output.")
        if config.reader:
            raise UsageError(
                f"reader: the samples of {config.runs} have no files of their own to read."
            )
        self._check_deciding_parameters()
        entries = [
            entry
            for entry in map(self._entry, self._wanted)
            if fnmatchcase(entry.id if "/" in config.pattern else entry.name, config.pattern)
        ]
        self.left_out = list(self.rows.keys() - {entry.id for entry in entries})
        if len({self.rows[entry.id]["recipe"] for entry in entries} - {None}) > 1:
            self.warnings.append(
                f"The samples of {config.runs} were made by several recipes, so those here differ "
                "too. `simshard info` on it shows them."
            )
        return entries

    def _check_deciding_parameters(self) -> None:
        names = [] if self.config.parameters or not self.rows else self.config.deciding_parameters
        for name in names:
            known = {
                key: None for row in self.rows.values() for key in json.loads(row["parameters"])
            }
            if parameter_name(name) not in known:
                raise UsageError(
                    f'splits: {self.config.runs} has no parameter "{name}".'
                    f"{did_you_mean(name, known)} Its parameters are: {listed(known, 30)}."
                )

    def _entry(self, run: str) -> Entry:
        row, names = self.rows[run], self.config.deciding_parameters
        stored = json.loads(row["parameters"]) if names else {}
        own = {
            name: stored[parameter_name(name)] for name in names if parameter_name(name) in stored
        }
        lacking = [] if self.config.parameters else [name for name in names if name not in own]
        return Entry(
            run,
            self._folder.root,
            None if self.config.splits else row["split"],
            stamp=Stamp(row["checksum"], row["nbytes"], 0),
            problem=f'it has no parameter "{lacking[0]}", which decides its split.'
            if lacking
            else None,
            parameters=own,
        )

    def withdrawn(self, runs: Collection[str]) -> list[str]:
        wanted = set(self._wanted)
        return [run for run in runs if run not in wanted] if self._manifest else []

    def changed(self, runs: list[Run]) -> set[str]:
        checksums = {run: row["checksum"] for run, row in self.rows.items()}
        return {
            run["id"]
            for run in runs
            if checksums.get(run["id"]) != files_checksum(run["fingerprint"])
        }

    def read(self, run: Run, notes: list[str]) -> LazySample:
        # By its id, since a commit after the listing may have moved it.
        if not (row := self.rows.get(run["id"])):
            raise SampleError(f"it is no longer in {self.config.runs}")
        split = self._splits[row["split"]]
        entry, sample = split.read(row["position"], lambda stored: (stored.entry, in_steps(stored)))
        shard, _ = split.locate(row["position"])
        naming = naming_damage(shard.name, entry)
        sample.steps = {time: naming(step) for time, step in sample.steps.items()}
        return sample

    @cached_property
    def _splits(self) -> dict[str, StoredSplit]:
        splits = self._manifest.splits if self._manifest else {}
        return {name: stored_split(self._folder, split) for name, split in splits.items()}
