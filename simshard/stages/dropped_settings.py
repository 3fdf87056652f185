"""Refuses an ingest that would silently drop settings which earlier ingests had.

The rule: only the configuration file that had a setting may leave it out. Any other ingest must
repeat it, or state another value, which may be an empty one.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from simshard.config.loader import load_config
from simshard.config.settings import Config
from simshard.config.sources import SourceConfig
from simshard.model.errors import SimshardError, UsageError
from simshard.model.paths import is_url
from simshard.model.split_names import DEFAULT_SPLIT, folder_split
from simshard.model.urls import as_typed
from simshard.model.wording import command_line, display_path, listed
from simshard.sources.kinds.dataset import is_dataset
from simshard.sources.kinds.shards import holds_shards
from simshard.stages.stored_runs import checks_checksum, origin_of
from simshard.store.catalog.recipes import shown
from simshard.store.catalog.table import read_catalog
from simshard.store.local import LocalStore
from simshard.store.state.saved_settings import SETTINGS, SavedSettings, saved_config

_KEYS = {*SourceConfig.model_fields, "splits", "checks", "finished", "retention", "problem"}
_KEYS -= {"runs"}
# These say what the dataset holds, and not how one folder of runs is laid out.
_DATASET_KEYS = {
    *("splits", "checks", "transforms", "fields", "times", "float32", "parameters", "retention")
}
# Without these, no run gets in that would have stayed out.
_ALLOWANCES = {"accept", "allow_duplicates", "allow_other_folder", "max_failed_share"}
# The keys of these sections are independent. The other sections each hold one rule.
_COLLECTIONS = ("checks", "fields", "times", "schema")
_NOT_SAVED = "(these were not saved)"
_HOW_TO_DROP = "To do without one, state that, as in `splits: null` or `transforms: []`."


class _EarlierIngest(NamedTuple):
    """The last ingest from one folder of runs."""

    runs: Path
    settings: dict[str, Any]  # as `_settings_of` gives them
    file: Path | None  # its configuration, which may be gone


def check_no_settings_dropped(config: Config) -> None:
    """Raise `UsageError` if the ingest would silently drop saved settings. It writes nothing."""
    saved = SETTINGS.require(LocalStore(config.output))
    if not saved.sources:
        _check_against_samples(config)
    moved = {origin: own.moved_to for origin, own in saved.recipes.items() if own.moved_to}
    earlier = {o: _earlier_ingest(config, saved, o) for o in saved.sources if o not in moved}
    same = earlier.get(moved.get(origin_of(config), origin_of(config)))
    same = same or next((own for own in earlier.values() if own.runs == config.runs), None)
    # A file speaks for its own folder of runs, or for a new one if it made the dataset.
    compared = [same] if same and config.file else list(earlier.values())
    compared.sort(key=lambda ingest: ingest is not same)
    if any(_is_own_file(config.file, ingest.file) for ingest in compared):
        return
    kept, stated = _settings_of(config), config.model_dump(exclude_unset=True)
    for ingest in compared:
        old, is_same = ingest.settings, ingest is same
        if not is_same and (same or config.file):
            old = {key: value for key, value in old.items() if key in _DATASET_KEYS}
        # Whoever can edit the file is held to every item. Others cannot state that one is gone.
        if not (is_same and ingest.file and _loaded(ingest.file)):
            sections = (*_COLLECTIONS, "parameters") if is_same else _COLLECTIONS
            old = {
                key: _keys_only(value) if key in sections else True for key, value in old.items()
            }
            # Fractions alone would spread a group over the splits.
            if "group" in ingest.settings.get("splits", {}) and "fractions" in kept.get(
                "splits", {}
            ):
                old["splits"] = {"group": True}
        if dropped := sorted(_dropped(old, kept, stated)):
            raise _refusal(config, dropped, _advice(config, ingest, dropped))


def dataset_settings(output: Path, runs: Path) -> dict[str, Any]:
    """Return the saved settings that a new file for this dataset and these runs has to repeat."""
    sources = SETTINGS.read(LocalStore(output)).sources.values()
    configs = [saved_config(source, output, with_checks=True) for source in sources]
    own = [config for config in configs if config.runs == runs]
    settings = _settings_of((own or configs)[-1]) if configs else {}
    # Runs from another folder only add to what is declared.
    keys = _DATASET_KEYS | {"schema", "problem"} if own else _DATASET_KEYS
    return {key: value for key, value in settings.items() if key in keys}


def _check_against_samples(config: Config) -> None:
    """Guard a dataset without saved settings, such as a download, by what its samples show."""
    folder, manifest = LocalStore(config.output), None
    with suppress(SimshardError, OSError):  # The ingest reports such a fault, or mends it.
        manifest = folder.current()
    if not manifest:
        return
    recipes = [recipe.settings for recipe in manifest.recipes.values()]
    old = {key: True for key in _DATASET_KEYS if recipes and all(key in own for own in recipes)}
    schema = None if manifest.parent else manifest.stored_schema
    meaning = {"schema": schema.declared, "problem": schema.problem} if schema else {}
    needs_rule = not (config.splits or is_dataset(config.runs) or holds_shards(config))
    if needs_rule or any(meaning.values()):
        rows = read_catalog(folder, manifest.shards, ["run", "split", "origin"]).to_pylist()
        moved = (r for r in rows if r["origin"] and r["split"] != _split_without_rule(r["run"]))
        if needs_rule and any(moved):
            old["splits"] = True
        # Runs from another folder only add to what is declared.
        if {row["origin"] for row in rows} == {origin_of(config)}:
            old |= {key: True for key, value in meaning.items() if value}
    stated = config.model_dump(exclude_unset=True)
    if dropped := sorted(_dropped(old, _settings_of(config), stated)):
        advice = (
            "Its samples show that, but it has no saved settings, as after a download. Ingest "
            "with the configuration file that made it, or with one that states them."
        )
        raise _refusal(config, dropped, [advice, _HOW_TO_DROP])


def _split_without_rule(run: str) -> str:
    return folder_split(run.rpartition("/")[0]) or DEFAULT_SPLIT


def _refusal(config: Config, dropped: list[str], advice: list[str]) -> UsageError:
    problem = (
        f"This ingest would drop settings that {display_path(config.output)} was made with: "
        f"{listed(dropped, 20)}. Nothing was changed."
    )
    return UsageError("\n".join([problem, *advice]))


def _settings_of(config: Config) -> dict[str, Any]:
    """Return the settings that must not be dropped, without defaults and folders of code."""
    settings = config.model_dump(
        mode="json", include=_KEYS, exclude={"checks": _ALLOWANCES}, exclude_defaults=True
    )
    if config.transforms:
        settings["transforms"] = [transform.as_data for transform in config.transforms]
    if config.reader:
        settings["reader"] = config.reader.function
    if functions := config.checks.functions:
        settings["checks"]["functions"] = [own.function for own in functions]
    if config.finished:
        quiet = {"quiet": f"{config.finished.quiet:f}s"} if config.finished.quiet else {}
        settings["finished"] = (settings["finished"] | quiet) or "notify"
    return {key: value for key, value in settings.items() if value != {} or key == "samples"}


def _keys_only(section: Any) -> Any:
    return dict.fromkeys(section, True) if isinstance(section, dict) else section


def _dropped(old: dict[str, Any], kept: dict[str, Any], stated: dict[str, Any]) -> Iterator[str]:
    """Yield the keys and the items of `old` that are neither kept nor stated to be off."""
    for key, value in old.items():
        new, given = kept.get(key), stated.get(key)
        if new is None and key not in stated:
            yield key
        elif isinstance(value, dict) and (new or given) and not isinstance(new, str):
            yield from (f"{key}.{name}" for name in _dropped(value, new or {}, given or {}))
        elif isinstance(value, list) and isinstance(new, list):
            lacking = [name for name in map(_name, value) if name not in map(_name, new)]
            yield from [f"{key} ({listed(lacking)})"] if lacking else []
        elif value == _NOT_SAVED and given and not new:  # it states only allowances
            yield key


def _name(item: Any) -> str:
    """Return a list's item as text, and a built-in transform without its options."""
    return shown(next(iter(item)) if isinstance(item, dict) else item)


