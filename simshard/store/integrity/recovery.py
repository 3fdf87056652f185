"""Makes a dataset's folder match its manifest, by finishing or undoing an interrupted commit."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from simshard.model.errors import log
from simshard.model.manifest import Manifest, Shard, StoredFile
from simshard.model.wording import counted
from simshard.store.base import manifest_bytes
from simshard.store.files import sync
from simshard.store.integrity.commit_note import COMMIT_NOTE
from simshard.store.integrity.ownership import checked_inventory, whole_copy
from simshard.store.local import LocalStore
from simshard.store.names import is_single_tar

# Given a folder, its current version and the one before, it returns the new content of each file
# that is derived from the manifest, by path. None is for a file that goes.
DerivedFiles = Callable[[LocalStore, Manifest, Manifest | None], Mapping[str, bytes | None]]


def recover(folder: LocalStore, derived_files: DerivedFiles) -> None:
    """Finish or undo an interrupted commit. The caller is the dataset's writer.

    If the manifest is not this folder's, it raises `DamageError` and changes nothing.
    """
    current = folder.current()
    files = checked_inventory(folder, current)
    keeps_history = not (
        files.is_own_commit and current and current.oldest_version == current.version
    )
    if files.is_own_commit and (note := COMMIT_NOTE.read(folder)) and note.added:
        # The commit stands. Even if the old manifest is put back, it must not be undone.
        COMMIT_NOTE.write(folder, note.model_copy(update={"added": []}))
    for path in files.uncommitted:
        (folder.set_aside if files.missing else folder.delete)(folder.root / path)
    for path in files.outgoing:
        if keeps_history:
            folder.move(folder.root / path, folder.retired / path)
            sync((folder.retired / path).parent)
        else:
            folder.delete(folder.root / path)
    for path in files.unknown:
        folder.set_aside(folder.root / path)
    if files.unknown:
        count = counted(len(files.unknown), "file")
        log.warning("Moved %s that no version names to %s.", count, folder.aside)
    for emptied in {(folder.root / path).parent for path in files.unnamed}:
        with suppress(OSError):
            folder.through_claim(emptied).rmdir()
    if current:
        for file in (file for file in current.files if file.path in files.misplaced):
            if (folder.root / file.path).exists():
                folder.set_aside(folder.root / file.path)
            folder.move(folder.retired_file(file), folder.root / file.path)
        if files.outgoing or folder.incoming.exists() or not files.is_finished:
            _finish(folder, current, derived_files, keeps_history)
        # The copy marks the end. A whole one is left alone, since readers hold their locks on it.
        if not files.is_finished:
            folder.write(folder.version_file(current.version), manifest_bytes(current))
    folder.delete(folder.incoming)
    COMMIT_NOTE.write(folder, None)


def _finish(
    folder: LocalStore, current: Manifest, derived_files: DerivedFiles, keeps_history: bool
) -> None:
    """Do what follows the replacement of the manifest."""
    earlier = [version for version in folder.versions() if version < current.version]
    previous = whole_copy(folder, earlier[-1]) if earlier else None
    _swap_single_tars(folder, current, previous, keeps_history)
    # A file that has come back needs no retired copy, which would hide damage to it.
    new = set(current.shards).difference(previous.shards) if previous else ()
    old = set(previous.shards).difference(current.shards) if previous else ()
    for file in _files_of(new) - _files_of(old):
        if (folder.root / file.path).exists():
            folder.delete(folder.retired_file(file))
    for path, data in derived_files(folder, current, previous).items():
        view = folder.root / path
        if data is None:
            folder.delete(view)
            # PLAID takes every folder in constants/ for a split.
            with suppress(OSError):
                folder.through_claim(view.parent).rmdir()
        elif not view.is_file() or view.read_bytes() != data:
            folder.write(view, data)
    if not keeps_history:
        folder.delete(folder.retired)
        for version in earlier:
            folder.delete(folder.version_file(version))


def _files_of(shards: Iterable[Shard]) -> set[StoredFile]:
    return {file for shard in shards for file in shard.files}


def _swap_single_tars(
    folder: LocalStore, current: Manifest, previous: Manifest | None, retire: bool
) -> None:
    """Move the current version's tars to `data/{split}.tar`, and retire or delete the old ones.

    Until then, readers find the new tars in the incoming folder.
    """
    new, old = (
        {s.tar.path: s.tar for s in m.shards if is_single_tar(s.tar.path)} if m else {}
        for m in (current, previous)
    )
    waiting = {path: file for path, file in new.items() if folder.incoming_file(file).exists()}
    for path, file in old.items():
        if folder.retired_file(file).exists():
            continue  # The name has passed on already.
        if (path in waiting or path not in new) and (folder.root / path).exists():
            if retire and file != new.get(path):
                folder.move(folder.root / path, folder.retired_file(file))
                sync(folder.retired_file(file).parent)
            elif path not in new:
                folder.delete(folder.root / path)
    for path, file in waiting.items():
        folder.move(folder.incoming_file(file), folder.root / path)
        sync(folder.root / "data")
