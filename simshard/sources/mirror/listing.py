"""Lists the files at a configuration's URLs once, and knows which store has each."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path
from urllib.parse import unquote

from simshard.model.errors import log
from simshard.model.urls import is_plain, url_of
from simshard.model.wording import listed, printable
from simshard.remote.downloads import download
from simshard.remote.openers import store_and_path
from simshard.remote.store import ListedFile, RemoteStore
from simshard.store.cache import Pieces


class Listing:
    """The files at or below some URLs, each by the path that a configuration would have for it.

    It is whole, or it is not made: an error in any page fails the listing.
    """

    def __init__(self, locations: Iterable[Path]) -> None:
        self.files: dict[str, ListedFile] = {}
        self._stores: dict[str, RemoteStore] = {}  # by location
        opened: dict[str, RemoteStore] = {}
        for location in sorted(set(locations)):
            if not any(map(location.is_relative_to, self._stores)):
                store, path = store_and_path(str(url_of(location)), opened)
                self._stores[str(location)] = store
                self._add(location, path, store.list_files(path))
        self._names = sorted(self.files)

    def _add(self, location: Path, path: str, files: list[ListedFile]) -> None:
        # An archive's names may start with "./", and a web server's are quoted.
        by_name = {file.path.removeprefix(f"{path or '.'}/"): file for file in files}
        if str(url_of(location)).startswith(("http://", "https://")):
            by_name = {unquote(name): file for name, file in by_name.items()}
        inner = {name.rpartition("/")[0] for name in by_name if is_plain(name)}
        folders = {above for name in inner for above in accumulate(name.split("/"), "{}/{}".format)}
        unusable = []
        for name, file in by_name.items():
            if file.path == path and len(files) == 1:
                self.files[str(location)] = file
            elif is_plain(name) and name not in folders:
                self.files[f"{location}/{name}"] = file
            elif file.size:  # an empty one only marks a folder
                unusable.append(repr(name))
        if unusable:
            left_out = f"In {location}, no file could have these names, so they are left out"
            log.warning("warning: %s: %s.", printable(left_out), listed(unusable))

    def names_at(self, name: str) -> list[str]:
        """Return the name if it is a file's, and otherwise those of the files below it."""
        if name in self.files:
            return [name]
        # "0" is the character after the slash.
        first, last = (bisect_left(self._names, name + end) for end in "/0")
        return self._names[first:last]

    def download(self, name: str, limit: int | None = None) -> Pieces:
        """Yield a file's bytes, or its first `limit`. They count only if no error follows."""
        store = next(s for at, s in self._stores.items() if f"{name}/".startswith(f"{at}/"))
        return download(store, self.files[name], limit)
