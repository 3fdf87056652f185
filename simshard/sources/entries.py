"""Describes a run as it is found, and tells whether its files have changed."""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

from simshard.codec.checksums import checksum_of_json
from simshard.model.wording import printable
from simshard.sources.mirror.folders import mirror_of

Value = int | float | str


class Stamp(NamedTuple):
    """The state of a run's files, as far as `stat` or a store's listing shows it."""

    checksum: str  # of their names, sizes and modification times
    nbytes: int
    modified: float  # the latest of those times
    # Of their inodes. It also changes with a copy or a chmod, so it is no part of a fingerprint.
    identity: str = ""


class Entry(NamedTuple):
    """A run as it was found, before its parameters are joined to it."""

    id: str
    path: Path
    split: str | None = None  # if its source decides that
    member: str | None = None  # what it is called inside `path`, if that holds many samples
    stamp: Stamp | None = None  # if its source has taken it already
    problem: str | None = None
    others: tuple[Path, ...] = ()  # its files that are neither `path` nor inside it
    parent: str | None = None  # the id of the file or folder that it is a member of
    # Those that decide its split, if its sample has them already.
    parameters: Mapping[str, Value] = {}
    missing: str | None = None  # what it lacks, if it is only what is left of a stored run

    @property
    def name(self) -> str:
        """The id of its own file or folder, without the folders above."""
        return (self.parent or self.id).rpartition("/")[2]

    @property
    def paths(self) -> list[Path]:
        """Its own path, followed by its other files."""
        return [self.path, *self.others]


class StoredPlace(TypedDict):
    """Where a run's sample is in the dataset, the checksum of its content, and its recipe."""

    split: str
    position: int
    content: str
    recipe: str | None


class Run(TypedDict):
    """An entry that is ready to be read, in a form that JSON can hold."""

    id: str
    name: str
    path: str
    others: list[str]
    split: str | None
    member: str | None
    parameters: dict[str, Value]
    units: NotRequired[dict[str, str]]  # of the parameters that state one. Not in the fingerprint
    # Of its own files, after a plus of any that they link to, and after a colon of its table row.
    fingerprint: str
    identity: str  # of the same files, as in a `Stamp`
    nbytes: int
    modified: float
    marked: float | None  # when it was marked as finished. Discovery looks that up
    problem: str | None
    # Only if its files are gone, and its stored sample is to get these parameters.
    stored: StoredPlace | None
    # The id of its stored sample's recipe, only if that and its fingerprint have both changed.
    stored_recipe: NotRequired[str]
    has_changed: NotRequired[bool]  # only if it is stored, and has another fingerprint now
    lacks_files: NotRequired[bool]  # only if its problem is that some of its files are gone


def run_id(path: Path) -> str:
    """Return the id of the run at `path`: a file's name without its suffix, or a folder's name.

    A folder has no suffix: `mach_0.8` and `mach_0.9` are two runs.
    """
    name = re.sub(r"\.series$|(?<=\.cas)\.h5$", "", path.name)
    return printable(path.name if path.is_dir() else Path(name).stem)


def as_run(entry: Entry, parameters: dict[str, Value], problem: str | None) -> Run:
    """Return the entry with its parameters, and with a fingerprint of them and its files."""
    stamp = entry.stamp or stamp_of(*entry.paths)
    fingerprint = fingerprint_of(stamp.checksum, parameters)
    run = Run(
        id=entry.id,
        name=entry.name,
        path=str(entry.path),
        others=list(map(str, entry.others)),
        split=entry.split,
        member=entry.member,
        parameters={**entry.parameters, **parameters},
        fingerprint=checksum_of_json(entry.problem) if entry.problem else fingerprint,
        identity=stamp.identity,
        nbytes=stamp.nbytes,
        modified=stamp.modified,
        marked=None,
        problem=entry.problem or entry.missing or problem,
        stored=None,
    )
    if entry.missing:
        run["lacks_files"] = True
    return run


def fingerprint_of(files: str, parameters: dict[str, Value]) -> str:
    """Return the fingerprint of a run whose files have this checksum."""
    return f"{files}:{checksum_of_json(sorted(parameters.items()))}" if parameters else files


