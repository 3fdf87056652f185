"""Tells whether the files that set up an OpenFOAM case were edited."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from simshard.codec.checksums import checksum_of_next
from simshard.model.wording import printable
from simshard.sources.formats.openfoam.case import is_case

# One level down lie the dictionaries of regions, and the geometry.
_PATTERNS = [f"{top}/{below}" for top in ("0", "constant", "system") for below in ("*", "*/*")]
_CHECKSUM_LENGTH = 8


def dictionary_checksums(path: Path) -> dict[str, str]:
    """Return a checksum of each file that sets up a case, but for its mesh. Others have none."""
    checksums: dict[str, str] = {}
    if not (path.is_dir() and is_case(path)):
        return checksums
    for file in sorted(file for pattern in _PATTERNS for file in path.glob(pattern)):
        if file.is_file() and file.parent.name != "polyMesh" and not file.name.startswith("."):
            with suppress(OSError), file.open("rb") as opened:
                checksum = checksum_of_next(opened, file.stat().st_size)
                checksums[printable(str(file.relative_to(path)))] = checksum[:_CHECKSUM_LENGTH]
    return checksums


def edited_files(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """List the files that have other content. One that was added or purged is no edit."""
    return [name for name, checksum in now.items() if before.get(name, checksum) != checksum]
