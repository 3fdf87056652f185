"""A dataset in a local folder: where each file is, and which versions there are."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from simshard.model.errors import DamageError, NoDatasetError, UsageError
from simshard.model.manifest import Manifest, StoredFile
from simshard.model.paths import local_path
from simshard.model.wording import listed, repair_command
from simshard.store.base import MANIFEST, FileState, Store, parse_manifest
from simshard.store.files import sync
from simshard.store.locks import HeldLock, try_lock
from simshard.store.names import is_single_tar
from simshard.store.short_copies import VersionCopy, VersionReader, version_path

_VERSION_FILE = re.compile(r"([0-9]{6}|[1-9][0-9]{6,})\.json")


class _Writer(NamedTuple):
    """This process as a dataset's writer."""

    root: Path  # the dataset's folder, by way of the claim
    staged: Path
    intact: set[str]  # the paths of the files that `check` has passed


# By a dataset's folder. Each stage makes a `LocalStore` of its own, in any thread.
_writers: dict[Path, _Writer] = {}


class LocalStore(Store):
    """A dataset's folder. Making one touches nothing on the disk."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = local_path(root)
        self.private = self.root / ".simshard"
        self.retired = self.private / "retired"
        self.incoming = self.private / "incoming"
        self.staging = self.private / "staging"
        self.parts = self.staging / "parts"
        self.aside = self.private / "set-aside"
        self._staged_first = False
        self._pins: dict[int, HeldLock | None] = {}
        self._bases: dict[str, Manifest] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pins": dict.fromkeys(self._pins), "_bases": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for version in self._pins:
            self._pin(version)

    def _pin(self, version: int) -> None:
        """Keep a version from being pruned, with a shared lock on its file.

        Pruning stops at the first locked version, so the one before will do where a commit has yet
        to write this one's file, or is replacing it by a short copy.
        """
        self._pins[version] = None
        for pinned in (version, version - 1):
            # A file system without locks can still be read.
            with suppress(OSError):
                file = self.version_file(pinned)
                if (lock := try_lock(file, shared=True)) and lock.is_on(file):
                    self._pins[version] = lock
                    return

    @property
    def staged(self) -> Path:
        """The writer's own folder for new files, which is laid out like the dataset."""
        writer = _writers.get(self.root)
        return writer.staged if writer else self.staging / "next"

    @contextmanager
    def claimed(self, claim: Path) -> Iterator[None]:
        """Let this process write, move and delete only for as long as the folder `claim` exists.

        Each such path goes into `claim` and out again by `..`, so the system makes that check in
        the same call as the change.
        """
        way_out = os.path.relpath(self.root.resolve(), claim.resolve())
        _writers[self.root] = _Writer(claim / way_out, self.staging / f"next-{claim.name}", set())
        try:
            yield
        finally:
            del _writers[self.root]

    def through_claim(self, path: Path) -> Path:
        """Return the path by which the writer changes a file of this dataset."""
        writer = _writers.get(self.root)
        return writer.root / path.relative_to(self.root) if writer else path

    def including_staged(self) -> "LocalStore":
        """Return the writer's view, which also finds the files that are staged."""
        view = LocalStore(self.root)
        view._staged_first = True
        return view

    def version_file(self, version: int) -> Path:
        """Return the path of a version's copy of its manifest."""
        return self.root / version_path(version)

    def versions(self) -> list[int]:
        """List the versions that have a file in `versions/`, oldest first."""
        try:
            names = os.listdir(self.root / "versions")  # noqa: PTH208 (there may be thousands)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return []
        return sorted(int(name[:-5]) for name in filter(_VERSION_FILE.fullmatch, names))

    def current(self) -> Manifest | None:
        """Return the current version's manifest, or None if none was ever committed."""
        path = self.root / MANIFEST
        with suppress(OSError, DamageError):
            if path.is_file():
                return parse_manifest(path.read_bytes(), str(path), expected=True)
        # Listed first, since a writer at work makes the manifest before the version's own file.
        kept = self.versions()
        try:
            if path.is_file():
                return parse_manifest(path.read_bytes(), str(path), expected=bool(kept))
            if kept:
                raise DamageError(f"{self.root} has lost its {MANIFEST}.")
        except DamageError as error:
            if kept:
                how = f"Restore it by copying {self.version_file(kept[-1])}, if that is its copy."
                how += " A repair checks that, and does it:"
                error.add_note(f"{how}\n{repair_command(self.root)}")
            raise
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
        return self.read_version(version)

    def read_version(self, version: int) -> Manifest:
        """Read a version's copy in `versions/`, or raise `DamageError`."""
        return self.read_copy(version).manifest

    def read_copy(self, version: int) -> VersionCopy:
        """Read a version as `read_version` does, with its checksum."""

        def fetch(path: str) -> bytes:
            try:
                return (self.root / path).read_bytes()
            except FileNotFoundError:
                raise DamageError(f"{self.root / path} is missing.") from None

        return VersionReader(str(self.root), fetch, self._bases).read(version)

    def history(self, current: Manifest) -> list[int]:
        """List the versions that can be opened, oldest first."""
        older = (v for v in self.versions() if current.oldest_version <= v < current.version)
        return [*older, current.version]

    def incoming_file(self, file: StoredFile) -> Path:
        """Return where a single tar waits, during a commit, for its name to be free."""
        return self.incoming / f"{file.xxh3}-{Path(file.path).name}"

    def retired_file(self, file: StoredFile) -> Path:
        """Return where a file is kept once only older versions name it."""
        return self.retired / (f"data/{file.xxh3}.tar" if is_single_tar(file.path) else file.path)

    def locate(self, file: StoredFile) -> Path | None:
        """Return where a file of any kept version lies, or None if it is missing."""
        places = [self.root / file.path, self.retired_file(file)]
        if is_single_tar(file.path):
            # Its name may be another version's.
            places = [self.incoming_file(file), *reversed(places)]
        return next((path for path in places if path.exists()), None)

    def state(self, path: str) -> FileState:
        try:
            status = os.stat(f"{self.root}/{path}")  # noqa: PTH116 (a path for each read is slow)
        except FileNotFoundError:
            raise DamageError(f"{path} is missing") from None
        return FileState(status.st_size, f"{status.st_ino} {status.st_mtime_ns}")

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

    def check(self, files: Iterable[StoredFile]) -> None:
        """Raise `DamageError` unless the files match their checksums. A writer reads each once."""
        writer = _writers.get(self.root)
        intact = writer.intact if writer else set()
        for file in files:
            if file.path not in intact:
                self.read(file)
                intact.add(file.path)

    def write(self, path: Path, data: bytes) -> None:
        """Replace a file of this dataset in one step, and sync it."""
        # Others keep out of the staging folder, which a writer may clear at any time.
        scratch = self.staged if self.root in _writers else self.private
        scratch.mkdir(parents=True, exist_ok=True)
        temporary = scratch / f"{uuid4().hex}.tmp"
        temporary.write_bytes(data)
        sync(temporary)
        self.move(temporary, path)
        sync(path.parent)

    def move(self, source: Path, target: Path) -> None:
        """Rename a file of this dataset, over any file at `target`."""
        target.parent.mkdir(parents=True, exist_ok=True)
        self.through_claim(source).replace(target)

    def delete(self, path: Path) -> None:
        """Delete a file of this dataset, or a folder with its content, if it is there."""
        with suppress(FileNotFoundError):
            if path.is_dir() and not path.is_symlink():
                # Not `rmtree`, which opens the folder once and would then outlive the claim.
                for entry in path.iterdir():
                    self.delete(entry)
                # NFS keeps a deleted file under another name while it is open.
                with suppress(OSError):
                    self.through_claim(path).rmdir()
            else:
                self.through_claim(path).unlink()

    def set_aside(self, path: Path) -> Path:
        """Move a file out of the dataset to where nothing reads or deletes it, and return that."""
        target = self.aside / path.relative_to(
            self.private if self.private in path.parents else self.root
        )
        if target.exists():
            target = target.with_stem(f"{target.stem}.{uuid4().hex[:8]}")
        self.move(path, target)
        return target