def files_checksum(fingerprint: str) -> str:
    """Return the part of a fingerprint that stands for the files, without the parameters."""
    return fingerprint.partition(":")[0]


def own_checksum(fingerprint: str) -> str:
    """Return the part of a fingerprint that stands for a run's own files, without their links."""
    return files_checksum(fingerprint).partition("+")[0]


def without_links(fingerprint: str) -> str:
    """Return the fingerprint that a run has before its links are known."""
    return own_checksum(fingerprint) + "".join(fingerprint.partition(":")[1:])


def links_key(fingerprint: str) -> str:
    """Return the key of the list of links that a fingerprint covers. It is empty without any."""
    return files_checksum(fingerprint).partition("+")[2].partition(".")[0]


def with_links(run: Run, links: Stamp | None) -> Run:
    """Return the run with a fingerprint that covers these links, in place of any others."""
    files, identity = own_checksum(run["fingerprint"]), run["identity"].partition("+")[0]
    row, linked = "".join(run["fingerprint"].partition(":")[1:]), run.copy()
    if links:
        files, identity = f"{files}+{links.checksum}", f"{identity}+{links.identity}"
        linked["modified"] = max(run["modified"], links.modified)
    linked["fingerprint"], linked["identity"] = files + row, identity
    return linked


def parameters_checksum(fingerprint: str) -> str:
    """Return the part of a fingerprint that stands for the parameters. It is empty without any."""
    return fingerprint.partition(":")[2]


def paths_of(run: Run) -> list[Path]:
    """Return the run's own path, followed by its other files."""
    return [Path(path) for path in (run["path"], *run["others"])]


def stamp_of(path: Path, *others: Path) -> Stamp:
    """Return the stamp of these files, and of every file in those that are folders."""
    named = [(path, ""), *((other, other.name) for other in others)]
    files = sorted(file for own, name in named for file in _files(str(own), name, frozenset()))
    return Stamp(
        checksum_of_json([file[:3] for file in files]),
        sum(file.size for file in files),
        max((file.time for file in files), default=0),
        f"{sum(file.identity for file in files):x}",
    )


def largest_file_size(*paths: Path) -> int:
    """Return the size of the largest of these files, and of the files in those that are folders."""
    return max(
        (file.size for path in paths for file in _files(str(path), "", frozenset())), default=0
    )


def file_names(folder: Path) -> list[str]:
    """Return the relative path of each file in a folder, at any depth, but for hidden ones."""
    names = (file.name for file in _files(str(folder), "", frozenset()))
    return sorted(name[1:] for name in names if name and "/." not in name)


def written_at(status: os.stat_result) -> float:
    """Return when a file was last written.

    A wrong clock or an archive can put the mtime in the future, but not the time at which the file
    system last saw a change.
    """
    return min(status.st_mtime_ns, status.st_ctime_ns) / 1e9


class _FileStatus(NamedTuple):
    name: str
    size: int
    version: int | str  # its modification time in nanoseconds, or what its store gives
    time: float  # when it was last written
    identity: int


def _files(path: str, name: str, above: frozenset[tuple[int, int]]) -> Iterator[_FileStatus]:
    """Yield each file at or below `path`, without following a loop."""
    if not above and (mirror := mirror_of(path)):
        listed = mirror.files_at(path).items()
        yield from (_FileStatus(name + n, f.size, f.version, f.modified, 0) for n, f in listed)
        return
    status = None
    try:
        status = os.stat(path)  # noqa: PTH116 (a campaign can have millions of files)
        inside = os.listdir(path) if stat.S_ISDIR(status.st_mode) else None  # noqa: PTH208
    except OSError:
        # The reader will meet the same error, and quarantine the run with it.
        yield _FileStatus(name, 0, 0, 0, status.st_ctime_ns if status else 0)
        return
    if inside is None:
        # A file that runs share by hard links gets a new ctime with each new run.
        identity = status.st_ino + (status.st_ctime_ns if status.st_nlink < 2 else 0)
        yield _FileStatus(name, status.st_size, status.st_mtime_ns, written_at(status), identity)
    elif (folder := (status.st_dev, status.st_ino)) not in above:
        for child in inside:
            yield from _files(f"{path}/{child}", f"{name}/{child}", above | {folder})
