"""Opens OpenFOAM's files, which may be compressed or collated, and reads their headers."""

import gzip
import re
from functools import partial
from pathlib import Path

from simshard.codec.compression import GZIP_ERRORS
from simshard.model.errors import SampleError
from simshard.sources.formats.damage import reporting_damage
from simshard.sources.formats.openfoam.dictionary import Parser, Skipped
from simshard.sources.formats.openfoam.directives import FoamEntries
from simshard.sources.formats.openfoam.text import Tokenizer
from simshard.sources.formats.references import (
    Reference,
    check_inside,
    is_in_its_place,
    record_link,
)
from simshard.sources.mirror.folders import fetch

_HEADER = re.compile(rb"(?:\s|//[^\n]*+|/\*.*?\*/)*+FoamFile\b", re.S)


def file_at(path: Path) -> Path | None:
    """Return `path` or its `.gz` form, whichever exists, or else None."""
    return next((file for file in (path, Path(f"{path}.gz")) if file.is_file()), None)


def word(entries: FoamEntries, key: str) -> str:
    """Return the first word of an entry without its quotes, or "" if there is none."""
    value = entries.get(key)
    return str(value[0]).strip('"') if value and isinstance(value, list) else ""


class FoamFile:
    """An OpenFOAM file that has been read up to the end of its header."""

    def __init__(self, text: Tokenizer, path: Path, header: FoamEntries | None = None) -> None:
        self.text, self._path, self._parser = text, path, Parser(self._included)
        self._sources = {text: path}  # of this text, and of those that it has included
        self.header = header or {}
        if text.peek() == "FoamFile":
            text.take()
            text.expect("{")
            self.header = self._parser.entries(text, [{}], "}", 0)
        self.kind = word(self.header, "class")
        text.set_format(word(self.header, "format"), word(self.header, "arch"))

    @classmethod
    def open(cls, path: Path, name: str) -> "FoamFile":
        """Read one of a case's own files, which may be compressed. Errors call it `name`."""
        data = _content(path, name)
        if not (_HEADER.match(data) or is_in_its_place(path, _case_or_folder(path), _has_control)):
            check_inside(path, name)
        return cls(Tokenizer(data, name), path)

    def blocks(self) -> list["FoamFile"]:
        """Return the processors' files inside a collated one. Often only the first has a header."""
        header = {key[5:]: value for key, value in self.header.items() if key.startswith("data.")}
        header.setdefault("arch", self.header.get("arch"))
        blocks: list[FoamFile] = []
        while token := self.text.peek():
            if not token.isdecimal():
                self.text.take()
                continue
            size = self.text.count()
            data = self.text.raw(size) if size or self.text.peek() == "(" else b""
            text = Tokenizer(data, f"{self.text.name} (processor {len(blocks)})")
            blocks.append(FoamFile(text, self._path, blocks[0].header if blocks else header))
        return blocks

    def dictionary(self) -> FoamEntries:
        """Parse the rest of the file as a dictionary."""
        return self._parser.entries(self.text, [{}], "", 0)

    def named_list(self) -> FoamEntries:
        """Parse a list like `2 (inlet {...} outlet {...})`, as patches and zones are written."""
        if self.text.peek() != "(" and not self.text.count():
            return {}
        self.text.expect("(")
        return self._parser.entries(self.text, [{}], ")", 0)

    @property
    def skipped(self) -> list[Skipped]:
        """Return the directives so far that could not be obeyed."""
        return self._parser.skipped

    def _included(self, name: str, holder: Tokenizer | None) -> Tokenizer | None:
        name_here = _with_case(name, self._path)
        wanted = self._path.parent / name_here
        fetch(wanted, Path(f"{wanted}.gz"))
        path = file_at(wanted)
        for looked_for in {wanted, path or wanted}:
            record_link(looked_for, name.startswith("/"))
        if not path:
            return None
        if not _HEADER.match(data := _content(path, name_here)):
            locate = partial(_included_file, name)
            source = self._sources[holder] if holder else None
            reference = Reference(source, locate, _case_or_folder) if source else None
            check_inside(path, "an #include" if name_here[0] == "/" else name, None, reference)
        text = FoamFile(Tokenizer(data, name_here), path).text
        self._sources[text] = path
        return text


def unzipped(path: Path, name: str) -> bytes:
    """Return the bytes in a `.gz` file, which errors call `name`."""
    with reporting_damage(name, *GZIP_ERRORS):
        return gzip.decompress(path.read_bytes())


def _content(path: Path, name: str) -> bytes:
    data = unzipped(path, name) if path.suffix == ".gz" else path.read_bytes()
    if not data or data.isspace():
        raise SampleError(f"{name} is empty")
    return data


def _with_case(name: str, source: Path) -> str:
    """Return a name in the file `source` with the folder of its case put in."""
    case = next((p for p in source.absolute().parents if (p / "system").is_dir()), Path())
    name = re.sub(r"^(<case>|\$\{?FOAM_CASE\}?)", lambda _: str(case), name)
    return re.sub(r"^<(system|constant)>", lambda found: f"{case}/{found[1]}", name)


def _has_control(folder: Path) -> bool:
    return file_at(folder / "system/controlDict") is not None


def _case_or_folder(source: Path) -> Path:
    return next(filter(_has_control, source.parents), source.parent)


def _included_file(name: str, source: Path) -> Path:
    path = source.parent / _with_case(name, source)
    return file_at(path) or path
