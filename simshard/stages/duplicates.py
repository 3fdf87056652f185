"""Finds the new samples that equal another or have its key, and says what to do about each."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from simshard.checks.samples import check_duplicates
from simshard.config.settings import Config
from simshard.stages.part_table import RunResult
from simshard.stages.stored_runs import StoredRuns
from simshard.store.catalog.rows import Row, is_keyed, own_key_of


def find_duplicates(
    config: Config, candidates: Mapping[str, RunResult], stored: StoredRuns
) -> dict[str, str]:
    """Return the reason for each candidate that has the content of another sample."""
    if config.checks.allow_duplicates:
        return {}
    duplicates: dict[str, str] = {}
    while True:
        remaining = {run: result for run, result in candidates.items() if run not in duplicates}
        # Stored runs go first, so that a new copy never pushes out its original.
        ordered = sorted(remaining, key=lambda run: run not in stored)
        staying = [row for run, row in stored.items() if run not in remaining]
        found = check_duplicates(staying, [remaining[run].row for run in ordered])
        duplicates |= found
        # A refused replacement leaves its old sample, which may have a copy among the others.
        if not found.keys() & stored.keys():
            return duplicates | _stored_as_links(config, duplicates, candidates, stored)


def _stored_as_links(
    config: Config, runs: Collection[str], candidates: Mapping[str, RunResult], stored: StoredRuns
) -> dict[str, str]:
    """Return a reason for each duplicate whose original is only a link, such as `latest`."""
    originals = {row["content"]: run for run, row in stored.items()} if runs else {}
    return {
        run: f"it is stored under the name of the link {link}. Keep its files, and take that "
        f"sample out with `simshard remove`."
        for run in runs
        if (link := originals.get(candidates[run].row["content"]))
        and _is_link_beside(config.runs / link, Path(candidates[run].run["path"]))
    }


def _is_link_beside(link: Path, run: Path) -> bool:
    """Return whether `link`, with or without the run's suffix, is a link and the run is not."""
    names = (link, link.with_name(link.name + run.suffix))
    return any(name.is_symlink() for name in names) and not run.is_symlink()


def find_repeated_keys(rows: Sequence[Row], stored: StoredRuns) -> dict[str, str]:
    """Return the reason for each keyed sample whose key another run has in the same split."""
    if not (keyed := list(filter(is_keyed, rows))):
        return {}
    owners = {(row["split"], own_key_of(row)): run for run, row in stored.items()}
    reasons = {}
    for row in keyed:
        key = own_key_of(row)
        if (owner := owners.setdefault((row["split"], key), row["run"])) != row["run"]:
            reasons[row["run"]] = (
                f'its key "{key}" is also that of {owner} in {row["split"]}. '
                "Give each sample its own key."
            )
    return reasons
