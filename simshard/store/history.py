"""Lists a dataset's versions, and shortens and prunes the old ones."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

from simshard.config.operation import DEFAULT_RETENTION, Retention
from simshard.model.errors import DamageError, UsageError
from simshard.model.handoffs import Pruned
from simshard.model.manifest import Change, Manifest, Record, Shard
from simshard.model.wording import repair_command
from simshard.store.base import manifest_bytes
from simshard.store.files import sync
from simshard.store.local import LocalStore
from simshard.store.locks import try_lock
from simshard.store.short_copies import (
    MIN_SHARDS,
    WHOLE_EVERY,
    base_of,
    based_on,
    shortened,
    stored_base,
)
from simshard.store.state.known_damage import KNOWN_DAMAGE, known_damage
from simshard.store.state.saved_settings import SETTINGS


class Version(Record):
    """One version, as `simshard log` shows it."""

    version: int
    created: str
    change: Change
    num_samples: dict[str, int]


def _read(folder: LocalStore, current: Manifest, version: int) -> Manifest:
    return current if version == current.version else folder.read_version(version)


def list_versions(folder: LocalStore, current: Manifest) -> list[Version]:
    """List the versions that can be opened, newest first."""
    manifests = (_read(folder, current, version) for version in reversed(folder.history(current)))
    return [Version.model_validate(manifest, from_attributes=True) for manifest in manifests]


def expired_versions(
    history: list[int], retention: Retention, began: Callable[[int], datetime]
) -> Iterator[int]:
    """Yield the versions that `retention` does not keep, oldest first.

    `began` gives the time at which a version became the current one.
    """
    cutoff = datetime.now(UTC) - timedelta(days=retention.days)
    for version, successor in list(pairwise(history))[: max(len(history) - retention.versions, 0)]:
        # A version's age counts from when it stopped being current.
        if began(successor) > cutoff:
            return
        yield version


def prune(folder: LocalStore, current: Manifest, retention: Retention) -> Pruned:
    """Delete the versions that `retention` does not keep. The caller holds the writer's lock.

    Versions go oldest first, and then the files that none names any more, so every version that is
    left can be opened, wherever this stops.
    """

    def began(version: int) -> datetime:
        return datetime.fromisoformat(_read(folder, current, version).created)

    history = folder.history(current)
    expired = list(expired_versions(history, retention, began))
    if expired and retention == DEFAULT_RETENTION and SETTINGS.is_lost(folder):
        raise UsageError(
            f"The retention of {folder.root} was lost with its saved settings, so no version was "
            "pruned. Give --keep-versions or --keep-days, or ingest with your configuration file."
        )
    if expired:
        _check_whole(folder, current)
    pruned, in_use, nbytes = [], None, 0
    for version in expired:
        file = folder.version_file(version)
        if (lock := try_lock(file)) is None:
            in_use = version
            break
        try:
            nbytes += file.stat().st_size
            folder.delete(file)
        finally:
            lock.release()
        pruned.append(version)
    sync(folder.version_file(current.version).parent)

    unneeded = unneeded_files(folder, current)
    if unneeded and not expired:
        _check_whole(folder, current)
    for file in unneeded:
        nbytes += file.stat().st_size
        folder.delete(file)
    return Pruned(versions=pruned, nbytes=nbytes, in_use=in_use)


def unneeded_files(folder: LocalStore, current: Manifest) -> list[Path]:
    """List the retired files that no kept version names."""
    shards = set[Shard]()
    for version in folder.history(current)[:-1]:
        shards.update(folder.read_version(version).shards)
    needed = {folder.retired_file(file) for shard in shards for file in shard.files}
    return [path for path in folder.retired.rglob("*") if path.is_file() and path not in needed]


def shorten(folder: LocalStore, current: Manifest, *, whole_history: bool = False) -> None:
    """Replace the copies that a commit has made due by short ones, or else all that are whole.

    The last two versions stay whole, to take the place of a lost manifest. So does the oldest,
    which leaves a reader an earlier file to lock while its own is replaced.
    """
    newest, history = current.version - 1, set(folder.history(current)[1:-1])
    for version in sorted(history, reverse=True) if whole_history else based_on(newest):
        base = base_of(version, newest)
        # A damaged copy is left for `verify` to find, and a full disk fails no commit here.
        with suppress(DamageError, OSError):
            if version % WHOLE_EVERY and version in history and base in history:
                _shorten(folder, version, base)


def _shorten(folder: LocalStore, version: int, base: int) -> None:
    file = folder.version_file(version)
    old_base = stored_base(file.read_bytes())
    # A reader's lock would stay on the file that is replaced.
    if old_base == base or (lock := try_lock(file)) is None:
        return
    try:
        copy = folder.read_copy(version)
        is_worthwhile = old_base or len(copy.manifest.shards) >= MIN_SHARDS
        if is_worthwhile and (data := shortened(copy, folder.read_copy(base))):
            folder.write(file, data)
    finally:
        lock.release()


def set_versions_aside(folder: LocalStore, current: Manifest, versions: Collection[int]) -> None:
    """Take versions out of the history. Any other whose base goes or is lost becomes whole."""
    staying = set(folder.history(current)).difference(versions)
    for version in staying - {current.version}:
        file = folder.version_file(version)
        if (base := stored_base(file.read_bytes())) and base not in staying:
            folder.write(file, manifest_bytes(folder.read_version(version)))
    for version in sorted(versions):
        folder.set_aside(folder.version_file(version))


def _check_whole(folder: LocalStore, current: Manifest) -> None:
    """Refuse to prune while an old version may hold the last copy of what the current one lost."""
    damaged = {damage.file: damage.problem for damage in known_damage(folder, current).damage}
    if KNOWN_DAMAGE.name in damaged:
        raise DamageError(f"{damaged[KNOWN_DAMAGE.name]}\n{repair_command(folder.root)}")
    for file in current.files:
        if file.path in damaged or folder.size_of(file) != file.size:
            raise DamageError(f"{file.path} is damaged, so no version was pruned.")
