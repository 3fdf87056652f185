"""Tells one run of an OpenFOAM solver from another in the same case."""

from contextlib import suppress
from pathlib import Path

from simshard.codec.checksums import checksum_of_json
from simshard.sources.formats.openfoam.case import CaseFolders, is_case
from simshard.sources.formats.openfoam.log import solver_log
from simshard.sources.formats.references import confined_to


def solver_run_id(path: Path) -> str | None:
    """Return a checksum that changes when the solver runs again, or None if `path` is no case.

    It comes from the solver's log, so copying, purging and post-processing leave it as it is.
    Without a log it comes from the fields of the last time.
    """
    with suppress(Exception), confined_to([], [path]):
        if not (path.is_dir() and is_case(path)):
            return None
        if log := solver_log(path):
            return checksum_of_json(log.signature)
        copies = [
            copy for copy in (CaseFolders(path, [path]), CaseFolders.decomposed(path)) if copy
        ]
        copy = max(copies, key=lambda copy: max(copy.times, default=0.0))
        files = filter(Path.is_file, copy.entries(copy.times[max(copy.times)]))
        return checksum_of_json([file.read_bytes().hex() for file in files])
    return None
