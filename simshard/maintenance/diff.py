"""Diff: name the runs, fields and settings that differ between two versions."""

from collections import Counter
from pathlib import Path
from typing import Any

from simshard.maintenance.sample_changes import (
    Differences,
    SampleChange,
    SampleDigest,
    compare_samples,
)
from simshard.model.manifest import Manifest, Record
from simshard.model.reports import Report
from simshard.model.wording import counted, display_path, listed, shortened
from simshard.store.catalog.recipes import RecipeBook, flat_settings, shown
from simshard.store.catalog.table import read_catalog
from simshard.store.local import LocalStore
from simshard.store.state.saved_settings import saved_recipes
from simshard.store.stored_split import stored_split

_COLUMNS = ["run", "split", "position", "checksum", "parameters"]
_MAX_LISTED = 20

RowsByRun = dict[tuple[str, str], dict[str, Any]]  # by split and run


class SettingChange(Record):
    """The values that a setting has among each version's samples. None is the default."""

    before: list[Any]
    after: list[Any]


class ChangedSample(SampleChange):
    """A run that both versions have, and how its sample differs."""

    run: str
    split: str


class Diff(Report):
    """The result of `simshard diff`."""

    path: Path
    versions: tuple[int, int]
    runs: Differences
    samples: list[ChangedSample]
    fields: Differences
    settings: dict[str, SettingChange]

    def lines(self) -> list[str]:
        def values(side: list[Any]) -> str:
            return " and ".join("(not set)" if value is None else shown(value) for value in side)

        lines = [*_named(self.runs, "run"), *_sample_lines(self.samples)]
        lines += _named(self.fields, "field")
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
    differing, samples = set[str](), []
    for split, run in changed:
        old_row, new_row = old_rows[split, run], new_rows[split, run]
        was = old_splits[split].read(old_row["position"], SampleDigest.of)
        now = new_splits[split].read(new_row["position"], SampleDigest.of)
        paths = was.values.keys() | now.values.keys()
        differing.update(path for path in paths if was.values.get(path) != now.values.get(path))
        change = compare_samples(was, now, old_row, new_row)
        samples.append(ChangedSample(**dict(change), run=run, split=split))
    before, after = _settings(folder, old), _settings(folder, new)
    return Diff(
        path=folder.root,
        versions=(first, second),
        runs=Differences(
            added=[run for split, run in new_rows if (split, run) not in old_rows],
            removed=[run for split, run in old_rows if (split, run) not in new_rows],
            changed=[run for _, run in changed],
        ),
        samples=samples,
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


def _named(differences: Differences, noun: str) -> list[str]:
    """Return a line for each kind of difference that has a name."""
    return [
        f"{counted(len(names), noun)} {what}: {listed(names, _MAX_LISTED)}"
        for what, names in differences
        if names
    ]


def _sample_lines(samples: list[ChangedSample]) -> list[str]:
    """Return a line for each kind of change, with its runs. No new parameter is left out."""
    runs: dict[tuple[str, bool], list[str]] = {}
    for sample in samples:
        runs.setdefault((sample.summary, bool(sample.parameters)), []).append(sample.run)
    lines = {True: list[str](), False: list[str]()}
    for (summary, is_relabelled), own in runs.items():
        limit = len(own) if is_relabelled else _MAX_LISTED
        lines[is_relabelled].append(f"{listed(own, limit)}: {summary}")
    others = shortened(lines[False], _MAX_LISTED, "more, which --json lists")
    return [f"  {line}" for line in (*lines[True], *others)]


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
