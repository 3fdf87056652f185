"""The folder in which one run at a URL is read, and the files that it shares with other runs."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from simshard.codec.checksums import checksum_of_json
from simshard.sources.mirror.folders import Mirror
from simshard.store.locks import locked

_ONE_TIME = 1_000_000_000


class RunMirror(Mirror):
    """The folder in which one run is read. It is deleted at the end of its `with` block.

    A file outside the run's `own` paths may be needed by the next run too. It is downloaded to a
    shared folder, linked from there, and deleted when a run ends that did not need it.
    """

    has_placeholders = False

    def __init__(self, root: Path, index: Mirror, own: list[Path]) -> None:
        super().__init__(root, index.listing, index.cache)
        self.index, self._shared = index, index.root / "shared"
        self._own = tuple(f"{index.name_of(path)}/" for path in own)
        self._linked: set[str] = set()

    def __exit__(self, *failure: Any) -> None:
        super().__exit__(*failure)
        shutil.rmtree(self.root, ignore_errors=True)
        for file in self._shared.glob("*.file"):
            with suppress(FileNotFoundError):
                if file.name not in self._linked and file.stat().st_nlink == 1:
                    file.unlink()

    @contextmanager
    def showing(self, paths: Iterable[Path]) -> Iterator[None]:
        """Have placeholders at and below these paths inside the block, to choose files by."""
        names = [name for path in paths for name in self.listing.names_at(self.name_of(path))]
        self.has_placeholders = True
        try:
            self.add_placeholders(names)
            yield
        finally:
            for path in filter(self.lacks, map(self.path_of, names)):
                path.unlink(missing_ok=True)
            self.has_placeholders = False

    def _fetch(self, name: str) -> None:
        target = self.path_of(name)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        if not self.index.lacks(fetched := self.index.path_of(name)):
            shutil.copyfile(fetched, target)
        elif f"{name}/".startswith(self._own):
            self.save(name, target, is_cached=False)
        else:
            self._link(name, target)
        # The order of an upload says nothing of the order in which a solver wrote.
        file = self.listing.files[name]
        time = file.modified if file.is_on_a_disk else _ONE_TIME
        os.utime(target, (time, time))

    def _link(self, name: str, target: Path) -> None:
        """Get a file from the shared folder, or else download it and put it there too."""
        shared = self._shared / f"{checksum_of_json(name)}.file"
        self._linked.add(shared.name)
        (locks := self._shared / "locks").mkdir(parents=True, exist_ok=True)
        self._downloading.append(name)  # perhaps by another worker
        try:
            with locked(locks / shared.name):
                # It may be deleted at any moment, and some file systems have no links.
                with suppress(OSError):
                    target.hardlink_to(shared)
                    return
                self.save(name, target, is_cached=False)
                with suppress(OSError):
                    shared.hardlink_to(target)
        finally:
            self._downloading.remove(name)
