"""Knows how structural solvers name the files of a job."""

import re
from contextlib import suppress
from pathlib import Path

from simshard.sources.formats.structural.dyna_family import D3PLOT_MARK
from simshard.sources.mirror.folders import readable_start

# What ccx writes to show how an increment failed to converge. It is no result, and has no end.
ITERATIONS = "ResultsForLastIterations.frd"
BESIDE_CALCULIX = (
    "JOB.dat *.inp *.msh *.geo *.fbd *.nam *.sta *.cvg *.12d *.cel *.eig *.rin *.rout *.out *.log "
    + ITERATIONS
)
BESIDE_ANSYS = (
    "JOB.dat ds.dat *.inp *.mac *.cdb *.db *.dbb *.rdb *.esav *.osav *.emat *.full *.mode *.mlv "
    "*.mntr *.ldhi *.r[0-9][0-9][0-9] *.out *.err *.log *.stat *.page *.lock *.dsp *.bcs *.pcs "
    "*.gst *.cnd readme.rst"
)
BESIDE_DYNA = (
    "*.k *.key *.dyn *d3hsp *messag *mes[0-9]* *binout* *d3dump* *d3full* *runrsf* *glstat "
    "*matsum *nodout *elout *rcforc *status.out *.log *load_profile.* *cont_profile.*"
)
D3PLOT = re.compile(r"((?:.*\.)?d3plot)(0[1-9]|[1-9][0-9]+)?")
_ANSYS_START = b"d\0\0\0"  # the length of its first record
RST_MARK = re.escape(_ANSYS_START) + rb"\0{3}[\0\x80]\x0c\0{3}"


def is_other_rst(path: Path) -> bool:
    """Return whether a `.rst` is something else than Ansys's, such as text or an Amber restart.

    One that is empty, or starts with zeros, is a result that was never written.
    """
    start = _start(path, len(_ANSYS_START))
    return any(start) and not _ANSYS_START.startswith(start)


def first_d3plot(path: Path) -> Path:
    """Return the first file of the family that a file such as `d3plot07` is of, or else `path`.

    A family of another name, such as `crash.ptf`, is known by the mark of its first file.
    """
    if found := D3PLOT.fullmatch(path.name):
        return path.with_name(found[1])
    for digits in (2, 3, 4):
        if path.name[:-digits].strip(".") and path.name[-digits:].isdigit() and path.is_file():
            first = path.with_name(path.name[:-digits])
            if re.match(D3PLOT_MARK, _start(first, 256), re.S):
                return first
    return path


def _start(path: Path, size: int) -> bytes:
    with suppress(OSError):
        if path.is_file():
            with readable_start(path).open("rb") as file:
                return file.read(size)
    return b""
