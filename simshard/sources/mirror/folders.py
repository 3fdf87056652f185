"""The local folders that stand for a listing, and the calls by which readers get a file in one.

Runs are found in an index, which has an empty placeholder for each listed file. A run is read in a
folder of its own, where a file is whole or absent. So no reader meets a placeholder.

Every function here does nothing for an ordinary path.
"""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Self
from uuid import uuid4

from simshard.codec.checksums import checksum_of_json
from simshard.config.text import check_size, read_bytes
from simshard.model.errors import SimshardError, is_transient
from simshard.model.urls import put_urls_in, scratch_roots, under
from simshard.sources.mirror.dataset_cache import DatasetCache

if TYPE_CHECKING:
    from simshard.remote.store import ListedFile
    from simshard.sources.mirror.listing import Listing

# The files that only name others. They are small, and say what belongs to a run.
_LISTS = (
    *(".pvd", ".series", ".vtm", ".vtmb", ".pvtu", ".pvtp", ".pvti", ".pvtr", ".pvts"),
    *(".xdmf", ".xmf", ".xdmf2", ".xdmf3", ".xmf2", ".xmf3", ".case", ".encas"),
)
PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".tif", ".tiff", ".webp", ".mp4", ".avi")
_TEXTS = (".csv", ".tsv", ".json", ".yaml", ".yml", ".log", ".md", ".html", ".pdf", ".py", ".sh")
_MAX_CACHED_BYTES = 100_000_000
_SMALL_BYTES = 1_000_000
_START_BYTES = 1 << 16
_DOWNLOADS_AT_ONCE = 8

_mirrors: list["Mirror"] = []


class Mirror:
    """A folder in which each listed file has a path. Inside `with`, it is found by those paths."""

    has_placeholders = True

    def __init__(self, root: Path, listing: "Listing", cache: DatasetCache) -> None:
        self.root, self.listing, self.cache = root, listing, cache
        self.index: Mirror = self  # the one that has a placeholder for every file
        # The first download that failed. A reader may have taken that for a fault of its run.
        self.failure: Exception | None = None
        self._outage: Exception | None = None  # once the store has stayed away, none waits again
        self._downloading: list[str] = []
        self._is_stopped = False

    def __enter__(self) -> Self:
        _mirrors.append(self)
        scratch_roots.append(str(self.root))
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error:
            put_urls_in(error)
        _mirrors.remove(self)
        scratch_roots.remove(str(self.root))

    @property
    def is_downloading(self) -> bool:
        """Whether a file is on its way, or waits for the store to come back."""
        return bool(self._downloading)

    @contextmanager
    def noticing_outages(self) -> Iterator[None]:
        """Try the store anew, and raise an outage at the end, whatever the block did with it."""
        self._outage = None
        yield
        if self._outage:
            raise self._outage

    def stop(self) -> None:
        """End every download, and refuse any other."""
        self._is_stopped = True

    def name_of(self, path: Path | str) -> str:
        """Return the listing's name for a path in this folder."""
        return os.path.normpath(path).removeprefix(str(self.root))

    def path_of(self, name: str) -> Path:
        """Return the path in this folder for a name in the listing."""
        return self.root / name[1:]

    def path_for(self, path: Path) -> Path:
        """Return the path in this folder for the URL that another path stands for."""
        return under(self.root, path)

    def files_at(self, path: Path | str) -> dict[str, "ListedFile"]:
        """Return the listed files at or below a path, by what their names add to it."""
        start, files = self.name_of(path), self.listing.files
        return {name[len(start) :]: files[name] for name in self.listing.names_at(start)}

    def lacks(self, path: Path) -> bool:
        """Return whether a path is that of a listed file which has not been fetched."""
        file = self.listing.files.get(name := self.name_of(path))
        try:
            return file is not None and self.path_of(name).stat().st_size != file.size
        except FileNotFoundError:
            return True

    def add_placeholders(self, names: Iterable[str]) -> None:
        """Make an empty file for each of these names that has none, with its listed time."""
        make_folder = cache(lambda folder: os.makedirs(folder, exist_ok=True))  # noqa: PTH103
        for name in names:
            path, modified = f"{self.root}{name}", self.listing.files[name].modified
            make_folder(path.rpartition("/")[0])
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
                os.utime(path, (modified, modified))

    def fetch(self, paths: Iterable[Path]) -> None:
        """Fetch those of the files that are listed and not here, several at a time."""
        names = list(dict.fromkeys(self.name_of(path) for path in paths if self.lacks(path)))
        if len(names) < 2:
            for name in names:
                self._fetch(name)
            return
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as threads:
            try:
                list(threads.map(self._fetch, names))
            except KeyboardInterrupt:
                self.stop()
                raise

    def _fetch(self, name: str) -> None:
        is_small = self.listing.files[name].size <= _SMALL_BYTES
        self.save(name, self.path_of(name), is_cached=is_small or name.lower().endswith(_LISTS))

    def start_of(self, path: Path) -> Path:
        """Return a file of the same name, elsewhere, with the first bytes of a listed one."""
        name = self.name_of(path)
        start = self.root / "starts" / checksum_of_json(name) / path.name
        if not start.exists():
            self.save(name, start, is_cached=True, limit=_START_BYTES)
        return start

    def save(self, name: str, target: Path, is_cached: bool, limit: int | None = None) -> None:
        """Download a file. It gets its name only once it is whole and checked.

        What finding the runs needs `is_cached`, so that an idle ingest fetches nothing.
        """
        from simshard.remote.downloads import SpoiltError

        file, partial = self.listing.files[name], self.root / f"{uuid4().hex}.partial"

        def pieces() -> Iterator[bytes]:
            if self._outage:
                raise self._outage
            with closing(self.listing.download(name, limit)) as arriving:
                for piece in arriving:
                    if self._is_stopped:
                        raise SimshardError("The download was stopped.")
                    yield piece

        def write() -> None:
            with partial.open("wb") as opened:
                if is_cached and (limit or file.size) <= _MAX_CACHED_BYTES:
                    key = ["fetched", name, file.size, file.version, limit]
                    opened.write(self.cache.remember(key, lambda: b"".join(pieces())))
                else:
                    opened.writelines(pieces())

        self._downloading.append(name)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                write()
            except SpoiltError:
                write()
            os.utime(partial, (file.modified, file.modified))
            partial.replace(target)
        except Exception as error:
            self.failure = self.failure or error
            if is_transient(error):
                self._outage = error
            raise
        finally:
            self._downloading.remove(name)