def _earlier_ingest(config: Config, saved: SavedSettings, origin: str) -> _EarlierIngest:
    source = saved.sources[origin]
    old = saved_config(saved.upkeep | source, config.output, with_checks=True)
    settings = _settings_of(old)
    if "file" in source:
        return _EarlierIngest(old.runs, settings, old.file)
    # The first releases saved only a checksum of the checks, and not where their file was.
    checks = saved.recipes[origin].checks if origin in saved.recipes else None
    if checks not in (None, checks_checksum(old), checks_checksum(config)):
        settings["checks"] = _NOT_SAVED
    return _EarlierIngest(old.runs, settings, _find_file(config, old, checks))


def _find_file(config: Config, old: Config, checks: str | None) -> Path | None:
    """Look in the likely folders for the file of an ingest that did not save where that was.

    It is one that has all of its settings, or else one that looks like an edit of that. A wrong
    guess must not cost the splits, since a run never leaves the split that it is put in.
    """
    folders = [config.file and config.file.parent, Path.cwd(), old.output.parent, old.runs.parent]
    folders += [function.folder for function in old.recipe_functions]
    files = dict.fromkeys(file for own in folders if own for file in sorted(own.glob("*.y*ml")))
    wanted, whole, edited = _settings_of(old), [], []
    for other in (*map(_loaded, sorted(files, key=lambda f: f.name != "simshard.yaml")), config):
        if not (other and other.file and other.output == old.output):
            continue
        settings = _settings_of(other)
        if not any(_dropped(wanted, settings, {})) and checks in (None, checks_checksum(other)):
            whole.append(other.file)
        elif old.splits and not other.splits:
            continue
        elif other.file.name == "simshard.yaml" or wanted.keys() & settings.keys():
            edited.append(other.file)
    return next(iter([*whole, *edited]), None)


