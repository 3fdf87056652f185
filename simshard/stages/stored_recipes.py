"""Reads runs by the recipe that made their stored samples, and not by today's."""

from contextlib import ExitStack, suppress
from pathlib import Path

from simshard.codec.blocks import Spool
from simshard.config.loader import validated
from simshard.config.settings import Checks, Config
from simshard.config.sources import SourceConfig
from simshard.model.manifest import Recipe
from simshard.sources.kinds.choose import open_source
from simshard.sources.mirror.fetcher import RunFetcher
from simshard.stages.part_table import RunResult
from simshard.stages.samples.builder import SampleBuilder
from simshard.stages.stored_runs import recipe_of
from simshard.store.catalog.recipes import RECIPE_KEYS, RecipeBook, differing_keys
from simshard.store.local import LocalStore
from simshard.store.state.saved_settings import saved_recipes
from simshard.writing.parts import PartWriter


def with_recipe(config: Config, recipe: Recipe, is_trusted: bool) -> tuple[Config, list[str]]:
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


class StoredRecipeReader(ExitStack):
    """Reads a run a second time, if its recipe has changed, and its files or its row too.

    Compared with the stored sample, that reading shows what the recipe does not explain.
    """

    def __init__(self, config: Config, part: PartWriter, scratch: Path) -> None:
        super().__init__()
        self._config, self._part, self._scratch = config, part, scratch
        self._builders: dict[str, SampleBuilder | None] = {}

    def read(self, result: RunResult) -> None:
        """Add that reading to the part and to the result, if there can be one."""
        name, built = result.run["stored_recipe"], None
        # The old recipe may not fit the files any more. Then nothing explains a loss.
        with suppress(Exception, SystemExit):
            if name not in self._builders:
                self._builders[name] = self._builder(name)
        if not (builder := self._builders.get(name)):
            return
        with (
            RunFetcher(builder.config) as fetcher,
            fetcher.on_disk(result.run) as run,
            Spool(self._scratch) as spool,
        ):
            with suppress(Exception, SystemExit):
                built = builder.build(RunResult(run), spool)
            if built:
                result.by_stored_recipe = self._part.add(*built)

    def _builder(self, name: str) -> SampleBuilder | None:
        """Return a builder with that recipe, unless it needs code that is gone or was edited."""
        folder = LocalStore(self._config.output)
        recipe = RecipeBook(folder.committed(), saved_recipes(folder)).recorded[name]
        config, lacking = with_recipe(self._config, recipe, is_trusted=True)
        if lacking or differing_keys(recipe, recipe_of(config)):
            return None
        return SampleBuilder(self.enter_context(open_source(config)), name)
