"""Reads and checks `.npy` headers, since numpy allocates what one claims before it reads."""

import io
import math
import zipfile
from functools import lru_cache
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from simshard.model.errors import DamageError

# Deflate, the only compression that numpy writes, cannot do better.
MAX_DEFLATE_RATIO = 1032
# numpy refuses a longer header.
_MAX_HEADER_BYTES = 10_000
_PREFIX_BYTES = 12


class NpyLayout(NamedTuple):
    """What an `.npy` header says of its array."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    fortran: bool

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def is_npy(name: str) -> bool:
    """Return whether a member is named like an uncompressed array."""
    return name.lower().rpartition(".")[2] == "npy"


def read_header(file: IO[bytes], size: int) -> bytes:
    """Read what would be the header of an `.npy` of `size` bytes, without parsing it."""
    prefix = file.read(min(size, _PREFIX_BYTES))
    start = 10 if prefix[6:7] == b"\x01" else 12
    end = start + min(int.from_bytes(prefix[8:start], "little"), _MAX_HEADER_BYTES)
    return prefix + file.read(max(min(end, size) - len(prefix), 0))


@lru_cache(256)
def parse_header(header: bytes) -> NpyLayout:
    """Parse a header, or raise `ValueError`."""
    file = io.BytesIO(header)
    is_first = npy.read_magic(file) == (1, 0)
    read = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
    try:
        shape, fortran, dtype = read(file)
    except (TokenError, SyntaxError, TypeError) as error:
        raise ValueError(f"its header cannot be parsed: {error}") from None
    return NpyLayout(dtype, shape, fortran)


def checked_layout(header: bytes, size: int) -> NpyLayout:
    """Parse the header of an `.npy` of `size` bytes, and refuse one that claims more than that."""
    layout = parse_header(header)
    is_possible = min(layout.shape, default=0) >= 0 and layout.nbytes <= size - len(header)
    # numpy refuses an array of objects by itself.
    if not (is_possible or layout.dtype.hasobject):
        raise DamageError(f"an .npy of {size:,} bytes claims to hold {layout.nbytes:,}")
    return layout


def check_npy(data: bytes) -> list[NpyLayout]:
    """Return the layout of the one array, or raise if the header claims more than follows it."""
    return [checked_layout(read_header(io.BytesIO(data), len(data)), len(data))]


def check_npz(data: bytes) -> list[NpyLayout]:
    """Return each array's layout, or raise if it or the archive claims more than it can hold."""
    layouts = []
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        if (claimed := sum(member.file_size for member in members)) > MAX_DEFLATE_RATIO * len(data):
            raise DamageError(f"an .npz of {len(data):,} bytes claims to hold {claimed:,}")
        for member in members:
            with archive.open(member) as file:
                header = read_header(file, member.file_size)
            layouts.append(checked_layout(header, member.file_size))
    return layouts
