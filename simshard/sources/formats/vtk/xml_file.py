"""Parses the tags of a VTK XML file, and notes where its data lies without reading that."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from simshard.model.errors import SampleError
from simshard.sources.formats.xml import ends_early

_CHUNK = 1 << 16
_MAX_DEPTH = 100


class XmlFile(NamedTuple):
    """The tags of a VTK XML file, and the positions of its data."""

    path: Path
    root: Element
    texts: dict[Element, list[range]]  # the bytes directly inside each tag
    appended: range | None  # from the start of the appended data to the end of the file

    @property
    def version(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall("[0-9]+", self.root.get("version", ""))))

    @property
    def dataset(self) -> Element:
        """Return the tag that holds the pieces, such as `UnstructuredGrid`."""
        kind = self.root.get("type", "")
        found = next((tag for tag in self.root if tag.tag == kind), None)
        if found is None:
            raise SampleError(f"{self.path.name} is of the type {kind}, but has no such tag")
        return found


def xml_type(path: Path) -> str | None:
    """Return an XML file's type, such as `UnstructuredGrid`, or None for a legacy file."""
    found = re.search(rb"<VTKFile\s[^>]*?\btype\s*=\s*[\"'](\w+)", head := head_of(path))
    return found[1].decode() if found and not head.startswith(b"#") else None


def head_of(path: Path) -> bytes:
    """Return the first 64 kB of a file."""
    with path.open("rb") as file:
        return file.read(_CHUNK)


def open_xml(path: Path) -> XmlFile:
    """Parse a file's tags, or raise `SampleError` if it is cut short or is not XML."""
    head = head_of(path)
    with path.open("rb") as file:
        scanner = _Scanner(path.name, file.seek(len(head) - len(head.lstrip())))
        try:
            with suppress(_LastTagError):
                scanner.scan(file)
        except expat.ExpatError as error:
            if ends_early(error):
                raise _cut_short(path) from error
            raise SampleError(f"{path.name} is not well-formed XML: {error}") from error
        appended = None if scanner.appended_tag is None else _appended(path, file, scanner)
    return XmlFile(path, scanner.root, scanner.texts, appended)


def _cut_short(path: Path) -> SampleError:
    return SampleError(f"{path.name} is cut short: it does not end with </VTKFile>")


def _appended(path: Path, file: BinaryIO, scanner: "_Scanner") -> range:
    file.seek(max(path.stat().st_size - _CHUNK, 0))
    if b"</VTKFile>" not in file.read():
        raise _cut_short(path)
    start = file.seek(scanner.appended_tag or 0)
    # Without the underscore, the data begins after the white space.
    opening = re.match(rb"[^>]*>\s*_?", file.read(_CHUNK))
    return range(start + (opening.end() if opening else 0), path.stat().st_size)


class _LastTagError(Exception):
    """Stops the parser at the end of the root, or at the appended data, which is not XML."""


class _Scanner:
    """Builds the tree of tags. Of the text between them, it keeps only the positions."""

    def __init__(self, name: str, start: int) -> None:
        self.root = Element("")
        self.texts: dict[Element, list[range]] = defaultdict(list)
        self.appended_tag: int | None = None
        self._name, self._start = name, start
        self._builder, self._parser = TreeBuilder(), expat.ParserCreate()
        self._open: list[Element] = []
        self._text_start: int | None = None

    def scan(self, file: BinaryIO) -> None:
        parser = self._parser
        parser.StartElementHandler, parser.EndElementHandler = self._begin, self._end
        parser.CommentHandler = parser.ProcessingInstructionHandler = self._end_text
        parser.StartCdataSectionHandler = parser.EndCdataSectionHandler = self._end_text
        parser.EntityDeclHandler = self._refuse_entity
        while chunk := file.read(_CHUNK):
            parser.Parse(chunk, False)
        parser.Parse(b"", True)

    @property
    def _position(self) -> int:
        return self._start + self._parser.CurrentByteIndex

    def _begin(self, tag: str, attributes: dict[str, str]) -> None:
        self._end_text()
        self._open.append(self._builder.start(tag, attributes))
        self.root = self._open[0]
        if len(self._open) > _MAX_DEPTH:
            raise SampleError(f"{self._name} is nested more than {_MAX_DEPTH} deep")
        if tag == "AppendedData":
            self.appended_tag = self._position
            raise _LastTagError

    def _end(self, tag: str) -> None:
        self._end_text()
        self._builder.end(tag)
        if self._open.pop() is self.root:
            raise _LastTagError

    def _begin_text(self, _: str) -> None:
        self._text_start = self._position
        # Without a handler, the parser runs through the rest of the text at its full speed.
        self._parser.CharacterDataHandler = None

    def _end_text(self, *_: object) -> None:
        if self._text_start is not None:
            self.texts[self._open[-1]].append(range(self._text_start, self._position))
        self._text_start = None
        self._parser.CharacterDataHandler = self._begin_text

    def _refuse_entity(self, *_: object) -> None:
        raise SampleError(f"{self._name} declares XML entities, which a VTK file may not")
