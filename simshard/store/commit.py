"""Moves a dataset from one version to the next.

The one step that counts is the replacement of `manifest.json`. What comes before it adds files that
no version names, and what comes after it is derived from the manifest. `recover` undoes the first
and finishes the second, so a writer may die anywhere.
"""

import logging
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from simshard.model.errors import DamageError, UsageError
from simshard.model.handoffs import VerifiedShard
from simshard.model.manifest import Layout, Manifest, Metadata, Recipe, Shard, SplitManifest
from simshard.model.wording import listed
from simshard.store.base import MANIFEST, manifest_bytes
from simshard.store.catalog.statistics import split_contents, split_recipes, split_stats
from simshard.store.files import sync
from simshard.store.local import LocalStore
from simshard.store.locks import locked
from simshard.store.names import is_shard_file, is_single_tar
from simshard.store.state.known_damage import forget_damage
from simshard.store.state.ledger import Ledger, write_ledger

DerivedFiles = Callable[[Manifest], Mapping[str, bytes]]

log = logging.getLogger("simshard")


def check_writable(folder: LocalStore) -> None:
    """Refuse any folder that is neither a dataset nor empty."""
    if folder.root.exists() and not folder.root.is_dir():
        raise UsageError(f"{folder.root} is a file; the output must be a folder.")
    present = sorted(entry.name for entry in folder.root.glob("[!.]*"))
    if folder.current() is not None:
        return
    first_commit = ("data", "index") if folder.private.is_dir() else ()
    if foreign := [name for name in present if name not in (*first_commit, "lost+found")]:
        raise UsageError(
            f"{folder.root} is not a simshard dataset, and holds {listed(foreign)}. "
            "Nothing in it was touched; choose an empty or new folder."
        )


@contextmanager
def writing(folder: LocalStore, derived_files: DerivedFiles) -> Iterator[None]:
    """Lock the dataset as its only writer, and recover from any earlier writer's crash.

    It waits for another writer. The system releases the lock if this process dies.
    """
    check_writable(folder)
    folder.private.mkdir(parents=True, exist_ok=True)
    warn = partial(log.warning, "Waiting for another writer of %s to finish.", folder.root)
    with locked(folder.private / "lock", on_wait=warn):
        shutil.rmtree(folder.staged, ignore_errors=True)
        recover(folder, derived_files)
        try:
            yield
        except BaseException:
            # What fails here too is left to the next writer, and must not hide the first error.
            with suppress(OSError, DamageError):
                shutil.rmtree(folder.staged, ignore_errors=True)
                recover(folder, derived_files)
            raise
        _clear_staging(folder)


def _clear_staging(folder: LocalStore) -> None:
    """Delete the staging files, except the parts from which an interrupted ingest resumes."""
    if not any(folder.parts.glob("*")):
        shutil.rmtree(folder.staging, ignore_errors=True)
    shutil.rmtree(folder.staged, ignore_errors=True)


@contextmanager
def replacing(
    folder: LocalStore, derived_files: DerivedFiles, overwrite: bool
) -> Iterator[Manifest | None]:
    """Lock the folder to write a whole new dataset, and yield the version that it replaces."""
    with writing(folder, derived_files):
        base = folder.current()
        if base and not overwrite:
            raise UsageError(f"{folder.root} holds a dataset. Replace it with overwrite=True.")
        yield base
        write_ledger(folder, Ledger())
        shutil.rmtree(folder.parts, ignore_errors=True)


def next_manifest(
    folder: LocalStore,
    base: Manifest | None,
    verified: Iterable[VerifiedShard],
    layout: Layout,
    dropped: Collection[Shard] = (),
    *,
    afresh: bool = False,
    recipes: Mapping[str, Recipe] | None = None,
) -> Manifest:
    """Return the manifest of the version after `base`.

    The `dropped` shards are left out, and each verified shard replaces any shard of its number.
    With `afresh`, nothing of `base` is kept but the count of versions. `recipes` are those of
    the new samples.
    """
    kept = None if afresh else base
    splits = dict(kept.splits) if kept else {}
    gone = set(dropped)
    changed: dict[str, list[VerifiedShard]] = {
        name: [] for name, split in splits.items() if not gone.isdisjoint(split.shards)
    }
    for each in verified:
        changed.setdefault(each.plan.split, []).append(each)
    for name, new in changed.items():
        old = splits.get(name, SplitManifest())
        staying = [shard for shard in old.shards if shard not in gone]
        numbered = {shard.number: shard for shard in [*staying, *(each.shard for each in new)]}
        ordered = [numbered[number] for number in sorted(numbered)]
        splits[name] = SplitManifest(
            num_samples=sum(shard.num_samples for shard in ordered),
            next_key=max([old.next_key, *(each.plan.next_key for each in new)]),
            shards=ordered,
            stats=split_stats(folder.including_staged(), ordered),
            contents=split_contents(folder.including_staged(), ordered),
            recipes=split_recipes(folder.including_staged(), ordered),
        )
    known = {**(kept.recipes if kept else {}), **(recipes or {})}
    used = {name for split in splits.values() for name in split.recipes}
    version = base.version + 1 if base else 1
    return Manifest(
        format_version=max((s.contents.format_version for s in splits.values()), default=1),
        version=version,
        oldest_version=kept.oldest_version if kept else version,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        layout=layout,
        metadata=kept.metadata if kept else Metadata(),
        removed=kept.removed if kept else [],
        splits=splits,
        recipes={name: recipe for name, recipe in known.items() if name in used},
        parent=kept.parent if kept else None,
    )


