"""Checks `.npy` and `.npz` bytes, since numpy allocates what a header claims before it reads."""

import io
import math
import zipfile
from typing import IO

from numpy.lib import format as npy

from simshard.model.errors import DamageError

# Deflate, the only compression that numpy writes, cannot do better.
MAX_DEFLATE_RATIO = 1032


def check_npy(data: bytes) -> None:
    """Raise a `DamageError` if the header claims more bytes than follow it."""
    _check_header(io.BytesIO(data), len(data))


def check_npz(data: bytes) -> None:
    """Raise a `DamageError` if the archive, or an array in it, claims more than it can hold."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        if (claimed := sum(member.file_size for member in members)) > MAX_DEFLATE_RATIO * len(data):
            raise DamageError(f"an .npz of {len(data):,} bytes claims to hold {claimed:,}")
        for member in members:
            with archive.open(member) as file:
                _check_header(file, member.file_size)


def _check_header(file: IO[bytes], size: int) -> None:
    is_first = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)
    claimed = math.prod(shape) * dtype.itemsize
    # numpy refuses an array of objects by itself.
    if not dtype.hasobject and not 0 <= claimed <= size - file.tell():
        raise DamageError(f"an .npy of {size:,} bytes claims to hold {claimed:,}")
