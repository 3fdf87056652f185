"""Finds where restored samples would clash with those that a dataset has gained since."""

import json
from collections import defaultdict
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

from simshard.config.settings import Config, DatasetConfig
from simshard.maintenance.listing import Listing
from simshard.model.errors import DamageError, UsageError
from simshard.model.handoffs import Rejection
from simshard.model.manifest import Manifest
from simshard.model.naming import parameter_name
from simshard.model.wording import listed
from simshard.store.catalog.rows import own_key_of
from simshard.store.catalog.table import read_catalog
from simshard.store.local import LocalStore
from simshard.store.state.saved_settings import SETTINGS, saved_config

UNCHANGED = "Nothing was changed."
_COLUMNS = ["run", "split", "key", "checksum", "content", "parameters"]


def check_keys(staged: LocalStore, draft: Manifest, splits: set[str]) -> None:
    """Refuse to give a split two keyed samples with one key, which WebDataset cannot tell apart."""
    for name in (name for name in splits if draft.splits[name].contents.has_keyed_samples):
        owners: dict[str, str] = {}
        table = read_catalog(staged, draft.splits[name].shards, ["run", "parameters"])
        for row in table.to_pylist():
            if (owner := owners.setdefault(key := own_key_of(row), row["run"])) != row["run"]:
                raise UsageError(
                    f'{owner} and {row["run"]} would both have the key "{key}" in {name}. '
                    f"Restore both, or first remove one of them. {UNCHANGED}"
                )


class Neighbours:
    """Compares the restored samples of a draft with those that the old version does not have."""

    def __init__(
        self, folder: LocalStore, base: Manifest, draft: Manifest, then: Listing, runs: set[str]
    ) -> None:
        old = {(sample.place, sample.checksum) for own in then.values() for sample in own}
        rows = _readable_rows(folder.including_staged(), draft)
        self._restored = [row for row in rows if row["run"] in runs]
        self._newer = [r for r in rows if ((r["split"], r["key"]), r["checksum"]) not in old]
        self._replaced = [row for row in _readable_rows(folder, base) if row["run"] in runs]
        self._folder = folder

    def check_no_leak(self, config: DatasetConfig) -> None:
        """Refuse to spread a group, or the same results, over splits in a way that is new."""
        sources = SETTINGS.read(self._folder).sources.values()
        configs = [saved_config(own, config.output, with_checks=True) for own in sources]
        configs += [config] if isinstance(config, Config) else []
        rules = (own.splits for own in configs if own.splits)
        groups = {parameter_name(rule.group) for rule in rules if rule.group}
        allows_duplicates = any(own.checks.allow_duplicates for own in configs)

        def ties(row: dict[str, Any]) -> list[tuple[str, Hashable]]:
            """List the names and values that no sample of another split may have too."""
            values = json.loads(row["parameters"])
            found = [(name, values[name]) for name in groups if values.get(name) is not None]
            return found if allows_duplicates else [*found, ("results", row["content"])]

        present = {(row["split"], tie) for row in self._replaced for tie in ties(row)}
        newer = defaultdict(list)
        for row in self._newer:
            for tie in ties(row):
                newer[tie].append(row)
        for row in self._restored:
            for tie in (tie for tie in ties(row) if (row["split"], tie) not in present):
                if others := [other for other in newer[tie] if other["split"] != row["split"]]:
                    names = listed(f"{other['run']} in {other['split']}" for other in others)
                    raise UsageError(
                        f"{row['run']} would be in {row['split']}, and has the same {tie[0]} as "
                        f"{names}. That would leak between the splits. First remove those, or "
                        f"restore only other runs. {UNCHANGED}"
                    )

    def duplicates(self) -> list[Rejection]:
        """List the restored runs whose results another run has got since, as after a renaming."""
        newer = {row["content"]: row for row in self._newer}
        return [
            Rejection(
                run=row["run"], reason=f"it has the results of {twin['run']} in {twin['split']}."
            )
            for row in self._restored
            if (twin := newer.get(row["content"]))
        ]


def _readable_rows(folder: LocalStore, manifest: Manifest) -> list[dict[str, Any]]:
    """Return the rows of each catalog that is whole, since a restore may be what mends another."""
    rows = []
    for shard in manifest.shards:
        with suppress(DamageError):
            rows += read_catalog(folder, [shard], _COLUMNS).to_pylist()
    return rows
