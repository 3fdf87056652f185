"""Makes damaged samples again from their runs, each by the recipe that made it."""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import product
from pathlib import PurePosixPath

from simshard.config.loader import validated
from simshard.config.settings import Checks, Config, DatasetConfig, PathKeepingConfig
from simshard.config.sources import SourceConfig
from simshard.config.user_functions import UserFunction
from simshard.execution.executors import Executor
from simshard.maintenance.salvage import SalvagedSample
from simshard.model.errors import UsageError
from simshard.model.manifest import Recipe
from simshard.model.wording import listed
from simshard.sources.choosing import widened
from simshard.sources.entries import Entry, Run, as_run
from simshard.sources.kinds.choose import open_source
from simshard.sources.parameters.join import join_parameters
from simshard.stages.generate import generate
from simshard.stages.part_table import read_table
from simshard.stages.stored_runs import origin_of, recipe_of, source_of
from simshard.stages.validate import RunBatcher
from simshard.store.catalog.recipes import (
    RECIPE_KEYS,
    RecipeBook,
    differing_keys,
    recipe_id,
    recipe_settings,
    with_paths_of,
)
from simshard.store.local import LocalStore
from simshard.store.state.saved_settings import saved_recipes, saved_source_configs
from simshard.writing.parts import PackableSample

_GONE = "its source is gone."
_DIFFERS = "its source no longer gives the stored sample."


class Regenerator:
    """Reads runs again. It runs only code that the configuration which it was given names."""

    def __init__(self, dataset_config: DatasetConfig, executor: Executor) -> None:
        self._folder = LocalStore(dataset_config.output)
        self._given = [dataset_config] if isinstance(dataset_config, Config) else []
        self._executor = executor

    @cached_property
    def _configs(self) -> list[Config]:
        given = {config.runs for config in self._given}
        saved = [each for each in saved_source_configs(self._folder) if each.runs not in given]
        return [*self._given, *saved]

    @cached_property
    def _book(self) -> RecipeBook:
        return RecipeBook(self._folder.committed(), saved_recipes(self._folder))

    def regenerate(
        self, samples: list[SalvagedSample]
    ) -> tuple[dict[str, PackableSample], dict[str, str]]:
        """Return, by run, the samples that come out the same, and a reason for each of the rest."""
        rebuilt: dict[str, PackableSample] = {}
        reasons: dict[str, str] = {}
        for config in self._configs if samples else []:
            recipes = {each.run: self._recipes_to_try(each, config) for each in samples}
            distinct = {r.model_dump_json(): r for own in recipes.values() for r in own}
            today = Recipe(settings=recipe_settings(config))
            for recipe in sorted(distinct.values(), key=lambda recipe: recipe == today):
                left = [e for e in samples if e.run not in rebuilt and recipe in recipes[e.run]]
                made, failed = self._by_recipe(config, recipe, left) if left else ({}, {})
                rebuilt |= made
                reasons = failed | reasons
        return rebuilt, {each.run: reasons.get(each.run, _GONE) for each in samples}

    def _recipes_to_try(self, sample: SalvagedSample, config: Config) -> list[Recipe]:
        """Return the sample's own recipe if it records one, or else each that it may have."""
        recipe = self._book.recipe_of(sample.row) if sample.row else None
        today = Recipe(settings=recipe_settings(config))
        if recipe and sample.row and sample.row["recipe"]:
            return [with_paths_of(recipe, [today])]
        likely = [recipe] if recipe else self._book.all_recipes
        return [*likely, today]

    def _by_recipe(
        self, config: Config, recipe: Recipe, samples: list[SalvagedSample]
    ) -> tuple[dict[str, PackableSample], dict[str, str]]:
        trusted = config.recipe_functions if config in self._given else []
        config, lacking = _with_recipe(config, recipe, trusted)
        if lacking:
            reason = _needs_code(lacking, recipe, config, is_given=bool(self._given))
            return {}, dict.fromkeys(_with_files(config, [each.run for each in samples]), reason)
        today = recipe_of(config)
        rebuilt, reasons = self._in_each_encoding(config, samples)
        for earlier in _earlier_readings(config):
            left = [s for s in samples if s.run not in rebuilt and s.run in reasons]
            rebuilt |= self._in_each_encoding(earlier, left)[0]
        for sample in rebuilt.values():
            # Not the worker's, which may have had the wider times.
            row = sample["row"]
            row["recipe"] = recipe_id(today)
            row["recipe"] = row["recipe"] if self._book.records(row) else None
        if edited := differing_keys(recipe, today):
            reason = f"the {listed(edited)} has changed since it was made. Restore that code."
            reasons |= {run: reason for run in reasons if reasons[run] == _DIFFERS}
        return rebuilt, reasons

    def _in_each_encoding(
        self, config: Config, samples: list[SalvagedSample]
    ) -> tuple[dict[str, PackableSample], dict[str, str]]:
        rebuilt: dict[str, PackableSample] = {}
        reasons: dict[str, str] = {}
        for encoded, candidates in _encodings(config, samples):
            wanted = {
                each.run: each.checksum
                for each in candidates
                if each.run not in rebuilt and reasons.get(each.run, _DIFFERS).startswith(_DIFFERS)
            }
            self._read(encoded, wanted, rebuilt, reasons)
        return rebuilt, reasons

    def _read(
        self,
        config: Config,
        wanted: dict[str, str],
        rebuilt: dict[str, PackableSample],
        reasons: dict[str, str],
    ) -> None:
        """Read runs, given each one's stored checksum, and add each to `rebuilt` or `reasons`."""
        entries = _entries(config) if wanted else []
        # A file whose samples cannot be listed has one entry, which says why.
        problems = {entry.id: entry.problem for entry in entries if entry.problem}
        for run_id in wanted if problems else ():
            for file in problems.keys() & map(str, PurePosixPath(run_id).parents):
                reasons[run_id] = problems[file]
        if not (runs := _runs(config, entries, wanted)):
            return
        batcher = RunBatcher(config, self._folder.staged / "parts")
        for batch in batcher.batches(runs, self._executor.workers):
            generate(config, batch, self._executor, last_try=True)
            for result in read_table(batch).results:
                run = result.run
                if result.state != "read":
                    reasons[run["id"]] = result.reason or "it changed while it was being read."
                    continue
                assert result.staged
                assert result.summary
                # A stored note may quote a file that is not read without this setting.
                refused = (note for note in result.summary["notes"] if "shared_folders" in note)
                reasons[run["id"]] = " ".join([_DIFFERS, *refused])
                if (row := result.row)["checksum"] == wanted[run["id"]]:
                    row["source"], row["origin"] = source_of(run, None), origin_of(config)
                    rebuilt[run["id"]] = result.staged


