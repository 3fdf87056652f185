"""Detects a file's format by its content. A suffix that promises another is an error."""

import re
from collections.abc import Callable, Collection
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import h5py

from simshard.model.errors import SampleError
from simshard.sources.formats.adapters.ensight import read_ensight
from simshard.sources.formats.adapters.ensight_case import named_files
from simshard.sources.formats.adapters.fluent import CASE, DATA, data_files, read_fluent
from simshard.sources.formats.adapters.vtkhdf import read_vtkhdf
from simshard.sources.formats.cgns.file import ADF_MARK, linked_files
from simshard.sources.formats.cgns.reader import read_cgns
from simshard.sources.formats.exodus.reader import read_exodus
from simshard.sources.formats.hdf5 import open_hdf5, read_hdf5
from simshard.sources.formats.labelled import read_labelled
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.formats.matlab import VERSION_4_MARK, read_matlab
from simshard.sources.formats.numpy_files import read_npy, read_npz
from simshard.sources.formats.plugins import installed_readers, read_with_plugin
from simshard.sources.formats.references import check_inside
from simshard.sources.formats.stl import read_stl
from simshard.sources.formats.structural.ansys import family as ansys_family
from simshard.sources.formats.structural.ansys import read_ansys
from simshard.sources.formats.structural.calculix import FRD_MARK, read_calculix
from simshard.sources.formats.structural.dyna import read_dyna
from simshard.sources.formats.structural.dyna_family import D3PLOT_MARK, DATABASE_MARK
from simshard.sources.formats.structural.dyna_family import family as d3plot_family
from simshard.sources.formats.structural.job_files import (
    BESIDE_ANSYS,
    BESIDE_CALCULIX,
    BESIDE_DYNA,
    D3PLOT,
    ITERATIONS,
    RST_MARK,
    first_d3plot,
    is_other_rst,
)
from simshard.sources.formats.tecplot.files import grid_files, is_tecplot
from simshard.sources.formats.tecplot.reader import read_tecplot
from simshard.sources.formats.vtk.reader import VTK_MARK, listed_files, read_vtk
from simshard.sources.formats.xdmf.document import heavy_files
from simshard.sources.formats.xdmf.reader import read_xdmf
from simshard.sources.formats.zarr_store import is_zarr
from simshard.sources.mirror.folders import is_placeholder, start_of


class Format(NamedTuple):
    """A file format, with its suffixes and its reader."""

    name: str
    suffixes: str
    read: Callable[[Path, list[str]], LazySample]
    # The other files that one in this format is made of.
    parts: Callable[[Path], list[Path]] = lambda _: []
    # The name in the setting `formats` of an optional format. Such a file often lies beside a
    # run's results, as an input or a second export.
    key: str | None = None
    # Whether its parts belong to it alone, and so are no runs of their own.
    owns_parts: bool = False
    # If each result is a whole job of a solver, patterns for the other files that the job leaves.
    # `JOB` stands for the result's name without its suffix.
    beside: str = ""

    @property
    def is_job(self) -> bool:
        """Whether a result has all of a job's steps, so that numbered ones are no series."""
        return bool(self.beside)


CGNS = Format("CGNS", ".cgns .adf", read_cgns, linked_files)
VTK = Format(
    "VTK",
    ".vtk .vtu .vtp .vti .vtr .vts .vtm .vtmb .pvtu .pvtp .pvti .pvtr .pvts .pvd .series",
    read_vtk,
    listed_files,
    owns_parts=True,
)
EXODUS = Format("Exodus II", ".e .exo .ex2 .exii .exoii", read_exodus)
XDMF = Format(
    "XDMF", ".xdmf .xmf .xdmf2 .xdmf3 .xmf2 .xmf3", read_xdmf, heavy_files, owns_parts=True
)
HDF5 = Format("HDF5", ".h5 .hdf5", read_hdf5)
NPZ = Format("NumPy .npz", ".npz", read_npz)
NPY = Format("NumPy .npy", ".npy", lambda path, _: read_npy({"array": path}))
STL = Format("STL", ".stl", read_stl, key="stl")
NETCDF = Format("netCDF", ".nc .nc4 .netcdf", read_labelled, key="netcdf")
ZARR = Format("Zarr", "", read_labelled, key="zarr")
MATLAB = Format("MATLAB", ".mat", read_matlab, key="matlab")
FLUENT = Format("Fluent", f"{CASE} {DATA}", read_fluent, data_files, owns_parts=True)
ENSIGHT = Format(
    "EnSight", ".case .encas", read_ensight, named_files, key="ensight", owns_parts=True
)
TECPLOT = Format("Tecplot", ".tec", read_tecplot, grid_files, key="tecplot")
VTKHDF = Format("VTKHDF", ".vtkhdf", read_vtkhdf, key="vtkhdf")
CALCULIX = Format("CalculiX", ".frd", read_calculix, key="calculix", beside=BESIDE_CALCULIX)
ANSYS = Format(
    "Ansys",
    ".rst .rth",
    read_ansys,
    ansys_family,
    key="ansys",
    owns_parts=True,
    beside=BESIDE_ANSYS,
)
DYNA = Format("LS-DYNA", ".d3plot", read_dyna, d3plot_family, key="dyna", beside=BESIDE_DYNA)
# A file such as `d3plot07`, which is read with the first of its family.
DYNA_STATES = Format(DYNA.name, "", read_dyna, key=DYNA.key)
OPTIONAL = (ANSYS, CALCULIX, DYNA, ENSIGHT, MATLAB, NETCDF, STL, TECPLOT, VTKHDF, ZARR)
# The forms of these that are HDF5 underneath are results wherever they lie, as plain HDF5 is.
NETCDF_4 = NETCDF._replace(name="netCDF-4", key=None)
MATLAB_7_3 = MATLAB._replace(name="MATLAB 7.3", key=None)
_HDF5_FORMS = {NETCDF: NETCDF_4, MATLAB: MATLAB_7_3}

