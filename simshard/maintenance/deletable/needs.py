"""Finds the runs whose files something else needs, so that they must stay."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import h5py

from simshard.config.settings import Config
from simshard.maintenance.deletable.groups import RunGroup, files_below, location
from simshard.maintenance.status import Campaign, saved_configs
from simshard.model.errors import SimshardError
from simshard.model.wording import display_path, printable
from simshard.sources.code_files import files_beside
from simshard.sources.formats.detect import promised_format
from simshard.sources.formats.hdf5 import open_hdf5
from simshard.sources.formats.references import recording, within_runs
from simshard.sources.links import Links, located
from simshard.sources.read import blaming
from simshard.sources.results.gather import parts_of

# As in Linux, which takes more links on one path for a loop.
_MAX_LINKS = 40
_INCLUDE = re.compile(rb'#\s*s?include(?:IfPresent)?\s+"([^"\0]+)"')
_SETUP_FOLDERS = {"0", "0.orig", "constant", "system"}
_MAX_DICTIONARY_BYTES = 1 << 20


def needed_groups(
    campaign: Campaign, groups: Collection[RunGroup], going: Collection[RunGroup]
) -> dict[RunGroup, str]:
    """Return those of `going` that must stay after all, each with the reason."""
    at, below = defaultdict(list), defaultdict(list)
    for group in going:
        for place in map(location, group.own_paths):
            at[place].append(group)
            for folder in place.parents:
                below[folder].append(group)
    staying, needed = [group for group in groups if group not in going], dict[RunGroup, str]()

    def keep(path: Path, reason: str, with_content: bool = True) -> None:
        *way, target = _route(path)
        found = [group for place in (*way, target) for group in at.pop(place, ())]
        for group in [*found, *(below.pop(target, ()) if with_content else ())]:
            if group not in needed:
                needed[group] = printable(reason)
                staying.append(group)

    def keep_what_stays_whole() -> None:
        while staying and at:
            group = staying.pop()
            for path in _paths_needed_by(group):
                keep(path, f"needed by {group.entries[0].id}")

    configs = [*campaign.configs, *saved_configs(campaign.folder)]
    for path in (own for config in configs for own in _named_paths(config)):
        keep(path, f"holding {display_path(path)}, which simshard needs", with_content=False)
    for link in _links_between_runs(configs, groups) if at else ():
        keep(link, f"needed by {display_path(link)}", with_content=False)
    keep_what_stays_whole()
    for path, users in _left_behind(groups, going).items():
        if all(group in going and group not in needed for group in users):
            reason = f"without which pattern would take {display_path(path)} for a run"
            keep(min(users, key=_size).path, reason, with_content=False)
            keep_what_stays_whole()
    return needed


def _left_behind(
    groups: Collection[RunGroup], going: Collection[RunGroup]
) -> dict[Path, list[RunGroup]]:
    """Return what is not deleted and would then count as a run, with the groups that cover it."""
    deleted, users = {path for group in going for path in group.own_paths}, defaultdict(list)
    for group in groups:
        for path in sorted(group.covered - deleted):
            users[path].append(group)
    return users


def _size(group: RunGroup) -> int:
    return sum(run["nbytes"] for run in group.runs)


def _route(path: Path) -> list[Path]:
    """Return every folder and link that the system passes to open a path, and then its target."""
    here, passed, links = Path("/"), [], 0
    names = list(reversed(path.absolute().parts))
    while names and links <= _MAX_LINKS:
        name = names.pop()
        passed.append(step := here.parent if name == ".." else here / name)
        if os.path.islink(step):  # noqa: PTH114 (it never raises)
            names += reversed(step.readlink().parts)
            links += 1
        else:
            here = step
    return [*passed, here]


def _named_paths(config: Config) -> Iterator[Path]:
    """Yield a configuration's own file, and the folders, tables and modules that it names."""
    parameters = config.parameters
    yield from (config.output, config.runs, *config.shared_folders)
    yield from filter(None, [config.file, config.splits_file])
    yield from parameters.files if parameters else ()
    pandera = parameters.pandera if parameters else None
    for function in filter(None, [*config.user_functions, pandera]):
        yield from files_beside(function)


