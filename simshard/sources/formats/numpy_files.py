"""Reads NumPy's `.npz` archives and `.npy` arrays."""

import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array
from simshard.sources.formats.damage import DEFLATE_RATIO, check_claimed_size, reporting_damage
from simshard.sources.formats.lazy_sample import LazySample

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError)
# The most that a member can shrink by. Other methods are held to the size that the archive states.
_RATIOS = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: DEFLATE_RATIO}
_BLOCK = 1 << 20
_NOT_NUMPY = "is cut short or not a NumPy array"


class NpyHeader(NamedTuple):
    """What a `.npy` file says of its array."""

    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]


def read_npz(path: Path, notes: list[str]) -> LazySample:
    """Read an archive's members as named arrays. Nothing is unpickled."""
    arrays: dict[str, Array] = {}
    with reporting_damage(path.name, *ZIP_ERRORS), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                arrays |= _arrays(file, member.filename.removesuffix(".npy"), path, member)
                check_crc(file)
    return LazySample.of_arrays(arrays)


def read_npy(paths: Mapping[str, Path]) -> LazySample:
    """Read `.npy` files, given by the names of their arrays, as one result."""
    arrays: dict[str, Array] = {}
    for name, path in paths.items():
        with path.open("rb") as file:
            arrays |= _arrays(file, name, path)
    return LazySample.of_arrays(arrays)


def check_crc(member: IO[bytes]) -> None:
    """Read the rest of an archive's member, since `zipfile` compares its CRC at the end."""
    while member.read(_BLOCK):
        pass


def read_header(file: IO[bytes], path: Path, member: zipfile.ZipInfo | None = None) -> NpyHeader:
    """Read up to an array's values, and refuse one that is pickled or does not fit its file."""
    start, where = file.tell(), array_label(path, member)
    with reporting_damage(where, ValueError, problem=_NOT_NUMPY):
        headers = np.lib.format
        is_old = headers.read_magic(file) == (1, 0)
        read = headers.read_array_header_1_0 if is_old else headers.read_array_header_2_0
        header = NpyHeader(*read(file))
    if header.dtype.hasobject:
        raise SampleError(f"{where} is not a plain array, and pickled objects are never loaded")
    count, size = math.prod(header.shape), header.dtype.itemsize
    if member and file.tell() - start + count * size > member.file_size:
        raise SampleError(f"{where} is cut short or damaged: it claims {count:,} values")
    if ratio := _RATIOS.get(member.compress_type) if member else 1:
        check_claimed_size(path, count, "values", max(size, 1) / ratio)
    if not member and path.stat().st_size > (end := (first := file.tell()) + count * size):
        file.seek(end)
        if file.read(headers.MAGIC_LEN).startswith(headers.MAGIC_PREFIX):
            raise SampleError(
                f"{where} holds several arrays, one after another, and does not say what they "
                "are. Name them with numpy.savez, or join them with numpy.stack"
            )
        file.seek(first)
    return header


def array_label(path: Path, member: zipfile.ZipInfo | None) -> str:
    """Return what messages call a `.npy` file, or a member of an archive."""
    return f'"{member.filename.removesuffix(".npy")}" in {path.name}' if member else path.name


def _arrays(
    file: IO[bytes], name: str, path: Path, member: zipfile.ZipInfo | None = None
) -> dict[str, Array]:
    """Read one array by name or, from a record array, one for each of its members."""
    read_header(file, path, member)
    file.seek(0)
    with reporting_damage(array_label(path, member), ValueError, problem=_NOT_NUMPY):
        array = np.lib.format.read_array(file, allow_pickle=False)
    if array.dtype.names:
        return {f"{name}_{key}": array[key].copy() for key in array.dtype.names}
    return {name: array}