# By the format that a suffix stands for, the others that may have that suffix too.
_IN_HDF5 = (HDF5, CGNS, EXODUS, NETCDF, MATLAB, VTKHDF)
_ALSO = {HDF5: _IN_HDF5, FLUENT: _IN_HDF5, NETCDF: (EXODUS,), MATLAB: (HDF5,)}
_BY_SUFFIX = {
    suffix: kind
    for kind in (CGNS, VTK, EXODUS, XDMF, HDF5, NPZ, NPY, FLUENT, *OPTIONAL)
    for suffix in kind.suffixes.split()
}
_COMMENTS = rb"(?:\xef\xbb\xbf|\s|#[^\n]*+)*+"
_MARKS = [
    (rb".{4}" + ADF_MARK, CGNS),
    (VTK_MARK, VTK),
    (rb"(\xef\xbb\xbf)?\s*(<[?!].*)?<Xdmf\b", XDMF),
    (rb"CDF[\x01\x02\x05].*\x07num_dim\x00", EXODUS),
    (rb"CDF[\x01\x02\x05]", NETCDF),
    (rb"MATLAB [57]\.\d MAT-file", MATLAB),
    (rb"\x93NUMPY", NPY),
    (rb"PK\x03\x04.{26}[^\x00]{1,255}?\.npy", NPZ),
    (_COMMENTS + rb"FORMAT" + _COMMENTS + rb"type:\s*(?i:ensight)", ENSIGHT),
    (FRD_MARK, CALCULIX),
    (RST_MARK, ANSYS),
    (D3PLOT_MARK, DYNA),
]


class _UnreadError(SampleError):
    """A file is in a format that simshard recognises but does not read."""


def formats_of(
    files: list[Path], asked: Collection[str], notes: list[str], has_others: bool
) -> dict[Path, Format]:
    """Return the format of each result among a run's files.

    Beside them, a job's log or a solver's input is no fault. An optional format that is not `asked`
    for counts only in a run that has no other result, here or elsewhere (`has_others`).
    """
    formats, unasked, doubtful, damaged = {}, {}, {}, []
    for file in files:
        try:
            found = format_of(file)
        except (SampleError, FileNotFoundError) as error:
            if _is_unasked(promised_format(file), file, asked):
                damaged.append(error)
            elif isinstance(error, _UnreadError) or _is_error_log(file):
                doubtful[file] = error
            else:
                raise
            continue
        if found and _is_unasked(found, file, asked):
            unasked[file] = found
        elif found:
            formats[file] = found if found.key in asked else _HDF5_FORMS.get(found, found)
    if not (formats or has_others):
        if damaged:
            raise damaged[0]
        formats = unasked
    for file, reason in doubtful.items():
        # An empty out.e beside mesh.e is a result that was never written.
        if not (formats or has_others) or promised_format(file) in formats.values():
            raise reason
        notes.append(f"{file.name} is passed over: {reason}.")
    return formats


def _is_unasked(kind: Format | None, file: Path, asked: Collection[str]) -> bool:
    """Return whether a file is in an optional format that was not asked for."""
    is_optional = kind is not None and kind.key is not None and kind.key not in asked
    return is_optional and not (kind in _HDF5_FORMS and h5py.is_hdf5(file))


