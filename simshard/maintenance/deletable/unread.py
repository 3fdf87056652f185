"""Finds the files that would be deleted with a run and were not read, and such arrays in them."""

import os
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import h5py

from simshard.maintenance.deletable.groups import RunGroup, location
from simshard.model.manifest import Record
from simshard.model.paths import matches
from simshard.sources.formats.detect import XDMF, promised_format
from simshard.sources.formats.hdf5 import open_hdf5
from simshard.sources.formats.stacks.by_group import shared_names
from simshard.sources.formats.xdmf.document import heavy_arrays
from simshard.sources.kinds.folder import FolderSource
from simshard.sources.results.gather import ResultFiles, parts_of
from simshard.sources.results.inventory import file_pattern, names_read


class Unread(Record):
    """The files, or the arrays in HDF5 files, of one pattern that were not read."""

    pattern: str
    count: int
    nbytes: int


# A pattern and a size for each file or array.
Sizes = list[tuple[str, int]]


def unread_of(group: RunGroup) -> tuple[Sizes, Sizes]:
    """Return a group's unread files, and the unread arrays in its other files."""
    config, entry, source = group.config, group.entries[0], group.survey.source
    if config.reader or not (source.has_jobs and isinstance(source, FolderSource)):
        return [], []
    if list(group.files) == [entry.path] and not config.samples:
        return [], []  # Its only file is its result.
    root = entry.path if entry.path.is_dir() and entry.path.suffix != ".zarr" else entry.path.parent
    regular = {path: own.st_size for path, own in group.files.items() if stat.S_ISREG(own.st_mode)}
    sizes = {os.path.relpath(path, root): size for path, size in regular.items()}
    results = source.results(entry.paths, entry.name)
    read = names_read(root, list(sizes), results, config)
    run_files = config.parameters.run_files if config.parameters else []
    own = [name.replace("{run}", entry.name) for name in run_files]
    files = [
        (file_pattern(name, entry.name), size)
        for name, size in sizes.items()
        if name not in read and not matches(Path(name), own)
    ]
    arrays = []
    if partly_read := _read_by_name(group, results):
        for path in (path for path in regular if location(path) in partly_read):
            file = file_pattern(os.path.relpath(path, root), entry.name)
            outside = _arrays_outside(path, partly_read[location(path)])
            arrays += [(f"{file}:/{file_pattern(name, '')}", size) for name, size in outside]
    return files, arrays


def by_pattern(sizes: Iterable[tuple[str, int]]) -> list[Unread]:
    """Add up the sizes of each pattern, and put the largest first."""
    found = defaultdict(list)
    for pattern, size in sizes:
        found[pattern].append(size)
    totals = (Unread(pattern=p, count=len(own), nbytes=sum(own)) for p, own in found.items())
    return sorted(totals, key=lambda unread: (-unread.nbytes, unread.pattern))


def _read_by_name(group: RunGroup, results: list[ResultFiles]) -> dict[Path, set[str]]:
    """Return the HDF5 files of which only named groups or arrays are read, with those names."""
    names, samples = defaultdict[Path, set[str]](set), group.config.samples
    if samples and samples.groups and h5py.is_hdf5(path := results[0].files[0]):
        members = {str(entry.member) for entry in group.entries}
        with open_hdf5(path) as file:
            arrays = (name for name in file if isinstance(file.get(name), h5py.Dataset))
            names[location(path)] = {*members, *arrays, *shared_names(file, members)}
    for path in (file for result in results if result.format == XDMF.name for file in result.files):
        included = (part for part in parts_of(path, XDMF) if promised_format(part) is XDMF)
        for document in (path, *included):
            for heavy, name in heavy_arrays(document):
                names[Path(os.path.realpath(heavy))].add(name.strip("/"))
    return names


def _arrays_outside(path: Path, read: Collection[str]) -> Iterator[tuple[str, int]]:
    """Yield the name and size of each array in a file that is neither in `read` nor below one."""
    with open_hdf5(path) as file:
        names: list[str] = []
        file.visit(names.append)
        rest = [n for n in names if not any(str(up) in read for up in Path(n, "_").parents)]
        arrays = {name: own for name in rest if isinstance(own := file[name], h5py.Dataset)}
        # An array may have been read by another of its names.
        same = {hash(file.get(name)) for name in read} if arrays else set()
        for name, array in arrays.items():
            if hash(array) not in same:
                yield name, array.id.get_storage_size()
