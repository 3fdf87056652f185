"""Lists, by pattern, which files in the folder of runs are read and which are not."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from simshard.config.settings import Config
from simshard.model.errors import SimshardError
from simshard.model.ordering import natural
from simshard.model.paths import is_excluded
from simshard.sources.entries import Entry
from simshard.sources.formats.openfoam.case import is_case
from simshard.sources.formats.references import within_runs
from simshard.sources.formats.tecplot.files import grids_of_runs
from simshard.sources.kinds.dataset import is_dataset
from simshard.sources.kinds.folder import FolderSource
from simshard.sources.kinds.shards import holds_shards
from simshard.sources.results.inventory import (
    Inventory,
    file_pattern,
    file_patterns,
    inventory_of,
    is_notable,
)
from simshard.sources.results.jobs import working_files
from simshard.sources.runs import walk_runs


def campaign_files(config: Config, entries: Sequence[Entry]) -> Inventory:
    """Return the files in and between the runs. One run stands for all with the same names.

    What a user's reader or a dataset's backend opens is not known, so nothing is listed for them.
    """
    if not _has_built_in_readers(config):
        return Inventory([], [], [])
    found, seen = [files_between_runs(config, entries)], set()
    for entry in {entry.path: entry for entry in entries}.values():
        patterns = file_patterns(entry.paths, entry.name)
        if patterns not in seen:
            # Such a run goes to quarantine, with a reason of its own.
            with suppress(SimshardError, OSError), within_runs(config, *entry.paths):
                results = FolderSource(config).results(entry.paths, entry.name)
                found.append(
                    inventory_of(entry.paths, entry.name, results, config, config.parameters)
                )
                seen.add(patterns)
    columns = zip(*found, strict=True)
    return Inventory(*(sorted(set().union(*column), key=natural) for column in columns))


def files_between_runs(config: Config, entries: Sequence[Entry]) -> Inventory:
    """Return what lies in the folder of runs, and belongs to no run."""
    if not _has_built_in_readers(config):
        return Inventory([], [], [])
    folders = list(walk_runs(config, config.output))
    used = {folder.path for folder in folders}
    used |= {above for entry in entries for path in entry.others for above in path.parents}
    used |= {path for entry in entries for path in entry.paths}
    read, unread, notable = set(), set(), set()
    for folder in folders:
        inside, known = set(folder.inside), {*folder.chosen, *working_files(folder.entries)}
        grids = set(grids_of_runs(folder.entries))
        for path in (path for path in folder.entries if path not in used):
            name = path.relative_to(config.runs)
            pattern = file_pattern(name.as_posix(), "") + ("/" if path.is_dir() else "")
            if path not in grids and (path in inside or is_excluded(name, config.exclude)):
                unread.add(pattern)
            elif path.is_file():  # one that the configuration names, or that runs share
                read.add(pattern)
            if path in inside and path not in known and _looks_notable(path):
                notable.add(pattern)
    return Inventory(sorted(read), sorted(unread), sorted(notable))


def _has_built_in_readers(config: Config) -> bool:
    return not (config.reader or is_dataset(config.runs) or holds_shards(config))


def _looks_notable(path: Path) -> bool:
    names = [path, *path.glob("[!.]*")]
    return any(is_notable(Path(entry.name), entry.parent) for entry in names) or (
        path.is_dir() and is_case(path)
    )
