"""Finds an OpenFOAM case's files, in the case itself or in a folder for each processor."""

import re
from bisect import bisect_right
from collections import defaultdict
from pathlib import Path

from simshard.model.errors import MissingFileError
from simshard.model.ordering import natural
from simshard.sources.formats.openfoam.file import FoamFile, file_at

_PROCESSORS = re.compile(r"processor(\d+)|processors(\d*)(_\d+-\d+)?")
TIME = re.compile(r"-?[0-9]+(\.[0-9]*)?(e[+-]?[0-9]+)?")
# The solver writes this field together with the points of a mesh that moves.
MESH_FLUX = "meshPhi"
_BACKUPS = (".orig", ".org", ".bak", ".BAK", ".old", ".save", "~")
_NO_RESULTS = ("uniform", "polyMesh", "include")


def is_case(folder: Path) -> bool:
    """Return whether a folder has the control file, mesh or processors of an OpenFOAM case."""
    marks = (
        "system/controlDict",
        "constant/polyMesh",
        "constant/*/polyMesh",
        "processor*/constant",
    )
    return any(any(folder.glob(mark)) for mark in marks)


def written_times(case: Path) -> list[float]:
    """Return the times of a case's folders in order, reconstructed or not."""
    return sorted({time for copy in copies_of(case) for time in copy.times})


def copies_of(case: Path) -> list["CaseFolders"]:
    """Return the case's own folder, followed by each set of processors' folders."""
    sets = defaultdict(list)
    for name in sorted(
        filter(_PROCESSORS.fullmatch, (p.name for p in case.iterdir())), key=natural
    ):
        sets[name.partition("_")[0] if name.startswith("processors") else ""].append(name)
    separate = sets.pop("", [])
    for number, name in enumerate(separate):
        if name != f"processor{number}" and not sets:
            raise MissingFileError(f"processor{number} is missing, though {name} is there")
    groups = filter(None, [[""], *sets.values(), separate])
    return [CaseFolders(case, [case / name for name in names]) for names in groups]


def is_result(name: str) -> bool:
    """Return whether a name in a time's folder may be that of a field."""
    return not (name in _NO_RESULTS or name.startswith(".") or name.endswith(_BACKUPS))


def is_case_data(name: str) -> bool:
    """Return whether a file, by its path in the case, is part of the mesh or of a time."""
    top = name.partition("/")[0]
    in_folder = "/" in name and bool(TIME.fullmatch(top) or _PROCESSORS.fullmatch(top))
    return in_folder or (top == "constant" and "/polyMesh/" in name)


class CaseFolders:
    """The folders that together hold one copy of the case."""

    def __init__(self, case: Path, folders: list[Path]) -> None:
        self._case, self._folders = case, folders
        names = {path.name for folder in folders for path in folder.iterdir() if path.is_dir()}
        self.times = dict(sorted((float(name), name) for name in names if TIME.fullmatch(name)))
        meshes = [*folders[0].glob("*/polyMesh/faces*"), *folders[0].glob("*/*/polyMesh/faces*")]
        mesh_folders = {path.relative_to(folders[0]).parts[:-2] for path in meshes}
        holders = {"constant", *self.times.values()}
        # The usual region has no name.
        self.regions = sorted({"".join(parts[1:]) for parts in mesh_folders if parts[0] in holders})
        self._written: dict[str, list[float]] = {}  # by file, the times that have it
        self.is_decomposed = folders != [case]

    def has(self, name: str) -> bool:
        """Return whether every processor has the file `name`."""
        return all(file_at(folder / name) for folder in self._folders)

    def entries(self, name: str) -> list[Path]:
        """Return the files and folders that any processor has in the folder `name`."""
        folders = (folder / name for folder in self._folders if (folder / name).is_dir())
        found = {path.name.removesuffix(".gz"): path for own in folders for path in own.iterdir()}
        return [found[key] for key in sorted(found)]

    def shared(self, name: str) -> Path:
        """Return the first processor's copy of a folder that all have alike."""
        return self._folders[0] / name

    def label(self, name: str) -> str:
        """Return what a message calls the file or folder `name` of all processors."""
        first = self._folders[0].name if len(self._folders) == 1 else "processor*"
        return f"{first}/{name}" if self.is_decomposed else name

    def results(self, time: float) -> set[str]:
        """Return the files that a time has for each region, by their paths in its folder."""
        return {
            f"{region}/{name}".lstrip("/")
            for region in self.regions
            for path in self.entries(f"{self.times[time]}/{region}")
            if is_result(name := path.name.removesuffix(".gz")) and path.is_file()
        }

    def files(self, name: str) -> list[FoamFile]:
        """Open the file `name` of each processor, also where they are collated."""
        files = []
        for folder in self._folders:
            if (path := file_at(folder / name)) is None:
                raise MissingFileError(f"{(folder / name).relative_to(self._case)} is missing")
            file = FoamFile.open(path, path.relative_to(self._case).as_posix())
            files += file.blocks() if file.kind == "decomposedBlockData" else [file]
        return files

    def latest(self, name: str, time: float) -> str:
        """Return the folder that has `name` as it is at `time`.

        A mesh is written only when it changes.
        """
        if name not in self._written:
            first = self._folders[0]
            self._written[name] = [
                t for t, own in self.times.items() if file_at(first / own / name)
            ]
        written = self._written[name]
        count = bisect_right(written, time)
        return self.times[written[count - 1]] if count else "constant"
