"""Remembers the damage that an audit found, until it is repaired or its files leave the dataset."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from simshard.config.loader import load_config
from simshard.model.errors import SimshardError
from simshard.model.manifest import Manifest, Record
from simshard.model.reports import Damage, KnownDamage
from simshard.store.base import MANIFEST
from simshard.store.files import write_atomically
from simshard.store.local import LocalStore
from simshard.store.state.saved_settings import saved_source_configs

_FILE = "damage.json"


class _Findings(Record):
    damage: list[Damage] = []
    # By damaged file, what it should hold, since a later version may give its name to other bytes.
    contents: dict[str, str] = {}
    config_file: Path | None = None  # the configuration that an audit was given


def record_damage(
    folder: LocalStore, manifest: Manifest, damage: list[Damage], config_file: Path | None
) -> KnownDamage:
    """Replace the record by what an audit of this version has found, and return that."""
    contents = _contents(manifest)
    findings = _Findings(
        damage=damage,
        contents={each.file: contents[each.file] for each in damage if each.file in contents},
        config_file=config_file.absolute() if config_file else _read(folder).config_file,
    )
    _write(folder, findings)
    return _with_advice(folder, findings)


def known_damage(folder: LocalStore, manifest: Manifest | None) -> KnownDamage:
    """Return the recorded damage that is in this version's files."""
    if manifest is None:
        return KnownDamage()
    return _with_advice(folder, _still_in(_read(folder), manifest))


def forget_damage(folder: LocalStore, manifest: Manifest, rewritten: Collection[str]) -> None:
    """After a commit, drop the damage of the files that it has left out or `rewritten`."""
    if (findings := _read(folder)).damage:
        _write(folder, _still_in(findings, manifest, rewritten))


def _contents(manifest: Manifest) -> dict[str, str]:
    checksums = {file.path: file.xxh3 for file in manifest.files}
    return checksums | {MANIFEST: f"version {manifest.version}"}


def _still_in(
    findings: _Findings, manifest: Manifest, rewritten: Collection[str] = ()
) -> _Findings:
    now = _contents(manifest) if findings.damage else {}
    damage = [
        each
        for each in findings.damage
        if each.file not in rewritten and findings.contents.get(each.file) == now.get(each.file)
    ]
    return findings.model_copy(update={"damage": damage})


def _read(folder: LocalStore) -> _Findings:
    try:
        return _Findings.model_validate_json((folder.private / _FILE).read_bytes())
    except OSError:
        return _Findings()
    except ValidationError:
        path = f"{folder.private.name}/{_FILE}"
        return _Findings(damage=[Damage(file=path, problem=f"its record, {path}, cannot be read")])


def _write(folder: LocalStore, findings: _Findings) -> None:
    # A dataset that we may only read can still be audited.
    with suppress(OSError):
        if findings.damage:
            # Not by way of the staging folder: an audit takes no lock, and a writer clears that.
            data = findings.model_dump_json(indent=1).encode()
            write_atomically(folder.private / _FILE, data, folder.private)
        else:
            (folder.private / _FILE).unlink(missing_ok=True)


def _with_advice(folder: LocalStore, findings: _Findings) -> KnownDamage:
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
