"""Finds the blocks of a CalculiX `.frd` without reading them, and reads a block of results.

pyvista-frd-reader is not asked for either. It merges the sets that share a time, drops all values
after a node's sixth, and gives zeros for a node that has no values or a damaged line.
"""

import mmap
import os
import re
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array

# The number of nodes of each type of element.
_SIZES = {1: 8, 2: 6, 3: 4, 4: 20, 5: 15, 6: 10, 7: 3, 8: 6, 9: 4, 10: 8, 11: 2, 12: 3}
_SIZES |= {15: 5, 16: 13}
# By a block's encoding: how wide a node's number is in text, or else the type of a value.
_NUMBER_WIDTHS, _DTYPES = {0: 5, 1: 10}, {2: "<f4", 3: "<f8"}
_VALUE_WIDTH, _VALUES_IN_A_LINE = 12, 6
_END = b" 9999"
_MATERIAL = re.compile(rb"    1UMAT([ 0-9]{4}[0-9])(.*)")
_ELEMENT_HEAD = struct.Struct("<4i")  # its number, type, group and material
# The library takes the width of all node numbers from the first element's line, and a tetrahedron's
# is too short to tell. This one is long, and the library drops it since there is no node 0.
_WIDE_ELEMENT = b" -1%10d%5d%5d%5d\n -2%b\n" % (0, 1, 0, 0, b"%10d" % 0 * 8)
# Older builds for Windows write `1.00000E+000`, which takes the place of the blank before it.
_LONG_EXPONENT = re.compile(rb"(-?[0-9]\.[0-9]{5}E[-+])0([0-9]{2})")
_ENDS_WITH_LONG_EXPONENT = re.compile(rb".*E[-+]0[0-9]{2}\r?\n")


class Span(NamedTuple):
    """Where the records of a block are, and how they are written."""

    start: int
    end: int
    records: int
    encoding: int


class SetHeader(NamedTuple):
    """What the blocks of one set of results have in common."""

    number: int
    value: float
    text: str
    analysis_type: int
    increment: int | None
    load_step: int
    nodal_diameter: int | None  # only of a mode. It is -1 without cyclic symmetry


class ResultBlock(NamedTuple):
    """One field of one set."""

    header: SetHeader
    name: str
    components: list[str]
    span: Span


def check_finished(path: Path) -> None:
    """Raise `SampleError` unless the file has the last line, which only a finished job writes."""
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 256, 0))
        if not file.read().rstrip().endswith(_END):
            raise SampleError(
                f"{path.name} is cut short, or its job failed or is still running: it lacks the "
                "line 9999 that ccx ends it with"
            )


class FrdFile:
    """The blocks of a whole `.frd`. One that is damaged raises `ValueError` or `LookupError`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.results: list[ResultBlock] = []
        self.nodes = self.elements = Span(0, 0, 0, 1)
        self.materials: Array = np.empty(0, np.int32)  # of the elements, for `material_name`
        self._material_names: dict[int, str] = {}
        self._has_long_exponents = False
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            self._scan(data)

    def _scan(self, data: mmap.mmap) -> None:
        parameters: dict[bytes, list[bytes]] = {}
        while not (line := data.readline()).startswith(_END):
            if found := _MATERIAL.match(line):
                self._material_names[int(found[1])] = found[2].decode(errors="replace").strip()
            elif line.startswith(b"    1P"):
                name, *words = line[6:].split()
                parameters[name] = words
            elif line.startswith(b"    2C") and not self.nodes.end:
                self._has_long_exponents = bool(_ENDS_WITH_LONG_EXPONENT.match(_peek(data)))
                self.nodes = _skip(data, line, 3)
            elif line.startswith(b"    3C") and not self.elements.end:
                self.elements, self.materials = _elements(data, line)
            elif line.startswith(b"  100C"):
                self.results.append(_result(data, line, parameters))
                parameters = {}
            elif not line.startswith((b"    1C", b"    1U")):
                raise ValueError(f"no block starts at byte {data.tell() - len(line):,}")
        if data.read(256).strip():
            raise ValueError("it goes on after the line 9999")

    def material_name(self, material: int | bytes) -> str:
        """Return the name of an element's material. Old releases give its start, not its number."""
        if isinstance(material, bytes) and material.strip() and not material.strip().isdigit():
            return material.decode(errors="replace").strip()
        number = int(material.strip() or 0) if isinstance(material, bytes) else material
        return self._material_names.get(number) or f"material_{number}"

    def mesh_bytes(self) -> bytes:
        """Return a file of only the nodes and elements, with the true number of each."""
        blocks = []
        for key, span in ((2, self.nodes), (3, self.elements)):
            header = b"%5dC%30d%38d\n" % (key, span.records, span.encoding)
            first = _WIDE_ELEMENT if (key, span.encoding) == (3, 1) else b""
            end = b" -3\n" if span.encoding in _NUMBER_WIDTHS else b""
            blocks += [header, first, self._read(span), end]
        return b"".join(blocks)

    def values(self, block: ResultBlock) -> tuple[Array, Array]:
        """Return the numbers of the nodes that a block has values for, and a row for each."""
        start, _, records, encoding = block.span
        data, size = self._read(block.span), len(block.components)
        if encoding in _DTYPES:
            table = np.frombuffer(data, [("node", "<i4"), ("values", _DTYPES[encoding], (size,))])
            return table["node"], table["values"]
        if not data and not records:
            return np.empty(0, np.int32), np.empty((0, size))
        first = len(" -1") + _NUMBER_WIDTHS[encoding]
        offsets, length = list[int](), 0
        for done in range(0, size, _VALUES_IN_A_LINE):
            in_line = min(size - done, _VALUES_IN_A_LINE)
            offsets += (length + first + _VALUE_WIDTH * column for column in range(in_line))
            length = data.find(b"\n", length) + 1
        if len(data) != records * length:
            raise ValueError(f"{block.name} at byte {start:,} does not hold {records:,} nodes")

        def column(offset: int, width: int) -> Array:
            return np.ndarray(records, f"S{width}", data, offset, (length,))

        values = np.array([column(offset, _VALUE_WIDTH).astype(np.float64) for offset in offsets])
        return column(len(" -1"), _NUMBER_WIDTHS[encoding]).astype(np.int64), values.T

    def _read(self, span: Span) -> bytes:
        with self.path.open("rb") as file:
            file.seek(span.start)
            data = file.read(span.end - span.start)
        if len(data) < span.end - span.start:
            raise ValueError("it shrank while it was read")
        if self._has_long_exponents and span.encoding in _NUMBER_WIDTHS:
            return _LONG_EXPONENT.sub(lambda found: (found[1] + found[2]).rjust(_VALUE_WIDTH), data)
        return data


