"""A dataset in a local folder: where each file is, and which versions there are."""

from contextlib import suppress
from io import FileIO
from os import PathLike
from pathlib import Path
from typing import Any

from simshard.model.errors import DamageError, NoDatasetError, UsageError
from simshard.model.manifest import Manifest, StoredFile
from simshard.model.paths import local_path
from simshard.model.wording import listed
from simshard.store.base import MANIFEST, Store, parse_manifest
from simshard.store.files import write_atomically
from simshard.store.locks import HeldLock, try_lock
from simshard.store.names import is_single_tar


class LocalStore(Store):
    """A dataset's folder. Making one touches nothing on the disk."""

    def __init__(self, root: str | PathLike[str]) -> None:
        self.root = local_path(root)
        self.private = self.root / ".simshard"
        self.retired = self.private / "retired"
        self.incoming = self.private / "incoming"
        self.staging = self.private / "staging"
        self.parts = self.staging / "parts"
        # Laid out like the dataset, so that a commit moves each file to the same path.
        self.staged = self.staging / "next"
        self._staged_first = False
        self._pins: dict[int, HeldLock | None] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pins": dict.fromkeys(self._pins)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for version in self._pins:
            self._pin(version)

    def _pin(self, version: int) -> None:
        """Keep a version from being pruned, with a shared lock on its file.

        Pruning stops at the first locked version, so the one before will do where a commit has yet
        to write this one's file.
        """
        self._pins[version] = None
        for each in (version, version - 1):
            # A file system without locks can still be read.
            with suppress(OSError):
                self._pins[version] = try_lock(self.version_file(each), shared=True)
                return

    def including_staged(self) -> "LocalStore":
        """Return the writer's view, which also finds the files that are staged."""
        view = LocalStore(self.root)
        view._staged_first = True
        return view

    def version_file(self, version: int) -> Path:
        """Return the path of a version's copy of its manifest."""
        return self.root / "versions" / f"{version:06d}.json"

    def versions(self) -> list[int]:
        """List the versions that have a file in `versions/`, oldest first."""
        files = (self.root / "versions").glob("*.json")
        return sorted(int(file.stem) for file in files if file.stem.isdecimal())

    def current(self) -> Manifest | None:
        """Return the current version's manifest, or None if none was ever committed."""
        # Listed first, since a writer at work makes the manifest before the version's own file.
        kept = self.versions()
        if (self.root / MANIFEST).is_file():
            try:
                return self.parse(self.root / MANIFEST)
            except DamageError as error:
                if kept:
                    error.add_note(f"Restore it by copying {self.version_file(kept[-1])}.")
                raise
        if kept:
            raise DamageError(
                f"{self.root} has lost its {MANIFEST}. "
                f"Restore it by copying {self.version_file(kept[-1])}."
            )
        return None

    def committed(self) -> Manifest:
        """Return the current version's manifest, or raise if this is not a dataset."""
        current = self.current()
        if current is None:
            why = f"it has no {MANIFEST}" if self.root.is_dir() else "there is no such folder"
            if self.root.is_file():
                why = "it is a file. Give the dataset's folder"
            elif self.private.is_dir():
                why = "nothing has been committed to it yet"
            raise NoDatasetError(f"{self.root} is not a simshard dataset: {why}.")
        return current

    def manifest(self, version: int | None = None) -> Manifest:
        """Return a version's manifest, and keep it from pruning while this object lives."""
        current = self.committed()
        if version is None or version == current.version:
            self._pin(current.version)
            return current
        self._pin(version)
        kept = self.history(current)
        if version not in kept:
            raise UsageError(f"{self.root} has no version {version}; it has {listed(kept)}.")
        return self.parse(self.version_file(version))

    def history(self, current: Manifest) -> list[int]:
        """List the versions that can be opened, oldest first."""
        older = (v for v in self.versions() if current.oldest_version <= v < current.version)
        return [*older, current.version]

    def parse(self, path: Path) -> Manifest:
        """Read and check one of this dataset's manifest files."""
        return parse_manifest(path.read_bytes(), str(path), expected=bool(self.versions()))

    def incoming_file(self, file: StoredFile) -> Path:
        """Return where a single tar waits, during a commit, for its name to be free."""
        return self.incoming / f"{file.xxh3}-{Path(file.path).name}"

    def retired_file(self, file: StoredFile) -> Path:
        """Return where a file is kept once only older versions name it."""
        return self.retired / (f"data/{file.xxh3}.tar" if is_single_tar(file.path) else file.path)

    def open(self, file: StoredFile) -> FileIO:
        """Open a file of any kept version."""
        single = is_single_tar(file.path)
        if not (single or self._staged_first):
            # The usual case, without the cost of making paths for each sample that is read.
            with suppress(FileNotFoundError):
                return FileIO(f"{self.root}/{file.path}")
        # In the order in which commits move a file, so that a reader cannot miss one on the move.
        home, retired = self.root / file.path, self.retired_file(file)
        candidates = [
            *([self.staged / file.path] if self._staged_first else []),
            *([self.incoming_file(file)] if single else []),
            *(home, retired, home),
        ]
        for path in candidates:
            with suppress(FileNotFoundError):
                opened = FileIO(path)
                # The name may have passed to a later version's tar.
                if not (single and path == home and retired.exists()):
                    return opened
                opened.close()
        raise DamageError(f"{file.path} is missing")

    def write(self, path: Path, data: bytes) -> None:
        """Replace a file of this dataset in one step, and sync it."""
        write_atomically(path, data, self.staging)
