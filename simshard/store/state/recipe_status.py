"""Works out how a dataset's samples were made, and which of them are outdated."""

from collections.abc import Mapping

from simshard.model.errors import DamageError, log
from simshard.model.handoffs import Rejection
from simshard.model.manifest import Manifest, Recipe
from simshard.model.reports import Outdated
from simshard.store.catalog.recipes import RecipeBook, RecipeUse, recorded_recipes
from simshard.store.catalog.table import read_catalog
from simshard.store.local import LocalStore
from simshard.store.state.saved_settings import saved_recipes


class RecipeStatus(Outdated):
    """A version's recipes, its outdated samples, and the runs that were let in despite a check."""

    recipes: list[RecipeUse]
    accepted: list[Rejection]


def recipe_status(
    folder: LocalStore, manifest: Manifest, wanted: Mapping[str, Recipe] | None = None
) -> RecipeStatus:
    """Compare each sample's recipe with the latest of its folder of runs, or the `wanted` one.

    `wanted` goes by origin.
    """
    rows = []
    for shard in manifest.shards:
        try:
            table = read_catalog(folder, [shard], ["run", "origin", "recipe", "accepted"])
            rows += table.to_pylist()
        except DamageError as error:
            log.warning("warning: %s, so its samples are not counted as outdated.", error)
    book, latest = RecipeBook(manifest, saved_recipes(folder)), dict(wanted or {})
    for origin, saved in book.saved.items():
        latest.setdefault(origin, (wanted or {}).get(saved.moved_to or origin, saved.latest))
    keys = [
        book.changed_keys(row, latest[row["origin"]]) for row in rows if row["origin"] in latest
    ]
    return RecipeStatus(
        outdated=sum(map(bool, keys)),
        outdated_keys=sorted({key for own in keys for key in own}),
        recipes=[*recorded_recipes(manifest), *book.assumed_recipes(rows)],
        accepted=[Rejection(run=r["run"], reason=r["accepted"]) for r in rows if r["accepted"]],
    )
