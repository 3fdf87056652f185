"""Decides whether a run has finished, from its markers and the times of its files."""

import os
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from simshard.codec.checksums import checksum_of_json
from simshard.config.operation import Finished
from simshard.config.settings import Config
from simshard.model.handoffs import Discovery, IngestCounts
from simshard.model.signals import MARKER_SUFFIX
from simshard.sources.entries import Run, stamp_of, written_at
from simshard.sources.kinds.parent import is_simshard_dataset
from simshard.sources.results.split_files import whole_file
from simshard.sources.runs import walk_runs
from simshard.stages.stored_runs import origin_of
from simshard.store.base import MANIFEST
from simshard.store.catalog.rows import RunFingerprint
from simshard.store.local import LocalStore
from simshard.store.state.file import StateFile
from simshard.store.state.small_files import MARKERS_SEEN

# A job's log is still written to for a moment after the script's last line.
_GRACE_SECONDS = 60


def marked_at(run: Run, runs: Path, rules: Finished) -> float | None:
    """Return the time of the run's newest marker, or None if it has none.

    The marker of a folder below `runs` stands for every run in that folder.
    """
    path = Path(run["path"])
    above = takewhile(runs.__ne__, path.parents) if runs in path.parents else ()
    marked = {path, path.with_name(run["name"]), whole_file(path), *above}
    markers = [own.with_name(own.name + MARKER_SUFFIX) for own in marked]
    times = []
    for marker in [*markers, *([path / rules.marker] if rules.marker else [])]:
        with suppress(OSError):
            times.append(written_at(marker.stat()))
    return max(times, default=None)


def why_waiting(
    run: Run, rules: Finished, stored: RunFingerprint | None, has_jobs: bool
) -> str | None:
    """Say why the run does not count as finished, or return None if it does.

    The marker under which its `stored` sample was taken says nothing of a later change, which is
    the simulation running again.
    """
    used = stored["marked"] if stored else None
    # A purge takes markers too, and then the one that was used still stands.
    if (marked := run["marked"] or used) is not None:
        grace = _GRACE_SECONDS if used is None or marked > used else 0
        if run["modified"] <= marked + grace:
            return None
    if not run["nbytes"] and has_jobs:
        return "it is still empty."
    if rules.quiet:
        quiet = time.time() - run["modified"]
        if quiet >= rules.quiet:
            return None
        return f"it has been quiet for {max(quiet, 0):.0f} s of {rules.quiet:g}."
    if not has_jobs:
        return None
    return "it was written to after its marker." if run["marked"] else "it has no marker."


def markers_in(config: Config) -> str:
    """Return a checksum of the runs' markers, which changes whenever a run is marked.

    A parent dataset's marker is its manifest, which each commit replaces.
    """
    if is_simshard_dataset(config.runs):
        return stamp_of(config.runs / MANIFEST).checksum
    folders, markers = [config.runs], []
    with suppress(OSError):
        if "/" in config.pattern:
            folders = [folder.path for folder in walk_runs(config, config.output)]
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in (entry for entry in entries if entry.name.endswith(MARKER_SUFFIX)):
                with suppress(OSError):
                    name = os.path.relpath(entry, config.runs)
                    markers.append((name, entry.stat().st_mtime_ns))
    return checksum_of_json(sorted(markers))


def markers_seen(config: Config) -> StateFile[str]:
    """Return the file with `markers_in` as of the last ingest that took every marked run."""
    return MARKERS_SEEN.named(origin_of(config)[:16])


def note_markers(config: Config, discovery: Discovery, counts: IngestCounts) -> None:
    """Record the markers as seen, unless a run changed while it was read and still waits."""
    if discovery.markers and counts.waiting == discovery.waiting:
        markers_seen(config).write(LocalStore(config.output), discovery.markers)
