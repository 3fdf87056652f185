"""Reads NumPy's `.npz` archives and `.npy` arrays."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array
from simshard.sources.formats.damage import reporting_damage
from simshard.sources.formats.lazy_sample import LazySample

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError)


def read_npz(path: Path, notes: list[str]) -> LazySample:
    """Read an archive's members as named arrays. Nothing is unpickled."""
    arrays: dict[str, Array] = {}
    with reporting_damage(path.name, *ZIP_ERRORS), zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            name = member.removesuffix(".npy")
            with archive.open(member) as file:
                arrays |= _arrays(file, name, f'"{name}" in {path.name}')
    return LazySample.of_arrays(arrays)


def read_npy(paths: Mapping[str, Path]) -> LazySample:
    """Read `.npy` files, given by the names of their arrays, as one result."""
    arrays: dict[str, Array] = {}
    for name, path in paths.items():
        with path.open("rb") as file:
            arrays |= _arrays(file, name, path.name)
    return LazySample.of_arrays(arrays)


def _arrays(file: IO[bytes], name: str, where: str) -> dict[str, Array]:
    """Read one array by name or, from a record array, one for each of its members."""
    try:
        array = np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        if "pickle" in str(error):
            problem = "is not a plain array, and pickled objects are never loaded"
        else:
            problem = "is cut short or not a NumPy array"
        raise SampleError(f"{where} {problem}: {error}") from error
    if array.dtype.names:
        return {f"{name}_{member}": array[member].copy() for member in array.dtype.names}
    return {name: array}
