"""Makes damaged samples again from their runs, each by the recipe that made it."""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import product
from pathlib import PurePosixPath

from simshard.config.loader import validated
from simshard.config.settings import Checks, Config, DatasetConfig
from simshard.config.sources import SourceConfig
from simshard.execution.executors import Executor
from simshard.maintenance.replacement import is_unchanged, why_held
from simshard.maintenance.salvage import SalvagedSample
from simshard.model.errors import UsageError
from simshard.model.manifest import Recipe
from simshard.model.wording import listed
from simshard.sources.entries import Entry, Run, as_run
from simshard.sources.kinds.choose import open_source
from simshard.sources.parameters.join import join_parameters
from simshard.stages.generate import generate
from simshard.stages.part_table import RunResult, read_table
from simshard.stages.stored_runs import origin_of, recipe_of, source_of
from simshard.stages.validate import RunBatcher
from simshard.store.catalog.recipes import (
    RECIPE_KEYS,
    RecipeBook,
    differing_keys,
    recipe_settings,
    with_paths_of,
)
from simshard.store.local import LocalStore
from simshard.store.state.ledger import LEDGER
from simshard.store.state.saved_settings import saved_recipes, saved_source_configs
from simshard.writing.parts import PackableSample

_GONE = "its source is gone."
_DIFFERS = "its source no longer gives the stored sample."
_CHANGED = "it changed while it was being read."

# By run, the samples that were made, and why the others were not.
_Outcome = tuple[dict[str, PackableSample], dict[str, str]]


class Regenerator:
    """Reads runs again. It runs only code that the configuration which it was given names."""

    def __init__(self, dataset_config: DatasetConfig, executor: Executor) -> None:
        self._folder = LocalStore(dataset_config.output)
        self._given = [dataset_config] if isinstance(dataset_config, Config) else []
        self._executor = executor

    @cached_property
    def _configs(self) -> list[Config]:
        given = {config.runs for config in self._given}
        saved = [own for own in saved_source_configs(self._folder) if own.runs not in given]
        return [*self._given, *saved]

    @cached_property
    def _recorded(self) -> dict[str, Recipe]:
        return RecipeBook(self._folder.committed(), saved_recipes(self._folder)).recorded

    def restore(self, samples: list[SalvagedSample]) -> _Outcome:
        """Make the samples whose runs give the stored bytes, by any recipe that they may have."""
        made: dict[str, PackableSample] = {}
        reasons: dict[str, str] = {}
        likely = [*self._recorded.values(), Recipe(settings={})] if samples else []
        for given, recipe, group in self._by_recipe(samples, likely):
            if not (left := [sample for sample in group if sample.run not in made]):
                continue
            config, lacking = _with_recipe(given, recipe, given in self._given)
            if lacking:
                reason = _needs_code(lacking, recipe, config, is_given=bool(self._given))
                reasons = (
                    dict.fromkeys(_with_files(config, [s.run for s in left]), reason) | reasons
                )
                continue
            same, others = self._in_each_encoding(config, left)
            made |= {run: self._packable(result, config) for run, result in same.items()}
            edited = differing_keys(recipe, recipe_of(config))
            reasons = {run: _why_not(result, edited) for run, result in others.items()} | reasons
        return made, {s.run: reasons.get(s.run, _GONE) for s in samples if s.run not in made}

    def replace(self, samples: list[SalvagedSample]) -> _Outcome:
        """Make today's reading of the runs whose files and code are what made these samples.

        A reading that `why_held` objects to gets a reason. Any other run is left out.
        """
        made: dict[str, PackableSample] = {}
        reasons: dict[str, str] = {}
        for given, recipe, group in self._by_recipe(samples, []):
            config, lacking = _with_recipe(given, recipe, given in self._given)
            if lacking or differing_keys(recipe, recipe_of(config)):
                continue
            rows = {s.run: s.row for s in group if s.row and s.run not in made}
            found, ledger = _runs(config, _entries(config), rows), LEDGER.require(self._folder)
            runs = [run for run in found if is_unchanged(run, rows[run["id"]], ledger)]
            checks = given.checks if given in self._given else Checks()
            accept = [*checks.accept, *(run for run, row in rows.items() if row["accepted"])]
            config = config.model_copy(
                update={"checks": checks.model_copy(update={"accept": accept})}
            )
            for run, result in self._read(config, runs).items():
                if result.state != "read" or result.refused:
                    reasons[run] = _why_not(result, [])
                elif reason := why_held(rows[run], result, config, self._folder.committed()):
                    reasons[run] = reason
                else:
                    made[run], new, old = self._packable(result, config), result.row, rows[run]
                    new["origin"], new["source"] = old["origin"], old["source"]
                    new["accepted"] = old["accepted"]
        return made, reasons

    def _by_recipe(
        self, samples: list[SalvagedSample], others: list[Recipe]
    ) -> Iterator[tuple[Config, Recipe, list[SalvagedSample]]]:
        """Yield each folder of runs with each recipe, and the samples to try with those.

        A sample that records no recipe is tried with today's, and then with the `others`.
        """
        for config in self._configs if samples else []:
            today = Recipe(settings=recipe_settings(config))
            groups: dict[str, tuple[Recipe, list[SalvagedSample]]] = {}
            for sample in samples:
                own = self._recorded.get(sample.row["recipe"] or "") if sample.row else None
                for recipe in [own] if own else [today, *others]:
                    whole = with_paths_of(recipe, [today])
                    groups.setdefault(whole.model_dump_json(), (whole, []))[1].append(sample)
            yield from ((config, recipe, group) for recipe, group in groups.values())

    def _in_each_encoding(
        self, config: Config, samples: list[SalvagedSample]
    ) -> tuple[dict[str, RunResult], dict[str, RunResult]]:
        """Return the results that have the stored bytes, and the last result of each other run."""
        entries, same = _entries(config), dict[str, RunResult]()
        # A file whose samples cannot be listed has one entry, which says why.
        unlisted = {entry.id: entry for entry in entries if entry.problem}
        others = {
            sample.run: RunResult(as_run(entry, {}, None)).fail(str(entry.problem))
            for sample in samples
            for file in PurePosixPath(sample.run).parents
            if (entry := unlisted.get(str(file)))
        }
        for encoded, fitting in _encodings(config, samples):
            # No other encoding helps a run that cannot be read.
            done = {*same, *(run for run, result in others.items() if result.state != "read")}
            wanted = {s.run: s.checksum for s in fitting if s.run not in done}
            for run, result in self._read(encoded, _runs(config, entries, wanted)).items():
                is_same = result.state == "read" and result.row["checksum"] == wanted[run]
                (same if is_same else others)[run] = result
        return same, others

    def _read(self, config: Config, runs: list[Run]) -> dict[str, RunResult]:
        if not runs:
            return {}
        batcher, results = RunBatcher(config, self._folder.staged / "parts"), {}
        for batch in batcher.batches(runs, self._executor.workers):
            generate(config, batch, self._executor, last_try=True)
            results |= {result.run["id"]: result for result in read_table(batch).results}
        return results

    def _packable(self, result: RunResult, config: Config) -> PackableSample:
        """Return a result's sample, with the columns of its row that screening would fill in."""
        assert result.staged
        row = result.row
        row["source"], row["origin"] = source_of(result.run, None), origin_of(config)
        row["recipe"] = row["recipe"] if row["recipe"] in self._recorded else None
        return result.staged


