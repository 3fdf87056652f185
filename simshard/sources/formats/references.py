"""Finds the files that a run's files name, and decides which of them may be read.

Whoever wrote a run can make it name, or link to, any file that the user can read. A file that shows
by its content that it is a result may lie anywhere, as a shared mesh does. Any other is raw bytes,
and once all symbolic links are followed it must lie inside the folder of runs, or with the result
that names it.

A run at a URL can name only the files that were listed with it. They are fetched as they are named.

Each such file is also recorded, so that a change to it counts as a change to the run.
"""

import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from simshard.config.sources import SourceConfig
from simshard.model.context import with_value
from simshard.model.declared_axes import declaring
from simshard.model.errors import LocalFileError, MissingFileError, SampleError
from simshard.model.urls import url_of
from simshard.sources.links import Links
from simshard.sources.mirror.folders import fetch, fetch_lists, files_at, mirror_of

_HEAD_BYTES = 1 << 16


class _Bounds(NamedTuple):
    """Where raw bytes may come from."""

    folders: tuple[Path, ...]  # the folder of runs, and then any others that the user gave
    runs: tuple[Path, ...]  # each of which may be a link to a folder somewhere else
    cleared: set[Path]  # the files whose references are known to stay inside
    refused: list[str]  # the reason for each file that was not read, even if its reader went on


class Reference(NamedTuple):
    """A name of another file that a result holds."""

    source: Path  # the result
    locate: Callable[[Path], Path]  # gives the named file for the result at some path
    folder: Callable[[Path], Path] = attrgetter("parent")  # and this, the folder of its files


_BOUNDS: ContextVar[_Bounds | None] = ContextVar("bounds", default=None)
_LINKS: ContextVar[Links | None] = ContextVar("links", default=None)


def _bounds() -> _Bounds:
    return _BOUNDS.get() or _Bounds((), (), set(), [])


@contextmanager
def confined_to(folders: Sequence[Path], runs: Sequence[Path] = ()) -> Iterator[list[str]]:
    """Let the readers take raw bytes from `folders`, and from where `runs` really lie.

    The folders of an enclosing block count too. Outside any block, no raw bytes are read. It
    yields a list, which gets the reason for each file that is refused.
    """
    outer = _bounds()
    bounds = _Bounds((*outer.folders, *folders), (*outer.runs, *runs), set(), outer.refused)
    with with_value(_BOUNDS, bounds):
        yield bounds.refused


@contextmanager
def within_runs(settings: SourceConfig, *runs: Path) -> Iterator[list[str]]:
    """Hold the readers to a configuration's folders and axes, while they read these runs."""
    folders = [settings.runs, *settings.shared_folders]
    with confined_to(folders, runs) as refused, declaring(settings.schema):
        yield refused


@contextmanager
def recording(links: Links | None) -> Iterator[None]:
    """Add to `links` each file that the readers look for. With None, nothing is recorded."""
    with with_value(_LINKS, links):
        yield


def record_link(path: Path, is_absolute: bool = False, is_folder: bool = False) -> None:
    """Record a file before it is read or found missing, and whether an absolute name led to it."""
    if _record(path, is_absolute, is_folder) and mirror_of(path):
        # Of a folder that is here, the files to be read have been chosen already.
        fetch(*(files_at(path) if is_folder and not path.exists() else [path]))


def _record(path: Path, is_absolute: bool = False, is_folder: bool = False) -> bool:
    """Record a file, and return True. For a run at a URL, a local file must be missing."""
    if _is_off_limits(path):
        if os.path.lexists(path):
            reason = f"it names {path}, a file on this machine, which a run at a URL may not"
            _bounds().refused.append(reason)
            raise LocalFileError(reason)
        return False
    if links := _LINKS.get():
        links.add(path, is_absolute, is_folder)
    return True


def _is_off_limits(path: Path) -> bool:
    """Return whether a run at a URL is being read, and a path leads out of its mirror."""
    bounds = _bounds()
    if not (own := set(filter(None, map(mirror_of, bounds.runs or bounds.folders)))):
        return False
    if mirror := mirror_of(path):
        return mirror not in own
    # A user's reader may pass a file of its own to `read_run`.
    given = (_real(folder) for folder in bounds.folders if folder.name and not url_of(folder))
    return not any(map(_real(path).is_relative_to, given))


def cleared_files() -> set[Path]:
    """Return the set in which a reader notes the files that it need not check again."""
    return _bounds().cleared


def _real(path: Path) -> Path:
    """Return the path with all links followed. Unlike `resolve`, this passes over a loop."""
    return Path(os.path.realpath(path))


def _allowed_folders() -> Iterator[Path]:
    bounds = _bounds()
    yield from map(_real, bounds.folders)
    # In a nested campaign, the link may be a folder on the way to the run.
    above = (p for run in bounds.runs for p in run.parents if set(bounds.folders) & set(p.parents))
    yield from filter(_may_hold_a_run, map(_real, chain(bounds.runs, above)))


def _may_hold_a_run(folder: Path) -> bool:
    """Return whether a real path is a folder, but none above the runs or open to all like /tmp."""
    is_above = any(folder in _real(runs).parents for runs in _bounds().folders[:1])
    return folder.is_dir() and not (is_above or folder.stat().st_mode & stat.S_ISVTX)


