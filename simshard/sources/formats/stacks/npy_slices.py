"""Reads one index along an axis of a NumPy array on disk, without loading the whole array."""

import math
import struct
import zipfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from simshard.model.errors import SampleError
from simshard.sources.formats.nested_arrays import ArrayFile, ArrayInFile, Index

_BLOCK = 1 << 24


def open_npy(paths: list[Path], opened: ExitStack) -> ArrayFile:
    """List the arrays of `.npy` files, which stay open with `opened`."""
    files = {path: opened.enter_context(path.open("rb")) for path in paths}
    arrays = {(p.stem if paths[1:] else "array",): _lazy(f, p.name) for p, f in files.items()}
    if len(arrays) < len(paths):
        raise SampleError("it has .npy files of one name. Choose among them with pattern or files")
    return ArrayFile(paths[0].name, dict(arrays.items()), {})


def open_npz(path: Path, opened: ExitStack) -> ArrayFile:
    """List the arrays of an `.npz` archive, which stays open with `opened`."""
    found = ArrayFile(path.name, {}, {})
    archive = opened.enter_context(zipfile.ZipFile(path))
    raw: IO[bytes] = opened.enter_context(path.open("rb"))
    for info in archive.infolist():
        name, file = info.filename.removesuffix(".npy"), raw
        if info.compress_type == zipfile.ZIP_STORED:
            # zipfile would read all that comes before a sample. Its bytes follow the local header.
            raw.seek(info.header_offset + 26)
            raw.seek(sum(struct.unpack("<HH", raw.read(4))), 1)
        else:
            file = opened.enter_context(archive.open(info))
        found.arrays[name,] = _lazy(file, f'"{name}" in {path.name}')
    return found


def _lazy(file: IO[bytes], name: str) -> ArrayInFile:
    headers = np.lib.format
    is_old = headers.read_magic(file) == (1, 0)
    read = headers.read_array_header_1_0 if is_old else headers.read_array_header_2_0
    shape, fortran, dtype = read(file)
    if dtype.hasobject:
        raise SampleError(f"{name} is not a plain array, and pickled objects are never loaded")
    return ArrayInFile(shape, partial(_read, file, name, file.tell(), shape, fortran, dtype))


def _read(
    file: IO[bytes],
    name: str,
    start: int,
    shape: tuple[int, ...],
    fortran: bool,
    dtype: np.dtype[Any],
    index: Index,
) -> Any:
    """Read the array as rows of (`count`, `inner`) values, and keep one of `count` from each."""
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
