"""Remembers the damage that was found, until it is repaired or its files leave the dataset."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from simshard.codec.checksums import checksum
from simshard.config.loader import load_config
from simshard.model.errors import DamageError, SimshardError
from simshard.model.manifest import Manifest, Record
from simshard.model.reports import Damage, KnownDamage
from simshard.store.base import MANIFEST
from simshard.store.local import LocalStore
from simshard.store.state.file import StateFile
from simshard.store.state.saved_settings import saved_source_configs


class _DamageRecord(Record):
    damage: list[Damage] = []
    # By damaged file, its `_contents`. The finding lapses when they change.
    contents: dict[str, str] = {}
    config_file: Path | None = None  # the configuration that an audit was given


KNOWN_DAMAGE = StateFile[_DamageRecord](
    "damage.json",
    _DamageRecord,
    empty=_DamageRecord(),
    holds="the damage that had been found in the dataset",
    without_it="no version is pruned until every file has been verified again",
)


def record_damage(
    folder: LocalStore, manifest: Manifest, damage: list[Damage], config_file: Path | None
) -> KnownDamage:
    """Replace the record by what an audit of this version has found, and return that."""
    findings = _DamageRecord(
        damage=damage,
        contents=_contents(folder, manifest, damage),
        config_file=config_file.absolute() if config_file else _read(folder).config_file,
    )
    _write(folder, findings)
    return _with_advice(folder, findings)


def add_damage(folder: LocalStore, manifest: Manifest, damage: list[Damage]) -> KnownDamage:
    """Add to the record what was found in some of the files, and return all that is known."""
    found = [*_still_in(folder, _read(folder), manifest).damage, *damage]
    return record_damage(folder, manifest, list({one.file: one for one in found}.values()), None)


def known_damage(folder: LocalStore, manifest: Manifest | None) -> KnownDamage:
    """Return the recorded damage that is still in the dataset, whose current version this is."""
    if manifest is None:
        return KnownDamage()
    return _with_advice(folder, _still_in(folder, _read(folder), manifest))


def forget_damage(folder: LocalStore, manifest: Manifest, rewritten: Collection[str]) -> None:
    """After a commit, drop the damage of the files that it has left out or `rewritten`."""
    if (findings := _read(folder)).damage:
        _write(folder, _still_in(folder, findings, manifest, rewritten))


def _contents(folder: LocalStore, manifest: Manifest, damage: list[Damage]) -> dict[str, str]:
    """Return, by damaged file, a text that changes when the file leaves the dataset or is replaced.

    For a shard's file that is what it should hold, since a later version may give its name to
    other bytes.
    """
    wanted = {file.path: file.xxh3 for file in manifest.files} if damage else {}
    contents = {}
    for found in damage:
        if found.versions:
            if any(folder.version_file(version).exists() for version in found.versions):
                contents[found.file] = "kept"
        elif found.file in wanted:
            contents[found.file] = wanted[found.file]
        elif found.file == MANIFEST:
            contents[found.file] = f"version {manifest.version}"
        elif found.file.startswith(("versions/", f"{folder.private.name}/")):
            with suppress(OSError):
                contents[found.file] = checksum((folder.root / found.file).read_bytes())
    return contents


def _still_in(
    folder: LocalStore, findings: _DamageRecord, manifest: Manifest, rewritten: Collection[str] = ()
) -> _DamageRecord:
    now = _contents(folder, manifest, findings.damage)
    damage = [
        found
        for found in findings.damage
        if found.file not in rewritten and findings.contents.get(found.file) == now.get(found.file)
    ]
    return findings.model_copy(update={"damage": damage})


def _read(folder: LocalStore) -> _DamageRecord:
    try:
        return KNOWN_DAMAGE.require(folder)
    except DamageError as error:
        # This finding stands for those that were lost, so only an audit of all files ends it.
        return _DamageRecord(damage=[Damage(file=KNOWN_DAMAGE.name, problem=str(error))])


def _write(folder: LocalStore, findings: _DamageRecord) -> None:
    KNOWN_DAMAGE.write_if_possible(folder, findings if findings.damage else _DamageRecord())


def _with_advice(folder: LocalStore, findings: _DamageRecord) -> KnownDamage:
    """Add what a repair must be given: a configuration of this dataset, or else its folder.

    Only a configuration lets a repair run the user's functions, and it usually lies beside them.
    """
    if not findings.damage:
        return KnownDamage()
    candidates = [findings.config_file] if findings.config_file else []
    with suppress(SimshardError, OSError):
        for config in saved_source_configs(folder):
            for function in config.recipe_functions:
                candidates += sorted(function.folder.glob("*.y*ml"))
    files = (file for file in candidates if _configures(file, folder))
    return KnownDamage(damage=findings.damage, repair_with=next(files, folder.root))


def _configures(file: Path, folder: LocalStore) -> bool:
    with suppress(SimshardError, OSError):
        return file.is_file() and load_config(file).output == folder.root.resolve()
    return False