def commit(folder: LocalStore, manifest: Manifest, derived_files: DerivedFiles) -> None:
    """Make `manifest` the current version.

    Its new files must be staged and synced, or already in place.
    """
    changed: set[Path] = set()
    written = set()
    for file in manifest.files:
        staged, target = folder.staged / file.path, folder.root / file.path
        if staged.exists():
            target = folder.incoming_file(file) if is_single_tar(file.path) else target
            _move(staged, target)
            written.add(file.path)
        elif not (target.exists() or folder.incoming_file(file).exists()):
            raise DamageError(f"{file.path} is missing, so nothing was committed")
        changed.update((target.parent, target.parent.parent))
    for directory in filter(Path.exists, (*sorted(changed), folder.root, folder.root.parent)):
        sync(directory)
    # From here on, only its copy says which files the outgoing version has.
    restore_manifest_copy(folder)
    folder.write(folder.root / MANIFEST, manifest_bytes(manifest))
    recover(folder, derived_files)
    forget_damage(folder, manifest, written)


def restore_manifest_copy(folder: LocalStore) -> None:
    """Write the current version's file in `versions/` again if it is damaged.

    A whole one is left alone, since readers hold their locks on it.
    """
    if current := folder.current():
        copy = folder.version_file(current.version)
        try:
            folder.parse(copy)
        except (DamageError, FileNotFoundError):
            folder.write(copy, manifest_bytes(current))


def _check_against_copy(folder: LocalStore, current: Manifest) -> None:
    """Refuse a manifest that came from elsewhere, by which this dataset's shards look unused."""
    copy = folder.version_file(current.version)
    try:
        committed = folder.parse(copy)
    except DamageError:
        return  # The manifest matches its own checksum, so it is the copy that is wrong.
    if committed != current:
        raise DamageError(
            f"{folder.root / MANIFEST} differs from its copy, {copy}. Nothing was changed. "
            "One of them is from another dataset: copy the right one over the other."
        )


def recover(folder: LocalStore, derived_files: DerivedFiles) -> None:
    """Make the folder match its manifest, by finishing or undoing an interrupted commit."""
    current = folder.current()
    versions = folder.versions()
    if current and versions and versions[-1] > current.version:
        raise DamageError(
            f"{folder.root / MANIFEST} is older than {folder.version_file(versions[-1])}. "
            "Copy that file over it."
        )
    # A version's own file is written last, so it marks the commit as finished.
    if current is None or current.version in versions:
        if current:
            _check_against_copy(folder, current)
        _clear_unnamed(folder, current, None)
        shutil.rmtree(folder.incoming, ignore_errors=True)
        return

    previous = folder.parse(folder.version_file(versions[-1])) if versions else None
    has_history = current.oldest_version < current.version
    _clear_unnamed(folder, current, previous if has_history else None)
    _swap_single_tars(folder, current, previous, has_history)
    # A file that has come back needs no retired copy, which would hide damage to it.
    for file in set(current.files) - set(previous.files if previous else ()):
        folder.retired_file(file).unlink(missing_ok=True)
    derived = derived_files(current)
    for path in derived_files(previous).keys() - derived.keys() if previous else ():
        (folder.root / path).unlink(missing_ok=True)
        # PLAID takes every folder in constants/ for a split.
        with suppress(OSError):
            (folder.root / path).parent.rmdir()
    for path, data in derived.items():
        if not (view := folder.root / path).is_file() or view.read_bytes() != data:
            folder.write(view, data)
    if not has_history:
        shutil.rmtree(folder.retired, ignore_errors=True)
        for version in versions:
            folder.version_file(version).unlink()
    folder.write(folder.version_file(current.version), manifest_bytes(current))


def _clear_unnamed(folder: LocalStore, current: Manifest | None, previous: Manifest | None) -> None:
    """Retire the shard files that only `previous` names, and delete those that nothing names."""
    named, retiring = ({f.path for f in m.files} if m else set() for m in (current, previous))
    for found in [*folder.root.glob("data/*/**/*"), *folder.root.glob("index/*/**/*")]:
        path = found.relative_to(folder.root).as_posix()
        if path in named or not is_shard_file(path):
            continue
        if path in retiring:
            _move(found, folder.retired / path)
            sync((folder.retired / path).parent)
        else:
            found.unlink()
        if not any(found.parent.iterdir()):
            found.parent.rmdir()


def _swap_single_tars(
    folder: LocalStore, current: Manifest, previous: Manifest | None, retire: bool
) -> None:
    """Move the current version's tars to `data/{split}.tar`, and retire or delete the old ones.

    Until then, readers find the new tars in the incoming folder.
    """
    new, old = (
        {f.path: f for f in m.files if is_single_tar(f.path)} if m else {}
        for m in (current, previous)
    )
    waiting = {path: file for path, file in new.items() if folder.incoming_file(file).exists()}
    for path, file in old.items():
        if (path in waiting or path not in new) and (folder.root / path).exists():
            if retire and file != new.get(path):
                _move(folder.root / path, folder.retired_file(file))
                sync(folder.retired_file(file).parent)
            elif path not in new:
                (folder.root / path).unlink()
    for path, file in waiting.items():
        _move(folder.incoming_file(file), folder.root / path)
        sync(folder.root / "data")


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