def _is_error_log(path: Path) -> bool:
    """Return whether a `.e` file is a job's standard error, and not Exodus."""
    with path.open("rb") as file:
        return path.suffix == ".e" and not file.read(4).startswith((b"CDF", b"\x89HDF"))


def promised_format(path: Path) -> Format | None:
    """Return the format that the file's name stands for. Only a `.rst` is opened."""
    name = path.name.lower()
    if path.name == ITERATIONS or (name.endswith(".rst") and is_other_rst(path)):
        return None
    if "d3plot" in name and (found := D3PLOT.fullmatch(path.name)):
        return DYNA_STATES if found[2] else DYNA
    built_in = FLUENT if path.name.endswith((CASE, DATA)) else _BY_SUFFIX.get(path.suffix.lower())
    return built_in or next((_plugin(s) for s in installed_readers() if name.endswith(s)), None)


@cache
def _plugin(suffix: str) -> Format:
    return Format(f"{suffix} (by an installed reader)", suffix, partial(read_with_plugin, suffix))


def format_of(path: Path) -> Format | None:
    """Return a file's format, or None if it neither is a result nor is named like one."""
    if path.is_dir():
        return ZARR if is_zarr(path) else None
    promised = promised_format(path)
    if promised is DYNA_STATES and not (first := first_d3plot(path)).exists():
        raise SampleError(f"{first.name} is missing, and {path.name} has no mesh without it")
    if promised is DYNA_STATES or path.name == ITERATIONS:
        return None
    if is_placeholder(path):
        return _format_at_url(path, promised)
    with path.open("rb") as file:
        head = file.read(1 << 16 if promised else 4096)
    if promised and not head:
        raise SampleError(f"{path.name} is empty")
    if promised and promised not in _BY_SUFFIX.values():
        return promised  # only the installed reader knows its content
    found = next((kind for mark, kind in _MARKS if re.match(mark, head, re.S)), None)
    if not found and is_tecplot(path, head):
        found = TECPLOT
    # MATLAB's version 4 has too weak a mark to count under another name.
    if not found and promised is MATLAB and re.match(VERSION_4_MARK, head, re.S):
        found = MATLAB
    if not found and re.match(DATABASE_MARK, head, re.S):
        raise _UnreadError(f"{path.name} is LS-DYNA's, of whose files only d3plot is read")
    if not found and h5py.is_hdf5(path):
        found = _inside_hdf5(path)
    if promised is VTK and path.suffix == ".series" and head.lstrip().startswith(b"{"):
        return VTK
    # STL has no mark, and an Exodus file may be cut before its own.
    if (promised, found) in ((STL, None), (EXODUS, NETCDF)) and not h5py.is_hdf5(path):
        return promised
    if not promised or found is promised or found in _ALSO.get(promised, ()):
        return found
    if found:
        raise SampleError(f"{path.name} is named like {promised.name}, but holds {found.name}")
    check_inside(path, path.name)  # before the error quotes it
    start = head[:24].decode("ascii", "backslashreplace")
    raise SampleError(
        f"{path.name} is named like {promised.name}, but is cut short or something else: "
        f"it starts with {start!r}"
    )


def _format_at_url(path: Path, promised: Format | None) -> Format | None:
    """Return the format of a file that is not fetched yet, by its name or else by its start."""
    if promised and promised not in _HDF5_FORMS:
        return promised
    if not (start := start_of(path)):
        return None
    if h5py.is_hdf5(start):  # which kind, only the whole file shows
        return _HDF5_FORMS[promised] if promised else HDF5
    return format_of(start)


def _inside_hdf5(path: Path) -> Format:
    with open_hdf5(path) as file:
        if "CGNSLibraryVersion" in file or " hdf5version" in file or " format" in file:
            return CGNS
        if "INFOS_GENERALES" in file:  # as plain arrays, it would lose its mesh
            raise _UnreadError(f"{path.name} is MED, which is not read. Export it as .vtu")
        if "VTKHDF" in file:
            return VTKHDF
        if "settings/Origin" in file and ("meshes" in file or "results" in file):
            if promised_format(path) is FLUENT:
                return FLUENT
            raise _UnreadError(f"{path.name} is Fluent's, of which only {CASE} and {DATA} are read")
        if "num_dim" in file and ("coord" in file or "coordx" in file):
            return EXODUS
        is_netcdf = "_NCProperties" in file.attrs or promised_format(path) is NETCDF
        return NETCDF if is_netcdf else HDF5
