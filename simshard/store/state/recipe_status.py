"""Works out how a dataset's samples were made, and which of them are outdated."""

from contextlib import suppress
from typing import Any

from pydantic import Field

from simshard.model.errors import DamageError, log
from simshard.model.handoffs import Rejection
from simshard.model.manifest import Manifest, Recipe
from simshard.model.reports import Outdated
from simshard.store.catalog.recipes import RecipeBook, RecipeUse, differing_keys, recorded_recipes
from simshard.store.catalog.table import read_catalog
from simshard.store.integrity.damage import note_damage
from simshard.store.local import LocalStore
from simshard.store.state.ledger import LEDGER
from simshard.store.state.result_names import ResultNames
from simshard.store.state.saved_settings import saved_recipes

_COLUMNS = ["run", "origin", "recipe", "accepted"]


class RecipeStatus(Outdated):
    """A version's recipes, its outdated samples, and the runs that were let in despite a check."""

    recipes: list[RecipeUse]
    without_recipe: int = 0  # how many of the ingested samples record none
    accepted: list[Rejection]
    # The keys in which a sample's recipe differs from that of any folder of runs.
    mixed_keys: list[str] = Field(default=[], exclude=True)


def _readable_rows(
    folder: LocalStore, manifest: Manifest, columns: list[str]
) -> list[dict[str, Any]]:
    """Return the rows of every catalog that is whole, and record the damage of the others."""
    with suppress(DamageError):
        # Many small shards are read much faster at once.
        return list(read_catalog(folder, manifest.shards, columns).to_pylist())
    rows, errors = [], []
    for shard in manifest.shards:
        try:
            rows += read_catalog(folder, [shard], columns).to_pylist()
        except DamageError as error:
            errors.append(error)
            log.warning("warning: %s, so its samples are not counted as outdated.", error)
    note_damage(folder, *errors)
    return rows


def recipe_status(
    folder: LocalStore,
    manifest: Manifest,
    wanted: tuple[str, Recipe] | None = None,
    names: ResultNames | None = None,
) -> RecipeStatus:
    """Compare each sample's recipe with the latest of its folder of runs, or the `wanted` one.

    `wanted` is the origin and the recipe of a configuration. `names` are the saved ones by default.
    """
    saved = saved_recipes(folder)
    recipes = [*manifest.recipes.values(), *(own.latest for own in saved.values())]
    # Only `exclude` is judged by a run's files, and their column is slow to read.
    if wanted or any("exclude" in differing_keys(own, recipes[0]) for own in recipes):
        names = names or ResultNames(folder, LEDGER.read(folder))
    rows = _readable_rows(folder, manifest, [*_COLUMNS, "source"] if names else _COLUMNS)
    book = RecipeBook(manifest, saved, names.selects_alike if names else None)
    if wanted:
        origin, recipe = wanted
        moved_here = [old for old, own in saved.items() if own.moved_to == origin]
        # A folder that no ingest has seen is most likely one that was moved.
        others = moved_here if origin in saved else saved
        book.compare_with(recipe, [origin, *others])
    origins = [o for o, own in saved.items() if not own.moved_to and len(manifest.recipes) > 1]
    mixed = (book.outdated_keys(row, o) for o in origins for row in rows if row["origin"] != o)
    return RecipeStatus(
        mixed_keys=Outdated.of(mixed).outdated_keys,
        **dict(Outdated.of(map(book.outdated_keys, rows))),
        recipes=recorded_recipes(manifest),
        without_recipe=sum(row["origin"] is not None and not row["recipe"] for row in rows),
        accepted=[Rejection(run=r["run"], reason=r["accepted"]) for r in rows if r["accepted"]],
    )