def _links_between_runs(configs: list[Config], groups: Collection[RunGroup]) -> Iterator[Path]:
    """Yield the links in the dataset, and in what lies among the runs and is none.

    A link to a whole run that stands beside the runs, such as `latest`, is only another name.
    """
    runs = {str(path) for group in groups for path in group.own_paths}
    beside = {group.path.parent for group in groups}
    real_runs = cache(lambda: {os.path.realpath(group.path) for group in groups})
    for folder in {configs[0].output, *(config.runs for config in configs)}:
        for link in (Path(file) for file in files_below(folder, runs, False) if file.is_symlink()):
            if link.parent not in beside or os.path.realpath(link) not in real_runs():
                yield link


def _paths_needed_by(group: RunGroup) -> Iterator[Path]:
    """Yield a run's paths, the links in them, and all that their files name, at any remove."""
    survey, first = group.survey, group.entries[0]
    waiting, seen = [*first.paths, *group.own_paths, *_parameter_files(group)], set()
    # The samples of one file mostly have the same links.
    for run in {run["fingerprint"]: run for run in group.runs}.values():
        waiting += survey.files.needed_by(run)
    # Only then is it on record which files the run names.
    record = survey.records[first.id]
    is_known = group.runs and record.has_same_files(group.runs[0]["fingerprint"])
    is_known = is_known and first.id not in survey.files.doubts
    while waiting:
        yield (path := waiting.pop())
        if (real := os.path.realpath(path)) in seen:
            continue
        seen.add(real)
        if not os.path.isdir(real):  # noqa: PTH112 (it never raises)
            waiting += () if is_known else _named_in(path, group)
            continue
        for file in files_below(path, strict=False):
            if file.is_symlink():
                waiting.append(Path(file))
            elif not is_known:
                waiting += _named_in(Path(file), group)


def _parameter_files(group: RunGroup) -> Iterator[Path]:
    """Yield the files from which a run takes parameters, since they may lie in another."""
    if parameters := group.config.parameters:
        dictionaries = (entry.partition(":")[0] for entry in parameters.openfoam.values())
        for name in (*parameters.run_files, *dictionaries):
            pattern = name.replace("[", "[[]").replace("{run}", glob.escape(group.entries[0].name))
            for folder in (group.path, group.path.parent, group.config.runs):
                yield from (folder / own for own in glob.glob(pattern, root_dir=folder))  # noqa: PTH207 (..)


def _named_in(file: Path, group: RunGroup) -> list[Path]:
    """Return the files that a file names, as far as that shows without reading its values."""
    named, links, kind = list[Path](), Links([file]), promised_format(file)
    bounds = within_runs(group.config, group.path)
    with suppress(SimshardError, OSError), blaming(file), bounds, recording(links):
        named += parts_of(file, kind) if kind else ()
        if (kind or file == group.path) and file.is_file() and h5py.is_hdf5(file):
            with open_hdf5(file):
                pass  # Opening it records its links.
        elif _SETUP_FOLDERS.intersection(file.parts[-4:-1]):
            named += _included_files(file, group.path)
    return [*named, *(Path(located(name, file.parent)) for name in links.stamps)]


def _included_files(file: Path, case: Path) -> Iterator[Path]:
    """Yield what an OpenFOAM file includes, in any branch. A job that is queued needs it too."""
    if file.is_file() and file.stat().st_size <= _MAX_DICTIONARY_BYTES:
        for name in map(os.fsdecode, _INCLUDE.findall(file.read_bytes())):
            in_case = re.sub(r"^(?:<case>|\$\{?FOAM_CASE\}?|<(system|constant)>)", r"./\1", name)
            yield (file.parent if in_case == name else case) / in_case
