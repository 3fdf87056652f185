"""Applies `checks.converged` to a run, before it is read."""

from pathlib import Path

from simshard.model.errors import SampleError
from simshard.sources.formats.openfoam.case import is_case
from simshard.sources.formats.openfoam.convergence import why_not_converged
from simshard.sources.formats.references import confined_to
from simshard.sources.read import blaming


def check_converged(path: Path) -> list[str]:
    """Raise `SampleError` for an OpenFOAM case that is not finished. Other runs get a note."""
    case = path if path.is_dir() else path.parent
    if not is_case(case):
        return ["checks.converged is not applied, since it is no OpenFOAM case."]
    with blaming(case), confined_to([], [case]):
        why = why_not_converged(case)
    if why:
        raise SampleError(f"{why}. Finish the run and ingest again, or turn off checks.converged")
    return []
