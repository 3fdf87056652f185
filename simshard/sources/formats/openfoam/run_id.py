"""Tells one run of an OpenFOAM solver from another in the same case."""

from contextlib import suppress
from pathlib import Path

from simshard.codec.checksums import checksum_of_json, checksum_of_next
from simshard.sources.formats.openfoam.case import copies_of, is_case
from simshard.sources.formats.openfoam.file import file_at
from simshard.sources.formats.openfoam.log import solver_logs
from simshard.sources.formats.references import confined_to


def solver_run_id(path: Path) -> str | None:
    """Return a checksum that changes when the solver runs again, or None if `path` is no case.

    It comes from the solver's log, so copying, purging and post-processing leave it as it is.
    Without a log it comes from the fields of the last time.
    """
    with suppress(Exception), confined_to([], [path]):
        if path.is_dir() and is_case(path):
            # A solver that starts at its end time does nothing.
            runs = [run for run in solver_logs(path) if run.times or run.has_other_steps]
            return checksum_of_json(runs[0].signature if runs else _last_fields(path))
    return None


def _last_fields(case: Path) -> list[str]:
    """Return the checksums of the last time's fields, but for those that post-processing added."""
    # Of equal times, the processors' are there before and after reconstructPar.
    copy = max(reversed(copies_of(case)), key=lambda copy: max(copy.times, default=-1.0))
    first, last = min(copy.times), max(copy.times)
    checksums = []
    for name in sorted(copy.results(first) & copy.results(last) or copy.results(last)):
        if path := file_at(copy.shared(f"{copy.times[last]}/{name}")):
            with path.open("rb") as file:
                checksums.append(checksum_of_next(file, path.stat().st_size))
    return checksums
