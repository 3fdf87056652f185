"""Recipes as data: those of a configuration and of stored samples, and how two of them differ."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from simshard.codec.checksums import checksum, checksum_of_json
from simshard.config.sources import ReadOptions, SourceConfig
from simshard.model.manifest import Manifest, Recipe, Record
from simshard.model.paths import may_name_a_folder
from simshard.model.wording import counted

RECIPE_KEYS = (*ReadOptions.model_fields, "reader", "transforms")
# The others name fields, groups, patches and functions, and so are never paths.
_FILE_KEYS = ("files", "exclude", "series", "post_processing")


class RecipeUse(Recipe):
    """A recipe of a dataset, and how many of its samples it made."""

    id: str | None  # None if the samples do not record it, and it is taken from the saved settings
    num_samples: int

    def heading(self) -> str:
        """Return the recipe's name and its number of samples, in words."""
        name = f"Recipe {self.id}" if self.id else "Recipe assumed from the saved settings"
        return f"{name}, of {counted(self.num_samples, 'sample')}"

    def lines(self) -> list[str]:
        """Return a line for each setting that is not the default."""
        lines = [f"{key}: {shown(value)}" for key, value in flat_settings(self).items()]
        return lines or ["All that the built-in readers find, as it is."]


class SavedRecipes(Record):
    """What a dataset's folder remembers of the ingests from one folder of runs."""

    assumed: Recipe  # the first that is known, for the samples that record none
    latest: Recipe
    checks: str | None = None  # a checksum of the latest
    parent: tuple[int, str] | None = None  # of a dataset: its version then, and a checksum of it
    moved_to: str | None = None  # the origin under which its runs were last found


def recipe_settings(config: SourceConfig) -> dict[str, Any]:
    """Return the settings that decide a sample's content, without the folders of code.

    Defaults are left out, so that a key which a later release adds changes no recipe.
    """
    given = config.model_dump(
        mode="json", include=set(ReadOptions.model_fields), exclude_defaults=True
    )
    given["reader"] = config.reader and config.reader.function
    given["transforms"] = [each.as_data for each in config.transforms]
    return {key: value for key, value in given.items() if value}


def recipe_id(recipe: Recipe) -> str:
    """Return the name by which catalog rows refer to a recipe."""
    return checksum(json.dumps([recipe.settings, recipe.code], sort_keys=True).encode())[:12]


def published_recipe(recipe: Recipe) -> Recipe:
    """Return a recipe as a manifest may have it, with a stand-in for each pattern with a path.

    It keeps the id of the original, which stays in the dataset's saved settings.
    """
    return Recipe(settings=_with_patterns(recipe.settings, _stand_in), code=recipe.code)


def _stand_in(text: str) -> str:
    # The checksum tells two paths apart, so that an edit of one still counts as a change.
    return f"<path {checksum_of_json(text)[:8]}>" if may_name_a_folder(text) else text


def with_paths_of(recipe: Recipe, originals: Iterable[Recipe]) -> Recipe:
    """Return a published recipe with those of its paths put back that `originals` have."""
    texts: dict[str, str] = {}
    for original in originals:
        _with_patterns(original.settings, lambda text: texts.setdefault(_stand_in(text), text))
    settings = _with_patterns(recipe.settings, lambda text: texts.get(text, text))
    return Recipe(settings=settings, code=recipe.code)


def _with_patterns(settings: dict[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """Return the settings with `change` applied to each pattern that selects files."""
    return settings | {k: _with_texts(settings[k], change) for k in _FILE_KEYS if k in settings}


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Return JSON data with `change` applied to each text and key."""
    if isinstance(value, dict):
        return {change(key): _with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def flat_settings(recipe: Recipe) -> dict[str, Any]:
    """Return a recipe's values by keys such as `times.stride` and `code of my_module:add_cp`."""
    flat: dict[str, Any] = {}
    for key, value in recipe.settings.items():
        is_section = isinstance(value, dict)
        flat |= {f"{key}.{k}": v for k, v in value.items()} if is_section else {key: value}
    return flat | {f"code of {name}": xxh3 for name, xxh3 in recipe.code.items()}


def shown(value: Any) -> str:
    """Return a setting's value as it could be typed."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def differing_keys(old: Recipe, new: Recipe) -> list[str]:
    """Return the keys in which two recipes differ. Code counts only if both have its checksum."""
    common = old.code.keys() & new.code.keys()
    before, after = (
        flat_settings(Recipe(settings=each.settings, code={n: each.code[n] for n in common}))
        for each in map(published_recipe, (old, new))
    )
    return sorted(key for key in {*before, *after} if before.get(key) != after.get(key))


def recorded_recipes(manifest: Manifest) -> list[RecipeUse]:
    """Return the recipes that a version's samples record, from its manifest alone."""
    counts = sum((Counter(split.recipes) for split in manifest.splits.values()), Counter[str]())
    return [
        RecipeUse(**published_recipe(recipe).model_dump(), id=name, num_samples=counts[name])
        for name, recipe in manifest.recipes.items()
    ]


class RecipeBook:
    """Tells by which recipe the sample of a catalog row was made."""

    def __init__(self, manifest: Manifest | None, saved: Mapping[str, SavedRecipes]) -> None:
        self.saved = saved
        originals = [recipe for own in saved.values() for recipe in (own.assumed, own.latest)]
        recorded = manifest.recipes if manifest else {}
        self.recorded = {name: with_paths_of(own, originals) for name, own in recorded.items()}

    @property
    def all_recipes(self) -> list[Recipe]:
        """Every recipe that a sample of the dataset may have."""
        return [*self.recorded.values(), *(each.assumed for each in self.saved.values())]

    def records(self, row: Mapping[str, Any]) -> bool:
        """Return whether the row names one of the manifest's recipes."""
        return row["recipe"] in self.recorded

    def recipe_of(self, row: Mapping[str, Any]) -> Recipe | None:
        """Return the row's own recipe, or else that of its folder of runs, or else None."""
        if self.records(row):
            return self.recorded[row["recipe"]]
        return self.saved[row["origin"]].assumed if row["origin"] in self.saved else None

    def changed_keys(self, row: Mapping[str, Any], wanted: Recipe) -> list[str]:
        """Return the keys in which the row's recipe, if it is known, differs from `wanted`."""
        own = self.recipe_of(row)
        return [] if own is None or own == wanted else differing_keys(own, wanted)

    def assumed_recipes(self, rows: Iterable[Mapping[str, Any]]) -> list[RecipeUse]:
        """Return the recipes that stand in for those of the rows that record none."""
        origins = Counter(row["origin"] for row in rows if not self.records(row))
        return [
            RecipeUse(**self.saved[origin].assumed.model_dump(), id=None, num_samples=count)
            for origin, count in origins.items()
            if origin in self.saved
        ]