def _why_not(result: RunResult, edited: list[str]) -> str:
    """Say why a result is not the stored sample. `edited` names the user's code that changed."""
    if result.state != "read":
        return _CHANGED if result.state == "changed" else result.reason
    if edited:
        return f"the {listed(edited)} has changed since it was made. Restore that code."
    return " ".join([_DIFFERS, *(f"{reason}." for reason in dict.fromkeys(result.refused))])


def _with_recipe(config: Config, recipe: Recipe, is_trusted: bool) -> tuple[Config, list[str]]:
    """Return the configuration with a stored recipe, and the functions in it that are not trusted.

    A function is taken by its name from a trusted `config`, so a recipe cannot say where it is.
    """
    given = {key: value for key, value in recipe.settings.items() if key in RECIPE_KEYS}
    old = validated(SourceConfig, given | {"runs": config.runs}, "a recipe of the dataset")
    functions = {own.function: own for own in config.recipe_functions if is_trusted}
    update = {key: getattr(old, key) for key in RECIPE_KEYS} | {
        "reader": old.reader and functions.get(old.reader.function),
        "transforms": [
            transform.model_copy(update={"function": functions.get(transform.name)})
            for transform in old.transforms
        ],
        # A run has passed its checks once, and its log may be gone since.
        "checks": Checks(),
        "where": None,
    }
    lacking = [own.function for own in old.recipe_functions if own.function not in functions]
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
    if not (entries and wanted):
        return []
    joined = join_parameters(config, entries, ())
    return [
        as_run(entry, joined.values.get(entry.id, {}), joined.problems.get(entry.id))
        for entry in entries
        if entry.id in wanted
    ]