def _earlier_readings(config: Config) -> Iterator[Config]:
    """Yield the configuration as earlier releases understood it."""
    yield (keeping := PathKeepingConfig.model_construct(**dict(config)))
    if config.times.start or config.times.end:
        yield keeping.model_copy(update={"times": widened(config.times)})


def _with_recipe(
    config: Config, recipe: Recipe, trusted: list[UserFunction]
) -> tuple[Config, list[str]]:
    """Return the configuration with a stored recipe, and the functions in it that are not trusted.

    A function is taken from `trusted` by its name, so a recipe cannot say where to import it from.
    """
    given = {key: value for key, value in recipe.settings.items() if key in RECIPE_KEYS}
    old = validated(SourceConfig, given | {"runs": config.runs}, "a recipe of the dataset")
    functions = {each.function: each for each in trusted}
    update = {key: getattr(old, key) for key in RECIPE_KEYS} | {
        "reader": old.reader and functions.get(old.reader.function),
        "transforms": [
            each.model_copy(update={"function": functions.get(each.name)})
            for each in old.transforms
        ],
        # A run has passed its checks once, and its log may be gone since.
        "checks": Checks(),
        "where": None,
    }
    lacking = [each.function for each in old.recipe_functions if each.function not in functions]
    return config.model_copy(update=update), lacking


def _needs_code(functions: list[str], recipe: Recipe, config: Config, is_given: bool) -> str:
    if is_given:
        return (
            f"it was made with {listed(functions)}. Repair with a configuration that names that, "
            f"and has {config.runs} as its runs."
        )
    role = "reader" if recipe.settings.get("reader") == functions[0] else "transform"
    return f"it needs your {role} {functions[0]}. Give simshard.yaml in place of the dataset."


def _encodings(
    config: Config, samples: list[SalvagedSample]
) -> Iterator[tuple[Config, list[SalvagedSample]]]:
    """Yield the configuration with each encoding, its own first, and the samples that fit it."""
    compressions = dict.fromkeys([config.compression, "none", "gzip"])
    for share, compression in product([config.share_meshes, not config.share_meshes], compressions):
        is_gzip = compression == "gzip"
        fitting = [
            e for e in samples if not e.row or is_gzip == ('.npy.gz":[[' in e.row["contents"])
        ]
        yield config.model_copy(update={"share_meshes": share, "compression": compression}), fitting


def _entries(config: Config) -> list[Entry]:
    try:
        return open_source(config).entries()
    except UsageError:
        return []  # the folder has been cleaned away


def entries_on_disk(config: Config) -> list[Entry]:
    """Return what the folder of runs still has, without running the user's reader."""
    return _entries(config.model_copy(update={"reader": None}))


def _with_files(config: Config, runs: Collection[str]) -> list[str]:
    """Return the runs whose files are still there."""
    there = {entry.id for entry in entries_on_disk(config)}
    return [run for run in runs if any(str(p) in there for p in (run, *PurePosixPath(run).parents))]


def _runs(config: Config, entries: list[Entry], wanted: Collection[str]) -> list[Run]:
    if not entries:
        return []
    joined = join_parameters(config, entries, ())
    return [
        as_run(entry, joined.values.get(entry.id, {}), joined.problems.get(entry.id))
        for entry in entries
        if entry.id in wanted
    ]
