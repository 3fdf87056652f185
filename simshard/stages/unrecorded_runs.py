"""Records the results' names and the links of stored runs that lack them, without reading the runs.

An earlier release recorded neither. Each such run is looked at once.
"""

import os
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from simshard.config.settings import Config
from simshard.model.errors import SimshardError
from simshard.sources.entries import Run, links_key, paths_of
from simshard.sources.formats.detect import promised_format
from simshard.sources.formats.hdf5 import record_links_of
from simshard.sources.formats.references import record_link, recording, within_runs
from simshard.sources.kinds.source import Source
from simshard.sources.links import Links, joined_stamp, key_of, located
from simshard.sources.read import blaming
from simshard.sources.results.gather import parts_of
from simshard.stages.result_names import name_stored_results, save_result_names
from simshard.stages.run_files import UNPROVEN, files_that_may_link, save_links
from simshard.stages.stored_runs import RunRecords
from simshard.store.local import LocalStore
from simshard.store.state.small_files import IDENTITIES


def record_stored_runs(source: Source, records: RunRecords, runs: list[Run]) -> bool:
    """Record these runs, and return whether one links to a file that may have changed.

    Their files are those that were read. The caller holds the dataset's lock.
    """
    if not (runs and source.has_jobs):
        return False
    name_stored_results(source, records, runs, for_later=True)
    save_result_names(source, records, [])
    entries, lists, may_have_changed = {}, {}, False
    for paths, group in groupby(runs, paths_of):
        of_file, state = list(group), ""
        first, home = of_file[0], paths[0].parent
        if not links_key(first["fingerprint"]) and (
            stamps := _links_of(source.config, first).stamps
        ):
            lists[key_of(stamps)] = sorted(stamps)
            state = joined_stamp(stamps, home).checksum
            # The run was read after it was written, and nobody can set a file's ctime back.
            if any(_changed_at(located(name, home)) > first["modified"] for name in stamps):
                state, may_have_changed = key_of(stamps), True  # No stamp equals this.
        for run in of_file:
            entries[run["id"]] = records.rows[run["id"]]["checksum"], UNPROVEN + state
    folder = LocalStore(source.config.output)
    save_links(folder, lists.values())
    IDENTITIES.write(folder, IDENTITIES.read(folder) | entries)
    return may_have_changed


def _links_of(config: Config, run: Run) -> Links:
    """Return the files that a run's results name, as far as that shows without their values."""
    paths = paths_of(run)
    links = Links(paths)
    for file in files_that_may_link(run):
        bounds, kind = within_runs(config, *paths), promised_format(file)
        with suppress(SimshardError, OSError), blaming(file), bounds, recording(links):
            for part in (file, *parts_of(file, kind)) if kind or file in paths else ():
                record_link(part)
                record_links_of(part)
    return links


def _changed_at(name: str) -> float:
    """Return when a file, or the symbolic link to it, last changed. It is 0 for a missing file."""
    with suppress(OSError):
        return max(Path(name).stat().st_ctime_ns, os.lstat(name).st_ctime_ns) / 1e9
    return 0
