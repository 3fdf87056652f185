"""Decides which runs can be deleted: the dataset provably holds them, and nothing needs them."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

from simshard.config.loader import load_config
from simshard.maintenance.deletable.candidates import Candidates
from simshard.maintenance.deletable.groups import (
    RunGroup,
    freed_bytes,
    is_safe_in_a_shell,
    location,
)
from simshard.maintenance.deletable.left_out import LeftOut, LeftOutFinder
from simshard.maintenance.status import Campaign, RunStatus
from simshard.model.errors import UsageError
from simshard.model.handoffs import Rejection
from simshard.model.reports import KnownDamage, Report
from simshard.model.urls import url_of
from simshard.model.wording import (
    command_line,
    counted,
    display_path,
    format_bytes,
    listed,
    printable,
    shortened,
)
from simshard.sources.kinds.dataset import is_dataset
from simshard.sources.mirror.index import mirrored
from simshard.stages.stored_runs import recipe_of
from simshard.store.base import MANIFEST

_MAX_REASONS = 20


class DeletableRuns(Report, KnownDamage):
    """The result of `simshard status --deletable`. Its lines are for standard error."""

    paths: list[str]
    runs: list[RunStatus]
    nbytes: int
    verified_shards: int
    withheld: list[Rejection]
    left_out: LeftOut
    not_listed: list[str]  # files that these runs share, or are links to
    warnings: list[str]
    errors: list[str]

    @property
    def ok(self) -> bool:
        """Whether the list is complete, since no damage or error has kept a run off it."""
        return not (self.damage or self.errors)

    def as_json(self) -> dict[str, Any]:
        """Return the report as JSON data. Pydantic refuses a path that is not UTF-8."""
        rest = json.loads(self.model_dump_json(exclude={"paths"}))
        return {"ok": self.ok, "paths": self.paths, **rest}

    def lines(self) -> list[str]:
        total, gain = counted(len(self.runs) + len(self.withheld), "run"), format_bytes(self.nbytes)
        lines = [f"{len(self.runs):,} of {total} can be deleted, which frees {gain}."]
        if self.verified_shards:
            lines[0] += f" Verified {counted(self.verified_shards, 'shard')}."
        by_reason = defaultdict(list)
        for entry in self.withheld:
            by_reason[entry.reason].append(entry.run)
        reasons = [f"{len(runs):,} {why}: {listed(runs, 5)}" for why, runs in by_reason.items()]
        sections = {
            "These runs must stay:": shortened(reasons, _MAX_REASONS, "more, which --json lists"),
            "These files are shared or lie elsewhere, and are not listed:": shortened(
                self.not_listed, 5, "more, which --json lists"
            ),
            "The dataset does not hold this, so deleting loses it:": self.left_out.lines(
                len(self.runs)
            ),
        }
        for heading, own in sections.items():
            lines += [heading, *(f"  {line}" for line in own)] if own else []
        lines += [*self.damage_lines(), *(f"warning: {line}" for line in self.warnings)]
        return [*lines, *(f"error: {error}" for error in self.errors)]


def find_deletable(target: Path, for_shell: bool = True) -> DeletableRuns:
    """Return the runs of a configuration or a dataset whose files can be deleted.

    It takes no writer's lock. With `for_shell`, a run stays if its path would not survive one.
    """
    campaign = Campaign(target)
    for url in filter(None, (url_of(config.runs) for config in campaign.configs)):
        raise UsageError(
            f"--deletable lists only local files, and the runs are at {url}. For the local runs of "
            "the same dataset, give their simshard.yaml."
        )
    _check_is_todays(campaign)
    with ExitStack() as mirrors:  # for a table at a URL
        campaign.configs = [mirrors.enter_context(mirrored(own)) for own in campaign.configs]
        return _deletable_in(campaign, for_shell)


def _deletable_in(campaign: Campaign, for_shell: bool) -> DeletableRuns:
    folder, first = campaign.folder, Candidates(campaign)
    first.withhold_by(partial(_why_unsafe, for_shell, cache(_is_in_dataset)))
    errors = first.withhold_unpublished()
    first.withhold_needed()
    verified = first.verify()
    left_out = LeftOutFinder(first.rows())
    first.withhold_by(left_out.look_into)

    # Hours may have passed, so the runs and the dataset are looked at again.
    last, earlier = Candidates(campaign), {group.key: group for group in first.groups}
    for group in last.going:
        before = earlier.get(group.key)
        if before in first.reasons:
            last.reasons[group] = first.reasons[before]
        elif not (before and last.shards_of([group]) <= verified):
            last.reasons[group] = "changed while this command ran"
    last.withhold_needed()
    groups = [earlier[group.key] for group in last.going]
    runs = (run["id"] for group in groups for run in group.runs)
    return DeletableRuns(
        damage=last.damage.damage or first.damage.damage,
        repair_with=campaign.config_file or last.damage.repair_with or folder.root,
        paths=list(dict.fromkeys(str(path) for group in groups for path in group.own_paths)),
        runs=[RunStatus(run=run, state="stored", reason="") for run in runs],
        nbytes=freed_bytes(groups),
        verified_shards=len(verified),
        withheld=last.withheld(),
        left_out=left_out.of(groups),
        not_listed=sorted({printable(str(path)) for path in _not_listed(groups)}),
        warnings=last.warnings,
        errors=errors,
    )


def _why_unsafe(
    for_shell: bool, is_in_dataset: Callable[[Path], bool], group: RunGroup
) -> str | None:
    """Say why a group's paths must not be listed, whatever the dataset holds."""
    if is_in_dataset(group.config.runs) or is_in_dataset(location(group.path).parent):
        return "part of a dataset"
    if for_shell and not all(map(is_safe_in_a_shell, group.own_paths)):
        return "with a path that a shell could mistake (--json lists it)"
    for path in group.files:
        if path.name == "simshard.yaml" or (path.name == MANIFEST and is_dataset(path.parent)):
            return f"holding {display_path(path)}"
    return None


def _is_in_dataset(folder: Path) -> bool:
    return any(map(is_dataset, (folder, *folder.parents)))


def _check_is_todays(campaign: Campaign) -> None:
    """Raise if saved settings are used, though their file has another recipe or destination."""
    for saved in () if campaign.config_file else campaign.configs:
        if not (saved.file and saved.file.is_file()):
            continue
        config = load_config(saved.file)
        if (config.output, config.runs) == (saved.output, saved.runs) and (
            recipe_of(config) != recipe_of(saved)
            or config.destination not in (None, saved.destination)
        ):
            raise UsageError(
                f"{saved.file} has other settings than the last ingest. Give that file:\n"
                f"{command_line('status', '--deletable', saved.file)}"
            )


def _not_listed(groups: list[RunGroup]) -> Iterator[Path | str]:
    """Yield the files that stay behind: those that the runs share, and the targets of links."""
    going = {location(path) for group in groups for path in group.own_paths}
    for group in groups:
        links = (path for path in group.own_paths if path.is_symlink())
        for path in (*map(location, group.entries[0].others), *map(Path.resolve, links)):
            if not going.intersection((path, *path.parents)):
                yield display_path(path)