def _peek(data: mmap.mmap) -> bytes:
    return data[data.tell() : data.tell() + 256]


def _size_and_encoding(header: bytes) -> tuple[int, int]:
    records, encoding = int(header[24:36]), int(header[73:75].strip() or 0)
    if records < 0 or encoding not in (*_NUMBER_WIDTHS, *_DTYPES):
        raise ValueError(f"the header of a block is {header[:75]!r}")
    return records, encoding


def _skip(data: mmap.mmap, header: bytes, values: int) -> Span:
    """Move past the records of a block, which have this many values for each node."""
    start, (records, encoding) = data.tell(), _size_and_encoding(header)
    if encoding in _DTYPES:
        end = start + records * (4 + values * np.dtype(_DTYPES[encoding]).itemsize)
    else:
        # Records are mostly of one length, and then the block need not be searched for its end.
        end = start + records * (_peek(data).find(b"\n -1") + 1)
        if not (values and data[end - 1 : end + 3] == b"\n -3"):
            end = data.find(b"\n -3", start - 1) + 1
    if not start <= end < len(data):
        raise ValueError(f"the block at byte {start:,} has no end")
    data.seek(end)
    if encoding not in _DTYPES:
        data.readline()
    return Span(start, end, records, encoding)


def _elements(data: mmap.mmap, header: bytes) -> tuple[Span, Array]:
    """Move past the elements, and return the material of each, which the library leaves out."""
    start, (records, encoding) = data.tell(), _size_and_encoding(header)
    if encoding in _NUMBER_WIDTHS:
        end = _skip(data, header, 0).end
        head = re.compile(rb"\n -1.{%d}(.{5})" % (_NUMBER_WIDTHS[encoding] + 10))
        materials = head.findall(data, start - 1, end)
    else:
        materials, end = [], start
        while end + _ELEMENT_HEAD.size <= len(data):
            _, kind, _, material = _ELEMENT_HEAD.unpack_from(data, end)
            if kind not in _SIZES:
                break
            materials.append(material)
            end += _ELEMENT_HEAD.size + 4 * _SIZES[kind]
        data.seek(end)
    # The header counts a composite shell once, though each of its layers is an element here.
    return Span(start, end, max(records, len(materials)), encoding), np.array(materials)


def _result(data: mmap.mmap, header: bytes, parameters: dict[bytes, list[bytes]]) -> ResultBlock:
    field = data.readline()
    if not field.startswith(b" -4"):
        raise ValueError(f"the block at byte {data.tell() - len(field):,} has no name")
    components: list[bytes] = []
    while _peek(data).startswith(b" -5") and len(components) < int(field[13:18]):
        components.append(data.readline())
    # A viewer is to compute those that are marked 1, such as the length of a vector.
    names = [line[5:13].decode().strip() for line in components if line[33:38].strip() != b"1"]
    step = parameters.get(b"STEP", [])  # older releases write only the first of its three numbers
    own = SetHeader(
        number=int(header[58:63]),
        value=float(header[12:24]),
        text=header[36:56].decode(errors="replace").strip(),
        analysis_type=int(header[56:58]),
        increment=int(step[1]) if step[1:] else None,
        load_step=int(step[2]) if step[2:] else 1,
        nodal_diameter=int(parameters[b"HID"][0]) if b"HID" in parameters else None,
    )
    return ResultBlock(own, field[5:13].decode().strip(), names, _skip(data, header, len(names)))
