"""A dataset's folder: where things are, and checked reads of them."""

import json
from io import FileIO
from os import PathLike
from pathlib import Path

from pydantic import ValidationError

from simshard.model.errors import DamageError, SimshardError, UsageError
from simshard.model.manifest import FORMAT, FORMAT_VERSION, Manifest, Shard, StoredFile
from simshard.model.wording import listed
from simshard.store.files import checksum, write_atomically
from simshard.store.shard_writer import IndexEntry

MANIFEST = "manifest.json"


class Folder:
    def __init__(self, root: str | PathLike[str]) -> None:
        self.root = Path(root).expanduser().absolute()
        self.private = self.root / ".simshard"
        self.retired = self.private / "retired"
        self.staging = self.private / "staging"
        self.parts = self.staging / "parts"
        # Laid out like the dataset, so that a commit moves each file to the same path.
        self.staged = self.staging / "next"
        # In the order in which commits move a file, so that a reader cannot miss one on the move.
        self._places = [self.root, self.retired]

    def including_staged(self) -> "Folder":
        """The writer's view, which also finds the files of the version that is being staged."""
        view = Folder(self.root)
        view._places.insert(0, self.staged)
        return view

    def version_file(self, version: int) -> Path:
        return self.root / "versions" / f"{version:06d}.json"

    def versions(self) -> list[int]:
        files = (self.root / "versions").glob("*.json")
        return sorted(int(file.stem) for file in files if file.stem.isdecimal())

    def current(self) -> Manifest | None:
        """The current version, or None if none was ever committed."""
        # Listed first, since a writer at work makes the manifest before the version's own file.
        kept = self.versions()
        if (self.root / MANIFEST).is_file():
            return self.parse(self.root / MANIFEST)
        if kept:
            raise DamageError(
                f"{self.root} has lost its {MANIFEST}. "
                f"Restore it by copying {self.version_file(kept[-1])}."
            )
        return None

    def manifest(self, version: int | None = None) -> Manifest:
        current = self.current()
        if current is None:
            why = f"it has no {MANIFEST}" if self.root.is_dir() else "there is no such folder"
            if self.private.is_dir():
                why = "nothing has been committed to it yet"
            raise UsageError(f"{self.root} is not a simshard dataset: {why}.")
        if version is None or version == current.version:
            return current
        kept = [each for each in self.versions() if each >= current.oldest_version]
        if version not in kept:
            raise UsageError(f"{self.root} has no version {version}; it has {listed(kept)}.")
        return self.parse(self.version_file(version))

    def parse(self, path: Path) -> Manifest:
        try:
            document = json.loads(path.read_bytes())
        except ValueError as error:
            raise DamageError(f"{path} is not valid JSON: {error}.") from None
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            kind = DamageError if self.versions() else UsageError
            raise kind(f"{path} is not the manifest of a simshard dataset.")
        found = document.get("format_version")
        if isinstance(found, int) and found > FORMAT_VERSION:
            raise SimshardError(
                f"{self.root} has format version {found}, and this simshard reads up to "
                f"{FORMAT_VERSION}. Upgrade simshard."
            )
        try:
            return Manifest.model_validate(document)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise DamageError(f"{path} is not a valid manifest: {where}: {first['msg']}.") from None

    def open(self, file: StoredFile) -> FileIO:
        """Open a file of any kept version."""
        for base in self._places:
            try:
                return FileIO(base / file.path)
            except FileNotFoundError:
                continue
        raise DamageError(f"{file.path} is missing")

    def read(self, file: StoredFile) -> bytes:
        with self.open(file) as opened:
            data = opened.readall()
        if checksum(data) != file.xxh3:
            raise DamageError(f"{file.path} does not match its checksum")
        return data

    def index(self, shard: Shard) -> list[IndexEntry]:
        entries: list[IndexEntry] = json.loads(self.read(shard.index))["samples"]
        if len(entries) != shard.num_samples:
            raise DamageError(
                f"{shard.index.path} lists {len(entries)} samples, "
                f"and the manifest {shard.num_samples}"
            )
        return entries

    def write(self, path: Path, data: bytes) -> None:
        write_atomically(path, data, self.staging)
