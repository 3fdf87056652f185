"""Makes damaged samples again from their runs, each by the recipe that made it."""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import product
from pathlib import PurePosixPath

from simshard.config.settings import Config, DatasetConfig
from simshard.execution.executors import Executor
from simshard.maintenance.replacement import OTHER_LINKS, fingerprints_of, why_held
from simshard.maintenance.salvage import SalvagedSample
from simshard.model.errors import AmbiguousError, SimshardError, UsageError
from simshard.model.manifest import Recipe
from simshard.model.urls import as_typed
from simshard.model.wording import listed
from simshard.sources.entries import Entry, Run, as_run, without_links
from simshard.sources.kinds.choose import open_source
from simshard.sources.mirror.index import mirrored, with_listing
from simshard.sources.parameters.join import join_parameters
from simshard.stages.generate import generate
from simshard.stages.part_table import RunResult, read_table
from simshard.stages.stored_recipes import with_recipe
from simshard.stages.stored_runs import checks_checksum, origin_of, recipe_of, source_of
from simshard.stages.validate import RunBatcher
from simshard.store.catalog.recipes import (
    RecipeBook,
    differing_keys,
    recipe_settings,
    with_paths_of,
)
from simshard.store.local import LocalStore
from simshard.store.state.ledger import LEDGER
from simshard.store.state.saved_settings import saved_recipes, saved_source_configs

# The settings that answer an `AmbiguousError`, where an earlier release guessed.
_ANSWERS = ("series", "schema", "tecplot_packing")
_GIVE_CONFIG = "Give simshard.yaml in place of the dataset."
_NEEDS_CHECKS = f"its run is read differently today, and has to pass your checks. {_GIVE_CONFIG}"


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

    def restore(self, samples: list[SalvagedSample]) -> None:
        """Fill in the samples whose runs give the stored bytes, by a recipe that they may have."""
        for sample in samples:
            if not self._configs and (sample.row is None or sample.row["origin"] is not None):
                sample.reason = f"the dataset does not record where its runs are. {_GIVE_CONFIG}"
        for given, recipe, group in self._by_recipe(samples, with_others=True):
            config, lacking = with_recipe(given, recipe, self._is_given(given))
            if lacking:
                reason = _needs_code(lacking, recipe, config, is_given=bool(self._given))
                reasons = dict.fromkeys(_with_files(config, [s.run for s in group]), reason)
            else:
                edited = differing_keys(recipe, recipe_of(config))
                results = self._in_each_encoding(config, group).items()
                reasons = {run: _why_not(result, edited) for run, result in results}
            for sample in group:
                sample.reason = sample.reason or reasons.get(sample.run, "")

    def replace(self, samples: list[SalvagedSample]) -> None:
        """Give damaged samples today's reading, if their files and the user's code are the same."""
        for given, recipe, group in self._by_recipe(samples, with_others=False):
            config, lacking = with_recipe(given, recipe, self._is_given(given))
            if lacking or differing_keys(recipe, recipe_of(config)):
                continue
            known = {sample.run: (sample, sample.row) for sample in group if sample.row}
            found, ledger = _runs(config, _entries(config), known), LEDGER.require(self._folder)
            gave = {run: fingerprints_of(row, ledger) for run, (_, row) in known.items()}
            runs = [
                run for run in found if run["fingerprint"] in map(without_links, gave[run["id"]])
            ]
            accepted = [run for run, (_, row) in known.items() if row["accepted"]]
            checks = given.checks.model_copy(update={"accept": [*given.checks.accept, *accepted]})
            config = config.model_copy(update={"checks": checks})
            manifest, lacks_checks = self._folder.committed(), self._lacks_checks(given)
            for result in self._read(config, runs):
                sample, old = known[result.run["id"]]
                if result.state != "read" or result.refused:
                    sample.reason = _why_not(result, [])
                elif result.run["fingerprint"] not in gave[sample.run]:
                    sample.reason = OTHER_LINKS
                elif reason := why_held(old, result, config, manifest):
                    sample.reason = reason
                elif lacks_checks:
                    sample.reason = _NEEDS_CHECKS
                else:
                    sample.row, sample.is_replaced = None, True
                    self._fill_in(sample, result, config)
                    result.row["origin"], result.row["source"] = old["origin"], old["source"]
                    result.row["accepted"] = old["accepted"]

    def _lacks_checks(self, config: Config) -> bool:
        """Return whether these are saved settings, and their ingest had checks of its own."""
        saved = saved_recipes(self._folder).get(origin_of(config))
        had_checks = saved is not None and saved.checks not in (None, checks_checksum(config))
        return had_checks and not self._is_given(config)

    def _is_given(self, config: Config) -> bool:
        return origin_of(config) in map(origin_of, self._given)

    def _mirrored_configs(self, samples: list[SalvagedSample]) -> Iterator[Config]:
        """Yield each folder of runs while samples are left. One at a URL is listed only once."""
        for number, config in enumerate(self._configs):
            if not (left := [sample for sample in samples if not (sample.entry and sample.row)]):
                return
            try:
                self._configs[number] = with_listing(config)
            except SimshardError as error:
                for sample in left:
                    sample.reason = sample.reason or str(error)
                continue
            with mirrored(self._configs[number], is_writer=True) as indexed:
                yield indexed

    def _by_recipe(
        self, samples: list[SalvagedSample], with_others: bool
    ) -> Iterator[tuple[Config, Recipe, list[SalvagedSample]]]:
        """Yield each folder of runs with each recipe, and the samples that are left to try so.

        A sample that records no recipe is tried with today's, and perhaps with the others then.
        One that does is tried with its own, and then with today's answers added to that.
        """
        for config in self._mirrored_configs(samples):
            today = Recipe(settings=recipe_settings(config))
            others = [*self._recorded.values(), Recipe(settings={})] if with_others else []
            answers = {key: own for key, own in today.settings.items() if key in _ANSWERS}
            groups: dict[str, tuple[Recipe, list[SalvagedSample]]] = {}
            for sample in samples:
                own = self._recorded.get(sample.row["recipe"] or "") if sample.row else None
                recipes = [own] if own else [today, *others]
                if own and own.settings | answers != own.settings:
                    recipes.append(own.model_copy(update={"settings": own.settings | answers}))
                for recipe in recipes:
                    whole = with_paths_of(recipe, [today])
                    groups.setdefault(whole.model_dump_json(), (whole, []))[1].append(sample)
            for recipe, group in groups.values():
                if left := [sample for sample in group if not (sample.entry and sample.row)]:
                    yield config, recipe, left

    def _in_each_encoding(
        self, config: Config, samples: list[SalvagedSample]
    ) -> dict[str, RunResult]:
        """Fill in the samples that come out the same, and return the last result of each run."""
        entries = _entries(config)
        # A file whose samples cannot be listed has one entry, which says why.
        unlisted = {entry.id: entry for entry in entries if entry.problem}
        results = {
            sample.run: RunResult(as_run(entry, {}, None)).fail(str(entry.problem))
            for sample in samples
            for file in PurePosixPath(sample.run).parents
            if (entry := unlisted.get(str(file)))
        }
        left = {sample.run: sample for sample in samples}
        for encoded, fitting in _encodings(config, samples):
            for result in self._read(encoded, _runs(config, entries, left.keys() & fitting)):
                results[run := result.run["id"]] = result
                if result.state != "read":
                    del left[run]  # no other encoding helps
                elif result.row["checksum"] == left[run].checksum:
                    self._fill_in(left.pop(run), result, config)
        return results

    def _read(self, config: Config, runs: list[Run]) -> Iterator[RunResult]:
        if not runs:
            return
        batcher, left = (
            RunBatcher(config, self._folder.staged / "parts"),
            {r["id"]: r for r in runs},
        )
        try:
            for batch in batcher.batches(runs, self._executor.workers):
                generate(config, batch, self._executor, last_try=True)
                for result in read_table(batch).results:
                    left.pop(result.run["id"], None)
                    yield result
        except AmbiguousError as error:  # another recipe may answer it
            yield from (RunResult(run).fail(str(error)) for run in left.values())

    def _fill_in(self, sample: SalvagedSample, result: RunResult, config: Config) -> None:
        """Give a sample the bytes of a result, and its row too unless it has one."""
        assert result.staged
        row = result.row
        row["source"], row["origin"] = source_of(result.run), origin_of(config)
        row["recipe"] = row["recipe"] if row["recipe"] in self._recorded else None
        sample.tar, sample.entry = result.staged["tar"], result.staged["entry"]
        sample.row = sample.row or row


