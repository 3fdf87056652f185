"""Compares the stored samples with today's recipe and checks, and with a parent dataset."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from simshard.config.settings import Config
from simshard.model.errors import SampleError, SimshardError
from simshard.model.manifest import Manifest
from simshard.model.wording import listed
from simshard.sources.entries import Run
from simshard.sources.kinds.source import Source
from simshard.stages.splits import assign_split
from simshard.stages.stored_runs import StoredRuns, checks_checksum, origin_of, recipe_of
from simshard.store.catalog.recipes import RecipeBook
from simshard.store.local import LocalStore
from simshard.store.state.saved_settings import saved_recipes


class Comparison(NamedTuple):
    """What is to become of stored samples, whatever their runs' files do."""

    outdated: dict[str, list[str]]  # by run of this source, the keys in which its recipe differs
    assumed: set[str]  # the other runs of this source, if they record no recipe
    # The runs of any source that today's recipe did not make, or not for certain.
    made_otherwise: set[str]
    withdrawn: list[str]  # those that the parent dataset no longer gives
    warnings: list[str]


def origins_of_parent(source: Source) -> list[str]:
    """Return the origins under which the source has been ingested, if it is a parent dataset.

    A moved parent is known by its history. Samples in common are not enough to remove others by.
    """
    saved = saved_recipes(LocalStore(source.config.output)).items()
    earlier = [origin for origin, each in saved if each.parent and source.has_been(each.parent)]
    return [origin_of(source.config), *earlier] if source.parent else []


def compare(
    source: Source, manifest: Manifest | None, stored: StoredRuns, origins: Collection[str]
) -> Comparison:
    """Find the stored runs that are withdrawn or outdated. `origins` are those of this source."""
    config, recipe = source.config, recipe_of(source.config)
    book = RecipeBook(manifest, saved_recipes(LocalStore(config.output)))
    withdrawn, warnings = _withdrawn(source, stored, origins)
    keys = {run: book.changed_keys(row, recipe) for run, row in stored.items()}
    own = {run for run, row in stored.items() if row["origin"] in origins}.difference(withdrawn)
    earlier = {book.saved[origin].checks for origin in origins if origin in book.saved}
    if own and earlier - {None, checks_checksum(config)}:
        warnings.append(
            "The checks have changed, and an ingest applies them only to the runs that it reads. "
            "To apply them to the stored samples: simshard check"
        )
    return Comparison(
        outdated={run: keys[run] for run in own if keys[run]},
        assumed={run for run in own if not keys[run] and not book.records(stored[run])},
        made_otherwise={run for run, row in stored.items() if keys[run] or row["origin"] == ""},
        withdrawn=withdrawn,
        warnings=warnings,
    )


def _withdrawn(
    source: Source, stored: StoredRuns, origins: Collection[str]
) -> tuple[list[str], list[str]]:
    """Return the runs to take out, and warnings that name them and those that are in doubt."""
    certain, parent = origins_of_parent(source), source.config.runs
    lacking = source.withdrawn(stored)
    withdrawn = [run for run in lacking if stored[run]["origin"] in certain]
    if withdrawn and not source.entries():
        raise SimshardError(
            f"{parent} has no sample to take, so all that came from it would be removed. Nothing "
            "was changed. Check where, pattern and exclude, or use `simshard remove`."
        )
    warnings = []
    if withdrawn:
        warnings.append(
            f"Taken out, since {parent.name} no longer gives them: {listed(withdrawn, 20)}."
        )
    # A repair that lost a catalog leaves the origin empty.
    doubtful = {"", *origins}.difference(certain)
    if staying := [run for run in lacking if stored[run]["origin"] in doubtful]:
        warnings.append(
            f"{parent.name} does not give {listed(staying)}. They stay, since they may have come "
            "from elsewhere. `simshard remove` takes them out."
        )
    return withdrawn, warnings


def splits_by_rule(config: Config, runs: list[Run]) -> dict[str, str]:
    """Return, by run, the split that the rule would give it if it were new."""
    splits = {}
    for run in (run for run in runs if not run["problem"]):
        with suppress(SampleError):
            splits[run["id"]] = assign_split(run, config.splits, None, set())
    return splits
