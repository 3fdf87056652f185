"""Download: copy a whole remote dataset into a folder."""

import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from pathlib import Path

from simshard.codec.checksums import Hasher, checksum_of_json
from simshard.execution import progress
from simshard.model.errors import DamageError
from simshard.model.manifest import Change, Manifest, StoredFile
from simshard.publishing.lineage import identity, remember
from simshard.remote.store import RemoteStore
from simshard.store.base import cache_key
from simshard.store.commit import commit, replacing
from simshard.store.files import checksum_of_file, chunks, sync
from simshard.store.local import LocalStore
from simshard.writing.derived_files import derived_files

_AT_ONCE = 4


def unfinished(folder: LocalStore) -> Path:
    """Return the folder where fetched files wait, through any failure, until the commit."""
    return folder.staging / "download"


def download(remote: RemoteStore, manifest: Manifest, folder: LocalStore, overwrite: bool) -> None:
    """Fetch the files that the folder lacks, check them, and commit them all at once."""
    current = folder.current()
    is_same = current is not None and identity(current) == identity(manifest)
    if is_same and all(_is_whole(folder.root / file.path, file) for file in manifest.files):
        return
    with replacing(folder, derived_files, overwrite) as base:
        present = set(base.files) if base else set()
        lacking = [
            file
            for file in manifest.files
            if file not in present or not _is_whole(folder.root / file.path, file)
        ]
        for file, path in zip(lacking, _fetch_all(remote, lacking, folder), strict=True):
            folder.move(path, folder.staged / file.path)
        remember(folder, manifest)
        version = max(manifest.version, base.version + 1 if base else 1)
        own = {"version": version, "oldest_version": version, "change": Change(action="download")}
        commit(folder, manifest.model_copy(update=own), derived_files)


def _is_whole(path: Path, file: StoredFile) -> bool:
    with suppress(FileNotFoundError):
        return checksum_of_file(path) == file.xxh3
    return False


def _fetch_all(remote: RemoteStore, files: list[StoredFile], folder: LocalStore) -> list[Path]:
    unfinished(folder).mkdir(parents=True, exist_ok=True)
    # Two splits may have files with the same content.
    paths = [
        unfinished(folder) / f"{checksum_of_json(cache_key(f))}-{Path(f.path).name}" for f in files
    ]
    progress.expect("download", len(files), "files")
    stop = threading.Event()
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        try:
            pairs = zip(files, paths, strict=True)
            for done in as_completed(
                [threads.submit(_fetch, remote, *pair, stop) for pair in pairs]
            ):
                done.result()
                progress.advance("download")
        finally:
            stop.set()
    return paths


def _fetch(remote: RemoteStore, file: StoredFile, path: Path, stop: threading.Event) -> None:
    """Fetch a file, resuming from the bytes that `path` has. If it is wrong, begin again once."""
    for _ in range(2):
        if stop.is_set():
            return
        hasher = Hasher()
        path.touch()
        # Not appending: a writer that was taken for dead then only writes the same bytes again.
        with path.open("r+b") as saved:
            for piece in chunks(saved, 0, file.size + 1):
                hasher.update(piece)
            with closing(remote.chunks(file, saved.tell(), file.size)) as pieces:
                for piece in pieces:
                    hasher.update(piece)
                    saved.write(piece)
                    if stop.is_set():
                        return
        if hasher.hexdigest() == file.xxh3:
            sync(path)
            return
        path.unlink()
    raise DamageError(f"{file.path} from {remote.name} does not match its checksum.")
