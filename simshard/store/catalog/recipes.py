"""Recipes as data: those of a configuration and of stored samples, and how two of them differ."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pydantic import computed_field

from simshard.codec.checksums import checksum, checksum_of_json
from simshard.config.sources import ReadOptions, SourceConfig
from simshard.model.declared_axes import axes_in
from simshard.model.manifest import Manifest, Recipe, Record
from simshard.model.paths import may_name_a_folder
from simshard.model.wording import counted

RECIPE_KEYS = (*ReadOptions.model_fields, "reader", "transforms")
# The others name fields, groups, patches and functions, and so are never paths.
_FILE_KEYS = ("files", "exclude", "series", "post_processing")
# Earlier releases stored a table's last row, whichever steps they kept. Their recipes lack this.
_TABLES_AT_STEPS = "tables_at_steps"


class RecipeUse(Recipe):
    """A recipe of a dataset, and how many of its samples it made."""

    id: str
    num_samples: int

    def heading(self) -> str:
        """Return the recipe's name and its number of samples, in words."""
        return f"Recipe {self.id}, of {counted(self.num_samples, 'sample')}"

    def lines(self) -> list[str]:
        """Return a line for each setting that is not the default."""
        lines = [f"{key}: {shown(value)}" for key, value in flat_settings(self).items()]
        return lines or ["All that the built-in readers find, as it is."]


class SavedRecipes(Record):
    """What a dataset's folder remembers of the ingests from one folder of runs."""

    latest: Recipe
    checks: str | None = None  # a checksum of the latest
    parent: tuple[int, str] | None = None  # of a dataset: its version then, and a checksum of it
    moved_to: str | None = None  # the origin under which its runs were last found

    @computed_field  # type: ignore[prop-decorator]
    @property
    def assumed(self) -> Recipe:
        """A key that is only written, since earlier releases call a file without it damaged."""
        return self.latest


def recipe_settings(config: SourceConfig) -> dict[str, Any]:
    """Return the settings that decide a sample's content, without the folders of code.

    Defaults are left out, so that a key which a later release adds changes no recipe.
    """
    given = config.model_dump(
        mode="json", include=set(ReadOptions.model_fields), exclude_defaults=True
    )
    # Of the schema, only the axes change how a run is read.
    given["schema"] = {name: {"axes": axes} for name, axes in axes_in(config.schema).items()}
    given["reader"] = config.reader and config.reader.function
    given["transforms"] = [transform.as_data for transform in config.transforms]
    settings = {key: value for key, value in given.items() if value}
    return settings | {_TABLES_AT_STEPS: True} if _lacks_tables_at_steps(settings) else settings


def _lacks_tables_at_steps(settings: dict[str, Any]) -> bool:
    """Return whether these are an earlier release's settings, whose tables differ from today's."""
    return "post_processing" in settings and _TABLES_AT_STEPS not in settings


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
    flat.pop(_TABLES_AT_STEPS, None)  # which is no setting of the user's
    return flat | {f"code of {name}": xxh3 for name, xxh3 in recipe.code.items()}


def shown(value: Any) -> str:
    """Return a setting's value as it could be typed."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def differing_keys(old: Recipe, new: Recipe) -> list[str]:
    """Return the keys in which two recipes differ. Code counts only if both have its checksum."""
    common = old.code.keys() & new.code.keys()
    before, after = (
        flat_settings(Recipe(settings=own.settings, code={n: own.code[n] for n in common}))
        for own in map(published_recipe, (old, new))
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
    """A version's recipes by id, and for each origin the one that its samples should have."""

    def __init__(
        self,
        manifest: Manifest | None,
        saved: Mapping[str, SavedRecipes],
        # Whether a row's run is known to keep its results under these patterns of `exclude`.
        selects_alike: Callable[[Mapping[str, Any], list[str]], bool] | None = None,
    ) -> None:
        self._selects_alike = selects_alike
        self._wanted = {origin: own.latest for origin, own in saved.items()}
        recorded = manifest.recipes if manifest else {}
        self.recorded = {n: with_paths_of(r, self._wanted.values()) for n, r in recorded.items()}
        self._keys: dict[tuple[str, str], list[str]] = {}  # by a recipe's id and an origin

    def compare_with(self, recipe: Recipe, origins: Iterable[str]) -> None:
        """Have the samples of these origins compared with `recipe`, and not their last ingest's."""
        self._wanted |= dict.fromkeys(origins, recipe)
        self._keys.clear()

    def outdated_keys(self, row: Mapping[str, Any], origin: str | None = None) -> list[str] | None:
        """Return the keys in which a catalog row's recipe is outdated, or None if it is unknown.

        It is compared with the recipe of its own origin, unless another is given.
        """
        name, origin = pair = row["recipe"], origin or row["origin"]
        if name not in self.recorded:
            return None
        wanted = self._wanted.get(origin, self.recorded[name])
        if pair not in self._keys:
            self._keys[pair] = differing_keys(self.recorded[name], wanted)
            if _lacks_tables_at_steps(self.recorded[name].settings):
                self._keys[pair] = sorted({*self._keys[pair], "post_processing"})
        keys, alike = self._keys[pair], self._selects_alike
        if "exclude" in keys and alike and alike(row, wanted.settings.get("exclude", [])):
            return [key for key in keys if key != "exclude"]
        return keys