def mirror_of(path: Path | str) -> Mirror | None:
    """Return the mirror that a path leads into, if any."""
    if not _mirrors:
        return None
    name = os.path.normpath(path)
    # A run's folder lies in that of the index.
    holders = (mirror for mirror in _mirrors.copy() if name.startswith(f"{mirror.root}/"))
    return max(holders, key=lambda mirror: len(mirror.root.parts), default=None)


def is_placeholder(path: Path) -> bool:
    """Return whether a file is at a URL and not fetched. A list of other files is fetched now."""
    fetch_lists([path])
    return (mirror := mirror_of(path)) is not None and mirror.lacks(path)


def files_at(path: Path) -> list[Path]:
    """Return the listed files at or below a path. For an ordinary path it returns none."""
    mirror = mirror_of(path)
    return [Path(f"{path}{below}") for below in mirror.files_at(path)] if mirror else []


def fetch(*paths: Path) -> None:
    """Fetch those of these files that are at a URL."""
    for mirror, own in groupby(paths, mirror_of):
        if mirror:
            mirror.fetch(own)


def fetch_lists(paths: Iterable[Path]) -> None:
    """Fetch those of these files at a URL that only list others."""
    if _mirrors:
        fetch(*(path for path in paths if path.name.lower().endswith(_LISTS)))


def read_fetched(path: Path, max_bytes: int) -> bytes:
    """Return a small file's bytes as `read_bytes` does, also if it is at a URL."""
    if (mirror := mirror_of(path)) and mirror.lacks(path):
        check_size(path, mirror.files_at(path)[""].size, max_bytes)
        mirror.save(mirror.name_of(path), path, is_cached=True)
    return read_bytes(path, max_bytes)


def start_of(path: Path) -> Path | None:
    """Return a file with the start of a placeholder's, or None if its name rules out a result."""
    mirror = mirror_of(path)
    if mirror is None or path.suffix.lower() in (*PICTURES, *_TEXTS):
        return None
    return mirror.start_of(path)


def listed_folder(folder: Path) -> Path:
    """Return a folder that has all the entries of this one, though perhaps only as placeholders."""
    mirror = mirror_of(folder)
    return mirror.index.path_for(folder) if mirror else folder


def scratch_beside(path: Path) -> Path | None:
    """Return the folder for temporary copies of a fetched file, or None for an ordinary one."""
    return mirror.root if (mirror := mirror_of(path)) else None


def readable_start(path: Path) -> Path:
    """Return a file that starts as `path` does: itself, unless it is at a URL and not fetched."""
    return (is_placeholder(path) and start_of(path)) or path
