"""Finds the files that a run's files name, and decides which of them may be read.

Whoever wrote a run can make it name, or link to, any file that the user can read. A file that shows
by its content that it is a result may lie anywhere, as a shared mesh does. Any other is raw bytes,
and must lie inside the folder of runs once all symbolic links are followed.
"""

import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from simshard.config.sources import SourceConfig
from simshard.model.errors import SampleError

_HEAD_BYTES = 1 << 16


class _Bounds(NamedTuple):
    """Where raw bytes may come from."""

    folders: tuple[Path, ...]  # the folder of runs, and then any others that the user gave
    runs: tuple[Path, ...]  # each of which may be a link to somewhere else
    cleared: set[Path]  # the files whose references are known to stay inside


_BOUNDS: ContextVar[_Bounds | None] = ContextVar("bounds", default=None)


def _bounds() -> _Bounds:
    return _BOUNDS.get() or _Bounds((), (), set())


@contextmanager
def confined_to(folders: Sequence[Path], runs: Sequence[Path] = ()) -> Iterator[None]:
    """Let the readers take raw bytes from `folders`, and from where `runs` really lie.

    The folders of an enclosing block count too. Outside any block, no raw bytes are read.
    """
    outer = _bounds()
    token = _BOUNDS.set(_Bounds((*outer.folders, *folders), (*outer.runs, *runs), set()))
    try:
        yield
    finally:
        _BOUNDS.reset(token)


def within_runs(settings: SourceConfig, *runs: Path) -> AbstractContextManager[None]:
    """Confine the readers to a configuration's folders, while they read the runs at these paths."""
    return confined_to([settings.runs, *settings.shared_folders], runs)


def cleared_files() -> set[Path]:
    """Return the set in which a reader notes the files that it need not check again."""
    return _bounds().cleared


def _real(path: Path) -> Path:
    """Return the path with all links followed. Unlike `resolve`, this passes over a loop."""
    return Path(os.path.realpath(path))


def _allowed_folders() -> Iterator[Path]:
    bounds = _bounds()
    given = list(map(_real, bounds.folders))
    yield from given
    # In a nested campaign, the link may be a folder on the way to the run.
    above = (p for run in bounds.runs for p in run.parents if set(bounds.folders) & set(p.parents))
    for run in filter(Path.exists, map(_real, chain(bounds.runs, above))):
        home = run if run.is_dir() else run.parent
        # Or a link to ".." or into /tmp would open up all that is there.
        is_above = any(home in folder.parents for folder in given[:1])
        if not (is_above or home.stat().st_mode & stat.S_ISVTX):
            yield home


def check_inside(path: Path, name: str, mark: bytes | None = None) -> None:
    """Raise `SampleError` unless a file lies inside the folder of runs, or is a result.

    `name` is what the error calls it. `mark` is an expression for the start of a result of the
    expected format. Hidden files, such as `.ssh/id_rsa`, are inside no folder.
    """
    if mark is not None:
        with path.open("rb") as file:
            if re.match(mark, file.read(_HEAD_BYTES), re.S):
                return
    real = _real(path)
    place = "outside the folder of runs"
    for folder in (folder for folder in _allowed_folders() if folder in real.parents):
        if "/." not in f"/{real.relative_to(folder)}":
            return
        place = "hidden"
    raise SampleError(
        f"{name} leads to {real}, which is {place} and so is not read. If the run needs it, "
        "copy it into the run, or list its folder in shared_folders"
    )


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
            elif path.is_symlink():
                with confined_to([], stores):
                    check_inside(path, str(path.relative_to(store.parent)))
            if path.is_dir() and (real := _real(path)) not in seen:
                seen.add(real)
                waiting.append(path)


def referred_file(name: str, source: Path) -> Path:
    """Return the local path that a name in the file `source` points to. A URL is refused."""
    if "://" in name:
        raise SampleError(f"{source.name} refers to {name}, and only local files are read")
    path = source.parent / name.strip().replace("\\", "/")
    beside = source.parent / path.name
    # A solver's absolute paths go stale when its results are moved or copied.
    is_absolute = name.strip().startswith(("/", "\\")) or name.strip()[1:2] == ":"
    return beside if is_absolute and beside.is_file() else path


def existing_file(name: str, source: Path, mark: bytes | None = None) -> Path:
    """Return the file that `source` names, if it is there, not empty, and passes `check_inside`."""
    path = referred_file(name, source)
    if not path.is_file():
        raise SampleError(f"{source.name} refers to {name}, which is not there")
    if not path.stat().st_size:
        raise SampleError(f"{path.name} is empty")
    check_inside(path, f'"{name}" in {source.name}', mark)
    return path
