"""Reads the lines and numbers of EnSight's geometries and variables, in ASCII or binary."""

import re
from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array
from simshard.sources.formats.damage import check_claimed_size
from simshard.sources.formats.text_numbers import parse_numbers

# The bytes of a line and of a number in a binary file. Fortran puts a record's length around it.
LINE_BYTES, NUMBER_BYTES = 80, 4
_KEYWORD = re.compile(
    rb"(?i)(?:extents|part|coordinates?|block|ghost_flags|node_ids|element_ids"
    rb"|(?:g_)?(?:point|nsided|nfaced|(?:bar|tria|quad|tetra|pyramid|penta|hexa)[0-9]+))(?![!-~])"
)
_LINE_OF_WORDS = re.compile(rb"(?i)\n[ \t]*+(?!nan|inf)[a-z]")
_BLANK = re.compile(rb"(?:\s+|#[^\n]*)*+")
_FIRST_PART = re.compile(rb"(?i)part\s*\n\s*[0-9]")
# What follows the numbers of a line, and what Microsoft's C writes for those that are not finite.
_REMARK = re.compile(rb"(?im)(?:^|[ \t])(?!nan|inf|[de][-+0-9])[#!a-z].*")
_NOT_FINITE = re.compile(rb"(?i)(1\.#INF)\S*|1\.#\S*|nan\(\w*\)")


class EnsightFile(ABC):
    """A cursor over one step of a geometry or a variable."""

    def __init__(self, path: Path, data: bytes) -> None:
        self.path, self._data, self._position = path, data, 0

    @abstractmethod
    def line(self) -> str:
        """Read a line of free text, with any spaces around it."""

    @abstractmethod
    def next_line(self) -> str | None:
        """Read the next line that is no comment and not blank, or return None at the end."""

    def skip_description(self) -> None:
        """Pass over what a variable has before its first part."""
        self.line()

    @abstractmethod
    def part_number(self) -> int:
        """Read the number that follows the word `part`."""

    @abstractmethod
    def skip_extents(self) -> None:
        """Pass over the bounds of a geometry."""

    @abstractmethod
    def surplus(self) -> int:
        """Return how many numbers come before the next keyword, or before the end."""

    @abstractmethod
    def _take(self, count: int, dtype: str, what: str) -> Array: ...

    def keywords(self) -> list[str]:
        """Read the words that begin the next list, in lower case. At the end there are none."""
        if (line := self.next_line()) is None:
            return []
        if not _KEYWORD.match(line.strip().encode()):
            raise SampleError(
                f"{self.path.name} is cut short or damaged: it has {line[:20]!r} where a part or "
                "a list should begin"
            )
        return line.lower().split()

    def floats(self, count: int, what: str) -> Array:
        """Read `count` numbers, which an error calls `what`."""
        return self._take(count, "f4", what)

    def integers(self, count: int, what: str) -> Array:
        """Read `count` integers, which an error calls `what`."""
        return self._take(count, "i4", what)

    def count(self, what: str) -> int:
        """Read how many of `what` follow."""
        count = int(self.integers(1, f"the number of {what}")[0])
        check_claimed_size(self.path, count, what)
        return count

    def end_list(self, what: str) -> None:
        """Raise `SampleError` unless a keyword or the end comes next, after the list `what`."""
        if surplus := self.surplus():
            raise SampleError(
                f"{self.path.name} has more numbers than {what} need: {surplus:,} are left"
            )

    def _too_few(self, found: int, count: int, what: str, is_last: bool) -> SampleError:
        cause = "is cut short, or does not fit its geometry: it has" if is_last else "has"
        return SampleError(
            f"{self.path.name} {cause} {found:,} numbers for {what}, and should have {count:,}"
        )


class TextFile(EnsightFile):
    """An ASCII file, whose numbers are parsed up to the next keyword at once."""

    def __init__(self, path: Path, data: bytes) -> None:
        super().__init__(path, data)
        self._numbers: Array = np.empty(0)  # those up to the next keyword that are not yet taken

    def line(self) -> str:
        end = self._data.find(b"\n", self._position) + 1 or len(self._data)
        start, self._position = self._position, end
        return _decoded(self._data[start:end])

    def next_line(self) -> str | None:
        self._skip_blank()
        return self.line() or None

    def skip_description(self) -> None:
        self._skip_blank()
        if not _FIRST_PART.match(self._data, self._position):
            self.line()

    def _skip_blank(self) -> None:
        if blank := _BLANK.match(self._data, self._position):
            self._position = blank.end()

    def part_number(self) -> int:
        # By itself, since the description after it may look like a number too.
        if not (word := "".join((self.next_line() or "").split()[:1])).isdecimal():
            raise SampleError(f'{self.path.name} is cut short or damaged: a "part" has no number')
        return int(word)

    def skip_extents(self) -> None:
        self._text_of_numbers()

    def surplus(self) -> int:
        if not self._numbers.size:
            text = self._text_of_numbers()
            try:
                self._numbers = _parsed(text)
            except ValueError as error:
                raise SampleError(
                    f"{self.path.name} has a word that is no number: {str(error)[:100]}"
                ) from error
        return self._numbers.size

    def _take(self, count: int, dtype: str, what: str) -> Array:
        if not 0 <= count <= self.surplus():
            raise self._too_few(self.surplus(), count, what, self._position >= len(self._data))
        given, self._numbers = self._numbers[:count], self._numbers[count:]
        with np.errstate(all="ignore"):
            values = given.astype(dtype)
        if (lost := given != values if dtype == "i4" else np.isinf(values) > np.isinf(given)).any():
            raise SampleError(
                f"{self.path.name} has the number {given[lost][0]:g} in {what}, which is no "
                f"{values.dtype}"
            )
        return values

    def _text_of_numbers(self) -> bytes:
        start = self._position
        found = _LINE_OF_WORDS.search(self._data, max(start - 1, 0))
        self._position = found.start() + 1 if found else len(self._data)
        return self._data[start : self._position]


