"""Diff: name the runs, fields and settings that differ between two versions."""

from collections import Counter
from pathlib import Path
from typing import Any

from simshard.codec.outline import Feature
from simshard.model.manifest import Manifest, Record
from simshard.model.reports import Report
from simshard.model.wording import counted, display_path, listed
from simshard.store.catalog.recipes import RecipeBook, flat_settings, shown
from simshard.store.catalog.table import read_catalog
from simshard.store.local import LocalStore
from simshard.store.state.saved_settings import saved_recipes
from simshard.store.stored_sample import StoredSample
from simshard.store.stored_split import stored_split

_COLUMNS = ["run", "split", "position", "checksum"]
_MAX_LISTED = 20

RowsByRun = dict[tuple[str, str], dict[str, Any]]  # by split and run


class Differences(Record):
    """The names that only the second version has, only the first, and both but not the same."""

    added: list[str]
    removed: list[str]
    changed: list[str]

    def lines(self, noun: str) -> list[str]:
        """Return a line for each of the three that has a name."""
        return [
            f"{counted(len(names), noun)} {what}: {listed(names, _MAX_LISTED)}"
            for what, names in self
            if names
        ]


class SettingChange(Record):
    """The values that a setting has among each version's samples. None is the default."""

    before: list[Any]
    after: list[Any]


class Diff(Report):
    """The result of `simshard diff`."""

    path: Path
    versions: tuple[int, int]
    runs: Differences
    fields: Differences
    settings: dict[str, SettingChange]

    def lines(self) -> list[str]:
        def values(side: list[Any]) -> str:
            return " and ".join("(not set)" if value is None else shown(value) for value in side)

        lines = [*self.runs.lines("run"), *self.fields.lines("field")]
        lines += [f"{k}: {values(c.before)} -> {values(c.after)}" for k, c in self.settings.items()]
        first, second = self.versions
        heading = f"{display_path(self.path)}, from version {first} to {second}:"
        return [heading, *(f"  {line}" for line in lines or ["No run, field or setting differs."])]


def diff(folder: LocalStore, first: int, second: int) -> Diff:
    """Compare two versions. Of the shards it reads only the changed samples' descriptions."""
    old, new = folder.manifest(first), folder.manifest(second)
    old_rows, new_rows = _rows(folder, old), _rows(folder, new)
    changed = [
        k for k, row in new_rows.items() if old_rows.get(k, row)["checksum"] != row["checksum"]
    ]
    old_paths, new_paths = (
        dict.fromkeys(path for split in manifest.splits.values() for path in split.stats)
        for manifest in (old, new)
    )
    old_splits, new_splits = (
        {name: stored_split(folder, split) for name, split in manifest.splits.items()}
        for manifest in (old, new)
    )
    differing: set[str] = set()
    for key in changed:
        before = old_splits[key[0]].read(old_rows[key]["position"], _arrays)
        after = new_splits[key[0]].read(new_rows[key]["position"], _arrays)
        differing.update(path for path in {*before, *after} if before.get(path) != after.get(path))
    before, after = _settings(folder, old), _settings(folder, new)
    return Diff(
        path=folder.root,
        versions=(first, second),
        runs=Differences(
            added=[run for split, run in new_rows if (split, run) not in old_rows],
            removed=[run for split, run in old_rows if (split, run) not in new_rows],
            changed=[run for _, run in changed],
        ),
        fields=Differences(
            added=[path for path in new_paths if path not in old_paths],
            removed=[path for path in old_paths if path not in new_paths],
            changed=[path for path in new_paths if path in old_paths and path in differing],
        ),
        settings={
            key: SettingChange(before=before.get(key, [None]), after=after.get(key, [None]))
            for key in sorted({*before, *after})
            if before.get(key) != after.get(key)
        },
    )


def _rows(folder: LocalStore, manifest: Manifest) -> RowsByRun:
    """Return the catalog's rows. An id that `save_to_disk` stored twice gets a number."""
    rows, counts = {}, Counter[tuple[str, str]]()
    for row in read_catalog(folder, manifest.shards, _COLUMNS).to_pylist():
        counts[key := (row["split"], row["run"])] += 1
        rows[key if counts[key] == 1 else (row["split"], f"{row['run']} ({counts[key]})")] = row
    return rows


def _arrays(stored: StoredSample) -> dict[str, list[Any]]:
    """Return, by feature, the time and the dtype, shape and checksum of each of its values."""

    def values(feature: Feature) -> list[Any]:
        arrays = [(spec.dtype, spec.shape, stored.checksum_of(spec)) for spec in feature.specs]
        # What never changes is the same whichever times there are.
        if len(arrays) == 1:
            return arrays
        steps = zip(stored.outline.times, feature.at, strict=True)
        return [(time, arrays[index]) for time, index in steps if index is not None]

    return {feature.path: values(feature) for feature in stored.outline.features}


def _settings(folder: LocalStore, manifest: Manifest) -> dict[str, list[Any]]:
    """Return each setting's distinct values, with the version's infos and parent among them."""
    book = RecipeBook(manifest, saved_recipes(folder))
    recipes = list(map(flat_settings, book.recorded.values()))
    settings = {}
    for key in {key for recipe in recipes for key in recipe}:
        values = {shown(recipe.get(key)): recipe.get(key) for recipe in recipes}
        settings[key] = [values[text] for text in sorted(values)]
    settings |= {f"infos.{key}": [value] for key, value in manifest.metadata.infos.items()}
    definitions = list(manifest.metadata.problem_definitions)
    settings |= {"problem_definitions": [definitions]} if definitions else {}
    return settings | ({"parent": [manifest.parent.summary]} if manifest.parent else {})
