"""Moves a dataset from one version to the next.

The one step that counts is the replacement of `manifest.json`. What comes before it adds files that
only the commit's note names, and what comes after it is derived from the manifest. `recover` undoes
the first and finishes the second, so a writer may die anywhere.
"""

import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from simshard.codec.checksums import checksum
from simshard.model.errors import DamageError, UsageError, log
from simshard.model.handoffs import VerifiedShard
from simshard.model.manifest import Layout, Manifest, Metadata, Recipe, Shard, SplitManifest
from simshard.model.wording import listed
from simshard.store.base import MANIFEST, manifest_bytes
from simshard.store.catalog.recipes import published_recipe
from simshard.store.catalog.statistics import split_contents, split_recipes, split_stats
from simshard.store.catalog.table import merge_catalogs
from simshard.store.files import sync
from simshard.store.history import shorten
from simshard.store.integrity.claim import claiming
from simshard.store.integrity.commit_note import COMMIT_NOTE, CommitNote, manifest_checksum
from simshard.store.integrity.damage import recording_damage
from simshard.store.integrity.ownership import checked_inventory, files_in
from simshard.store.integrity.recovery import DerivedFiles, recover
from simshard.store.local import LocalStore
from simshard.store.locks import locked
from simshard.store.names import is_single_tar
from simshard.store.schema.problem import with_problem
from simshard.store.state.known_damage import forget_damage
from simshard.store.state.ledger import LEDGER, Ledger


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
def only_writer(folder: LocalStore) -> Iterator[None]:
    """Wait for any other writer, and be the dataset's only one.

    The lock frees itself when its process dies. The claim holds where the lock does not reach.
    """

    @cache
    def warn_once() -> None:
        log.warning("Waiting for another writer of %s to finish.", folder.root)

    folder.private.mkdir(parents=True, exist_ok=True)
    with locked(folder.private / "lock", on_wait=warn_once), claiming(folder, warn_once):
        for left_behind in folder.staging.glob("next*"):
            folder.delete(left_behind)
        try:
            yield
        finally:
            shutil.rmtree(folder.staged, ignore_errors=True)


@contextmanager
def writing(folder: LocalStore, derived_files: DerivedFiles) -> Iterator[None]:
    """Be the dataset's only writer, recover from an earlier one's crash, and record any damage."""
    check_writable(folder)
    with only_writer(folder), recording_damage(folder):
        recover(folder, derived_files)
        try:
            yield
        except BaseException:
            # What fails here too is left to the next writer, and must not hide the first error.
            with suppress(OSError, DamageError):
                shutil.rmtree(folder.staged, ignore_errors=True)
                recover(folder, derived_files)
            raise
        # An interrupted ingest resumes from its parts.
        if not any(folder.parts.glob("*")):
            folder.delete(folder.staging)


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
        LEDGER.write(folder, Ledger())
        folder.delete(folder.parts)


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
    for written in verified:
        changed.setdefault(written.plan.split, []).append(written)
    for name, new in changed.items():
        old = splits.get(name, SplitManifest())
        staying = [shard for shard in old.shards if shard not in gone]
        numbered = {
            shard.number: shard for shard in [*staying, *(written.shard for written in new)]
        }
        ordered = [numbered[number] for number in sorted(numbered)]
        splits[name] = SplitManifest(
            num_samples=sum(shard.num_samples for shard in ordered),
            next_key=max([old.next_key, *(written.plan.next_key for written in new)]),
            shards=ordered,
            stats=split_stats(folder.including_staged(), ordered),
            contents=split_contents(folder.including_staged(), ordered),
            recipes=split_recipes(folder.including_staged(), ordered),
        )
    known = {**(kept.recipes if kept else {}), **(recipes or {})}
    used = {name for split in splits.values() for name in split.recipes}
    version = base.version + 1 if base else 1
    return Manifest(
        version=version,
        oldest_version=kept.oldest_version if kept else version,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        layout=layout,
        metadata=kept.metadata if kept else Metadata(),
        removed=kept.removed if kept else [],
        splits=splits,
        recipes={name: published_recipe(own) for name, own in known.items() if name in used},
        parent=kept.parent if kept else None,
        restored=kept.restored if kept else {},
        stored_schema=kept.stored_schema if kept else None,
    )


def commit(folder: LocalStore, manifest: Manifest, derived_files: DerivedFiles) -> None:
    """Make `manifest` the current version.

    Its new files must be staged and synced, or already in place.
    """
    # Whatever the change, the schema and its problem must name what is there now.
    paths = {path for split in manifest.splits.values() for path in split.stats}
    derived = {
        "format_version": manifest.needed_format_version,
        "stored_schema": (schema := manifest.stored_schema and manifest.stored_schema.only(paths)),
        "metadata": with_problem(manifest.metadata, manifest, schema),
    }
    manifest = manifest.model_copy(update=derived)
    current = folder.current()
    found = checked_inventory(folder, current)
    if current and not found.is_finished:
        # From here on, only its copy says which files the outgoing version has.
        folder.write(folder.version_file(current.version), manifest_bytes(current))
    staged = folder.staged
    staged_paths = set(files_in(staged))
    new = [file for file in manifest.files if file.path in staged_paths]
    present = found.present | staged_paths
    for file in (file for file in manifest.files if file.path not in present):
        if not ((folder.root / file.path).exists() or folder.incoming_file(file).exists()):
            raise DamageError(f"{file.path} is missing, so nothing was committed")
    data, added = manifest_bytes(manifest), [*found.uncommitted, *(file.path for file in new)]
    note = CommitNote(before=manifest_checksum(folder), after=checksum(data), added=added)
    COMMIT_NOTE.write(folder, note)
    for file in new:
        target = folder.incoming_file(file) if is_single_tar(file.path) else folder.root / file.path
        folder.move(staged / file.path, target)
    changed = {folder.root / above for path in added for above in Path(path).parents}
    for directory in filter(Path.exists, (*changed, folder.incoming, folder.root.parent)):
        sync(directory)
    folder.write(folder.root / MANIFEST, data)
    recover(folder, derived_files)
    forget_damage(folder, manifest, set(added))
    # These only save space and time, so the commit stands whatever becomes of them.
    shorten(folder, manifest)
    with suppress(DamageError, OSError):
        merge_catalogs(folder, manifest.shards)