def _loaded(file: Path) -> Config | None:
    with suppress(UsageError, OSError):
        return load_config(file)
    return None


def _is_own_file(given: Path | None, saved: Path | None) -> bool:
    """Return whether a file is the saved one, perhaps in a folder that has been moved since."""
    if not (given and saved):
        return False
    return given == saved or (given.name == saved.name and not os.path.isdir(saved.parent))  # noqa: PTH112


def _advice(config: Config, ingest: _EarlierIngest, dropped: list[str]) -> list[str]:
    """Return the lines that say how to keep the settings, with the command to run."""
    output, runs = display_path(config.output), display_path(config.runs)
    named = as_typed(config.runs)
    own = _loaded(ingest.file) if ingest.file else None
    # The file may have been given another output on the command line, or be another dataset's now.
    if own and own.file and (own.output == config.output or own.runs == ingest.runs):
        file, more = display_path(own.file), [] if own.output == config.output else [output]
        if own.runs == config.runs:
            command = command_line("ingest", file, *more)
            return [f"They are in {file}, and only it can leave them out. Run:", command]
        return [
            f"They are in {file}. Copy it, set `runs: {named}` in the copy, and run:",
            command_line("ingest", "COPY", *more),
            _HOW_TO_DROP,
        ]
    table = ingest.settings.get("parameters", {})
    if dropped == ["parameters"] and list(table) == ["file"] and not config.file:
        table = table["file"] if is_url(table["file"]) else display_path(Path(table["file"]))
        return ["To keep them, run:", command_line("ingest", runs, output, "--parameters", table)]
    paths = {"runs": named, "output": str(config.output)}
    text = yaml.safe_dump(paths | ingest.settings, sort_keys=False)
    start = "If they are in a configuration file, ingest that. Otherwise"
    if ingest.file:
        start = f"They were in {ingest.file}, which is gone or unusable. To keep them,"
    return [
        f"{start} write these to a file:",
        *(f"  {line}" for line in text.splitlines()),
        "Then run:",
        command_line("ingest", display_path(config.file) if config.file else "FILE"),
        _HOW_TO_DROP,
    ]
