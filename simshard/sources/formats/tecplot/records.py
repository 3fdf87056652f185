"""Finds the records of a Tecplot ASCII file, and reads the numbers that follow a zone's."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array
from simshard.sources.formats.damage import DEFLATE_RATIO, check_claimed_size
from simshard.sources.formats.text_numbers import parse_numbers

_KEYWORD = re.compile(
    rb"(?i)(?:\xef\xbb\xbf)?\s*"
    rb"(TITLE|FILETYPE|VARIABLES|ZONE|TEXT|GEOMETRY|CUSTOMLABELS|DATASETAUXDATA|VARAUXDATA)\b"
)
_NUMBERS = re.compile(rb"(?i)[\s,]*(?:[-+.0-9*]|(?:nan|inf(?:inity)?)(?![a-z_])|$)")
_QUOTED = r'"(?:[^"\\]|\\.)*"' + r"|'[^']*'"
# A record that begins on the line of the one before it.
_NEXT = re.compile(
    rf"(?i){_QUOTED}|\b((?:VARIABLES|FILETYPE)(?=\s*=)|(?:ZONE|DATASETAUXDATA)(?=[\s,]+[\w.]+\s*=))"
)
# In columns of a fixed width, a count may touch the next name, as in `I=  40J=  30`.
_VALUE = rf"{_QUOTED}|\([^)]*\)|\[[^]]*\]|\d+(?=[A-Z]+\s*=)|[^\s,]+"
_SETTING = re.compile(rf"(AUXDATA\s+)?([\w.]+)\s*=\s*(?:,\s*(?=\d))?({_VALUE})", re.I)
_REMARK = re.compile(rf"({_QUOTED})|(?<=\s)#\s.*|(?<![^\s=])\\(?=\s*$)")
_TAIL_BYTES = 4096
_MAX_REPEATED_BYTES = 64 << 20
_REPEATED = re.compile(rb"(?<!\S)([0-9]+)\*(\S+)")


@dataclass
class TecplotRecord:
    """A keyword, the text up to the next keyword, and where the lines of numbers are."""

    keyword: str
    text: str
    data: list[range] = field(default_factory=list)

    def settings(self, auxiliary: bool = False) -> dict[str, str]:
        """Return its `name=value` pairs with the names in capitals, or else its `AUXDATA`."""
        return {
            name if auxiliary else name.upper(): unquoted(value)
            for mark, name, value in _SETTING.findall(self.text)
            if auxiliary == bool(mark or self.keyword.endswith("AUXDATA"))
        }

    def words(self) -> list[str]:
        """Return the names after its equals sign, with or without quotes."""
        return list(map(unquoted, re.findall(rf"{_QUOTED}|[^\s,]+", self.text.partition("=")[2])))


def unquoted(text: str) -> str:
    """Return text without the quotes around it, if it has any."""
    return text[1:-1].replace('\\"', '"').strip() if text[0] in "\"'" else text


def records_of(path: Path, only_header: bool = False) -> list[TecplotRecord]:
    """Go through a file's lines, and return its records without their numbers.

    Numbers that follow the file's header are a zone, even without a `ZONE` line.
    """
    records, end = [TecplotRecord("", "")], 0
    with path.open("rb") as file:
        for line in file:
            start, end, data = end, end + len(line), records[-1].data
            # A header may go on in the next line, also after an equals sign.
            is_header = not data and (
                b"=" in line.partition(b"#")[0] or records[-1].text.rstrip().endswith("=")
            )
            if not is_header and _NUMBERS.match(line):
                if data and data[-1].stop == start:
                    data[-1] = range(data[-1].start, end)
                elif line.strip():
                    if only_header:
                        break
                    if _starts_a_zone(records):
                        records.append(TecplotRecord("ZONE", ""))
                    records[-1].data.append(range(start, end))
            elif keyword := _KEYWORD.match(line):
                records += _records_in(keyword[1].decode(), _text(line[keyword.end() :]))
            elif not line.lstrip(b"\xef\xbb\xbf \t").startswith(b"#"):
                if data and records[-1].keyword == "ZONE":
                    raise SampleError(
                        f"{path.name} has {line.strip()[:40]!r} among a zone's numbers"
                    )
                records[-1].text += _text(line)
    return records[1:]


def _starts_a_zone(records: list[TecplotRecord]) -> bool:
    """Return whether numbers that follow these records are a zone without a header."""
    has_own_numbers = records[-1].keyword in ("ZONE", "GEOMETRY")
    return not has_own_numbers and any(record.keyword == "VARIABLES" for record in records)


def _text(line: bytes) -> str:
    """Return a line of a header without the comment, or the backslash, at its end."""
    return _REMARK.sub(lambda found: found[1] or "", line.decode(errors="replace"))


def _records_in(keyword: str, text: str) -> list[TecplotRecord]:
    """Return the record that begins a line, and any that follow it there."""
    records, start = [], 0
    for found in (match for match in _NEXT.finditer(text) if match[1]):
        records.append(TecplotRecord(keyword.upper(), text[start : found.start()]))
        keyword, start = found[1], found.end()
    return [*records, TecplotRecord(keyword.upper(), text[start:])]


def text_of(path: Path, zone: TecplotRecord) -> bytes:
    """Return a zone's lines of numbers, with spaces for commas and without comments."""
    with path.open("rb") as file:
        parts = [(file.seek(span.start), file.read(len(span)))[1] for span in zone.data]
    return re.sub(rb"#[^\n]*", b"", b"".join(parts)).replace(b",", b" ")


def first_width(path: Path, zone: TecplotRecord) -> int:
    """Count the numbers in a zone's first line."""
    head = replace(zone, data=[span[:_TAIL_BYTES] for span in zone.data[:1]])
    return len(text_of(path, head).partition(b"\n")[0].split())


def last_width(path: Path, zone: TecplotRecord, lines: int) -> int:
    """Count the numbers in the longest of a zone's last lines."""
    tail = replace(zone, data=[span[-_TAIL_BYTES:] for span in zone.data[-1:]])
    last = text_of(path, tail).rstrip().splitlines()[-lines:]
    return max((len(line.split()) for line in last), default=0)


def numbers_in(text: bytes, at_most: float, path: Path) -> Array:
    """Parse the numbers of a zone in the file `path`, where `3*0.5` stands for three of them."""
    if b"*" in text:
        repeats = [(int(count), len(word) + 1) for count, word in _REPEATED.findall(text)]
        if (total := sum(count for count, _ in repeats)) > at_most:
            raise SampleError(
                f"in {path.name}, a number is repeated more often than its zone has values"
            )
        if (size := sum(count * (length + 8) for count, length in repeats)) > _MAX_REPEATED_BYTES:
            check_claimed_size(path, total, "repeated values", size / total / DEFLATE_RATIO)
        text = _REPEATED.sub(lambda found: (found[2] + b" ") * int(found[1]), text)
    return parse_numbers(text, np.dtype(np.float64))
