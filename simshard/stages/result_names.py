"""Looks up the names of runs' results, so that a change of `exclude` can be judged run by run."""

from collections.abc import Iterable
from contextlib import suppress

from simshard.config.loader import validated
from simshard.config.settings import Config
from simshard.config.sources import ReadOptions, SourceConfig
from simshard.model.errors import SimshardError
from simshard.model.manifest import Recipe
from simshard.sources.entries import Run, as_run, files_checksum, paths_of
from simshard.sources.formats.references import within_runs
from simshard.sources.kinds.choose import open_source
from simshard.sources.kinds.source import Source
from simshard.sources.mirror.index import mirrored
from simshard.sources.results.excluded import ResultNamer
from simshard.stages.stored_runs import RunRecords, recipe_of
from simshard.store.catalog.recipes import recipe_id
from simshard.store.state.result_names import ResultNames


def name_stored_results(
    source: Source, records: RunRecords, runs: Iterable[Run], for_later: bool = False
) -> None:
    """Add the missing names of the stored runs whose files are still those that were read.

    Unless it is `for_later`, that is done only for those that were read with another `exclude`.
    """
    # Otherwise one of a recipe's patterns held a local path, which has been forgotten.
    recipes = {
        name: recipe
        for name, recipe in records.book.recorded.items()
        if recipe_id(recipe) == name
        and (for_later or recipe.settings.get("exclude", []) != source.config.exclude)
    }
    by_recipe: dict[str, list[Run]] = {}
    for run in runs if recipes else ():
        row, files = records.rows.get(run["id"]), files_checksum(run["fingerprint"])
        known = records.ledger.source_of(row) if row else None
        if row and known and files_checksum(known["fingerprint"]) == files:
            by_recipe.setdefault(row["recipe"], []).append(run)
    for name, recipe in recipes.items():
        _add_names(source, records.result_names, recipe, by_recipe.get(name, []))


def save_result_names(source: Source, records: RunRecords, to_read: list[Run]) -> None:
    """Save the names that were added, and those of the runs to be read."""
    recipe = recipe_of(source.config)
    _add_names(source, records.result_names, recipe, to_read)
    made_by = recipe_id(recipe)
    readings = ((made_by, run["fingerprint"]) for run in to_read)
    records.result_names.save(records.rows.values(), readings)


def result_names_for(config: Config) -> ResultNames | None:
    """Return the saved names with those that the runs' files still show, or None on a fault."""
    with suppress(SimshardError, OSError), mirrored(config) as indexed:
        source, records = open_source(indexed), RunRecords(config)
        runs = (as_run(entry, {}, None) for entry in source.entries())
        name_stored_results(source, records, runs)
        return records.result_names
    return None


def _add_names(source: Source, names: ResultNames, recipe: Recipe, runs: list[Run]) -> None:
    # The members of shards, which `exclude` chooses too, cannot be named without reading them.
    if not (runs and source.has_jobs):
        return
    options = {k: value for k, value in recipe.settings.items() if k in ReadOptions.model_fields}
    config = validated(SourceConfig, options | {"runs": source.config.runs}, "a recipe")
    namer, made_by = ResultNamer(config, "reader" in recipe.settings), recipe_id(recipe)
    for run in runs:
        file = run["id"].removesuffix(f"/{run['member']}") if run["member"] else run["id"]
        if run["path"] and not names.has(made_by, run["fingerprint"], file):
            # Reading the run reports such a fault.
            with suppress(SimshardError, OSError), within_runs(source.config, *paths_of(run)):
                names.add(
                    made_by, run["fingerprint"], file, *namer.names(paths_of(run), run["name"])
                )
