"""One run, read by whichever built-in reader fits it."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from simshard.model.errors import SampleError
from simshard.model.sample import Sample
from simshard.model.tree import Node
from simshard.model.wording import listed
from simshard.sources.cgns import read_cgns, read_sample_folder
from simshard.sources.entries import run_id
from simshard.sources.npz import read_npz

_BY_SUFFIX: dict[str, Callable[[Path], dict[float, Node]]] = {".cgns": read_cgns, ".npz": read_npz}


def read_run(path: str | PathLike[str]) -> Sample:
    """Read one simulation: a PLAID sample folder, a `.cgns` or `.npz` file, or a folder with one
    such file in it."""
    path = Path(path)
    return Sample(_read(path), run_id(path))


def _read(path: Path) -> dict[float, Node]:
    path.stat()
    if (path / "meshes").is_dir():
        return read_sample_folder(path)
    inside = sorted(f for f in path.iterdir() if f.name[0] != ".") if path.is_dir() else [path]
    files = [file for file in inside if file.suffix.lower() in _BY_SUFFIX]
    if len(files) > 1:
        raise SampleError(
            f"{path.name} holds several results ({listed(file.name for file in files)}). "
            "Name a reader in simshard.yaml that combines them"
        )
    if not files:
        raise SampleError(
            f"{path.name} is not a PLAID sample folder, and neither is nor holds a "
            f"{' or '.join(_BY_SUFFIX)} file. Name a reader in simshard.yaml or, if it is not a "
            "run, leave it out with pattern"
        )
    if not files[0].stat().st_size:
        raise SampleError(f"{files[0].name} is empty")
    return _BY_SUFFIX[files[0].suffix.lower()](files[0])
