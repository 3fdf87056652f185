"""Diff: name the runs, fields and settings that differ between two versions."""

from collections import Counter
from pathlib import Path
from typing import Any

from simshard.codec.description import Description, FeatureInfo
from simshard.model.manifest import Manifest, Record
from simshard.model.reports import Report
from simshard.model.wording import counted, display_path, listed
from simshard.store.catalog.recipes import RecipeBook, flat_settings, shown
from simshard.store.catalog.table import read_catalog
from simshard.store.local import LocalStore
from simshard.store.lookup import Lookup
from simshard.store.state.saved_settings import saved_recipes

_COLUMNS = ["run", "split", "position", "checksum", "origin", "recipe"]
_MAX_LISTED = 20

Rows = dict[tuple[str, str], dict[str, Any]]  # by split and run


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
            return " and ".join("(not set)" if each is None else shown(each) for each in side)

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
        dict.fromkeys(path for split in each.splits.values() for path in split.stats)
        for each in (old, new)
    )
    lookups = [{n: Lookup(folder, split) for n, split in m.splits.items()} for m in (old, new)]
    differing: set[str] = set()
    for key in changed:
        before, after = (
            _arrays(*by_split[key[0]].each([rows[key]["position"]], lambda each: each.description))
            for by_split, rows in zip(lookups, (old_rows, new_rows), strict=True)
        )
        differing.update(path for path in {*before, *after} if before.get(path) != after.get(path))
    before, after = _settings(folder, old, old_rows), _settings(folder, new, new_rows)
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


def _rows(folder: LocalStore, manifest: Manifest) -> Rows:
    """Return the catalog's rows. An id that `save_to_disk` stored twice gets a number."""
    rows, counts = {}, Counter[tuple[str, str]]()
    for row in read_catalog(folder, manifest.shards, _COLUMNS).to_pylist():
        counts[key := (row["split"], row["run"])] += 1
        rows[key if counts[key] == 1 else (row["split"], f"{row['run']} ({counts[key]})")] = row
    return rows


def _arrays(description: Description) -> dict[str, list[Any]]:
    """Return, by feature, the time and the dtype, shape and checksum of each of its values."""

    def identity(feature: FeatureInfo, index: int) -> Any:
        array = feature["arrays"][index]
        if "member" not in array:
            return array
        _, _, xxh3 = description["members"][array["member"]]["blocks"][array["block"]]
        return array["dtype"], array["shape"], xxh3

    def values(feature: FeatureInfo) -> list[Any]:
        # What never changes is the same whichever times there are.
        if len(feature["arrays"]) == 1:
            return [identity(feature, 0)]
        steps = zip(description["times"], feature["at"], strict=True)
        return [(time, identity(feature, index)) for time, index in steps if index is not None]

    return {feature["path"]: values(feature) for feature in description["features"]}


def _settings(folder: LocalStore, manifest: Manifest, rows: Rows) -> dict[str, list[Any]]:
    """Return each setting's distinct values, with the version's infos and parent among them."""
    book = RecipeBook(manifest, saved_recipes(folder))
    one_each = {(row["recipe"], row["origin"]): row for row in rows.values()}.values()
    recipes = [flat_settings(each) for each in filter(None, map(book.recipe_of, one_each))]
    settings = {}
    for key in {key for recipe in recipes for key in recipe}:
        values = {shown(recipe.get(key)): recipe.get(key) for recipe in recipes}
        settings[key] = [values[text] for text in sorted(values)]
    settings |= {f"infos.{key}": [value] for key, value in manifest.metadata.infos.items()}
    definitions = list(manifest.metadata.problem_definitions)
    settings |= {"problem_definitions": [definitions]} if definitions else {}
    return settings | ({"parent": [manifest.parent.summary]} if manifest.parent else {})