def _why_not(result: RunResult, edited: list[str]) -> str:
    """Say why a result is not the stored sample. `edited` names the user's code that changed."""
    if result.state != "read":
        return "it changed while it was being read." if result.state == "changed" else result.reason
    if edited:
        return f"the {listed(edited)} has changed since it was made. Restore that code."
    refusals = (f"{reason}." for reason in dict.fromkeys(result.refused))
    return " ".join(["its source no longer gives the stored sample.", *refusals])


def _needs_code(functions: list[str], recipe: Recipe, config: Config, is_given: bool) -> str:
    if is_given:
        return (
            f"it was made with {listed(functions)}. Repair with a configuration that names that, "
            f"and has {as_typed(config.runs)} as its runs."
        )
    role = "reader" if recipe.settings.get("reader") == functions[0] else "transform"
    return f"it needs your {role} {functions[0]}. {_GIVE_CONFIG}"


def _encodings(config: Config, samples: list[SalvagedSample]) -> Iterator[tuple[Config, list[str]]]:
    """Yield the configuration with each encoding, its own first, and the runs that fit it."""
    compressions = dict.fromkeys([config.compression, "none", "gzip"])
    for share, compression in product([config.share_meshes, not config.share_meshes], compressions):
        is_gzip = compression == "gzip"
        fitting = [
            s.run for s in samples if not s.row or is_gzip == ('.npy.gz":[[' in s.row["contents"])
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