def _own_folder(real: Path, reference: Reference | None) -> Iterator[Path]:
    """Yield the folder where a result really lies, if from there too its name leads to `real`.

    So a run that links to someone's result cannot swap the files beside it for others of theirs.
    """
    if reference:
        source = _real(reference.source)
        folder = reference.folder(source)
        if _real(reference.locate(source)) == real and _may_hold_a_run(folder):
            yield folder


def is_linked_along(path: Path, others: Sequence[Path]) -> bool:
    """Return whether `path` and some others link to files with the same names and arrangement.

    That is what `cp -rs` makes.
    """
    real = _real(path)
    twins = {other: real.parent / os.path.relpath(other, path.parent) for other in others}
    is_alike = all(_real(other) == _real(twin) for other, twin in twins.items())
    return bool(others) and is_alike and real.name == path.name and _may_hold_a_run(real.parent)


def check_inside(
    path: Path, name: str, mark: bytes | None = None, reference: Reference | None = None
) -> None:
    """Raise `SampleError` unless a file lies inside the folder of runs, or is a result.

    `name` is what the error calls it. `mark` is an expression for the start of a result of the
    expected format. With the `reference` to it, the file may also lie in or below the folder of the
    result that names it. Hidden files, such as `.ssh/id_rsa`, are inside no folder.
    """
    if mirror_of(path) and not _is_off_limits(path):
        return  # It came from the store, and has no links.
    if mark is not None and not _is_off_limits(path):
        with path.open("rb") as file:
            if re.match(mark, file.read(_HEAD_BYTES), re.S):
                return
    real = _real(path)
    place = "outside the folder of runs"
    folders = chain(_allowed_folders(), _own_folder(real, reference))
    for folder in (folder for folder in folders if folder in real.parents):
        if "/." not in f"/{real.relative_to(folder)}":
            return
        place = "hidden"
    reason = (
        f"{name} leads to {real}, which is {place} and so is not read. If the run needs it, "
        "copy it into the run, or list its folder in shared_folders"
    )
    _bounds().refused.append(reason)
    raise SampleError(reason)


def check_if_linked(path: Path, folder: Path) -> None:
    """Apply `check_inside` to a file in `folder`, if a symbolic link below that leads to it."""
    if any(step.is_symlink() for step in (path, *path.parents) if folder in step.parents):
        check_inside(path, str(path.relative_to(folder)))


def check_links_below(store: Path, is_store: Callable[[Path], bool] = lambda _: False) -> None:
    """Apply `check_inside` to each symbolic link in a folder whose files a library will read.

    The folder is a result, so it may lie anywhere. So may any other that `is_store`.
    """
    waiting, stores, seen = [store], [store], {_real(store)}
    while waiting:
        with os.scandir(waiting.pop()) as entries:
            found = [Path(entry) for entry in entries if entry.is_symlink() or entry.is_dir()]
        for path in filter(Path.exists, found):
            if path.is_symlink() and is_store(path):
                stores.append(path)
            elif path.is_symlink() and not is_in_its_place(path, store, is_store):
                with confined_to([], stores):
                    check_inside(path, str(path.relative_to(store.parent)))
            if path.is_dir() and (real := _real(path)) not in seen:
                seen.add(real)
                waiting.append(path)


def is_in_its_place(path: Path, store: Path, is_store: Callable[[Path], bool]) -> bool:
    """Return whether a link in a store or a case leads to the same place in another."""
    inner, real = path.relative_to(store).parts, _real(path).parts
    return real[-len(inner) :] == inner and is_store(Path(*real[: -len(inner)]))


def referred_file(name: str, source: Path) -> Path:
    """Return the local path that a name in the file `source` points to. A URL is refused."""
    if "://" in name:
        raise SampleError(f"{source.name} refers to {name}, and only local files are read")
    path = source.parent / name.strip().replace("\\", "/")
    beside = source.parent / path.name
    # A solver's absolute paths go stale when its results are moved or copied.
    is_absolute = name.strip().startswith(("/", "\\")) or name.strip()[1:2] == ":"
    if is_absolute:
        _record_named(beside)
        if beside.is_file():
            return beside
    _record_named(path, is_absolute)
    return path


def _record_named(path: Path, is_absolute: bool = False) -> None:
    """Record a file that another names. While files are only chosen, just a list is fetched."""
    if (mirror := mirror_of(path)) and mirror.has_placeholders:
        _record(path, is_absolute)
        fetch_lists([path])
    else:
        record_link(path, is_absolute)


def existing_file(name: str, source: Path, mark: bytes | None = None) -> Path:
    """Return the file that `source` names, if it is there, not empty, and passes `check_inside`."""
    fetch(path := referred_file(name, source))
    if not path.is_file():
        raise MissingFileError(f"{source.name} refers to {name}, which is not there")
    if not path.stat().st_size:
        raise SampleError(f"{path.name} is empty")
    reference = Reference(source, partial(referred_file, name))
    check_inside(path, f'"{name}" in {source.name}', mark, reference)
    return path
