"""Reads one index along an axis of a NumPy array on disk, without loading the whole array."""

import math
import struct
import zipfile
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.sources.formats.damage import reporting_damage
from simshard.sources.formats.nested_arrays import ArrayFile, ArrayInFile, Index
from simshard.sources.formats.numpy_files import (
    ZIP_ERRORS,
    NpyHeader,
    array_label,
    check_crc,
    read_header,
)

_BLOCK = 1 << 24


def open_npy(paths: list[Path], opened: ExitStack) -> ArrayFile:
    """List the arrays of `.npy` files, which stay open with `opened`."""
    files = {path: opened.enter_context(path.open("rb")) for path in paths}
    arrays = {(p.stem if paths[1:] else "array",): _lazy(f, p) for p, f in files.items()}
    if len(arrays) < len(paths):
        raise SampleError("it has .npy files of one name. Choose among them with pattern or files")
    return ArrayFile(paths[0].name, dict(arrays.items()), {})


def open_npz(path: Path, opened: ExitStack) -> ArrayFile:
    """List the arrays of an `.npz` archive, which stays open with `opened`."""
    found = ArrayFile(path.name, {}, {})
    archive = opened.enter_context(zipfile.ZipFile(path))
    raw: IO[bytes] = opened.enter_context(path.open("rb"))
    status = path.stat()
    state = status.st_ino, status.st_size, status.st_ctime_ns
    for info in archive.infolist():
        file = raw
        if info.compress_type == zipfile.ZIP_STORED:
            # zipfile would read all that comes before a sample. Its bytes follow the local header.
            raw.seek(info.header_offset + 26)
            raw.seek(sum(struct.unpack("<HH", raw.read(4))), 1)
        else:
            file = opened.enter_context(archive.open(info))
        array = _lazy(file, path, info)
        checked = array._replace(read=partial(_checked, array, path, state))
        found.arrays[info.filename.removesuffix(".npy"),] = checked
    return found


def _checked(array: ArrayInFile, path: Path, state: object, index: Index) -> Any:
    if damage := _damage(path, state):
        raise SampleError(damage)
    return array.read(index)


@lru_cache(64)
def _damage(path: Path, _state: object) -> str | None:
    """Return what an archive's CRCs find wrong. A process reads it whole only for its first sample.

    A CRC is that of a whole member, so it cannot tell which samples are still good.
    """
    try:
        with reporting_damage(path.name, *ZIP_ERRORS), zipfile.ZipFile(path) as archive:
            for info in archive.infolist():
                with archive.open(info) as member:
                    check_crc(member)
    except SampleError as error:
        return str(error)
    return None


def _lazy(file: IO[bytes], path: Path, member: zipfile.ZipInfo | None = None) -> ArrayInFile:
    header, name = read_header(file, path, member), array_label(path, member)
    return ArrayInFile(header.shape, partial(_read, file, name, file.tell(), header))


def _read(file: IO[bytes], name: str, start: int, header: NpyHeader, index: Index) -> Any:
    """Read the array as rows of (`count`, `inner`) values, and keep one of `count` from each."""
    shape, fortran, dtype = header
    # The whole array is the only entry of an axis in front.
    shape, (*before, wanted) = (shape, index) if index else ((1, *shape), (0,))
    assert isinstance(wanted, int)
    axis = len(before)
    kept, count = shape[:axis] + shape[axis + 1 :], shape[axis]
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    if fortran:
        outer, inner = inner, outer
    values, size = np.empty((outer, inner), dtype), inner * dtype.itemsize
    at_once = _BLOCK // (count * size + 1) + 1
    for first in range(0, outer if size else 0, at_once):
        rows = min(at_once, outer - first)
        file.seek(start + (first * count + wanted) * size)
        if len(data := file.read(length := ((rows - 1) * count + 1) * size)) < length:
            raise SampleError(f"{name} is cut short")
        values[first : first + rows] = np.frombuffer(data, dtype).reshape(-1, inner)[::count]
    return values.ravel().reshape(kept, order="F" if fortran else "C").copy()
