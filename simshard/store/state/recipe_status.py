"""Works out how a dataset's samples were made, and which of them are outdated."""

from simshard.model.errors import DamageError, log
from simshard.model.handoffs import Rejection
from simshard.model.manifest import Manifest, Recipe
from simshard.model.reports import Outdated
from simshard.store.catalog.recipes import RecipeBook, RecipeUse, recorded_recipes
from simshard.store.catalog.table import read_catalog
from simshard.store.integrity.damage import note_damage
from simshard.store.local import LocalStore
from simshard.store.state.saved_settings import saved_recipes


class RecipeStatus(Outdated):
    """A version's recipes, its outdated samples, and the runs that were let in despite a check."""

    recipes: list[RecipeUse]
    accepted: list[Rejection]


def recipe_status(
    folder: LocalStore, manifest: Manifest, wanted: tuple[str, Recipe] | None = None
) -> RecipeStatus:
    """Compare each sample's recipe with the latest of its folder of runs, or the `wanted` one.

    `wanted` is the origin and the recipe of a configuration.
    """
    rows, errors = [], []
    for shard in manifest.shards:
        try:
            table = read_catalog(folder, [shard], ["run", "origin", "recipe", "accepted"])
            rows += table.to_pylist()
        except DamageError as error:
            errors.append(error)
            log.warning("warning: %s, so its samples are not counted as outdated.", error)
    if errors:
        note_damage(folder, *errors)
    book, latest = RecipeBook(manifest, saved_recipes(folder)), dict([wanted] if wanted else [])
    for origin, saved in book.saved.items():
        now_at = saved.moved_to or origin
        # A folder that no ingest has seen is most likely one that was moved.
        is_meant = wanted and (wanted[0] == now_at or wanted[0] not in book.saved)
        latest[origin] = wanted[1] if wanted and is_meant else saved.latest
    keys = [
        book.changed_keys(row, latest[row["origin"]]) for row in rows if row["origin"] in latest
    ]
    return RecipeStatus(
        outdated=sum(map(bool, keys)),
        outdated_keys=sorted({key for own in keys for key in own}),
        recipes=[*recorded_recipes(manifest), *book.assumed_recipes(rows)],
        accepted=[Rejection(run=r["run"], reason=r["accepted"]) for r in rows if r["accepted"]],
    )
