"""Finds the other files that HDF5 would read for a file, and checks those of raw bytes."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
from h5py import h5d, h5l, h5o

from simshard.model.errors import SampleError
from simshard.sources.formats.references import Reference, check_inside, cleared_files, record_link

# h5py cuts the name of a file of external storage to this length.
_MAX_NAME_BYTES = 255
_Opener = Callable[[Path], AbstractContextManager[h5py.File]]


class _References(NamedTuple):
    """The names of other files in one HDF5 file."""

    raw: dict[Path, tuple[str, str]]  # external storage: its name there, and a dataset that has it
    linked: set[str]  # the targets of external links, and the sources of virtual datasets


def check_references(path: Path, opener: _Opener) -> None:
    """Apply `check_inside` to the external storage of a file, and of all that it links to.

    The whole file is checked at once, since netCDF4 and VTK read it with an HDF5 of their own.
    """
    waiting, cleared, seen = [path], cleared_files(), set()
    while waiting:
        named = waiting.pop()
        # Not the file's own real path: HDF5 looks for relative names beside a symbolic link too.
        file = named.parent.resolve() / named.name
        if file in cleared or file in seen:
            continue
        seen.add(file)
        status = file.stat()
        found = _references(file, opener, (status.st_ino, status.st_size, status.st_ctime_ns))
        for raw, (written, dataset) in found.raw.items():
            start = "" if raw.is_absolute() else ", which HDF5 takes from the current folder,"
            name = f'the external storage of "{dataset}" in {file.name}{start}'
            # HDF5 does not look for it beside the file, so it does not move with the run.
            record_link(raw, is_absolute=True)
            check_inside(raw, name, None, Reference(file, partial(_storage, written)))
        for target in sorted(found.linked - {"."}):
            waiting += filter(h5py.is_hdf5, _targets(target, named))
    cleared |= seen


def _storage(name: str, source: Path) -> Path:
    return source.parent / name


def _targets(name: str, source: Path) -> Iterator[Path]:
    """Yield and record each file that HDF5 may take for an HDF5 file that `source` names.

    A missing one is recorded too, where it would usually be.
    """
    prefixes = ":".join(os.environ.get(key, "") for key in ("HDF5_EXT_PREFIX", "HDF5_VDS_PREFIX"))
    folders = prefixes.replace("${ORIGIN}", f"{source.parent}/").split(":")
    names = [name, Path(name).name] if name.startswith("/") else [name]
    for own in names:
        record_link(source.parent / own, own.startswith("/"))
    seen = set()
    for folder in (source.parent, source.resolve().parent, Path(), *map(Path, folders)):
        for place in filter(Path.is_file, (folder / own for own in names)):
            if (real := place.parent.resolve() / place.name) not in seen:
                seen.add(real)
                record_link(place, is_absolute=True)
                yield place


@lru_cache(16)
def _references(path: Path, opener: _Opener, _state: object) -> _References:
    """List a file's references. A file of many samples, or a shared mesh, is searched only once."""
    found = _References({}, set())
    with opener(path) as file:
        links: list[tuple[bytes, int]] = []
        file.id.links.visit(lambda name, info: links.append((name, info.type)), info=True)
        for name, kind in links:
            if kind == h5l.TYPE_EXTERNAL:
                found.linked.add(os.fsdecode(file.id.links.get_val(name)[0]))
            elif kind == h5l.TYPE_HARD and isinstance(
                item := h5o.open(file.id, name), h5d.DatasetID
            ):
                _add_storage(item, name.decode(errors="replace"), path, found)
    return found


def _add_storage(dataset: Any, name: str, path: Path, found: _References) -> None:
    layout = dataset.get_create_plist()
    for number in range(layout.get_external_count()):
        raw = layout.get_external(number)[0]
        if len(raw) >= _MAX_NAME_BYTES:
            raise SampleError(
                f'the external storage of "{name}" in {path.name} has too long a name'
            )
        prefix = dataset.get_access_plist().get_efile_prefix()
        found.raw[Path(os.fsdecode(prefix), os.fsdecode(raw))] = os.fsdecode(raw), name
    for number in range(layout.get_virtual_count() if layout.get_layout() == h5d.VIRTUAL else 0):
        source = layout.get_virtual_filename(number)
        if "%b" in source.replace("%%", ""):
            raise SampleError(f'"{name}" in {path.name} names its sources by a pattern, {source}')
        found.linked.add(source.replace("%%", "%"))
