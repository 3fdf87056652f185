"""Reads the `uniform` folder of an OpenFOAM time: the solver's state that lies on no mesh."""

from pathlib import Path

from simshard.model.errors import SampleError
from simshard.sources.formats.openfoam.file import FoamFile

_MAX_BYTES = 1 << 16


def uniform_text(folders: list[Path], notes: list[str]) -> str:
    """Return a line for each file in the folders, without its header and comments."""
    lines = {}
    for folder in folders:
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder).as_posix().removesuffix(".gz")
            if not path.is_file() or path.name.startswith("."):
                continue
            # Profiles hold the clock's times, which would tell two equal results apart.
            entries = None if name == "profiling" else _entries(path)
            if entries is None:
                notes.append(f'"uniform/{name}" of its times is not carried.')
            elif entries:
                lines[name] = f"{name} {{ {entries} }}"
    return "\n".join(lines.values())


def _entries(path: Path) -> str | None:
    """Return a file's entries on one line, or None if it is large, damaged or not text."""
    if path.stat().st_size > _MAX_BYTES:
        return None
    try:
        file = FoamFile.open(path, path.name)
        text = (
            (file.blocks() or [file])[0].text if file.kind == "decomposedBlockData" else file.text
        )
        if len(text.data) > _MAX_BYTES:
            return None
        entries = " ".join(iter(lambda: text.take(may_end=True), "")).replace(" ;", ";")
    except SampleError:
        return None
    has_bytes = (text.binary and "List<" in entries) or "\0" in entries or "\ufffd" in entries
    return None if has_bytes else entries
