"""Decides whether a run has finished, from its markers and the times of its files."""

import os
import time
from contextlib import suppress
from pathlib import Path

from simshard.codec.checksums import checksum_of_json
from simshard.config.operation import Finished
from simshard.config.settings import Config
from simshard.model.handoffs import Discovery, IngestCounts
from simshard.model.signals import MARKER_SUFFIX
from simshard.sources.entries import Run
from simshard.stages.stored_runs import origin_of
from simshard.store.catalog.rows import RunFingerprint
from simshard.store.local import LocalStore

# A job's log is still written to for a moment after the script's last line.
_GRACE_SECONDS = 60


def marked_at(run: Run, rules: Finished) -> float | None:
    """Return the time of the run's newest marker, or None if it has none."""
    path = Path(run["path"])
    markers = [path.parent / (name + MARKER_SUFFIX) for name in (path.name, run["id"])]
    times = []
    for marker in [*markers, *([path / rules.marker] if rules.marker else [])]:
        with suppress(OSError):
            times.append(marker.stat().st_mtime_ns / 1e9)
    return max(times, default=None)


def is_being_cleaned(run: Run, known: RunFingerprint) -> bool:
    """Return whether a stored run has only lost files since it was read.

    Scratch disks are purged file by file, and what is left may read as a shorter run.
    """
    several_files = (
        run["others"] or Path(run["path"]).is_dir() or run["modified"] == known["modified"]
    )
    has_shrunk = run["nbytes"] < known["nbytes"] and run["modified"] <= known["modified"]
    if run["split"] is not None or not (several_files and has_shrunk):
        return False
    marked = marked_at(run, Finished())
    return marked is None or marked <= max(known["marked"] or 0, known["modified"])


def why_waiting(run: Run, rules: Finished, marked: float | None, used: float | None) -> str | None:
    """Say why the run does not count as finished, or return None if it does.

    `used` is the time of the marker under which its stored sample was taken. That marker says
    nothing of a later change, which is the simulation running again.
    """
    if marked is not None:
        grace = _GRACE_SECONDS if used is None or marked > used else 0
        if run["modified"] <= marked + grace:
            return None
    if not run["nbytes"] and run["split"] is None:
        return "it is still empty."
    if rules.quiet:
        quiet = time.time() - run["modified"]
        if quiet >= rules.quiet:
            return None
        return f"it has been quiet for {max(quiet, 0):.0f} s of {rules.quiet:g}."
    if run["split"] is not None:
        return None  # a sample of a dataset, which no job writes
    return "it has no marker." if marked is None else "it was written to after its marker."


def markers_in(runs: Path) -> str:
    """Return a checksum of the folder's markers, which changes whenever a run is marked."""
    markers = []
    with suppress(OSError), os.scandir(runs) as entries:
        for entry in (each for each in entries if each.name.endswith(MARKER_SUFFIX)):
            with suppress(OSError):
                markers.append((entry.name, entry.stat().st_mtime_ns))
    return checksum_of_json(sorted(markers))


def markers_seen(config: Config) -> Path:
    """Return the file with `markers_in` as of the last ingest that took every marked run."""
    return LocalStore(config.output).private / f"markers-{origin_of(config)[:16]}"


def note_markers(config: Config, discovery: Discovery, counts: IngestCounts) -> None:
    """Record the markers as seen, unless a run changed while it was read and still waits."""
    if discovery.markers and counts.waiting == discovery.waiting:
        LocalStore(config.output).write(markers_seen(config), discovery.markers.encode())
