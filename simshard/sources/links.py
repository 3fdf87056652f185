"""Collects the files outside a run's own paths that reading it uses, and gives them a stamp."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from simshard.codec.checksums import checksum_of_json
from simshard.model.urls import as_typed, url_of
from simshard.sources.entries import Stamp, stamp_of

# Marks the name of a folder that was read whole. Any other name stands for a file.
_FOLDER = "/"


class Links:
    """The files that a reading has looked for, each as it was then. A missing one counts too."""

    def __init__(self, own: Sequence[Path]) -> None:
        self._own, self._home = own, own[0].parent
        self._stamps: dict[str, Stamp] = {}
        self._existed: set[str] = set()
        self._is_absolute = False

    def add(self, path: Path, is_absolute: bool, is_folder: bool) -> None:
        """Take the stamp of a file that is about to be read, unless it is the run's own."""
        name = str(path)
        if _is_below(name, self._own_folders) and "/../" not in name:
            return
        name = f"{path.absolute()}{_FOLDER if is_folder else ''}"
        if name in self._stamps or "\0" in name:
            return
        if not _is_below(os.path.realpath(name), self._real_folders):
            self._is_absolute |= is_absolute and not url_of(name)
            self._stamps[name] = stamp_of_link(name)
            self._existed.update([name] if path.exists() else [])

    def forget_deleted(self) -> None:
        """Leave out the files that have gone since, as those do that a user's reader unpacks."""
        for name in self._existed:
            if not Path(name).exists():
                del self._stamps[name]

    def have_changed(self) -> bool:
        """Return whether a file has changed since it was added."""
        return any(stamp_of_link(n).checksum != old.checksum for n, old in self._stamps.items())

    @property
    def stamps(self) -> dict[str, Stamp]:
        """The stamps by name. A name starts from the run's folder, if it would move with that."""
        if url_of(self._home):
            return {_from_folder(name, self._home): stamp for name, stamp in self._stamps.items()}
        start = "" if self._is_absolute else f"{self._home}/"
        # One name in the run's own folder would be empty.
        return {name.removeprefix(start) or "./": stamp for name, stamp in self._stamps.items()}

    @cached_property
    def _own_folders(self) -> tuple[str, ...]:
        return tuple(f"{path}/" for path in self._own)

    @cached_property
    def _real_folders(self) -> tuple[str, ...]:
        return tuple(f"{os.path.realpath(path)}/" for path in self._own)


def _from_folder(name: str, home: Path) -> str:
    """Return the name of a link at a URL without the mirror's folder, which does not last."""
    end = _FOLDER if name.endswith(_FOLDER) else ""
    return os.path.relpath(name, home) + end if url_of(name) else name


def _is_below(name: str, folders: tuple[str, ...]) -> bool:
    return f"{name}/".startswith(folders)


def located(name: str, home: Path) -> str:
    """Return the absolute name of a link of a run that lies in the folder `home`."""
    return name if name.startswith("/") else f"{home}/{name}"


def stamp_of_link(name: str) -> Stamp:
    """Return the stamp of what an absolute name stands for."""
    # A damaged file can name any folder, even the root.
    is_misnamed = not name.endswith(_FOLDER) and os.path.isdir(name)  # noqa: PTH112 (never raises)
    return Stamp("", 0, 0) if is_misnamed else stamp_of(Path(name))


def key_of(names: Iterable[str]) -> str:
    """Return the checksum under which a list of links is saved."""
    return checksum_of_json(sorted(names))


def joined_stamp(stamps: Mapping[str, Stamp], home: Path) -> Stamp:
    """Return one stamp for a run's links. Its checksum begins with their key and a dot."""
    ordered = [stamps[name] for name in sorted(stamps)]
    # In a copy of the run, an absolute name may lead to the original or be looked up anew.
    place = (as_typed(home)) if any(name.startswith("/") for name in stamps) else ""
    state = checksum_of_json([place, *(stamp.checksum for stamp in ordered)])
    return Stamp(
        f"{key_of(stamps)}.{state}",
        sum(stamp.nbytes for stamp in ordered),
        max((stamp.modified for stamp in ordered), default=0),
        checksum_of_json([stamp.identity for stamp in ordered])[:16],
    )
