"""Compares the stored samples with the parent dataset that they are derived from."""

from collections.abc import Collection
from contextlib import suppress

from simshard.config.settings import Config
from simshard.model.errors import SampleError, SimshardError
from simshard.model.wording import listed
from simshard.sources.entries import Run
from simshard.sources.kinds.source import Source
from simshard.stages.splits import assign_split
from simshard.stages.stored_runs import StoredRuns, origin_of
from simshard.store.catalog.rows import LOST_ORIGIN
from simshard.store.local import LocalStore
from simshard.store.state.saved_settings import saved_recipes


def origins_of_parent(source: Source) -> list[str]:
    """Return the origins under which the source has been ingested, if it is a parent dataset.

    A moved parent is known by its history. Samples in common are not enough to remove others by.
    """
    saved = saved_recipes(LocalStore(source.config.output)).items()
    earlier = [origin for origin, own in saved if own.parent and source.has_version(own.parent)]
    return [origin_of(source.config), *earlier] if source.parent else []


def withdrawn_runs(
    source: Source, stored: StoredRuns, origins: Collection[str]
) -> tuple[list[str], list[str]]:
    """Return the runs to take out, and a warning that names those that are in doubt."""
    certain, parent = origins_of_parent(source), source.config.runs
    lacking = source.withdrawn(stored)
    withdrawn = [run for run in lacking if stored[run]["origin"] in certain]
    if withdrawn and not source.entries():
        raise SimshardError(
            f"{parent} has no sample to take, so all that came from it would be removed. Nothing "
            "was changed. Check where, pattern and exclude, or use `simshard remove`."
        )
    warnings = []
    doubtful = {LOST_ORIGIN, *origins}.difference(certain)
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
