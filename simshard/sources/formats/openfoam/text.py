"""Reads the tokens and lists of OpenFOAM's files, in ASCII or binary."""

import re
from typing import Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.meshes.ragged import Ragged
from simshard.model.meshes.shapes import narrowed
from simshard.model.tree import Array
from simshard.sources.formats.damage import check_claimed_size
from simshard.sources.formats.text_numbers import parse_numbers

WIDTHS = {"label": 1, "scalar": 1, "sphericalTensor": 1, "vector": 3, "symmTensor": 6, "tensor": 9}
_BLANK = re.compile(rb"(?:\s+|//[^\n]*|/\*.*?\*/)++", re.S)
_TOKEN = re.compile(
    rb'"(?:[^"\\]|\\.)*+"|#\{.*?#\}|\$\{(?:[^{}]|\{[^{}]*+\})*+\}|[;(){}\[\]]'
    rb'|(?:[^\s;(){}\[\]"/]++|/(?![/*]))++',
    re.S,
)
_LINE_END = re.compile(rb"[ \t\r]*(?:\n|//|/\*|\Z)")
_END_OF_ROWS = re.compile(rb"\)\s*\)")
_NO_BRACKETS = bytes.maketrans(b"()", b"  ")


class Tokenizer:
    """A cursor over a file's bytes, which reads tokens and lists of numbers."""

    def __init__(self, data: bytes, name: str) -> None:
        self.data, self.name, self.position = data, name, 0
        self.binary = False
        self._types: dict[str, np.dtype[Any]] = {
            "label": np.dtype("<i4"),
            "scalar": np.dtype("<f8"),
        }

    def set_format(self, form: str, architecture: str) -> None:
        """Set how numbers are stored, from `format` and an `arch` like `LSB;label=32`."""
        self.binary, order = form == "binary", ">" if "MSB" in architecture else "<"
        for name, kind, usual in (("label", "i", 32), ("scalar", "f", 64)):
            given = re.search(rf"{name}=(32|64)", architecture) if self.binary else None
            self._types[name] = np.dtype(f"{order}{kind}{int(given[1] if given else usual) // 8}")

    @property
    def scalar(self) -> np.dtype[Any]:
        return self._types["scalar"].newbyteorder("=")

    def damaged(self, what: str) -> SampleError:
        """Return an error that names the file and the current byte."""
        problem = "is cut short" if self.position >= len(self.data) else "cannot be parsed"
        return SampleError(f"{self.name} {problem} at byte {self.position:,}: {what}")

    @property
    def is_at_line_end(self) -> bool:
        return _LINE_END.match(self.data, self.position) is not None

    def peek(self) -> str:
        """Return the next token without consuming it, or "" at the end."""
        position, token = self.position, self.take(may_end=True)
        self.position = position
        return token

    def take(self, may_end: bool = False) -> str:
        """Consume and return the next token. The end gives "" if it `may_end`, or an error."""
        if blank := _BLANK.match(self.data, self.position):
            self.position = blank.end()
        if found := _TOKEN.match(self.data, self.position):
            self.position = found.end()
            return found[0].decode(errors="replace")
        if may_end and self.position == len(self.data):
            return ""
        self.position = len(self.data)
        raise self.damaged("it ends inside an entry, a list, a comment or quotes")

    def expect(self, token: str) -> None:
        """Consume the next token, which must be `token`."""
        if (found := self.take()) != token:
            raise self.damaged(f'expected "{token}" and found "{found[:20]}"')

    def count(self) -> int:
        """Read the length of a list."""
        if not (token := self.take()).isdecimal():
            raise self.damaged(f'expected the length of a list and found "{token[:20]}"')
        return int(token)

    def raw(self, size: int) -> bytes:
        """Read `size` bytes between brackets."""
        self.expect("(")
        start, self.position = self.position, self.position + size + 1
        if self.data[self.position - 1 : self.position] != b")":
            self.position = min(self.position, len(self.data))
            raise self.damaged(f"a list of {size:,} bytes does not end where it should")
        return self.data[start : self.position - 1]

    def numbers(self, kind: str, is_field: bool = False) -> Array:
        """Read a list of numbers of this `kind`, with one row for each vector or tensor.

        A field like `1000{0}` takes no memory, so that its length can be checked first.
        """
        width, dtype = WIDTHS[kind], self._types["label" if kind == "label" else "scalar"]
        count = None if self.peek() == "(" else self.count()
        if count == 0 and self.peek() != "(":
            values = np.empty(0, dtype)
        elif self.peek() == "{":
            item = self._parsed(self._until(re.compile(rb"\}")), kind)
            if is_field and item.size == width:
                return np.broadcast_to(item, (count or 0, width) if width > 1 else count or 0)
            # A mesh has no use for a long list of equal items.
            check_claimed_size(self.name, count or 0, f"{kind}s", size=len(self.data))
            values = np.tile(item, count or 0)
        elif self.binary and count is not None:
            values = np.frombuffer(self.raw(count * width * dtype.itemsize), dtype)
        else:
            nested = kind not in ("label", "scalar") and count != 0
            values = self._parsed(self._until(_END_OF_ROWS if nested else re.compile(rb"\)")), kind)
        if values.size % width or (count is not None and values.size != count * width):
            raise self.damaged(f"a list of {count} {kind}s has {values.size:,} numbers")
        values = values.astype(values.dtype.newbyteorder("="), copy=not values.flags.writeable)
        return values.reshape(-1, width) if width > 1 else values

    def rows(self) -> Ragged:
        """Read a list of lists of labels."""
        count = self.count()
        if self.binary or not count:
            self.expect("(")
            lists = [self.numbers("label") for _ in range(count)]
            self.expect(")")
            values = np.concatenate([np.empty(0, np.int32), *lists])
            return Ragged.of(values, np.array(list(map(len, lists)), np.int64))
        # Each row is its length, a bracket, which is marked with -1, and its labels.
        stream = self._parsed(self._until(_END_OF_ROWS).replace(b"(", b" -1 "), "label")
        stream = narrowed(stream)
        marks = np.flatnonzero(stream == -1)
        rows = Ragged.of(np.delete(stream, np.concatenate([marks - 1, marks])), stream[marks - 1])
        if len(marks) != count or rows.offsets[-1] != rows.values.size:
            raise self.damaged(f"a list of {count:,} faces does not hold them")
        return rows

    def _until(self, end: re.Pattern[bytes]) -> bytes:
        self.take()
        if not (found := end.search(self.data, self.position)):
            self.position = len(self.data)
            raise self.damaged("a list is not closed")
        start, self.position = self.position, found.end()
        return self.data[start : found.start()]

    def _parsed(self, text: bytes, kind: str) -> Array:
        text = re.sub(rb"//[^\n]*|/\*.*?\*/", b" ", text) if b"/" in text else text
        dtype = np.dtype(np.int64 if kind == "label" else np.float64)
        try:
            return parse_numbers(text.translate(_NO_BRACKETS), dtype)
        except ValueError as error:
            raise self.damaged("a list holds something that is not a number") from error