def _parsed(text: bytes) -> Array:
    try:
        return parse_numbers(text, np.dtype(np.float64))
    except ValueError:
        text = _NOT_FINITE.sub(lambda word: b"inf" if word[1] else b"nan", _REMARK.sub(b"", text))
        return parse_numbers(text, np.dtype(np.float64))


class BinaryFile(EnsightFile):
    """A file in C's or Fortran's binary, with its bytes in either order."""

    def __init__(self, path: Path, data: bytes, is_fortran: bool) -> None:
        super().__init__(path, _without_lengths(data, path) if is_fortran else data)
        # As much of a line as VTK keeps, since stored samples have their zones' names from that.
        self._letters = 75 if is_fortran else 79
        self._order = ""
        self._last = (0, 0)  # where the latest list starts, and its length

    def line(self) -> str:
        start, self._position = self._position, self._position + LINE_BYTES
        if self._position > len(self._data):
            raise SampleError(f"{self.path.name} is cut short: it ends inside a line of words")
        return _decoded(self._data[start : start + self._letters])

    def next_line(self) -> str | None:
        return None if self._is_at_end else self.line()

    def part_number(self) -> int:
        if not self._order:
            # Nothing states the order of the bytes, but parts have small numbers.
            number = self._data[self._position : self._position + NUMBER_BYTES]
            self._order = ">" if int.from_bytes(number, "little") > int.from_bytes(number) else "<"
        return int(self.integers(1, "a part's number")[0])

    def skip_extents(self) -> None:
        self._position += 6 * NUMBER_BYTES

    def surplus(self) -> int:
        return 0 if self._is_at_end else -((self._position - self._next_keyword()) // NUMBER_BYTES)

    def _take(self, count: int, dtype: str, what: str) -> Array:
        start, end = self._position, self._position + count * NUMBER_BYTES
        if not start <= end <= len(self._data):
            stop = self._next_keyword()
            raise self._too_few(
                (stop - start) // NUMBER_BYTES, count, what, stop == len(self._data)
            )
        self._position, self._last = end, (start, count)
        return np.frombuffer(self._data, self._order + dtype, count, start).astype(dtype)

    def end_list(self, what: str) -> None:
        if self.surplus():
            # A list that is too short has run into the keyword after it.
            start, count = self._last
            if (stop := self._next_keyword(start)) < self._position:
                raise self._too_few((stop - start) // NUMBER_BYTES, count, what, is_last=False)
        super().end_list(what)

    @property
    def _is_at_end(self) -> bool:
        rest = self._data[self._position : self._position + NUMBER_BYTES]
        return len(rest) < NUMBER_BYTES and not rest.strip(b"\0\r\n ")

    def _next_keyword(self, start: int | None = None) -> int:
        found = _KEYWORD.search(self._data, self._position if start is None else start)
        return found.start() if found else len(self._data)


def _without_lengths(data: bytes, path: Path) -> bytes:
    """Return Fortran's records end to end, as C would have written them."""
    records, position, view = [], 0, memoryview(data)
    is_little = data[:1] != b"\0"  # The first record is a line.
    while position < len(data):
        start = position + NUMBER_BYTES
        mark = data[position:start]
        # The parts of a record beyond 2 GB have negative lengths.
        size = abs(int.from_bytes(mark, "little" if is_little else "big", signed=True))
        position = start + size + NUMBER_BYTES
        again = data[position - NUMBER_BYTES : position]
        if position > len(data) or (again != mark and size < 2**30):
            raise SampleError(
                f"{path.name} is cut short or damaged: a Fortran record of {size:,} bytes does "
                "not end where it should"
            )
        records.append(view[start : start + size])
    return b"".join(records)


def _decoded(line: bytes) -> str:
    line = line.partition(b"\0")[0].removesuffix(b"\n")
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("cp1252", "replace")
