"""NumPy's `.npz` archives."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from simshard.model.errors import SampleError
from simshard.model.tree import Array, Node
from simshard.sources.arrays import trees_from_arrays


def read_npz(path: Path) -> dict[float, Node]:
    arrays: dict[str, Array] = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.namelist():
                name = member.removesuffix(".npy")
                with archive.open(member) as file:
                    try:
                        arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
                    except ValueError as error:
                        raise SampleError(
                            f'"{name}" in {path.name} is not a plain array, and pickled objects '
                            f"are never loaded: {error}"
                        ) from error
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise SampleError(f"{path.name} is cut short, damaged or not an .npz: {error}") from error
    return trees_from_arrays(arrays)
